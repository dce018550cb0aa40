//! The resources that runs have events for, by which runs are found.
//!
//! Runs with the same resources share one list of them in `resource_events`, and `run_resources` names each run's list.

use chrono::{DateTime, Utc};
use serde::Serialize;
use thenward_model::core::list::List;
use thenward_model::fleet::catalog::reference;
use thenward_model::fleet::report::ResourceHistory;
use thenward_model::fleet::timeline::ResourceFailure;

use crate::database::db::Filter;
use crate::database::value::{Bind, Json, Row, to_json};
use crate::{Db, NodeSet, PackedDetails, Result, RunRow, Write};

/// The most resources of one run that are listed.
pub const MAX_TOUCHED_RESOURCES: usize = 5000;

/// A resource that a run has events for.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct TouchedResource {
    pub kind: String,
    pub title: String,
    /// Whether the run changed the resource.
    pub changed: bool,
}

/// The resources that one run has events for.
#[derive(Default)]
pub struct ResourceList {
    resources: Vec<TouchedResource>,
    digest: String,
}

/// A type and a title. With the flag, every title that starts so is meant.
type Pattern<'a> = (&'a str, &'a str, bool);

impl ResourceList {
    /// `resources` must be sorted, so that equal lists have the same digest.
    pub fn new(resources: Vec<TouchedResource>, digest: fn(&str) -> String) -> Self {
        Self { digest: digest(&to_json(&resources)), resources }
    }

    pub fn resources(&self) -> &[TouchedResource] {
        &self.resources
    }
}

impl Db {
    /// One page of the nodes on which runs changed a resource, with the most recent change first.
    ///
    /// Pages go by an offset, `skip`.
    pub async fn resource_history(
        &mut self,
        pattern: Pattern<'_>,
        (from, to): (Option<DateTime<Utc>>, Option<DateTime<Utc>>),
        nodes: &NodeSet,
        (skip, size): (usize, u32),
    ) -> Result<List<ResourceHistory>> {
        let mut filter = matching(pattern).and_sql("changed = 1".into());
        let is_wanted = filter.take_sql();
        let mut filter =
            filter.and_sql("list_id IN (SELECT list_id FROM wanted)".into()).and("at >= ?", from).and("at < ?", to);
        let is_in_span = filter.take_sql();
        let mut filter = self.filter_by_nodes(filter, "node_id", nodes);
        let limit = filter.bind(size.param());
        let offset = filter.bind(skip.param());
        // The runs are first counted by list and node, which is the order of their index, so they need no sorting.
        // The `|| ''` makes the database search one list for the title, and not every list that has the title.
        let sql = format!(
            "WITH wanted AS MATERIALIZED (SELECT list_id, type, title FROM resource_events {is_wanted}),
             by_list AS MATERIALIZED (SELECT list_id, node_id, count(*) AS runs, min(at) AS since, max(at) AS until
                                      FROM run_resources {is_in_span} GROUP BY list_id, node_id)
             SELECT n.name, e.*,
                    (SELECT max(r.id) FROM runs r CROSS JOIN run_resources l CROSS JOIN resource_events x
                     WHERE r.node_id = e.node_id AND r.at = e.last_at AND l.run_id = r.id AND x.list_id = l.list_id
                     AND x.title || '' = e.title AND x.type = e.type AND x.changed = 1) AS last_run,
                    (SELECT id FROM runs r WHERE r.node_id = e.node_id AND r.at < e.first_at
                     AND r.state NOT IN ('failed', 'stale_catalog') AND r.noop = 0
                     ORDER BY r.at DESC LIMIT 1) AS run_before
             FROM (SELECT node_id, type, title, CAST(sum(runs) AS BIGINT) AS times, min(since) AS first_at,
                          max(until) AS last_at, count(*) OVER () AS total
                   FROM by_list JOIN wanted USING (list_id) {} GROUP BY node_id, type, title
                   ORDER BY last_at DESC, node_id, title LIMIT {limit} OFFSET {offset}) AS e
             JOIN nodes n ON n.id = e.node_id ORDER BY last_at DESC, node_id, title",
            filter.sql()
        );
        let read = |row: &Row| {
            let history = ResourceHistory {
                node: row.get("name")?,
                resource: read_reference(row)?,
                times: row.get("times")?,
                last_at: row.get("last_at")?,
                last_run: row.get("last_run")?,
                run_before: row.get("run_before")?,
            };
            Ok((row.get::<u64>("total")?, history))
        };
        let (totals, items): (Vec<_>, Vec<_>) = self.all(sql, filter.params, read).await?.into_iter().unzip();
        Ok(page(items, skip, totals.first().copied().unwrap_or_default()))
    }

