//! The routes of Puppet's CA that anyone may use.

use std::time::Duration;

use axum::body::Bytes;
use axum::extract::rejection::BytesRejection;
use axum::extract::{DefaultBodyLimit, Path, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, put};
use axum::{Extension, Router};
use chrono::DateTime;
use thenward_pki::{MAX_REQUEST_BYTES, RequestError};
use thenward_services::Error;

use super::{Fleet, Refusal};
use crate::listener::Caller;
use crate::operator::ApiError;

const LONGEST_WAIT: Duration = Duration::from_secs(60);

pub fn router() -> Router<Fleet> {
    Router::new()
        .route("/certificate/{name}", get(find_certificate))
        .route("/certificate_request/{name}", put(submit_request))
        .route("/certificate_revocation_list/ca", get(find_revocation_list))
        .layer(DefaultBodyLimit::max(MAX_REQUEST_BYTES))
}

/// With `Prefer: wait=SECONDS`, answers the moment that the request is signed.
async fn find_certificate(
    State(fleet): State<Fleet>,
    Path(name): Path<String>,
    headers: HeaderMap,
) -> Result<String, Refusal> {
    if name == "ca" {
        return Ok(fleet.services.ca_certificate().to_owned());
    }
    let seconds = headers.get("prefer").and_then(|value| value.to_str().ok()?.strip_prefix("wait=")?.parse().ok());
    let waiting = fleet.services.signed_certificate(&name, Duration::from_secs(seconds.unwrap_or(0)).min(LONGEST_WAIT));
    let answer = fleet.lifetime.ending.run_until_cancelled(waiting).await;
    Ok(answer.ok_or_else(|| ApiError::new(StatusCode::SERVICE_UNAVAILABLE, "The server is stopping"))??)
}

async fn submit_request(
    State(fleet): State<Fleet>,
    Extension(caller): Extension<Caller>,
    Path(name): Path<String>,
    body: Result<Bytes, BytesRejection>,
) -> Result<(), Refusal> {
    let pem = body.map_err(|rejection| ApiError::new(rejection.status(), RequestError::TooLarge.to_string()))?;
    match fleet.services.submit_request(caller.address, &name, &pem).await {
        // Puppet's agent expects 400 when its name is taken, and then goes on to fetch the certificate.
        Err(Error::Conflict(why)) => Err(Error::Invalid(why).into()),
        other => Ok(other?),
    }
}

async fn find_revocation_list(State(fleet): State<Fleet>, headers: HeaderMap) -> Result<Response, Refusal> {
    let (pem, changed_at) = fleet.services.revocation_list().await?;
    let since = headers
        .get(header::IF_MODIFIED_SINCE)
        .and_then(|value| DateTime::parse_from_rfc2822(value.to_str().ok()?).ok());
    if since.is_some_and(|since| changed_at <= since) {
        return Ok(StatusCode::NOT_MODIFIED.into_response());
    }
    Ok(([(header::LAST_MODIFIED, changed_at.format("%a, %d %b %Y %H:%M:%S GMT").to_string())], pem).into_response())
}
