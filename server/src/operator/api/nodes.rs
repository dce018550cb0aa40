use axum::Json;
use axum::extract::State;
use chrono::{DateTime, Utc};
use thenward_model::list::{List, Paging};
use thenward_model::node::{Node, NodeDetail};
use thenward_model::overview::Overview;
use thenward_model::run::{Run, Timeline};
use thenward_model::task::FleetTask;
use utoipa_axum::routes;

use super::extract::{Path, Query};
use super::{Result, Routes};
use crate::operator::Shared;
use crate::operator::auth::Who;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(find_overview))
        .routes(routes!(list_nodes))
        .routes(routes!(find_node))
        .routes(routes!(list_runs))
        .routes(routes!(find_timeline))
        .routes(routes!(list_tasks))
}

#[derive(serde::Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
struct Selection {
    /// A selector, such as `role = "web"`.
    q: Option<String>,
}

#[derive(serde::Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
struct Span {
    /// An hour before `to` by default.
    from: Option<DateTime<Utc>>,
    /// Now by default.
    to: Option<DateTime<Utc>>,
}

/// What needs an operator now.
#[utoipa::path(get, path = "/overview", responses((status = OK, body = Overview)))]
async fn find_overview(State(site): Shared, Who(actor): Who) -> Result<Json<Overview>> {
    Ok(Json(site.services.overview(&actor).await?))
}

/// Nodes, by name.
#[utoipa::path(get, path = "/nodes", params(Selection, Paging), responses((status = OK, body = List<Node>)))]
async fn list_nodes(
    State(site): Shared,
    Who(actor): Who,
    Query(selection): Query<Selection>,
    Query(paging): Query<Paging>,
) -> Result<Json<List<Node>>> {
    Ok(Json(site.services.nodes(&actor, selection.q.as_deref(), &paging).await?))
}

/// One node, with its facts.
#[utoipa::path(get, path = "/nodes/{name}", params(("name" = String, Path)), responses((status = OK, body = NodeDetail)))]
async fn find_node(State(site): Shared, Who(actor): Who, Path(name): Path<String>) -> Result<Json<NodeDetail>> {
    Ok(Json(site.services.node(&actor, &name).await?))
}

/// A node's runs, newest first.
#[utoipa::path(get, path = "/nodes/{name}/runs", params(("name" = String, Path), Paging), responses((status = OK, body = List<Run>)))]
async fn list_runs(
    State(site): Shared,
    Who(actor): Who,
    Path(name): Path<String>,
    Query(paging): Query<Paging>,
) -> Result<Json<List<Run>>> {
    Ok(Json(site.services.runs(&actor, &name, &paging).await?))
}

/// The runs that started in a span of time, a lane for each node.
#[utoipa::path(get, path = "/timeline", params(Selection, Span), responses((status = OK, body = Timeline)))]
async fn find_timeline(
    State(site): Shared,
    Who(actor): Who,
    Query(selection): Query<Selection>,
    Query(span): Query<Span>,
) -> Result<Json<Timeline>> {
    Ok(Json(site.services.timeline(&actor, selection.q.as_deref(), (span.from, span.to)).await?))
}

/// The tasks that agents have, with their parameters.
#[utoipa::path(get, path = "/tasks", responses((status = OK, body = List<FleetTask>)))]
async fn list_tasks(State(site): Shared, Who(actor): Who) -> Result<Json<List<FleetTask>>> {
    let items = site.services.tasks(&actor).await?;
    Ok(Json(List { total: items.len() as u64, items, next: None }))
}
