//! The search box.

use axum::Json;
use axum::extract::State;
use thenward_model::core::list::{List, Paging};
use thenward_model::search::SearchResult;
use utoipa_axum::routes;

use crate::listeners::operator::SiteState;
use crate::listeners::operator::api::extract::Query;
use crate::listeners::operator::api::{Result, Routes};
use crate::listeners::operator::auth::Auth;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(search))
}

#[derive(serde::Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
struct SearchQuery {
    /// Part of a name, or an execution's id.
    #[serde(default)]
    text: String,
}

/// Nodes, roles, workflows and executions by name, the closest first.
#[utoipa::path(get, path = "/search", params(SearchQuery, Paging), responses((status = OK, body = List<SearchResult>)))]
async fn search(
    State(site): SiteState,
    Auth(actor): Auth,
    Query(query): Query<SearchQuery>,
    Query(paging): Query<Paging>,
) -> Result<Json<List<SearchResult>>> {
    Ok(Json(site.services.search.search(&actor, &query.text, &paging).await?))
}
