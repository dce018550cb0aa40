//! A CA that the site keeps: what it has revoked, and when its chain runs out.

use std::sync::Mutex;

use thenward_pki::{Deadline, Issued, Peer, Revocations};

use super::expiry::server_deadline;
use crate::{Error, Result, Services, lock};

#[derive(Default)]
pub struct SiteCa {
    trust: Mutex<Trust>,

    /// Held while its API is read or told something, so that an older reading never overwrites a newer.
    pub(super) turn: tokio::sync::Mutex<()>,
}

/// All in PEM form.
#[derive(Default, Clone, PartialEq)]
pub struct SiteFiles {
    pub chain: String,
    pub lists: String,
    /// This server's.
    pub certificate: String,
}

#[derive(Default)]
struct Trust {
    files: SiteFiles,
    /// The CRLs from its API, if that is used.
    fetched: Option<String>,
    /// Of each source. Either may be the newer.
    revocations: Vec<Revocations>,
    deadlines: Vec<Deadline>,
}

impl SiteCa {
    pub(crate) fn is_trusted(&self) -> bool {
        !lock(&self.trust).revocations.is_empty()
    }

    /// None if there is no CRL of the peer's issuer.
    pub(crate) fn is_revoked(&self, peer: &Peer) -> Option<bool> {
        lock(&self.trust).revocations.iter().filter_map(|source| source.is_revoked(peer)).max()
    }

    pub(super) fn has_revoked(&self, serial: &str) -> bool {
        lock(&self.trust)
            .revocations
            .iter()
            .filter_map(Revocations::of_signing_ca)
            .any(|list| list.contains_key(serial))
    }

    pub(super) fn deadlines(&self) -> Vec<Deadline> {
        lock(&self.trust).deadlines.clone()
    }
}

impl Services {
    /// If they cannot be used, what was trusted before stays.
    pub fn trust_site(&self, files: SiteFiles) -> Result<()> {
        self.change_trust(|trust| (files, trust.fetched.clone()))
    }

    pub(super) fn trust_fetched_lists(&self, lists: String) -> Result<()> {
        self.change_trust(|trust| (trust.files.clone(), Some(lists)))
    }

    fn change_trust(&self, change: impl FnOnce(&Trust) -> (SiteFiles, Option<String>)) -> Result<()> {
        let mut trust = lock(&self.site_ca.trust);
        let (files, fetched) = change(&trust);
        if files == trust.files && fetched == trust.fetched && !trust.revocations.is_empty() {
            return Ok(());
        }
        *trust = Trust::read(files, fetched).map_err(|error| Error::Invalid(error.to_string()))?;
        drop(trust);
        for link in
            self.links.matching(|link| link.peer.as_ref().and_then(|peer| self.site_ca.is_revoked(peer)) == Some(true))
        {
            link.close("This node's certificate was revoked");
        }
        Ok(())
    }
}

impl Trust {
    fn read(files: SiteFiles, fetched: Option<String>) -> thenward_pki::Result<Self> {
        let sources = [&files.lists].into_iter().chain(&fetched);
        let revocations = sources.map(|lists| Revocations::read(&files.chain, lists)).collect::<Result<_, _>>()?;
        let mut deadlines = thenward_pki::deadlines(&files.chain, fetched.as_ref().unwrap_or(&files.lists))?;
        deadlines.extend(Issued::read(&files.certificate).ok().as_ref().map(server_deadline));
        Ok(Self { files, fetched, revocations, deadlines })
    }
}
