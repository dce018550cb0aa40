//! The routes of Puppet's CA that agents use.

mod status;

use std::collections::BTreeMap;
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::extract::rejection::BytesRejection;
use axum::extract::{DefaultBodyLimit, Path, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post, put};
use axum::{Extension, Json, Router};
use chrono::{DateTime, SubsecRound, TimeDelta};
use serde_json::{Value, json};
use thenward_model::ca::expiry::ExpiryKind;
use thenward_pki::{MAX_REQUEST_BYTES, RequestError};
use thenward_services::{Actor, Error, Sender};
use thenward_wire::puppet_ca::write_time;

use super::agents::MAX_CRL_BYTES;
use super::{FleetRouter, FleetState, PeerActor, TextError};
use crate::listeners::Caller;
use crate::listeners::operator::ApiError;

const MAX_WAIT_FOR_SIGNING: Duration = Duration::from_secs(60);

pub fn router() -> FleetRouter {
    Router::new()
        .route("/certificate/{name}", get(find_certificate))
        .route("/certificate_request/{name}", get(find_request).put(submit_request).delete(status::delete_request))
        .route("/certificate_renewal", post(renew))
        .route("/certificate_revocation_list/{ca}", get(find_revocation_lists))
        .route("/certificate_revocation_list", put(update_parent_crls))
        .route("/expirations", get(find_expirations))
        .layer(DefaultBodyLimit::max(MAX_REQUEST_BYTES))
        .merge(status::router())
}

/// Gives a certificate. With `Prefer: wait=SECONDS`, it waits, and answers as soon as the request is signed.
async fn find_certificate(
    State(fleet): FleetState,
    Path(name): Path<String>,
    headers: HeaderMap,
) -> Result<String, TextError> {
    if name == "ca" {
        return Ok(fleet.services.clients.chain());
    }
    let seconds = headers.get("prefer").and_then(|value| value.to_str().ok()?.strip_prefix("wait=")?.parse().ok());
    let wait = Duration::from_secs(seconds.unwrap_or(0)).min(MAX_WAIT_FOR_SIGNING);
    let signing = fleet.services.clients.signed_certificate(&name, wait);
    match fleet.shutdown.requested.run_until_cancelled(signing).await {
        Some(certificate) => Ok(certificate?),
        None => Err(ApiError::new(StatusCode::SERVICE_UNAVAILABLE, "The server is stopping").into()),
    }
}

async fn find_request(
    State(fleet): FleetState,
    Extension(caller): Extension<Caller>,
    Path(name): Path<String>,
) -> Result<String, TextError> {
    let actor = match &caller.certificate {
        Some(peer) => fleet.services.clients.actor_of_peer(Some(peer), caller.address).await?,
        None => Actor::Nobody,
    };
    let pem = fleet.services.puppet_ca.waiting_request(&actor, &name).await?;
    Ok(String::from_utf8_lossy(&pem).into_owned())
}

async fn submit_request(
    State(fleet): FleetState,
    Extension(caller): Extension<Caller>,
    Path(name): Path<String>,
    body: Result<Bytes, BytesRejection>,
) -> Result<(), TextError> {
    let pem = body.map_err(|rejection| ApiError::new(rejection.status(), RequestError::TooLarge.to_string()))?;
    let sender = Sender { address: caller.address, certificate: caller.certificate.as_ref() };
    match fleet.services.clients.submit_request(sender, &name, &pem).await {
        // Puppet's agent expects 400 when its name is taken, and then goes on to fetch the certificate.
        Err(Error::Conflict(why)) => Err(Error::Invalid(why).into()),
        other => Ok(other?),
    }
}

async fn renew(State(fleet): FleetState, Extension(caller): Extension<Caller>) -> Result<String, TextError> {
    Ok(fleet.services.clients.renew_certificate(caller.certificate.as_ref()).await?)
}

async fn find_revocation_lists(State(fleet): FleetState, headers: HeaderMap) -> Result<Response, TextError> {
    let (pem, changed_at) = fleet.services.clients.revocation_lists().await?;
    let since = headers
        .get(header::IF_MODIFIED_SINCE)
        .and_then(|value| DateTime::parse_from_rfc2822(value.to_str().ok()?).ok());
    if since.is_some_and(|since| changed_at < since) {
        return Ok(StatusCode::NOT_MODIFIED.into_response());
    }
    // The header has whole seconds. It is rounded up only once that second is over, since until then the list may
    // change again within it.
    let modified = (changed_at + TimeDelta::seconds(1)).min(fleet.clock.now()).trunc_subsecs(0);
    let headers = [(header::LAST_MODIFIED, modified.format("%a, %d %b %Y %H:%M:%S GMT").to_string())];
    Ok((headers, pem.to_string()).into_response())
}

/// Takes newer CRLs of the CAs above this one. As in Puppet, the answer is 200 even if none was newer.
async fn update_parent_crls(
    State(fleet): FleetState,
    PeerActor(actor): PeerActor,
    headers: HeaderMap,
    body: Body,
) -> Result<String, TextError> {
    let authorities = &fleet.services.authorities;
    authorities.require_parent_crl_access(&actor)?;
    let mut body = fleet.crl_bodies.read(&headers, body, MAX_CRL_BYTES).await;
    let pem = body.parse(|bytes| Ok::<_, Error>(String::from_utf8_lossy(bytes).into_owned()))?;
    Ok(authorities.update_parent_crls(&actor, pem).await?.to_string())
}

/// Gives the dates on which each CA and CRL expires. Anyone may ask, since the chain and the CRLs are public too.
async fn find_expirations(State(fleet): FleetState) -> Result<Json<Value>, TextError> {
    let deadlines = fleet.services.clients.deadlines().await?;
    let dates_of = |kind| {
        let of_kind = deadlines.iter().filter(|deadline| deadline.kind == kind);
        of_kind.map(|deadline| (&deadline.name, deadline.at.map(write_time))).collect::<BTreeMap<_, _>>()
    };
    Ok(Json(json!({ "ca-certs": dates_of(ExpiryKind::Ca), "crls": dates_of(ExpiryKind::Crl) })))
}
