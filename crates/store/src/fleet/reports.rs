//! Narrows a PuppetDB query for reports or events down in SQL, because there are too many runs to check each one.

use std::cmp::Ordering;

use chrono::{DateTime, Utc};
use serde_json::Value;
use thenward_model::core::text::shorten;
use thenward_model::fleet::catalog::MAX_TITLE_CHARS;
use thenward_query::{Entity, Field, Filter as Condition, Order, Query, Test};

use crate::database::db::Filter;
use crate::database::value::{Bind, Json, Param, Row};
use crate::fleet::runs;
use crate::{Db, NodeSet, Packed, Result, RunDetails, RunRow};

/// A list that would take a query beyond this many parameters is not translated, and is checked row by row.
const MAX_VALUES: usize = 20_000;
/// The conditions of a query with more tests than this are not translated, and are checked row by row.
const MAX_TESTS: usize = 200;
const LATEST_REPORTS: &str = "(SELECT last_report FROM nodes WHERE last_report IS NOT NULL)";

/// The part of a PuppetDB query that could be translated into SQL. It finds every run that the query may match.
pub struct ReportSearch {
    entity: Entity,
    filter: Filter,
    /// Whether the query matches every run that this search finds, so that no further check is needed.
    pub is_exact: bool,
}

impl Db {
    /// Translates as much of a query as SQL can express.
    ///
    /// `nodes` replaces the query's conditions that are only on `certname` and `node_state`.
    pub fn report_search(&self, query: &Query, nodes: &NodeSet) -> ReportSearch {
        let is_events = query.entity == Entity::Events;
        // This avoids `IS NOT NULL`, for which SQLite would scan the index of hashes instead of using a better one.
        let filter =
            Filter::default().and_sql("length(r.hash) > 0".into()).and("r.has_events = ?", is_events.then_some(true));
        let mut search = ReportSearch {
            entity: query.entity,
            filter: self.filter_by_nodes(filter, "r.node_id", nodes),
            is_exact: !is_events,
        };
        let is_short = query.fields().len() <= MAX_TESTS;
        for condition in query.filter.conjuncts() {
            let mut fields = Vec::new();
            condition.add_fields(&mut fields);
            if fields.iter().all(|field| ["certname", "node_state"].contains(&field.name)) {
                continue;
            }
            let bound_before = search.filter.params.len();
            match search.translate(condition).filter(|_| is_short) {
                Some(sql) => search.filter = search.filter.and_sql(sql),
                None => {
                    search.filter.params.truncate(bound_before);
                    search.is_exact = false;
                }
            }
        }
        if is_events
            && query.filter.required("status").is_some_and(|wanted| wanted.iter().all(|status| *status == "failure"))
        {
            search.filter = search.filter.and_sql("r.has_failures = 1".into());
        }
        if let Some([Value::String(title)]) = query.filter.required("resource_title").as_deref() {
            search.filter = search.filter.and(
                "r.id IN (SELECT run_id FROM resource_events WHERE title = ?)",
                Some(shorten(title, MAX_TITLE_CHARS)),
            );
        }
        search
    }

    pub async fn reports_count(&mut self, search: &ReportSearch) -> Result<u64> {
        self.count_rows("runs r", &search.filter).await
    }

    /// The ids of the runs that a search finds. They are sorted by id, in the direction of the first of `order_by`.
    ///
    /// With a `limit`, only the first runs by `order_by` are returned, provided that the database can tell which those
    /// are. Otherwise all are.
    pub async fn report_ids(
        &mut self,
        search: &ReportSearch,
        order_by: &[Order],
        limit: Option<usize>,
    ) -> Result<Vec<i64>> {
        let term = |order: &Order| {
            let direction = if order.descending { "DESC" } else { "ASC" };
            Some(match order.field.name {
                "certname" => format!("(SELECT name FROM nodes WHERE id = r.node_id) {direction}"),
                _ => format!("{} {direction}", search.column(&order.field).filter(|column| column.ends_with("_at"))?),
            })
        };
        let terms = order_by.iter().map(term).collect::<Option<Vec<_>>>().filter(|_| search.is_exact);
        // Ties are broken in the same direction as the first term, or no index could serve the order.
        let is_descending = order_by.first().is_some_and(|order| order.descending);
        let mut filter = search.filter.clone();
        let ties = if is_descending { "DESC" } else { "ASC" };
        let tail = match terms.zip(limit) {
            Some((terms, limit)) if terms.is_empty() => format!("ORDER BY r.id LIMIT {}", filter.bind(limit.param())),
            Some((terms, limit)) => {
                format!("ORDER BY {}, r.id {ties} LIMIT {}", terms.join(", "), filter.bind(limit.param()))
            }
            None => String::new(),
        };
        let mut ids =
            self.integers(&format!("SELECT r.id AS value FROM runs r {} {tail}", filter.sql()), filter.params).await?;
        ids.sort_unstable_by_key(|id| if is_descending { -id } else { *id });
        Ok(ids)
    }

