//! Reads certificates and keys from files, and sets up the operator listener's TLS.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{anyhow, bail, ensure};
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use thenward_agent::crypto_provider;
use tokio_rustls::TlsAcceptor;

use crate::config::read_text;
use crate::config::web::Web;

const RELOAD_INTERVAL: Duration = Duration::from_secs(3);

/// A certificate that is read again from its files now and then, so that a renewal needs no restart.
#[derive(Debug)]
struct ReloadingCertificate {
    cert_file: PathBuf,
    key_file: PathBuf,
    loaded: Mutex<Loaded>,
}

#[derive(Debug)]
struct Loaded {
    key: Arc<CertifiedKey>,
    /// When the files were last read, whether or not they could be used.
    read_at: Instant,
}

/// Makes the operator listener's acceptor. There is none if `[web]` names no certificate, which means plain HTTP.
pub fn operator_acceptor(web: &Web) -> anyhow::Result<Option<TlsAcceptor>> {
    let (cert_file, key_file) = match (&web.cert_file, &web.key_file) {
        (Some(certificate), Some(key)) => (certificate.clone(), key.clone()),
        (None, None) => return Ok(None),
        _ => bail!("Under [web], cert_file and key_file go together: give both or neither"),
    };
    let loaded = Mutex::new(Loaded { key: read_files(&cert_file, &key_file)?, read_at: Instant::now() });
    let config = ServerConfig::builder_with_provider(crypto_provider())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_cert_resolver(Arc::new(ReloadingCertificate { cert_file, key_file, loaded }));
    Ok(Some(Arc::new(config).into()))
}

impl ResolvesServerCert for ReloadingCertificate {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        let mut loaded = lock(&self.loaded);
        if loaded.read_at.elapsed() > RELOAD_INTERVAL {
            loaded.read_at = Instant::now();
            match read_files(&self.cert_file, &self.key_file) {
                Ok(key) => loaded.key = key,
                Err(error) => tracing::warn!("{error}. The last valid certificate stays in use"),
            }
        }
        Some(loaded.key.clone())
    }
}

fn read_files(cert_file: &Path, key_file: &Path) -> anyhow::Result<Arc<CertifiedKey>> {
    let chain = parse_certificates(cert_file, &read_text(cert_file)?)?;
    read_certified_key(chain, cert_file, key_file)
}

/// Reads the key of a chain, and checks that the two belong together. `cert_file` only names the chain in errors.
pub fn read_certified_key(
    chain: Vec<CertificateDer<'static>>,
    cert_file: &Path,
    key_file: &Path,
) -> anyhow::Result<Arc<CertifiedKey>> {
    let key = PrivateKeyDer::from_pem_slice(read_text(key_file)?.as_bytes())
        .map_err(|_| anyhow!("{} holds no unencrypted key in PEM form", key_file.display()))?;
    let certified = CertifiedKey::from_der(chain, key, &crypto_provider())
        .map_err(|error| anyhow!("{} does not match {}: {error}", key_file.display(), cert_file.display()))?;
    Ok(Arc::new(certified))
}

/// Parses the certificates in `pem`, of which there must be at least one. `path` only names the file in errors.
pub fn parse_certificates(path: &Path, pem: &str) -> anyhow::Result<Vec<CertificateDer<'static>>> {
    let found: Vec<_> = CertificateDer::pem_slice_iter(pem.as_bytes()).collect::<Result<_, _>>().unwrap_or_default();
    ensure!(!found.is_empty(), "{} holds no certificate in PEM form", path.display());
    Ok(found)
}

/// Locks a mutex even if it is poisoned. A certificate in one is replaced whole, so a panic cannot leave half of it.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
