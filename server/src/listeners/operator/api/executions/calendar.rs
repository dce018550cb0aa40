//! The calendar, blackouts, and an admin's override of them.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use chrono::{DateTime, Utc};
use thenward_model::core::list::List;
use thenward_model::core::rights::Permission;
use thenward_model::executions::blackout::{Blackout, NamedBlackout};
use thenward_model::executions::calendar::CalendarEntry;
use thenward_model::executions::execution::{Execution, ExecutionId};
use thenward_services::version_of;
use utoipa_axum::routes;

use crate::listeners::operator::SiteState;
use crate::listeners::operator::api::extract::{Body, Expected, ExpectedHeaders, Path, Query, etag};
use crate::listeners::operator::api::{Result, Routes};
use crate::listeners::operator::auth::Auth;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_calendar))
        .routes(routes!(list_blackouts))
        .routes(routes!(find_blackout, save_blackout, delete_blackout))
        .routes(routes!(override_blackouts))
}

#[derive(serde::Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
struct Period {
    /// The default is now.
    from: Option<DateTime<Utc>>,
    /// The default is a week after `from`, and the maximum is 35 days after it.
    to: Option<DateTime<Utc>>,
}

#[derive(serde::Deserialize, utoipa::ToSchema)]
struct OverrideRequest {
    reason: String,
}

/// The blackouts, timed starts, schedules and windows that fall between two times.
#[utoipa::path(get, path = "/calendar", params(Period), responses((status = OK, body = List<CalendarEntry>)))]
async fn list_calendar(
    State(site): SiteState,
    Auth(actor): Auth,
    Query(Period { from, to }): Query<Period>,
) -> Result<Json<List<CalendarEntry>>> {
    Ok(Json(List::whole(site.services.calendar.calendar(&actor, from, to).await?)))
}

/// Every blackout, by name.
#[utoipa::path(get, path = "/blackouts", responses((status = OK, body = List<NamedBlackout>)))]
async fn list_blackouts(State(site): SiteState, Auth(actor): Auth) -> Result<Json<List<NamedBlackout>>> {
    Ok(Json(List::whole(site.services.blackouts.blackouts(&actor).await?)))
}

/// One blackout, in the form that `PUT` takes.
#[utoipa::path(
    get, path = "/blackouts/{name}",
    params(("name" = String, Path)),
    responses((status = OK, body = Blackout))
)]
async fn find_blackout(
    State(site): SiteState,
    Auth(actor): Auth,
    Path(name): Path<String>,
) -> Result<impl IntoResponse> {
    Ok(with_etag(site.services.blackouts.blackout(&actor, &name).await?))
}

/// Add or change a blackout.
#[utoipa::path(
    put, path = "/blackouts/{name}",
    params(("name" = String, Path), ExpectedHeaders),
    request_body = Blackout,
    responses((status = OK, body = Blackout))
)]
async fn save_blackout(
    State(site): SiteState,
    Auth(actor): Auth,
    Path(name): Path<String>,
    Expected(expected): Expected,
    body: Body,
) -> Result<impl IntoResponse> {
    actor.require(Permission::Administer)?;
    let blackout = body.json()?;
    site.services.blackouts.save_blackout(&actor, &name, &blackout, &expected).await?;
    Ok(with_etag(blackout))
}

/// Delete a blackout. The nodes that wait for it start at once.
#[utoipa::path(
    delete, path = "/blackouts/{name}",
    params(("name" = String, Path), ExpectedHeaders),
    responses((status = NO_CONTENT))
)]
async fn delete_blackout(
    State(site): SiteState,
    Auth(actor): Auth,
    Path(name): Path<String>,
    Expected(expected): Expected,
) -> Result<StatusCode> {
    site.services.blackouts.delete_blackout(&actor, &name, &expected).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Let an execution change nodes that are in a blackout.
#[utoipa::path(
    post, path = "/executions/{id}/override-blackouts",
    params(("id" = i64, Path)),
    request_body = OverrideRequest,
    responses((status = OK, body = Execution))
)]
async fn override_blackouts(
    State(site): SiteState,
    Auth(actor): Auth,
    Path(id): Path<ExecutionId>,
    body: Body,
) -> Result<Json<Execution>> {
    actor.require(Permission::Administer)?;
    let OverrideRequest { reason } = body.json()?;
    Ok(Json(site.services.executions.override_blackouts(&actor, id, &reason).await?))
}

fn with_etag(blackout: Blackout) -> impl IntoResponse {
    (etag(&version_of(&blackout)), Json(blackout))
}
