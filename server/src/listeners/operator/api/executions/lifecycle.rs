//! Starting, watching and controlling executions.

use axum::Json;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::response::Response;
use thenward_model::core::list::{List, Paging};
use thenward_model::executions::execution::{
    Control, Execution, ExecutionId, ExecutionQuery, JobId, JobOutput, JobSummary, StepNode, TurnState, Verdict,
};
use thenward_model::executions::start::{Frozen, Preview, Start};
use thenward_services::Error;
use utoipa_axum::routes;

use crate::listeners::operator::SiteState;
use crate::listeners::operator::api::extract::{Body, Path, Query};
use crate::listeners::operator::api::{Download, Result, Routes, created_if};
use crate::listeners::operator::auth::Auth;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(start_execution))
        .routes(routes!(preview_execution))
        .routes(routes!(list_executions))
        .routes(routes!(find_execution))
        .routes(routes!(pause_execution))
        .routes(routes!(resume_execution))
        .routes(routes!(cancel_execution))
        .routes(routes!(abandon_execution))
        .routes(routes!(export_results))
        .routes(routes!(find_start))
        .routes(routes!(find_frozen_nodes))
        .routes(routes!(list_step_nodes))
        .routes(routes!(list_jobs))
        .routes(routes!(find_job_output))
        .routes(routes!(settle_job))
}

#[derive(serde::Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
struct NodeFilter {
    step: Option<String>,
    #[param(inline)]
    state: Option<TurnState>,
}

#[derive(serde::Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
struct OutputPosition {
    /// The `next` value of an earlier response.
    from: Option<u64>,
    /// Whether to leave out terminal escapes and control characters.
    #[serde(default)]
    plain: bool,
}

#[derive(serde::Deserialize, utoipa::ToSchema)]
struct Settlement {
    verdict: Verdict,
}

/// Start a workflow.
#[utoipa::path(
    post, path = "/workflows/{name}/executions",
    params(
        ("name" = String, Path),
        ("Idempotency-Key" = Option<String>, Header, description = "A repeated request returns the first execution")
    ),
    request_body = Option<Start>,
    responses((status = CREATED, body = Execution), (status = OK, body = Execution))
)]
async fn start_execution(
    State(site): SiteState,
    Auth(actor): Auth,
    Path(name): Path<String>,
    headers: HeaderMap,
    body: Body,
) -> Result<(StatusCode, Json<Execution>)> {
    let idempotency_key = headers.get("idempotency-key").map(|key| key.as_bytes().escape_ascii().to_string());
    let (execution, is_new) =
        site.services.executions.start_execution(&actor, &name, body.json()?, idempotency_key.as_deref()).await?;
    Ok((created_if(is_new), Json(execution)))
}

/// The waves and nodes that the workflow would run on if it were started now. Nothing is run.
#[utoipa::path(
    post, path = "/workflows/{name}/preview",
    params(("name" = String, Path)),
    request_body = Option<Start>,
    responses((status = OK, body = Preview))
)]
async fn preview_execution(
    State(site): SiteState,
    Auth(actor): Auth,
    Path(name): Path<String>,
    body: Body,
) -> Result<Json<Preview>> {
    Ok(Json(site.services.previews.preview(&actor, &name, &body.json()?).await?))
}

/// Executions, newest first.
#[utoipa::path(
    get, path = "/executions",
    params(ExecutionQuery, Paging),
    responses((status = OK, body = List<Execution>))
)]
async fn list_executions(
    State(site): SiteState,
    Auth(actor): Auth,
    Query(query): Query<ExecutionQuery>,
    Query(paging): Query<Paging>,
) -> Result<Json<List<Execution>>> {
    Ok(Json(site.services.executions.executions_matching(&actor, &query, &paging).await?))
}

/// One execution, with what each step waits for.
#[utoipa::path(get, path = "/executions/{id}", params(("id" = i64, Path)), responses((status = OK, body = Execution)))]
async fn find_execution(
    State(site): SiteState,
    Auth(actor): Auth,
    Path(id): Path<ExecutionId>,
) -> Result<Json<Execution>> {
    Ok(Json(site.services.executions.execution(&actor, id).await?))
}

/// Pause an execution. It starts on no more nodes, and those under way finish their actions.
#[utoipa::path(
    post, path = "/executions/{id}/pause",
    params(("id" = i64, Path)),
    responses((status = OK, body = Execution))
)]
async fn pause_execution(
    State(site): SiteState,
    Auth(actor): Auth,
    Path(id): Path<ExecutionId>,
) -> Result<Json<Execution>> {
    Ok(Json(site.services.executions.control_execution(&actor, id, Control::Pause).await?))
}

/// Continue a paused execution, or a failed one from where it stopped.
#[utoipa::path(
    post, path = "/executions/{id}/resume",
    params(("id" = i64, Path)),
    responses((status = OK, body = Execution))
)]
async fn resume_execution(
    State(site): SiteState,
    Auth(actor): Auth,
    Path(id): Path<ExecutionId>,
) -> Result<Json<Execution>> {
    Ok(Json(site.services.executions.control_execution(&actor, id, Control::Resume).await?))
}

