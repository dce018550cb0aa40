//! A minimal HTTP client, which sends one request on each connection.

use std::sync::Arc;

use anyhow::{Context, anyhow};
use http::header::{HOST, USER_AGENT};
use http::{Request, Response, Uri};
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Bytes;
use hyper_util::rt::TokioIo;
use rustls::client::WantsClientCert;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::ServerName;
use rustls::{ClientConfig, ConfigBuilder, RootCertStore};
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

use crate::actions::Duplex;

pub const MAX_BODY_BYTES: usize = 1 << 20;

/// Returns the cryptography behind every TLS connection of the agent and the server.
#[allow(deprecated, reason = "ring has no post-quantum exchange, but builds quickly and links statically")]
pub fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

/// Starts TLS settings that trust only `roots`.
pub fn tls_config_builder(roots: Arc<RootCertStore>) -> ConfigBuilder<ClientConfig, WantsClientCert> {
    let builder = ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions();
    builder.expect("ring has cipher suites for the default versions").with_root_certificates(roots)
}

/// Does the TLS handshake on `stream`, with a server whose certificate must have `name`.
pub async fn start_tls<S: Duplex>(stream: S, name: &str, tls: &Arc<ClientConfig>) -> anyhow::Result<TlsStream<S>> {
    let name = ServerName::try_from(name.to_owned())?;
    Ok(TlsConnector::from(tls.clone()).connect(name, stream).await?)
}

/// Sends a request whose URI is absolute, over TLS if that says `https`. The response's body is cut at `limit`.
pub async fn send_on(
    stream: impl Duplex + 'static,
    request: Request<String>,
    tls: &Arc<ClientConfig>,
    limit: usize,
) -> anyhow::Result<Response<String>> {
    let response = match request.uri().scheme_str() {
        Some("https") => exchange(start_tls(stream, host(request.uri()), tls).await?, request, limit).await?,
        _ => exchange(stream, request, limit).await?,
    };
    Ok(into_text(response))
}

/// Returns the URI's port, or its scheme's default.
pub fn port(uri: &Uri) -> u16 {
    uri.port_u16().unwrap_or(if uri.scheme_str() == Some("https") { 443 } else { 80 })
}

/// Returns the URI's host, without the brackets around an IPv6 address.
pub fn host(uri: &Uri) -> &str {
    uri.host().unwrap_or_default().trim_matches(['[', ']'])
}

/// Sends a request on a stream that is ready for it. The response's body is cut at `limit`.
pub async fn exchange(
    stream: impl Duplex + 'static,
    request: Request<String>,
    limit: usize,
) -> anyhow::Result<Response<Vec<u8>>> {
    let (mut head, body) = request.into_parts();
    head.headers.insert(HOST, head.uri.authority().context("The URL has no host")?.as_str().parse()?);
    head.headers.insert(USER_AGENT, crate::PROGRAM.parse()?);
    let query = head.uri.query().map(|query| format!("?{query}")).unwrap_or_default();
    head.uri = format!("{}{query}", head.uri.path()).parse()?;

    let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
    // A `JoinSet` ends its tasks when it is dropped, so a request that times out leaves no connection behind.
    let mut driver = tokio::task::JoinSet::new();
    driver.spawn(connection);
    let request = Request::from_parts(head, Full::new(Bytes::from(body)));
    let (head, body) = sender.send_request(request).await?.into_parts();
    let mut body = Limited::new(body, limit);
    let mut bytes = Vec::new();
    while let Some(frame) = body.frame().await {
        match frame {
            Ok(frame) => bytes.extend(frame.into_data().unwrap_or_default()),
            Err(error) if error.is::<http_body_util::LengthLimitError>() => break,
            Err(error) => return Err(anyhow!(error)),
        }
    }
    Ok(Response::from_parts(head, bytes))
}

pub fn into_text(response: Response<Vec<u8>>) -> Response<String> {
    response.map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
}
