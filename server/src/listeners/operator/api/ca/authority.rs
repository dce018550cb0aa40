//! The CA itself, expiry dates, and the signing policy.

use axum::Json;
use axum::extract::State;
use axum::response::IntoResponse;
use thenward_model::ca::expiry::{CaStatus, Expiry, ExpiryFilter, ParentCrlUpdate};
use thenward_model::ca::policy::{PolicyFile, Trial};
use thenward_model::core::list::{List, Paging};
use thenward_services::version_of;
use utoipa_axum::routes;

use crate::listeners::operator::SiteState;
use crate::listeners::operator::api::extract::{Body, Expected, ExpectedHeaders, Query, etag};
use crate::listeners::operator::api::{Result, Routes};
use crate::listeners::operator::auth::Auth;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(find_ca))
        .routes(routes!(extend_ca))
        .routes(routes!(update_parent_crls))
        .routes(routes!(list_expiries))
        .routes(routes!(find_policy, put_policy))
        .routes(routes!(try_policy))
}

/// The CA, when each CA certificate and CRL expires, and how many certificates expire in each month.
#[utoipa::path(get, path = "/ca", responses((status = OK, body = CaStatus)))]
async fn find_ca(State(site): SiteState, Auth(actor): Auth) -> Result<Json<CaStatus>> {
    Ok(Json(site.services.authorities.ca_status(&actor).await?))
}

/// Make the CA's certificate valid for 15 years from now, with the same key. 409 if it is not a root CA.
#[utoipa::path(post, path = "/ca/extend", responses((status = OK, body = CaStatus)))]
async fn extend_ca(State(site): SiteState, Auth(actor): Auth) -> Result<Json<CaStatus>> {
    site.services.authorities.extend_ca(&actor, None).await?;
    Ok(Json(site.services.authorities.ca_status(&actor).await?))
}

/// Upload newer CRLs of this CA's parent CAs, in PEM form. 400 if a newer CRL is unusable.
#[utoipa::path(
    post, path = "/ca/parent-crls",
    request_body(content = String, content_type = "text/plain"),
    responses((status = OK, body = ParentCrlUpdate))
)]
async fn update_parent_crls(State(site): SiteState, Auth(actor): Auth, body: Body) -> Result<Json<ParentCrlUpdate>> {
    Ok(Json(site.services.authorities.update_parent_crls(&actor, body.text()?).await?))
}

/// Each name's current certificate, the soonest to expire first.
#[utoipa::path(get, path = "/expiries", params(ExpiryFilter, Paging), responses((status = OK, body = List<Expiry>)))]
async fn list_expiries(
    State(site): SiteState,
    Auth(actor): Auth,
    Query(filter): Query<ExpiryFilter>,
    Query(paging): Query<Paging>,
) -> Result<Json<List<Expiry>>> {
    Ok(Json(site.services.authorities.expiries(&actor, &filter, &paging).await?))
}

/// The signing policy, with an `ETag`.
#[utoipa::path(get, path = "/signing-policy", responses((status = OK, body = PolicyFile)))]
async fn find_policy(State(site): SiteState, Auth(actor): Auth) -> Result<impl IntoResponse> {
    let policy = site.services.signing_policy.policy(&actor).await?;
    Ok((etag(&version_of(&policy.source)), Json(policy)))
}

/// Replace the signing policy.
#[utoipa::path(
    put, path = "/signing-policy",
    params(ExpectedHeaders),
    request_body(content((Object = "application/yaml"), (thenward_model::ca::policy::Policy = "application/json"))),
    responses((status = OK, body = PolicyFile))
)]
async fn put_policy(
    State(site): SiteState,
    Auth(actor): Auth,
    Expected(expected): Expected,
    body: Body,
) -> Result<impl IntoResponse> {
    let policy = site.services.signing_policy.save_policy(&actor, &body.text()?, &expected).await?;
    Ok((etag(&version_of(&policy.source)), Json(policy)))
}

/// How a policy would have decided the last 5,000 requests. Nothing changes, and no program runs.
#[utoipa::path(
    post, path = "/signing-policy/trial",
    request_body(content((Object = "application/yaml"), (thenward_model::ca::policy::Policy = "application/json"))),
    responses((status = OK, body = Trial))
)]
async fn try_policy(State(site): SiteState, Auth(actor): Auth, body: Body) -> Result<Json<Trial>> {
    Ok(Json(site.services.signing_policy.try_policy(&actor, &body.text()?).await?))
}
