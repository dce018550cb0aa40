//! Revoking, and the CRL.

use std::sync::Arc;

use chrono::{DateTime, NaiveTime, TimeDelta, Utc};
use thenward_model::ca::certificate::CertificateState::{Revoked, Signed};
use thenward_model::ca::certificate::{Ca, Certificate, Revocation, serial_spelling};
use thenward_model::core::rights::Permission;
use thenward_store::{Db, Write};

use super::event;
use crate::{Actor, Error, Result, Services, lock};

const CHANGED_AT: &str = "crl_changed_at";
/// How long an expired certificate stays in the CRL, for the sake of clocks that are behind.
const LISTED_AFTER_EXPIRY: TimeDelta = TimeDelta::days(30);

impl Services {
    /// Revokes each valid certificate of the name, since one that was renewed is valid still. With the `serial` of such
    /// a superseded one, only that.
    pub async fn revoke_certificate(&self, actor: &Actor, name: &str, serial: Option<&str>) -> Result<Revocation> {
        let who = actor.require(Permission::Sign)?;
        let mut write = self.write_for(actor).await?;
        let mut live: Vec<_> =
            write.certificates_live(name).await?.into_iter().filter(|it| it.state == Signed).collect();
        if let Some(serial) = serial.map(serial_spelling) {
            let meant = live.iter().find(|it| it.serial.as_ref() == Some(&serial)).cloned();
            let meant =
                meant.ok_or_else(|| Error::Conflict(format!("{name} has no valid certificate with that serial")))?;
            live.retain(|it| it.id == meant.id || (it.ca == meant.ca && !meant.superseded));
        }
        let (own, site): (Vec<_>, Vec<_>) = live.into_iter().partition(|it| it.ca == Ca::Own);
        let revoked = self.revoke_all(&mut write, own, who).await?;
        write.commit().await?;
        self.review_agents(&[name.to_owned()]).await?;
        match (revoked, site.into_iter().min_by_key(|it| it.superseded)) {
            (Some(certificate), site) if site.as_ref().is_none_or(|it| it.superseded) => {
                Ok(Revocation { certificate, note: None })
            }
            (_, Some(certificate)) => self.acting_for(actor).revoke_remotely(who, certificate).await,
            _ => Err(Error::no_such("signed certificate for", name)),
        }
    }

    /// A CRL for each CA of the chain, and when they last changed.
    pub async fn revocation_lists(&self) -> Result<(Arc<str>, DateTime<Utc>)> {
        let mut db = self.store.read();
        // Signed anew each day, so that a quiet site's never runs out.
        let today = thenward_store::now().with_time(NaiveTime::MIN).single().unwrap_or_default();
        let changed_at = db.setting(CHANGED_AT).await?.unwrap_or(today).max(today);
        if let Some((_, lists)) = lock(&self.ca.lists).clone().filter(|(at, _)| *at == changed_at) {
            return Ok((lists, changed_at));
        }
        let revoked = db.certificates_revoked(today - LISTED_AFTER_EXPIRY).await?.into_iter();
        let revoked: Vec<_> = revoked.map(|(serial, at)| thenward_pki::Revocation { serial, at }).collect();
        let lists = self.refresh_authority().await?.revocation_lists(&revoked, changed_at);
        let lists = Arc::<str>::from(lists.map_err(Error::internal)?);
        *lock(&self.ca.lists) = Some((changed_at, lists.clone()));
        Ok((lists, changed_at))
    }

    /// For a compiler whose own copy of the CRL is behind. A site's CA may have signed for the name unseen.
    pub(crate) async fn check_not_revoked(&self, db: &mut Db, name: &str) -> Result<()> {
        let is_revoked = db.certificate_last_issued(name).await?.is_some_and(|last| last.state == Revoked);
        if is_revoked
            && self.sees_every_certificate()
            && db.certificates_live(name).await?.iter().all(|it| it.state != Signed)
        {
            return Err(Error::Forbidden(format!("The certificate of {name} is revoked")));
        }
        Ok(())
    }

    pub(crate) fn sees_every_certificate(&self) -> bool {
        !self.site_ca.is_trusted() || self.settings.ca.remote.is_some()
    }

    /// They are one name's, at our CA. Gives the first.
    pub(crate) async fn revoke_all(
        &self,
        write: &mut Write,
        mut all: Vec<Certificate>,
        who: &str,
    ) -> Result<Option<Certificate>> {
        for certificate in &mut all {
            certificate.decide(Revoked, who, write.now());
            write.certificate_save(certificate, None).await?;
        }
        let Some(first) = all.into_iter().next() else { return Ok(None) };
        note_crl_change(write).await?;
        write.events_append(Some(who), [event(&first)]).await?;
        self.reweigh_certificate(write, &first.name).await?;
        Ok(Some(first))
    }
}

/// The date is the CRL's number too, so it grows even if the clock does not.
pub(super) async fn note_crl_change(write: &mut Write) -> Result<()> {
    let last: DateTime<Utc> = write.setting(CHANGED_AT).await?.unwrap_or_default();
    let at = write.now().max(last + TimeDelta::milliseconds(1));
    Ok(write.setting_put(CHANGED_AT, &at).await?)
}
