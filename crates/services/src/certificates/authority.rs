//! Our CA itself. Its key is a file, and its chain is in the database, so that every process sees an extension.

use std::sync::{Arc, Mutex};

use chrono::{DateTime, TimeDelta, Utc};
use serde::{Deserialize, Serialize};
use thenward_model::core::event::{EventKind, NewEvent};
use thenward_model::core::rights::Permission;
use thenward_pki::{Authority, Issued, Key, Sealer, Term};
use thenward_store::{CertificateContent, Db, Store, Write};
use tokio::sync::Semaphore;

use super::revocation::note_crl_change;
use crate::{Actor, Error, Result, Services, lock, secret};

const RECORD: &str = "ca";
const SERVER_LIFETIME: TimeDelta = TimeDelta::days(90);
const PROGRAMS_AT_ONCE: usize = 4;

pub struct OwnCa {
    authority: Mutex<Arc<Authority>>,
    pub(crate) sealer: Sealer,
    sealing_secret: Vec<u8>,
    /// The CRLs as they were last signed, and their date.
    pub(super) lists: Mutex<Option<(DateTime<Utc>, Arc<str>)>>,
    /// The fleet listener's.
    pub(super) server: Mutex<Option<Issued>>,
    /// For requests without a token and with one, so that the first cannot hold up the second.
    pub(super) program_slots: [Semaphore; 2],
}

#[derive(Serialize, Deserialize)]
struct Record {
    key_fingerprint: String,
    chain: String,
    upper_lists: String,
    /// Encrypted under the CA's key. It outlives that key when a CA is imported, and so does all that it seals.
    sealing_secret: String,
}

/// The fingerprint of the key that the database belongs with, if it has been used.
pub async fn recorded_key(db: &mut Db) -> Result<Option<String>> {
    Ok(db.setting::<Record>(RECORD).await?.map(|record| record.key_fingerprint))
}

impl OwnCa {
    pub(crate) async fn open(store: &Store, key: Arc<Key>, chain: &str) -> Result<Self> {
        let unusable = |error| Error::Invalid(format!("{error}"));
        let mut write = store.write().await?;
        let (authority, sealing_secret) = match write.setting::<Record>(RECORD).await? {
            Some(record) => {
                let opened = hex::decode(&record.sealing_secret).ok().and_then(|sealed| key.sealer().open(&sealed));
                let secret = opened.ok_or_else(|| unusable(thenward_pki::Error::KeyMismatch))?;
                (Authority::new(key, &record.chain, &record.upper_lists).map_err(unusable)?, secret)
            }
            None => {
                // The CRLs of any CAs above it are in the same text.
                let authority = Authority::new(key, chain, chain).map_err(unusable)?;
                let secret = secret::generate();
                record(&mut write, &authority, secret.as_bytes()).await?;
                (authority, secret.into_bytes())
            }
        };
        write.commit().await?;
        Ok(Self {
            authority: Mutex::new(authority.into()),
            sealer: Sealer::derived_from(&sealing_secret),
            sealing_secret,
            lists: Mutex::default(),
            server: Mutex::default(),
            program_slots: [(); 2].map(|()| Semaphore::new(PROGRAMS_AT_ONCE)),
        })
    }
}

impl Services {
    pub fn authority(&self) -> Arc<Authority> {
        lock(&self.ca.authority).clone()
    }

    /// Takes up what another process may have done to the chain.
    pub async fn refresh_authority(&self) -> Result<Arc<Authority>> {
        let current = self.authority();
        let stored = self.store.read().setting::<Record>(RECORD).await?;
        let differs = |stored: &Record| stored.chain != current.chain() || stored.upper_lists != current.upper_lists();
        if let Some(Record { chain, upper_lists, .. }) = stored.filter(differs) {
            let newer = Authority::new(current.key().clone(), &chain, &upper_lists).map_err(Error::internal)?;
            *lock(&self.ca.authority) = newer.into();
        }
        Ok(self.authority())
    }

    /// With the same key, so that every certificate stays valid. A CA that is not its own root needs `issuer_key`.
    pub async fn extend_ca(&self, actor: &Actor, issuer_key: Option<&Key>) -> Result<()> {
        let who = actor.require(Permission::Administer)?;
        let extended = self.refresh_authority().await?.extended(issuer_key, thenward_store::now());
        let extended = extended.map_err(|error| Error::Conflict(format!("The CA cannot be extended: {error}")))?;
        let mut write = self.write_for(actor).await?;
        self.record_authority(&mut write, &extended).await?;
        let event = NewEvent::new(EventKind::CaExtended, "The CA's certificate was extended, with the same key")
            .changing("ca", self.authority().fingerprint(), extended.fingerprint());
        write.events_append(Some(who), [event]).await?;
        write.commit().await?;
        self.refresh_authority().await.map(drop)
    }

    /// A key in PEM form and its certificate for the fleet listener, which asks again before it expires. They last
    /// no longer than the process, and are not recorded.
    pub fn server_certificate(&self) -> Result<(String, Issued)> {
        let names = &self.settings.ca.server_names;
        let length = self.settings.ca.lifetime.min(SERVER_LIFETIME);
        let name = names.first().map_or("localhost", String::as_str);
        let issued = self.authority().issue(name, names, Term { now: thenward_store::now(), length });
        let (key, issued) = issued.map_err(|error| Error::Invalid(format!("A server name is not valid: {error}")))?;
        *lock(&self.ca.server) = Some(issued.clone());
        Ok((key, issued))
    }

    pub(super) async fn record_authority(&self, write: &mut Write, authority: &Authority) -> Result<()> {
        record(write, authority, &self.ca.sealing_secret).await
    }

    pub(super) fn seal_request(&self, request: &[u8]) -> Result<CertificateContent> {
        let sealed = self.ca.sealer.seal(request.to_vec());
        let bytes = sealed.ok_or_else(|| Error::internal("A request cannot be encrypted"))?;
        Ok(CertificateContent { bytes, digests: thenward_pki::digests(request) })
    }

    pub(super) fn unseal_request(&self, request: &[u8]) -> Result<Vec<u8>> {
        self.ca.sealer.open(request).ok_or_else(|| Error::Conflict("That request is no longer waiting".into()))
    }
}

async fn record(write: &mut Write, authority: &Authority, sealing_secret: &[u8]) -> Result<()> {
    let sealed = authority.key().sealer().seal(sealing_secret.to_vec());
    let record = Record {
        key_fingerprint: authority.key().fingerprint(),
        chain: authority.chain().to_owned(),
        upper_lists: authority.upper_lists().to_owned(),
        sealing_secret: hex::encode(sealed.ok_or_else(|| Error::internal("A secret cannot be encrypted"))?),
    };
    write.setting_put(RECORD, &record).await?;
    note_crl_change(write).await
}
