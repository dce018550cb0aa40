//! Makes a certificate at Thenward's own CA and records it, whoever has decided on it.

use std::sync::Arc;

use chrono::TimeDelta;
use thenward_core::{Core, Error, Result};
use thenward_fleet::NodeWriter;
use thenward_model::ca::certificate::{Certificate, CertificateState};
use thenward_model::core::event::{EventKind, NewEvent};
use thenward_model::fleet::role::Choice;
use thenward_pki::{Issued, Request, ValidityPeriod};
use thenward_store::{CertificateContent, Db, Write};

use crate::events::state_event;
use crate::requests::good_token;
use crate::{OwnCa, RevocationListener};

/// How long new certificates are valid.
pub(crate) struct Lifetimes {
    pub usual: TimeDelta,
    /// The lifetime of a certificate whose holder renews it unprompted and is not a server, if that differs.
    pub renewing: Option<TimeDelta>,
}

/// Signs and records certificates. Its callers have already decided that the certificate may be signed.
pub(crate) struct Signer {
    core: Arc<Core>,
    own_ca: Arc<OwnCa>,
    lifetimes: Lifetimes,
    node_writer: Arc<NodeWriter>,
    listener: Arc<dyn RevocationListener>,
}

impl Signer {
    pub fn new(
        core: Arc<Core>,
        own_ca: Arc<OwnCa>,
        lifetimes: Lifetimes,
        node_writer: Arc<NodeWriter>,
        listener: Arc<dyn RevocationListener>,
    ) -> Arc<Self> {
        Arc::new(Self { core, own_ca, lifetimes, node_writer, listener })
    }

    pub fn usual_lifetime(&self) -> TimeDelta {
        self.lifetimes.usual
    }

    /// Signs a request, adding the role and environment in `grant`. Nothing is stored.
    pub fn sign(&self, request: &Request, grant: &Choice, lifetime: Option<TimeDelta>) -> Result<Issued> {
        let term = self.term(&request.name, request.claims.renews, lifetime);
        self.own_ca.authority().sign(request, grant, term).map_err(Error::internal)
    }

    /// Makes a new key, in PEM form, and a certificate for it. Nothing is stored.
    pub fn issue(
        &self,
        name: &str,
        alt_names: &[String],
        lifetime: Option<TimeDelta>,
    ) -> thenward_pki::Result<(String, Issued)> {
        self.own_ca.authority().issue(name, alt_names, self.term(name, false, lifetime))
    }

    /// Signs a successor to `current`, with the same key and claims. Nothing is stored.
    pub async fn renew(&self, db: &mut Db, current: &Certificate) -> Result<Issued> {
        let pem = read_pem(db, current).await?;
        let term = self.term(&current.name, current.claims.renews, None);
        self.own_ca.authority().renew(&pem, term).map_err(Error::internal)
    }

    /// Stores `record` as signed, spends its enrolment token, updates its node, and commits.
    pub async fn commit_signature(
        &self,
        mut write: Write,
        mut record: Certificate,
        issued: &Issued,
        who: &str,
        reason: Option<&str>,
    ) -> Result<Certificate> {
        let previous = write.certificate_last_issued(&record.name).await?;
        save_as_current(&mut write, &mut record, issued, who).await?;
        if let Some(token) = good_token(&record) {
            write.enrolment_token_spend(token).await?;
        }
        let mut events = vec![state_event(&record, reason)];
        events.extend(self.update_node(&mut write, &record, previous.as_ref()).await?);
        write.events_append(Some(who), events).await?;
        write.commit().await?;
        self.listener.review_connections(std::slice::from_ref(&record.name)).await?;
        Ok(record)
    }

    /// Updates the node, if there is one, for which `signed` replaces `previous`. Gives the node's events.
    async fn update_node(
        &self,
        write: &mut Write,
        signed: &Certificate,
        previous: Option<&Certificate>,
    ) -> Result<Vec<NewEvent>> {
        let Some(row) = write.node_named(&signed.name).await? else { return Ok(Vec::new()) };
        let mut update = self.node_writer.edit(write, row);
        let is_rebuilt = previous.is_some_and(|previous| previous.key_fingerprint != signed.key_fingerprint);
        if is_rebuilt || update.record.deactivated_at.is_some() {
            // The trusted facts that a compiler has reported were another machine's.
            update.record.evidence.trusted = Choice::default();
            update.record.evidence.is_trust_claimed = true;
        }
        if is_rebuilt {
            update.record.rebuilt_at = signed.decided_at;
            update.record.instance = None;
            update.record.machine_state = None;
            update.add_event(EventKind::NodeRebuilt, "has a new key, so it is treated as a new machine");
        }
        update.read_certificate().await?;
        update.save().await
    }

    /// A server never gets the renewing lifetime, because it shows its old certificate until it is reloaded.
    fn term(&self, name: &str, renews_itself: bool, asked: Option<TimeDelta>) -> ValidityPeriod {
        let renewing = self.lifetimes.renewing.filter(|_| renews_itself && !self.core.is_server_name(name));
        ValidityPeriod { now: self.core.now(), length: asked.or(renewing).unwrap_or(self.lifetimes.usual) }
    }
}

/// Stores `record` as the signed certificate `issued`, which supersedes the name's earlier ones.
pub(crate) async fn save_as_current(
    write: &mut Write,
    record: &mut Certificate,
    issued: &Issued,
    who: &str,
) -> Result<()> {
    write.certificates_supersede(&record.name).await?;
    issued.describe(record);
    record.decide(CertificateState::Signed, who, write.now());
    Ok(write.certificate_save(record, Some(content_of(issued))).await?)
}

/// The form in which a signed certificate is stored.
pub(crate) fn content_of(issued: &Issued) -> CertificateContent {
    CertificateContent { bytes: issued.pem.clone().into_bytes(), digests: thenward_pki::digests(issued.pem.as_bytes()) }
}

/// Reads a signed certificate's PEM from the store.
pub(crate) async fn read_pem(db: &mut Db, certificate: &Certificate) -> Result<String> {
    String::from_utf8(db.certificate_content(certificate.id).await?).map_err(Error::internal)
}
