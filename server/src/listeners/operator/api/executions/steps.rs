//! Decisions about one step of an execution, or about one node of a step.

use axum::Json;
use axum::extract::State;
use thenward_model::executions::execution::{Execution, ExecutionId, StepNodeAction};
use utoipa_axum::routes;

use crate::listeners::operator::SiteState;
use crate::listeners::operator::api::extract::{Body, Path};
use crate::listeners::operator::api::{Result, Routes};
use crate::listeners::operator::auth::Auth;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(approve_step))
        .routes(routes!(refuse_step))
        .routes(routes!(retry_node))
        .routes(routes!(skip_node))
}

#[derive(serde::Deserialize, utoipa::ToSchema)]
struct Remark {
    /// A note to record with the decision.
    note: Option<String>,
}

/// Approve a step that is waiting for approval.
#[utoipa::path(
    post, path = "/executions/{id}/steps/{step}/approve", params(("id" = i64, Path), ("step" = String, Path)),
    request_body = Option<Remark>, responses((status = OK, body = Execution))
)]
async fn approve_step(
    State(site): SiteState,
    Auth(actor): Auth,
    Path((id, step)): Path<(ExecutionId, String)>,
    body: Body,
) -> Result<Json<Execution>> {
    let Remark { note } = body.json()?;
    Ok(Json(site.services.executions.answer_step(&actor, id, &step, true, note.as_deref()).await?))
}

/// Refuse approval, which fails the step.
#[utoipa::path(
    post, path = "/executions/{id}/steps/{step}/refuse", params(("id" = i64, Path), ("step" = String, Path)),
    request_body = Option<Remark>, responses((status = OK, body = Execution))
)]
async fn refuse_step(
    State(site): SiteState,
    Auth(actor): Auth,
    Path((id, step)): Path<(ExecutionId, String)>,
    body: Body,
) -> Result<Json<Execution>> {
    let Remark { note } = body.json()?;
    Ok(Json(site.services.executions.answer_step(&actor, id, &step, false, note.as_deref()).await?))
}

/// Retry one failed node, from the action that failed. A failed execution becomes a paused one.
#[utoipa::path(
    post, path = "/executions/{id}/steps/{step}/nodes/{node}/retry",
    params(("id" = i64, Path), ("step" = String, Path), ("node" = String, Path)),
    request_body = Option<Remark>,
    responses((status = OK, body = Execution))
)]
async fn retry_node(
    State(site): SiteState,
    Auth(actor): Auth,
    Path((id, step, node)): Path<(ExecutionId, String, String)>,
    body: Body,
) -> Result<Json<Execution>> {
    let Remark { note } = body.json()?;
    Ok(Json(
        site.services
            .executions
            .remedy_node(&actor, id, (&step, &node), StepNodeAction::Retry, note.as_deref())
            .await?,
    ))
}

/// Skip one node. A failed execution becomes a paused one.
#[utoipa::path(
    post, path = "/executions/{id}/steps/{step}/nodes/{node}/skip",
    params(("id" = i64, Path), ("step" = String, Path), ("node" = String, Path)),
    request_body = Option<Remark>,
    responses((status = OK, body = Execution))
)]
async fn skip_node(
    State(site): SiteState,
    Auth(actor): Auth,
    Path((id, step, node)): Path<(ExecutionId, String, String)>,
    body: Body,
) -> Result<Json<Execution>> {
    let Remark { note } = body.json()?;
    Ok(Json(
        site.services.executions.remedy_node(&actor, id, (&step, &node), StepNodeAction::Skip, note.as_deref()).await?,
    ))
}
