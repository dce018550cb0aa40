//! Health checks and healing.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use thenward_model::core::list::{List, Paging};
use thenward_model::machines::health::{CheckDefinition, HealthCheck, NodeHealth};
use utoipa_axum::routes;

use crate::listeners::operator::SiteState;
use crate::listeners::operator::api::extract::{Body, Path, Query};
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
struct HealthFilter {
    check: Option<String>,
    node: Option<String>,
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
async fn find_check(State(site): SiteState, Auth(actor): Auth, Path(name): Path<String>) -> Result<Json<HealthCheck>> {
    Ok(Json(site.services.health_checks.health_check(&actor, &name).await?))
}

/// Save a health check, from JSON or YAML.
#[utoipa::path(
    put, path = "/checks/{name}",
    params(("name" = String, Path)),
    request_body = CheckDefinition,
    responses((status = OK, body = HealthCheck))
)]
async fn put_check(
    State(site): SiteState,
    Auth(actor): Auth,
    Path(name): Path<String>,
    body: Body,
) -> Result<Json<HealthCheck>> {
    Ok(Json(site.services.health_checks.put_health_check(&actor, &name, &body.text()?).await?))
}

/// Delete a health check.
#[utoipa::path(delete, path = "/checks/{name}", params(("name" = String, Path)), responses((status = NO_CONTENT)))]
async fn delete_check(State(site): SiteState, Auth(actor): Auth, Path(name): Path<String>) -> Result<StatusCode> {
    site.services.health_checks.delete_health_check(&actor, &name).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Let healing go on, with a whole budget and from the foot of its ladder.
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

/// How each node stands with each check, the worst first.
#[utoipa::path(get, path = "/health", params(HealthFilter, Paging), responses((status = OK, body = List<NodeHealth>)))]
async fn list_health(
    State(site): SiteState,
    Auth(actor): Auth,
    Query(filter): Query<HealthFilter>,
    Query(paging): Query<Paging>,
) -> Result<Json<List<NodeHealth>>> {
    Ok(Json(
        site.services.health_checks.health(&actor, filter.check.as_deref(), filter.node.as_deref(), &paging).await?,
    ))
}
