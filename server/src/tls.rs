//! Certificates and keys from files, and the operator listener's TLS.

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

const READ_EVERY: Duration = Duration::from_secs(3);

/// Follows its files, so that a renewal needs no restart.
#[derive(Debug)]
struct FromFiles {
    files: [PathBuf; 2],
    last: Mutex<(Instant, Arc<CertifiedKey>)>,
}

/// None for plain HTTP.
pub fn for_operators(web: &Web) -> anyhow::Result<Option<TlsAcceptor>> {
    let files = match (&web.cert_file, &web.key_file) {
        (Some(certificate), Some(key)) => [certificate.clone(), key.clone()],
        (None, None) => return Ok(None),
        _ => bail!("Under [web], cert_file and key_file go together: give both or neither"),
    };
    let resolver = FromFiles { last: (Instant::now(), read(&files)?).into(), files };
    let config = ServerConfig::builder_with_provider(crypto_provider()).with_safe_default_protocol_versions()?;
    Ok(Some(Arc::new(config.with_no_client_auth().with_cert_resolver(Arc::new(resolver))).into()))
}

impl ResolvesServerCert for FromFiles {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        let (read_at, identity) = &mut *lock(&self.last);
        if read_at.elapsed() > READ_EVERY {
            *read_at = Instant::now();
            match read(&self.files) {
                Ok(fresh) => *identity = fresh,
                Err(error) => tracing::warn!("{error}. The last good certificate stays in use"),
            }
        }
        Some(identity.clone())
    }
}

fn read([cert_file, key_file]: &[PathBuf; 2]) -> anyhow::Result<Arc<CertifiedKey>> {
    identity(certificates(cert_file, &read_text(cert_file)?)?, cert_file, key_file)
}

/// `chain` is what `cert_file` holds.
pub fn identity(
    chain: Vec<CertificateDer<'static>>,
    cert_file: &Path,
    key_file: &Path,
) -> anyhow::Result<Arc<CertifiedKey>> {
    let key = PrivateKeyDer::from_pem_slice(read_text(key_file)?.as_bytes());
    let key = key.map_err(|_| anyhow!("{} holds no unencrypted key in PEM form", key_file.display()))?;
    let mismatch = |error| anyhow!("{} does not go with {}: {error}", key_file.display(), cert_file.display());
    Ok(CertifiedKey::from_der(chain, key, &crypto_provider()).map_err(mismatch)?.into())
}

pub fn certificates(path: &Path, text: &str) -> anyhow::Result<Vec<CertificateDer<'static>>> {
    let found: Vec<_> = CertificateDer::pem_slice_iter(text.as_bytes()).collect::<Result<_, _>>().unwrap_or_default();
    ensure!(!found.is_empty(), "{} holds no certificate in PEM form", path.display());
    Ok(found)
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
