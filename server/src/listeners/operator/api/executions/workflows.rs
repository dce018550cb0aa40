//! Saving, checking and editing workflows.

use axum::Json;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use thenward_model::core::list::{List, Paging};
use thenward_model::executions::checker;
use thenward_model::executions::workflow::{Edit, Layout, Point, Problem, WorkflowFile, WorkflowSummary};
use thenward_services::{Error, Precondition, SaveOptions};
use utoipa_axum::routes;

use crate::listeners::operator::SiteState;
use crate::listeners::operator::api::extract::{Body, Expected, ExpectedHeaders, Path, Query};
use crate::listeners::operator::api::{Result, Routes, created_if};
use crate::listeners::operator::auth::Auth;
use crate::listeners::operator::guard::header_contains;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_workflows))
        .routes(routes!(find_workflow, save_workflow, delete_workflow))
        .routes(routes!(rename_workflow))
        .routes(routes!(duplicate_workflow))
        .routes(routes!(check_workflow))
        .routes(routes!(edit_workflow))
        .routes(routes!(find_layout, save_layout))
        .routes(routes!(find_schema))
}

#[derive(serde::Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
struct ForceOption {
    /// Make the change even if it breaks workflows that use this one, or replaces a built-in one. Otherwise that is a
    /// 409.
    #[serde(default)]
    force: bool,
}

#[derive(serde::Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
struct BatchOption {
    /// Other workflows that you are about to save, separated by commas. This change is allowed to break them.
    also_saving: Option<String>,
}

#[derive(serde::Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
struct FormatOptions {
    /// Set to `yaml` to get YAML from a client that cannot set `Accept`.
    format: Option<String>,
}

#[derive(serde::Serialize, utoipa::ToSchema)]
struct Findings {
    problems: Vec<Problem>,
    /// Warnings about the file's use of secrets. They do not prevent saving.
    warnings: Vec<Problem>,
}

#[derive(serde::Deserialize, utoipa::ToSchema)]
struct Revision {
    source: String,
    #[serde(flatten)]
    edit: Edit,
}

#[derive(serde::Deserialize, utoipa::ToSchema)]
#[serde(deny_unknown_fields)]
struct NewWorkflowName {
    /// The new name of the workflow, or the name of its copy.
    to: String,
}

/// Workflows, by name.
#[utoipa::path(get, path = "/workflows", params(Paging), responses((status = OK, body = List<WorkflowSummary>)))]
async fn list_workflows(
    State(site): SiteState,
    Auth(actor): Auth,
    Query(paging): Query<Paging>,
) -> Result<Json<List<WorkflowSummary>>> {
    Ok(Json(site.services.workflows.workflows(&actor, &paging).await?))
}

// The OpenAPI document would keep a line break in a doc comment, so this summary is one string.
#[doc = "A workflow's file: as it was written with `Accept: application/yaml`, and otherwise as JSON. \
    The `ETag` is its version."]
#[utoipa::path(
    get, path = "/workflows/{name}", params(("name" = String, Path), FormatOptions),
    responses((status = OK, content((Object = "application/json"), (Object = "application/yaml"))))
)]
async fn find_workflow(
    State(site): SiteState,
    Auth(actor): Auth,
    Path(name): Path<String>,
    Query(options): Query<FormatOptions>,
    headers: HeaderMap,
) -> Result<Response> {
    let file = site.services.workflows.workflow(&actor, &name).await?;
    let as_yaml = options.format.as_deref() == Some("yaml") || wants_yaml(&headers);
    file_response(file, as_yaml)
}

/// Save a workflow as its next version. 422 lists every problem with its line.
#[utoipa::path(
    put, path = "/workflows/{name}",
    params(
        ("name" = String, Path), ForceOption, BatchOption,
        ("If-Match" = Option<String>, Header, description = "Save only over this version; 409 otherwise"),
        ("If-None-Match" = Option<String>, Header, description = "With `*`, save only a new workflow; 412 otherwise")
    ),
    request_body(content((Object = "application/yaml"), (Object = "application/json"))),
    responses((status = OK, body = Object), (status = CREATED, body = Object))
)]
async fn save_workflow(
    State(site): SiteState,
    Auth(actor): Auth,
    Path(name): Path<String>,
    (Query(ForceOption { force }), Query(batch)): (Query<ForceOption>, Query<BatchOption>),
    Expected(expected): Expected,
    headers: HeaderMap,
    Body(body): Body,
) -> Result<Response> {
    let source = checker::decode(&body).map_err(|problem| Error::Problems(vec![problem]))?;
    let also_saving = batch.also_saving.iter().flat_map(|names| names.split(',')).map(str::to_owned).collect();
    let conditions = match expected {
        Precondition::Version(tag) => {
            let advice = "If-Match must be a workflow's ETag, such as \"3\"";
            SaveOptions::over(tag.parse().map_err(|_| Error::Invalid(advice.into()))?)
        }
        expected => SaveOptions { expected, ..SaveOptions::default() },
    };
    let options = SaveOptions { force, also_saving, ..conditions };
    let (file, is_new) = match site.services.workflows.save_workflow(&actor, &name, &source, &options).await {
        Err(Error::Outdated(why)) if headers.contains_key(header::IF_MATCH) => return Err(Error::Conflict(why).into()),
        saved => saved?,
    };
    Ok((created_if(is_new), file_response(file, wants_yaml(&headers))?).into_response())
}

