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

/// A burst of events costs one reading.
const GATHER: Duration = Duration::from_millis(150);
/// A quiet run is no event, so pages are also read this often.
const ANYWAY: Duration = Duration::from_secs(15);

#[derive(Clone, Copy)]
pub struct Live {
    readings: RwSignal<u32>,
    is_gathering: StoredValue<bool>,
    pub connection: RwSignal<Connection>,
    /// The server's time, since this machine's may be wrong.
    pub now: RwSignal<DateTime<Utc>>,
}

#[derive(Clone, Copy, PartialEq, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Connection {
    Opening,
    Open,
    Lost,
}

/// Closes when it is dropped.
struct Stream {
    source: EventSource,
    _handlers: [Closure<dyn Fn()>; 3],
}

impl Live {
    pub fn provide() -> Self {
        let rendered_at = SharedValue::new(Utc::now).into_inner();
        let live = Self {
            readings: RwSignal::new(0),
            is_gathering: StoredValue::new(false),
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

    pub fn refresh(self) {
        if self.is_gathering.try_update_value(|gathering| std::mem::replace(gathering, true)) == Some(false) {
            let read = move || {
                self.is_gathering.try_set_value(false);
                self.readings.try_update(|count| *count += 1);
            };
            set_timeout(read, GATHER);
        }
    }

    fn follow(self, rendered_at: DateTime<Utc>) {
        let drift = rendered_at - Utc::now();
        let stream = StoredValue::new_local(self.open());
        every(ANYWAY, move || {
            if self.connection.get_untracked() == Connection::Open && !document().hidden() {
                self.refresh();
            }
        });
        every(Duration::from_secs(1), move || {
            // A browser allows six connections to one server, so a hidden tab gives its own up.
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
        let heard = Closure::<dyn Fn()>::new(move || self.refresh());
        let lost = Closure::<dyn Fn()>::new(move || self.connection.set(Connection::Lost));
        source.set_onopen(Some(opened.as_ref().unchecked_ref()));
        source.set_onmessage(Some(heard.as_ref().unchecked_ref()));
        source.set_onerror(Some(lost.as_ref().unchecked_ref()));
        Some(Stream { source, _handlers: [opened, heard, lost] })
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        self.source.close();
    }
}

/// Data that is read again whenever `key` changes or something happens on the server.
pub fn load<K, T, F>(
    key: impl Fn() -> K + Send + Sync + 'static,
    fetch: impl Fn(K) -> F + Send + Sync + 'static,
) -> Resource<Result<T>>
where
    K: Clone + PartialEq + Send + Sync + 'static,
    T: Serialize + DeserializeOwned + Send + Sync + 'static,
    F: Future<Output = Result<T>> + Send + 'static,
{
    let readings = Live::get().readings;
    Resource::new(move || (key(), readings.get()), move |(key, _)| fetch(key))
}

/// Repeats `action` for as long as the current effect or component lives. Only for the browser.
pub fn every(period: Duration, action: impl Fn() + 'static) {
    if let Ok(timer) = set_interval_with_handle(action, period) {
        on_cleanup(move || timer.clear());
    }
}

/// For a page that shows what changes with no event.
pub fn keep_refreshing() {
    let live = Live::get();
    Effect::new(move || every(Duration::from_secs(3), move || live.refresh()));
}
