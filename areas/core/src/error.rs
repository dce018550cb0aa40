//! Why a use case did not happen. Messages are for the person who asked.

use thenward_model::core::name::InvalidName;
use thenward_model::core::own_secret;
use thenward_model::core::text::{count, shorten, without_os_codes};
use thenward_model::executions::workflow::Problem;
use thenward_model::fleet::selector::SelectorError;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Unauthenticated(&'static str),
    #[error("{}", own_secret::mask(.0))]
    Forbidden(String),
    #[error("{}", readable(.0))]
    NotFound(String),
    #[error("{}", readable(.0))]
    Conflict(String),
    /// The record is not the one that the caller read.
    #[error("{0}")]
    Outdated(String),
    #[error("{}", readable(.0))]
    Invalid(String),
    #[error("The workflow has {}", count(.0.len(), "problem"))]
    Problems(Vec<Problem>),
    #[error("{0}")]
    TooMany(String),
    /// A long read was turned away or stopped, so that the server could go on with its other work.
    #[error("{0}")]
    Busy(String),
    /// Another system did not answer as it should.
    #[error("{}", readable(.0))]
    Upstream(String),
    #[error("This server is being drained. Use another server")]
    Draining,
    /// A query failed. The cause goes to the log, and not to the caller.
    #[error("{}", describe_store_error(.0))]
    Store(#[from] thenward_store::Error),
    #[error("Something went wrong on the server; its log has the cause")]
    Internal(#[source] Box<dyn std::error::Error + Send + Sync>),
}

impl Error {
    pub fn no_such(what: &str, name: impl ToString) -> Self {
        Self::NotFound(format!("There is no {what} “{}”", shorten(&name.to_string(), 253)))
    }

    pub fn bad_cursor() -> Self {
        Self::Invalid("“cursor” must be the “next” of an earlier page".into())
    }

    pub fn internal(cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        Self::Internal(cause.into())
    }

    /// Whether the same request may succeed later, because only the database was unavailable or the server busy.
    pub fn is_transient(&self) -> bool {
        matches!(self, Self::Busy(_)) || matches!(self, Self::Store(error) if error.is_transient())
    }

    /// Whether the server is at fault, and the same request would fail again: a row is damaged, or the code is wrong.
    pub fn is_permanent_fault(&self) -> bool {
        matches!(self, Self::Store(_) | Self::Internal(_)) && !self.is_transient()
    }

    /// The cause of an error that is the server's fault, or else the message.
    pub fn cause(&self) -> String {
        std::error::Error::source(self).map_or_else(|| self.to_string(), ToString::to_string)
    }

    /// Logs any error, for work that has no caller to tell.
    pub fn log_always(&self) {
        match self {
            Self::Store(_) | Self::Internal(_) => self.log(),
            other => tracing::error!("{other}"),
        }
    }

    /// Logs the cause of an error that is the server's fault.
    pub fn log(&self) {
        // The heartbeat logs these once, so that an outage does not flood the log.
        let is_logged_elsewhere =
            matches!(self, Self::Store(thenward_store::Error::Unreachable | thenward_store::Error::OffDuty));
        if let Some(cause) = std::error::Error::source(self).filter(|_| !is_logged_elsewhere) {
            tracing::error!("{cause}");
        }
    }
}

/// A message may quote the caller or another system, so it loses the system's error numbers and our own secrets.
fn readable(message: &str) -> String {
    without_os_codes(&own_secret::mask(message))
}

fn describe_store_error(error: &thenward_store::Error) -> &'static str {
    if error.is_disk_full() {
        "The database's disk is full, so nothing was stored. The server recovers by itself once there is free space"
    } else if error.is_transient() {
        "The database is not available. Try again shortly"
    } else {
        "A stored record cannot be read or changed, and trying again will not help. The server's log has the cause"
    }
}

impl From<InvalidName> for Error {
    fn from(error: InvalidName) -> Self {
        Self::Invalid(error.to_string())
    }
}

impl From<thenward_wire::Malformed> for Error {
    fn from(error: thenward_wire::Malformed) -> Self {
        Self::Invalid(error.0)
    }
}

impl From<thenward_query::Refused> for Error {
    fn from(error: thenward_query::Refused) -> Self {
        Self::Invalid(error.0)
    }
}

impl From<SelectorError> for Error {
    fn from(error: SelectorError) -> Self {
        Self::Invalid(format!("In the selector: {error}"))
    }
}

impl From<thenward_engine::Refusal> for Error {
    fn from(refusal: thenward_engine::Refusal) -> Self {
        Self::Conflict(refusal.to_string())
    }
}

impl From<thenward_model::yaml::InvalidYaml> for Error {
    fn from(error: thenward_model::yaml::InvalidYaml) -> Self {
        Self::Invalid(error.to_string())
    }
}
