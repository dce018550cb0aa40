//! Nodes, their runs and catalogs, and saved views of them.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use thenward_model::core::list::{List, Paging};
use thenward_model::executions::task::FleetTask;
use thenward_model::fleet::catalog::{NodeExports, Resource};
use thenward_model::fleet::comparison::NodeComparison;
use thenward_model::fleet::inventory::{Discovery, NodeList, SavedView, TargetGroup, View};
use thenward_model::fleet::node::NodeDetail;
use thenward_model::fleet::report::RunDetail;
use thenward_model::fleet::run::Run;
use thenward_model::overview::Overview;
use thenward_services::version_of;
use utoipa_axum::routes;

use crate::listeners::operator::SiteState;
use crate::listeners::operator::api::extract::{Body, Expected, ExpectedHeaders, Path, Query, etag};
use crate::listeners::operator::api::{Download, Result, Routes};
use crate::listeners::operator::auth::Auth;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(find_overview))
        .routes(routes!(list_nodes))
        .routes(routes!(export_nodes))
        .routes(routes!(find_node))
        .routes(routes!(list_runs))
        .routes(routes!(find_run))
        .routes(routes!(list_resources))
        .routes(routes!(find_exports))
        .routes(routes!(compare_nodes))
        .routes(routes!(list_views))
        .routes(routes!(find_view, save_view, delete_view))
        .routes(routes!(list_tasks))
        .routes(routes!(list_targets))
}

#[derive(serde::Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Search {
    /// Only the entries that contain this text.
    #[serde(default)]
    pub search: String,
}

/// A summary of the fleet, and what needs an operator's attention.
#[utoipa::path(get, path = "/overview", responses((status = OK, body = Overview)))]
async fn find_overview(State(site): SiteState, Auth(actor): Auth) -> Result<Json<Overview>> {
    Ok(Json(site.services.overview.overview(&actor).await?))
}

/// Nodes, by name unless `sort` says otherwise.
#[utoipa::path(get, path = "/nodes", params(View, Paging), responses((status = OK, body = NodeList)))]
async fn list_nodes(
    State(site): SiteState,
    Auth(actor): Auth,
    Query(view): Query<View>,
    Query(paging): Query<Paging>,
) -> Result<Json<NodeList>> {
    let nodes = site.services.nodes.nodes(&actor, &view, &paging).await?;
    let warnings = site.services.nodes.selector_warnings(&actor, view.q.as_deref()).await?;
    Ok(Json(NodeList { nodes, warnings }))
}

/// Export every matching node as CSV.
#[utoipa::path(
    get, path = "/nodes.csv",
    params(View),
    responses((status = OK, body = String, content_type = "text/csv"))
)]
async fn export_nodes(
    State(site): SiteState,
    Auth(actor): Auth,
    download: Download,
    Query(view): Query<View>,
) -> Result<Response> {
    download.csv_file("nodes", site.services.nodes.nodes_csv(&actor, &view).await?).await
}

/// One node, with its facts and why it has its role.
#[utoipa::path(
    get, path = "/nodes/{name}",
    params(("name" = String, Path)),
    responses((status = OK, body = NodeDetail))
)]
async fn find_node(State(site): SiteState, Auth(actor): Auth, Path(name): Path<String>) -> Result<Json<NodeDetail>> {
    Ok(Json(site.services.nodes.node(&actor, &name).await?))
}

/// A node's runs, newest first.
#[utoipa::path(
    get, path = "/nodes/{name}/runs",
    params(("name" = String, Path), Paging),
    responses((status = OK, body = List<Run>))
)]
async fn list_runs(
    State(site): SiteState,
    Auth(actor): Auth,
    Path(name): Path<String>,
    Query(paging): Query<Paging>,
) -> Result<Json<List<Run>>> {
    Ok(Json(site.services.nodes.runs(&actor, &name, &paging).await?))
}

/// One run, with its changes, logs and timings.
#[utoipa::path(
    get, path = "/nodes/{name}/runs/{id}",
    params(("name" = String, Path), ("id" = i64, Path)),
    responses((status = OK, body = RunDetail))
)]
async fn find_run(
    State(site): SiteState,
    Auth(actor): Auth,
    Path((name, id)): Path<(String, i64)>,
) -> Result<Json<RunDetail>> {
    Ok(Json(site.services.nodes.run(&actor, &name, id).await?))
}