/// Delete a workflow. Its executions stay.
#[utoipa::path(
    delete, path = "/workflows/{name}",
    params(("name" = String, Path), ForceOption, ExpectedHeaders),
    responses((status = NO_CONTENT))
)]
async fn delete_workflow(
    State(site): SiteState,
    Auth(actor): Auth,
    Path(name): Path<String>,
    Query(ForceOption { force }): Query<ForceOption>,
    Expected(expected): Expected,
) -> Result<StatusCode> {
    site.services.workflows.delete_workflow(&actor, &name, force, &expected).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Rename a workflow. Its history, executions and triggers follow, and so do the workflows and limits that name it.
#[utoipa::path(
    post, path = "/workflows/{name}/rename",
    params(("name" = String, Path), ExpectedHeaders),
    request_body = NewWorkflowName,
    responses((status = OK, body = WorkflowFile))
)]
async fn rename_workflow(
    State(site): SiteState,
    Auth(actor): Auth,
    Path(name): Path<String>,
    Expected(expected): Expected,
    body: Body,
) -> Result<Json<WorkflowFile>> {
    let NewWorkflowName { to } = body.json()?;
    Ok(Json(site.services.workflows.rename_workflow(&actor, &name, &to, &expected).await?.file))
}

/// Save a copy of a saved or built-in workflow, with its layout and without its triggers.
#[utoipa::path(
    post, path = "/workflows/{name}/duplicate",
    params(("name" = String, Path), ExpectedHeaders),
    request_body = NewWorkflowName,
    responses((status = CREATED, body = WorkflowFile))
)]
async fn duplicate_workflow(
    State(site): SiteState,
    Auth(actor): Auth,
    Path(name): Path<String>,
    Expected(expected): Expected,
    body: Body,
) -> Result<(StatusCode, Json<WorkflowFile>)> {
    let NewWorkflowName { to } = body.json()?;
    let copy = site.services.workflows.duplicate_workflow(&actor, &name, &to, &expected).await?;
    Ok((StatusCode::CREATED, Json(copy.file)))
}

/// Check a workflow file and list every problem. Nothing is saved.
#[utoipa::path(
    post, path = "/workflows/{name}/check",
    params(("name" = String, Path)),
    request_body(content((Object = "application/yaml"), (Object = "application/json"))),
    responses((status = OK, body = Findings))
)]
async fn check_workflow(
    State(site): SiteState,
    Auth(actor): Auth,
    Path(name): Path<String>,
    Body(body): Body,
) -> Result<Json<Findings>> {
    let source = checker::decode(&body).map_err(|problem| Error::Problems(vec![problem]))?;
    let checked = site.services.workflows.check_workflow(&actor, Some(&name), &source).await?;
    Ok(Json(Findings { problems: checked.problems, warnings: checked.warnings }))
}

/// Patch a file's text as the editor does, keeping its comments and order. Nothing is saved.
#[utoipa::path(
    post, path = "/workflows/{name}/edit", params(("name" = String, Path)), request_body = Revision,
    responses((status = OK, body = Object, content_type = "application/yaml"))
)]
async fn edit_workflow(
    State(site): SiteState,
    Auth(actor): Auth,
    Path(name): Path<String>,
    body: Body,
) -> Result<Response> {
    let Revision { source, edit } = body.json()?;
    let edited = site.services.workflows.edit_workflow(&actor, &name, &source, edit).await?;
    Ok(([(header::CONTENT_TYPE, "application/yaml")], edited).into_response())
}

/// The position of each step in the editor. An empty layout means that steps are placed automatically.
#[utoipa::path(
    get, path = "/workflows/{name}/layout",
    params(("name" = String, Path)),
    responses((status = OK, body = BTreeMap<String, Point>))
)]
async fn find_layout(State(site): SiteState, Auth(actor): Auth, Path(name): Path<String>) -> Result<Json<Layout>> {
    Ok(Json(site.services.workflows.workflow_layout(&actor, &name).await?))
}

/// Save the position of each step in the editor. This creates no new version.
#[utoipa::path(
    put, path = "/workflows/{name}/layout",
    params(("name" = String, Path)),
    request_body = BTreeMap<String, Point>,
    responses((status = NO_CONTENT))
)]
async fn save_layout(
    State(site): SiteState,
    Auth(actor): Auth,
    Path(name): Path<String>,
    body: Body,
) -> Result<StatusCode> {
    site.services.workflows.save_layout(&actor, &name, &body.json()?).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// The JSON Schema of workflow files. It needs no token.
#[utoipa::path(get, path = "/workflow.schema.json", security(()), responses((status = OK, body = Object)))]
async fn find_schema() -> Response {
    ([(header::CONTENT_TYPE, "application/json")], checker::SCHEMA).into_response()
}

fn wants_yaml(request: &HeaderMap) -> bool {
    header_contains(request, header::ACCEPT, "yaml")
}

fn file_response(file: WorkflowFile, as_yaml: bool) -> Result<Response> {
    let headers = [(header::ETAG, format!("\"{}\"", file.version)), (header::VARY, "accept".into())];
    if as_yaml {
        return Ok((headers, [(header::CONTENT_TYPE, "application/yaml")], file.source).into_response());
    }
    let mut document = checker::to_json(&file.source).map_err(|problem| Error::Problems(vec![problem]))?;
    document["name"] = file.name.into();
    Ok((headers, Json(document)).into_response())
}
