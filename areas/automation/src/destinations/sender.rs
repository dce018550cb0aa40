//! The boundary between this crate and the server's HTTP client.

use std::sync::Arc;
use std::time::Duration;

use thenward_core::{Error, Result};
use thenward_model::executions::workflow::HttpMethod;
use tokio::sync::Notify;

/// Sends HTTP requests to destinations.
#[async_trait::async_trait]
pub trait HttpSender: Send + Sync {
    /// Gives the part of a URL that may be shown, or says why the URL cannot be a destination.
    fn origin(&self, url: &str) -> Result<String, String>;

    async fn send(&self, request: HttpRequest) -> HttpOutcome;
}

/// One attempt at a delivery.
pub struct HttpRequest {
    pub url: String,
    /// The path is appended to the URL's own path, and may not lead out of it.
    pub path: String,
    pub method: HttpMethod,
    pub headers: Vec<(&'static str, String)>,
    pub body: Option<String>,
    pub timeout: Duration,
}

/// How an attempt ended. It never has the response's body, which would let an operator read what the server can reach.
#[derive(Clone)]
pub enum HttpOutcome {
    /// The destination answered, with any status.
    Answered { status: u16, retry_after: Option<Duration> },
    /// No answer came, for this reason. A later attempt may succeed.
    Unreached(String),
    /// The request was not sent, for this reason, and never would be.
    Refused(String),
}

/// The sender, and the signal that a delivery has been queued for it.
pub(crate) struct Outbox {
    sender: Option<Arc<dyn HttpSender>>,
    queued: Notify,
}

impl Outbox {
    pub fn new(sender: Option<Box<dyn HttpSender>>) -> Arc<Self> {
        Arc::new(Self { sender: sender.map(Arc::from), queued: Notify::new() })
    }

    pub fn sender(&self) -> Result<Arc<dyn HttpSender>> {
        self.sender.clone().ok_or_else(|| Error::internal("Only a server delivers"))
    }

    /// Wakes this server's delivery task, because there may be something new to deliver.
    pub fn notify(&self) {
        self.queued.notify_one();
    }

    pub async fn notified(&self) {
        self.queued.notified().await;
    }
}
