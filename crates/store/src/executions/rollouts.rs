//! What the steps of a rollout read: an earlier step's nodes, how nodes fare in a soak, and their own runs.

use chrono::{DateTime, TimeDelta, Utc};
use thenward_model::changes::history::ResourceTally;
use thenward_model::executions::execution::{ExecutionId, TurnState};
use thenward_model::fleet::catalog::reference;
use thenward_model::fleet::node::NodeId;

use super::jobs::read_place;
use super::parking::NOT_PARKED;
use super::turns::INDEXED_EXECUTION_ID;
use crate::database::value::Row;
use crate::{Db, Result, TurnId};

/// A run's `at` follows its node's clock, so it can be this much earlier than the run was received.
const MAX_RUN_LEAD: TimeDelta = TimeDelta::hours(25);

impl Db {
    /// The nodes of a step, each with its state and whether the step may have done anything to it.
    pub async fn step_turn_states(
        &mut self,
        execution: ExecutionId,
        step: usize,
    ) -> Result<Vec<(NodeId, TurnState, bool)>> {
        let sql = format!(
            "SELECT node_id, state, CASE WHEN EXISTS (SELECT 1 FROM jobs j
                 WHERE j.execution_id = t.execution_id AND j.step = t.step AND j.node_id = t.node_id
                 AND (j.offered = 1 OR j.started_at IS NOT NULL OR j.state = 'succeeded')
             ) THEN CAST(1 AS BIGINT) ELSE 0 END AS is_touched
             FROM turns t WHERE {INDEXED_EXECUTION_ID} = $1 AND t.step = $2"
        );
        let read = |row: &Row| Ok((row.get("node_id")?, row.get("state")?, row.get("is_touched")?));
        self.all(sql, params![execution, step], read).await
    }

    /// The nodes that succeeded in a step and have failed an enforcing run since, each with that run's message.
    pub async fn step_failed_runs(
        &mut self,
        execution: ExecutionId,
        step: usize,
    ) -> Result<Vec<(NodeId, Option<String>)>> {
        let sql = format!(
            "SELECT t.node_id, r.message FROM turns t JOIN runs r ON r.node_id = t.node_id AND r.at > t.since - $3
             WHERE {INDEXED_EXECUTION_ID} = $1 AND t.step = $2 AND t.state = 'succeeded'
             AND r.state IN ('failed', 'stale_catalog') AND r.noop = 0 AND r.received_at > t.since"
        );
        let read = |row: &Row| Ok((row.get("node_id")?, row.get("message")?));
        self.all(sql, params![execution, step, MAX_RUN_LEAD.num_milliseconds()], read).await
    }

    /// The nodes that succeeded in a step and fail a health check, each with that check's name.
    ///
    /// A check that was failing before the step began on the node is left out.
    pub async fn step_failing_checks(&mut self, execution: ExecutionId, step: usize) -> Result<Vec<(NodeId, String)>> {
        let sql = format!(
            "SELECT t.node_id, h.check_name FROM turns t JOIN nodes n ON n.id = t.node_id
             JOIN health h ON h.node = n.name
             WHERE {INDEXED_EXECUTION_ID} = $1 AND t.step = $2 AND t.state = 'succeeded'
             AND h.state IN ('failing', 'flapping') AND h.since >= (SELECT min(queued_at) FROM jobs j
                 WHERE j.execution_id = t.execution_id AND j.step = t.step AND j.node_id = t.node_id)"
        );
        self.all(sql, params![execution, step], |row| Ok((row.get("node_id")?, row.get("check_name")?))).await
    }

    /// The jobs that wait for their nodes' own runs, each with when it was made and a run that was received since.
    ///
    /// Noops are left out, and a job's runs come oldest first.
    pub async fn own_runs_received(&mut self) -> Result<Vec<(TurnId, DateTime<Utc>, i64)>> {
        let sql = format!(
            "SELECT j.execution_id, j.step, j.node_id, j.queued_at, r.id FROM jobs j
             JOIN runs r ON r.node_id = j.node_id AND r.at > j.queued_at - $1
             WHERE j.finished_at IS NULL AND j.offered = 0 AND j.state = 'running' AND j.execution_id {NOT_PARKED}
             AND r.received_at >= j.queued_at AND r.noop = 0 ORDER BY r.id"
        );
        let read = |row: &Row| Ok((read_place(row)?, row.get("queued_at")?, row.get("id")?));
        self.all(sql, params![MAX_RUN_LEAD.num_milliseconds()], read).await
    }

    /// The steps that wait for an approval or a merge.
    pub async fn steps_awaiting_merge(&mut self) -> Result<Vec<(ExecutionId, usize)>> {
        let sql = "SELECT s.execution_id, s.step FROM executions e JOIN steps s ON s.execution_id = e.id
                   WHERE e.state IN ('running', 'paused') AND s.state = 'running' AND s.reason LIKE $1";
        let read = |row: &Row| Ok((row.get("execution_id")?, row.get("step")?));
        self.all(sql, params![format!("{}%", thenward_engine::AWAITS_MERGE)], read).await
    }

    /// The resources that the runs of an execution have events for, with the most nodes first.
    pub async fn execution_resources(&mut self, execution: ExecutionId, limit: u32) -> Result<Vec<ResourceTally>> {
        let sql = "SELECT x.type, x.title, count(DISTINCT r.node_id) AS nodes,
                   count(DISTINCT CASE WHEN x.changed = 1 THEN r.node_id END) AS changed
                   FROM jobs j JOIN runs r ON r.node_id = j.node_id AND r.at > j.queued_at - $2 AND r.job_id = j.id
                   JOIN run_resources l ON l.run_id = r.id JOIN resource_events x ON x.list_id = l.list_id
                   WHERE j.execution_id = $1 AND x.type NOT IN ('Class', 'Stage')
                   GROUP BY x.type, x.title ORDER BY nodes DESC, x.type, x.title LIMIT $3";
        let read = |row: &Row| {
            let resource = reference(&row.get::<String>("type")?, &row.get::<String>("title")?);
            Ok(ResourceTally { resource, nodes: row.get("nodes")?, changed: row.get("changed")? })
        };
        self.all(sql, params![execution, MAX_RUN_LEAD.num_milliseconds(), limit], read).await
    }
}