/// Cancel an execution: stop its jobs, then run the steps that always run. It is `running` until those end.
#[utoipa::path(
    post, path = "/executions/{id}/cancel",
    params(("id" = i64, Path)),
    responses((status = OK, body = Execution))
)]
async fn cancel_execution(
    State(site): SiteState,
    Auth(actor): Auth,
    Path(id): Path<ExecutionId>,
) -> Result<Json<Execution>> {
    Ok(Json(site.services.executions.control_execution(&actor, id, Control::Cancel).await?))
}

/// Cancel an execution without running the steps that always run, or stop those steps too.
#[utoipa::path(
    post, path = "/executions/{id}/abandon",
    params(("id" = i64, Path)),
    responses((status = OK, body = Execution))
)]
async fn abandon_execution(
    State(site): SiteState,
    Auth(actor): Auth,
    Path(id): Path<ExecutionId>,
) -> Result<Json<Execution>> {
    Ok(Json(site.services.executions.control_execution(&actor, id, Control::Abandon).await?))
}

/// Export an execution's results, with a row for each node of each step.
#[utoipa::path(
    get, path = "/executions/{id}/results.csv",
    params(("id" = i64, Path)),
    responses((status = OK, body = String, content_type = "text/csv"))
)]
async fn export_results(
    State(site): SiteState,
    Auth(actor): Auth,
    download: Download,
    Path(id): Path<ExecutionId>,
) -> Result<Response> {
    download.csv_file(&format!("execution-{id}"), site.services.executions.results_csv(&actor, id).await?).await
}

/// The request body that would start this execution's workflow again. Secret parameters are left out.
#[utoipa::path(
    get, path = "/executions/{id}/start",
    params(("id" = i64, Path)),
    responses((status = OK, body = Start))
)]
async fn find_start(State(site): SiteState, Auth(actor): Auth, Path(id): Path<ExecutionId>) -> Result<Json<Start>> {
    let start = site.services.executions.execution_start(&actor, id).await?;
    Ok(Json(start.ok_or_else(|| Error::NotFound(format!("How execution #{id} was started is not recorded")))?))
}

/// For each step whose nodes were fixed at the start, the names of the nodes in each of its waves.
#[utoipa::path(
    get, path = "/executions/{id}/frozen",
    params(("id" = i64, Path)),
    responses((status = OK, body = std::collections::BTreeMap<String, Vec<Vec<String>>>))
)]
async fn find_frozen_nodes(
    State(site): SiteState,
    Auth(actor): Auth,
    Path(id): Path<ExecutionId>,
) -> Result<Json<Frozen>> {
    Ok(Json(site.services.executions.execution_frozen(&actor, id).await?))
}

/// The state of each node in each step, including nodes that got no job.
#[utoipa::path(
    get, path = "/executions/{id}/nodes",
    params(("id" = i64, Path), NodeFilter, Paging),
    responses((status = OK, body = List<StepNode>))
)]
async fn list_step_nodes(
    State(site): SiteState,
    Auth(actor): Auth,
    Path(id): Path<ExecutionId>,
    Query(filter): Query<NodeFilter>,
    Query(paging): Query<Paging>,
) -> Result<Json<List<StepNode>>> {
    Ok(Json(site.services.executions.step_nodes(&actor, id, filter.step.as_deref(), filter.state, &paging).await?))
}

/// An execution's jobs, oldest first.
#[utoipa::path(
    get, path = "/executions/{id}/jobs",
    params(("id" = i64, Path), Paging),
    responses((status = OK, body = List<JobSummary>))
)]
async fn list_jobs(
    State(site): SiteState,
    Auth(actor): Auth,
    Path(id): Path<ExecutionId>,
    Query(paging): Query<Paging>,
) -> Result<Json<List<JobSummary>>> {
    Ok(Json(site.services.executions.jobs(&actor, id, &paging).await?))
}

/// What a job has printed so far.
#[utoipa::path(
    get, path = "/executions/{id}/jobs/{job}/output",
    params(("id" = i64, Path), ("job" = JobId, Path), OutputPosition),
    responses((status = OK, body = JobOutput))
)]
async fn find_job_output(
    State(site): SiteState,
    Auth(actor): Auth,
    Path((id, job)): Path<(ExecutionId, JobId)>,
    Query(position): Query<OutputPosition>,
) -> Result<Json<JobOutput>> {
    let executions = &site.services.executions;
    let from = position.from.unwrap_or(0);
    Ok(Json(match position.plain {
        true => executions.plain_job_output(&actor, id, job, from).await?,
        false => executions.job_output(&actor, id, job, from).await?,
    }))
}

/// Record whether a job whose outcome is `unknown` succeeded or failed.
#[utoipa::path(
    post, path = "/executions/{id}/jobs/{job}/settle",
    params(("id" = i64, Path), ("job" = JobId, Path)),
    request_body = Settlement,
    responses((status = OK, body = Execution))
)]
async fn settle_job(
    State(site): SiteState,
    Auth(actor): Auth,
    Path((id, job)): Path<(ExecutionId, JobId)>,
    body: Body,
) -> Result<Json<Execution>> {
    let Settlement { verdict } = body.json()?;
    Ok(Json(site.services.executions.settle_job(&actor, id, job, verdict).await?))
}
