//! Puppet's CA, as agents use it.

mod status;

use std::collections::BTreeMap;
use std::time::Duration;

use axum::body::Bytes;
use axum::extract::rejection::BytesRejection;
use axum::extract::{DefaultBodyLimit, Path, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Extension, Json, Router};
use chrono::{DateTime, SubsecRound, TimeDelta};
use serde_json::{Value, json};
use thenward_model::ca::expiry::ExpiryKind;
use thenward_pki::{MAX_REQUEST_BYTES, RequestError};
use thenward_services::{Actor, Error, Sender};
use thenward_wire::puppet_ca::write_time;

use super::{Fleet, Refusal};
use crate::listener::Caller;
use crate::operator::ApiError;

const LONGEST_WAIT: Duration = Duration::from_secs(60);

pub fn router() -> Router<Fleet> {
    Router::new()
        .route("/certificate/{name}", get(find_certificate))
        .route("/certificate_request/{name}", get(find_request).put(submit_request).delete(status::delete_request))
        .route("/certificate_renewal", post(renew))
        .route("/certificate_revocation_list/{ca}", get(find_revocation_lists))
        .route("/expirations", get(find_expirations))
        .layer(DefaultBodyLimit::max(MAX_REQUEST_BYTES))
        .merge(status::router())
}

/// With `Prefer: wait=SECONDS`, answers the moment that the request is signed.
async fn find_certificate(
    State(fleet): State<Fleet>,
    Path(name): Path<String>,
    headers: HeaderMap,
) -> Result<String, Refusal> {
    if name == "ca" {
        return Ok(fleet.services.authority().chain().to_owned());
    }
    let seconds = headers.get("prefer").and_then(|value| value.to_str().ok()?.strip_prefix("wait=")?.parse().ok());
    let waiting = fleet.services.signed_certificate(&name, Duration::from_secs(seconds.unwrap_or(0)).min(LONGEST_WAIT));
    let answer = fleet.lifetime.ending.run_until_cancelled(waiting).await;
    Ok(answer.ok_or_else(|| ApiError::new(StatusCode::SERVICE_UNAVAILABLE, "The server is stopping"))??)
}

async fn find_request(
    State(fleet): State<Fleet>,
    Extension(caller): Extension<Caller>,
    Path(name): Path<String>,
) -> Result<String, Refusal> {
    let actor = match &caller.certificate {
        Some(peer) => fleet.services.actor_of_peer(Some(peer), caller.address).await?,
        None => Actor::Nobody,
    };
    Ok(String::from_utf8_lossy(&fleet.services.waiting_request(&actor, &name).await?).into_owned())
}

async fn submit_request(
    State(fleet): State<Fleet>,
    Extension(caller): Extension<Caller>,
    Path(name): Path<String>,
    body: Result<Bytes, BytesRejection>,
) -> Result<(), Refusal> {
    let pem = body.map_err(|rejection| ApiError::new(rejection.status(), RequestError::TooLarge.to_string()))?;
    let sender = Sender { address: caller.address, certificate: caller.certificate.as_ref() };
    match fleet.services.submit_request(sender, &name, &pem).await {
        // Puppet's agent expects 400 when its name is taken, and then goes on to fetch the certificate.
        Err(Error::Conflict(why)) => Err(Error::Invalid(why).into()),
        other => Ok(other?),
    }
}

async fn renew(State(fleet): State<Fleet>, Extension(caller): Extension<Caller>) -> Result<String, Refusal> {
    Ok(fleet.services.renew_certificate(caller.certificate.as_ref()).await?)
}

async fn find_revocation_lists(State(fleet): State<Fleet>, headers: HeaderMap) -> Result<Response, Refusal> {
    let (pem, changed_at) = fleet.services.revocation_lists().await?;
    let since = headers
        .get(header::IF_MODIFIED_SINCE)
        .and_then(|value| DateTime::parse_from_rfc2822(value.to_str().ok()?).ok());
    if since.is_some_and(|since| changed_at < since) {
        return Ok(StatusCode::NOT_MODIFIED.into_response());
    }
    // The header has whole seconds, and until this one is over the list may change again within it.
    let modified = (changed_at + TimeDelta::seconds(1)).min(thenward_store::now()).trunc_subsecs(0);
    Ok(([(header::LAST_MODIFIED, modified.format("%a, %d %b %Y %H:%M:%S GMT").to_string())], pem.to_string())
        .into_response())
}

/// It says nothing that the chain and the CRLs, which anyone may fetch, do not.
async fn find_expirations(State(fleet): State<Fleet>) -> Result<Json<Value>, Refusal> {
    let deadlines = fleet.services.deadlines().await?;
    let [authorities, lists] = [ExpiryKind::Ca, ExpiryKind::Crl].map(|kind| {
        let dated = deadlines.iter().filter(|deadline| deadline.kind == kind);
        dated.map(|deadline| (&deadline.name, deadline.at.map(write_time))).collect::<BTreeMap<_, _>>()
    });
    Ok(Json(json!({ "ca-certs": authorities, "crls": lists })))
}
