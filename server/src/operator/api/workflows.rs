use axum::Json;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use thenward_model::checker;
use thenward_model::list::{List, Paging};
use thenward_model::workflow::{WorkflowFile, WorkflowSummary};
use thenward_services::Error;
use utoipa_axum::routes;

use super::extract::{Body, Path, Query};
use super::{ApiError, Result, Routes, created_if};
use crate::operator::Shared;
use crate::operator::auth::Who;
use crate::operator::guard::mentions;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(list_workflows)).routes(routes!(find_workflow, save_workflow, delete_workflow))
}

/// Workflows, by name.
#[utoipa::path(get, path = "/workflows", params(Paging), responses((status = OK, body = List<WorkflowSummary>)))]
async fn list_workflows(
    State(site): Shared,
    Who(actor): Who,
    Query(paging): Query<Paging>,
) -> Result<Json<List<WorkflowSummary>>> {
    Ok(Json(site.services.workflows(&actor, &paging).await?))
}

/// A workflow's file: as it was written with `Accept: application/yaml`, and otherwise as JSON. The `ETag` is its version.
#[utoipa::path(
    get, path = "/workflows/{name}", params(("name" = String, Path)),
    responses((status = OK, content((Object = "application/json"), (String = "application/yaml"))))
)]
async fn find_workflow(
    State(site): Shared,
    Who(actor): Who,
    Path(name): Path<String>,
    headers: HeaderMap,
) -> Result<Response> {
    present(site.services.workflow(&actor, &name).await?, &headers)
}

/// Save a workflow as its next version. 422 lists every problem with its line.
#[utoipa::path(
    put, path = "/workflows/{name}",
    params(("name" = String, Path), ("If-Match" = Option<String>, Header, description = "Save only over this version; 409 otherwise")),
    request_body(content((String = "application/yaml"), (Object = "application/json"))),
    responses((status = OK, body = Object), (status = CREATED, body = Object))
)]
async fn save_workflow(
    State(site): Shared,
    Who(actor): Who,
    Path(name): Path<String>,
    headers: HeaderMap,
    Body(body): Body,
) -> Result<Response> {
    let source = checker::decode(&body).map_err(|problem| Error::Problems(vec![problem]))?;
    let (file, is_new) = site.services.save_workflow(&actor, &name, &source, based_on(&headers)?).await?;
    Ok((created_if(is_new), present(file, &headers)?).into_response())
}

/// Delete a workflow. Its executions stay.
#[utoipa::path(delete, path = "/workflows/{name}", params(("name" = String, Path)), responses((status = NO_CONTENT)))]
async fn delete_workflow(State(site): Shared, Who(actor): Who, Path(name): Path<String>) -> Result<StatusCode> {
    site.services.delete_workflow(&actor, &name).await?;
    Ok(StatusCode::NO_CONTENT)
}

fn present(file: WorkflowFile, request: &HeaderMap) -> Result<Response> {
    let headers = [(header::ETAG, format!("\"{}\"", file.version)), (header::VARY, "accept".into())];
    if mentions(request, header::ACCEPT, "yaml") {
        return Ok((headers, [(header::CONTENT_TYPE, "application/yaml")], file.source).into_response());
    }
    let mut document = checker::to_json(&file.source).map_err(|problem| Error::Problems(vec![problem]))?;
    document["name"] = file.name.into();
    Ok((headers, Json(document)).into_response())
}

fn based_on(headers: &HeaderMap) -> Result<Option<u32>> {
    let Some(tag) = headers.get(header::IF_MATCH).filter(|tag| *tag != "*") else { return Ok(None) };
    let version = tag.to_str().ok().and_then(|tag| tag.trim_start_matches("W/").trim_matches('"').parse().ok());
    version
        .map(Some)
        .ok_or_else(|| ApiError::new(StatusCode::BAD_REQUEST, "If-Match must be a workflow's ETag, such as \"3\""))
}