/// The resources in a node's catalog, by type and title.
#[utoipa::path(
    get, path = "/nodes/{name}/resources",
    params(("name" = String, Path), Search, Paging),
    responses((status = OK, body = List<Resource>))
)]
async fn list_resources(
    State(site): SiteState,
    Auth(actor): Auth,
    Path(name): Path<String>,
    Query(Search { search }): Query<Search>,
    Query(paging): Query<Paging>,
) -> Result<Json<List<Resource>>> {
    Ok(Json(site.services.nodes.node_resources(&actor, &name, &search, &paging).await?))
}

/// What a node exports and to whom, and what it collects and from whom.
#[utoipa::path(
    get, path = "/nodes/{name}/exports",
    params(("name" = String, Path)),
    responses((status = OK, body = NodeExports))
)]
async fn find_exports(
    State(site): SiteState,
    Auth(actor): Auth,
    Path(name): Path<String>,
) -> Result<Json<NodeExports>> {
    Ok(Json(site.services.nodes.node_exchange(&actor, &name).await?))
}

/// The saved views of the nodes.
#[utoipa::path(get, path = "/views", responses((status = OK, body = List<SavedView>)))]
async fn list_views(State(site): SiteState, Auth(actor): Auth) -> Result<Json<List<SavedView>>> {
    Ok(Json(List::whole(site.services.nodes.views(&actor).await?)))
}

/// One saved view.
#[utoipa::path(
    get, path = "/views/{name}",
    params(("name" = String, Path)),
    responses((status = OK, body = SavedView))
)]
async fn find_view(State(site): SiteState, Auth(actor): Auth, Path(name): Path<String>) -> Result<impl IntoResponse> {
    let saved = site.services.nodes.view(&actor, &name).await?;
    Ok((etag(&version_of(&saved.view)), Json(saved)))
}

/// Saves a view for everyone.
#[utoipa::path(
    put, path = "/views/{name}",
    params(("name" = String, Path), ExpectedHeaders),
    request_body = View,
    responses((status = OK, body = SavedView))
)]
async fn save_view(
    State(site): SiteState,
    Auth(actor): Auth,
    Path(name): Path<String>,
    Expected(expected): Expected,
    body: Body,
) -> Result<impl IntoResponse> {
    let view = body.json()?;
    site.services.nodes.save_view(&actor, &name, Some(&view), &expected).await?;
    Ok((etag(&version_of(&view)), Json(SavedView { name, view })))
}

/// Deletes a saved view.
#[utoipa::path(
    delete, path = "/views/{name}",
    params(("name" = String, Path), ExpectedHeaders),
    responses((status = NO_CONTENT))
)]
async fn delete_view(
    State(site): SiteState,
    Auth(actor): Auth,
    Path(name): Path<String>,
    Expected(expected): Expected,
) -> Result<StatusCode> {
    site.services.nodes.save_view(&actor, &name, None, &expected).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// The tasks that agents have, with their parameters.
#[utoipa::path(get, path = "/tasks", responses((status = OK, body = List<FleetTask>)))]
async fn list_tasks(State(site): SiteState, Auth(actor): Auth) -> Result<Json<List<FleetTask>>> {
    Ok(Json(List::whole(site.services.nodes.tasks(&actor).await?)))
}

/// Nodes as targets, for Prometheus's `http_sd_configs`.
#[utoipa::path(get, path = "/prometheus-targets", params(Discovery), responses((status = OK, body = Vec<TargetGroup>)))]
async fn list_targets(
    State(site): SiteState,
    Auth(actor): Auth,
    download: Download,
    Query(discovery): Query<Discovery>,
) -> Result<Response> {
    let groups = site.services.nodes.discover(&actor, discovery).await?;
    download.send("application/json", groups).await
}

/// The facts, classes, resources and packages in which two nodes differ.
#[utoipa::path(
    get, path = "/nodes/{name}/comparison/{other}",
    params(("name" = String, Path), ("other" = String, Path)),
    responses((status = OK, body = NodeComparison))
)]
async fn compare_nodes(
    State(site): SiteState,
    Auth(actor): Auth,
    Path((name, other)): Path<(String, String)>,
) -> Result<Json<NodeComparison>> {
    Ok(Json(site.services.nodes.compare(&actor, &name, &other).await?))
}
