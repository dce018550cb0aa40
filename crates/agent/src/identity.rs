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

use crate::http::{provider, trusting};

/// Its files are read each time, since Puppet or a job may have renewed them.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Identity {
    pub ca_file: PathBuf,
    pub certificate: PathBuf,
    pub key: PathBuf,
    /// Whether it is an image's, which other nodes hold too.
    pub is_shared: bool,
}

impl Identity {
    /// The TLS settings that present it.
    pub fn tls(&self) -> anyhow::Result<Arc<ClientConfig>> {
        self.tls_with(&read_text(&self.certificate)?)
    }

    /// Fails unless `certificate` is for this key.
    pub fn tls_with(&self, certificate: &str) -> anyhow::Result<Arc<ClientConfig>> {
        let key = PrivateKeyDer::from_pem_slice(read_text(&self.key)?.as_bytes());
        let key = key.with_context(|| format!("{} holds no key in PEM form", self.key.display()))?;
        let chain = certificates(certificate).with_context(|| format!("Cannot use {}", self.certificate.display()))?;
        let config = trusting(read_roots(&self.ca_file)?).with_client_auth_cert(chain, key);
        Ok(Arc::new(config.with_context(|| format!("{} does not go with the node's certificate", self.key.display()))?))
    }

    /// Fails unless a CA in `ca_file` signed it, and it has not expired.
    pub fn verify(&self) -> anyhow::Result<()> {
        let chain = certificates(&read_text(&self.certificate)?)?;
        let verifier = WebPkiClientVerifier::builder_with_provider(read_roots(&self.ca_file)?, provider()).build()?;
        verifier
            .verify_client_cert(&chain[0], &chain[1..], UnixTime::now())
            .context("It is not valid under --ca-file")?;
        self.tls().map(drop)
    }

    pub fn name(&self) -> anyhow::Result<String> {
        let subject = first_in(&read_text(&self.certificate)?)?.subject;
        let name = subject.0.iter().flat_map(|part| part.0.iter()).find(|attribute| attribute.oid == COMMON_NAME);
        Ok(String::from_utf8_lossy(name.context("The certificate has no name")?.value.value()).into_owned())
    }

    pub fn expires_at(&self) -> anyhow::Result<SystemTime> {
        Ok(first_in(&read_text(&self.certificate)?)?.validity.not_after.to_system_time())
    }

    pub fn has_expired(&self) -> bool {
        self.expires_at().is_ok_and(|at| at <= SystemTime::now())
    }
}

/// The TLS settings of a client with no certificate.
pub fn anonymous(ca_file: &Path) -> anyhow::Result<Arc<ClientConfig>> {
    Ok(Arc::new(trusting(read_roots(ca_file)?).with_no_client_auth()))
}

/// Whether the first certificate in `pem` is for the same key as any in the file.
pub fn is_same_key(pem: &str, path: &Path) -> bool {
    let others = read_text(path).and_then(|text| certificates(&text)).unwrap_or_default();
    let key = |der: &CertificateDer<'_>| {
        Some(x509_cert::Certificate::from_der(der).ok()?.tbs_certificate.subject_public_key_info)
    };
    first_in(pem).is_ok_and(|first| others.iter().filter_map(key).any(|key| key == first.subject_public_key_info))
}

pub fn read_text(path: &Path) -> anyhow::Result<String> {
    thenward_files::read_text(path).with_context(|| format!("Cannot read {}", path.display()))
}

fn first_in(pem: &str) -> anyhow::Result<TbsCertificate> {
    Ok(x509_cert::Certificate::from_der(&certificates(pem)?[0])?.tbs_certificate)
}

fn certificates(pem: &str) -> anyhow::Result<Vec<CertificateDer<'static>>> {
    let found: Vec<_> = CertificateDer::pem_slice_iter(pem.as_bytes()).collect::<Result<_, _>>().unwrap_or_default();
    ensure!(!found.is_empty(), "it holds no certificate in PEM form");
    Ok(found)
}

fn read_roots(path: &Path) -> anyhow::Result<Arc<RootCertStore>> {
    let mut roots = RootCertStore::empty();
    for certificate in certificates(&read_text(path)?).with_context(|| format!("Cannot use {}", path.display()))? {
        roots.add(certificate).with_context(|| format!("{} holds a broken certificate", path.display()))?;
    }
    Ok(Arc::new(roots))
}
