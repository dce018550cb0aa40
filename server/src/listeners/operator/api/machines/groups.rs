//! Scaling groups.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use thenward_model::core::list::List;
use thenward_model::core::rights::Permission;
use thenward_model::executions::start::StepPreview;
use thenward_model::machines::group::{Group, GroupDefinition, Resize, Sample};
use utoipa_axum::routes;

use crate::listeners::operator::SiteState;
use crate::listeners::operator::api::extract::{Body, Expected, ExpectedHeaders, Path, Query, etag};
use crate::listeners::operator::api::{Result, Routes};
use crate::listeners::operator::auth::Auth;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_groups))
        .routes(routes!(find_group, put_group, delete_group))
        .routes(routes!(resize_group))
        .routes(routes!(preview_group))
        .routes(routes!(post_metrics))
        .routes(routes!(group_history))
}

#[derive(serde::Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
struct HistoryLength {
    /// How many minutes of history to return. The default is a day.
    minutes: Option<u32>,
}

/// List the scaling groups by name.
#[utoipa::path(get, path = "/groups", responses((status = OK, body = List<Group>)))]
async fn list_groups(State(site): SiteState, Auth(actor): Auth) -> Result<Json<List<Group>>> {
    Ok(Json(List::whole(site.services.groups.groups(&actor).await?)))
}

/// One scaling group, and what it is doing.
#[utoipa::path(
    get, path = "/groups/{name}",
    params(("name" = String, Path)),
    responses((status = OK, body = Group))
)]
async fn find_group(State(site): SiteState, Auth(actor): Auth, Path(name): Path<String>) -> Result<impl IntoResponse> {
    let group = site.services.groups.group(&actor, &name).await?;
    Ok((etag(&group.version), Json(group)))
}

/// Save a group, from JSON or YAML.
#[utoipa::path(
    put, path = "/groups/{name}",
    params(("name" = String, Path), ExpectedHeaders),
    request_body = GroupDefinition,
    responses((status = OK, body = Group))
)]
async fn put_group(
    State(site): SiteState,
    Auth(actor): Auth,
    Path(name): Path<String>,
    Expected(expected): Expected,
    body: Body,
) -> Result<impl IntoResponse> {
    let group = site.services.groups.put_group(&actor, &name, &body.text()?, &expected).await?;
    Ok((etag(&group.version), Json(group)))
}

/// Delete a group. Its machines stay.
#[utoipa::path(
    delete, path = "/groups/{name}",
    params(("name" = String, Path), ExpectedHeaders),
    responses((status = NO_CONTENT))
)]
async fn delete_group(
    State(site): SiteState,
    Auth(actor): Auth,
    Path(name): Path<String>,
    Expected(expected): Expected,
) -> Result<StatusCode> {
    site.services.groups.delete_group(&actor, &name, &expected).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Set only a group's wanted size. With `from`, the response is 412 unless that is the current wanted size.
#[utoipa::path(
    put, path = "/groups/{name}/wanted",
    params(("name" = String, Path)),
    request_body = Resize,
    responses((status = OK, body = Group))
)]
async fn resize_group(
    State(site): SiteState,
    Auth(actor): Auth,
    Path(name): Path<String>,
    body: Body,
) -> Result<Json<Group>> {
    actor.require(Permission::Operate)?;
    Ok(Json(site.services.groups.resize_group(&actor, &name, body.json()?).await?))
}

/// The steps that saving this definition of a group would start.
#[utoipa::path(
    post, path = "/groups/{name}/preview",
    params(("name" = String, Path)),
    request_body = GroupDefinition,
    responses((status = OK, body = List<StepPreview>))
)]
async fn preview_group(
    State(site): SiteState,
    Auth(actor): Auth,
    Path(name): Path<String>,
    body: Body,
) -> Result<Json<List<StepPreview>>> {
    Ok(Json(List::whole(site.services.groups.preview_group(&actor, &name, &body.text()?).await?.steps)))
}

/// Submit the current values of the metrics that a group's rules use.
#[utoipa::path(
    post, path = "/groups/{name}/metrics",
    params(("name" = String, Path)),
    request_body = std::collections::BTreeMap<String, f64>,
    responses((status = NO_CONTENT))
)]
async fn post_metrics(
    State(site): SiteState,
    Auth(actor): Auth,
    Path(name): Path<String>,
    body: Body,
) -> Result<StatusCode> {
    site.services.groups.post_metrics(&actor, &name, body.json()?).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// A group's size and metrics over time, in up to about 300 points, oldest first.
#[utoipa::path(
    get, path = "/groups/{name}/history",
    params(("name" = String, Path), HistoryLength),
    responses((status = OK, body = List<Sample>))
)]
async fn group_history(
    State(site): SiteState,
    Auth(actor): Auth,
    Path(name): Path<String>,
    Query(length): Query<HistoryLength>,
) -> Result<Json<List<Sample>>> {
    let minutes = length.minutes.unwrap_or(24 * 60);
    Ok(Json(List::whole(site.services.groups.group_history(&actor, &name, minutes).await?)))
}
