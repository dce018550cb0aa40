//! A Puppet CA that the site runs itself.
//!
//! The CA's files are enough to [`trust`] its certificates. Given the CA's API, Thenward also signs and revokes there,
//! and stores a [`mirror`] of the CA's certificates, so that pages never wait for the CA. The [`tasks`] refresh the
//! mirror and the CRLs. Without that API, Thenward stores the certificates that agents have [`presented`].

mod mirror;
mod presented;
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
pub(crate) use self::tasks::{PresentedRevocationsTask, SiteCaTask, SiteCrlTask};
pub use self::trust::SiteFiles;
pub(crate) use self::trust::SiteTrust;
use self::trust::TrustUpdate;
use crate::requests::parse_request;
use crate::{RevocationListener, Verifier};

/// The name under which the site CA's own decisions are recorded.
const SITE_CA_DECIDER: &str = "(site CA)";

/// The API of the site's CA. Each error is a message for people to read.
#[async_trait::async_trait]
pub trait SiteCaApi: Send + Sync {
    fn url(&self) -> String;

    /// Lists the CA's certificates and requests, or only those in `state`.
    async fn list_statuses(&self, state: Option<CertificateState>) -> Result<Vec<Status>, String>;

    async fn fetch_status(&self, name: &str) -> Result<Option<Status>, String>;

    /// Fetches the name's waiting request, in PEM form.
    async fn fetch_request(&self, name: &str) -> Result<Option<String>, String>;

    /// Fetches the CRLs, in PEM form.
    async fn revocation_lists(&self) -> Result<String, String>;

    /// `Signed` signs the name's request, `Rejected` deletes it, and `Revoked` revokes the name's certificate.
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
    const SITE: Self = Self { name: SITE_CA_DECIDER, actor: None };
    /// Thenward made the change unprompted.
    const AUTOMATION: Self = Self { name: AUTOMATION, actor: None };

    /// An actor asked for the change. `name` is the name to record it under, which [`Actor::require`] returns.
    pub fn actor(actor: &'a Actor, name: &'a str) -> Self {
        Self { name, actor: Some(actor) }
    }
}

/// Signs, revokes and mirrors at the site's CA. Do not call it under the store's writer lock, which it takes itself.
pub(crate) struct SiteCa {
    core: Arc<Core>,
    /// The CA's API, if the config file gives its URL.
    remote: Option<Box<dyn SiteCaApi>>,
    verifier: Arc<Verifier>,
    index: Arc<NodeIndex>,
    revocation_listener: Arc<dyn RevocationListener>,
    /// This lock is held from a call to the API until its answer is stored, so that an older answer never overwrites a
    /// newer one. It is taken before the writer lock.
    api_lock: tokio::sync::Mutex<()>,
    /// The outcome of the last synchronization with the CA. One server does it, and shares the outcome with the others.
    status: Arc<Mutex<RemoteStatus>>,
}

impl SiteCa {
    pub fn new(
        core: Arc<Core>,
        remote: Option<Box<dyn SiteCaApi>>,
        verifier: Arc<Verifier>,
        index: Arc<NodeIndex>,
        revocation_listener: Arc<dyn RevocationListener>,
    ) -> Arc<Self> {
        let status = core.cluster().shared_status("remote_ca");
        let api_lock = tokio::sync::Mutex::default();
        Arc::new(Self { core, remote, verifier, index, revocation_listener, api_lock, status })
    }

    /// Gives the outcome of the last synchronization, or `None` if the CA's API is not configured.
    pub fn status(&self) -> Option<RemoteStatus> {
        let url = self.remote.as_ref()?.url();
        Some(RemoteStatus { url, ..lock(&self.status).clone() })
    }

    /// Trusts the CA as these files describe it. If they cannot be used, what was trusted before stays.
    pub fn trust_files(&self, files: SiteFiles) -> Result<()> {
        self.update_trust(TrustUpdate::Files(files))
    }

    /// Signs or rejects a waiting request. The API takes only a name, so this first checks that the request which
    /// waits under that name still has the same fingerprint.
    pub async fn decide(
        &self,
        decider: Decider<'_>,
        request: Certificate,
        state: CertificateState,
    ) -> Result<Certificate> {
        let remote = self.remote()?;
        let _api_guard = self.api_lock.lock().await;
        let name = &request.name;
        let pem = remote.fetch_request(name).await.map_err(Error::Upstream)?.unwrap_or_default();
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
        let caveat = if certificate.state == Revoked {
            ""
        } else {
            ". That CA's CRL does not list the certificate, so it is still valid"
        };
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
        let snapshot = self.index.snapshot().await?;
        certificates.retain(|certificate| {
            let tombstone = snapshot.named(&certificate.name).and_then(|row| row.record.tombstone.as_ref());
            let predates_tombstone = tombstone.is_some_and(|tombstone| certificate.decided_at <= Some(tombstone.at));
            certificate.state == Signed && predates_tombstone
        });
        Ok(certificates)
    }

    fn remote(&self) -> Result<&dyn SiteCaApi> {
        let no_api = || {
            Error::Conflict(
                "The site's CA is responsible for this, and [site_ca] in the config file has no url to reach it by"
                    .into(),
            )
        };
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
            self.revocation_listener.on_site_revocations();
        }
        Ok(())
    }

    /// Reads a certificate's record again, after the mirror has been updated.
    async fn reload(&self, certificate: &Certificate) -> Result<Certificate> {
        // The list is newest first, so the first record before the next id is this one.
        let before_id = Some(certificate.id + 1);
        let page_size = 1;
        let page = (before_id, page_size);
        let mut found = self.core.read().certificates(&CertificateFilter::default(), page).await?.items;
        found.pop().ok_or_else(|| Error::no_such("certificate for", &certificate.name))
    }
}

/// Revokes a certificate if the CA still lists it as signed, and says whether it did so.
async fn revoke_if_listed(remote: &dyn SiteCaApi, certificate: &Certificate) -> Result<bool> {
    if !is_listed_as_signed(remote, certificate).await? {
        return Ok(false);
    }
    match remote.decide(&certificate.name, Revoked).await {
        Ok(()) => Ok(true),
        Err(why) if is_listed_as_signed(remote, certificate).await? => Err(Error::Upstream(why)),
        // The CA answers 500 if the certificate has just been deleted, as by `puppetserver ca clean`.
        Err(_) => Ok(false),
    }
}

async fn is_listed_as_signed(remote: &dyn SiteCaApi, certificate: &Certificate) -> Result<bool> {
    let status = remote.fetch_status(&certificate.name).await.map_err(Error::Upstream)?;
    Ok(status.is_some_and(|status| status.state == Signed && status.fingerprint == certificate.fingerprint))
}
