//! Takes certificate requests, which anyone may send, and signs, holds or rejects each as the policy says.

use std::net::IpAddr;
use std::num::NonZeroU32;
use std::sync::Arc;

use chrono::{DateTime, TimeDelta, Utc};
use thenward_core::{Core, Error, RateLimit, Result};
use thenward_fleet::NodeWriter;
use thenward_model::ca::certificate::CertificateState::{Expired, Rejected, Requested, Revoked, Signed};
use thenward_model::ca::certificate::{Ca, Certificate};
use thenward_model::ca::policy::{POLICY_ACTOR as POLICY, Ruling, Verdict};
use thenward_pki::{Peer, Request};
use thenward_store::{Db, Write};

use super::circumstances::{add_name_warnings, find_credential};
use super::{has_good_voucher, new_record, parse_request, seal_request};
use crate::Verifier;
use crate::events::state_event;
use crate::policy::{PolicyPrograms, judge, stored_policy};
use crate::signer::Signer;

const MAX_WAITING: u64 = 10_000;
const MAX_WAITING_FROM_ONE_ADDRESS: u64 = 2_000;
/// The limit for one address is high, because a whole site may be behind it.
const REQUESTS_PER_MINUTE: NonZeroU32 = NonZeroU32::new(3000).unwrap();
/// Two keys that use one token within this time are Puppet's and the agent's on one machine, and not a rebuild.
const SAME_BOOT_WINDOW: TimeDelta = TimeDelta::minutes(10);

/// Where a certificate request came from.
#[derive(Clone, Copy)]
pub struct Sender<'a> {
    pub address: IpAddr,
    /// The client certificate that the request was sent with, which may be an image certificate.
    pub certificate: Option<&'a Peer>,
}

/// Handles the requests that are sent to Thenward's own CA.
pub(crate) struct RequestIntake {
    core: Arc<Core>,
    verifier: Arc<Verifier>,
    signer: Arc<Signer>,
    programs: Arc<PolicyPrograms>,
    node_writer: Arc<NodeWriter>,
    requests_by_address: RateLimit<IpAddr>,
}

impl RequestIntake {
    pub fn new(
        core: Arc<Core>,
        verifier: Arc<Verifier>,
        signer: Arc<Signer>,
        programs: Arc<PolicyPrograms>,
        node_writer: Arc<NodeWriter>,
    ) -> Self {
        let requests_by_address = RateLimit::per_minute(REQUESTS_PER_MINUTE);
        Self { core, verifier, signer, programs, node_writer, requests_by_address }
    }

    /// Judges a request and acts on the verdict. A request that has been sent before changes nothing.
    pub async fn submit(&self, sender: Sender<'_>, name: &str, pem: &[u8]) -> Result<()> {
        let request = parse_request(name, pem)?;
        let mut db = self.core.read();
        let Some(mut preliminary) = self.examine(&mut db, sender, &request).await? else { return Ok(()) };
        // A flood from the same address must not keep out a good token.
        if !has_good_voucher(&preliminary) && !self.requests_by_address.allows(&sender.address) {
            let why = format!("One address may make {REQUESTS_PER_MINUTE} certificate requests a minute");
            return Err(Error::TooMany(why));
        }
        let policy = stored_policy(&mut db).await?.policy;
        let role_rules = self.node_writer.role_rules().await?;
        self.programs.ask_for(&policy, &mut preliminary, pem).await;

        // The request is examined again under the lock, where nothing can spend the token or take the name meanwhile.
        let mut write = self.core.write().await?;
        let Some(mut record) = self.examine(&mut write, sender, &request).await? else { return Ok(()) };
        record.circumstances.programs = preliminary.circumstances.programs;
        let verdict = judge(&policy, &role_rules, &record);
        record.verdict = Some(verdict.clone());
        match verdict.action {
            Ruling::Sign => self.sign(write, record, &request, &verdict).await,
            Ruling::Hold => self.hold(write, record, pem, &verdict).await,
            Ruling::Reject => reject(write, record, &verdict).await,
        }
    }

    /// Makes the request's record, with its circumstances. Gives `None` if there is nothing new to judge.
    ///
    /// If a request with this key is already waiting, the record has that one's id, and so replaces it when saved.
    async fn examine(&self, db: &mut Db, sender: Sender<'_>, request: &Request) -> Result<Option<Certificate>> {
        let mut record = new_record(request, Ca::Own, self.core.now());
        record.source = Some(sender.address.to_string());
        record.circumstances.voucher = find_credential(&self.verifier, db, sender.certificate, request).await?;
        if let Some(earlier) = db.certificate_for_key(&request.name, &request.key_fingerprint).await? {
            match earlier.state {
                Requested if is_amended(&record, &earlier) => record.id = earlier.id,
                Requested => return Ok(None),
                Signed if !earlier.superseded => return Ok(None),
                // The policy may have been corrected since.
                Rejected if earlier.decided_by.as_deref() == Some(POLICY) => {}
                state @ (Rejected | Revoked) if !earlier.superseded => {
                    let name = &request.name;
                    return Err(Error::Invalid(format!(
                        "This key was {state} for {name}. \
                         Ask again with a new key: empty Puppet's ssldir and the agent's data folder"
                    )));
                }
                Revoked => record.circumstances.warnings.push("This key has been revoked before".into()),
                Signed | Rejected | Expired => {}
            }
        }
        add_name_warnings(&self.core, db, &mut record).await?;
        Ok(Some(record))
    }

