//! Bundles, which are PEM files that hold several certificates or CRLs.

use chrono::{DateTime, Utc};
use ring::digest::{SHA1_FOR_LEGACY_USE_ONLY, SHA256, SHA512};
use thenward_model::ca::expiry::ExpiryKind;
use x509_cert::Certificate;
use x509_cert::crl::CertificateList;
use x509_cert::der::Decode;

use crate::{Result, digest_text, display_name, to_utc};

/// The PEM tag of a certificate.
pub const CERTIFICATE: &str = "CERTIFICATE";
/// The PEM tag of a CRL.
pub const CRL: &str = "X509 CRL";

/// When one CA's certificate or CRL expires.
#[derive(Debug, Clone, PartialEq)]
pub struct Deadline {
    pub kind: ExpiryKind,
    /// The name of the CA.
    pub name: String,
    /// The time of expiry, or `None` for a CRL that gives no time for its next update.
    pub at: Option<DateTime<Utc>>,
}

/// Returns when each CA certificate and each CRL expires, since the expiry of any one of them stops the fleet.
pub fn deadlines(chain: &str, crls: &str) -> Result<Vec<Deadline>> {
    let of_chain = certificates(chain)?.into_iter().map(|ca| Deadline {
        kind: ExpiryKind::Ca,
        name: display_name(&ca.tbs_certificate.subject),
        at: Some(to_utc(ca.tbs_certificate.validity.not_after)),
    });
    let of_crls = self::crls(crls)?.into_iter().map(|crl| Deadline {
        kind: ExpiryKind::Crl,
        name: display_name(&crl.tbs_cert_list.issuer),
        at: crl.tbs_cert_list.next_update.map(to_utc),
    });
    Ok(of_chain.chain(of_crls).collect())
}

/// Returns the SHA-1, SHA-256 and SHA-512 of a request or a certificate, as Puppet prints them.
pub fn digests(pem: &[u8]) -> Option<[String; 3]> {
    let der = pem::parse(pem).ok()?.into_contents();
    Some([&SHA1_FOR_LEGACY_USE_ONLY, &SHA256, &SHA512].map(|algorithm| digest_text(algorithm, &der)))
}

/// Returns the DER of each block with the given tag. A bundle that is not valid PEM gives no blocks.
pub fn blocks(bundle: &str, tag: &str) -> impl Iterator<Item = Vec<u8>> {
    let blocks = pem::parse_many(bundle).unwrap_or_default().into_iter();
    blocks.filter(move |block| block.tag() == tag).map(pem::Pem::into_contents)
}

pub fn certificates(bundle: &str) -> Result<Vec<Certificate>> {
    blocks(bundle, CERTIFICATE).map(|der| Ok(Certificate::from_der(&der)?)).collect()
}

pub fn crls(bundle: &str) -> Result<Vec<CertificateList>> {
    blocks(bundle, CRL).map(|der| Ok(CertificateList::from_der(&der)?)).collect()
}

/// Encodes one PEM block, with Unix line endings.
pub fn encode(tag: &str, der: &[u8]) -> String {
    pem::encode_config(&pem::Pem::new(tag, der), pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF))
}
