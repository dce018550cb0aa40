//! The event log as server-sent events.

use std::convert::Infallible;
use std::fmt::Write;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};
use thenward_services::{Actor, Follower, SharedEvent};
use tokio::time::Instant;

use super::Site;
use super::auth::Credentials;

/// A stream that has been quiet for this long sends a comment, so that a proxy keeps it open.
const KEEP_ALIVE_INTERVAL: Duration = Duration::from_secs(15);
const HEADERS: [(&str, &str); 3] =
    [("content-type", "text/event-stream"), ("cache-control", "no-cache"), ("x-accel-buffering", "no")];

/// A stream of events, which ends with its session, its user or its token.
pub struct EventStream {
    pub site: Arc<Site>,
    pub credentials: Credentials,
    pub follower: Follower,
}

impl EventStream {
    /// Waits for the next text to send. `None` ends the stream.
    async fn next_chunk(&mut self) -> Option<String> {
        let Self { site, credentials, follower } = self;
        let identify = || Box::pin(async { credentials.fresh_actor(site).await.unwrap_or(Actor::Nobody) });
        let quiet_until = Instant::now() + KEEP_ALIVE_INTERVAL;
        loop {
            follower.wait().await;
            let events = follower.take(identify).await.inspect_err(|error| error.log()).ok()?;
            if !events.is_empty() {
                return Some(frames(&events));
            }
            if Instant::now() >= quiet_until {
                return Some(":\n\n".to_owned());
            }
        }
    }
}

impl IntoResponse for EventStream {
    fn into_response(self) -> Response {
        let stopping = self.site.shutdown.requested.clone().cancelled_owned();
        let chunks = stream::unfold(self, async |mut source| Some((source.next_chunk().await?, source)));
        // A comment is sent at once, since a proxy may hold the headers back until there is a body.
        let ready = stream::iter([": ready\n\n".to_owned()]);
        let body = ready.chain(chunks).take_until(stopping).map(Ok::<_, Infallible>);
        (HEADERS, Body::from_stream(body)).into_response()
    }
}

/// Writes a frame for each event. Its JSON is on one line.
fn frames(events: &[Arc<SharedEvent>]) -> String {
    const FRAMING_BYTES: usize = 32;
    let mut text = String::with_capacity(events.iter().map(|shared| shared.json.len() + FRAMING_BYTES).sum());
    for shared in events {
        write!(text, "id: {}\ndata: {}\n\n", shared.event.id, shared.json).expect("a string takes any text");
    }
    text
}
