//! Our CA as `puppetserver ca` knows it: one entry for a name, and no fingerprint to a decision.

use chrono::TimeDelta;
use thenward_model::ca::certificate::CertificateState::{self, Rejected, Requested, Revoked, Signed};
use thenward_model::ca::certificate::{Approval, Ca, Certificate};
use thenward_model::core::event::{EventKind, NewEvent};
use thenward_model::core::rights::Permission;
use thenward_pki::Request;
use thenward_store::Digests;
use thenward_wire::puppet_ca::Status;

use crate::{Actor, Error, Result, Services};

impl Services {
    pub async fn statuses(&self, actor: &Actor, state: Option<CertificateState>) -> Result<Vec<Status>> {
        actor.require(Permission::Sign)?;
        let all = self.store.read().certificates_current(Ca::Own, None).await?.into_iter();
        Ok(all.map(status_of).filter(|it| state.is_none_or(|state| it.state == state)).collect())
    }

    /// Of its valid certificate, or else of its request, or else of what it last had.
    pub async fn status(&self, actor: &Actor, name: &str) -> Result<Status> {
        actor.require(Permission::Sign)?;
        let best =
            self.current(name).await?.into_iter().min_by_key(|(it, _)| (it.state != Signed, it.state != Requested));
        best.map(status_of).ok_or_else(|| Error::no_such("certificate or request for", name))
    }

    /// Anyone may read one that holds no secret.
    pub async fn waiting_request(&self, actor: &Actor, name: &str) -> Result<Vec<u8>> {
        let found = self.current(name).await?.into_iter().find(|(it, _)| it.state == Requested);
        let (request, _) = found.ok_or_else(|| Error::no_such("request for", name))?;
        let pem = self.unseal_request(&self.store.read().certificate_content(request.id).await?)?;
        if Request::parse(&pem).map_err(Error::internal)?.has_secrets && !actor.may(Permission::Sign) {
            return Err(Error::Forbidden("This request holds a password, so only a compiler may read it".into()));
        }
        Ok(pem)
    }

    pub async fn sign_by_name(&self, actor: &Actor, name: &str, lifetime: Option<TimeDelta>) -> Result<()> {
        let who = actor.require(Permission::Sign)?;
        let current = self.existing(actor, name).await?;
        let request = current.iter().find(|it| it.state == Requested);
        let request = request.ok_or_else(|| Error::Conflict(format!("No request is waiting for {name}")))?;
        self.refuse_reserved(request).await?;
        let approval = Approval {
            fingerprint: request.fingerprint.clone(),
            allow_alt_names: self.settings.ca.allow_alt_names,
            allow_authorization: false,
            // Only what was deleted, which this API no longer shows.
            replace: current.iter().all(|it| it.state != Signed),
        };
        self.acting_for(actor).sign_for(who, name, &approval, lifetime).await.map(drop)
    }

    /// Revoking twice is no error.
    pub async fn revoke_by_name(&self, actor: &Actor, name: &str) -> Result<()> {
        let who = actor.require(Permission::Sign)?;
        let mut doomed = self.existing(actor, name).await?;
        doomed.retain(|it| it.state != Requested);
        if doomed.is_empty() {
            return Err(Error::Conflict(format!("{name} has a request, and no certificate to revoke")));
        }
        let mut write = self.write_for(actor).await?;
        let mut live = write.certificates_live(name).await?;
        live.retain(|it| it.ca == Ca::Own && it.state == Signed);
        live.extend(doomed.into_iter().filter(|it| ![Signed, Revoked].contains(&it.state)));
        self.revoke_all(&mut write, live, who).await?;
        write.commit().await?;
        self.review_agents(&[name.to_owned()]).await
    }

    /// Takes the name's request off this API, and with `certificate_too` its certificate. That revokes nothing, and
    /// history keeps both. Answers whether there was anything.
    pub async fn forget_by_name(&self, actor: &Actor, name: &str, certificate_too: bool) -> Result<bool> {
        let who = actor.require(Permission::Sign)?;
        let mut write = self.write_for(actor).await?;
        let mut found = write.certificates_current(Ca::Own, Some(name)).await?;
        found.retain(|(it, _)| certificate_too || it.state == Requested);
        for (certificate, _) in &mut found {
            if certificate.state == Requested {
                certificate.decide(Rejected, who, write.now());
            }
            certificate.superseded = true;
            write.certificate_save(certificate, None).await?;
            let what = if certificate.serial.is_some() { "certificate" } else { "request" };
            let event = NewEvent::new(EventKind::CertificateDeleted, format!("The {what} of {name} was deleted"));
            write.events_append(Some(who), [event.on_node(name).changing(name, &certificate.fingerprint, ())]).await?;
        }
        write.commit().await?;
        Ok(!found.is_empty())
    }

    async fn current(&self, name: &str) -> Result<Vec<(Certificate, Digests)>> {
        Ok(self.store.read().certificates_current(Ca::Own, Some(name)).await?)
    }

    async fn existing(&self, actor: &Actor, name: &str) -> Result<Vec<Certificate>> {
        actor.require(Permission::Sign)?;
        let found: Vec<_> = self.current(name).await?.into_iter().map(|(certificate, _)| certificate).collect();
        if found.is_empty() { Err(Error::no_such("certificate or request for", name)) } else { Ok(found) }
    }
}

fn status_of((certificate, digests): (Certificate, Digests)) -> Status {
    Status::of(certificate, digests)
}
