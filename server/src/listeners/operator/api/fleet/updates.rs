//! Pending updates, across the fleet and on one node.

use axum::Json;
use axum::extract::State;
use thenward_model::core::list::{List, Paging};
use thenward_model::fleet::node::Node;
use thenward_model::fleet::updates::{FleetUpdates, NodeUpdates, UpdateState};
use utoipa_axum::routes;

use super::facts::Selection;
use crate::listeners::operator::SiteState;
use crate::listeners::operator::api::extract::{Path, Query};
use crate::listeners::operator::api::{Result, Routes};
use crate::listeners::operator::auth::Auth;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(sum_up_updates)).routes(routes!(list_nodes_by_updates)).routes(routes!(find_updates))
}

#[derive(serde::Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
struct PackageFilter {
    /// Only the nodes on which this package is in `state`.
    package: Option<String>,
    #[param(inline)]
    #[serde(default)]
    state: UpdateState,
}

/// The pending updates by role, and one page of them by package.
#[utoipa::path(get, path = "/updates", params(Selection, Paging), responses((status = OK, body = FleetUpdates)))]
async fn sum_up_updates(
    State(site): SiteState,
    Auth(actor): Auth,
    Query(Selection { q }): Query<Selection>,
    Query(paging): Query<Paging>,
) -> Result<Json<FleetUpdates>> {
    Ok(Json(site.services.nodes.updates(&actor, q.as_deref(), &paging).await?))
}

/// Nodes, those with the most security updates first.
#[utoipa::path(
    get, path = "/updates/nodes",
    params(Selection, PackageFilter, Paging),
    responses((status = OK, body = List<Node>))
)]
async fn list_nodes_by_updates(
    State(site): SiteState,
    Auth(actor): Auth,
    Query(Selection { q }): Query<Selection>,
    Query(PackageFilter { package, state }): Query<PackageFilter>,
    Query(paging): Query<Paging>,
) -> Result<Json<List<Node>>> {
    let package = package.as_deref().map(|name| (name, state));
    Ok(Json(site.services.nodes.nodes_by_updates(&actor, q.as_deref(), package, &paging).await?))
}

/// A node's pending updates and held packages.
#[utoipa::path(
    get, path = "/nodes/{name}/updates",
    params(("name" = String, Path)),
    responses((status = OK, body = NodeUpdates))
)]
async fn find_updates(
    State(site): SiteState,
    Auth(actor): Auth,
    Path(name): Path<String>,
) -> Result<Json<NodeUpdates>> {
    Ok(Json(site.services.nodes.node_updates(&actor, &name).await?))
}
