//! An HTTP server that keeps what it is sent.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use axum::http::{HeaderMap, Method, StatusCode, Uri};

use super::until;

/// One recorded request.
#[derive(Debug, Clone)]
pub struct Received {
    /// The method and URI, such as `POST /hook`.
    pub line: String,
    pub headers: HeaderMap,
    pub body: String,
}

/// An HTTP server that records every request, for webhooks and HTTP steps to call.
pub struct Receiver {
    pub url: String,
    received: Arc<Mutex<Vec<Received>>>,
}

/// Serves `routes` on loopback until the test ends, and returns the port.
pub async fn serve(routes: axum::Router) -> u16 {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port();
    tokio::spawn(axum::serve(listener, routes).into_future());
    port
}

impl Receiver {
    /// Starts a receiver that answers with each of `statuses` in turn, and then with 200.
    pub async fn start(statuses: &[u16]) -> Self {
        let received = Arc::<Mutex<Vec<_>>>::default();
        let statuses = Arc::new(Mutex::new(VecDeque::from(statuses.to_vec())));
        let kept = received.clone();
        let keep = move |method: Method, uri: Uri, headers: HeaderMap, body: String| async move {
            kept.lock().unwrap().push(Received { line: format!("{method} {uri}"), headers, body });
            let status = statuses.lock().unwrap().pop_front().unwrap_or(200);
            (StatusCode::from_u16(status).unwrap(), [("location", "/elsewhere")], "only the receiver may know this")
        };
        Self { url: format!("http://127.0.0.1:{}", serve(axum::Router::new().fallback(keep)).await), received }
    }

    pub fn all(&self) -> Vec<Received> {
        self.received.lock().unwrap().clone()
    }

    pub async fn until_it_has(&self, count: usize) -> Vec<Received> {
        until(&format!("{count} requests arrive"), async || Some(self.all()).filter(|all| all.len() >= count)).await
    }
}
