//! Requests, which anyone may send.

use std::net::IpAddr;
use std::time::Duration;

use chrono::TimeDelta;
use thenward_model::ca::certificate::CertificateState::{Expired, Rejected, Requested, Revoked, Signed};
use thenward_model::ca::certificate::{Ca, Certificate};
use thenward_model::ca::policy::{Circumstances, DECIDER as POLICY, Ruling, Verdict, Voucher};
use thenward_model::core::name::NameKind;
use thenward_model::core::text::shorten;
use thenward_model::fleet::role::Choice;
use thenward_pki::{Peer, Request};
use thenward_store::{Db, Write};

use super::event_for;
use crate::{Error, Result, Services};

const MAX_WAITING: u64 = 10_000;
const MAX_WAITING_FROM_ONE_ADDRESS: u64 = 2_000;
/// Within this, a second key with the same token is Puppet and our agent on one machine, and no rebuild.
const SAME_BOOT: TimeDelta = TimeDelta::minutes(10);

#[derive(Clone, Copy)]
pub struct Sender<'a> {
    pub address: IpAddr,
    pub certificate: Option<&'a Peer>,
}

impl Services {
    /// Sending the same request again is no error, since a waiting agent does.
    pub async fn submit_request(&self, sender: Sender<'_>, name: &str, pem: &[u8]) -> Result<()> {
        let request = read(name, pem)?;
        let Some(mut record) = self.examine(&mut self.store.read(), sender, &request).await? else { return Ok(()) };
        // A flood from its address must not keep out a good token.
        if !is_vouched(&record) {
            self.throttles.certificate_request(sender.address)?;
        }
        let policy = self.stored_policy().await?.policy;
        let book = self.rulebook().await?;
        self.ask_programs(&policy, &mut record, pem).await;

        // Again under the lock, where nothing can spend the token or take the name meanwhile.
        let answers = record.circumstances.programs;
        let mut write = self.store.write().await?;
        let Some(mut record) = self.examine(&mut write, sender, &request).await? else { return Ok(()) };
        record.circumstances.programs = answers;
        let verdict = super::policy::verdict(&policy, &book, &record);
        record.verdict = Some(verdict.clone());
        match verdict.action {
            Ruling::Sign => self.sign_unattended(write, record, &request, &verdict).await,
            Ruling::Hold => self.hold(write, record, pem, &verdict).await,
            Ruling::Reject => reject(write, record, &verdict).await,
        }
    }

    /// The name's certificate, waiting up to `patience` for it to be signed.
    pub async fn signed_certificate(&self, name: &str, patience: Duration) -> Result<String> {
        let mut changes = self.store.watch_events();
        let deadline = tokio::time::Instant::now() + patience;
        loop {
            let mut db = self.store.read();
            if let Some(signed) = db.certificate_named(name, Signed).await? {
                return String::from_utf8(db.certificate_content(signed.id).await?).map_err(Error::internal);
            }
            if tokio::time::timeout_at(deadline, changes.changed()).await.is_err() || patience.is_zero() {
                return Err(Error::no_such("certificate for", name));
            }
            // Thousands may be waiting, on a server that is busy with other events.
            tokio::time::sleep(Duration::from_millis(250)).await;
        }
    }

    /// The request as a record, with its id if this key is already waiting. None if there is nothing to judge.
    async fn examine(&self, db: &mut Db, sender: Sender<'_>, request: &Request) -> Result<Option<Certificate>> {
        let mut record = record_of(request, Ca::Own);
        record.source = Some(sender.address.to_string());
        record.circumstances.voucher = self.voucher(db, sender.certificate, request).await?;
        if let Some(earlier) = db.certificate_for_key(&request.name, &request.key_fingerprint).await? {
            match earlier.state {
                // It may have been corrected since, or given a token.
                Requested if earlier.claims != record.claims => record.id = earlier.id,
                Requested if is_vouched(&record) && earlier.circumstances.voucher != record.circumstances.voucher => {
                    record.id = earlier.id;
                }
                Requested => return Ok(None),
                Signed if !earlier.superseded => return Ok(None),
                // The policy may have been mended since.
                Rejected if earlier.decided_by.as_deref() == Some(POLICY) => {}
                state @ (Rejected | Revoked) if !earlier.superseded => {
                    let name = &request.name;
                    return Err(Error::Invalid(format!(
                        "This key was {state} for {name}. Ask again with a new key: empty Puppet's ssldir and the agent's data folder"
                    )));
                }
                Revoked => record.circumstances.warnings.push("This key has been revoked before".into()),
                Signed | Rejected | Expired => {}
            }
        }
        self.note_doubts(db, &mut record).await?;
        Ok(Some(record))
    }

