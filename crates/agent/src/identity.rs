//! The node's certificate and key, wherever their files are.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use anyhow::{Context, ensure};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, UnixTime};
use rustls::server::WebPkiClientVerifier;
use rustls::{ClientConfig, RootCertStore};
use serde::{Deserialize, Serialize};
use x509_cert::TbsCertificate;
use x509_cert::der::Decode;
use x509_cert::der::oid::db::rfc4519::COMMON_NAME;

use crate::http::{provider, tls_config_builder};

/// The paths of a certificate, its key and the CA to trust.
///
/// The files are read at each use, since Puppet or a job may have renewed them.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Identity {
    pub ca_file: PathBuf,
    pub certificate: PathBuf,
    pub key: PathBuf,
    /// Whether the certificate is an image's, which other nodes hold too.
    pub is_shared: bool,
}

impl Identity {
    /// Returns TLS settings that present the certificate.
    pub fn tls(&self) -> anyhow::Result<Arc<ClientConfig>> {
        self.tls_with(&read_text(&self.certificate)?)
    }

    /// Returns TLS settings that present the certificate in `pem`. It fails unless that is for this identity's key.
    pub fn tls_with(&self, pem: &str) -> anyhow::Result<Arc<ClientConfig>> {
        let key = PrivateKeyDer::from_pem_slice(read_text(&self.key)?.as_bytes())
            .with_context(|| format!("{} holds no key in PEM form", self.key.display()))?;
        let chain = parse_certificates(pem).with_context(|| format!("Cannot use {}", self.certificate.display()))?;
        let config = tls_config_builder(read_roots(&self.ca_file)?)
            .with_client_auth_cert(chain, key)
            .with_context(|| format!("{} does not match the node's certificate", self.key.display()))?;
        Ok(Arc::new(config))
    }

    /// Checks that a CA in `ca_file` signed the certificate, that it has not expired, and that the key fits it.
    pub fn verify(&self) -> anyhow::Result<()> {
        let chain = parse_certificates(&read_text(&self.certificate)?)?;
        let verifier = WebPkiClientVerifier::builder_with_provider(read_roots(&self.ca_file)?, provider()).build()?;
        verifier
            .verify_client_cert(&chain[0], &chain[1..], UnixTime::now())
            .context("The certificate is not valid for the CA in --ca-file")?;
        self.tls()?;
        Ok(())
    }

    /// Returns the certificate's common name.
    pub fn name(&self) -> anyhow::Result<String> {
        let subject = first_certificate(&read_text(&self.certificate)?)?.subject;
        let mut attributes = subject.0.iter().flat_map(|part| part.0.iter());
        let name = attributes.find(|attribute| attribute.oid == COMMON_NAME).context("The certificate has no name")?;
        Ok(String::from_utf8_lossy(name.value.value()).into_owned())
    }

    pub fn expires_at(&self) -> anyhow::Result<SystemTime> {
        let certificate = first_certificate(&read_text(&self.certificate)?)?;
        Ok(certificate.validity.not_after.to_system_time())
    }

    /// Whether the certificate has expired. One that cannot be read has not.
    pub fn has_expired(&self) -> bool {
        self.expires_at().is_ok_and(|expires_at| expires_at <= SystemTime::now())
    }
}

/// Returns the TLS settings of a client with no certificate.
pub fn anonymous_tls(ca_file: &Path) -> anyhow::Result<Arc<ClientConfig>> {
    Ok(Arc::new(tls_config_builder(read_roots(ca_file)?).with_no_client_auth()))
}

/// Whether the first certificate in `pem` is for the same key as any certificate in the file at `path`.
pub fn is_same_key(pem: &str, path: &Path) -> bool {
    let Ok(first) = first_certificate(pem) else { return false };
    let others = read_text(path).and_then(|text| parse_certificates(&text)).unwrap_or_default();
    others
        .iter()
        .filter_map(|der| x509_cert::Certificate::from_der(der).ok())
        .any(|other| other.tbs_certificate.subject_public_key_info == first.subject_public_key_info)
}

/// Reads a text file, with an error that names it.
pub fn read_text(path: &Path) -> anyhow::Result<String> {
    thenward_files::read_text(path).with_context(|| format!("Cannot read {}", path.display()))
}

fn first_certificate(pem: &str) -> anyhow::Result<TbsCertificate> {
    let chain = parse_certificates(pem)?;
    Ok(x509_cert::Certificate::from_der(&chain[0])?.tbs_certificate)
}

/// Returns the certificates in `pem`, of which there is at least one.
fn parse_certificates(pem: &str) -> anyhow::Result<Vec<CertificateDer<'static>>> {
    let found: Vec<_> = CertificateDer::pem_slice_iter(pem.as_bytes()).collect::<Result<_, _>>().unwrap_or_default();
    ensure!(!found.is_empty(), "it holds no certificate in PEM form");
    Ok(found)
}

fn read_roots(path: &Path) -> anyhow::Result<Arc<RootCertStore>> {
    let mut roots = RootCertStore::empty();
    let pem = read_text(path)?;
    for certificate in parse_certificates(&pem).with_context(|| format!("Cannot use {}", path.display()))? {
        roots.add(certificate).with_context(|| format!("{} holds an invalid certificate", path.display()))?;
    }
    Ok(Arc::new(roots))
}
