//! What the CAs of a chain have revoked.

use std::collections::HashMap;

use chrono::{DateTime, Utc};
use x509_cert::der::Encode;

use crate::{Error, Peer, Result, bundle, instant, label, serial_text};

#[derive(Debug, Clone, PartialEq)]
pub struct Revocation {
    pub serial: String,
    pub at: DateTime<Utc>,
}

#[derive(Debug, Default, PartialEq)]
pub struct Revocations {
    /// When each serial was revoked, by the name of its issuer.
    by_issuer: HashMap<Vec<u8>, HashMap<String, DateTime<Utc>>>,
    /// The first of the chain, which is the one that signs for nodes.
    signing_ca: Vec<u8>,
}

impl Revocations {
    /// Both are PEM bundles that the operator vouches for, so no signature is checked.
    pub fn read(chain: &str, lists: &str) -> Result<Self> {
        let mut revoked = Self::default();
        for list in bundle::lists(lists)?.into_iter().map(|list| list.tbs_cert_list) {
            let entries = list.revoked_certificates.iter().flatten();
            let entries = entries.map(|entry| (serial_text(&entry.serial_number), instant(entry.revocation_date)));
            revoked.by_issuer.entry(list.issuer.to_der()?).or_default().extend(entries);
        }
        let mut is_covered = false;
        for ca in bundle::certificates(chain)?.into_iter().rev() {
            if Peer::of(&ca).is_some_and(|ca| revoked.is_revoked(&ca) == Some(true)) {
                return Err(Error::ChainRevoked(label(&ca.tbs_certificate.subject)));
            }
            revoked.signing_ca = ca.tbs_certificate.subject.to_der()?;
            is_covered |= revoked.by_issuer.contains_key(&revoked.signing_ca);
        }
        if is_covered { Ok(revoked) } else { Err(Error::Missing("CRL of a CA in the chain")) }
    }

    /// None if there is no CRL of the peer's issuer.
    pub fn is_revoked(&self, peer: &Peer) -> Option<bool> {
        Some(self.by_issuer.get(&peer.issuer)?.contains_key(&peer.serial))
    }

    /// When the first CA of the chain revoked each serial, if there is a CRL of it.
    pub fn of_signing_ca(&self) -> Option<&HashMap<String, DateTime<Utc>>> {
        self.by_issuer.get(&self.signing_ca)
    }
}
