//! Runs, jobs and executions by time.

use chrono::{DateTime, TimeDelta, Utc};
use thenward_model::core::rights::Rights;
use thenward_model::fleet::node::NodeId;
use thenward_model::fleet::run::RunState;
use thenward_model::fleet::timeline::{ExecutionSpan, JobSpan, RunSpan};

use crate::database::db::Filter;
use crate::database::value::{Bind, Column, Json, Row};
use crate::{Db, NodeSet, Result, RunRow, Write};

/// In milliseconds, the coarsest first.
const GRAINS: [i64; 3] = [3_600_000, 600_000, 60_000];
/// How long before a span something may have started and still be drawn in it.
const REACH: TimeDelta = TimeDelta::hours(6);

/// A span of time in equal parts. `from` is a whole number of them after 1970.
#[derive(Debug, Clone, Copy)]
pub struct Slots {
    pub from: DateTime<Utc>,
    pub to: DateTime<Utc>,
    pub length: TimeDelta,
}

/// Who, in which slot, in which state, and how many runs.
type Counted<K> = (K, i64, RunState, u64);

impl Db {
    /// By the role that the node had at the time, which is empty for none.
    pub async fn runs_by_role(&mut self, slots: Slots, nodes: &NodeSet) -> Result<Vec<Counted<String>>> {
        let is_everyone = matches!(nodes, NodeSet::Except(ids) if ids.is_empty());
        match GRAINS.into_iter().find(|grain| slots.length.num_milliseconds() % grain == 0).filter(|_| is_everyone) {
            Some(grain) => {
                self.count(
                    "role",
                    "CAST(sum(runs) AS BIGINT)",
                    "run_counts",
                    slots,
                    Filter::default().and("grain = ?", Some(grain)),
                )
                .await
            }
            None => {
                self.count("role", "count(*)", "runs", slots, self.on_nodes(Filter::default(), "node_id", nodes)).await
            }
        }
    }

    pub async fn runs_by_node(&mut self, slots: Slots, nodes: &[NodeId]) -> Result<Vec<Counted<NodeId>>> {
        self.count(
            "node_id",
            "count(*)",
            "runs",
            slots,
            self.on_nodes(Filter::default(), "node_id", &NodeSet::Only(nodes.into())),
        )
        .await
    }

    pub async fn run_spans(&mut self, slots: Slots, nodes: &[NodeId], limit: u32) -> Result<Vec<(NodeId, RunSpan)>> {
        let sql = format!(
            "SELECT id, node_id, state, at, at + finished_at - started_at AS until FROM runs
             WHERE node_id IN {} AND at BETWEEN $2 AND $4 AND at + finished_at - started_at >= $3 LIMIT $5",
            self.integers_in("$1")
        );
        let read = |row: &Row| {
            Ok((
                row.get("node_id")?,
                RunSpan { id: row.get("id")?, state: row.get("state")?, from: row.get("at")?, to: row.get("until")? },
            ))
        };
        self.all(sql, params![Json(nodes), slots.from - REACH, slots.from, slots.to, limit], read).await
    }

    pub async fn job_spans(&mut self, slots: Slots, nodes: &[NodeId], limit: u32) -> Result<Vec<(NodeId, JobSpan)>> {
        let sql = format!(
            "SELECT node_id, execution_id, state, started_at, finished_at FROM jobs
             WHERE node_id IN {} AND started_at <= $3 AND coalesce(finished_at, $3) >= $2 ORDER BY number DESC LIMIT $4",
            self.integers_in("$1")
        );
        let read = |row: &Row| {
            let from = row.get("started_at")?;
            let to = row.get("finished_at")?;
            Ok((
                row.get("node_id")?,
                JobSpan { execution: row.get("execution_id")?, state: row.get("state")?, from, to },
            ))
        };
        self.all(sql, params![Json(nodes), slots.from, slots.to, limit], read).await
    }

    /// Newest first.
    pub async fn execution_spans(
        &mut self,
        slots: Slots,
        seen_by: Option<&Rights>,
        limit: u32,
    ) -> Result<Vec<ExecutionSpan>> {
        let (page, params) = Filter::default()
            .and("parent_id IS NULL AND started_at >= ?", Some(slots.from - REACH * 28))
            .and("started_at <= ?", Some(slots.to))
            .and("coalesce(finished_at, ?) >= ?", Some(slots.from))
            .on_executions_seen_by(seen_by)
            .page("started_at DESC", limit - 1);
        let sql = format!("SELECT id, workflow, state, started_at, finished_at FROM executions {page}");
        let read = |row: &Row| {
            let from = row.get("started_at")?;
            let to = row.get("finished_at")?;
            Ok(ExecutionSpan { id: row.get("id")?, workflow: row.get("workflow")?, state: row.get("state")?, from, to })
        };
        self.all(sql, params, read).await
    }

    async fn count<K: Column>(
        &mut self,
        key: &str,
        runs: &str,
        table: &str,
        slots: Slots,
        mut filter: Filter,
    ) -> Result<Vec<Counted<K>>> {
        let [from, to, length] = [slots.from.param(), slots.to.param(), slots.length.num_milliseconds().param()]
            .map(|value| filter.bind(value));
        let filter = filter.also(format!("at >= {from} AND at < {to}"));
        let sql = format!(
            "SELECT {key} AS who, (at - {from}) / {length} AS slot, state, {runs} AS runs FROM {table} {} GROUP BY 1, 2, 3",
            filter.sql()
        );
        self.all(sql, filter.params, |row| Ok((row.get("who")?, row.get("slot")?, row.get("state")?, row.get("runs")?)))
            .await
    }
}

impl Write {
    pub(crate) async fn run_count(&mut self, run: &RunRow, change: i64) -> Result<()> {
        let rows = GRAINS.map(|grain| format!("({grain}, $1 - $1 % {grain}, $2, $3, $4)")).join(", ");
        let sql = format!(
            "INSERT INTO run_counts (grain, at, role, state, runs) VALUES {rows}
             ON CONFLICT (grain, at, role, state) DO UPDATE SET runs = run_counts.runs + excluded.runs"
        );
        self.execute(sql, params![run.at, run.role, run.report.state, change]).await.map(drop)
    }

    /// Answers how many rows went, which is at most a few thousand.
    pub async fn run_counts_forget(&mut self, before: DateTime<Utc>) -> Result<u64> {
        let mut gone = 0;
        for grain in GRAINS {
            let sql = "DELETE FROM run_counts WHERE grain = $1 AND at <= $2 - $1
                       AND at <= (SELECT min(at) FROM run_counts WHERE grain = $1) + 60 * $1";
            gone += self.execute(sql, params![grain, before]).await?;
        }
        Ok(gone)
    }
}
