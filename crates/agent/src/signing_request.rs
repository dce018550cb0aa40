//! Makes the node's key and its certificate signing request.

use std::path::Path;

use anyhow::Context;
use rcgen::{Attribute, CertificateParams, DistinguishedName, DnType, KeyPair};
use rustls::pki_types::CertificateSigningRequestDer;
use rustls::pki_types::pem::PemObject;
use x509_cert::der::Encode;
use x509_cert::der::asn1::{SetOfVec, Utf8StringRef};

use crate::files::write_private;
use crate::identity::read_text;

/// The attribute that carries an enrolment token.
const CHALLENGE_PASSWORD_OID: &[u64] = &[1, 2, 840, 113_549, 1, 9, 7];
/// Puppet's attribute for a client that renews its own certificate.
const AUTO_RENEW_OID: &[u64] = &[1, 3, 6, 1, 4, 1, 34380, 1, 3, 2];

/// Returns the request at `path` in PEM form, and first makes it if there is none with this key and token.
///
/// The request is kept on disk, so that the fingerprint which an operator compares is the same after a restart.
pub fn load_or_create(path: &Path, key_path: &Path, name: &str, token: Option<&str>) -> anyhow::Result<String> {
    let is_usable = |pem: &String| key_path.exists() && token.is_none_or(|token| holds_token(pem, token));
    let pem = match read_text(path).ok().filter(is_usable) {
        Some(pem) => pem,
        None => {
            let pem = create(&load_or_create_key(key_path)?, name, token)?;
            write_private(path, &pem)?;
            pem
        }
    };
    tracing::info!("Asking for a certificate. The request's fingerprint is {}", fingerprint(&pem)?);
    Ok(pem)
}

fn load_or_create_key(path: &Path) -> anyhow::Result<KeyPair> {
    if !path.exists() {
        write_private(path, KeyPair::generate()?.serialize_pem())?;
    }
    KeyPair::from_pem(&read_text(path)?).with_context(|| format!("Cannot use {}", path.display()))
}

fn create(key: &KeyPair, name: &str, token: Option<&str>) -> anyhow::Result<String> {
    let mut params = CertificateParams::default();
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, name);
    let mut attributes = Vec::new();
    if let Some(token) = token {
        attributes.push(text_attribute(CHALLENGE_PASSWORD_OID, token)?);
    }
    attributes.push(text_attribute(AUTO_RENEW_OID, "true")?);
    Ok(params.serialize_request_with_attributes(key, attributes)?.pem()?)
}

fn text_attribute(oid: &'static [u64], text: &str) -> anyhow::Result<Attribute> {
    let values = SetOfVec::try_from([Utf8StringRef::new(text)?])?;
    Ok(Attribute { oid, values: values.to_der()? })
}

fn holds_token(pem: &str, token: &str) -> bool {
    let Ok(der) = CertificateSigningRequestDer::from_pem_slice(pem.as_bytes()) else { return false };
    der.windows(token.len().max(1)).any(|part| part == token.as_bytes())
}

fn fingerprint(pem: &str) -> anyhow::Result<String> {
    let der = CertificateSigningRequestDer::from_pem_slice(pem.as_bytes())?;
    let digest = ring::digest::digest(&ring::digest::SHA256, &der);
    let pairs: Vec<_> = digest.as_ref().iter().map(|byte| format!("{byte:02X}")).collect();
    Ok(pairs.join(":"))
}
