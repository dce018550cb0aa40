//! What this server knows in memory of the site's CA: what it has revoked, and when its chain expires.

use std::sync::Mutex;

use thenward_core::{Error, Result, lock};
use thenward_pki::{Deadline, Issued, Peer, Revocations};

use crate::expiry::server_deadline;

/// The contents of the files that describe the site's CA, all in PEM form.
#[derive(Default, Clone, PartialEq)]
pub struct SiteFiles {
    pub chain: String,
    /// The CRLs of the CAs in the chain.
    pub lists: String,
    /// The certificate that the site's CA has signed for this server.
    pub certificate: String,
}

/// A new reading of one source of trust in the site's CA.
pub(super) enum TrustUpdate {
    Files(SiteFiles),
    /// The CRLs have been fetched through the CA's API.
    FetchedLists(String),
}

/// The site CA's chain and CRLs. It is empty where the site keeps no CA.
#[derive(Default)]
pub(crate) struct SiteTrust(Mutex<TrustState>);

#[derive(Default)]
struct TrustState {
    files: SiteFiles,
    /// The CRLs from the CA's API, if that is used.
    fetched_lists: Option<String>,
    /// The revocations from the files, and those from the API. Both count, since either may be the newer.
    revocations: Vec<Revocations>,
    deadlines: Vec<Deadline>,
    /// The number of readings that have changed this state.
    version: u64,
}

impl SiteTrust {
    /// Whether the site CA's chain and CRLs have been read.
    pub fn is_loaded(&self) -> bool {
        !lock(&self.0).revocations.is_empty()
    }

    /// Whether any CRL names the peer's certificate. The answer is `None` if there is no CRL of the peer's issuer.
    pub fn is_revoked(&self, peer: &Peer) -> Option<bool> {
        lock(&self.0).revocations.iter().filter_map(|source| source.is_revoked(peer)).max()
    }

    /// Whether the CRL of the CA that signs for nodes names that serial.
    pub fn is_serial_revoked(&self, serial: &str) -> bool {
        let state = lock(&self.0);
        state.revocations.iter().filter_map(Revocations::of_signing_ca).any(|list| list.contains_key(serial))
    }

    /// Whether the CRL of any CA in the chain names that serial.
    pub fn is_serial_in_any_crl(&self, serial: &str) -> bool {
        lock(&self.0).revocations.iter().any(|source| source.has_serial(serial))
    }

    /// Gives a number that rises whenever the chain or the CRLs change.
    pub fn version(&self) -> u64 {
        lock(&self.0).version
    }

    /// Says when the chain, the CRLs and this server's certificate from that CA expire.
    pub fn deadlines(&self) -> Vec<Deadline> {
        lock(&self.0).deadlines.clone()
    }

    /// Applies a reading, and says whether that changed anything. If it cannot be used, the earlier state stays.
    pub(super) fn update(&self, update: TrustUpdate) -> Result<bool> {
        let mut state = lock(&self.0);
        let (files, fetched_lists) = match update {
            TrustUpdate::Files(files) => (files, state.fetched_lists.clone()),
            TrustUpdate::FetchedLists(lists) => (state.files.clone(), Some(lists)),
        };
        if files == state.files && fetched_lists == state.fetched_lists && !state.revocations.is_empty() {
            return Ok(false);
        }
        let parsed = TrustState::parse(files, fetched_lists).map_err(|error| Error::Invalid(error.to_string()))?;
        let version = state.version + 1;
        *state = TrustState { version, ..parsed };
        Ok(true)
    }
}

impl TrustState {
    fn parse(files: SiteFiles, fetched_lists: Option<String>) -> thenward_pki::Result<Self> {
        let mut revocations = vec![Revocations::read(&files.chain, &files.lists)?];
        if let Some(lists) = &fetched_lists {
            revocations.push(Revocations::read(&files.chain, lists)?);
        }
        let mut deadlines = thenward_pki::deadlines(&files.chain, fetched_lists.as_ref().unwrap_or(&files.lists))?;
        if let Ok(certificate) = Issued::read(&files.certificate) {
            deadlines.push(server_deadline(&certificate));
        }
        Ok(Self { files, fetched_lists, revocations, deadlines, version: 0 })
    }
}
