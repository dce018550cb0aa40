//! The certificate authority.
//!
//! [`Request`] reads a certificate request, [`policy`] decides whether to sign it, and [`Authority`] issues
//! certificates and CRLs. [`Revocations`] reads CRLs, and [`Sealer`] encrypts stored secrets under a key that is
//! derived from the CA's [`Key`].
//!
//! This crate knows no files, database or clock.

mod authority;
mod bundle;
mod extensions;
mod issued;
mod key;
mod own_crl;
mod parent_crls;
pub mod policy;
mod request;
mod revocations;
mod sealer;
#[cfg(test)]
mod tests;

use chrono::{DateTime, Utc};
use ring::digest::{self, Algorithm};
use ring::rand::{SecureRandom, SystemRandom};
use thenward_model::ca::certificate::canonical_serial;
use x509_cert::der::oid::db::rfc4519::COMMON_NAME;
use x509_cert::name::Name;
use x509_cert::serial_number::SerialNumber;
use x509_cert::time::Time;

pub use self::authority::{Authority, KeyAndCertificate, ValidityPeriod};
pub use self::bundle::{Deadline, deadlines, digests};
pub use self::issued::{Issued, Peer};
pub use self::key::Key;
pub use self::own_crl::OwnCrl;
pub use self::request::{MAX_REQUEST_BYTES, Request, RequestError};
pub use self::revocations::{Revocation, Revocations};
pub use self::sealer::Sealer;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a key, a certificate or a CRL cannot be read or signed. Each message is written to follow the caller's own
/// words.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the request can never be signed. {0}")]
    Objection(String),
    #[error("it holds no {0} in PEM form")]
    Missing(&'static str),
    #[error("the key is not RSA of 2,048 to 4,096 bits, P-256 or P-384")]
    UnsupportedKey,
    #[error("the key is encrypted, and needs its passphrase")]
    NeedsPassphrase,
    #[error("the passphrase does not decrypt the key")]
    WrongPassphrase,
    #[error("the key is encrypted in OpenSSL's old form: convert it with `openssl pkcs8 -topk8`")]
    OldEncryption,
    #[error("the key does not belong to the CA's certificate")]
    KeyMismatch,
    #[error("the CA is signed by “{0}”, whose key is needed too")]
    NeedsIssuerKey(String),
    #[error("there is no CRL of “{0}”, which is in the chain")]
    MissingCrl(String),
    #[error("it revokes “{0}”, which is in the chain")]
    ChainRevoked(String),
    #[error("this CA did not sign it, or it has been altered")]
    ForeignCrl,
    #[error("the CRL of “{issuer}” {fault}")]
    UnusableCrl { issuer: String, fault: &'static str },
    #[error("it is malformed: {0}")]
    Malformed(#[from] x509_cert::der::Error),
    #[error("signing with the key failed")]
    Signing,
}

/// Returns the SHA-256 of `der`, as Puppet prints it.
fn fingerprint(der: &[u8]) -> String {
    digest_text(&digest::SHA256, der)
}

/// Returns a digest in upper-case hexadecimal, with colons between the bytes.
fn digest_text(algorithm: &'static Algorithm, der: &[u8]) -> String {
    const HEX_DIGITS: &[u8; 16] = b"0123456789ABCDEF";
    let mut text = String::with_capacity(algorithm.output_len() * 3);
    for byte in digest::digest(algorithm, der).as_ref() {
        if !text.is_empty() {
            text.push(':');
        }
        text.push(HEX_DIGITS[usize::from(byte >> 4)].into());
        text.push(HEX_DIGITS[usize::from(byte & 0x0F)].into());
    }
    text
}

fn serial_text(serial: &SerialNumber) -> String {
    canonical_serial(&hex::encode(serial.as_bytes()))
}

fn to_utc(time: Time) -> DateTime<Utc> {
    DateTime::UNIX_EPOCH + time.to_unix_duration()
}

fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    SystemRandom::new().fill(&mut bytes).expect("the system has a source of randomness");
    bytes
}

/// Returns the common name in a distinguished name, if there is exactly one.
fn common_name(name: &Name) -> Option<String> {
    let mut found = name.0.iter().flat_map(|part| part.0.iter()).filter(|attribute| attribute.oid == COMMON_NAME);
    let first = found.next()?;
    if found.next().is_some() {
        return None;
    }
    String::from_utf8(first.value.value().to_vec()).ok()
}

/// Returns a name for people to read: the common name, or else the whole distinguished name.
fn display_name(name: &Name) -> String {
    common_name(name).unwrap_or_else(|| name.to_string())
}
