//! The event log, as a list and as a stream.

use std::sync::Arc;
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

use crate::listeners::operator::api::extract::{Path, Query};
use crate::listeners::operator::api::{ApiError, Result, Routes};
use crate::listeners::operator::auth::{Auth, Credentials};
use crate::listeners::operator::guard::header_contains;
use crate::listeners::operator::{Site, SiteState};

const MAX_WAIT_SECONDS: u8 = 50;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(list_events)).routes(routes!(find_event)).routes(routes!(list_causes))
}

#[derive(serde::Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
struct ListOptions {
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
        // This query refuses a filter that could never match, while an error can still be sent.
        site.services.events.events(&actor, &filter, latest, &Paging::first(1)).await?;
        return Ok(EventStream { site, credentials, filter, after }.into_response());
    }

    let list = async |actor| {
        if options.newest {
            site.services.events.newest_events(&actor, &filter, &paging).await
        } else {
            site.services.events.events(&actor, &filter, after, &paging).await
        }
    };
    let mut found = list(actor.clone()).await?;
    if let Some(seconds) = options.wait.filter(|_| found.total == 0) {
        let wait = Duration::from_secs(seconds.min(MAX_WAIT_SECONDS).into());
        let next_events = site.services.events.next_events(&actor, &filter, after);
        tokio::time::timeout(wait, site.shutdown.requested.run_until_cancelled(next_events)).await.ok();
        found = list(credentials.fresh_actor(&site).await?).await?;
    }
    Ok(Json(found).into_response())
}

/// The events after a position, as server-sent events.
struct EventStream {
    site: Arc<Site>,
    credentials: Credentials,
    filter: EventFilter,
    after: i64,
}

impl EventStream {
    /// Gives the next events, or waits a little and gives none. `None` ends the stream.
    async fn next_batch(&mut self) -> Option<Vec<Event>> {
        // The caller is looked up each time, so that the stream ends with its session, its user or its token.
        let actor = self.credentials.fresh_actor(&self.site).await.ok()?;
        let log = &self.site.services.events;
        let taken = log.take_events(&actor, &self.filter, &mut self.after).await;
        let events = taken.inspect_err(|error| error.log()).ok()?;
        if events.is_empty() {
            log.await_event(&actor, self.after).await.ok()?;
        }
        Some(events)
    }
}

impl IntoResponse for EventStream {
    fn into_response(self) -> Response {
        let stopping = self.site.shutdown.requested.clone().cancelled_owned();
        let batches = stream::unfold(self, async |mut source| {
            let batch = source.next_batch().await?;
            Some((stream::iter(batch), source))
        });
        let events = batches.flatten().map(|event| sse::Event::default().id(event.id.to_string()).json_data(event));
        // A comment is sent at once, since a proxy may hold the headers back until there is a body.
        let ready = stream::iter([Ok(sse::Event::default().comment("ready"))]);
        let stream = Sse::new(ready.chain(events).take_until(stopping)).keep_alive(KeepAlive::default());
        ([("x-accel-buffering", "no")], stream).into_response()
    }
}

/// One event, with the executions that led to it and those that it led to.
#[utoipa::path(get, path = "/events/{id}", params(("id" = i64, Path)), responses((status = OK, body = Chain)))]
async fn find_event(State(site): SiteState, Auth(actor): Auth, Path(id): Path<i64>) -> Result<Json<Chain>> {
    Ok(Json(site.services.events.event_chain(&actor, id).await?))
}

/// The first few of the events that a trigger started an execution for.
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
