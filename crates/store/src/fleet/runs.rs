//! Runs of Puppet and Chef.

use std::sync::LazyLock;

use chrono::{DateTime, Utc};
use thenward_model::core::list::List;
use thenward_model::executions::execution::{ExecutionId, JobId};
use thenward_model::fleet::node::NodeId;
use thenward_model::fleet::report::PuppetHeader;
use thenward_model::fleet::run::{Report, Run};

use crate::database::db::Filter;
use crate::database::value::{Json, Param, Row};
use crate::{Db, Result, Write};

/// Every column of `runs` except `id`, in the order of [`RunRow::params`].
const COLUMNS: &str = "node_id, role, state, at, started_at, finished_at, produced_at, received_at, noop, environment, \
    code_version, uuid, execution_id, job_id, hash, status, noop_pending, detail, has_events, has_failures, \
    resources, message, has_header, configuration_version, puppet_version, report_format, producer, catalog_uuid, \
    code_id, puppet_job_id, cached_catalog_status";
/// The placeholders `$1, $2, …` for [`COLUMNS`].
static PLACEHOLDERS: LazyLock<String> = LazyLock::new(|| {
    (1..=COLUMNS.split(',').count()).map(|position| format!("${position}")).collect::<Vec<_>>().join(", ")
});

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
    /// Without this, a Puppet report has these fields only in its details.
    pub header: Option<HeaderFields>,
}

/// The fields of a Puppet report that only PuppetDB's API gives. They are in the run's row so that SQL can test them.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct HeaderFields {
    pub configuration_version: Option<String>,
    pub puppet_version: Option<String>,
    pub report_format: Option<i64>,
    pub producer: Option<String>,
    pub catalog_uuid: Option<String>,
    pub code_id: Option<String>,
    pub job_id: Option<String>,
    pub cached_catalog_status: Option<String>,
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

impl From<PuppetHeader> for HeaderFields {
    fn from(header: PuppetHeader) -> Self {
        Self {
            configuration_version: header.configuration_version,
            puppet_version: header.puppet_version,
            report_format: header.report_format,
            producer: header.producer,
            catalog_uuid: header.catalog_uuid,
            code_id: header.code_id,
            job_id: header.job_id,
            cached_catalog_status: header.cached_catalog_status,
        }
    }
}

impl HeaderFields {
    /// The fields that are texts, under their names in PuppetDB's API.
    pub fn texts(&self) -> [(&'static str, Option<&str>); 7] {
        [
            ("configuration_version", self.configuration_version.as_deref()),
            ("puppet_version", self.puppet_version.as_deref()),
            ("producer", self.producer.as_deref()),
            ("catalog_uuid", self.catalog_uuid.as_deref()),
            ("code_id", self.code_id.as_deref()),
            ("job_id", self.job_id.as_deref()),
            ("cached_catalog_status", self.cached_catalog_status.as_deref()),
        ]
    }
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
        let no_header = HeaderFields::default();
        let header = self.header.as_ref().unwrap_or(&no_header);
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
            self.header.is_some(),
            header.configuration_version,
            header.puppet_version,
            header.report_format,
            header.producer,
            header.catalog_uuid,
            header.code_id,
            header.job_id,
            header.cached_catalog_status,
        ]
    }
}

impl Db {
    pub async fn run(&mut self, id: i64) -> Result<Option<RunRow>> {
        self.optional("SELECT * FROM runs WHERE id = $1", params![id], read_run).await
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
}

impl Write {
    /// Stores a new run and counts it for the timeline. Returns the run's id.
    pub async fn run_add(&mut self, run: &RunRow) -> Result<i64> {
        self.run_counts_add(run, 1).await?;
        let sql = format!("INSERT INTO runs ({COLUMNS}) VALUES ({}) RETURNING id AS value", *PLACEHOLDERS);
        self.value(sql, run.params()).await
    }

    /// Overwrites the stored run `old` with `new`, which keeps the id, and corrects the timeline's counts.
    pub async fn run_replace(&mut self, old: &RunRow, new: &RunRow) -> Result<()> {
        self.run_counts_add(old, -1).await?;
        self.run_counts_add(new, 1).await?;
        let params = [new.params(), params![old.id]].concat();
        let sql = format!("UPDATE runs SET ({COLUMNS}) = ({}) WHERE id = ${}", *PLACEHOLDERS, params.len());
        self.execute(sql, params).await?;
        Ok(())
    }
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
        header: if row.get("has_header")? { Some(read_header(row)?) } else { None },
    })
}

fn read_header(row: &Row) -> Result<HeaderFields> {
    Ok(HeaderFields {
        configuration_version: row.get("configuration_version")?,
        puppet_version: row.get("puppet_version")?,
        report_format: row.get("report_format")?,
        producer: row.get("producer")?,
        catalog_uuid: row.get("catalog_uuid")?,
        code_id: row.get("code_id")?,
        job_id: row.get("puppet_job_id")?,
        cached_catalog_status: row.get("cached_catalog_status")?,
    })
}
