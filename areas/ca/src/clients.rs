//! What a node or a compiler asks of the CA. A caller is known by its certificate or its request, or not at all.

use std::net::IpAddr;
use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, Utc};
use thenward_core::{Actor, Core, Error, RateLimit, Result};
use thenward_fleet::CertificateChecks;
use thenward_model::ca::certificate::CertificateState::Signed;
use thenward_model::ca::certificate::{Ca, Certificate};
use thenward_model::ca::enrolment::ImageUse;
use thenward_model::core::event::{EventKind, NewEvent};
use thenward_pki::{Deadline, Peer};
use thenward_store::Db;

use crate::requests::RequestIntake;
use crate::signer::{Signer, read_pem, save_as_current};
use crate::{Bootstrap, OwnCa, Sender, Verifier, require_peer};

/// Puppet 8 asks for a renewal on every run once its certificate has less than 30 days left.
const RENEWALS_PER_HOUR: NonZeroU32 = NonZeroU32::new(30).unwrap();
/// The least time between two queries for one waiting client. Thousands may be waiting while other events pour in.
const MIN_RECHECK_INTERVAL: Duration = Duration::from_millis(250);

/// The use cases for the fleet listener's clients.
pub struct Clients {
    core: Arc<Core>,
    own_ca: Arc<OwnCa>,
    verifier: Arc<Verifier>,
    signer: Arc<Signer>,
    intake: RequestIntake,
    bootstrap: Arc<Bootstrap>,
    renewals_by_name: RateLimit<String>,
}

impl Clients {
    pub(crate) fn new(
        core: Arc<Core>,
        own_ca: Arc<OwnCa>,
        verifier: Arc<Verifier>,
        signer: Arc<Signer>,
        intake: RequestIntake,
        bootstrap: Arc<Bootstrap>,
    ) -> Arc<Self> {
        let renewals_by_name = RateLimit::per_hour(RENEWALS_PER_HOUR);
        Arc::new(Self { core, own_ca, verifier, signer, intake, bootstrap, renewals_by_name })
    }

    /// Authenticates a client by its certificate.
    pub async fn actor_of_peer(&self, peer: Option<&Peer>, address: IpAddr) -> Result<Actor> {
        let peer = require_peer(peer)?;
        self.verifier.check_certificate(&mut self.core.read(), peer).await?;
        let names = self.core.names();
        let name = peer.name.clone();
        if names.compilers.contains(&name) {
            Ok(Actor::Compiler(name, address))
        } else if names.readers.contains(&name) {
            Ok(Actor::Reader(name))
        } else {
            Ok(Actor::Node(name))
        }
    }

    /// Takes a certificate request. Sending the same request again is no error, since a waiting agent does that.
    pub async fn submit_request(&self, sender: Sender<'_>, name: &str, pem: &[u8]) -> Result<()> {
        self.intake.submit(sender, name, pem).await
    }

    /// Gives the name's certificate in PEM form, waiting up to `max_wait` for it to be signed.
    pub async fn signed_certificate(&self, name: &str, max_wait: Duration) -> Result<String> {
        let mut events = self.core.store().watch_events();
        let deadline = tokio::time::Instant::now() + max_wait;
        loop {
            let mut db = self.core.read();
            if let Some(signed) = db.certificate_named(name, Signed).await? {
                return read_pem(&mut db, &signed).await;
            }
            if tokio::time::timeout_at(deadline, events.changed()).await.is_err() || max_wait.is_zero() {
                return Err(Error::no_such("certificate for", name));
            }
            tokio::time::sleep(MIN_RECHECK_INTERVAL).await;
        }
    }

    /// Signs a new certificate for the peer's key, in PEM form. The old one stays valid, since the answer may be lost.
    pub async fn renew_certificate(&self, peer: Option<&Peer>) -> Result<String> {
        let peer = require_peer(peer)?;
        if !self.own_ca.authority().is_issuer_of(peer) {
            return Err(Error::NotFound("Another CA signed this certificate, and only that CA can renew it".into()));
        }
        let name = &peer.name;
        let mut write = self.core.write().await?;
        let current = self.find_renewable(&mut write, peer).await?;
        if !self.renewals_by_name.allows(name) {
            return Err(Error::TooMany(format!("A certificate may be renewed {RENEWALS_PER_HOUR} times an hour")));
        }

        let issued = self.signer.renew(&mut write, &current).await?;
        let mut renewed =
            Certificate { claims: current.claims, ..Certificate::new_request(Ca::Own, name, write.now()) };
        save_as_current(&mut write, &mut renewed, &issued, name).await?;
        let event = NewEvent::new(EventKind::CertificateRenewed, format!("{name} renewed its certificate"));
        write.events_append(None, [event.on_node(name)]).await?;
        write.commit().await?;
        Ok(issued.pem)
    }

    /// Tells an agent whether to work under its image certificate, or to enrol with it.
    pub async fn image_use(&self, peer: Option<&Peer>) -> Result<ImageUse> {
        let peer = require_peer(peer)?;
        let mut db = self.core.read();
        self.verifier.check_certificate(&mut db, peer).await?;
        match db.image(&peer.name).await? {
            Some(image) => Ok(image.usage),
            None => Err(Error::Forbidden(format!("{} has not been declared an image certificate", peer.name))),
        }
    }

    /// Gives the CA's chain of certificates in PEM form, which is public.
    pub fn chain(&self) -> String {
        self.own_ca.authority().chain().to_owned()
    }

    /// Gives a CRL for each CA of the chain, and the time when they last changed. The CRLs are public.
    pub async fn revocation_lists(&self) -> Result<(Arc<str>, DateTime<Utc>)> {
        self.own_ca.revocation_lists(&self.core).await
    }

    /// Says when the chain's certificates and CRLs expire, which anyone could also read from them.
    pub async fn deadlines(&self) -> Result<Vec<Deadline>> {
        self.own_ca.deadlines(&self.core).await
    }

    /// Gives the script that installs and enrols the agent. Anyone may fetch it, so it holds no secret.
    pub fn bootstrap_script(&self) -> Result<String> {
        self.bootstrap.script()
    }

    /// Finds the name's current certificate, and fails unless the peer may renew that.
    async fn find_renewable(&self, db: &mut Db, peer: &Peer) -> Result<Certificate> {
        let name = &peer.name;
        self.verifier.check_certificate(db, peer).await?;
        if db.image(name).await?.is_some() {
            return Err(Error::Forbidden("An image certificate cannot be renewed: rotate to a new one".into()));
        }
        let presented = db.certificate_by_serial(&peer.serial).await?;
        let presented_key = presented.and_then(|presented| presented.key_fingerprint);
        match db.certificate_named(name, Signed).await? {
            Some(current) if current.key_fingerprint == presented_key => Ok(current),
            _ => Err(Error::Forbidden(format!("This certificate of {name} was deleted or replaced"))),
        }
    }
}
