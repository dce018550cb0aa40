//! Earlier catalogs, and what code versions and executions did to resources.

use axum::Json;
use axum::extract::State;
use thenward_model::changes::history::{CatalogDiff, CatalogVersion, ResourceTally, VersionChanges};
use thenward_model::core::list::{List, Paging};
use thenward_model::executions::execution::ExecutionId;
use utoipa_axum::routes;

use crate::listeners::operator::SiteState;
use crate::listeners::operator::api::extract::{Path, Query};
use crate::listeners::operator::api::{Result, Routes};
use crate::listeners::operator::auth::Auth;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_catalogs))
        .routes(routes!(compare_catalogs))
        .routes(routes!(list_version_changes))
        .routes(routes!(list_execution_resources))
}

#[derive(serde::Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
struct Base {
    /// The id of the catalog to compare with. The default is the one before.
    from: Option<i64>,
}

#[derive(serde::Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
struct Arrival {
    /// Which arrival of the code version to use, by number. The default is the latest.
    arrival: Option<u32>,
}

/// A node's catalogs, newest first.
#[utoipa::path(
    get, path = "/nodes/{name}/catalogs",
    params(("name" = String, Path), Paging),
    responses((status = OK, body = List<CatalogVersion>))
)]
async fn list_catalogs(
    State(site): SiteState,
    Auth(actor): Auth,
    Path(name): Path<String>,
    Query(paging): Query<Paging>,
) -> Result<Json<List<CatalogVersion>>> {
    Ok(Json(site.services.history.catalogs(&actor, &name, &paging).await?))
}

/// What differs between two of a node's catalogs, and which facts changed meanwhile.
#[utoipa::path(
    get, path = "/nodes/{name}/catalogs/{id}/diff",
    params(("name" = String, Path), ("id" = i64, Path), Base),
    responses((status = OK, body = CatalogDiff))
)]
async fn compare_catalogs(
    State(site): SiteState,
    Auth(actor): Auth,
    Path((name, id)): Path<(String, i64)>,
    Query(Base { from }): Query<Base>,
) -> Result<Json<CatalogDiff>> {
    Ok(Json(site.services.history.catalog_diff(&actor, &name, id, from).await?))
}

/// The resources that a code version changed in nodes' catalogs.
#[utoipa::path(
    get, path = "/code-versions/{environment}/{version}/changes",
    params(("environment" = String, Path), ("version" = String, Path), Arrival, Paging),
    responses((status = OK, body = VersionChanges))
)]
async fn list_version_changes(
    State(site): SiteState,
    Auth(actor): Auth,
    Path((environment, version)): Path<(String, String)>,
    Query(Arrival { arrival }): Query<Arrival>,
    Query(paging): Query<Paging>,
) -> Result<Json<VersionChanges>> {
    Ok(Json(site.services.history.version_changes(&actor, (&environment, &version), arrival, &paging).await?))
}

/// The first 1,000 resources that an execution's runs changed or would change, those on the most nodes first.
#[utoipa::path(
    get, path = "/executions/{id}/resources",
    params(("id" = i64, Path)),
    responses((status = OK, body = List<ResourceTally>))
)]
async fn list_execution_resources(
    State(site): SiteState,
    Auth(actor): Auth,
    Path(id): Path<ExecutionId>,
) -> Result<Json<List<ResourceTally>>> {
    Ok(Json(List::whole(site.services.executions.execution_resources(&actor, id).await?)))
}
