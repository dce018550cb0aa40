//! An execution's results, grouped and with their output.

use axum::Json;
use axum::extract::State;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use thenward_model::core::list::{List, Paging};
use thenward_model::executions::execution::{ExecutionId, TurnState};
use thenward_model::executions::outcome::OutcomeGroup;
use thenward_services::OutcomeFilter;
use utoipa_axum::routes;

use crate::listeners::operator::SiteState;
use crate::listeners::operator::api::extract::{Path, Query};
use crate::listeners::operator::api::{Download, Result, Routes};
use crate::listeners::operator::auth::Auth;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(list_outcomes)).routes(routes!(export_outcomes)).routes(routes!(write_as_workflow))
}

#[derive(serde::Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
struct Wanted {
    step: Option<String>,
    #[param(inline)]
    state: Option<TurnState>,
}

/// Each distinct result with the nodes that have it, by step and then with the commonest first.
#[utoipa::path(
    get, path = "/executions/{id}/outcomes",
    params(("id" = i64, Path), Wanted, Paging),
    responses((status = OK, body = List<OutcomeGroup>))
)]
async fn list_outcomes(
    State(site): SiteState,
    Auth(actor): Auth,
    Path(id): Path<ExecutionId>,
    Query(wanted): Query<Wanted>,
    Query(paging): Query<Paging>,
) -> Result<Json<List<OutcomeGroup>>> {
    let filter = OutcomeFilter { step: wanted.step.as_deref(), state: wanted.state };
    Ok(Json(site.services.executions.outcomes(&actor, id, filter, &paging).await?))
}

/// Export an execution's outcomes, with a row for each node of each step and all of its output.
#[utoipa::path(
    get, path = "/executions/{id}/outcomes.csv",
    params(("id" = i64, Path)),
    responses((status = OK, body = String, content_type = "text/csv"))
)]
async fn export_outcomes(
    State(site): SiteState,
    Auth(actor): Auth,
    download: Download,
    Path(id): Path<ExecutionId>,
) -> Result<Response> {
    download.csv_file(&format!("execution-{id}-output"), site.services.executions.outcomes_csv(&actor, id).await?).await
}

/// A workflow file that repeats this execution's command, task, service action or Puppet run.
#[utoipa::path(
    get, path = "/executions/{id}/workflow.yaml",
    params(("id" = i64, Path)),
    responses((status = OK, body = String, content_type = "application/yaml"))
)]
async fn write_as_workflow(State(site): SiteState, Auth(actor): Auth, Path(id): Path<ExecutionId>) -> Result<Response> {
    let source = site.services.executions.execution_as_workflow(&actor, id).await?;
    Ok(([(header::CONTENT_TYPE, "application/yaml")], source).into_response())
}
