//! The CA: requests are held until a person signs the one whose fingerprint they saw.

use std::net::IpAddr;
use std::time::Duration;

use chrono::{DateTime, Utc};
use thenward_model::access::Permission;
use thenward_model::certificate::CertificateState::{self, Expired, Rejected, Requested, Revoked, Signed};
use thenward_model::certificate::{Approval, Certificate, Claims, same_fingerprint};
use thenward_model::event::{Happening, Subject};
use thenward_model::list::{List, Paging};
use thenward_model::name::NameKind;
use thenward_model::node::NodeId;
use thenward_model::text::shorten;
use thenward_pki::{Issued, KeyAndCertificate, Request, Revocation};
use thenward_store::{NewCertificate, Signature, Write};

use crate::ingest::Entry;
use crate::{Actor, Error, Result, Services, numbered_page};

const MAX_WAITING_REQUESTS: u64 = 10_000;

/// What anyone may ask.
impl Services {
    pub fn ca_certificate(&self) -> &str {
        self.authority.certificate()
    }

    /// Sending the same request again is no error, since a waiting agent does.
    pub async fn submit_request(&self, source: IpAddr, name: &str, pem: &[u8]) -> Result<()> {
        self.throttles.certificate_request(source)?;
        NameKind::Node.check(name)?;
        let request = Request::parse(pem).map_err(|error| Error::Invalid(error.to_string()))?;
        if request.name != name {
            return Err(Error::Invalid(format!(
                "The request is for “{}”, and the URL for “{name}”",
                shorten(&request.name, 253)
            )));
        }
        let mut write = self.store.write().await?;
        match write.certificate_for_key(name, &request.key_fingerprint).await?.map(|earlier| earlier.state) {
            Some(Requested | Signed) => return Ok(()),
            Some(state @ (Rejected | Revoked)) => {
                return Err(Error::Invalid(format!("This key was {state} for {name}. Ask again with a new key")));
            }
            Some(Expired) | None => {}
        }
        refuse_if_taken(&mut write, name).await?;
        if write.certificates(Some(Requested), None, (None, 0)).await?.total >= MAX_WAITING_REQUESTS {
            return Err(Error::TooMany(format!("{MAX_WAITING_REQUESTS} requests are already waiting")));
        }
        let new = NewCertificate {
            name,
            fingerprint: &request.fingerprint,
            key_fingerprint: Some(&request.key_fingerprint),
            claims: &request.claims,
            source: Some(&source.to_string()),
            pem: &String::from_utf8_lossy(pem),
        };
        write.certificate_request(new).await?;
        write.events_append(None, [event(name, Requested)]).await?;
        Ok(write.commit().await?)
    }

    /// The name's certificate, waiting up to `patience` for it to be signed.
    pub async fn signed_certificate(&self, name: &str, patience: Duration) -> Result<String> {
        let (mut changes, deadline) = (self.store.watch_events(), tokio::time::Instant::now() + patience);
        loop {
            if let Some((_, pem)) = self.store.read().certificate_named(name, Signed).await? {
                return Ok(pem);
            }
            if tokio::time::timeout_at(deadline, changes.changed()).await.is_err() || patience.is_zero() {
                return Err(Error::no_such("certificate for", name));
            }
            // Thousands may be waiting, on a server that is busy with other events.
            tokio::time::sleep(Duration::from_millis(250)).await;
        }
    }

    /// The CRL, and when it last changed.
    pub async fn revocation_list(&self) -> Result<(String, DateTime<Utc>)> {
        let revoked = self.store.read().certificates_revoked().await?;
        let revoked: Vec<_> = revoked.into_iter().map(|(serial, at)| Revocation { serial, at }).collect();
        // At least daily, so that a quiet site's CRL never runs out.
        let today = Utc::now().with_time(chrono::NaiveTime::MIN).single().unwrap_or_default();
        let changed_at = revoked.iter().map(|revocation| revocation.at).fold(today, DateTime::max);
        Ok((self.authority.revocation_list(&revoked, changed_at).map_err(Error::internal)?, changed_at))
    }
}

impl Services {
    pub async fn certificates(
        &self,
        actor: &Actor,
        state: Option<CertificateState>,
        name: Option<&str>,
        paging: &Paging,
    ) -> Result<List<Certificate>> {
        actor.require(Permission::Read)?;
        Ok(self.store.read().certificates(state, name, numbered_page(paging)?).await?)
    }

    pub async fn sign_request(&self, actor: &Actor, name: &str, approval: &Approval) -> Result<Certificate> {
        let who = actor.require(Permission::Sign)?;
        let mut write = self.store.write().await?;
        let (waiting, pem) = waiting_request(&mut write, name, Some(&approval.fingerprint)).await?;
        if let Some(objection) = &waiting.claims.objection {
            return Err(Error::Conflict(format!("This request can never be signed. {objection}")));
        }
        if !waiting.claims.alt_names.is_empty() && !approval.allow_alt_names {
            let names = waiting.claims.alt_names.join(", ");
            return Err(Error::Conflict(format!(
                "This request also asks for {names}. Allow its alternative names to sign it"
            )));
        }
        let request = Request::parse(pem.as_bytes()).map_err(Error::internal)?;
        let issued = self.authority.sign(&request, write.now()).map_err(Error::internal)?;
        self.record_signature(write, waiting.id, &issued, who).await
    }

