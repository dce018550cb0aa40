//! Runs of Puppet and Chef, with their details and the resources that they had events for.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use thenward_model::core::list::List;
use thenward_model::executions::execution::{ExecutionId, JobId};
use thenward_model::fleet::node::NodeId;
use thenward_model::fleet::report::{PuppetHeader, ResourceHistory, RunContent};
use thenward_model::fleet::run::{Report, Run};

use crate::database::db::{Filter, on_conflict_update};
use crate::database::value::{Bind, Json, Param, Row};
use crate::{Db, NodeSet, Packed, Result, Write};

/// Every column of `runs` except `id`, in the order of [`RunRow::params`].
const COLUMNS: &str = "node_id, role, state, at, started_at, finished_at, produced_at, received_at, noop, environment, \
    code_version, uuid, execution_id, job_id, hash, status, noop_pending, detail, has_events, has_failures, \
    resources, message";

/// A run as stored, without its details.
#[derive(Debug, Clone, PartialEq)]
pub struct RunRow {
    /// The run's id, which is 0 until the run is stored.
    pub id: i64,
    pub node: NodeId,
    /// The node's role at the time of the run, or empty if it had none.
    pub role: String,
    /// When the run started, corrected if the node's clock was not plausible.
    pub at: DateTime<Utc>,
    pub produced_at: DateTime<Utc>,
    pub received_at: DateTime<Utc>,
    /// The job that made the run, if an execution asked for it.
    pub job: Option<(ExecutionId, JobId)>,
    /// PuppetDB's hash of the report. Only a run with a hash is a report in PuppetDB's API.
    pub hash: Option<String>,
    /// The status as PuppetDB's API gives it.
    pub status: Option<String>,
    pub noop_pending: Option<bool>,
    pub detail: Detail,
    /// Whether the run has any resource events.
    pub has_events: bool,
    /// Whether any of the run's resource events is a failure.
    pub has_failures: bool,
    pub report: Report,
}

/// The fullest kind of report that has arrived for a run. The variants are ordered from least detail to most.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, strum::Display, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum Detail {
    /// A summary from Thenward's agent.
    Summary,
    /// A report from Puppet's `http` report processor, or from Chef.
    Upload,
    /// A command from PuppetDB's terminus, or a report that was imported from PuppetDB.
    Command,
}

/// The bulky part of a run, which is stored compressed in a table of its own.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct RunDetails {
    pub header: Option<PuppetHeader>,
    pub content: RunContent,
}

/// A resource that a run has events for.
#[derive(Debug, Clone, PartialEq)]
pub struct TouchedResource {
    pub kind: String,
    pub title: String,
    /// Whether the run changed the resource.
    pub changed: bool,
}

impl RunRow {
    /// Converts the row into the API's form. `node` is the name of the run's node.
    pub fn into_run(self, node: &str) -> Run {
        Run {
            id: self.id,
            node: node.to_owned(),
            at: self.at,
            execution: self.job.map(|(execution, _)| execution),
            report: self.report,
        }
    }

    fn params(&self) -> Vec<Param> {
        let report = &self.report;
        let (execution, job) = self.job.unzip();
        params![
            self.node,
            self.role,
            report.state,
            self.at,
            report.started_at,
            report.finished_at,
            self.produced_at,
            self.received_at,
            report.noop,
            report.environment,
            report.code_version,
            report.uuid,
            execution,
            job,
            self.hash,
            self.status,
            self.noop_pending,
            self.detail,
            self.has_events,
            self.has_failures,
            report.resources.map(Json),
            report.message,
        ]
    }
}

impl Db {
    pub async fn run(&mut self, id: i64) -> Result<Option<RunRow>> {
        self.optional("SELECT * FROM runs WHERE id = $1", params![id], read_run).await
    }

    pub async fn run_details(&mut self, id: i64) -> Result<Option<RunDetails>> {
        self.optional("SELECT body FROM run_details WHERE run_id = $1", params![id], |row| row.unpack("body")).await
    }

