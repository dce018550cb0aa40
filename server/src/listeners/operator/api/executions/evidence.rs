//! An execution's evidence, and keeping it beyond the usual retention.

use axum::Json;
use axum::extract::State;
use axum::http::header;
use axum::response::IntoResponse;
use thenward_model::core::list::List;
use thenward_model::executions::evidence::{Evidence, PackageTally};
use thenward_model::executions::execution::{Execution, ExecutionId};
use utoipa_axum::routes;

use crate::listeners::operator::SiteState;
use crate::listeners::operator::api::extract::Path;
use crate::listeners::operator::api::{Download, Result, Routes};
use crate::listeners::operator::auth::Auth;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(export_evidence))
        .routes(routes!(list_execution_packages))
        .routes(routes!(keep_execution, release_execution))
}

/// Who started and approved an execution, each node's outcome and packages, and what was skipped or refused.
#[utoipa::path(
    get, path = "/executions/{id}/evidence",
    params(("id" = i64, Path)),
    responses((status = OK, body = Evidence))
)]
async fn export_evidence(
    State(site): SiteState,
    Auth(actor): Auth,
    download: Download,
    Path(id): Path<ExecutionId>,
) -> Result<impl IntoResponse> {
    let evidence = site.services.executions.evidence(&actor, id).await?;
    let disposition = [(header::CONTENT_DISPOSITION, format!("attachment; filename=\"evidence-{id}.json\""))];
    Ok((disposition, download.send("application/json", evidence).await?))
}

/// What an execution's `patch` jobs changed, summed up by package.
#[utoipa::path(
    get, path = "/executions/{id}/packages",
    params(("id" = i64, Path)),
    responses((status = OK, body = List<PackageTally>))
)]
async fn list_execution_packages(
    State(site): SiteState,
    Auth(actor): Auth,
    Path(id): Path<ExecutionId>,
) -> Result<Json<List<PackageTally>>> {
    Ok(Json(List::whole(site.services.executions.execution_packages(&actor, id).await?)))
}

/// Keep an execution and its evidence beyond the usual retention.
#[utoipa::path(
    put, path = "/executions/{id}/keep",
    params(("id" = i64, Path)),
    responses((status = OK, body = Execution))
)]
async fn keep_execution(
    State(site): SiteState,
    Auth(actor): Auth,
    Path(id): Path<ExecutionId>,
) -> Result<Json<Execution>> {
    Ok(Json(site.services.executions.keep_execution(&actor, id).await?))
}

/// Let retention delete an execution again.
#[utoipa::path(
    delete, path = "/executions/{id}/keep",
    params(("id" = i64, Path)),
    responses((status = OK, body = Execution))
)]
async fn release_execution(
    State(site): SiteState,
    Auth(actor): Auth,
    Path(id): Path<ExecutionId>,
) -> Result<Json<Execution>> {
    Ok(Json(site.services.executions.release_execution(&actor, id).await?))
}
