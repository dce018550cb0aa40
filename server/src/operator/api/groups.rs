use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use thenward_model::core::list::List;
use thenward_model::executions::start::StepPreview;
use thenward_model::machines::group::{Group, GroupDefinition, Sample};
use utoipa_axum::routes;

use super::extract::{Body, Path, Query};
use super::{Result, Routes};
use crate::operator::Shared;
use crate::operator::auth::Who;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_groups))
        .routes(routes!(find_group, put_group, delete_group))
        .routes(routes!(preview_group))
        .routes(routes!(post_metrics))
        .routes(routes!(group_history))
}

#[derive(serde::Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
struct Past {
    /// A day by default.
    minutes: Option<u32>,
}

/// By name.
#[utoipa::path(get, path = "/groups", responses((status = OK, body = List<Group>)))]
async fn list_groups(State(site): Shared, Who(actor): Who) -> Result<Json<List<Group>>> {
    Ok(Json(List::whole(site.services.groups(&actor).await?)))
}

/// One group, and what it is doing.
#[utoipa::path(get, path = "/groups/{name}", params(("name" = String, Path)), responses((status = OK, body = Group)))]
async fn find_group(State(site): Shared, Who(actor): Who, Path(name): Path<String>) -> Result<Json<Group>> {
    Ok(Json(site.services.group(&actor, &name).await?))
}

/// Save a group, from JSON or YAML.
#[utoipa::path(put, path = "/groups/{name}", params(("name" = String, Path)), request_body = GroupDefinition, responses((status = OK, body = Group)))]
async fn put_group(State(site): Shared, Who(actor): Who, Path(name): Path<String>, body: Body) -> Result<Json<Group>> {
    Ok(Json(site.services.put_group(&actor, &name, &body.text()?).await?))
}

/// Delete a group. Its machines stay.
#[utoipa::path(delete, path = "/groups/{name}", params(("name" = String, Path)), responses((status = NO_CONTENT)))]
async fn delete_group(State(site): Shared, Who(actor): Who, Path(name): Path<String>) -> Result<StatusCode> {
    site.services.delete_group(&actor, &name).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// The steps that saving this would start.
#[utoipa::path(post, path = "/groups/{name}/preview", params(("name" = String, Path)), request_body = GroupDefinition, responses((status = OK, body = List<StepPreview>)))]
async fn preview_group(
    State(site): Shared,
    Who(actor): Who,
    Path(name): Path<String>,
    body: Body,
) -> Result<Json<List<StepPreview>>> {
    Ok(Json(List::whole(site.services.preview_group(&actor, &name, &body.text()?).await?)))
}

/// Give the present values of metrics that its rules name.
#[utoipa::path(post, path = "/groups/{name}/metrics", params(("name" = String, Path)), request_body = std::collections::BTreeMap<String, f64>, responses((status = NO_CONTENT)))]
async fn post_metrics(
    State(site): Shared,
    Who(actor): Who,
    Path(name): Path<String>,
    body: Body,
) -> Result<StatusCode> {
    site.services.post_metrics(&actor, &name, body.json()?).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Its size and its metrics, at up to about 300 times, oldest first.
#[utoipa::path(get, path = "/groups/{name}/history", params(("name" = String, Path), Past), responses((status = OK, body = List<Sample>)))]
async fn group_history(
    State(site): Shared,
    Who(actor): Who,
    Path(name): Path<String>,
    Query(past): Query<Past>,
) -> Result<Json<List<Sample>>> {
    Ok(Json(List::whole(site.services.group_history(&actor, &name, past.minutes.unwrap_or(1440)).await?)))
}
