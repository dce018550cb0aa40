//! The earlier versions of a workflow.

use axum::Json;
use axum::extract::State;
use thenward_model::core::list::{List, Paging};
use thenward_model::executions::workflow::{Version, WorkflowFile};
use utoipa_axum::routes;

use crate::listeners::operator::SiteState;
use crate::listeners::operator::api::extract::{Expected, ExpectedHeaders, Path, Query};
use crate::listeners::operator::api::{Result, Routes};
use crate::listeners::operator::auth::Auth;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_versions))
        .routes(routes!(find_version))
        .routes(routes!(diff_version))
        .routes(routes!(restore_version))
}

#[derive(serde::Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
struct DiffOptions {
    /// The version to compare with. The default is the previous version.
    from: Option<u32>,
}

/// A workflow's versions, newest first.
#[utoipa::path(
    get, path = "/workflows/{name}/versions",
    params(("name" = String, Path), Paging),
    responses((status = OK, body = List<Version>))
)]
async fn list_versions(
    State(site): SiteState,
    Auth(actor): Auth,
    Path(name): Path<String>,
    Query(paging): Query<Paging>,
) -> Result<Json<List<Version>>> {
    Ok(Json(site.services.workflows.workflow_versions(&actor, &name, &paging).await?))
}

/// One version, with its text.
#[utoipa::path(
    get, path = "/workflows/{name}/versions/{version}",
    params(("name" = String, Path), ("version" = u32, Path)),
    responses((status = OK, body = WorkflowFile))
)]
async fn find_version(
    State(site): SiteState,
    Auth(actor): Auth,
    Path((name, version)): Path<(String, u32)>,
) -> Result<Json<WorkflowFile>> {
    Ok(Json(site.services.workflows.workflow_version(&actor, &name, version).await?))
}

/// A unified diff from another version to this version.
#[utoipa::path(
    get, path = "/workflows/{name}/versions/{version}/diff",
    params(("name" = String, Path), ("version" = u32, Path), DiffOptions),
    responses((status = OK, body = String))
)]
async fn diff_version(
    State(site): SiteState,
    Auth(actor): Auth,
    Path((name, version)): Path<(String, u32)>,
    Query(options): Query<DiffOptions>,
) -> Result<String> {
    let file = site.services.workflows.workflow_version(&actor, &name, version).await?;
    let from = options.from.unwrap_or(version.saturating_sub(1));
    Ok(site.services.workflows.workflow_diff(&actor, &name, from, &file.source).await?)
}

/// Save this version's text as the next version.
#[utoipa::path(
    post, path = "/workflows/{name}/versions/{version}/restore",
    params(("name" = String, Path), ("version" = u32, Path), ExpectedHeaders),
    responses((status = OK, body = WorkflowFile))
)]
async fn restore_version(
    State(site): SiteState,
    Auth(actor): Auth,
    Path((name, version)): Path<(String, u32)>,
    Expected(expected): Expected,
) -> Result<Json<WorkflowFile>> {
    Ok(Json(site.services.workflows.restore_workflow(&actor, &name, version, expected).await?))
}
