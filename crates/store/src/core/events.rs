//! The event log.

use thenward_model::core::event::{Event, EventFilter, EventKind, NewEvent};
use thenward_model::core::list::List;
use thenward_model::core::rights::Rights;
use thenward_model::executions::execution::ExecutionId;

use crate::database::db::Filter;
use crate::database::value::{Bind, Json, Masked, Param, Row};
use crate::{Db, Result, Visibility, Write};

/// The order of a list of events, and the id that it continues from.
#[derive(Debug, Clone, Copy)]
pub enum EventOrder {
    /// The events come oldest first, from after this id.
    After(i64),
    /// Newest first, from before this id, or from the newest event.
    Before(Option<i64>),
}

impl Db {
    /// One event, unless it is outside a limited user's `visibility`.
    pub async fn event(&mut self, id: i64, visibility: Option<&Visibility>) -> Result<Option<Event>> {
        let filter = self.filter_visible_events(Filter::default().and("id = ?", Some(id)), visibility);
        Ok(self.events_as_seen(&filter.sql(), filter.params, visibility).await?.pop())
    }

    /// Up to `limit` events that match a filter and are within a limited user's `visibility`.
    pub async fn events(
        &mut self,
        wanted: &EventFilter,
        visibility: Option<&Visibility>,
        order: EventOrder,
        limit: u32,
    ) -> Result<Vec<Event>> {
        let filter = self.filter_visible_events(event_filter(wanted), visibility);
        let (clause, params) = match order {
            EventOrder::After(id) => filter.and("id > ?", Some(id)).page("id", limit - 1),
            EventOrder::Before(id) => filter.and("id < ?", id).page("id DESC", limit - 1),
        };
        self.events_as_seen(&clause, params, visibility).await
    }

    /// The events in a span of time that match a filter, newest first. There is one more than `limit` if more exist.
    pub async fn events_between(
        &mut self,
        wanted: &EventFilter,
        slots: crate::Slots,
        limit: u32,
    ) -> Result<Vec<Event>> {
        let filter = event_filter(wanted).and("at >= ?", Some(slots.from)).and("at < ?", Some(slots.to));
        let (page, params) = filter.page("id DESC", limit);
        self.all(format!("SELECT * FROM events {page}"), params, read_event).await
    }

    /// Counts the events with ids above `after` that match a filter and are within a limited user's `visibility`.
    pub async fn events_count(
        &mut self,
        wanted: &EventFilter,
        visibility: Option<&Visibility>,
        after: i64,
    ) -> Result<u64> {
        if *wanted == EventFilter::default() && visibility.is_none() {
            // Ids have no gaps above those that retention has deleted, so only the rows below that must be counted.
            let deleted_up_to = self.events_deleted_up_to().await?;
            let sql = "SELECT count(*) AS value FROM events WHERE id > $1 AND id <= $2";
            let kept: u64 = self.value(sql, params![after, deleted_up_to]).await?;
            let last_id = self.event_last_id().await?;
            return Ok(kept + u64::try_from(last_id - after.max(deleted_up_to)).unwrap_or(0));
        }
        let filter = self.filter_visible_events(event_filter(wanted), visibility).and("id > ?", Some(after));
        self.value(format!("SELECT count(*) AS value FROM events {}", filter.sql()), filter.params).await
    }

    /// Up to `limit` events with ids above `after`, oldest first.
    pub async fn events_after(&mut self, after: i64, limit: u32) -> Result<Vec<Event>> {
        self.all("SELECT * FROM events WHERE id > $1 ORDER BY id LIMIT $2", params![after, limit], read_event).await
    }

    /// The latest events, newest first. Events about single jobs are left out, since they would crowd out the rest.
    pub async fn events_recent(&mut self, visibility: Option<&Visibility>, limit: u32) -> Result<Vec<Event>> {
        let filter = self.filter_visible_events(Filter::default().and_sql("type NOT LIKE 'job.%'".into()), visibility);
        let (page, params) = filter.page("id DESC", limit - 1);
        self.events_as_seen(&page, params, visibility).await
    }

    /// Like [`Self::causes_of`], but lists and counts only the events within a limited user's `visibility`.
    pub async fn causes_as_seen(
        &mut self,
        execution: ExecutionId,
        visibility: Option<&Visibility>,
        limit: u32,
    ) -> Result<List<Event>> {
        if visibility.is_none() {
            return self.causes_of(execution, limit).await;
        }
        let is_cause = "id IN (SELECT event_id FROM causes WHERE execution_id = ?)";
        let filter = self.filter_visible_events(Filter::default().and(is_cause, Some(execution)), visibility);
        let count = format!("SELECT count(*) AS value FROM events {}", filter.sql());
        let total = self.value(count, filter.params.clone()).await?;
        let (page, params) = filter.page("id", limit - 1);
        Ok(List { items: self.events_as_seen(&page, params, visibility).await?, total, next: None })
    }

