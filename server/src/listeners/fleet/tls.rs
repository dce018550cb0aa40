//! Which certificate the fleet listener shows, and whose certificates it accepts.

use std::sync::{Arc, Mutex};

use anyhow::{anyhow, ensure};
use chrono::{DateTime, Utc};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::server::{ClientHello, ParsedCertificate, ResolvesServerCert, WebPkiClientVerifier};
use rustls::sign::CertifiedKey;
use rustls::{RootCertStore, ServerConfig};
use thenward_agent::crypto_provider;
use thenward_model::core::clock::is_ahead;
use thenward_pki::Authority;
use thenward_services::{Application, Core, SiteFiles, TlsIdentity};
use tokio_rustls::TlsAcceptor;

use super::recent_chains::RecentChains;
use crate::config::{SiteCa, read_text};
use crate::listeners::tls::{lock, parse_certificates, read_certified_key};

/// The fleet listener's certificates: one from our own CA, and one from the site's CA if `[site_ca]` is set.
pub struct ServerCertificates {
    core: Arc<Core>,
    tls: Arc<TlsIdentity>,
    site_ca: Option<SiteCa>,
    own: Mutex<OwnCertificate>,
    site: Mutex<Option<SiteCertificate>>,
}

struct OwnCertificate {
    key: Arc<CertifiedKey>,
    /// The CA as it was when it signed this certificate.
    authority: Arc<Authority>,
    issued_at: DateTime<Utc>,
    renew_at: DateTime<Utc>,
}

struct SiteCertificate {
    key: Arc<CertifiedKey>,
    /// The text that the certificate and its chain were read from, by which a change is noticed.
    source: String,
}

impl ServerCertificates {
    pub fn new(application: &Application, site_ca: Option<SiteCa>) -> anyhow::Result<Arc<Self>> {
        let core = application.core.clone();
        let tls = application.tls.clone();
        let own = Mutex::new(OwnCertificate::issue(&tls, core.now())?);
        let certificates = Self { core, tls, site_ca, own, site: Mutex::default() };
        certificates.read_site_files()?;
        Ok(Arc::new(certificates))
    }

    /// Makes the acceptor, which takes clients with a certificate from either CA, and clients with none.
    pub fn acceptor(self: &Arc<Self>) -> anyhow::Result<TlsAcceptor> {
        let mut roots = RootCertStore::empty();
        roots.add(CertificateDer::from_pem_slice(self.tls.authority().chain().as_bytes())?)?;
        if let Some(SiteCa { ca_file, .. }) = &self.site_ca {
            let (_, broken) = roots.add_parsable_certificates(parse_certificates(ca_file, &read_text(ca_file)?)?);
            ensure!(broken == 0, "{} holds an invalid certificate", ca_file.display());
        }
        let client_verifier =
            WebPkiClientVerifier::builder_with_provider(roots.into(), crypto_provider()).allow_unauthenticated();
        let config = ServerConfig::builder_with_provider(crypto_provider())
            .with_safe_default_protocol_versions()?
            .with_client_cert_verifier(RecentChains::around(client_verifier.build()?))
            .with_cert_resolver(self.clone());
        Ok(Arc::new(config).into())
    }

    /// Reads the site CA's CRL and our certificate from that CA, and starts to use whichever has changed.
    pub fn read_site_files(&self) -> anyhow::Result<()> {
        let Some(SiteCa { ca_file, crl_file, cert_file, key_file, .. }) = &self.site_ca else { return Ok(()) };
        let files =
            SiteFiles { chain: read_text(ca_file)?, lists: read_text(crl_file)?, certificate: read_text(cert_file)? };
        let mut authorities = parse_certificates(ca_file, &files.chain)?;
        let mut chain = parse_certificates(cert_file, &files.certificate)?;
        let source = [files.certificate.as_str(), &files.chain].concat();
        self.tls.trust_site(files).map_err(|why| anyhow!("Cannot use {}: {why}", crl_file.display()))?;
        if lock(&self.site).as_ref().is_some_and(|site| site.source == source) {
            return Ok(());
        }
        authorities.retain(|authority| !chain.contains(authority));
        chain.extend(authorities);
        let key = read_certified_key(chain, cert_file, key_file)?;
        *lock(&self.site) = Some(SiteCertificate { key, source });
        Ok(())
    }

    /// Gives the certificate from our own CA. It is renewed here, by the first handshake that finds it due.
    fn own_key(&self) -> Arc<CertifiedKey> {
        let mut own = lock(&self.own);
        let now = self.core.now();
        if now >= own.renew_at || is_ahead(own.issued_at, now) || !Arc::ptr_eq(&own.authority, &self.tls.authority()) {
            match OwnCertificate::issue(&self.tls, now) {
                Ok(renewed) => *own = renewed,
                Err(error) => tracing::error!("Cannot renew this server's certificate: {error}"),
            }
        }
        own.key.clone()
    }
}

impl OwnCertificate {
    /// Issues a certificate, which is due for renewal halfway through its life.
    fn issue(tls: &TlsIdentity, now: DateTime<Utc>) -> anyhow::Result<Self> {
        let authority = tls.authority();
        let (key_pem, issued) = tls.server_certificate()?;
        let chain_pem = issued.pem + authority.chain();
        let chain = CertificateDer::pem_slice_iter(chain_pem.as_bytes()).collect::<Result<_, _>>()?;
        let private_key = PrivateKeyDer::from_pem_slice(key_pem.as_bytes())?;
        let key = Arc::new(CertifiedKey::from_der(chain, private_key, &crypto_provider())?);
        Ok(Self { key, authority, issued_at: now, renew_at: now + (issued.peer.expires_at - now) / 2 })
    }
}

impl ResolvesServerCert for ServerCertificates {
    /// Shows the site's certificate, unless the client asks for a name that only our own has. The site's is the
    /// default because Java does not always say which name it wants.
    fn resolve(&self, hello: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        let own = self.own_key();
        let Some(site) = lock(&self.site).as_ref().map(|site| site.key.clone()) else { return Some(own) };
        let needs_own = hello.server_name().is_some_and(|name| !covers_name(&site, name) && covers_name(&own, name));
        Some(if needs_own { own } else { site })
    }
}

fn covers_name(key: &CertifiedKey, name: &str) -> bool {
    let Ok(name) = ServerName::try_from(name) else { return false };
    let Ok(certificate) = key.end_entity_cert().and_then(ParsedCertificate::try_from) else { return false };
    rustls::client::verify_server_name(&certificate, &name).is_ok()
}

impl std::fmt::Debug for ServerCertificates {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("ServerCertificates").finish_non_exhaustive()
    }
}
