//! `Failure` and `Notice`, the error and the message that server functions return.

use leptos::server_fn::codec::JsonEncoding;
use leptos::server_fn::error::{FromServerFnError, ServerFnErrorErr};
use serde::{Deserialize, Serialize};
use thenward_model::executions::workflow::Problem;

pub type Result<T> = std::result::Result<T, Failure>;

/// The reason that a server function did not do what was asked.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    /// The HTTP status code.
    pub status: u16,
    pub message: String,
    pub problems: Vec<Problem>,
}

impl Failure {
    pub fn new(status: u16, message: impl Into<String>) -> Self {
        Self { status, message: message.into(), problems: Vec::new() }
    }
}

impl FromServerFnError for Failure {
    type Encoder = JsonEncoding;

    fn from_server_fn_error(error: ServerFnErrorErr) -> Self {
        match error {
            ServerFnErrorErr::Request(_) => Self::new(503, "The server cannot be reached"),
            other => Self::new(400, other.to_string()),
        }
    }
}

/// The result of a form whose purpose is to show something, such as a new token or a preview.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Notice {
    pub notice: String,
    /// Pairs of a title, which may be empty, and text to be read or copied verbatim.
    pub listings: Vec<(String, String)>,
}

#[cfg(feature = "ssr")]
impl Notice {
    /// Creates a notice with one untitled listing, or with none if `listing` is empty.
    pub fn with(notice: impl Into<String>, listing: String) -> Self {
        Self {
            notice: notice.into(),
            listings: (!listing.is_empty()).then(|| (String::new(), listing)).into_iter().collect(),
        }
    }
}
