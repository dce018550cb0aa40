//! Thenward's own CA. Its key is a file, and its chain is in the database, so that every process sees an extension.

use std::sync::{Arc, Mutex};

use chrono::{DateTime, NaiveTime, TimeDelta, Utc};
use serde::{Deserialize, Serialize};
use thenward_core::{Core, Error, Result, lock, secret};
use thenward_model::core::clock::is_ahead;
use thenward_pki::{Authority, Deadline, Key, Revocation, Sealer};
use thenward_store::{Db, Store, Write};

const CA_SETTING: &str = "ca";
const CRL_CHANGED_AT_SETTING: &str = "crl_changed_at";
const CRL_NUMBER_SETTING: &str = "crl_number";
/// How long an expired certificate stays in the CRL, for the sake of clocks that are behind.
const LISTED_AFTER_EXPIRY: TimeDelta = TimeDelta::days(30);

/// The key, chain and CRLs of Thenward's own CA.
pub struct OwnCa {
    authority: Mutex<Arc<Authority>>,
    sealing_secret: Vec<u8>,
    /// The CRLs as they were last signed, and their date.
    signed_lists: Mutex<Option<(Arc<str>, DateTime<Utc>)>>,
}

/// What the database keeps of the CA.
#[derive(Serialize, Deserialize)]
struct StoredCa {
    key_fingerprint: String,
    chain: String,
    /// The CRLs of the CAs above this one.
    upper_lists: String,
    /// The secret from which the sealing key is derived, encrypted under the CA's key. It outlives that key when
    /// another CA is imported, and so does all that it seals.
    sealing_secret: String,
}

/// Gives the fingerprint of the CA key that the database belongs with, if the database has been used.
pub async fn recorded_key(db: &mut Db) -> Result<Option<String>> {
    Ok(db.setting::<StoredCa>(CA_SETTING).await?.map(|stored| stored.key_fingerprint))
}

impl OwnCa {
    /// Opens the CA. A new database records `chain`. One that has been used knows its chain, and takes no other key.
    pub async fn open(store: &Store, key: Arc<Key>, chain: &str) -> Result<Arc<Self>> {
        let unusable = |error: thenward_pki::Error| Error::Invalid(error.to_string());
        let mut write = store.write().await?;
        let (authority, sealing_secret) = match write.setting::<StoredCa>(CA_SETTING).await? {
            Some(stored) => {
                let opened = hex::decode(&stored.sealing_secret).ok().and_then(|sealed| key.sealer().open(&sealed));
                let sealing_secret = opened.ok_or_else(|| unusable(thenward_pki::Error::KeyMismatch))?;
                let authority = Authority::new(key, &stored.chain, &stored.upper_lists).map_err(unusable)?;
                (authority, sealing_secret)
            }
            None => {
                // The CRLs of any CAs above this one are in the same text as the chain.
                let authority = Authority::new(key, chain, chain).map_err(unusable)?;
                let sealing_secret = secret::generate().into_bytes();
                store_ca(&mut write, &authority, &sealing_secret).await?;
                (authority, sealing_secret)
            }
        };
        write.commit().await?;
        Ok(Arc::new(Self { authority: Mutex::new(authority.into()), sealing_secret, signed_lists: Mutex::default() }))
    }

    /// Makes the sealer for the secrets that are stored in this database.
    pub fn sealer(&self) -> Sealer {
        Sealer::derived_from(&self.sealing_secret)
    }

    /// The key and chain, as this process last read them.
    pub fn authority(&self) -> Arc<Authority> {
        lock(&self.authority).clone()
    }

    /// Reads the chain again, since another process may have changed it. An unchanged chain gives the same `Arc`.
    pub(crate) async fn refresh(&self, db: &mut Db) -> Result<Arc<Authority>> {
        let current = self.authority();
        if let Some(stored) = db.setting::<StoredCa>(CA_SETTING).await?
            && (stored.chain != current.chain() || stored.upper_lists != current.upper_lists())
        {
            let key = current.key().clone();
            let newer = Authority::new(key, &stored.chain, &stored.upper_lists).map_err(Error::internal)?;
            *lock(&self.authority) = newer.into();
        }
        Ok(self.authority())
    }

    /// Stores `authority` as the CA. This process goes on with the earlier one until [`Self::refresh`].
    pub(crate) async fn save(&self, write: &mut Write, authority: &Authority) -> Result<()> {
        store_ca(write, authority, &self.sealing_secret).await
    }

