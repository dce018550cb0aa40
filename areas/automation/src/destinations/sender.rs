//! The boundary between this crate and the server's HTTP and SMTP clients.

use std::sync::Arc;
use std::time::Duration;

use thenward_core::{Error, Result};
use thenward_model::automation::destination::Format;
use thenward_model::executions::workflow::HttpMethod;
use tokio::sync::Notify;
use uuid::Uuid;

const MAX_ADDRESSES: usize = 50;

/// Sends HTTP requests to destinations.
#[async_trait::async_trait]
pub trait HttpSender: Send + Sync {
    /// Gives the part of a URL that may be shown, or says why the URL cannot be a destination.
    fn origin(&self, url: &str) -> Result<String, String>;

    async fn send(&self, request: HttpRequest) -> HttpOutcome;
}

/// Hands mail to the site's SMTP server.
#[async_trait::async_trait]
pub trait MailSender: Send + Sync {
    /// Says why a text is not one address, if it is not.
    fn check_address(&self, address: &str) -> Result<(), String>;

    async fn send(&self, mail: Mail) -> Result<(), MailFailure>;
}

/// One attempt at a mail.
pub struct Mail {
    /// A key that is the same for each attempt, from which the `Message-ID` is made.
    pub key: Uuid,
    pub to: Vec<String>,
    pub subject: String,
    pub text: String,
    pub timeout: Duration,
}

/// Why a mail was not sent.
#[derive(Clone)]
pub struct MailFailure {
    pub why: String,
    /// Whether a later attempt would fail in the same way.
    pub is_permanent: bool,
}

/// One attempt at an HTTP request.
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

/// The senders, and the signal that a delivery has been queued for them.
pub(crate) struct Outbox {
    /// The address at which people reach the pages, which messages link to.
    pub site: String,
    mail_sender: Option<Arc<dyn MailSender>>,
    sender: Option<Arc<dyn HttpSender>>,
    queued: Notify,
}

impl Outbox {
    pub fn new(
        site: String,
        sender: Option<Box<dyn HttpSender>>,
        mail_sender: Option<Box<dyn MailSender>>,
    ) -> Arc<Self> {
        let mail_sender = mail_sender.map(Arc::from);
        Arc::new(Self { site, mail_sender, sender: sender.map(Arc::from), queued: Notify::new() })
    }

    pub fn mail_sender(&self) -> Result<&dyn MailSender, String> {
        self.mail_sender.as_deref().ok_or_else(|| "Mail needs an SMTP server, under [mail] in the config file".into())
    }

    /// Gives the part of a destination's URL that may be shown, or says why the URL does not suit its format.
    pub fn origin(&self, url: &str, format: Format) -> Result<String> {
        match (format, mail_addresses(url)) {
            (Format::Mail, Some(addresses)) if (1..=MAX_ADDRESSES).contains(&addresses.len()) => {
                let sender = self.mail_sender().map_err(Error::Invalid)?;
                addresses.iter().try_for_each(|address| sender.check_address(address)).map_err(Error::Invalid)?;
                Ok(format!("mailto:{}", addresses.join(",")))
            }
            (Format::Mail, _) => Err(Error::Invalid(format!(
                "For mail, write “url” as mailto: and up to {MAX_ADDRESSES} addresses with commas between them"
            ))),
            (_, Some(_)) => Err(Error::Invalid("A mailto: URL needs the format “mail”".into())),
            (_, None) => self.sender()?.origin(url).map_err(Error::Invalid),
        }
    }

    pub fn sender(&self) -> Result<Arc<dyn HttpSender>> {
        self.sender.clone().ok_or_else(|| Error::internal("Only a running server can send deliveries"))
    }

    /// Wakes this server's delivery task, because there may be something new to deliver.
    pub fn notify(&self) {
        self.queued.notify_one();
    }

    pub async fn notified(&self) {
        self.queued.notified().await;
    }
}

/// The addresses in a `mailto:` URL. The answer is `None` for any other URL.
pub(super) fn mail_addresses(url: &str) -> Option<Vec<String>> {
    let addresses = url.strip_prefix("mailto:")?.split(',').map(str::trim);
    Some(addresses.filter(|address| !address.is_empty()).map(str::to_owned).collect())
}
