//! What the fleet listener needs for TLS: its own certificate, and the CAs that it trusts.

use std::sync::{Arc, Mutex};

use chrono::{DateTime, TimeDelta, Utc};
use thenward_core::{Core, Error, Result, lock};
use thenward_model::ca::certificate::CertificateState::{Requested, Signed};
use thenward_model::ca::certificate::{Ca, Certificate};
use thenward_pki::{Authority, Deadline, Issued};

use crate::expiry::server_deadline;
use crate::signer::Signer;
use crate::site::SiteCa;
use crate::{OwnCa, SiteFiles};

/// The name under which the effects of restoring a backup are recorded.
pub const RESTORE: &str = "(restore)";
const MAX_SERVER_LIFETIME: TimeDelta = TimeDelta::days(90);
const MAX_CLIENT_LIFETIME: TimeDelta = TimeDelta::days(1);
/// A new certificate's start is backdated by less than this.
const MAX_BACKDATING: TimeDelta = TimeDelta::days(2);

/// This server's identity on the fleet listener. It is for the server's wiring, and checks no permissions.
pub struct TlsIdentity {
    core: Arc<Core>,
    own_ca: Arc<OwnCa>,
    signer: Arc<Signer>,
    site_ca: Arc<SiteCa>,
    /// The certificate that was last issued for the fleet listener.
    server_certificate: Mutex<Option<Issued>>,
}

impl TlsIdentity {
    pub(crate) fn new(core: Arc<Core>, own_ca: Arc<OwnCa>, signer: Arc<Signer>, site_ca: Arc<SiteCa>) -> Arc<Self> {
        Arc::new(Self { core, own_ca, signer, site_ca, server_certificate: Mutex::default() })
    }

    /// The key and chain of Thenward's own CA, as this process last read them.
    pub fn authority(&self) -> Arc<Authority> {
        self.own_ca.authority()
    }

    /// Reads the chain again, since another process may have changed it. An unchanged chain gives the same `Arc`.
    pub async fn refresh_authority(&self) -> Result<Arc<Authority>> {
        self.own_ca.refresh(&mut self.core.read()).await
    }

    /// Makes a key, in PEM form, and its certificate for the fleet listener, which asks again before that expires.
    ///
    /// Neither is stored, so they last no longer than the process.
    pub fn server_certificate(&self) -> Result<(String, Issued)> {
        let (key, issued) = self.issue(MAX_SERVER_LIFETIME)?;
        *lock(&self.server_certificate) = Some(issued.clone());
        Ok((key, issued))
    }

    /// Makes a key, its certificate and their chain in PEM form, with which this server asks another for a short time.
    pub fn client_pem(&self) -> Result<String> {
        let (key, issued) = self.issue(MAX_CLIENT_LIFETIME)?;
        Ok([&key, &issued.pem, self.authority().chain()].join("\n"))
    }

    fn issue(&self, max_lifetime: TimeDelta) -> Result<(String, Issued)> {
        let names = &self.core.names().own;
        let main_name = names.first().map_or("localhost", String::as_str);
        let issued = self.signer.issue(main_name, names, Some(self.signer.usual_lifetime().min(max_lifetime)));
        issued.map_err(|error| Error::Invalid(format!("A server name is not valid: {error}")))
    }

    /// Trusts the site's CA as these files describe it. If they cannot be used, what was trusted before stays.
    pub fn trust_site(&self, files: SiteFiles) -> Result<()> {
        self.site_ca.trust_files(files)
    }

    /// Records again a certificate that was signed after the restored backup was made, when its holder connects.
    ///
    /// `der` has passed the TLS handshake, and the backup was made at `since`. No other key's certificate is displaced.
    pub async fn recognise_certificate(&self, der: &[u8], since: DateTime<Utc>) -> Result<()> {
        let Ok(issued) = Issued::from_der(der) else { return Ok(()) };
        let may_postdate_backup = issued.valid_from > since - MAX_BACKDATING;
        if !may_postdate_backup || !self.authority().is_issuer_of(&issued.peer) {
            return Ok(());
        }
        let name = &issued.peer.name;
        let serial = &issued.peer.serial;
        if self.core.read().certificate_by_serial(serial).await?.is_some() {
            return Ok(());
        }

        let mut write = self.core.write().await?;
        let live = write.certificates_live(name).await?;
        let last = write.certificate_last_issued(name).await?;
        let is_known = write.certificate_by_serial(serial).await?.is_some();
        let has_this_key = |other: &Certificate| other.key_fingerprint.as_ref() == Some(&issued.key_fingerprint);
        // A key that the backup shows as revoked may have been renewed in the two days before the backup.
        let is_key_revoked =
            last.is_some_and(|last| has_this_key(&last) && last.state != Signed && last.expires_at > Some(since));
        let is_name_taken = live.iter().any(|other| other.state == Signed && !has_this_key(other));
        if is_known || is_key_revoked || is_name_taken {
            return Ok(());
        }
        let request = live.into_iter().find(|other| other.state == Requested && has_this_key(other));
        let record = request.unwrap_or_else(|| Certificate::new_request(Ca::Own, name, write.now()));
        let reason = "The certificate was signed after the backup was made";
        self.signer.commit_signature(write, record, &issued, RESTORE, Some(reason)).await?;
        Ok(())
    }

    /// Says when the fleet listener's certificate expires, if this process has issued one.
    pub(crate) fn deadline(&self) -> Option<Deadline> {
        lock(&self.server_certificate).as_ref().map(server_deadline)
    }
}
