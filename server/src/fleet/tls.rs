//! Which certificate the fleet listener shows, and whose it accepts.

use std::path::Path;
use std::sync::Arc;

use anyhow::{anyhow, ensure};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::server::{ClientHello, ParsedCertificate, ResolvesServerCert, WebPkiClientVerifier};
use rustls::sign::CertifiedKey;
use rustls::{RootCertStore, ServerConfig};
use thenward_pki::Revocations;
use thenward_services::Services;
use tokio_rustls::TlsAcceptor;

use crate::config::{SiteCa, read_text};

#[derive(Debug)]
struct Identities {
    own: Arc<CertifiedKey>,
    site: Option<Arc<CertifiedKey>>,
}

pub fn acceptor(services: &Services, names: &[String], site: Option<&SiteCa>) -> anyhow::Result<TlsAcceptor> {
    let provider = thenward_agent::crypto_provider();
    let ca = CertificateDer::from_pem_slice(services.ca_certificate().as_bytes())?;
    let mut roots = RootCertStore::empty();
    roots.add(ca.clone())?;

    let own = services.server_certificate(&names[0], names)?;
    let chain = vec![CertificateDer::from_pem_slice(own.certificate.as_bytes())?, ca];
    let own = CertifiedKey::from_der(chain, PrivateKeyDer::from_pem_slice(own.key.as_bytes())?, &provider)?;
    let mut identities = Identities { own: own.into(), site: None };
    if let Some(site) = site {
        let authorities = certificates(&site.ca_file)?;
        ensure!(
            roots.add_parsable_certificates(authorities.clone()).1 == 0,
            "{} holds a broken certificate",
            site.ca_file.display()
        );
        load_revocations(services, site)?;
        let mut chain = certificates(&site.cert_file)?;
        chain.extend(authorities.into_iter().filter(|authority| !chain.contains(authority)).collect::<Vec<_>>());
        let key = PrivateKeyDer::from_pem_slice(read_text(&site.key_file)?.as_bytes());
        let key = key.map_err(|_| anyhow!("{} holds no unencrypted key in PEM form", site.key_file.display()))?;
        let mismatch =
            |error| anyhow!("{} does not go with {}: {error}", site.key_file.display(), site.cert_file.display());
        identities.site = Some(CertifiedKey::from_der(chain, key, &provider).map_err(mismatch)?.into());
    }

    let clients = WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone()).allow_unauthenticated();
    let config = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()?
        .with_client_cert_verifier(clients.build()?)
        .with_cert_resolver(Arc::new(identities));
    Ok(Arc::new(config).into())
}

pub fn load_revocations(services: &Services, site: &SiteCa) -> anyhow::Result<()> {
    let revocations = Revocations::read(&read_text(&site.ca_file)?, &read_text(&site.crl_file)?);
    services.set_site_revocations(revocations.map_err(|why| anyhow!("Cannot use {}: {why}", site.crl_file.display()))?);
    Ok(())
}

fn certificates(path: &Path) -> anyhow::Result<Vec<CertificateDer<'static>>> {
    let found: Vec<_> =
        CertificateDer::pem_slice_iter(read_text(path)?.as_bytes()).collect::<Result<_, _>>().unwrap_or_default();
    ensure!(!found.is_empty(), "{} holds no certificate in PEM form", path.display());
    Ok(found)
}

impl ResolvesServerCert for Identities {
    /// The site's, unless the client asks for a name that it lacks. Java does not always say which it wants.
    fn resolve(&self, hello: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        let covers = |identity: &CertifiedKey, name: &str| {
            let certificate = ParsedCertificate::try_from(identity.end_entity_cert().ok()?).ok()?;
            rustls::client::verify_server_name(&certificate, &ServerName::try_from(name).ok()?).ok()
        };
        let is_own_alone = |site| {
            hello.server_name().is_some_and(|name| covers(site, name).is_none() && covers(&self.own, name).is_some())
        };
        Some(self.site.as_ref().filter(|site| !is_own_alone(site)).unwrap_or(&self.own).clone())
    }
}
