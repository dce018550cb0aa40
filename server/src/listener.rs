//! Accepts connections, with or without TLS, and tells each request who sent it.

use std::net::IpAddr;
use std::time::Duration;

use axum::Router;
use hyper_util::rt::{TokioIo, TokioTimer};
use thenward_pki::Peer;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tower::ServiceExt;

/// For the handshake, and again for each request's headers.
const TIME_TO_SPEAK: Duration = Duration::from_secs(30);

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

pub async fn accept(listener: TcpListener, tls: Option<TlsAcceptor>, router: Router, lifetime: Lifetime) {
    while let Some(accepted) = lifetime.ending.run_until_cancelled(listener.accept()).await {
        match accepted {
            Ok((stream, from)) => {
                let caller = Caller { address: from.ip().to_canonical(), certificate: None };
                lifetime.tasks.spawn(greet(stream, caller, tls.clone(), router.clone(), lifetime.ending.clone()));
            }
            Err(error) => {
                tracing::warn!("Cannot accept a connection: {error}");
                tokio::time::sleep(Duration::from_millis(250)).await;
            }
        }
    }
}

async fn greet(
    stream: TcpStream,
    mut caller: Caller,
    tls: Option<TlsAcceptor>,
    router: Router,
    ending: CancellationToken,
) {
    stream.set_nodelay(true).ok();
    let Some(tls) = tls else { return converse(stream, caller, router, ending).await };
    match ending.run_until_cancelled(tokio::time::timeout(TIME_TO_SPEAK, tls.accept(stream))).await {
        Some(Ok(Ok(stream))) => {
            let chain = stream.get_ref().1.peer_certificates();
            caller.certificate = chain.and_then(|chain| Peer::from_der(chain.first()?));
            converse(stream, caller, router, ending).await;
        }
        Some(Ok(Err(error))) => tracing::debug!(from = %caller.address, "A TLS handshake failed: {error}"),
        _ => {}
    }
}

async fn converse(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    caller: Caller,
    router: Router,
    ending: CancellationToken,
) {
    let service = hyper::service::service_fn(move |mut request: hyper::Request<_>| {
        request.extensions_mut().insert(caller.clone());
        router.clone().oneshot(request)
    });
    let mut builder = hyper::server::conn::http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(TIME_TO_SPEAK);
    let mut connection = std::pin::pin!(builder.serve_connection(TokioIo::new(stream), service).with_upgrades());
    if ending.run_until_cancelled(connection.as_mut()).await.is_none() {
        connection.as_mut().graceful_shutdown();
        connection.await.ok();
    }
}
