//! Impacts: what compiling another environment would change.

use axum::Json;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use thenward_model::changes::impact::{Impact, ImpactRequest};
use thenward_model::core::list::{List, Paging};
use utoipa_axum::routes;

use crate::listeners::operator::SiteState;
use crate::listeners::operator::api::extract::{Body, Path, Query};
use crate::listeners::operator::api::{Result, Routes};
use crate::listeners::operator::auth::Auth;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_impacts, start_impact))
        .routes(routes!(find_code_impact))
        .routes(routes!(cancel_impact))
}

/// The impacts without their groups, newest first.
#[utoipa::path(get, path = "/impacts", params(Paging), responses((status = OK, body = List<Impact>)))]
async fn list_impacts(
    State(site): SiteState,
    Auth(actor): Auth,
    Query(paging): Query<Paging>,
) -> Result<Json<List<Impact>>> {
    Ok(Json(site.services.impacts.impacts(&actor, &paging).await?))
}

/// Starts an impact. 409 if the config file names no Puppet Server.
#[utoipa::path(post, path = "/impacts", request_body = ImpactRequest, responses((status = CREATED, body = Impact)))]
async fn start_impact(State(site): SiteState, Auth(actor): Auth, body: Body) -> Result<impl IntoResponse> {
    let impact = site.services.impacts.start_impact(&actor, body.json()?).await?;
    Ok((StatusCode::CREATED, [(header::LOCATION, format!("/api/v1/impacts/{}", impact.id))], Json(impact)))
}

/// One impact, with the groups that it has found so far.
#[utoipa::path(get, path = "/impacts/{id}", params(("id" = i64, Path)), responses((status = OK, body = Impact)))]
async fn find_code_impact(State(site): SiteState, Auth(actor): Auth, Path(id): Path<i64>) -> Result<Json<Impact>> {
    Ok(Json(site.services.impacts.impact(&actor, id).await?))
}

/// Stops an impact, and keeps what it has found.
#[utoipa::path(
    post, path = "/impacts/{id}/cancel",
    params(("id" = i64, Path)),
    responses((status = OK, body = Impact))
)]
async fn cancel_impact(State(site): SiteState, Auth(actor): Auth, Path(id): Path<i64>) -> Result<Json<Impact>> {
    Ok(Json(site.services.impacts.cancel_impact(&actor, id).await?))
}
