use axum::Json;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::sse::{self, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};
use thenward_model::event::Event;
use thenward_model::list::{List, Paging};
use utoipa_axum::routes;

use super::extract::Query;
use super::{ApiError, Result, Routes};
use crate::operator::Shared;
use crate::operator::auth::Who;
use crate::operator::guard::mentions;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(list_events))
}

#[derive(serde::Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
struct Start {
    /// An event's id, or `latest`. From the first event by default.
    after: Option<String>,
}

/// Events, oldest first. With `Accept: text/event-stream`, a stream that honours `Last-Event-ID`.
#[utoipa::path(
    get, path = "/events", params(Start, Paging),
    responses((status = OK, content((List<Event> = "application/json"), (String = "text/event-stream"))))
)]
async fn list_events(
    State(site): Shared,
    Who(actor): Who,
    Query(start): Query<Start>,
    Query(paging): Query<Paging>,
    headers: HeaderMap,
) -> Result<Response> {
    let latest = site.services.last_event_id(&actor).await?;
    let after = match headers.get("last-event-id").and_then(|id| id.to_str().ok()).or(start.after.as_deref()) {
        None | Some("") => 0,
        Some("latest") => latest,
        Some(id) => id
            .parse()
            .map_err(|_| ApiError::new(StatusCode::BAD_REQUEST, "“after” must be an event's id, or latest"))?,
    };
    if !mentions(&headers, header::ACCEPT, "text/event-stream") {
        return Ok(Json(site.services.events(&actor, Some(after), &paging).await?).into_response());
    }

    let ending = site.lifetime.ending.clone().cancelled_owned();
    let batches = stream::unfold((site, actor, after), async |(site, actor, after)| {
        let events = site.services.next_events(&actor, after).await.inspect_err(|error| error.log()).ok()?;
        let last = events.last()?.id;
        Some((stream::iter(events), (site, actor, last)))
    });
    let events = batches.flatten().map(|event| sse::Event::default().id(event.id.to_string()).json_data(event));
    // Something at once, since a proxy may hold the headers back until there is a body.
    let greeting = stream::iter([Ok(sse::Event::default().comment("ready"))]);
    let stream = Sse::new(greeting.chain(events).take_until(ending)).keep_alive(KeepAlive::default());
    Ok(([("x-accel-buffering", "no")], stream).into_response())
}
