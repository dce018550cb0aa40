//! Facts across the fleet, and how they change.

use axum::Json;
use axum::extract::State;
use thenward_model::core::list::{List, Paging};
use thenward_model::fleet::facts::FactChanges;
use thenward_model::fleet::inventory::Distribution;
use utoipa_axum::routes;

use super::nodes::Search;
use crate::listeners::operator::SiteState;
use crate::listeners::operator::api::extract::{Path, Query};
use crate::listeners::operator::api::{Result, Routes};
use crate::listeners::operator::auth::Auth;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_facts))
        .routes(routes!(find_distribution))
        .routes(routes!(list_fact_changes))
        .routes(routes!(list_completions))
}

#[derive(serde::Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Selection {
    /// A selector, such as `role = "web"`, or a bare word to find in names.
    pub q: Option<String>,
}

/// The paths of all facts, sorted.
#[utoipa::path(get, path = "/facts", params(Search, Paging), responses((status = OK, body = List<String>)))]
async fn list_facts(
    State(site): SiteState,
    Auth(actor): Auth,
    Query(Search { search }): Query<Search>,
    Query(paging): Query<Paging>,
) -> Result<Json<List<String>>> {
    Ok(Json(site.services.nodes.fact_paths(&actor, &search, &paging).await?))
}

/// The values that one fact has, the commonest first.
#[utoipa::path(
    get, path = "/facts/{path}",
    params(("path" = String, Path), Selection),
    responses((status = OK, body = Distribution))
)]
async fn find_distribution(
    State(site): SiteState,
    Auth(actor): Auth,
    Path(path): Path<String>,
    Query(Selection { q }): Query<Selection>,
) -> Result<Json<Distribution>> {
    Ok(Json(site.services.nodes.distribution(&actor, &path, q.as_deref()).await?))
}

/// What changed in a node's facts, newest first.
#[utoipa::path(
    get, path = "/nodes/{name}/fact-changes",
    params(("name" = String, Path), Paging),
    responses((status = OK, body = List<FactChanges>))
)]
async fn list_fact_changes(
    State(site): SiteState,
    Auth(actor): Auth,
    Path(name): Path<String>,
    Query(paging): Query<Paging>,
) -> Result<Json<List<FactChanges>>> {
    Ok(Json(site.services.nodes.fact_changes(&actor, &name, &paging).await?))
}

/// Completions for a partly typed selector.
#[utoipa::path(get, path = "/completions", params(Selection), responses((status = OK, body = List<String>)))]
async fn list_completions(
    State(site): SiteState,
    Auth(actor): Auth,
    Query(Selection { q }): Query<Selection>,
) -> Result<Json<List<String>>> {
    Ok(Json(List::whole(site.services.nodes.complete_selector(&actor, &q.unwrap_or_default()).await?)))
}
