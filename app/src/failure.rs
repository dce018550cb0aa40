//! What a server function says when it does not do what was asked.

use leptos::server_fn::codec::JsonEncoding;
use leptos::server_fn::error::{FromServerFnError, ServerFnErrorErr};
use serde::{Deserialize, Serialize};
use thenward_model::executions::workflow::Problem;

pub type Result<T> = std::result::Result<T, Failure>;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    /// As HTTP would have it.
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

/// What a form's server function says when the answer itself is what was asked for.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Notice {
    pub notice: String,
    /// To be read or copied as they are, each under its title if it has one.
    pub listings: Vec<(String, String)>,
}

#[cfg(feature = "ssr")]
impl Notice {
    /// With one listing, unless that is empty.
    pub fn with(notice: impl Into<String>, listing: String) -> Self {
        Self {
            notice: notice.into(),
            listings: (!listing.is_empty()).then(|| (String::new(), listing)).into_iter().collect(),
        }
    }
}
