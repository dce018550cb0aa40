//! Errors as RFC 9457 problem documents.

use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use thenward_model::core::own_secret;
use thenward_model::executions::workflow::Problem;
use thenward_services::Error;
use tower_sessions::{session, session_store};

use crate::listeners::operator::MAX_BODY_BYTES;
use crate::listeners::operator::pages::status_code;
use crate::listeners::refusals::Denial;

/// The header that tells a client to try again in a few seconds.
pub const RETRY_SOON: (header::HeaderName, &str) = (header::RETRY_AFTER, "5");

/// Why a request failed, on either listener.
#[derive(Debug)]
pub struct ApiError {
    pub status: StatusCode,
    pub detail: String,
    pub problems: Vec<Problem>,
}

#[derive(serde::Serialize, utoipa::ToSchema)]
pub struct ProblemDocument {
    #[serde(rename = "type")]
    kind: &'static str,
    title: &'static str,
    status: u16,
    detail: String,
    /// Every problem in a workflow file.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    problems: Vec<Problem>,
}

impl ApiError {
    pub fn new(status: StatusCode, detail: impl Into<String>) -> Self {
        Self { status, detail: own_secret::mask(&detail.into()).into_owned(), problems: Vec::new() }
    }

    pub fn too_large() -> Self {
        Self::new(
            StatusCode::PAYLOAD_TOO_LARGE,
            format!("A request's body may be at most {} MiB", MAX_BODY_BYTES >> 20),
        )
    }
}

impl From<Error> for ApiError {
    fn from(error: Error) -> Self {
        error.log();
        let status = status_code(thenward_app::status_of(&error));
        let detail = error.to_string();
        let problems = if let Error::Problems(problems) = error { problems } else { Vec::new() };
        Self { status, detail, problems }
    }
}

impl From<thenward_wire::Malformed> for ApiError {
    fn from(error: thenward_wire::Malformed) -> Self {
        Error::from(error).into()
    }
}

impl From<thenward_query::Refused> for ApiError {
    fn from(error: thenward_query::Refused) -> Self {
        Error::from(error).into()
    }
}

impl From<session::Error> for ApiError {
    fn from(error: session::Error) -> Self {
        // Our session store gives `Backend` for the transient errors alone.
        if !matches!(error, session::Error::Store(session_store::Error::Backend(_))) {
            return Error::internal(error.to_string()).into();
        }
        tracing::error!("{error}");
        Self::new(StatusCode::SERVICE_UNAVAILABLE, "The database is not available. Try again shortly")
    }
}

impl From<ApiError> for ProblemDocument {
    fn from(ApiError { status, detail, problems }: ApiError) -> Self {
        let title = status.canonical_reason().unwrap_or_default();
        Self { kind: "about:blank", title, status: status.as_u16(), detail, problems }
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let status = self.status;
        let denial = Denial::new(status, &self.detail);
        let document = axum::Json(ProblemDocument::from(self));
        let mut response = (status, [(header::CONTENT_TYPE, "application/problem+json")], document).into_response();
        let hint = match status {
            StatusCode::UNAUTHORIZED => Some((header::WWW_AUTHENTICATE, "Bearer")),
            StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => Some(RETRY_SOON),
            _ => None,
        };
        response.headers_mut().extend(hint.map(|(name, value)| (name, HeaderValue::from_static(value))));
        denial.attach_to(response)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_transient_store_error_asks_the_client_to_retry() {
        let answer = |error: thenward_store::Error| ApiError::from(Error::from(error)).into_response();

        let transient = answer(thenward_store::Error::Unreachable);
        assert_eq!(transient.status(), StatusCode::SERVICE_UNAVAILABLE);
        assert!(transient.headers().contains_key(header::RETRY_AFTER));

        let permanent = answer(thenward_store::Error::Unreadable { column: "state".into(), cause: "unknown".into() });
        assert_eq!(permanent.status(), StatusCode::INTERNAL_SERVER_ERROR);
        assert!(!permanent.headers().contains_key(header::RETRY_AFTER));
    }
}
