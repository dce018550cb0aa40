//! Why a page or an action did not do what was asked.

use maud::{Markup, Render, html};
use serde::Serialize;
use thenward_model::core::own_secret;
use thenward_model::executions::workflow::Problem;
use thenward_services::Error;

pub type Result<T> = std::result::Result<T, Failure>;

/// A refusal or an error, worded for the user.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Failure {
    /// The HTTP status code.
    pub status: u16,
    pub message: String,
    pub problems: Vec<Problem>,
    /// The address that shows what the refused action would apply to now, if that is not the form's own.
    #[serde(skip)]
    pub location: Option<String>,
}

impl Failure {
    pub fn new(status: u16, message: impl Into<String>) -> Self {
        let message = own_secret::mask(&message.into()).into_owned();
        Self { status, message, problems: Vec::new(), location: None }
    }

    /// What was typed cannot be used.
    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(400, message)
    }

    pub fn not_found(message: impl Into<String>) -> Self {
        Self::new(404, message)
    }

    /// What was on screen has changed since.
    pub fn conflict(message: impl Into<String>) -> Self {
        Self::new(409, message)
    }

    pub fn signed_out() -> Self {
        Self::new(401, "You are signed out")
    }

    /// Makes the page move to `location` before it shows the failure.
    pub fn shown_at(self, location: String) -> Self {
        Self { location: Some(location), ..self }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        error.log();
        let failure = Self::new(status_of(&error), error.to_string());
        match error {
            Error::Problems(problems) => Self { problems, ..failure },
            _ => failure,
        }
    }
}

/// Returns the HTTP status code for a use case's error.
pub fn status_of(error: &Error) -> u16 {
    match error {
        Error::Invalid(_) => 400,
        Error::Unauthenticated(_) => 401,
        Error::Forbidden(_) => 403,
        Error::NotFound(_) => 404,
        Error::Conflict(_) => 409,
        Error::Outdated(_) => 412,
        Error::Problems(_) => 422,
        Error::TooMany(_) => 429,
        Error::Upstream(_) => 502,
        Error::Draining | Error::Busy(_) => 503,
        Error::Store(_) if error.is_transient() => 503,
        Error::Store(_) | Error::Internal(_) => 500,
    }
}

impl Render for Failure {
    fn render(&self) -> Markup {
        html! {
            div.notice.bad role="alert" {
                div {
                    (self.message)
                    @if !self.problems.is_empty() {
                        ul { @for problem in &self.problems { li { "Line " (problem.line) ": " (problem) } } }
                    }
                }
            }
        }
    }
}
