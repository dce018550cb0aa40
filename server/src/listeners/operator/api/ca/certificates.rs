//! Certificates, and the queue of requests.

use axum::Json;
use axum::extract::State;
use thenward_model::ca::certificate::{
    Approval, BulkDecision, Certificate, CertificateFilter, Decision, RequestSource, ReviewedRequest, Revocation,
};
use thenward_model::core::list::{List, Paging};
use thenward_model::core::rights::Permission;
use utoipa_axum::routes;

use crate::listeners::operator::SiteState;
use crate::listeners::operator::api::extract::{Body, Path, Query};
use crate::listeners::operator::api::{Result, Routes};
use crate::listeners::operator::auth::Auth;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_certificates))
        .routes(routes!(sign_request))
        .routes(routes!(reject_request))
        .routes(routes!(revoke_certificate))
        .routes(routes!(decide_requests))
        .routes(routes!(list_request_sources))
        .routes(routes!(reject_source))
}

#[derive(serde::Deserialize, utoipa::ToSchema)]
struct Rejection {
    /// Reject only if the waiting request has this fingerprint.
    fingerprint: Option<String>,
}

#[derive(serde::Deserialize, utoipa::ToSchema)]
struct RevocationRequest {
    /// Revoke only if the certificate with this serial is valid. If it is superseded, no other is revoked.
    serial: Option<String>,
}

#[derive(serde::Deserialize, utoipa::ToSchema)]
#[serde(deny_unknown_fields)]
struct Decisions {
    decision: Decision,
    requests: Vec<ReviewedRequest>,
}

/// Requests and certificates, newest first.
#[utoipa::path(
    get, path = "/certificates",
    params(CertificateFilter, Paging),
    responses((status = OK, body = List<Certificate>))
)]
async fn list_certificates(
    State(site): SiteState,
    Auth(actor): Auth,
    Query(filter): Query<CertificateFilter>,
    Query(paging): Query<Paging>,
) -> Result<Json<List<Certificate>>> {
    Ok(Json(site.services.certificates.certificates(&actor, &filter, &paging).await?))
}

/// Sign the waiting request, if it has this fingerprint. 409 otherwise.
#[utoipa::path(
    post, path = "/certificates/{name}/sign",
    params(("name" = String, Path)),
    request_body = Approval,
    responses((status = OK, body = Certificate))
)]
async fn sign_request(
    State(site): SiteState,
    Auth(actor): Auth,
    Path(name): Path<String>,
    body: Body,
) -> Result<Json<Certificate>> {
    // The permission is checked first, so that someone who may not sign is not told what is wrong with the body.
    actor.require(Permission::Sign)?;
    Ok(Json(site.services.certificates.sign_request(&actor, &name, &body.json()?).await?))
}

/// Reject the waiting request. Its key cannot ask for that name again.
#[utoipa::path(
    post, path = "/certificates/{name}/reject",
    params(("name" = String, Path)),
    request_body = Option<Rejection>,
    responses((status = OK, body = Certificate))
)]
async fn reject_request(
    State(site): SiteState,
    Auth(actor): Auth,
    Path(name): Path<String>,
    body: Body,
) -> Result<Json<Certificate>> {
    let Rejection { fingerprint } = body.json()?;
    Ok(Json(site.services.certificates.reject_request(&actor, &name, fingerprint.as_deref()).await?))
}

/// Revoke each valid certificate of the name, and disconnect its agent.
#[utoipa::path(
    post, path = "/certificates/{name}/revoke",
    params(("name" = String, Path)),
    request_body = Option<RevocationRequest>,
    responses((status = OK, body = Revocation))
)]
async fn revoke_certificate(
    State(site): SiteState,
    Auth(actor): Auth,
    Path(name): Path<String>,
    body: Body,
) -> Result<Json<Revocation>> {
    let RevocationRequest { serial } = body.json()?;
    Ok(Json(site.services.certificates.revoke_certificate(&actor, &name, serial.as_deref()).await?))
}

/// Sign or reject up to 1,000 requests. One that has a warning, or that a rule holds or rejects, is not signed.
#[utoipa::path(
    post, path = "/certificate-decisions",
    request_body = Decisions,
    responses((status = OK, body = BulkDecision))
)]
async fn decide_requests(State(site): SiteState, Auth(actor): Auth, body: Body) -> Result<Json<BulkDecision>> {
    actor.require(Permission::Sign)?;
    let Decisions { decision, requests } = body.json()?;
    Ok(Json(site.services.certificates.decide_requests(&actor, decision, &requests).await?))
}

/// The 20 addresses with the most requests waiting.
#[utoipa::path(get, path = "/request-sources", responses((status = OK, body = List<RequestSource>)))]
async fn list_request_sources(State(site): SiteState, Auth(actor): Auth) -> Result<Json<List<RequestSource>>> {
    Ok(Json(List::whole(site.services.certificates.request_sources(&actor).await?)))
}

/// Reject every request that is waiting from an address. Their keys may ask again.
#[utoipa::path(
    post, path = "/request-sources/{address}/reject",
    params(("address" = String, Path)),
    responses((status = OK, body = BulkDecision))
)]
async fn reject_source(
    State(site): SiteState,
    Auth(actor): Auth,
    Path(address): Path<String>,
) -> Result<Json<BulkDecision>> {
    Ok(Json(site.services.certificates.reject_source(&actor, &address).await?))
}
