//! What an admin does after a restore.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use thenward_model::access::suspension::{Suspended, SuspendedIds};
use thenward_model::ca::recovery::Recovered;
use thenward_model::core::list::List;
use utoipa_axum::routes;

use crate::listeners::operator::SiteState;
use crate::listeners::operator::api::extract::Body;
use crate::listeners::operator::api::{Result, Routes};
use crate::listeners::operator::auth::Auth;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_suspended))
        .routes(routes!(confirm_suspended))
        .routes(routes!(remove_suspended))
        .routes(routes!(present_crl))
        .routes(routes!(declare_no_crl))
}

/// The users and tokens that a restore has suspended, users first.
#[utoipa::path(get, path = "/suspended", responses((status = OK, body = List<Suspended>)))]
async fn list_suspended(State(site): SiteState, Auth(actor): Auth) -> Result<Json<List<Suspended>>> {
    Ok(Json(List::whole(site.services.suspensions.suspended(&actor).await?)))
}

/// Reactivate users and tokens. 409, and no change, if one is not suspended or its owner would stay suspended.
#[utoipa::path(
    post, path = "/suspended/confirm",
    request_body = SuspendedIds,
    responses((status = OK, body = List<Suspended>))
)]
async fn confirm_suspended(State(site): SiteState, Auth(actor): Auth, body: Body) -> Result<Json<List<Suspended>>> {
    let SuspendedIds { items } = body.json()?;
    Ok(Json(List::whole(site.services.suspensions.confirm(&actor, &items).await?)))
}

/// Remove suspended users, and revoke suspended tokens. 409, and no change, if one is not suspended.
#[utoipa::path(
    post, path = "/suspended/remove",
    request_body = SuspendedIds,
    responses((status = OK, body = List<Suspended>))
)]
async fn remove_suspended(State(site): SiteState, Auth(actor): Auth, body: Body) -> Result<Json<List<Suspended>>> {
    let SuspendedIds { items } = body.json()?;
    Ok(Json(List::whole(site.services.remove_suspended(&actor, &items).await?)))
}

/// Revoke again the certificates that a CRL in PEM form lists. 400 unless this CA signed the CRL.
#[utoipa::path(
    post, path = "/ca/crl",
    request_body(content = String, content_type = "text/plain"),
    responses((status = OK, body = Recovered))
)]
async fn present_crl(State(site): SiteState, Auth(actor): Auth, body: Body) -> Result<Json<Recovered>> {
    Ok(Json(site.services.recovery.recover_revocations(&actor, body.text()?).await?))
}

/// Declare that there is no CRL newer than the restored backup, which ends the reminder to present one.
#[utoipa::path(post, path = "/ca/crl/none", responses((status = NO_CONTENT)))]
async fn declare_no_crl(State(site): SiteState, Auth(actor): Auth) -> Result<StatusCode> {
    site.services.recovery.declare_no_crl(&actor).await?;
    Ok(StatusCode::NO_CONTENT)
}