    /// Reads the events that `clause` selects, without what a limited user may not see in them.
    ///
    /// That is the id of another's execution, and `collected_by`, which names the roles of other nodes.
    async fn events_as_seen(
        &mut self,
        clause: &str,
        params: Vec<Param>,
        visibility: Option<&Visibility>,
    ) -> Result<Vec<Event>> {
        let mut events = self.all(format!("SELECT * FROM events {clause}"), params, read_event).await?;
        let Some(Visibility { rights, .. }) = visibility else { return Ok(events) };
        let named: Vec<_> = events.iter().filter_map(|event| event.what.execution).collect();
        let visible = self.executions_seen_among(&named, rights).await?;
        for event in &mut events {
            event.what.execution.take_if(|id| !visible.contains(id));
            event.what.details.retain(|detail, _| rights.nodes.is_none() || detail != "collected_by");
        }
        Ok(events)
    }

    /// Those of the executions that a limited user may see.
    pub async fn executions_seen_among(&mut self, ids: &[ExecutionId], rights: &Rights) -> Result<Vec<ExecutionId>> {
        if ids.is_empty() {
            return Ok(Vec::new());
        }
        let mut filter = Filter::default();
        let ids = self.integer_list_sql(&filter.bind(Json(ids).param()));
        let filter = filter.and_sql(format!("id IN {ids}")).and_execution_visible_to(Some(rights));
        self.all(format!("SELECT id FROM executions {}", filter.sql()), filter.params, |row| row.get("id")).await
    }

    pub async fn event_last_id(&mut self) -> Result<i64> {
        self.value("SELECT last_event AS value FROM writer", params![]).await
    }

    /// The nodes that certificate events name, among the events with ids above `after` and up to `last`.
    pub async fn certificate_event_nodes(&mut self, after: i64, last: i64) -> Result<Vec<String>> {
        let sql = "SELECT DISTINCT node FROM events WHERE id > $1 AND id <= $2 AND type LIKE $3 AND node IS NOT NULL";
        self.all(sql, params![after, last, "certificate.%"], |row| row.get("node")).await
    }
}

impl Write {
    /// Appends events to the log in the name of `actor`.
    ///
    /// If the actor is the store's author, each event that describes a change is written to the audit log too.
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
            params![id, now, event.kind, event.node, event.execution, actor, Masked(event.message), Masked(details)]
        };
        let rows: Vec<_> = (first..).zip(events).map(row).collect();
        self.last_event += rows.len() as i64;
        let head = "INSERT INTO events (id, at, type, node, execution_id, actor, message, details)";
        self.insert_many(head, rows, "").await
    }
}

/// Translates a filter from the API into conditions on `events`.
fn event_filter(wanted: &EventFilter) -> Filter {
    let mut filter = Filter::default().and("node = ?", wanted.node.as_ref()).and("execution_id = ?", wanted.execution);
    if wanted.patterns().next().is_some() {
        // Patterns are expanded into the kinds that they match, so that the index on `type` can be used.
        let kinds = EventKind::logged().filter(|kind| wanted.patterns().any(|pattern| kind.matches(pattern)));
        // The empty text keeps the list valid when no kind matches.
        let kinds = kinds.map(EventKind::as_str).chain([""]);
        let kinds: Vec<_> = kinds.map(|kind| filter.bind(kind.param())).collect();
        filter = filter.and_sql(format!("type IN ({})", kinds.join(", ")));
    }
    // A detail is found by searching the column's JSON text for its key and value, written as JSON writes them.
    let pair = |(key, value): (&str, &str)| format!("{}:{}", serde_json::json!(key), serde_json::json!(value));
    let detail = wanted.detail.as_ref().map(|text| pair(text.split_once('=').unwrap_or((text, ""))));
    filter = filter.and("length(replace(details, ?, '')) < length(details)", detail);
    let node_search = wanted.node_search.as_ref().map(|text| text.to_ascii_lowercase());
    filter = filter.and("length(replace(lower(node), ?, '')) < length(node)", node_search);
    let search = wanted.search.as_ref().map(|text| text.to_ascii_lowercase());
    filter.and("length(replace(lower(message), ?, '')) < length(message)", search)
}

pub(crate) fn read_event(row: &Row) -> Result<Event> {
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
