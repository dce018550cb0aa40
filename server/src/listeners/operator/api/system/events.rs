//! The event log, as a list and as a stream.

use std::time::Duration;

use axum::Json;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use thenward_model::core::event::{Chain, Event, EventFilter};
use thenward_model::core::list::{List, Paging};
use thenward_model::executions::execution::ExecutionId;
use utoipa_axum::routes;

use crate::listeners::operator::SiteState;
use crate::listeners::operator::api::extract::{Path, Query};
use crate::listeners::operator::api::{ApiError, Result, Routes};
use crate::listeners::operator::auth::{Auth, Credentials};
use crate::listeners::operator::event_stream::EventStream;
use crate::listeners::operator::guard::header_contains;

const MAX_WAIT_SECONDS: u8 = 50;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(list_events)).routes(routes!(find_event)).routes(routes!(list_causes))
}

#[derive(serde::Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
struct ListOptions {
    /// An event's id, or `latest`. From the first event by default.
    after: Option<String>,
    /// List the newest events first, and ignore `after`.
    #[serde(default)]
    newest: bool,
    /// If there are no events to list, wait up to this many seconds for one; at most 50.
    wait: Option<u8>,
}

/// Events, oldest first. With `Accept: text/event-stream`, a stream that honours `Last-Event-ID`.
#[utoipa::path(
    get, path = "/events", params(ListOptions, EventFilter, Paging),
    responses((status = OK, content((List<Event> = "application/json"), (String = "text/event-stream"))))
)]
async fn list_events(
    State(site): SiteState,
    credentials: Credentials,
    Query(options): Query<ListOptions>,
    Query(filter): Query<EventFilter>,
    Query(paging): Query<Paging>,
    headers: HeaderMap,
) -> Result<Response> {
    let actor = credentials.actor(&site).await?;
    let latest = site.services.events.last_event_id(&actor).await?;
    let after = match headers.get("last-event-id").and_then(|id| id.to_str().ok()).or(options.after.as_deref()) {
        None | Some("") => 0,
        Some("latest") => latest,
        Some(id) => id
            .parse()
            .map_err(|_| ApiError::new(StatusCode::BAD_REQUEST, "“after” must be an event's id, or latest"))?,
    };
    if header_contains(&headers, header::ACCEPT, "text/event-stream") {
        let follower = site.services.events.follow(&actor, filter, after).await?;
        return Ok(EventStream { site, credentials, follower }.into_response());
    }

    let list = |actor| {
        let services = site.services.clone();
        let filter = filter.clone();
        let paging = paging.clone();
        site.services.page_lane.run(async move {
            if options.newest {
                services.events.newest_events(&actor, &filter, &paging).await
            } else {
                services.events.events(&actor, &filter, after, &paging).await
            }
        })
    };
    let mut found = list(actor.clone()).await??;
    if let Some(seconds) = options.wait.filter(|_| found.total == 0) {
        let wait = Duration::from_secs(seconds.min(MAX_WAIT_SECONDS).into());
        let next_event = site.services.events.await_event(&actor, &filter, after);
        tokio::time::timeout(wait, site.shutdown.requested.run_until_cancelled(next_event)).await.ok();
        found = list(credentials.fresh_actor(&site).await?).await??;
    }
    Ok(Json(found).into_response())
}

/// One event, with the executions that led to it and those that it led to.
#[utoipa::path(get, path = "/events/{id}", params(("id" = i64, Path)), responses((status = OK, body = Chain)))]
async fn find_event(State(site): SiteState, Auth(actor): Auth, Path(id): Path<i64>) -> Result<Json<Chain>> {
    Ok(Json(site.services.events.event_chain(&actor, id).await?))
}

/// The first few events that caused a trigger to start this execution.
#[utoipa::path(
    get, path = "/executions/{id}/causes",
    params(("id" = i64, Path)),
    responses((status = OK, body = List<Event>))
)]
async fn list_causes(
    State(site): SiteState,
    Auth(actor): Auth,
    Path(id): Path<ExecutionId>,
) -> Result<Json<List<Event>>> {
    Ok(Json(site.services.executions.execution_causes(&actor, id).await?))
}
