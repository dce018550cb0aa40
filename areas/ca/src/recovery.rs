//! Recovers the revocations that a restore has lost, from any CRL that Thenward's own CA has signed.
//!
//! A revocation is never undone. Every entry of such a CRL therefore holds, whatever the CRL's date or number.

use std::collections::HashSet;
use std::net::IpAddr;
use std::num::NonZeroU32;
use std::sync::Arc;

use chrono::{DateTime, TimeDelta, Utc};
use thenward_core::{Actor, Core, Error, RateLimit, Result, run_blocking};
use thenward_fleet::{CertificateChecks, NodeWriter};
use thenward_model::ca::certificate::CertificateState::{Revoked, Signed};
use thenward_model::ca::certificate::{Ca, Certificate};
use thenward_model::ca::recovery::{CrlAge, Recovered};
use thenward_model::core::audit::{ActorKind, Author, Change};
use thenward_model::core::event::{EventKind, NewEvent};
use thenward_model::core::rights::Permission;
use thenward_pki::{OwnCrl, Peer, Revocation};
use thenward_store::{Db, Write};

use crate::crl_gap::CrlGap;
use crate::events::state_event;
use crate::names::UNKNOWN_NAME;
use crate::own_ca::{advance_crl_past, crl_number, crl_number_at};
use crate::revoker::update_node_from_certificate;
use crate::{OwnCa, RESTORE, RevocationListener, Verifier, require_peer};

const RESTORED_FROM_SETTING: &str = "restored_from";
const RESTORED_AT_SETTING: &str = "restored_at";
/// How long after a restore each agent that connects is asked for its CRL.
const ASKING_PERIOD: TimeDelta = TimeDelta::days(90);
/// A restore puts the CRL's number this far ahead of the clock, in case the lost server's clock was ahead of this one.
const CLOCK_MARGIN: TimeDelta = TimeDelta::days(1);
const OFFERS_PER_HOUR: NonZeroU32 = NonZeroU32::new(30).unwrap();
const REASON: &str = "The revocation was made after the backup, and was recovered from a CRL";

/// The use cases for presenting a CRL.
pub struct RevocationRecovery {
    core: Arc<Core>,
    own_ca: Arc<OwnCa>,
    verifier: Arc<Verifier>,
    node_writer: Arc<NodeWriter>,
    listener: Arc<dyn RevocationListener>,
    offers_by_name: RateLimit<String>,
}

/// Who presents a CRL. A node's does not end the reminder, since a revoked node would offer one that omits it.
#[derive(PartialEq)]
enum Presenter {
    Person,
    Node,
}

/// Records that a backup has been restored, and moves the CRL's number past any that the lost server reached.
pub async fn note_restore(write: &mut Write, made_at: DateTime<Utc>) -> Result<()> {
    let now = write.now();
    write.setting_put(RESTORED_FROM_SETTING, &made_at).await?;
    write.setting_put(RESTORED_AT_SETTING, &now).await?;
    let last_before_backup = crl_number_at(write, made_at).await?;
    advance_crl_past(write, (now.max(made_at) + CLOCK_MARGIN).timestamp_millis()).await?;
    let first_after_restore = crl_number(write).await?;
    CrlGap { backup_made_at: made_at, last_before_backup, first_after_restore, is_open: true }.save(write).await
}

/// The time of the backup from which this database was last restored.
pub async fn restored_from(db: &mut Db) -> Result<Option<DateTime<Utc>>> {
    Ok(db.setting(RESTORED_FROM_SETTING).await?)
}

impl RevocationRecovery {
    pub(crate) fn new(
        core: Arc<Core>,
        own_ca: Arc<OwnCa>,
        verifier: Arc<Verifier>,
        node_writer: Arc<NodeWriter>,
        listener: Arc<dyn RevocationListener>,
    ) -> Arc<Self> {
        let offers_by_name = RateLimit::per_hour(OFFERS_PER_HOUR);
        Arc::new(Self { core, own_ca, verifier, node_writer, listener, offers_by_name })
    }

    /// The time of the backup, while agents are asked for the revocations since then. Any agent may know it.
    pub async fn wanted_since(&self) -> Result<Option<DateTime<Utc>>> {
        let mut db = self.core.read();
        match db.setting::<DateTime<Utc>>(RESTORED_AT_SETTING).await? {
            Some(restored_at) if self.core.now() < restored_at + ASKING_PERIOD => restored_from(&mut db).await,
            _ => Ok(None),
        }
    }

    /// The time of the backup that was last restored, if one was.
    pub async fn backup_time(&self, actor: &Actor) -> Result<Option<DateTime<Utc>>> {
        actor.require(Permission::Administer)?;
        restored_from(&mut self.core.read()).await
    }

    /// The time of the backup, until a person presents a newer CRL or says that they have none.
    pub async fn crl_missing_since(&self, actor: &Actor) -> Result<Option<DateTime<Utc>>> {
        actor.require(Permission::Administer)?;
        Ok(CrlGap::read(&mut self.core.read()).await?.filter(|gap| gap.is_open).map(|gap| gap.backup_made_at))
    }

    /// Records that there is no CRL newer than the backup, which ends the reminder. Saying it again changes nothing.
    pub async fn declare_no_crl(&self, actor: &Actor) -> Result<()> {
        let who = actor.require(Permission::Administer)?;
        let mut write = self.core.write_for(actor).await?;
        if CrlGap::close(&mut write).await? {
            let message = format!("{who} said that there is no CRL newer than the backup");
            write.audit_append("ca.no_newer_crl", &message, &Change::new("ca", (), ())).await?;
        }
        Ok(write.commit().await?)
    }

