//! Keeps pages current: any event on the server makes the open page read its data again.

use std::time::Duration;

use chrono::{DateTime, Utc};
use leptos::prelude::*;
use leptos::wasm_bindgen::JsCast;
use leptos::wasm_bindgen::closure::Closure;
use serde::Serialize;
use serde::de::DeserializeOwned;
use web_sys::EventSource;

use crate::failure::Result;

/// The delay before a refresh, so that a burst of events causes only one.
const REFRESH_DEBOUNCE: Duration = Duration::from_millis(150);
/// The interval at which pages refresh without an event, because a run that changes nothing emits none.
const FALLBACK_REFRESH_INTERVAL: Duration = Duration::from_secs(15);

/// The live-update state that the frame shares with every page.
#[derive(Clone, Copy)]
pub struct Live {
    refresh_count: RwSignal<u32>,
    is_refresh_scheduled: StoredValue<bool>,
    pub connection: RwSignal<Connection>,
    /// The current time by the server's clock, since the browser's clock may be wrong.
    pub now: RwSignal<DateTime<Utc>>,
}

/// The state of the connection to the server's event stream.
#[derive(Clone, Copy, PartialEq, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Connection {
    Opening,
    Open,
    Lost,
}

/// An open event stream with its handlers. Dropping it closes the connection.
struct Stream {
    source: EventSource,
    _handlers: [Closure<dyn Fn()>; 3],
}

impl Live {
    pub fn provide() -> Self {
        let rendered_at = SharedValue::new(Utc::now).into_inner();
        let live = Self {
            refresh_count: RwSignal::new(0),
            is_refresh_scheduled: StoredValue::new(false),
            connection: RwSignal::new(Connection::Opening),
            now: RwSignal::new(rendered_at),
        };
        provide_context(live);
        Effect::new(move || live.follow(rendered_at));
        live
    }

    pub fn get() -> Self {
        expect_context()
    }

    /// Schedules a reload of all live data, unless one is already scheduled.
    pub fn refresh(self) {
        if self.is_refresh_scheduled.try_update_value(|scheduled| std::mem::replace(scheduled, true)) == Some(false) {
            let read = move || {
                self.is_refresh_scheduled.try_set_value(false);
                self.refresh_count.try_update(|count| *count += 1);
            };
            set_timeout(read, REFRESH_DEBOUNCE);
        }
    }

    /// Opens the event stream, and starts the timers that refresh, reconnect and advance `now`.
    fn follow(self, rendered_at: DateTime<Utc>) {
        let drift = rendered_at - Utc::now();
        let stream = StoredValue::new_local(self.open());
        every(FALLBACK_REFRESH_INTERVAL, move || {
            if self.connection.get_untracked() == Connection::Open && !document().hidden() {
                self.refresh();
            }
        });
        every(Duration::from_secs(1), move || {
            // A browser allows six connections to one server, so a hidden tab closes its stream.
            let is_visible = !document().hidden();
            stream.update_value(|stream| match stream {
                _ if !is_visible => *stream = None,
                Some(open) if open.source.ready_state() != EventSource::CLOSED => {}
                _ => *stream = self.open(),
            });
            if is_visible {
                self.now.set(Utc::now() + drift);
            }
        });
    }

    fn open(self) -> Option<Stream> {
        let source = EventSource::new("/api/v1/events?after=latest").ok()?;
        let opened = Closure::<dyn Fn()>::new(move || {
            self.connection.set(Connection::Open);
            self.refresh();
        });
        let on_message = Closure::<dyn Fn()>::new(move || self.refresh());
        let lost = Closure::<dyn Fn()>::new(move || self.connection.set(Connection::Lost));
        source.set_onopen(Some(opened.as_ref().unchecked_ref()));
        source.set_onmessage(Some(on_message.as_ref().unchecked_ref()));
        source.set_onerror(Some(lost.as_ref().unchecked_ref()));
        Some(Stream { source, _handlers: [opened, on_message, lost] })
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        self.source.close();
    }
}

/// Creates a resource that is fetched again whenever `key` changes or something happens on the server.
pub fn load<K, T, F>(
    key: impl Fn() -> K + Send + Sync + 'static,
    fetch: impl Fn(K) -> F + Send + Sync + 'static,
) -> Resource<Result<T>>
where
    K: Clone + PartialEq + Send + Sync + 'static,
    T: Serialize + DeserializeOwned + Send + Sync + 'static,
    F: Future<Output = Result<T>> + Send + 'static,
{
    let refresh_count = Live::get().refresh_count;
    Resource::new(move || (key(), refresh_count.get()), move |(key, _)| fetch(key))
}

/// Repeats `action` for as long as the current effect or component lives. Call this only in the browser.
pub fn every(period: Duration, action: impl Fn() + 'static) {
    if let Ok(timer) = set_interval_with_handle(action, period) {
        on_cleanup(move || timer.clear());
    }
}

/// Refreshes the page every few seconds, for data that changes without an event.
pub fn keep_refreshing() {
    let live = Live::get();
    Effect::new(move || every(Duration::from_secs(3), move || live.refresh()));
}
