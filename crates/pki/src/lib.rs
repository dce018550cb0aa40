//! The certificate authority's cryptography: reading requests, issuing certificates and CRLs.
//!
//! This crate knows no files, database or clock, and decides nothing about who deserves a certificate.

mod authority;
mod extensions;
mod request;
mod revocations;
mod sealer;
#[cfg(test)]
mod tests;

use x509_cert::der::oid::db::rfc4519::COMMON_NAME;
use x509_cert::der::{Decode, Encode};
use x509_cert::name::Name;

pub use self::authority::{Authority, IssueError, Issued, KeyAndCertificate, Revocation};
pub use self::request::{MAX_REQUEST_BYTES, Request, RequestError};
pub use self::revocations::Revocations;
pub use self::sealer::Sealer;

/// Who a client certificate says its holder is. The TLS layer has already checked its signature.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Peer {
    pub name: String,
    pub serial: String,
    /// The issuer's name, in DER.
    issuer: Vec<u8>,
}

impl Peer {
    pub fn from_der(der: &[u8]) -> Option<Self> {
        let certificate = x509_cert::Certificate::from_der(der).ok()?.tbs_certificate;
        Some(Self {
            name: common_name(&certificate.subject)?,
            serial: serial_text(certificate.serial_number.as_bytes()),
            issuer: certificate.issuer.to_der().ok()?,
        })
    }
}

/// SHA-256, as Puppet prints it.
fn fingerprint(der: &[u8]) -> String {
    let digest = ring::digest::digest(&ring::digest::SHA256, der);
    digest.as_ref().iter().map(|byte| format!("{byte:02X}")).collect::<Vec<_>>().join(":")
}

fn serial_text(bytes: &[u8]) -> String {
    hex::encode_upper(bytes.strip_prefix(&[0]).unwrap_or(bytes))
}

/// The common name, if there is exactly one.
fn common_name(name: &Name) -> Option<String> {
    let mut found = name.0.iter().flat_map(|part| part.0.iter()).filter(|attribute| attribute.oid == COMMON_NAME);
    let only = found.next().filter(|_| found.next().is_none())?;
    String::from_utf8(only.value.value().to_vec()).ok()
}
