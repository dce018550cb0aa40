//! Thenward's own CA as `puppetserver ca` sees it: a name has one entry, and a decision names no fingerprint.

use std::sync::Arc;

use chrono::TimeDelta;
use thenward_core::{Actor, Core, Error, Result};
use thenward_model::ca::certificate::CertificateState::{self, Rejected, Requested, Revoked, Signed};
use thenward_model::ca::certificate::{Approval, Ca, Certificate};
use thenward_model::core::event::{EventKind, NewEvent};
use thenward_model::core::rights::Permission;
use thenward_pki::Request;
use thenward_store::Db;
use thenward_wire::puppet_ca::Status;

use crate::names::refuse_reserved_name;
use crate::requests::{Approver, current_certificates, read_request_pem};
use crate::{RevocationListener, Revoker};

/// The use cases behind the routes of Puppet's CA API that address a certificate by its name.
pub struct PuppetCaApi {
    core: Arc<Core>,
    approver: Arc<Approver>,
    revoker: Arc<Revoker>,
    listener: Arc<dyn RevocationListener>,
    allow_alt_names: bool,
}

impl PuppetCaApi {
    pub(crate) fn new(
        core: Arc<Core>,
        approver: Arc<Approver>,
        revoker: Arc<Revoker>,
        listener: Arc<dyn RevocationListener>,
        allow_alt_names: bool,
    ) -> Arc<Self> {
        Arc::new(Self { core, approver, revoker, listener, allow_alt_names })
    }

    /// Lists the current certificates and requests, or only those in `state`.
    pub async fn statuses(&self, actor: &Actor, state: Option<CertificateState>) -> Result<Vec<Status>> {
        actor.require(Permission::Sign)?;
        let current = self.core.read().certificates_current(Ca::Own, None).await?;
        let statuses = current.into_iter().map(|(certificate, digests)| Status::of(certificate, digests));
        Ok(statuses.filter(|status| state.is_none_or(|wanted| status.state == wanted)).collect())
    }

    /// Gives the status of the name's valid certificate, or else of its request, or else of what it last had.
    pub async fn status(&self, actor: &Actor, name: &str) -> Result<Status> {
        actor.require(Permission::Sign)?;
        let current = self.core.read().certificates_current(Ca::Own, Some(name)).await?;
        let preferred = current.into_iter().min_by_key(|(entry, _)| (entry.state != Signed, entry.state != Requested));
        let (certificate, digests) = preferred.ok_or_else(|| unknown_name(name))?;
        Ok(Status::of(certificate, digests))
    }

    /// Gives the name's waiting request in PEM form. Anyone may read a request that holds no secret.
    pub async fn waiting_request(&self, actor: &Actor, name: &str) -> Result<Vec<u8>> {
        let mut db = self.core.read();
        let current = current_certificates(&mut db, Ca::Own, Some(name)).await?;
        let request = current.iter().find(|entry| entry.state == Requested);
        let request = request.ok_or_else(|| Error::no_such("request for", name))?;
        let pem = read_request_pem(&self.core, &mut db, request).await?;
        let request = Request::parse(&pem).map_err(Error::internal)?;
        if request.has_token {
            return Err(Error::Forbidden("This request holds an enrolment token, so nobody may read it".into()));
        }
        if request.has_secrets && !actor.may(Permission::Sign) {
            return Err(Error::Forbidden("This request holds a password, so only a compiler may read it".into()));
        }
        Ok(pem)
    }

    /// Signs whichever request is waiting for the name.
    pub async fn sign_by_name(&self, actor: &Actor, name: &str, lifetime: Option<TimeDelta>) -> Result<()> {
        actor.require(Permission::Sign)?;
        let mut db = self.core.read();
        let entries = find_entries(&mut db, name).await?;
        let request = entries.iter().find(|entry| entry.state == Requested);
        let request = request.ok_or_else(|| Error::Conflict(format!("No request is waiting for {name}")))?;
        refuse_reserved_name(&self.core, &mut db, request).await?;
        let approval = Approval {
            fingerprint: request.fingerprint.clone(),
            allow_alt_names: self.allow_alt_names,
            allow_authorization: false,
            // Only a certificate that was deleted, and that this API therefore no longer shows, may be replaced.
            replace: entries.iter().all(|entry| entry.state != Signed),
        };
        self.approver.approve(actor, name, &approval, lifetime).await?;
        Ok(())
    }

    /// Revokes the name's certificates, an expired one too. Revoking twice is no error.
    pub async fn revoke_by_name(&self, actor: &Actor, name: &str) -> Result<()> {
        let who = actor.require(Permission::Sign)?;
        let mut write = self.core.write_for(actor).await?;
        let mut issued = find_entries(&mut write, name).await?;
        issued.retain(|entry| entry.state != Requested);
        if issued.is_empty() {
            return Err(Error::Conflict(format!("{name} has a request, and no certificate to revoke")));
        }
        let mut to_revoke = write.certificates_live(name).await?;
        to_revoke.retain(|certificate| certificate.ca == Ca::Own && certificate.state == Signed);
        let expired = issued.into_iter().filter(|certificate| !matches!(certificate.state, Signed | Revoked));
        to_revoke.extend(expired);
        self.revoker.revoke_all(&mut write, to_revoke, who).await?;
        write.commit().await?;
        self.listener.review_connections(&[name.to_owned()]).await
    }

    /// Takes the name's request off this API, and with `certificate_too` its certificate. Says whether there was any.
    ///
    /// Nothing is revoked, and the history keeps both.
    pub async fn forget_by_name(&self, actor: &Actor, name: &str, certificate_too: bool) -> Result<bool> {
        let who = actor.require(Permission::Sign)?;
        let mut write = self.core.write_for(actor).await?;
        let mut entries = current_certificates(&mut write, Ca::Own, Some(name)).await?;
        entries.retain(|entry| certificate_too || entry.state == Requested);
        for entry in &mut entries {
            if entry.state == Requested {
                entry.decide(Rejected, who, write.now());
            }
            entry.superseded = true;
            write.certificate_save(entry, None).await?;
            let what = if entry.serial.is_some() { "certificate" } else { "request" };
            let event = NewEvent::new(EventKind::CertificateDeleted, format!("The {what} of {name} was deleted"));
            write.events_append(Some(who), [event.on_node(name).changing(name, &entry.fingerprint, ())]).await?;
        }
        write.commit().await?;
        Ok(!entries.is_empty())
    }
}

/// Finds what this API shows for the name, and fails if that is nothing.
async fn find_entries(db: &mut Db, name: &str) -> Result<Vec<Certificate>> {
    let entries = current_certificates(db, Ca::Own, Some(name)).await?;
    if entries.is_empty() {
        return Err(unknown_name(name));
    }
    Ok(entries)
}

fn unknown_name(name: &str) -> Error {
    Error::no_such("certificate or request for", name)
}
