//! Records the certificates that agents present, where the site's CA has no API that lists them.
//!
//! The records appear in lists and expiries. No decision rests on them, since that CA signs and deletes unseen.

use thenward_core::{Error, Result};
use thenward_model::ca::certificate::CertificateState::{Revoked, Signed};
use thenward_model::ca::certificate::{Ca, Certificate, PRESENTED};
use thenward_pki::Issued;
use thenward_store::Db;

use super::{SITE_CA_DECIDER, SiteCa};
use crate::events::state_event;
use crate::signer::{content_of, read_pem};

impl SiteCa {
    /// Whether the site keeps a CA whose certificates are known only as agents present them.
    pub fn relies_on_presented(&self) -> bool {
        !self.verifier.knows_every_certificate()
    }

    /// Records an admitted agent's certificate, which supersedes those that were presented under its name before.
    pub async fn record_presented(&self, der: &[u8]) -> Result<()> {
        if !self.relies_on_presented() {
            return Ok(());
        }
        let issued = Issued::from_der(der).map_err(Error::internal)?;
        // A whole fleet may reconnect at once, and only a changed certificate needs the writer lock.
        if self.records_to_save(&mut self.core.read(), &issued).await?.is_empty() {
            return Ok(());
        }
        let mut write = self.core.write().await?;
        for mut record in self.records_to_save(&mut write, &issued).await? {
            let content = (record.id == 0).then(|| content_of(&issued));
            write.certificate_save(&mut record, content).await?;
        }
        Ok(write.commit().await?)
    }

    /// Marks as revoked each presented certificate that the CRL of its issuer names.
    pub(super) async fn mark_presented_revoked(&self) -> Result<()> {
        let trust = self.verifier.site_trust();
        let mut db = self.core.read();
        let mut candidates = db.certificates_of_site(None).await?;
        candidates.retain(|record| {
            let is_listed = record.serial.as_deref().is_some_and(|serial| trust.is_serial_in_any_crl(serial));
            record.is_presented() && record.state != Revoked && is_listed
        });
        for mut record in candidates {
            // Only the certificate itself says which CA of the chain has issued that serial.
            let issued = Issued::read(&read_pem(&mut db, &record).await?).map_err(Error::internal)?;
            if self.verifier.is_revoked_by_site(&issued.peer) {
                let mut write = self.core.write().await?;
                record.decide(Revoked, PRESENTED, write.now());
                write.certificate_mark_revoked(record.id).await?;
                write.events_append(Some(SITE_CA_DECIDER), [state_event(&record, None)]).await?;
                write.commit().await?;
            }
        }
        Ok(())
    }

    /// Gives the records that must be added or changed for `issued` to be its name's current certificate.
    async fn records_to_save(&self, db: &mut Db, issued: &Issued) -> Result<Vec<Certificate>> {
        let name = issued.peer.name.as_str();
        let known = db.certificates_of_site(Some(name)).await?;
        let is_known = known.iter().any(|record| record.fingerprint == issued.fingerprint);
        let mut to_save = Vec::new();
        for record in known.into_iter().filter(Certificate::is_presented) {
            let superseded = record.fingerprint != issued.fingerprint;
            if superseded != record.superseded {
                to_save.push(Certificate { superseded, ..record });
            }
        }
        if !is_known && !self.verifier.is_from_own_ca(&issued.peer) {
            let mut record = Certificate::new_request(Ca::Site, name, issued.valid_from);
            issued.describe(&mut record);
            record.decide(Signed, PRESENTED, issued.valid_from);
            to_save.push(record);
        }
        Ok(to_save)
    }
}