    /// With a fingerprint, only if that request is still the one waiting.
    pub async fn reject_request(&self, actor: &Actor, name: &str, fingerprint: Option<&str>) -> Result<Certificate> {
        let who = actor.require(Permission::Sign)?;
        let mut write = self.store.write().await?;
        let (waiting, _) = waiting_request(&mut write, name, fingerprint).await?;
        let rejected = write.certificate_decide(waiting.id, Rejected, who).await?;
        write.events_append(Some(who), [event(name, Rejected)]).await?;
        write.commit().await?;
        Ok(rejected)
    }

    pub async fn revoke_certificate(&self, actor: &Actor, name: &str) -> Result<Certificate> {
        let who = actor.require(Permission::Sign)?;
        let mut write = self.store.write().await?;
        let live = write.certificate_named(name, Signed).await?;
        let (live, _) = live.ok_or_else(|| Error::no_such("signed certificate for", name))?;
        let revoked = write.certificate_decide(live.id, Revoked, who).await?;
        let node = self.reweigh_certificate(&mut write, name).await?;
        write.events_append(Some(who), [event(name, Revoked)]).await?;
        write.commit().await?;
        if let Some(node) = node {
            self.links.close(node, "This node's certificate was revoked");
        }
        Ok(revoked)
    }

    /// Makes a key and its certificate, for a server or a script that cannot ask for one.
    pub async fn issue_certificate(
        &self,
        actor: &Actor,
        name: &str,
        alt_names: Vec<String>,
    ) -> Result<KeyAndCertificate> {
        let who = actor.require(Permission::Administer)?;
        NameKind::Node.check(name)?;
        for alt_name in alt_names.iter().filter(|alt_name| alt_name.parse::<IpAddr>().is_err()) {
            NameKind::Node.check(&alt_name.trim_start_matches("*.").to_ascii_lowercase())?;
        }
        let mut write = self.store.write().await?;
        refuse_if_taken(&mut write, name).await?;
        let (key, issued) = self.authority.issue(name, &alt_names, write.now()).map_err(Error::internal)?;
        let claims = Claims { alt_names, ..Claims::default() };
        let new =
            NewCertificate { name, fingerprint: "", key_fingerprint: None, claims: &claims, source: None, pem: "" };
        let id = write.certificate_request(new).await?;
        self.record_signature(write, id, &issued, who).await?;
        Ok(KeyAndCertificate { key, certificate: issued.pem })
    }

    /// The fleet listener's own key and certificate. They last as long as the process, and are not recorded.
    pub fn server_certificate(&self, name: &str, alt_names: &[String]) -> Result<KeyAndCertificate> {
        let issued = self.authority.issue(name, alt_names, Utc::now());
        let (key, issued) = issued.map_err(|error| Error::Invalid(format!("A server name is not valid: {error}")))?;
        Ok(KeyAndCertificate { key, certificate: issued.pem })
    }
}

/// A second key never replaces the first unnoticed.
async fn refuse_if_taken(write: &mut Write, name: &str) -> Result<()> {
    for (state, remedy) in [(Signed, "revoke"), (Requested, "reject")] {
        if write.certificate_named(name, state).await?.is_some() {
            return Err(Error::Conflict(format!(
                "{name} already has a {state} certificate for another key: {remedy} that first"
            )));
        }
    }
    Ok(())
}

async fn waiting_request(write: &mut Write, name: &str, fingerprint: Option<&str>) -> Result<(Certificate, String)> {
    match write.certificate_named(name, Requested).await? {
        Some((waiting, _)) if fingerprint.is_some_and(|seen| !same_fingerprint(seen, &waiting.fingerprint)) => {
            Err(Error::Conflict(format!("The request that is waiting for {name} has another fingerprint")))
        }
        Some(found) => Ok(found),
        None => Err(match write.certificates(None, Some(name), (None, 1)).await?.items.first() {
            Some(newest) => {
                Error::Conflict(format!("No request is waiting for {name}: it is already {}", newest.state))
            }
            None => Error::no_such("request for", name),
        }),
    }
}

impl Services {
    async fn record_signature(&self, mut write: Write, id: i64, issued: &Issued, who: &str) -> Result<Certificate> {
        let Issued { pem, serial, fingerprint, expires_at } = issued;
        let signed =
            write.certificate_sign(id, Signature { serial, fingerprint, pem, expires_at: *expires_at }, who).await?;
        write.events_append(Some(who), [event(&signed.name, Signed)]).await?;
        self.reweigh_certificate(&mut write, &signed.name).await?;
        write.commit().await?;
        Ok(signed)
    }

    /// A certificate may carry a role. Gives the node of that name, if there is one.
    async fn reweigh_certificate(&self, write: &mut Write, name: &str) -> Result<Option<NodeId>> {
        let Some(row) = write.node_named(name).await? else { return Ok(None) };
        let mut entry = Entry::of(self, write, row);
        entry.read_certificate().await?;
        let (node, events) = (entry.node.id, entry.save().await?);
        write.events_append(None, events).await?;
        Ok(Some(node))
    }
}

fn event(name: &str, state: CertificateState) -> Happening {
    Happening::new(Subject::Certificate, state, format!("A certificate for {name} was {state}")).on_node(name)
}
