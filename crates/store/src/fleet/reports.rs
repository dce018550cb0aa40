//! Narrows a PuppetDB query for reports or events down in SQL, because there are too many runs to check each one.

use std::cmp::Ordering;

use chrono::{DateTime, Utc};
use serde_json::Value;
use thenward_model::core::text::shorten;
use thenward_model::fleet::catalog::MAX_TITLE_CHARS;
use thenward_query::{Entity, Field, Filter as Condition, Order, Query, Test};

use crate::database::db::Filter;
use crate::database::value::{Bind, Json, Param};
use crate::fleet::runs;
use crate::{Db, MAX_TOUCHED_RESOURCES, NodeSet, Result, RunRow};

/// A list that would take a query beyond this many parameters is not translated, and is checked row by row.
const MAX_VALUES: usize = 20_000;
/// The conditions of a query with more tests than this are not translated, and are checked row by row.
const MAX_TESTS: usize = 200;
const LATEST_REPORTS: &str = "(SELECT last_report FROM nodes WHERE last_report IS NOT NULL)";

/// The part of a PuppetDB query that could be translated into SQL. It finds every run that the query may match.
pub struct ReportSearch {
    entity: Entity,
    filter: Filter,
    /// Whether the search may test the columns of [`HeaderFields`](crate::HeaderFields).
    may_test_header: bool,
    tests_header: bool,
    /// Whether the search reads only some nodes' runs, or tests a column.
    is_narrowed: bool,
    /// Whether the query matches every run that this search finds, so that no further check is needed.
    pub is_exact: bool,
}

/// The runs among which a query is answered. They stand for its conditions on only `certname` and `node_state`.
pub enum ReportScope<'a> {
    Nodes(&'a NodeSet),
    /// The ids of the nodes' latest reports, for a query that requires `latest_report?`.
    Latest(Vec<i64>),
}

impl Db {
    /// Translates as much of a query as SQL can express. No run is found by more than one of the searches.
    ///
    /// There is a second search if the query tests a report's header, and some reports have it only in their details.
    pub async fn report_searches(&mut self, query: &Query, scope: &ReportScope<'_>) -> Result<Vec<ReportSearch>> {
        let mut search = self.report_search(query, scope, true);
        if !search.tests_header {
            return Ok(vec![search]);
        }
        let sql = "SELECT id FROM runs WHERE has_header = 0 AND length(hash) > 0 LIMIT 1";
        if self.optional(sql, params![], |_| Ok(())).await?.is_none() {
            return Ok(vec![search]);
        }
        let mut without_header = self.report_search(query, scope, false);
        // After an upgrade nearly every run lacks the header. The `+ 0` leaves the choice to another condition's index.
        let lacks_header = if without_header.is_narrowed { "r.has_header + 0 = 0" } else { "r.has_header = 0" };
        without_header.filter = without_header.filter.and_sql(lacks_header.into());
        search.filter = search.filter.and_sql("r.has_header = 1".into());
        Ok(vec![search, without_header])
    }

