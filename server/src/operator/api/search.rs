use axum::Json;
use axum::extract::State;
use thenward_model::core::list::{List, Paging};
use thenward_model::search::Find;
use utoipa_axum::routes;

use super::extract::Query;
use super::{Result, Routes};
use crate::operator::Shared;
use crate::operator::auth::Who;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(search))
}

#[derive(serde::Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
struct Wanted {
    /// Part of a name, or an execution's id.
    #[serde(default)]
    text: String,
}

/// Nodes, roles, workflows and executions by name, the closest first.
#[utoipa::path(get, path = "/search", params(Wanted, Paging), responses((status = OK, body = List<Find>)))]
async fn search(
    State(site): Shared,
    Who(actor): Who,
    Query(wanted): Query<Wanted>,
    Query(paging): Query<Paging>,
) -> Result<Json<List<Find>>> {
    Ok(Json(site.services.search(&actor, &wanted.text, &paging).await?))
}
