//! Runs, what they did, and the resources that they touched.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use thenward_model::core::list::List;
use thenward_model::executions::execution::{ExecutionId, JobId};
use thenward_model::fleet::node::NodeId;
use thenward_model::fleet::report::{PuppetHeader, ResourceHistory, RunContent};
use thenward_model::fleet::run::{Report, Run};

use crate::database::db::{Filter, or_update};
use crate::database::value::{Json, Param, Row};
use crate::{Db, NodeSet, Packed, Result, Write};

const COLUMNS: &str = "node_id, role, state, at, started_at, finished_at, produced_at, received_at, noop, environment, \
    code_version, uuid, execution_id, job_id, hash, status, noop_pending, detail, has_events, has_failures, resources, message";

#[derive(Debug, Clone, PartialEq)]
pub struct RunRow {
    /// 0 until it is stored.
    pub id: i64,
    pub node: NodeId,
    /// The node's at the time, or empty.
    pub role: String,
    pub at: DateTime<Utc>,
    pub produced_at: DateTime<Utc>,
    pub received_at: DateTime<Utc>,
    pub job: Option<(ExecutionId, JobId)>,
    pub hash: Option<String>,
    pub status: Option<String>,
    pub noop_pending: Option<bool>,
    pub detail: Detail,
    pub has_events: bool,
    /// Among its events.
    pub has_failures: bool,
    pub report: Report,
}

/// The fullest account of a run that has arrived, the least first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, strum::Display, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum Detail {
    /// From our agent.
    Summary,
    /// From the `http` report processor, or Chef.
    Upload,
    /// From PuppetDB's terminus, or PuppetDB.
    Command,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct RunDetails {
    pub header: Option<PuppetHeader>,
    pub content: RunContent,
}

#[derive(Debug, Clone, PartialEq)]
pub struct TouchedResource {
    pub kind: String,
    pub title: String,
    pub changed: bool,
}

impl RunRow {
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
        self.optional("SELECT * FROM runs WHERE id = $1", params![id], read).await
    }

    pub async fn run_details(&mut self, id: i64) -> Result<Option<RunDetails>> {
        self.optional("SELECT body FROM run_details WHERE run_id = $1", params![id], |row| row.unpack("body")).await
    }

    /// Newest first, from before the run with the id `before`.
    pub async fn runs_of(&mut self, node: NodeId, (before, size): (Option<i64>, u32)) -> Result<List<RunRow>> {
        let total = self.value("SELECT count(*) AS value FROM runs WHERE node_id = $1", params![node]).await?;
        let filter = Filter::default()
            .and("node_id = ?", Some(node))
            .and("(produced_at, id) < (SELECT produced_at, id FROM runs WHERE id = ?)", before);
        let (page, params) = filter.page("produced_at DESC, id DESC", size);
        let items = self.all(format!("SELECT * FROM runs {page}"), params, read).await?;
        Ok(List::page(items, size, total, |run| run.id.to_string()))
    }

    /// By the node's own clock.
    pub async fn runs_started_between(
        &mut self,
        node: NodeId,
        from: DateTime<Utc>,
        to: DateTime<Utc>,
    ) -> Result<Vec<RunRow>> {
        let sql =
            "SELECT * FROM runs WHERE node_id = $1 AND started_at BETWEEN $2 AND $3 ORDER BY started_at DESC LIMIT 50";
        self.all(sql, params![node, from, to], read).await
    }

    /// Newest first. With `is_prefix`, of every resource whose title starts so.
    pub async fn resource_history(
        &mut self,
        (kind, title, is_prefix): (&str, &str, bool),
        (from, to): (Option<DateTime<Utc>>, Option<DateTime<Utc>>),
        nodes: &NodeSet,
        (skip, size): (usize, u32),
    ) -> Result<List<ResourceHistory>> {
        let filter = match is_prefix {
            true => {
                Filter::default().and("title >= ?", Some(title)).and("title < ?", Some(format!("{title}{}", char::MAX)))
            }
            false => Filter::default().and("title = ?", Some(title)),
        };
        let filter =
            filter.and("lower(type) = lower(?) AND changed = 1", Some(kind)).and("at >= ?", from).and("at < ?", to);
        let mut filter = self.on_nodes(filter, "node_id", nodes);
        let [size_at, skip_at] =
            [size as usize, skip].map(|number| filter.bind(crate::database::value::Bind::param(&number)));
        let sql = format!(
            "SELECT n.name, e.*, (SELECT max(run_id) FROM resource_events x WHERE x.title = e.title AND x.type = e.type AND x.changed = 1
                                  AND x.at = e.last_at AND x.node_id = e.node_id) AS last_run,
                    (SELECT id FROM runs r WHERE r.node_id = e.node_id AND r.at < e.first_at
                     AND r.state NOT IN ('failed', 'stale_catalog') ORDER BY r.at DESC LIMIT 1) AS run_before
             FROM (SELECT node_id, type, title, count(*) AS times, min(at) AS first_at, max(at) AS last_at, count(*) OVER () AS total FROM resource_events {}
                   GROUP BY node_id, type, title ORDER BY last_at DESC, node_id, title LIMIT {size_at} OFFSET {skip_at}) AS e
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
    /// Gives its id.
    pub async fn run_add(&mut self, run: &RunRow) -> Result<i64> {
        self.run_count(run, 1).await?;
        self.value(format!("INSERT INTO runs ({COLUMNS}) VALUES ({}) RETURNING id AS value", places()), run.params())
            .await
    }

    pub async fn run_replace(&mut self, old: &RunRow, new: &RunRow) -> Result<()> {
        self.run_count(old, -1).await?;
        self.run_count(new, 1).await?;
        let params = [new.params(), params![old.id]].concat();
        self.execute(format!("UPDATE runs SET ({COLUMNS}) = ({}) WHERE id = ${}", places(), params.len()), params)
            .await
            .map(drop)
    }

    pub async fn run_put_details(&mut self, id: i64, details: &Packed<RunDetails>) -> Result<()> {
        self.insert_many(
            "INSERT INTO run_details (run_id, body)",
            vec![params![id, details]],
            &or_update("run_id", "body"),
        )
        .await
    }

    pub async fn run_touch(&mut self, run: &RunRow, resources: &[TouchedResource]) -> Result<()> {
        let rows = resources
            .iter()
            .map(|touched| params![run.id, run.node, run.at, touched.changed, touched.kind, touched.title]);
        self.insert_many("INSERT INTO resource_events (run_id, node_id, at, changed, type, title)", rows.collect(), "")
            .await
    }
}

fn places() -> String {
    (1..=COLUMNS.split(',').count()).map(|place| format!("${place}")).collect::<Vec<_>>().join(", ")
}

pub(crate) fn read(row: &Row) -> Result<RunRow> {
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