    /// Gives a CRL for each CA of the chain, in PEM form, and the time when they last changed.
    pub(crate) async fn revocation_lists(&self, core: &Core) -> Result<(Arc<str>, DateTime<Utc>)> {
        let mut db = core.read();
        // The CRL is signed anew each day, so that it never expires at a site that revokes nothing.
        let today = start_of_day(core.now());
        let changed_at: DateTime<Utc> = db.setting(CRL_CHANGED_AT_SETTING).await?.unwrap_or(today);
        // A date from a clock that ran ahead would make the CRL not yet valid, and Puppet would trust no certificate.
        let changed_at = if is_ahead(changed_at, core.now()) { today } else { changed_at.max(today) };
        let cached = lock(&self.signed_lists).clone();
        if let Some(current) = cached.filter(|(_, date)| *date == changed_at) {
            return Ok(current);
        }

        let number = crl_number(&mut db).await?;
        let revoked = db.certificates_revoked(today - LISTED_AFTER_EXPIRY).await?;
        let revocations: Vec<_> = revoked.into_iter().map(|(serial, at)| Revocation { serial, at }).collect();
        let authority = self.refresh(&mut db).await?;
        let lists = authority.revocation_lists(&revocations, changed_at, number).map_err(Error::internal)?;
        let lists = Arc::<str>::from(lists);
        *lock(&self.signed_lists) = Some((lists.clone(), changed_at));
        Ok((lists, changed_at))
    }

    /// Says when each certificate of the chain, and each of their CRLs, expires.
    pub(crate) async fn deadlines(&self, core: &Core) -> Result<Vec<Deadline>> {
        let (lists, _) = self.revocation_lists(core).await?;
        thenward_pki::deadlines(self.authority().chain(), &lists).map_err(Error::internal)
    }
}

/// The number of the CRL that is served now.
///
/// It follows the time in milliseconds, which is above any number that Puppet's CA has reached.
pub(crate) async fn crl_number(db: &mut Db) -> Result<i64> {
    let now = db.now();
    crl_number_at(db, now).await
}

/// The number of the CRL at a time since which nothing has changed it but the day.
pub(crate) async fn crl_number_at(db: &mut Db, at: DateTime<Utc>) -> Result<i64> {
    let stored = match db.setting(CRL_NUMBER_SETTING).await? {
        Some(number) => number,
        None => db.setting::<DateTime<Utc>>(CRL_CHANGED_AT_SETTING).await?.unwrap_or_default().timestamp_millis(),
    };
    Ok(stored.max(start_of_day(at).timestamp_millis()))
}

/// Advances the CRL's date and its number, even if the clock stands or slips.
pub(crate) async fn mark_crl_changed(write: &mut Write) -> Result<()> {
    advance_crl_past(write, 0).await
}

/// Like [`mark_crl_changed`], and the new number is also above `other_number`.
pub(crate) async fn advance_crl_past(write: &mut Write, other_number: i64) -> Result<()> {
    let next = crl_number(write).await?.max(other_number).saturating_add(1);
    let number = next.max(write.now().timestamp_millis());
    write.setting_put(CRL_NUMBER_SETTING, &number).await?;

    let previous: DateTime<Utc> = write.setting(CRL_CHANGED_AT_SETTING).await?.unwrap_or_default();
    let now = write.now();
    let changed_at = if is_ahead(previous, now) { now } else { now.max(previous + TimeDelta::milliseconds(1)) };
    Ok(write.setting_put(CRL_CHANGED_AT_SETTING, &changed_at).await?)
}

fn start_of_day(now: DateTime<Utc>) -> DateTime<Utc> {
    now.with_time(NaiveTime::MIN).single().unwrap_or_default()
}

async fn store_ca(write: &mut Write, authority: &Authority, sealing_secret: &[u8]) -> Result<()> {
    let sealed = authority.key().sealer().seal(sealing_secret.to_vec());
    let sealed = sealed.ok_or_else(|| Error::internal("A secret cannot be encrypted"))?;
    let stored = StoredCa {
        key_fingerprint: authority.key().fingerprint(),
        chain: authority.chain().to_owned(),
        upper_lists: authority.upper_lists().to_owned(),
        sealing_secret: hex::encode(sealed),
    };
    write.setting_put(CA_SETTING, &stored).await?;
    mark_crl_changed(write).await
}
