//! Health checks and healing.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use thenward_model::core::list::{List, Paging};
use thenward_model::machines::health::{CheckDefinition, Health, HealthCheck, HealthFilter, NodeHealth};
use utoipa_axum::routes;

use crate::listeners::operator::SiteState;
use crate::listeners::operator::api::extract::{Body, Expected, ExpectedHeaders, Path, Query, etag};
use crate::listeners::operator::api::{Result, Routes};
use crate::listeners::operator::auth::Auth;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_checks))
        .routes(routes!(find_check, put_check, delete_check))
        .routes(routes!(resume_healing))
        .routes(routes!(list_health))
}

#[derive(serde::Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
struct HealthQuery {
    check: Option<String>,
    node: Option<String>,
    state: Option<Health>,
}

/// Health checks, by name.
#[utoipa::path(get, path = "/checks", responses((status = OK, body = List<HealthCheck>)))]
async fn list_checks(State(site): SiteState, Auth(actor): Auth) -> Result<Json<List<HealthCheck>>> {
    Ok(Json(List::whole(site.services.health_checks.health_checks(&actor).await?)))
}

/// One health check.
#[utoipa::path(
    get, path = "/checks/{name}",
    params(("name" = String, Path)),
    responses((status = OK, body = HealthCheck))
)]
async fn find_check(State(site): SiteState, Auth(actor): Auth, Path(name): Path<String>) -> Result<impl IntoResponse> {
    let check = site.services.health_checks.health_check(&actor, &name).await?;
    Ok((etag(&check.version), Json(check)))
}

/// Save a health check, from JSON or YAML.
#[utoipa::path(
    put, path = "/checks/{name}",
    params(("name" = String, Path), ExpectedHeaders),
    request_body = CheckDefinition,
    responses((status = OK, body = HealthCheck))
)]
async fn put_check(
    State(site): SiteState,
    Auth(actor): Auth,
    Path(name): Path<String>,
    Expected(expected): Expected,
    body: Body,
) -> Result<impl IntoResponse> {
    let check = site.services.health_checks.put_health_check(&actor, &name, &body.text()?, &expected).await?;
    Ok((etag(&check.version), Json(check)))
}

/// Delete a health check.
#[utoipa::path(
    delete, path = "/checks/{name}",
    params(("name" = String, Path), ExpectedHeaders),
    responses((status = NO_CONTENT))
)]
async fn delete_check(
    State(site): SiteState,
    Auth(actor): Auth,
    Path(name): Path<String>,
    Expected(expected): Expected,
) -> Result<StatusCode> {
    site.services.health_checks.delete_health_check(&actor, &name, &expected).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Resume a check's healing, with its budget reset and starting from the first action in its `ladder`.
#[utoipa::path(
    post, path = "/checks/{name}/resume",
    params(("name" = String, Path)),
    responses((status = OK, body = HealthCheck))
)]
async fn resume_healing(
    State(site): SiteState,
    Auth(actor): Auth,
    Path(name): Path<String>,
) -> Result<Json<HealthCheck>> {
    Ok(Json(site.services.health_checks.resume_healing(&actor, &name).await?))
}

/// The status of each node in each health check, the worst first.
#[utoipa::path(get, path = "/health", params(HealthQuery, Paging), responses((status = OK, body = List<NodeHealth>)))]
async fn list_health(
    State(site): SiteState,
    Auth(actor): Auth,
    Query(query): Query<HealthQuery>,
    Query(paging): Query<Paging>,
) -> Result<Json<List<NodeHealth>>> {
    let filter = HealthFilter { check: query.check.as_deref(), node: query.node.as_deref(), state: query.state };
    Ok(Json(site.services.health_checks.health_matching(&actor, filter, &paging).await?))
}
