//! Which certificate the fleet listener shows, and whose it accepts.

use std::sync::{Arc, Mutex};

use anyhow::{anyhow, ensure};
use chrono::{DateTime, Utc};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::server::{ClientHello, ParsedCertificate, ResolvesServerCert, WebPkiClientVerifier};
use rustls::sign::CertifiedKey;
use rustls::{RootCertStore, ServerConfig};
use thenward_agent::crypto_provider;
use thenward_pki::Authority;
use thenward_services::{Services, SiteFiles};
use tokio_rustls::TlsAcceptor;

use crate::config::{SiteCa, read_text};
use crate::tls::{certificates, identity, lock};

pub struct Identities {
    services: Services,
    site_ca: Option<SiteCa>,
    own: Mutex<Own>,
    /// With the text that it was read from.
    site: Mutex<Option<(String, Arc<CertifiedKey>)>>,
}

struct Own {
    identity: Arc<CertifiedKey>,
    authority: Arc<Authority>,
    renew_at: DateTime<Utc>,
}

impl Identities {
    pub fn new(services: &Services, site_ca: Option<SiteCa>) -> anyhow::Result<Arc<Self>> {
        let identities =
            Self { services: services.clone(), site_ca, own: Own::issue(services)?.into(), site: Mutex::default() };
        identities.read_site()?;
        Ok(identities.into())
    }

    pub fn acceptor(self: &Arc<Self>) -> anyhow::Result<TlsAcceptor> {
        let mut roots = RootCertStore::empty();
        roots.add(CertificateDer::from_pem_slice(self.services.authority().chain().as_bytes())?)?;
        if let Some(SiteCa { ca_file, .. }) = &self.site_ca {
            let (_, broken) = roots.add_parsable_certificates(certificates(ca_file, &read_text(ca_file)?)?);
            ensure!(broken == 0, "{} holds a broken certificate", ca_file.display());
        }
        let clients =
            WebPkiClientVerifier::builder_with_provider(roots.into(), crypto_provider()).allow_unauthenticated();
        let config = ServerConfig::builder_with_provider(crypto_provider())
            .with_safe_default_protocol_versions()?
            .with_client_cert_verifier(clients.build()?)
            .with_cert_resolver(self.clone());
        Ok(Arc::new(config).into())
    }

    /// Takes up the site CA's CRL, and our certificate from it, if either has changed.
    pub fn read_site(&self) -> anyhow::Result<()> {
        let Some(SiteCa { ca_file, crl_file, cert_file, key_file, .. }) = &self.site_ca else { return Ok(()) };
        let files =
            SiteFiles { chain: read_text(ca_file)?, lists: read_text(crl_file)?, certificate: read_text(cert_file)? };
        let authorities = certificates(ca_file, &files.chain)?;
        let mut chain = certificates(cert_file, &files.certificate)?;
        let text = [files.certificate.as_str(), &files.chain].concat();
        self.services.trust_site(files).map_err(|why| anyhow!("Cannot use {}: {why}", crl_file.display()))?;
        if lock(&self.site).as_ref().is_some_and(|(known, _)| *known == text) {
            return Ok(());
        }
        chain.extend(authorities.into_iter().filter(|authority| !chain.contains(authority)).collect::<Vec<_>>());
        *lock(&self.site) = Some((text, identity(chain, cert_file, key_file)?));
        Ok(())
    }

    /// Renewed by whichever handshake finds it due.
    fn own(&self) -> Arc<CertifiedKey> {
        let mut own = lock(&self.own);
        if thenward_store::now() >= own.renew_at || !Arc::ptr_eq(&own.authority, &self.services.authority()) {
            match Own::issue(&self.services) {
                Ok(renewed) => *own = renewed,
                Err(error) => tracing::error!("Cannot renew this server's certificate: {error}"),
            }
        }
        own.identity.clone()
    }
}

impl Own {
    fn issue(services: &Services) -> anyhow::Result<Self> {
        let authority = services.authority();
        let (key, issued) = services.server_certificate()?;
        let now = thenward_store::now();
        let chain =
            CertificateDer::pem_slice_iter((issued.pem + authority.chain()).as_bytes()).collect::<Result<_, _>>()?;
        let identity =
            CertifiedKey::from_der(chain, PrivateKeyDer::from_pem_slice(key.as_bytes())?, &crypto_provider())?;
        Ok(Self { identity: identity.into(), authority, renew_at: now + (issued.peer.expires_at - now) / 2 })
    }
}

impl ResolvesServerCert for Identities {
    /// The site's, unless the client asks for a name that it lacks. Java does not always say which it wants.
    fn resolve(&self, hello: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        let covers = |identity: &CertifiedKey, name: &str| {
            let certificate = ParsedCertificate::try_from(identity.end_entity_cert().ok()?).ok()?;
            rustls::client::verify_server_name(&certificate, &ServerName::try_from(name).ok()?).ok()
        };
        let own = self.own();
        let site = lock(&self.site).as_ref().map(|(_, site)| site.clone());
        let is_own_alone = |site: &CertifiedKey| {
            hello.server_name().is_some_and(|name| covers(site, name).is_none() && covers(&own, name).is_some())
        };
        Some(site.filter(|site| !is_own_alone(site)).unwrap_or(own))
    }
}

impl std::fmt::Debug for Identities {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Identities").finish_non_exhaustive()
    }
}
