//! A Puppet CA that the site keeps.
//!
//! Its files alone let this server [`trust`] its certificates. With its API, Thenward also signs and revokes there, and
//! keeps a [`mirror`] of its list in the store, so that pages never wait for it. The [`tasks`] keep both up to date.

mod mirror;
mod tasks;
mod trust;

use std::sync::{Arc, Mutex};

use thenward_core::{Actor, Core, Error, Result, lock};
use thenward_fleet::NodeIndex;
use thenward_model::automation::trigger::AUTOMATION;
use thenward_model::ca::certificate::CertificateState::{self, Revoked, Signed};
use thenward_model::ca::certificate::{Certificate, CertificateFilter, Revocation, same_fingerprint};
use thenward_model::ca::expiry::RemoteStatus;
use thenward_wire::puppet_ca::Status;

use self::mirror::ReadScope;
pub(crate) use self::tasks::{SiteCaTask, SiteCrlTask};
pub use self::trust::SiteFiles;
pub(crate) use self::trust::SiteTrust;
use self::trust::TrustUpdate;
use crate::requests::parse_request;
use crate::{RevocationListener, Verifier};

/// The name under which the site CA's own decisions are recorded.
const SITE_CA: &str = "(site CA)";

/// The API of the site's CA. Each error is a message for people to read.
#[async_trait::async_trait]
pub trait RemoteCa: Send + Sync {
    fn url(&self) -> String;

    /// Lists the CA's certificates and requests, or only those in `state`.
    async fn statuses(&self, state: Option<CertificateState>) -> Result<Vec<Status>, String>;

    async fn status(&self, name: &str) -> Result<Option<Status>, String>;

    /// Fetches the name's waiting request, in PEM form.
    async fn request(&self, name: &str) -> Result<Option<String>, String>;

    /// Fetches the CRLs, in PEM form.
    async fn revocation_lists(&self) -> Result<String, String>;

    /// Signs the name's request, revokes its certificate, or for `Rejected` deletes its request.
    async fn decide(&self, name: &str, state: CertificateState) -> Result<(), String>;
}

/// To whom a change at the site's CA is attributed when it is copied into the store.
#[derive(Clone, Copy)]
pub(crate) struct Decider<'a> {
    /// The name in the certificate's record and in the event.
    name: &'a str,
    /// The author for the audit log. A change that no actor asked for is not audited.
    actor: Option<&'a Actor>,
}

impl<'a> Decider<'a> {
    /// The site's CA made the change without Thenward.
    const SITE: Self = Self { name: SITE_CA, actor: None };
    /// Thenward made the change unprompted.
    const AUTOMATION: Self = Self { name: AUTOMATION, actor: None };

    /// An actor asked for the change. `name` is the answer of [`Actor::require`].
    pub fn actor(actor: &'a Actor, name: &'a str) -> Self {
        Self { name, actor: Some(actor) }
    }
}

/// Drives the site's CA. No method may be called under the writer lock.
pub(crate) struct SiteCa {
    core: Arc<Core>,
    remote: Option<Box<dyn RemoteCa>>,
    verifier: Arc<Verifier>,
    index: Arc<NodeIndex>,
    listener: Arc<dyn RevocationListener>,
    /// This lock is held from a call to the API until its answer is stored, so that an older answer never overwrites a
    /// newer one. It is taken before the writer lock.
    api_lock: tokio::sync::Mutex<()>,
    /// How the last reading by the server on duty went.
    status: Arc<Mutex<RemoteStatus>>,
}

impl SiteCa {
    pub fn new(
        core: Arc<Core>,
        remote: Option<Box<dyn RemoteCa>>,
        verifier: Arc<Verifier>,
        index: Arc<NodeIndex>,
        listener: Arc<dyn RevocationListener>,
    ) -> Arc<Self> {
        let status = core.cluster().shared_status("remote_ca");
        Arc::new(Self { core, remote, verifier, index, listener, api_lock: tokio::sync::Mutex::default(), status })
    }

    /// Says how the last reading went. The answer is `None` unless the CA's API is used.
    pub fn status(&self) -> Option<RemoteStatus> {
        let url = self.remote.as_ref()?.url();
        Some(RemoteStatus { url, ..lock(&self.status).clone() })
    }

    /// Trusts the CA as these files describe it. If they cannot be used, what was trusted before stays.
    pub fn trust_files(&self, files: SiteFiles) -> Result<()> {
        self.update_trust(TrustUpdate::Files(files))
    }

    /// Signs or rejects a waiting request. The API takes only a name, so the fingerprint is compared just before.
    pub async fn decide(
        &self,
        decider: Decider<'_>,
        request: Certificate,
        state: CertificateState,
    ) -> Result<Certificate> {
        let remote = self.remote()?;
        let _api_guard = self.api_lock.lock().await;
        let name = &request.name;
        let pem = remote.request(name).await.map_err(Error::Upstream)?.unwrap_or_default();
        let is_still_waiting = parse_request(name, pem.as_bytes())
            .is_ok_and(|waiting| same_fingerprint(&waiting.fingerprint, &request.fingerprint));
        if !is_still_waiting {
            self.mirror_name(name, Decider::SITE).await?;
            return Err(Error::Conflict(format!("That request for {name} is no longer waiting at the site's CA")));
        }
        remote.decide(name, state).await.map_err(Error::Upstream)?;
        self.mirror_name(name, decider).await?;
        self.reload(&request).await
    }