    /// One page of a node's runs, newest first. `before` is the id of the last run on the page before.
    pub async fn runs_of(&mut self, node: NodeId, (before, size): (Option<i64>, u32)) -> Result<List<RunRow>> {
        let total = self.value("SELECT count(*) AS value FROM runs WHERE node_id = $1", params![node]).await?;
        let filter = Filter::default()
            .and("node_id = ?", Some(node))
            .and("(produced_at, id) < (SELECT produced_at, id FROM runs WHERE id = ?)", before);
        let (page, params) = filter.page("produced_at DESC, id DESC", size);
        let items = self.all(format!("SELECT * FROM runs {page}"), params, read_run).await?;
        Ok(List::page(items, size, total, |run| run.id.to_string()))
    }

    /// The id of the node's last good run before the run `id`. A noop does not count.
    pub async fn good_run_before(&mut self, node: NodeId, id: i64) -> Result<Option<i64>> {
        let sql = "SELECT id FROM runs
                   WHERE node_id = $1 AND (produced_at, id) < (SELECT produced_at, id FROM runs WHERE id = $2)
                   AND state NOT IN ('failed', 'stale_catalog') AND noop = 0
                   ORDER BY produced_at DESC, id DESC LIMIT 1";
        self.optional(sql, params![node, id], |row| row.get("id")).await
    }

    /// Up to 50 of a node's runs that started between two times by the node's own clock, newest first.
    pub async fn runs_started_between(
        &mut self,
        node: NodeId,
        from: DateTime<Utc>,
        to: DateTime<Utc>,
    ) -> Result<Vec<RunRow>> {
        let sql =
            "SELECT * FROM runs WHERE node_id = $1 AND started_at BETWEEN $2 AND $3 ORDER BY started_at DESC LIMIT 50";
        self.all(sql, params![node, from, to], read_run).await
    }

    /// One page of the nodes on which runs changed a resource, with the most recent change first.
    ///
    /// With `is_prefix`, every resource whose title starts with `title` counts. Pages go by an offset, `skip`.
    pub async fn resource_history(
        &mut self,
        (kind, title, is_prefix): (&str, &str, bool),
        (from, to): (Option<DateTime<Utc>>, Option<DateTime<Utc>>),
        nodes: &NodeSet,
        (skip, size): (usize, u32),
    ) -> Result<List<ResourceHistory>> {
        let filter = if is_prefix {
            Filter::default().and("title >= ?", Some(title)).and("title < ?", Some(format!("{title}{}", char::MAX)))
        } else {
            Filter::default().and("title = ?", Some(title))
        };
        let filter =
            filter.and("lower(type) = lower(?) AND changed = 1", Some(kind)).and("at >= ?", from).and("at < ?", to);
        let mut filter = self.filter_by_nodes(filter, "node_id", nodes);
        let limit = filter.bind(size.param());
        let offset = filter.bind(skip.param());
        let sql = format!(
            "SELECT n.name, e.*,
                    (SELECT max(run_id) FROM resource_events x WHERE x.title = e.title AND x.type = e.type
                     AND x.changed = 1 AND x.at = e.last_at AND x.node_id = e.node_id) AS last_run,
                    (SELECT id FROM runs r WHERE r.node_id = e.node_id AND r.at < e.first_at
                     AND r.state NOT IN ('failed', 'stale_catalog') AND r.noop = 0
                     ORDER BY r.at DESC LIMIT 1) AS run_before
             FROM (SELECT node_id, type, title, count(*) AS times, min(at) AS first_at, max(at) AS last_at,
                          count(*) OVER () AS total
                   FROM resource_events {} GROUP BY node_id, type, title
                   ORDER BY last_at DESC, node_id, title LIMIT {limit} OFFSET {offset}) AS e
             JOIN nodes n ON n.id = e.node_id ORDER BY last_at DESC, node_id, title",
            filter.sql()
        );
        let read = |row: &Row| {
            let resource =
                thenward_model::fleet::catalog::reference(&row.get::<String>("type")?, &row.get::<String>("title")?);
            let times = row.get("times")?;
            let last_at = row.get("last_at")?;
            let last_run = row.get("last_run")?;
            let node = row.get("name")?;
            let run_before = row.get("run_before")?;
            Ok((row.get::<u64>("total")?, ResourceHistory { node, resource, times, last_at, last_run, run_before }))
        };
        let (totals, items): (Vec<_>, Vec<_>) = self.all(sql, filter.params, read).await?.into_iter().unzip();
        let total = totals.first().copied().unwrap_or_default();
        let end = (skip + items.len()) as u64;
        Ok(List { items, total, next: (end < total).then(|| end.to_string()) })
    }
}