    /// Revokes whatever a person's CRL lists. Presenting it again changes nothing.
    pub async fn recover_revocations(&self, actor: &Actor, pem: String) -> Result<Recovered> {
        let who = actor.require(Permission::Sign)?;
        self.recover(actor.author(), who, pem, Presenter::Person).await
    }

    /// Authenticates a node that is about to offer its CRL, before the CRL is read.
    pub async fn admit_offer(&self, peer: Option<&Peer>) -> Result<()> {
        let peer = require_peer(peer)?;
        self.verifier.check_certificate(&mut self.core.read(), peer).await?;
        // The nodes that share an image certificate have one name, and cannot be limited by it.
        if self.core.read().image(&peer.name).await?.is_none() && !self.offers_by_name.allows(&peer.name) {
            return Err(Error::TooMany(format!("A node may offer a CRL {OFFERS_PER_HOUR} times an hour")));
        }
        Ok(())
    }

    /// Revokes whatever a node's CRL lists. The CRL's signature is what is believed, and not the node.
    pub async fn take_offer(&self, peer: Option<&Peer>, address: IpAddr, pem: String) -> Result<()> {
        let peer = require_peer(peer)?;
        self.verifier.check_certificate(&mut self.core.read(), peer).await?;
        let name = peer.name.clone();
        let author = Author { name, kind: ActorKind::Certificate, address: Some(address), token: None };
        self.recover(Some(author), &peer.name, pem, Presenter::Node).await?;
        Ok(())
    }

    async fn recover(&self, author: Option<Author>, who: &str, pem: String, by: Presenter) -> Result<Recovered> {
        let key = self.own_ca.authority().key().clone();
        let mut crl = run_blocking(move || OwnCrl::read(&key, &pem))
            .await?
            .map_err(|error| Error::Invalid(format!("The CRL cannot be used: {error}")))?;
        // A whole fleet may offer the same CRL, and only the first offer needs the writer lock.
        let has_news = keep_news(&mut self.core.read(), &mut crl).await?;
        let gap = CrlGap::read(&mut self.core.read()).await?;
        let signed = gap.map(|gap| gap.age_of(crl.number, has_news));
        let mut recovered = Recovered { signed, ..Recovered::default() };
        let is_awaited = by == Presenter::Person && signed == Some(CrlAge::AfterBackup);
        if !has_news && !is_awaited {
            return Ok(recovered);
        }

        let mut write = self.core.store().acting_for(author).write().await?;
        let has_closed_gap = is_awaited && CrlGap::close(&mut write).await?;
        if !keep_news(&mut write, &mut crl).await? && !has_closed_gap {
            return Ok(recovered);
        }
        for revocation in &crl.revocations {
            self.revoke(&mut write, revocation, who, &mut recovered).await?;
        }
        recovered.names.sort();
        recovered.names.dedup();
        advance_crl_past(&mut write, crl.number).await?;
        let message = format!("{who} presented the CRL with the number {}. {recovered}", crl.number);
        write.audit_append("ca.crl_presented", &message, &Change::new("ca", (), &recovered)).await?;
        write.commit().await?;
        self.listener.review_connections(&recovered.names).await?;
        Ok(recovered)
    }

    async fn revoke(&self, write: &mut Write, entry: &Revocation, who: &str, recovered: &mut Recovered) -> Result<()> {
        let listed = match write.certificate_by_serial(&entry.serial).await? {
            Some(listed) if listed.state == Revoked => return Ok(()),
            Some(listed) => listed,
            None => {
                recovered.serials.push(entry.serial.clone());
                return record_unknown(write, entry, who).await;
            }
        };
        // The holder may have renewed the certificate since the restore, which gave its key another serial.
        let mut renewals = write.certificates_live(&listed.name).await?;
        renewals.retain(|other| is_renewal(other, &listed));
        let name = listed.name.clone();
        for mut certificate in [listed].into_iter().chain(renewals) {
            certificate.decide(Revoked, RESTORE, entry.at);
            write.certificate_save(&mut certificate, None).await?;
            write.events_append(Some(who), [state_event(&certificate, Some(REASON))]).await?;
        }
        update_node_from_certificate(&self.node_writer, write, &name).await?;
        recovered.names.push(name);
        Ok(())
    }
}

/// Drops the entries that are already on record. Says whether any is left, or the CRL's number is above ours.
async fn keep_news(db: &mut Db, crl: &mut OwnCrl) -> Result<bool> {
    let known = db.certificates_revoked(DateTime::UNIX_EPOCH).await?;
    let known: HashSet<_> = known.into_iter().map(|(serial, _)| serial).collect();
    crl.revocations.retain(|revocation| !known.contains(&revocation.serial));
    Ok(!crl.revocations.is_empty() || crl.number > crl_number(db).await?)
}

/// Whether `other` is another valid certificate of our CA for the key of `listed`.
fn is_renewal(other: &Certificate, listed: &Certificate) -> bool {
    let has_same_key = listed.key_fingerprint.is_some() && other.key_fingerprint == listed.key_fingerprint;
    other.id != listed.id && other.ca == Ca::Own && other.state == Signed && has_same_key
}

/// Records a serial that was both signed and revoked after the backup, so that its holder is never taken back.
async fn record_unknown(write: &mut Write, entry: &Revocation, who: &str) -> Result<()> {
    let mut record = Certificate::new_request(Ca::Own, UNKNOWN_NAME, entry.at);
    record.serial = Some(entry.serial.clone());
    record.superseded = true;
    record.decide(Revoked, RESTORE, entry.at);
    write.certificate_save(&mut record, None).await?;
    let message = format!("The certificate with the serial {} was revoked. {REASON}", entry.serial);
    Ok(write.events_append(Some(who), [NewEvent::new(EventKind::CertificateRevoked, message)]).await?)
}
