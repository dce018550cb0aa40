//! Takes back the certificates that were signed after a backup was made, as their holders connect.

use chrono::{DateTime, TimeDelta, Utc};
use thenward_model::ca::certificate::CertificateState::{Requested, Signed};
use thenward_model::ca::certificate::{Ca, Certificate};
use thenward_pki::Issued;

use crate::backups::RESTORE;
use crate::{Result, Services};

/// More than a certificate is backdated by.
const LEEWAY: TimeDelta = TimeDelta::days(2);

impl Services {
    /// `der` has passed the TLS handshake, and the backup was made at `since`. It displaces no other key.
    pub async fn recognise_certificate(&self, der: &[u8], since: DateTime<Utc>) -> Result<()> {
        let is_late = |it: &Issued| it.valid_from > since - LEEWAY && self.authority().is_issuer_of(&it.peer);
        let Some(issued) = Issued::from_der(der).ok().filter(is_late) else { return Ok(()) };
        let name = &issued.peer.name;
        let serial = &issued.peer.serial;
        if self.store.read().certificate_by_serial(serial).await?.is_some() {
            return Ok(());
        }
        let mut write = self.store.write().await?;
        let has_this_key = |it: &Certificate| it.key_fingerprint.as_ref() == Some(&issued.key_fingerprint);
        let live = write.certificates_live(name).await?;
        let last = write.certificate_last_issued(name).await?;
        let is_known = write.certificate_by_serial(serial).await?.is_some();
        // A revoked key may have been renewed in the two days before.
        let is_barred =
            last.is_some_and(|last| has_this_key(&last) && last.state != Signed && last.expires_at > Some(since));
        if is_known || is_barred || live.iter().any(|it| it.state == Signed && !has_this_key(it)) {
            return Ok(());
        }
        let request = live.into_iter().find(|it| it.state == Requested && has_this_key(it));
        let record = request.unwrap_or_else(|| Certificate::request(Ca::Own, name, write.now()));
        self.record_signature(write, record, &issued, RESTORE, Some("That was after the backup was made"))
            .await
            .map(drop)
    }
}
