//! What a site's own CA has revoked.

use std::collections::{HashMap, HashSet};

use x509_cert::crl::CertificateList;
use x509_cert::der::{Decode, Encode};

use crate::{Peer, serial_text};

/// Serials, by the name of their issuer.
#[derive(Debug, Default, PartialEq)]
pub struct Revocations(HashMap<Vec<u8>, HashSet<String>>);

impl Revocations {
    /// Both are PEM bundles that the operator vouches for, so no signature is checked.
    pub fn read(chain: &str, lists: &str) -> Result<Self, String> {
        let blocks = |bundle: &str, tag: &str| {
            let blocks = pem::parse_many(bundle).unwrap_or_default().into_iter();
            blocks.filter(|block| block.tag() == tag).map(pem::Pem::into_contents).collect::<Vec<_>>()
        };
        let mut revoked = Self::default();
        for der in blocks(lists, "X509 CRL") {
            let list = CertificateList::from_der(&der)
                .map_err(|error| format!("a CRL cannot be read: {error}"))?
                .tbs_cert_list;
            let serials =
                list.revoked_certificates.iter().flatten().map(|entry| serial_text(entry.serial_number.as_bytes()));
            revoked.0.entry(list.issuer.to_der().unwrap_or_default()).or_default().extend(serials);
        }
        let mut is_covered = false;
        for der in blocks(chain, "CERTIFICATE") {
            let ca = x509_cert::Certificate::from_der(&der)
                .map_err(|error| format!("a CA's certificate cannot be read: {error}"))?;
            if Peer::from_der(&der).is_some_and(|ca| revoked.is_revoked(&ca) == Some(true)) {
                return Err(format!("it revokes “{}”, which is in the chain", ca.tbs_certificate.subject));
            }
            is_covered |= ca.tbs_certificate.subject.to_der().is_ok_and(|name| revoked.0.contains_key(&name));
        }
        if is_covered { Ok(revoked) } else { Err("it holds no CRL, in PEM form, of a CA in the chain".into()) }
    }

    /// None if there is no CRL of the peer's issuer.
    pub fn is_revoked(&self, peer: &Peer) -> Option<bool> {
        Some(self.0.get(&peer.issuer)?.contains(&peer.serial))
    }
}
