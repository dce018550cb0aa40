//! The event log.

use thenward_model::core::event::{Event, EventFilter, EventKind, NewEvent};

use crate::database::db::Filter;
use crate::database::value::{Bind, Json, Row};
use crate::{Db, Result, Visibility, Write};

/// Which way a list of events runs, and where it goes on from.
#[derive(Debug, Clone, Copy)]
pub enum EventOrder {
    After(i64),
    Before(Option<i64>),
}

impl Db {
    pub async fn event(&mut self, id: i64, visibility: Option<&Visibility>) -> Result<Option<Event>> {
        let filter = self.on_events_in(Filter::default().and("id = ?", Some(id)), visibility);
        self.optional(format!("SELECT * FROM events {}", filter.sql()), filter.params, read_in(visibility)).await
    }

    pub async fn events(
        &mut self,
        wanted: &EventFilter,
        visibility: Option<&Visibility>,
        order: EventOrder,
        limit: u32,
    ) -> Result<Vec<Event>> {
        let filter = self.on_events_in(filter(wanted), visibility);
        let (clause, params) = match order {
            EventOrder::After(id) => filter.and("id > ?", Some(id)).page("id", limit - 1),
            EventOrder::Before(id) => filter.and("id < ?", id).page("id DESC", limit - 1),
        };
        self.all(format!("SELECT * FROM events {clause}"), params, read_in(visibility)).await
    }

    /// Newest first.
    pub async fn events_between(
        &mut self,
        wanted: &EventFilter,
        slots: crate::Slots,
        limit: u32,
    ) -> Result<Vec<Event>> {
        let (page, params) =
            filter(wanted).and("at >= ?", Some(slots.from)).and("at < ?", Some(slots.to)).page("id DESC", limit);
        self.all(format!("SELECT * FROM events {page}"), params, read).await
    }

    pub async fn events_count(
        &mut self,
        wanted: &EventFilter,
        visibility: Option<&Visibility>,
        after: i64,
    ) -> Result<u64> {
        if *wanted == EventFilter::default() && visibility.is_none() {
            // Ids have no gaps, past those that retention has been through.
            let forgotten = self.events_forgotten().await?;
            let sql = "SELECT count(*) AS value FROM events WHERE id > $1 AND id <= $2";
            let spared: u64 = self.value(sql, params![after, forgotten]).await?;
            return Ok(spared + u64::try_from(self.event_last_id().await? - after.max(forgotten)).unwrap_or(0));
        }
        let filter = self.on_events_in(filter(wanted), visibility).and("id > ?", Some(after));
        self.value(format!("SELECT count(*) AS value FROM events {}", filter.sql()), filter.params).await
    }

    /// Oldest first.
    pub async fn events_after(&mut self, after: i64, limit: u32) -> Result<Vec<Event>> {
        self.all("SELECT * FROM events WHERE id > $1 ORDER BY id LIMIT $2", params![after, limit], read).await
    }

    /// Newest first, without those of single jobs, which would crowd out the rest.
    pub async fn events_recent(&mut self, visibility: Option<&Visibility>, limit: u32) -> Result<Vec<Event>> {
        let filter = self.on_events_in(Filter::default().also("type NOT LIKE 'job.%'".into()), visibility);
        let (page, params) = filter.page("id DESC", limit - 1);
        self.all(format!("SELECT * FROM events {page}"), params, read_in(visibility)).await
    }

    pub async fn event_last_id(&mut self) -> Result<i64> {
        self.value("SELECT last_event AS value FROM writer", params![]).await
    }

    /// The nodes that certificate events name, from the event after `after` up to `last`.
    pub async fn certificate_event_nodes(&mut self, after: i64, last: i64) -> Result<Vec<String>> {
        let sql = "SELECT DISTINCT node FROM events WHERE id > $1 AND id <= $2 AND type LIKE $3 AND node IS NOT NULL";
        self.all(sql, params![after, last, "certificate.%"], |row| row.get("node")).await
    }
}

impl Write {
    pub async fn events_append(
        &mut self,
        actor: Option<&str>,
        events: impl IntoIterator<Item = NewEvent>,
    ) -> Result<()> {
        let events: Vec<_> = events.into_iter().collect();
        let is_by_author = self.store.author.as_ref().is_some_and(|author| Some(&*author.name) == actor);
        for event in &events {
            self.appended.push(event.kind);
            if let Some(change) = event.change.as_ref().filter(|_| is_by_author) {
                self.audit_append(event.kind.as_str(), &event.message, change).await?;
            }
        }
        let now = self.now();
        let first = self.last_event + 1;
        let row = |(id, event): (i64, NewEvent)| {
            let details = Some(Json(&event.details)).filter(|_| !event.details.is_empty());
            params![id, now, event.kind, event.node, event.execution, actor, event.message, details]
        };
        let rows: Vec<_> = (first..).zip(events).map(row).collect();
        self.last_event += rows.len() as i64;
        self.insert_many("INSERT INTO events (id, at, type, node, execution_id, actor, message, details)", rows, "")
            .await
    }
}

fn filter(wanted: &EventFilter) -> Filter {
    let mut filter = Filter::default().and("node = ?", wanted.node.as_ref()).and("execution_id = ?", wanted.execution);
    if wanted.patterns().next().is_some() {
        // Spelled out, so that the index serves them.
        let kinds = EventKind::logged().filter(|kind| wanted.patterns().any(|pattern| kind.matches(pattern)));
        // The empty text keeps the list valid when no kind matches.
        let kinds = kinds.map(EventKind::as_str).chain([""]);
        let kinds: Vec<_> = kinds.map(|kind| filter.bind(kind.param())).collect();
        filter = filter.also(format!("type IN ({})", kinds.join(", ")));
    }
    // As the column's JSON spells it.
    let pair = |(key, value): (&str, &str)| format!("{}:{}", serde_json::json!(key), serde_json::json!(value));
    let detail = wanted.detail.as_ref().map(|text| pair(text.split_once('=').unwrap_or((text, ""))));
    filter = filter.and("length(replace(details, ?, '')) < length(details)", detail);
    let search = wanted.search.as_ref().map(|text| text.to_ascii_lowercase());
    filter.and("length(replace(lower(message), ?, '')) < length(message)", search)
}

/// Without the roles of the other nodes that collect from a limited user's.
fn read_in(visibility: Option<&Visibility>) -> impl Fn(&Row) -> Result<Event> + use<> {
    let is_limited = visibility.is_some_and(|visibility| visibility.rights.nodes.is_some());
    move |row| {
        let mut event = read(row)?;
        event.what.details.retain(|detail, _| !is_limited || detail != "collected_by");
        Ok(event)
    }
}

pub(crate) fn read(row: &Row) -> Result<Event> {
    let what = NewEvent {
        kind: row.get("type")?,
        node: row.get("node")?,
        execution: row.get("execution_id")?,
        message: row.get("message")?,
        details: row.optional_json("details")?.unwrap_or_default(),
        change: None,
    };
    Ok(Event { id: row.get("id")?, at: row.get("at")?, actor: row.get("actor")?, what })
}
