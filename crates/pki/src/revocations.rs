//! Reads from CRLs which certificates the CAs of a chain have revoked.

use std::collections::HashMap;

use chrono::{DateTime, Utc};
use x509_cert::der::Encode;

use crate::{Error, Peer, Result, bundle, display_name, serial_text, to_utc};

/// One entry of a CRL: a serial in hexadecimal, and when it was revoked.
#[derive(Debug, Clone, PartialEq)]
pub struct Revocation {
    pub serial: String,
    pub at: DateTime<Utc>,
}

/// The entries of a bundle of CRLs.
#[derive(Debug, Default, PartialEq)]
pub struct Revocations {
    /// When each serial was revoked, by the name of its issuer in DER.
    by_issuer: HashMap<Vec<u8>, HashMap<String, DateTime<Utc>>>,
    /// The name, in DER, of the first CA of the chain, which is the one that signs nodes' certificates.
    signing_ca: Vec<u8>,
}

impl Revocations {
    /// Reads the CRLs of a chain. Fails if they revoke a CA of the chain, or if none of them is from one.
    ///
    /// Both arguments are PEM bundles that the operator trusts, so no signature is checked.
    pub fn read(chain: &str, crls: &str) -> Result<Self> {
        let mut revoked = Self::default();
        for crl in bundle::crls(crls)?.into_iter().map(|crl| crl.tbs_cert_list) {
            let entries = crl.revoked_certificates.iter().flatten();
            let entries = entries.map(|entry| (serial_text(&entry.serial_number), to_utc(entry.revocation_date)));
            revoked.by_issuer.entry(crl.issuer.to_der()?).or_default().extend(entries);
        }
        let mut has_crl = false;
        // The chain is walked backwards, so that `signing_ca` ends as its first CA.
        for ca in bundle::certificates(chain)?.into_iter().rev() {
            if Peer::of(&ca).is_some_and(|ca| revoked.is_revoked(&ca) == Some(true)) {
                return Err(Error::ChainRevoked(display_name(&ca.tbs_certificate.subject)));
            }
            revoked.signing_ca = ca.tbs_certificate.subject.to_der()?;
            has_crl |= revoked.by_issuer.contains_key(&revoked.signing_ca);
        }
        if has_crl { Ok(revoked) } else { Err(Error::Missing("CRL of a CA in the chain")) }
    }

    /// Whether the peer's certificate is revoked. Returns `None` if there is no CRL of its issuer.
    pub fn is_revoked(&self, peer: &Peer) -> Option<bool> {
        Some(self.by_issuer.get(&peer.issuer)?.contains_key(&peer.serial))
    }

    /// Whether the CRL of any CA has this serial. Two CAs may use the same serial for different certificates.
    pub fn has_serial(&self, serial: &str) -> bool {
        self.by_issuer.values().any(|list| list.contains_key(serial))
    }

    /// Returns when the first CA of the chain revoked each serial, or `None` if there is no CRL of that CA.
    pub fn of_signing_ca(&self) -> Option<&HashMap<String, DateTime<Utc>>> {
        self.by_issuer.get(&self.signing_ca)
    }
}