    /// One page of the resources that `runs` have an event for and did not change, of the runs that had failures.
    ///
    /// The `status` is left empty.
    pub async fn resources_not_applied(
        &mut self,
        pattern: Pattern<'_>,
        runs: &[i64],
        (skip, size): (usize, u32),
    ) -> Result<List<ResourceFailure>> {
        let mut filter = matching(pattern).and_sql("changed = 0 AND e.list_id = f.list_id".into());
        let runs = self.integer_list_sql(&filter.bind(Json(runs).param()));
        let failed = format!(
            "WITH failed AS MATERIALIZED (SELECT l.*, n.name FROM runs r JOIN run_resources l ON l.run_id = r.id
                                          JOIN nodes n ON n.id = r.node_id WHERE r.has_failures = 1 AND r.id IN {runs})"
        );
        let found = format!("FROM resource_events e CROSS JOIN failed f {}", filter.sql());
        let total = self.value(format!("{failed} SELECT count(*) AS value {found}"), filter.params.clone()).await?;
        let limit = filter.bind(size.param());
        let offset = filter.bind(skip.param());
        let sql = format!(
            "{failed} SELECT f.name, f.run_id, f.at, e.type, e.title {found}
             ORDER BY f.name, e.title LIMIT {limit} OFFSET {offset}"
        );
        let read = |row: &Row| {
            Ok(ResourceFailure {
                node: row.get("name")?,
                resource: read_reference(row)?,
                status: None,
                run: row.get("run_id")?,
                at: row.get("at")?,
            })
        };
        Ok(page(self.all(sql, filter.params, read).await?, skip, total))
    }
}

impl Write {
    /// Records the resources that a run has events for, and which events it shares with other runs.
    pub async fn run_put_resources(
        &mut self,
        run: &RunRow,
        list: &ResourceList,
        details: &PackedDetails,
    ) -> Result<()> {
        if list.resources.is_empty() {
            return Ok(());
        }
        let sql = "SELECT id FROM resource_lists WHERE digest = $1";
        let list_id = match self.optional(sql, params![list.digest], |row| row.get("id")).await? {
            Some(id) => id,
            None => self.resource_list_add(list).await?,
        };
        let sql = "INSERT INTO run_resources (run_id, list_id, node_id, at, shared_digest) VALUES ($1, $2, $3, $4, $5)";
        self.execute(sql, params![run.id, list_id, run.node, run.at, details.shared_digest()]).await?;
        Ok(())
    }

    async fn resource_list_add(&mut self, list: &ResourceList) -> Result<i64> {
        // A list that an earlier release stored has no row in `resource_lists`, so that table cannot give the next id.
        let sql = "SELECT coalesce(max(id), 0) + 1 AS value FROM (SELECT max(list_id) AS id FROM run_resources
                   UNION ALL SELECT max(list_id) FROM resource_events) AS used";
        let id: i64 = self.value(sql, params![]).await?;
        self.execute("INSERT INTO resource_lists (id, digest) VALUES ($1, $2)", params![id, list.digest]).await?;
        let row = |touched: &TouchedResource| params![id, 0_i64, 0_i64, touched.changed, touched.kind, touched.title];
        let head = "INSERT INTO resource_events (list_id, node_id, at, changed, type, title)";
        self.insert_many(head, list.resources.iter().map(row).collect(), "").await?;
        Ok(id)
    }

    /// Forgets which resources these runs had events for, and deletes the lists that no other run has.
    pub(crate) async fn run_resources_forget(&mut self, runs: &[i64]) -> Result<()> {
        let listed = self.integer_list_sql("$1");
        let sql = format!("DELETE FROM run_resources WHERE run_id IN {listed} RETURNING list_id");
        let lists: Vec<i64> = self.all(sql, params![Json(runs)], |row| row.get("list_id")).await?;
        let unused = format!(
            "WITH given (id) AS {listed} SELECT id AS value FROM given
             WHERE NOT EXISTS (SELECT 1 FROM run_resources WHERE list_id = given.id)"
        );
        let unused = self.integers(&unused, params![Json(lists)]).await?;
        for (table, column) in [("resource_events", "list_id"), ("resource_lists", "id")] {
            self.execute(format!("DELETE FROM {table} WHERE {column} IN {listed}"), params![Json(&unused)]).await?;
        }
        Ok(())
    }
}

/// The condition on `resource_events` for the resources that a pattern means.
fn matching((kind, title, is_prefix): Pattern<'_>) -> Filter {
    let filter = if is_prefix {
        Filter::default().and("title >= ?", Some(title)).and("title < ?", Some(format!("{title}{}", char::MAX)))
    } else {
        Filter::default().and("title = ?", Some(title))
    };
    filter.and("lower(type) = lower(?)", Some(kind))
}

fn read_reference(row: &Row) -> Result<String> {
    Ok(reference(&row.get::<String>("type")?, &row.get::<String>("title")?))
}

fn page<T>(items: Vec<T>, skip: usize, total: u64) -> List<T> {
    let end = (skip + items.len()) as u64;
    List { items, total, next: (end < total).then(|| end.to_string()) }
}
