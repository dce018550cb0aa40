//! Making a certificate at our CA and recording it, whoever has decided on it.

use std::net::IpAddr;

use chrono::TimeDelta;
use thenward_model::ca::certificate::CertificateState::{Requested, Signed};
use thenward_model::ca::certificate::{Ca, Certificate};
use thenward_model::core::event::{EventKind, NewEvent};
use thenward_model::core::name::NameKind;
use thenward_model::core::rights::Permission;
use thenward_model::fleet::role::Choice;
use thenward_pki::{Issued, KeyAndCertificate, Peer, Request, Term};
use thenward_store::{CertificateContent, Write};

use super::event_for;
use super::requests::check_name;
use crate::ingest::Entry;
use crate::{Actor, Error, Result, Services, peers};

impl Services {
    /// Makes a key and its certificate, for a server, a script or an image, which cannot ask for one.
    pub async fn issue_certificate(
        &self,
        actor: &Actor,
        name: &str,
        alt_names: &[String],
        lifetime: Option<TimeDelta>,
    ) -> Result<KeyAndCertificate> {
        let who = actor.require(Permission::Administer)?;
        check_name(name)?;
        for alt_name in alt_names.iter().filter(|alt_name| alt_name.parse::<IpAddr>().is_err()) {
            NameKind::Node.check(&alt_name.trim_start_matches("*.").to_ascii_lowercase())?;
        }
        let (key, issued) =
            self.authority().issue(name, alt_names, self.term(false, lifetime)).map_err(Error::internal)?;
        let mut write = self.write_for(actor).await?;
        for (state, remedy) in [(Signed, "revoke"), (Requested, "reject")] {
            if write.certificate_named(name, state).await?.is_some() {
                let why = format!("{name} already has a {state} certificate for another key: {remedy} that first");
                return Err(Error::Conflict(why));
            }
        }
        let record = Certificate::request(Ca::Own, name, write.now());
        self.record_signature(write, record, &issued, who, None).await?;
        Ok(KeyAndCertificate { key, certificate: issued.pem })
    }

    /// A new certificate for the same key, in PEM form. The old one stays valid, since the answer may be lost.
    pub async fn renew_certificate(&self, peer: Option<&Peer>) -> Result<String> {
        let peer = peers::required(peer)?;
        let authority = self.authority();
        if !authority.is_issuer_of(peer) {
            return Err(Error::NotFound("Another CA signed this certificate, and only that one can renew it".into()));
        }
        let name = &peer.name;
        let mut write = self.store.write().await?;
        self.check_certificate(&mut write, peer).await?;
        if write.image(name).await?.is_some() {
            return Err(Error::Forbidden("An image certificate is not renewed: rotate to a new one".into()));
        }
        let key = write.certificate_by_serial(&peer.serial).await?.and_then(|presented| presented.key_fingerprint);
        let current = write.certificate_named(name, Signed).await?.filter(|current| current.key_fingerprint == key);
        let current =
            current.ok_or_else(|| Error::Forbidden(format!("This certificate of {name} was deleted or replaced")))?;
        self.throttles.renewal(name)?;

        let pem = String::from_utf8(write.certificate_content(current.id).await?).map_err(Error::internal)?;
        let issued = authority.renew(&pem, self.term(current.claims.renews, None)).map_err(Error::internal)?;
        let mut renewed = Certificate { claims: current.claims, ..Certificate::request(Ca::Own, name, write.now()) };
        put_in_force(&mut write, &mut renewed, &issued, name).await?;
        let event = NewEvent::new(EventKind::CertificateRenewed, format!("{name} renewed its certificate"));
        write.events_append(None, [event.on_node(name)]).await?;
        write.commit().await?;
        Ok(issued.pem)
    }

    pub(super) fn certify(&self, request: &Request, grant: &Choice, lifetime: Option<TimeDelta>) -> Result<Issued> {
        self.authority().sign(request, grant, self.term(request.claims.renews, lifetime)).map_err(Error::internal)
    }

    /// Commits.
    pub(super) async fn record_signature(
        &self,
        mut write: Write,
        mut record: Certificate,
        issued: &Issued,
        who: &str,
        reason: Option<&str>,
    ) -> Result<Certificate> {
        let earlier = write.certificate_last_issued(&record.name).await?.map(|earlier| earlier.key_fingerprint);
        put_in_force(&mut write, &mut record, issued, who).await?;
        if let Some(token) = record.circumstances.voucher.as_ref().filter(|it| it.is_good()).and_then(|it| it.token) {
            write.enrolment_token_spend(token).await?;
        }
        let mut events = vec![event_for(&record, reason)];
        if let Some(row) = write.node_named(&record.name).await? {
            let mut entry = Entry::of(self, &mut write, row);
            let is_rebuilt = earlier.is_some_and(|key| key.as_ref() != Some(&issued.key_fingerprint));
            if is_rebuilt || entry.record.deactivated_at.is_some() {
                // What a compiler vouched for was another machine's.
                entry.record.evidence.trusted = Choice::default();
                entry.record.evidence.is_trust_claimed = true;
            }
            if is_rebuilt {
                entry.record.rebuilt_at = record.decided_at;
                entry.record.instance = None;
                entry.record.machine_state = None;
                entry.tell("rebuilt", "has a new key, so it is taken for a new machine");
            }
            entry.read_certificate().await?;
            events.extend(entry.save().await?);
        }
        write.events_append(Some(who), events).await?;
        write.commit().await?;
        self.review_agents(std::slice::from_ref(&record.name)).await?;
        Ok(record)
    }

    /// A certificate may carry a role.
    pub(super) async fn reweigh_certificate(&self, write: &mut Write, name: &str) -> Result<()> {
        let Some(row) = write.node_named(name).await? else { return Ok(()) };
        let mut entry = Entry::of(self, write, row);
        entry.read_certificate().await?;
        let events = entry.save().await?;
        Ok(write.events_append(None, events).await?)
    }

    fn term(&self, renews: bool, asked: Option<TimeDelta>) -> Term {
        let settings = &self.settings.ca;
        Term {
            now: thenward_store::now(),
            length: asked.or(settings.renewing_lifetime.filter(|_| renews)).unwrap_or(settings.lifetime),
        }
    }
}

async fn put_in_force(write: &mut Write, record: &mut Certificate, issued: &Issued, who: &str) -> Result<()> {
    write.certificates_supersede(&record.name).await?;
    issued.describe(record);
    record.decide(Signed, who, write.now());
    Ok(write.certificate_save(record, Some(content_of(issued))).await?)
}

pub(super) fn content_of(issued: &Issued) -> CertificateContent {
    CertificateContent { bytes: issued.pem.clone().into_bytes(), digests: thenward_pki::digests(issued.pem.as_bytes()) }
}