    async fn sign_unattended(
        &self,
        mut write: Write,
        record: Certificate,
        request: &Request,
        verdict: &Verdict,
    ) -> Result<()> {
        // Or anyone could keep a machine out by asking for its name first.
        if let Some(mut rival) =
            write.certificate_named(&record.name, Requested).await?.filter(|rival| rival.id != record.id)
        {
            if !is_vouched(&record) {
                return Err(already_waiting(&record.name));
            }
            rival.decide(Rejected, POLICY, write.now());
            rival.superseded = true;
            write.certificate_save(&mut rival, None).await?;
            let reason = "A request with another key had a token for that name";
            write.events_append(Some(POLICY), [event_for(&rival, Some(reason))]).await?;
        }
        let issued = self.certify(request, &verdict.grant, None)?;
        self.record_signature(write, record, &issued, POLICY, Some(&verdict.reason)).await.map(drop)
    }

    async fn hold(&self, mut write: Write, mut record: Certificate, pem: &[u8], verdict: &Verdict) -> Result<()> {
        let name = record.name.clone();
        if write.certificate_named(&name, Requested).await?.is_some_and(|waiting| waiting.id != record.id) {
            return Err(already_waiting(&name));
        }
        let signed = write.certificate_named(&name, Signed).await?;
        let token = |certificate: &Certificate| certificate.circumstances.voucher.as_ref()?.token;
        let is_twin = |signed: &Certificate| {
            token(signed).is_some_and(|id| token(&record) == Some(id)) && write.now() - signed.requested_at < SAME_BOOT
        };
        let taken =
            |remedy| Error::Conflict(format!("{name} already has a signed certificate for another key{remedy}"));
        if signed.as_ref().is_some_and(is_twin) {
            return Err(taken(", from the same token"));
        }
        match write.requests_count(record.source.as_deref()).await? {
            (MAX_WAITING.., _) => return Err(Error::TooMany(format!("{MAX_WAITING} requests are already waiting"))),
            (_, MAX_WAITING_FROM_ONE_ADDRESS..) => {
                let limit = MAX_WAITING_FROM_ONE_ADDRESS;
                return Err(Error::TooMany(format!("{limit} requests from this address are already waiting")));
            }
            _ => {}
        }
        write.certificate_save(&mut record, Some(self.seal_request(pem)?)).await?;
        write.events_append(None, [event_for(&record, Some(&verdict.reason))]).await?;
        write.commit().await?;
        // It waits, but what its sender would fetch is another machine's certificate.
        signed.map_or(Ok(()), |_| Err(taken(". This request waits for a person to replace that")))
    }
}

/// Not yet stored, or examined.
pub(super) fn record_of(request: &Request, ca: Ca) -> Certificate {
    let [role, environment] = ["pp_role", "pp_environment"].map(|name| request.claims.extensions.get(name).cloned());
    Certificate {
        fingerprint: request.fingerprint.clone(),
        key_fingerprint: Some(request.key_fingerprint.clone()),
        claims: request.claims.clone(),
        circumstances: Circumstances { asked: Choice { role, environment }, ..Circumstances::default() },
        ..Certificate::request(ca, &request.name, thenward_store::now())
    }
}

pub(super) fn is_vouched(record: &Certificate) -> bool {
    record.circumstances.voucher.as_ref().is_some_and(Voucher::is_good)
}

pub(super) fn read(name: &str, pem: &[u8]) -> Result<Request> {
    check_name(name)?;
    let request = Request::parse(pem).map_err(|error| Error::Invalid(error.to_string()))?;
    if request.name != name {
        let asked = shorten(&request.name, 253);
        return Err(Error::Invalid(format!("The request is for “{asked}”, and the URL for “{name}”")));
    }
    Ok(request)
}

pub(super) fn check_name(name: &str) -> Result<()> {
    match name {
        "ca" => Err(Error::Invalid("The name “ca” is the CA's own".into())),
        _ => Ok(NameKind::Node.check(name)?),
    }
}

async fn reject(mut write: Write, mut record: Certificate, verdict: &Verdict) -> Result<()> {
    let key = record.key_fingerprint.as_deref().unwrap_or_default();
    let earlier = write.certificate_for_key(&record.name, key).await?;
    if earlier.is_none_or(|earlier| earlier.state != Rejected) {
        record.decide(Rejected, POLICY, write.now());
        write.certificate_save(&mut record, None).await?;
        write.events_append(Some(POLICY), [event_for(&record, Some(&verdict.reason))]).await?;
        write.commit().await?;
    }
    Err(Error::Invalid("The signing policy rejects this request".into()))
}

fn already_waiting(name: &str) -> Error {
    Error::Conflict(format!("{name} already has a requested certificate for another key: reject that first"))
}
