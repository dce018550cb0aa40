//! Packages across the fleet and on one node, and how they change.

use axum::Json;
use axum::extract::State;
use thenward_model::core::list::{List, Paging};
use thenward_model::fleet::package::{FleetPackage, NodePackages, PackageChanges};
use utoipa_axum::routes;

use super::facts::Selection;
use super::nodes::Search;
use crate::listeners::operator::SiteState;
use crate::listeners::operator::api::extract::{Path, Query};
use crate::listeners::operator::api::{Result, Routes};
use crate::listeners::operator::auth::Auth;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_packages))
        .routes(routes!(find_package))
        .routes(routes!(list_node_packages))
        .routes(routes!(list_package_changes))
}

/// The packages that nodes have, by name, each with its versions.
#[utoipa::path(
    get, path = "/packages",
    params(Search, Selection, Paging),
    responses((status = OK, body = List<FleetPackage>))
)]
async fn list_packages(
    State(site): SiteState,
    Auth(actor): Auth,
    Query(Search { search }): Query<Search>,
    Query(Selection { q }): Query<Selection>,
    Query(paging): Query<Paging>,
) -> Result<Json<List<FleetPackage>>> {
    Ok(Json(site.services.nodes.packages(&actor, &search, q.as_deref(), &paging).await?))
}

/// The versions that one package has, the newest first.
#[utoipa::path(
    get, path = "/packages/{name}",
    params(("name" = String, Path), Selection),
    responses((status = OK, body = FleetPackage))
)]
async fn find_package(
    State(site): SiteState,
    Auth(actor): Auth,
    Path(name): Path<String>,
    Query(Selection { q }): Query<Selection>,
) -> Result<Json<FleetPackage>> {
    Ok(Json(site.services.nodes.package(&actor, &name, q.as_deref()).await?))
}

/// A node's packages, by name.
#[utoipa::path(
    get, path = "/nodes/{name}/packages",
    params(("name" = String, Path), Search, Paging),
    responses((status = OK, body = NodePackages))
)]
async fn list_node_packages(
    State(site): SiteState,
    Auth(actor): Auth,
    Path(name): Path<String>,
    Query(Search { search }): Query<Search>,
    Query(paging): Query<Paging>,
) -> Result<Json<NodePackages>> {
    Ok(Json(site.services.nodes.node_packages(&actor, &name, &search, &paging).await?))
}

/// What was installed, upgraded or removed on a node, newest first.
#[utoipa::path(
    get, path = "/nodes/{name}/package-changes",
    params(("name" = String, Path), Paging),
    responses((status = OK, body = List<PackageChanges>))
)]
async fn list_package_changes(
    State(site): SiteState,
    Auth(actor): Auth,
    Path(name): Path<String>,
    Query(paging): Query<Paging>,
) -> Result<Json<List<PackageChanges>>> {
    Ok(Json(site.services.nodes.package_changes(&actor, &name, &paging).await?))
}
