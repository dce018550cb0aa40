//! Runs and their reports.

use chrono::{DateTime, Utc};
use thenward_model::execution::{ExecutionId, JobId};
use thenward_model::list::List;
use thenward_model::node::NodeId;
use thenward_model::run::{Report, Run};

use crate::db::Filter;
use crate::value::{Json, Row};
use crate::{Db, Result, Write};

const SELECT: &str = "SELECT r.id, n.name, r.execution_id, r.report FROM runs r JOIN nodes n ON n.id = r.node_id";

impl Db {
    /// Newest first, in the order of arrival: a node's clock may be wrong.
    pub async fn runs_of(&mut self, node: NodeId, (before, size): (Option<i64>, u32)) -> Result<List<Run>> {
        let total = self.value("SELECT count(*) AS value FROM runs WHERE node_id = $1", params![node]).await?;
        let (page, params) =
            Filter::default().and("r.node_id = ?", Some(node)).and("r.id < ?", before).page("r.id DESC", size);
        let items = self.all(format!("{SELECT} {page}"), params, read).await?;
        Ok(List::page(items, size, total, |run| run.id.to_string()))
    }

    /// The last run of each node, newest first.
    pub async fn runs_last_of(&mut self, nodes: &[NodeId]) -> Result<Vec<Run>> {
        let last = format!("SELECT max(id) FROM runs WHERE node_id IN {} GROUP BY node_id", self.integers_in("$1"));
        self.all(format!("{SELECT} WHERE r.id IN ({last}) ORDER BY r.id DESC"), params![Json(nodes)], read).await
    }

    /// Newest first, and one more than `limit` if there are more.
    pub async fn runs_between(
        &mut self,
        (from, to): (DateTime<Utc>, DateTime<Utc>),
        nodes: Option<&[NodeId]>,
        limit: u32,
    ) -> Result<Vec<Run>> {
        let filter = Filter::default().and("r.started_at >= ?", Some(from)).and("r.started_at <= ?", Some(to));
        let filter = filter.and(&format!("r.node_id IN {}", self.integers_in("?")), nodes.map(Json));
        let (page, params) = filter.page("r.started_at DESC", limit);
        self.all(format!("{SELECT} {page}"), params, read).await
    }
}

impl Write {
    /// Answers false if the job's run is already stored.
    pub async fn run_add(
        &mut self,
        node: NodeId,
        (execution, job): (ExecutionId, JobId),
        report: &Report,
    ) -> Result<bool> {
        let sql = "INSERT INTO runs (node_id, execution_id, job_id, started_at, report) VALUES ($1, $2, $3, $4, $5)
                   ON CONFLICT (job_id) DO NOTHING";
        if self.execute(sql, params![node, execution, job, report.started_at, Json(report)]).await? == 0 {
            return Ok(false);
        }
        let sql = "UPDATE nodes SET last_run_state = $2, last_run_at = $3, environment = coalesce($4, environment), changed = $5
                   WHERE id = $1";
        self.execute(sql, params![node, report.state, self.now(), report.environment, self.revision]).await?;
        Ok(true)
    }
}

fn read(row: &Row) -> Result<Run> {
    Ok(Run {
        id: row.get("id")?,
        node: row.get("name")?,
        execution: row.get("execution_id")?,
        report: row.json("report")?,
    })
}