    fn report_search(&self, query: &Query, scope: &ReportScope<'_>, may_test_header: bool) -> ReportSearch {
        let is_events = query.entity == Entity::Events;
        // This avoids `IS NOT NULL`, for which SQLite would scan the index of hashes instead of using a better one.
        let filter =
            Filter::default().and_sql("length(r.hash) > 0".into()).and("r.has_events = ?", is_events.then_some(true));
        let filter = match scope {
            ReportScope::Nodes(nodes) => self.filter_by_nodes(filter, "r.node_id", nodes),
            ReportScope::Latest(ids) => filter.and(&format!("r.id IN {}", self.integer_list_sql("?")), Some(Json(ids))),
        };
        let mut search = ReportSearch {
            entity: query.entity,
            filter,
            may_test_header,
            tests_header: false,
            is_narrowed: !matches!(scope, ReportScope::Nodes(NodeSet::Except(_))),
            is_exact: !is_events,
        };
        let is_short = query.fields().len() <= MAX_TESTS;
        for condition in query.filter.conjuncts() {
            if is_in_scope(condition, scope) {
                continue;
            }
            let bound_before = search.filter.params.len();
            match search.translate(condition).filter(|_| is_short) {
                Some(sql) => {
                    search.filter = search.filter.and_sql(sql);
                    search.is_narrowed = true;
                }
                None => {
                    search.filter.params.truncate(bound_before);
                    search.is_exact = false;
                }
            }
        }
        if is_events { search.for_events(&query.filter) } else { search }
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

    /// The ids of the first `limit` runs above `after` that a search finds, in ascending order.
    pub async fn report_ids_after(&mut self, search: &ReportSearch, after: i64, limit: usize) -> Result<Vec<i64>> {
        let mut filter = search.filter.clone().and("r.id > ?", (after > 0).then_some(after));
        let limit = filter.bind(limit.param());
        let select = format!("SELECT r.id AS value FROM runs r {} ORDER BY r.id LIMIT {limit}", filter.sql());
        let mut ids = self.integers(&select, filter.params).await?;
        ids.sort_unstable();
        Ok(ids)
    }

    /// The runs with these ids, in the same order. `ids` must be sorted, in either direction.
    pub async fn reports(&mut self, ids: &[i64]) -> Result<Vec<RunRow>> {
        let direction = if ids.first() > ids.last() { "DESC" } else { "ASC" };
        let sql = format!("SELECT * FROM runs WHERE id IN {} ORDER BY id {direction}", self.integer_list_sql("$1"));
        self.all(sql, params![Json(ids)], runs::read_run).await
    }
}

/// Whether every run of the scope meets a condition.
fn is_in_scope(condition: &Condition, scope: &ReportScope<'_>) -> bool {
    if let (Condition::Test(field, Test::Equals(Value::Bool(true))), ReportScope::Latest(_)) = (condition, scope) {
        return field.name == "latest_report?";
    }
    let mut fields = Vec::new();
    condition.add_fields(&mut fields);
    fields.iter().all(|field| ["certname", "node_state"].contains(&field.name))
}

impl ReportSearch {
    /// Leaves out the runs that have no event with the status, the type or the title that a query requires.
    fn for_events(mut self, condition: &Condition) -> Self {
        let required = |name| match condition.required(name).as_deref() {
            Some([Value::String(text)]) => Some(shorten(text, MAX_TITLE_CHARS)),
            _ => None,
        };
        let status = required("status");
        if status.as_deref() == Some("failure") {
            self.filter = self.filter.and_sql("r.has_failures = 1".into());
        }
        let title = required("resource_title");
        let kind = required("resource_type");
        let is_change = status.as_deref() == Some("success");
        // Without a title every list is read, which costs more than the details of a few runs do.
        if title.is_none() && (self.is_narrowed || (kind.is_none() && !is_change)) {
            return self;
        }

        let mut tests = Vec::from_iter(is_change.then(|| "changed = 1".to_owned()));
        for (column, text) in [("title", &title), ("type", &kind)] {
            tests.extend(text.as_ref().map(|text| format!("{column} = {}", self.filter.bind(text.param()))));
        }
        let mut lists = format!("SELECT list_id FROM resource_events WHERE {}", tests.join(" AND "));
        if title.is_none() {
            // A list that is full may lack the resource.
            lists += &format!(
                " UNION SELECT list_id FROM resource_events GROUP BY list_id HAVING count(*) >= {MAX_TOUCHED_RESOURCES}"
            );
        }
        self.filter = self.filter.and_sql(if self.is_narrowed {
            format!("(SELECT list_id FROM run_resources WHERE run_id = r.id) IN ({lists})")
        } else {
            format!("r.id IN (SELECT run_id FROM run_resources WHERE list_id IN ({lists}))")
        });
        self
    }

    /// The column that a condition on a field tests, if there is one.
    fn tested_column(&mut self, field: &Field) -> Option<&'static str> {
        let in_header = header_column(field).filter(|_| self.may_test_header);
        self.tests_header |= in_header.is_some();
        in_header.or_else(|| self.column(field))
    }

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
                let column = self.tested_column(field)?;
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
                let column = self.tested_column(&fields[0]).filter(|_| fields.len() == 1)?;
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

/// The column of `runs r` that holds a field of a report's header, for the runs with `has_header`.
fn header_column(field: &Field) -> Option<&'static str> {
    Some(match field.name {
        "configuration_version" => "r.configuration_version",
        "puppet_version" => "r.puppet_version",
        "report_format" => "r.report_format",
        "producer" => "r.producer",
        "catalog_uuid" => "r.catalog_uuid",
        "code_id" => "r.code_id",
        "job_id" => "r.puppet_job_id",
        "cached_catalog_status" => "r.cached_catalog_status",
        _ => return None,
    })
}

/// Converts a value from a query into a parameter to compare with `column`, if that is possible.
fn param(column: &str, value: &Value) -> Option<Param> {
    match value {
        _ if column == "r.report_format" => value.as_i64().map(|number| number.param()),
        Value::String(time) if column.ends_with("_at") => Some(time.parse::<DateTime<Utc>>().ok()?.param()),
        Value::String(text) => Some(text.param()),
        Value::Bool(flag) => Some(flag.param()),
        _ => None,
    }
}