    /// The runs with these ids, in the same order. `ids` must be sorted, in either direction.
    pub async fn reports(
        &mut self,
        ids: &[i64],
        with_details: bool,
    ) -> Result<Vec<(RunRow, Option<Packed<RunDetails>>)>> {
        let body = if with_details { ", (SELECT body FROM run_details WHERE run_id = r.id) AS body" } else { "" };
        let direction = if ids.first() > ids.last() { "DESC" } else { "ASC" };
        let sql = format!(
            "SELECT r.* {body} FROM runs r WHERE r.id IN {} ORDER BY r.id {direction}",
            self.integer_list_sql("$1")
        );
        let read = |row: &Row| Ok((runs::read_run(row)?, if with_details { row.get("body")? } else { None }));
        self.all(sql, params![Json(ids)], read).await
    }
}

impl ReportSearch {
    /// The column of `runs r` that holds a query's field, if there is one.
    fn column(&self, field: &Field) -> Option<&'static str> {
        Some(match (self.entity, field.name) {
            (_, "environment") => "r.environment",
            (_, "hash" | "report") => "r.hash",
            (_, "start_time" | "run_start_time") => "r.started_at",
            (_, "end_time" | "run_end_time") => "r.finished_at",
            (_, "receive_time" | "report_receive_time") => "r.received_at",
            (_, "producer_timestamp") => "r.produced_at",
            (_, "transaction_uuid") => "r.uuid",
            (_, "noop") => "r.noop",
            (_, "noop_pending") => "r.noop_pending",
            (Entity::Reports, "status") => "r.status",
            _ => return None,
        })
    }

    /// Translates a condition into SQL and binds its values. It is `None` if any part cannot be translated.
    fn translate(&mut self, condition: &Condition) -> Option<String> {
        let mut join = |parts: &[Condition], operator: &str| {
            let parts = parts.iter().map(|part| self.translate(part)).collect::<Option<Vec<_>>>()?;
            if parts.is_empty() { None } else { Some(format!("({})", parts.join(operator))) }
        };
        match condition {
            Condition::All(parts) => join(parts, " AND "),
            Condition::Any(parts) => join(parts, " OR "),
            Condition::Not(inner) => Some(format!("NOT ({})", self.translate(inner)?)),
            Condition::Test(field, Test::Equals(Value::Bool(is_latest))) if field.name == "latest_report?" => {
                Some(format!("r.id {} {LATEST_REPORTS}", if *is_latest { "IN" } else { "NOT IN" }))
            }
            Condition::Test(field, test) => {
                let column = self.column(field)?;
                let (operator, value) = match test {
                    Test::IsNull(wanted) => {
                        return Some(format!("{column} IS {}", if *wanted { "NULL" } else { "NOT NULL" }));
                    }
                    Test::Equals(value) => ("=", value),
                    Test::Compares { bound, side: Ordering::Less, or_equal } => {
                        (if *or_equal { "<=" } else { "<" }, bound)
                    }
                    Test::Compares { bound, or_equal, .. } => (if *or_equal { ">=" } else { ">" }, bound),
                    _ => return None,
                };
                Some(format!("{column} {operator} {}", self.filter.bind(param(column, value)?)))
            }
            Condition::Among(fields, members) => {
                let column = self.column(&fields[0]).filter(|_| fields.len() == 1)?;
                let values = members.values();
                if values.is_empty() || values.len() + self.filter.params.len() > MAX_VALUES {
                    return None;
                }
                let placeholders = values.into_iter().map(|value| Some(self.filter.bind(param(column, value)?)));
                let placeholders = placeholders.chain(members.has_null().then(|| Some("NULL".to_owned())));
                Some(format!("{column} IN ({})", placeholders.collect::<Option<Vec<_>>>()?.join(", ")))
            }
            Condition::Subquery(..) => None,
        }
    }
}

/// Converts a value from a query into a parameter to compare with `column`, if that is possible.
fn param(column: &str, value: &Value) -> Option<Param> {
    match value {
        Value::String(time) if column.ends_with("_at") => Some(time.parse::<DateTime<Utc>>().ok()?.param()),
        Value::String(text) => Some(text.param()),
        Value::Bool(flag) => Some(flag.param()),
        _ => None,
    }
}