impl Write {
    /// Stores a new run and counts it for the timeline. Returns the run's id.
    pub async fn run_add(&mut self, run: &RunRow) -> Result<i64> {
        self.run_counts_add(run, 1).await?;
        let sql = format!("INSERT INTO runs ({COLUMNS}) VALUES ({}) RETURNING id AS value", placeholders());
        self.value(sql, run.params()).await
    }

    /// Overwrites the stored run `old` with `new`, which keeps the id, and corrects the timeline's counts.
    pub async fn run_replace(&mut self, old: &RunRow, new: &RunRow) -> Result<()> {
        self.run_counts_add(old, -1).await?;
        self.run_counts_add(new, 1).await?;
        let params = [new.params(), params![old.id]].concat();
        let sql = format!("UPDATE runs SET ({COLUMNS}) = ({}) WHERE id = ${}", placeholders(), params.len());
        self.execute(sql, params).await?;
        Ok(())
    }

    pub async fn run_put_details(&mut self, id: i64, details: &Packed<RunDetails>) -> Result<()> {
        let tail = on_conflict_update("run_id", "body");
        self.insert_many("INSERT INTO run_details (run_id, body)", vec![params![id, details]], &tail).await
    }

    /// Records the resources that a run has events for, so that runs can be found by resource.
    pub async fn run_put_resource_events(&mut self, run: &RunRow, resources: &[TouchedResource]) -> Result<()> {
        let rows = resources
            .iter()
            .map(|touched| params![run.id, run.node, run.at, touched.changed, touched.kind, touched.title]);
        let head = "INSERT INTO resource_events (run_id, node_id, at, changed, type, title)";
        self.insert_many(head, rows.collect(), "").await
    }
}

/// The placeholders `$1, $2, …` for [`COLUMNS`].
fn placeholders() -> String {
    (1..=COLUMNS.split(',').count()).map(|position| format!("${position}")).collect::<Vec<_>>().join(", ")
}

pub(crate) fn read_run(row: &Row) -> Result<RunRow> {
    let report = Report {
        state: row.get("state")?,
        started_at: row.get("started_at")?,
        finished_at: row.get("finished_at")?,
        noop: row.get("noop")?,
        environment: row.get("environment")?,
        code_version: row.get("code_version")?,
        message: row.get("message")?,
        resources: row.optional_json("resources")?,
        uuid: row.get("uuid")?,
    };
    Ok(RunRow {
        id: row.get("id")?,
        node: row.get("node_id")?,
        role: row.get("role")?,
        at: row.get("at")?,
        produced_at: row.get("produced_at")?,
        received_at: row.get("received_at")?,
        job: row.get::<Option<_>>("execution_id")?.zip(row.get("job_id")?),
        hash: row.get("hash")?,
        status: row.get("status")?,
        noop_pending: row.get("noop_pending")?,
        detail: row.get("detail")?,
        has_events: row.get("has_events")?,
        has_failures: row.get("has_failures")?,
        report,
    })
}
