//! Accepts connections, with or without TLS, holds them to their limits, and tells each request who sent it.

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
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout_at};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tower::ServiceExt;

pub const PATIENCE: Duration = Duration::from_secs(30);
const MAX_HEAD_BYTES: usize = 256 << 10;

/// What a graceful stop announces, and what it waits for.
#[derive(Clone, Default)]
pub struct Lifetime {
    pub ending: CancellationToken,
    pub tasks: TaskTracker,
}

/// An extension of every request.
#[derive(Clone)]
pub struct Caller {
    pub address: IpAddr,
    pub certificate: Option<Peer>,
}

/// Sees each client certificate before its connection's first request.
pub type Greeter = Box<dyn Fn(CertificateDer<'static>) -> BoxFuture<'static, ()> + Send + Sync>;

pub struct Door {
    pub router: Router,
    pub tls: Option<TlsAcceptor>,
    pub greeter: Option<Greeter>,
    /// Further ones wait in the kernel's queue. One that has become a WebSocket no longer counts.
    pub max_connections: usize,
    /// For the handshake, for each request's headers, and for leaving an answer unread.
    pub patience: Duration,
    pub time_for_body: Duration,
}

impl Caller {
    pub fn of(request: &Parts) -> Result<&Self, thenward_services::Error> {
        request.extensions.get().ok_or_else(|| thenward_services::Error::Internal("A request has no caller".into()))
    }
}

impl Door {
    pub async fn accept(self, listener: TcpListener, lifetime: Lifetime) {
        let room = Arc::new(Semaphore::new(self.max_connections));
        let door = Arc::new(self);
        let next = async || (room.clone().acquire_owned().await, listener.accept().await);
        while let Some((place, accepted)) = lifetime.ending.run_until_cancelled(next()).await {
            match accepted {
                Ok((stream, from)) => {
                    let door = door.clone();
                    let ending = lifetime.ending.clone();
                    let caller = Caller { address: from.ip().to_canonical(), certificate: None };
                    lifetime.tasks.spawn(async move { (door.greet(stream, caller, ending).await, place).0 });
                }
                Err(error) => {
                    tracing::warn!("Cannot accept a connection: {error}");
                    tokio::time::sleep(Duration::from_millis(250)).await;
                }
            }
        }
    }

    async fn greet(&self, stream: TcpStream, mut caller: Caller, ending: CancellationToken) {
        stream.set_nodelay(true).ok();
        // The kernel then hangs up on a client that stops reading.
        let patience = self.patience.as_millis().try_into().unwrap_or(u32::MAX);
        rustix::net::sockopt::set_tcp_user_timeout(&stream, patience).ok();
        let Some(tls) = &self.tls else { return self.converse(stream, caller, ending).await };
        match ending.run_until_cancelled(tokio::time::timeout(self.patience, tls.accept(stream))).await {
            Some(Ok(Ok(stream))) => {
                let shown = stream.get_ref().1.peer_certificates().and_then(<[_]>::first);
                caller.certificate = shown.and_then(|der| Peer::from_der(der));
                if let Some((greeter, der)) = self.greeter.as_ref().zip(shown) {
                    greeter(der.clone().into_owned()).await;
                }
                self.converse(stream, caller, ending).await;
            }
            Some(Ok(Err(error))) => tracing::debug!(from = %caller.address, "A TLS handshake failed: {error}"),
            _ => {}
        }
    }

    async fn converse(
        &self,
        stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
        caller: Caller,
        ending: CancellationToken,
    ) {
        let router = self.router.clone();
        let time_for_body = self.time_for_body;
        let service = hyper::service::service_fn(move |mut request: hyper::Request<_>| {
            request.extensions_mut().insert(caller.clone());
            router.clone().oneshot(request.map(|body| within(time_for_body, Body::new(body))))
        });
        let mut builder = hyper::server::conn::http1::Builder::new();
        builder.timer(TokioTimer::new()).header_read_timeout(self.patience).max_buf_size(MAX_HEAD_BYTES);
        let mut connection = std::pin::pin!(builder.serve_connection(TokioIo::new(stream), service).with_upgrades());
        if ending.run_until_cancelled(connection.as_mut()).await.is_none() {
            connection.as_mut().graceful_shutdown();
            connection.await.ok();
        }
    }
}

/// The same body, which fails if it has not all come in time.
fn within(time: Duration, body: Body) -> Body {
    if body.is_end_stream() {
        return body;
    }
    let deadline = Instant::now() + time;
    Body::from_stream(futures_util::stream::try_unfold(body.into_data_stream(), move |mut chunks| async move {
        let late = |_| axum::Error::new(format!("it took over {} s to arrive", time.as_secs()));
        let chunk = timeout_at(deadline, chunks.next()).await.map_err(late)?.transpose()?;
        Ok::<_, axum::Error>(chunk.map(|chunk| (chunk, chunks)))
    }))
}
