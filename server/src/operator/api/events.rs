use std::time::Duration;

use axum::Json;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::sse::{self, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};
use thenward_model::core::event::{Chain, Event, EventFilter};
use thenward_model::core::list::{List, Paging};
use thenward_model::executions::execution::ExecutionId;
use utoipa_axum::routes;

use super::extract::{Path, Query};
use super::{ApiError, Result, Routes};
use crate::operator::Shared;
use crate::operator::auth::{Credentials, Who};
use crate::operator::guard::mentions;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(list_events)).routes(routes!(find_event)).routes(routes!(list_causes))
}

#[derive(serde::Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
struct Start {
    /// An event's id, or `latest`. From the first event by default.
    after: Option<String>,
    /// List the newest first, whatever `after` says.
    #[serde(default)]
    newest: bool,
    /// With nothing to list, wait up to this many seconds for something; at most 50.
    wait: Option<u8>,
}

/// Events, oldest first. With `Accept: text/event-stream`, a stream that honours `Last-Event-ID`.
#[utoipa::path(
    get, path = "/events", params(Start, EventFilter, Paging),
    responses((status = OK, content((List<Event> = "application/json"), (String = "text/event-stream"))))
)]
async fn list_events(
    State(site): Shared,
    credentials: Credentials,
    Query(start): Query<Start>,
    Query(filter): Query<EventFilter>,
    Query(paging): Query<Paging>,
    headers: HeaderMap,
) -> Result<Response> {
    let actor = credentials.actor(&site).await?;
    let latest = site.services.last_event_id(&actor).await?;
    let after = match headers.get("last-event-id").and_then(|id| id.to_str().ok()).or(start.after.as_deref()) {
        None | Some("") => 0,
        Some("latest") => latest,
        Some(id) => id
            .parse()
            .map_err(|_| ApiError::new(StatusCode::BAD_REQUEST, "“after” must be an event's id, or latest"))?,
    };
    if !mentions(&headers, header::ACCEPT, "text/event-stream") {
        let list = async |actor| match start.newest {
            true => site.services.newest_events(&actor, &filter, &paging).await,
            false => site.services.events(&actor, &filter, after, &paging).await,
        };
        let mut found = list(actor.clone()).await?;
        if let Some(seconds) = start.wait.filter(|_| found.total == 0) {
            let waiting = site.lifetime.ending.run_until_cancelled(site.services.next_events(&actor, &filter, after));
            tokio::time::timeout(Duration::from_secs(seconds.min(50).into()), waiting).await.ok();
            found = list(credentials.fresh_actor(&site).await?).await?;
        }
        return Ok(Json(found).into_response());
    }
    // Refuses a filter that could never match.
    site.services.events(&actor, &filter, latest, &Paging::first(1)).await?;

    let ending = site.lifetime.ending.clone().cancelled_owned();
    let batches = stream::unfold((site, credentials, filter, after), async |(site, credentials, filter, mut after)| {
        // Each time, so that it ends with its session, its user or its token.
        let actor = credentials.fresh_actor(&site).await.ok()?;
        let events =
            site.services.take_events(&actor, &filter, &mut after).await.inspect_err(|error| error.log()).ok()?;
        if events.is_empty() {
            site.services.await_event(after).await;
        }
        Some((stream::iter(events), (site, credentials, filter, after)))
    });
    let events = batches.flatten().map(|event| sse::Event::default().id(event.id.to_string()).json_data(event));
    // Something at once, since a proxy may hold the headers back until there is a body.
    let greeting = stream::iter([Ok(sse::Event::default().comment("ready"))]);
    let stream = Sse::new(greeting.chain(events).take_until(ending)).keep_alive(KeepAlive::default());
    Ok(([("x-accel-buffering", "no")], stream).into_response())
}

/// One event, with the executions that led to it and those that it led to.
#[utoipa::path(get, path = "/events/{id}", params(("id" = i64, Path)), responses((status = OK, body = Chain)))]
async fn find_event(State(site): Shared, Who(actor): Who, Path(id): Path<i64>) -> Result<Json<Chain>> {
    Ok(Json(site.services.event_chain(&actor, id).await?))
}

/// The first few of the events that a trigger started an execution for.
#[utoipa::path(get, path = "/executions/{id}/causes", params(("id" = i64, Path)), responses((status = OK, body = List<Event>)))]
async fn list_causes(State(site): Shared, Who(actor): Who, Path(id): Path<ExecutionId>) -> Result<Json<List<Event>>> {
    Ok(Json(site.services.execution_causes(&actor, id).await?))
}