    /// Revokes a certificate. If the CA no longer has it, the answer has a note that says so.
    pub async fn revoke(&self, decider: Decider<'_>, certificate: Certificate) -> Result<Revocation> {
        let remote = self.remote()?;
        let _api_guard = self.api_lock.lock().await;
        let name = &certificate.name;
        let was_revoked = revoke_if_listed(remote, &certificate).await?;
        self.fetch_revocation_lists().await?;
        self.mirror_name(name, if was_revoked { decider } else { Decider::SITE }).await?;
        let certificate = self.reload(&certificate).await?;
        if was_revoked {
            return Ok(Revocation { certificate, note: None });
        }
        let caveat = if certificate.state == Revoked { "" } else { ". Its CRL does not name it, so it is still valid" };
        let note = format!("That certificate of {name} is already gone from the site's CA{caveat}");
        Ok(Revocation { certificate, note: Some(note) })
    }

    /// Updates the mirror, revokes the certificates of decommissioned nodes, and records the outcome in the status.
    async fn synchronize(&self, scope: ReadScope) -> Result<()> {
        let outcome = match self.mirror_all(scope).await {
            Ok(()) => self.revoke_decommissioned().await,
            Err(error) => Err(error),
        };
        let mut status = lock(&self.status);
        match &outcome {
            Ok(()) => {
                status.read_at = Some(self.core.now());
                status.error = None;
            }
            Err(error) => status.error = Some(error.to_string()),
        }
        outcome
    }

    /// Fetches only the CRLs.
    async fn refresh_revocations(&self) -> Result<()> {
        let _api_guard = self.api_lock.lock().await;
        self.fetch_revocation_lists().await
    }

    /// Revokes the certificates that the CA had signed for nodes before they were decommissioned.
    async fn revoke_decommissioned(&self) -> Result<()> {
        let mut first_error = None;
        for certificate in self.certificates_of_decommissioned().await? {
            if let Err(error) = self.revoke(Decider::AUTOMATION, certificate).await {
                first_error.get_or_insert(error);
            }
        }
        first_error.map_or(Ok(()), Err)
    }

    async fn certificates_of_decommissioned(&self) -> Result<Vec<Certificate>> {
        let mut certificates = self.mirrored(None).await?;
        let snapshot = self.index.snapshot(&[]).await?;
        certificates.retain(|certificate| {
            let tombstone = snapshot.named(&certificate.name).and_then(|row| row.record.tombstone.as_ref());
            let predates_tombstone = tombstone.is_some_and(|tombstone| certificate.decided_at <= Some(tombstone.at));
            certificate.state == Signed && predates_tombstone
        });
        Ok(certificates)
    }

    fn remote(&self) -> Result<&dyn RemoteCa> {
        let no_api = || Error::Conflict("That is the site CA's, and [site_ca] has no url to reach it by".into());
        self.remote.as_deref().ok_or_else(no_api)
    }

    /// Fetches and trusts the CRLs. The caller holds the API lock.
    async fn fetch_revocation_lists(&self) -> Result<()> {
        let lists = self.remote()?.revocation_lists().await.map_err(Error::Upstream)?;
        self.update_trust(TrustUpdate::FetchedLists(lists))
    }

    fn update_trust(&self, update: TrustUpdate) -> Result<()> {
        let has_changed = self.verifier.site_trust().update(update)?;
        if has_changed {
            self.listener.on_site_revocations();
        }
        Ok(())
    }

    /// Reads a certificate's record again, after the mirror has been updated.
    async fn reload(&self, certificate: &Certificate) -> Result<Certificate> {
        // The list is newest first, so the first record before the next id is this one.
        let page = (Some(certificate.id + 1), 1);
        let mut found = self.core.read().certificates(&CertificateFilter::default(), page).await?.items;
        found.pop().ok_or_else(|| Error::no_such("certificate for", &certificate.name))
    }
}

/// Revokes a certificate if the CA still lists it as signed, and says whether it did so.
async fn revoke_if_listed(remote: &dyn RemoteCa, certificate: &Certificate) -> Result<bool> {
    if !is_listed_as_signed(remote, certificate).await? {
        return Ok(false);
    }
    match remote.decide(&certificate.name, Revoked).await {
        Ok(()) => Ok(true),
        Err(why) if is_listed_as_signed(remote, certificate).await? => Err(Error::Upstream(why)),
        // The CA answers 500 for a certificate that has just been cleaned.
        Err(_) => Ok(false),
    }
}

async fn is_listed_as_signed(remote: &dyn RemoteCa, certificate: &Certificate) -> Result<bool> {
    let status = remote.status(&certificate.name).await.map_err(Error::Upstream)?;
    Ok(status.is_some_and(|status| status.state == Signed && status.fingerprint == certificate.fingerprint))
}
