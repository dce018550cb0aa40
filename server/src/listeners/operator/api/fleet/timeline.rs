//! The timeline, code versions, the history of resources, and the causes of failures.

use axum::Json;
use axum::extract::State;
use axum::response::Response;
use chrono::{DateTime, Utc};
use thenward_model::core::list::{List, Paging};
use thenward_model::fleet::report::{AlwaysChangingResource, ResourceHistory};
use thenward_model::fleet::timeline::{CodeVersion, Convergence, ConvergenceQuery, ResourceFailure, Timeline, Window};
use thenward_model::overview::Cause;
use utoipa_axum::routes;

use super::facts::Selection;
use crate::listeners::operator::SiteState;
use crate::listeners::operator::api::extract::{Path, Query};
use crate::listeners::operator::api::{Download, Result, Routes};
use crate::listeners::operator::auth::Auth;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(find_timeline))
        .routes(routes!(export_timeline))
        .routes(routes!(list_code_versions))
        .routes(routes!(find_convergence))
        .routes(routes!(list_resource_changes))
        .routes(routes!(list_resource_failures))
        .routes(routes!(list_failure_causes))
        .routes(routes!(list_restless_resources))
}

#[derive(serde::Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
struct EnvironmentFilter {
    environment: Option<String>,
}

#[derive(serde::Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
struct ResourceQuery {
    /// Such as `File[/etc/motd]`. The title may end in `*`.
    resource: String,
    /// A selector.
    q: Option<String>,
    from: Option<DateTime<Utc>>,
    to: Option<DateTime<Utc>>,
}

#[derive(serde::Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
struct FailureQuery {
    /// Such as `File[/etc/motd]`. The title may end in `*`.
    resource: String,
    /// A selector.
    q: Option<String>,
}

/// Runs, jobs, joins and code versions in a span of time, with a lane for each role.
#[utoipa::path(get, path = "/timeline", params(Window), responses((status = OK, body = Timeline)))]
async fn find_timeline(
    State(site): SiteState,
    Auth(actor): Auth,
    Query(window): Query<Window>,
) -> Result<Json<Timeline>> {
    Ok(Json(site.services.timeline.timeline(&actor, &window).await?))
}

/// Export the timeline as CSV, in order of time.
#[utoipa::path(
    get, path = "/timeline.csv",
    params(Window),
    responses((status = OK, body = String, content_type = "text/csv"))
)]
async fn export_timeline(
    State(site): SiteState,
    Auth(actor): Auth,
    download: Download,
    Query(window): Query<Window>,
) -> Result<Response> {
    download.csv_file("timeline", site.services.timeline.timeline_csv(&actor, window).await?).await
}

/// Code versions, newest first.
#[utoipa::path(
    get, path = "/code-versions",
    params(EnvironmentFilter, Paging),
    responses((status = OK, body = List<CodeVersion>))
)]
async fn list_code_versions(
    State(site): SiteState,
    Auth(actor): Auth,
    Query(filter): Query<EnvironmentFilter>,
    Query(paging): Query<Paging>,
) -> Result<Json<List<CodeVersion>>> {
    Ok(Json(site.services.timeline.code_versions(&actor, filter.environment.as_deref(), &paging).await?))
}

/// How a code version spread through its environment, and how nodes fared on it. The paging is for the lists of nodes.
#[utoipa::path(
    get, path = "/code-versions/{environment}/{version}",
    params(("environment" = String, Path), ("version" = String, Path), ConvergenceQuery, Paging),
    responses((status = OK, body = Convergence))
)]
async fn find_convergence(
    State(site): SiteState,
    Auth(actor): Auth,
    Path((environment, version)): Path<(String, String)>,
    Query(query): Query<ConvergenceQuery>,
    Query(paging): Query<Paging>,
) -> Result<Json<Convergence>> {
    Ok(Json(site.services.timeline.convergence(&actor, &environment, &version, query, &paging).await?))
}

/// Every node on which a resource changed, the latest first.
#[utoipa::path(
    get, path = "/resource-changes",
    params(ResourceQuery, Paging),
    responses((status = OK, body = List<ResourceHistory>))
)]
async fn list_resource_changes(
    State(site): SiteState,
    Auth(actor): Auth,
    Query(query): Query<ResourceQuery>,
    Query(paging): Query<Paging>,
) -> Result<Json<List<ResourceHistory>>> {
    let ResourceQuery { resource, q, from, to } = query;
    let window = Window { q, from, to, ..Window::default() };
    Ok(Json(site.services.timeline.resource_history(&actor, &resource, &window, &paging).await?))
}

/// The resources that have changed in each of some node's last three or more runs.
#[utoipa::path(
    get, path = "/restless-resources",
    params(Selection, Paging),
    responses((status = OK, body = List<AlwaysChangingResource>))
)]
async fn list_restless_resources(
    State(site): SiteState,
    Auth(actor): Auth,
    Query(Selection { q }): Query<Selection>,
    Query(paging): Query<Paging>,
) -> Result<Json<List<AlwaysChangingResource>>> {
    Ok(Json(site.services.timeline.restless_resources(&actor, q.as_deref(), &paging).await?))
}

/// Every node whose last run failed at a resource, or skipped it because another had failed.
#[utoipa::path(
    get, path = "/resource-failures",
    params(FailureQuery, Paging),
    responses((status = OK, body = List<ResourceFailure>))
)]
async fn list_resource_failures(
    State(site): SiteState,
    Auth(actor): Auth,
    Query(FailureQuery { resource, q }): Query<FailureQuery>,
    Query(paging): Query<Paging>,
) -> Result<Json<List<ResourceFailure>>> {
    Ok(Json(site.services.timeline.resource_failures(&actor, &resource, q.as_deref(), &paging).await?))
}

/// Why nodes are failing, with the most common cause first.
#[utoipa::path(get, path = "/failure-causes", params(Paging), responses((status = OK, body = List<Cause>)))]
async fn list_failure_causes(
    State(site): SiteState,
    Auth(actor): Auth,
    Query(paging): Query<Paging>,
) -> Result<Json<List<Cause>>> {
    Ok(Json(site.services.overview.failure_causes(&actor, &paging).await?))
}
