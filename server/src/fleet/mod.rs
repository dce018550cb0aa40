//! The fleet listener. It must take clients with no certificate, so every route authorizes for itself.

mod agents;
mod puppet_ca;

use std::sync::Arc;

use axum::Router;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig};
use thenward_model::protocol;
use thenward_services::{Conductor, Services};
use tokio_rustls::TlsAcceptor;

use crate::listener::Lifetime;
use crate::operator::ApiError;

#[derive(Clone)]
struct Fleet {
    services: Services,
    conductor: Conductor,
    lifetime: Lifetime,
}

/// In plain text, which Puppet and the agent print as it is.
struct Refusal(ApiError);

pub fn router(services: Services, conductor: Conductor, lifetime: Lifetime) -> Router {
    Router::new()
        .nest("/puppet-ca/v1", puppet_ca::router())
        .route(&format!("{}/{{name}}", protocol::PATH), get(agents::connect))
        .with_state(Fleet { services, conductor, lifetime })
}

pub fn acceptor(services: &Services, names: &[String]) -> anyhow::Result<TlsAcceptor> {
    let provider = thenward_agent::crypto_provider();
    let ca = CertificateDer::from_pem_slice(services.ca_certificate().as_bytes())?;
    let mut roots = RootCertStore::empty();
    roots.add(ca.clone())?;
    let clients = WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone()).allow_unauthenticated();

    let own = services.server_certificate(&names[0], names)?;
    let chain = vec![CertificateDer::from_pem_slice(own.certificate.as_bytes())?, ca];
    let config = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()?
        .with_client_cert_verifier(clients.build()?)
        .with_single_cert(chain, PrivateKeyDer::from_pem_slice(own.key.as_bytes())?)?;
    Ok(Arc::new(config).into())
}

impl<E: Into<ApiError>> From<E> for Refusal {
    fn from(error: E) -> Self {
        Self(error.into())
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (self.0.status, self.0.detail).into_response()
    }
}
