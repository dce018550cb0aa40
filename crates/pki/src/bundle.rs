//! Files of several certificates and CRLs, in PEM form.

use chrono::{DateTime, Utc};
use ring::digest::{SHA1_FOR_LEGACY_USE_ONLY, SHA256, SHA512};
use thenward_model::ca::expiry::ExpiryKind;
use x509_cert::Certificate;
use x509_cert::crl::CertificateList;
use x509_cert::der::Decode;

use crate::{Result, digest_text, instant, label};

pub const CERTIFICATE: &str = "CERTIFICATE";
pub const CRL: &str = "X509 CRL";

/// When one CA's certificate, or its CRL, runs out.
#[derive(Debug, Clone, PartialEq)]
pub struct Deadline {
    pub kind: ExpiryKind,
    pub name: String,
    pub at: Option<DateTime<Utc>>,
}

/// One for each CA and each CRL, since any one of them stops a fleet.
pub fn deadlines(chain: &str, crls: &str) -> Result<Vec<Deadline>> {
    let of_chain = certificates(chain)?.into_iter().map(|ca| Deadline {
        kind: ExpiryKind::Ca,
        name: label(&ca.tbs_certificate.subject),
        at: Some(instant(ca.tbs_certificate.validity.not_after)),
    });
    let of_lists = lists(crls)?.into_iter().map(|list| Deadline {
        kind: ExpiryKind::Crl,
        name: label(&list.tbs_cert_list.issuer),
        at: list.tbs_cert_list.next_update.map(instant),
    });
    Ok(of_chain.chain(of_lists).collect())
}

/// SHA-1, SHA-256 and SHA-512 of a request or a certificate, as Puppet prints them.
pub fn digests(pem: &[u8]) -> Option<[String; 3]> {
    let der = pem::parse(pem).ok()?.into_contents();
    Some([&SHA1_FOR_LEGACY_USE_ONLY, &SHA256, &SHA512].map(|algorithm| digest_text(algorithm, &der)))
}

pub fn blocks(bundle: &str, tag: &str) -> impl Iterator<Item = Vec<u8>> {
    let blocks = pem::parse_many(bundle).unwrap_or_default().into_iter();
    blocks.filter(move |block| block.tag() == tag).map(pem::Pem::into_contents)
}

pub fn certificates(bundle: &str) -> Result<Vec<Certificate>> {
    blocks(bundle, CERTIFICATE).map(|der| Ok(Certificate::from_der(&der)?)).collect()
}

pub fn lists(bundle: &str) -> Result<Vec<CertificateList>> {
    blocks(bundle, CRL).map(|der| Ok(CertificateList::from_der(&der)?)).collect()
}

pub fn encode(tag: &str, der: &[u8]) -> String {
    pem::encode_config(&pem::Pem::new(tag, der), pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF))
}
