//! The two listeners, and what they share: accepting connections with or without TLS, holding them to their limits,
//! and giving each request its sender and its tracing span.

pub mod fleet;
pub mod operator;
mod refusals;
pub mod tls;

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::{Body, HttpBody};
use axum::http::request::Parts;
use futures_util::StreamExt;
use futures_util::future::BoxFuture;
use hyper_util::rt::{TokioIo, TokioTimer};
use rustls::pki_types::CertificateDer;
use thenward_pki::Peer;
use thenward_services::Error;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout, timeout_at};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tower::ServiceExt;
use tracing::Instrument;

const DEFAULT_CLIENT_TIMEOUT: Duration = Duration::from_secs(30);
/// The wait after `accept` has failed, which usually means that the process has run out of files.
const ACCEPT_RETRY_INTERVAL: Duration = Duration::from_millis(250);
const MAX_HEAD_BYTES: usize = 256 << 10;
const MAX_LOGGED_PATH_BYTES: usize = 300;

/// Coordinates a graceful stop.
#[derive(Clone, Default)]
pub struct Shutdown {
    /// This token is cancelled when the server begins to stop.
    pub requested: CancellationToken,
    /// The connections and background tasks that the stop waits for.
    pub tasks: TaskTracker,
}

/// The sender of a request. Every request has this among its extensions.
#[derive(Clone)]
pub struct Caller {
    pub address: IpAddr,
    pub certificate: Option<Peer>,
}

/// A function that is given each client certificate before its connection's first request.
type CertificateHook = Box<dyn Fn(CertificateDer<'static>) -> BoxFuture<'static, ()> + Send + Sync>;

/// A router, and the limits under which it is served.
pub struct Listener {
    router: Router,
    tls: Option<TlsAcceptor>,
    on_certificate: Option<CertificateHook>,
    /// Further connections wait in the kernel's queue. One that has become a WebSocket no longer counts.
    max_connections: usize,
    /// How long a client may take over the handshake or a request's headers, and may leave an answer unread.
    client_timeout: Duration,
    /// How long a client may take to send a request's body.
    body_timeout: Duration,
}

impl Caller {
    pub fn of(request: &Parts) -> Result<&Self, Error> {
        request.extensions.get().ok_or_else(|| Error::internal("A request has no caller"))
    }
}

impl Listener {
    /// Accepts connections until the server begins to stop.
    pub async fn serve(self, socket: TcpListener, shutdown: Shutdown) {
        let permits = Arc::new(Semaphore::new(self.max_connections));
        let listener = Arc::new(self);
        let accept = async || {
            let permit = permits.clone().acquire_owned().await;
            (permit, socket.accept().await)
        };
        while let Some((permit, accepted)) = shutdown.requested.run_until_cancelled(accept()).await {
            match accepted {
                Ok((stream, from)) => {
                    let listener = listener.clone();
                    let stop = shutdown.requested.clone();
                    shutdown.tasks.spawn(async move {
                        let _permit = permit;
                        listener.serve_connection(stream, from.ip().to_canonical(), stop).await;
                    });
                }
                Err(error) => {
                    tracing::warn!("Cannot accept a connection: {error}");
                    tokio::time::sleep(ACCEPT_RETRY_INTERVAL).await;
                }
            }
        }
    }

    async fn serve_connection(&self, stream: TcpStream, address: IpAddr, stop: CancellationToken) {
        stream.set_nodelay(true).ok();
        // With this option, the kernel closes the connection of a client that stops reading.
        let timeout_ms = self.client_timeout.as_millis().try_into().unwrap_or(u32::MAX);
        rustix::net::sockopt::set_tcp_user_timeout(&stream, timeout_ms).ok();
        let Some(tls) = &self.tls else {
            return self.serve_requests(stream, Caller { address, certificate: None }, stop).await;
        };
        let stream = match stop.run_until_cancelled(timeout(self.client_timeout, tls.accept(stream))).await {
            Some(Ok(Ok(stream))) => stream,
            Some(Ok(Err(error))) => return tracing::debug!(from = %address, "A TLS handshake failed: {error}"),
            // The server is stopping, or the client took too long.
            None | Some(Err(_)) => return,
        };
        let (_, tls_state) = stream.get_ref();
        let der = tls_state.peer_certificates().and_then(<[_]>::first);
        let certificate = der.and_then(|der| Peer::from_der(der));
        if let Some((hook, der)) = self.on_certificate.as_ref().zip(der) {
            hook(der.clone().into_owned()).await;
        }
        self.serve_requests(stream, Caller { address, certificate }, stop).await;
    }

    async fn serve_requests(
        &self,
        stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
        caller: Caller,
        stop: CancellationToken,
    ) {
        let router = self.router.clone();
        let body_timeout = self.body_timeout;
        let service = hyper::service::service_fn(move |mut request: hyper::Request<_>| {
            let path = loggable_path(request.uri().path());
            let span = tracing::info_span!(parent: None, "request", method = request.method().as_str(), path);
            request.extensions_mut().insert(caller.clone());
            let request = request.map(|body| with_timeout(Body::new(body), body_timeout));
            router.clone().oneshot(request).instrument(span)
        });
        let mut builder = hyper::server::conn::http1::Builder::new();
        builder.timer(TokioTimer::new()).header_read_timeout(self.client_timeout).max_buf_size(MAX_HEAD_BYTES);
        let mut connection = std::pin::pin!(builder.serve_connection(TokioIo::new(stream), service).with_upgrades());
        if stop.run_until_cancelled(connection.as_mut()).await.is_none() {
            connection.as_mut().graceful_shutdown();
            connection.await.ok();
        }
    }
}

/// The part of a request's path that may go into the log.
///
/// Our own secrets travel only in headers, query strings and bodies, none of which is logged. But a PuppetDB query's
/// path can end in a fact's value or a resource's title, which may be a secret, so such a path is cut after its entity.
fn loggable_path(path: &str) -> &str {
    let query_root = fleet::PUPPETDB_QUERY_PATH;
    let end = match path.strip_prefix(query_root).and_then(|rest| rest.match_indices('/').nth(1)) {
        Some((entity_end, _)) => query_root.len() + entity_end,
        None => path.len(),
    };
    &path[..path.floor_char_boundary(end.min(MAX_LOGGED_PATH_BYTES))]
}

/// Makes a body fail if it has not all arrived within `limit`.
fn with_timeout(body: Body, limit: Duration) -> Body {
    if body.is_end_stream() {
        return body;
    }
    let deadline = Instant::now() + limit;
    Body::from_stream(futures_util::stream::try_unfold(body.into_data_stream(), move |mut chunks| async move {
        let too_slow = |_| axum::Error::new(format!("it took over {} s to arrive", limit.as_secs()));
        let chunk = timeout_at(deadline, chunks.next()).await.map_err(too_slow)?.transpose()?;
        Ok::<_, axum::Error>(chunk.map(|chunk| (chunk, chunks)))
    }))
}

#[cfg(test)]
mod tests {
    use super::{MAX_LOGGED_PATH_BYTES, loggable_path};

    #[test]
    fn a_logged_path_has_no_fact_value_and_a_bounded_length() {
        assert_eq!(loggable_path("/pdb/query/v4/facts/db_password/hunter2"), "/pdb/query/v4/facts");
        assert_eq!(loggable_path("/pdb/query/v4/nodes"), "/pdb/query/v4/nodes");
        assert_eq!(loggable_path("/api/v1/nodes/web1/runs"), "/api/v1/nodes/web1/runs");
        assert_eq!(loggable_path(&"/a".repeat(1000)).len(), MAX_LOGGED_PATH_BYTES);
    }
}