    /// Signs a request that the policy accepts, and commits.
    async fn sign(&self, mut write: Write, record: Certificate, request: &Request, verdict: &Verdict) -> Result<()> {
        if let Some(mut other) = find_other_waiting(&mut write, &record).await? {
            if !has_good_voucher(&record) {
                return Err(already_waiting(&record.name));
            }
            // A good voucher displaces the other request, or anyone could keep a machine out by asking for its name.
            other.decide(Rejected, POLICY, write.now());
            other.superseded = true;
            write.certificate_save(&mut other, None).await?;
            let reason = "A request with another key presented a token for this name";
            write.events_append(Some(POLICY), [state_event(&other, Some(reason))]).await?;
        }
        let issued = self.signer.sign(request, &verdict.grant, None)?;
        self.signer.commit_signature(write, record, &issued, POLICY, Some(&verdict.reason)).await?;
        Ok(())
    }

    /// Stores a request for a person to decide on, and commits.
    async fn hold(&self, mut write: Write, mut record: Certificate, pem: &[u8], verdict: &Verdict) -> Result<()> {
        if find_other_waiting(&mut write, &record).await?.is_some() {
            return Err(already_waiting(&record.name));
        }
        let signed = write.certificate_named(&record.name, Signed).await?;
        if signed.as_ref().is_some_and(|signed| is_from_same_boot(signed, &record, write.now())) {
            return Err(already_signed(&record.name, ", from the same token"));
        }
        check_queue_limits(&mut write, record.source.as_deref()).await?;
        write.certificate_save(&mut record, Some(seal_request(&self.core, pem)?)).await?;
        write.events_append(None, [state_event(&record, Some(&verdict.reason))]).await?;
        write.commit().await?;
        if signed.is_some() {
            // The request waits, but what its sender would now fetch is another machine's certificate.
            return Err(already_signed(
                &record.name,
                ". This request waits for a person to approve replacing that certificate",
            ));
        }
        Ok(())
    }
}

/// Records the policy's rejection, once for each key, and gives the error for the sender.
async fn reject(mut write: Write, mut record: Certificate, verdict: &Verdict) -> Result<()> {
    let key = record.key_fingerprint.as_deref().unwrap_or_default();
    let earlier = write.certificate_for_key(&record.name, key).await?;
    if earlier.is_none_or(|earlier| earlier.state != Rejected) {
        record.decide(Rejected, POLICY, write.now());
        write.certificate_save(&mut record, None).await?;
        write.events_append(Some(POLICY), [state_event(&record, Some(&verdict.reason))]).await?;
        write.commit().await?;
    }
    Err(Error::Invalid("The signing policy rejects this request".into()))
}

/// Whether a request has been corrected, or given a good voucher, since the same key sent `earlier`.
fn is_amended(record: &Certificate, earlier: &Certificate) -> bool {
    let has_new_voucher = has_good_voucher(record) && earlier.circumstances.voucher != record.circumstances.voucher;
    earlier.claims != record.claims || has_new_voucher
}

/// Whether `signed` was obtained a moment ago with the token that `request` has.
fn is_from_same_boot(signed: &Certificate, request: &Certificate, now: DateTime<Utc>) -> bool {
    let token_of = |certificate: &Certificate| certificate.circumstances.voucher.as_ref()?.token;
    let has_same_token = token_of(signed).is_some() && token_of(signed) == token_of(request);
    has_same_token && now - signed.requested_at < SAME_BOOT_WINDOW
}

/// Finds a request with another key that is waiting for the same name.
async fn find_other_waiting(db: &mut Db, record: &Certificate) -> Result<Option<Certificate>> {
    let waiting = db.certificate_named(&record.name, Requested).await?;
    Ok(waiting.filter(|waiting| waiting.id != record.id))
}

async fn check_queue_limits(db: &mut Db, address: Option<&str>) -> Result<()> {
    let (total, from_address) = db.requests_count(address).await?;
    if total >= MAX_WAITING {
        return Err(Error::TooMany(format!("{MAX_WAITING} requests are already waiting")));
    }
    if from_address >= MAX_WAITING_FROM_ONE_ADDRESS {
        let why = format!("{MAX_WAITING_FROM_ONE_ADDRESS} requests from this address are already waiting");
        return Err(Error::TooMany(why));
    }
    Ok(())
}

fn already_waiting(name: &str) -> Error {
    Error::Conflict(format!("{name} already has a requested certificate for another key: reject that first"))
}

fn already_signed(name: &str, ending: &str) -> Error {
    Error::Conflict(format!("{name} already has a signed certificate for another key{ending}"))
}
