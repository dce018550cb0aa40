//! Definitions that are kept in files.

use axum::Json;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use thenward_model::core::apply::{Applied, Apply, ApplyPlan};
use thenward_model::core::list::List;
use thenward_model::core::rights::Permission;
use utoipa_axum::routes;

use crate::listeners::operator::SiteState;
use crate::listeners::operator::api::extract::Body;
use crate::listeners::operator::api::{ApiError, Result, Routes};
use crate::listeners::operator::auth::Auth;

const MAX_BODY_BYTES: usize = 16 << 20;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(apply_files)).routes(routes!(list_applied))
}

/// Applies files that define roles, traits, workflows, checks, groups, the signing policy and destinations.
///
/// All are applied, or none. 409 if the plan has objections, and is not forced.
#[utoipa::path(post, path = "/apply", request_body = Apply, responses((status = OK, body = ApplyPlan)))]
async fn apply_files(State(site): SiteState, Auth(actor): Auth, request: Request) -> Result<Json<ApplyPlan>> {
    // Only an admin may make the server read so large a body.
    actor.require(Permission::Administer)?;
    let too_large = format!("The files may have at most {} MiB in all", MAX_BODY_BYTES >> 20);
    let bytes = axum::body::to_bytes(request.into_body(), MAX_BODY_BYTES).await;
    let body = Body(bytes.map_err(|_| ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, too_large))?);
    Ok(Json(site.services.definitions.apply(&actor, &body.json()?).await?))
}

/// The definitions that were applied from files, with whether each has been edited since.
#[utoipa::path(get, path = "/applied", responses((status = OK, body = List<Applied>)))]
async fn list_applied(State(site): SiteState, Auth(actor): Auth) -> Result<Json<List<Applied>>> {
    Ok(Json(List::whole(site.services.definitions.applied(&actor).await?)))
}
