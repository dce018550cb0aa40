//! Parked executions. An execution is parked when one of its rows cannot be used, or when its owner loses the right for
//! it. Nothing drives it until a person resumes or cancels it.
//!
//! These queries read no stored JSON, because that may be what is damaged.

use std::collections::BTreeMap;

use thenward_model::executions::execution::{ExecutionId, Tally, TurnState};
use thenward_model::fleet::node::NodeId;

use crate::database::value::{Json, Row};
use crate::executions::jobs::read_place;
use crate::{Db, Result, TurnId, Write};

/// The end of a condition that an execution is not parked. It must follow the column with the execution's id.
pub(crate) const NOT_PARKED: &str = "NOT IN (SELECT id FROM executions WHERE parked = 1)";
/// The condition for the turns of the execution `$1`. Every turn has a wave, and saying so lets an index be used.
const OF_EXECUTION: &str = "wave >= 0 AND execution_id = $1";
const TURN_IS_OPEN: &str = "state NOT IN ('succeeded', 'failed', 'cancelled', 'not_started', 'skipped')";

/// What the caller must follow up after a parked execution has been cancelled.
pub struct ForcedCancel {
    pub workflow: String,
    /// The execution that started the cancelled one, and the position of the step that did.
    pub parent: Option<(ExecutionId, usize)>,
    /// The executions that the cancelled one's steps started, and that have not ended.
    pub children: Vec<ExecutionId>,
    /// The nodes that the cancelled execution no longer holds.
    pub released: Vec<NodeId>,
    /// The nodes that must stop a job.
    pub recalled: Vec<NodeId>,
}

impl Db {
    pub async fn execution_is_parked(&mut self, id: ExecutionId) -> Result<bool> {
        self.value("SELECT count(*) AS value FROM executions WHERE id = $1 AND parked = 1", params![id]).await
    }

    /// Every turn of an execution that holds its node.
    pub async fn turns_holding(&mut self, id: ExecutionId) -> Result<Vec<TurnId>> {
        let sql = "SELECT execution_id, step, node_id FROM turns WHERE execution_id = $1 AND holds IS NOT NULL
                   ORDER BY step, place";
        self.all(sql, params![id], read_place).await
    }

    /// The nodes that an execution's turns are queued for.
    pub async fn nodes_queued_for(&mut self, id: ExecutionId) -> Result<Vec<NodeId>> {
        let sql = format!("SELECT node_id FROM turns WHERE {OF_EXECUTION} AND state IN ('queued', 'requeued')");
        self.all(sql, params![id], |row| row.get("node_id")).await
    }

    /// The executions that are parked for damage and have not ended, oldest first.
    pub async fn executions_parked(&mut self) -> Result<Vec<ExecutionId>> {
        let sql = "SELECT id FROM executions WHERE parked = 1 AND owner_pause IS NULL AND finished_at IS NULL
                   ORDER BY id";
        self.all(sql, params![], |row| row.get("id")).await
    }
}

impl Write {
    /// Parks an execution. If that pauses it, the answer is the name of its workflow.
    pub async fn execution_park(&mut self, id: ExecutionId, reason: &str) -> Result<Option<String>> {
        if self.execute("UPDATE executions SET parked = 1 WHERE id = $1 AND parked = 0", params![id]).await? == 0 {
            return Ok(None);
        }
        let sql = "UPDATE executions SET state = 'paused', reason = $2 WHERE id = $1 AND finished_at IS NULL
                   RETURNING workflow";
        self.optional(sql, params![id, reason], |row| row.get("workflow")).await
    }

    /// Lets the engine drive an execution again. The answer is whether it was parked.
    pub async fn execution_unpark(&mut self, id: ExecutionId) -> Result<bool> {
        Ok(self.execute("UPDATE executions SET parked = 0 WHERE id = $1 AND parked = 1", params![id]).await? > 0)
    }

    /// Ends a parked execution without the engine, so no further step runs. The answer is `None` if it had ended.
    pub async fn execution_force_cancel(
        &mut self,
        id: ExecutionId,
        who: &str,
        reason: &str,
    ) -> Result<Option<ForcedCancel>> {
        let now = self.now();
        let sql = "UPDATE executions SET state = 'cancelled', reason = $2, cancelled_by = $3, abandoned = 1,
                   paused_by = NULL, behind = NULL, finished_at = $4
                   WHERE id = $1 AND parked = 1 AND finished_at IS NULL RETURNING workflow, parent_id, parent_step";
        let read =
            |row: &Row| Ok((row.get("workflow")?, row.get::<Option<_>>("parent_id")?.zip(row.get("parent_step")?)));
        let Some((workflow, parent)) = self.optional(sql, params![id, reason, who, now], read).await? else {
            return Ok(None);
        };
        let sql = "SELECT id FROM executions WHERE parent_id = $1 AND finished_at IS NULL";
        let children = self.all(sql, params![id], |row| row.get("id")).await?;
        let recalled = self.jobs_force_cancel(id).await?;
        let released = self.turns_force_cancel(id).await?;
        self.steps_force_cancel(id).await?;
        Ok(Some(ForcedCancel { workflow, parent, children, released, recalled }))
    }

    /// Cancels the jobs that were never offered, and recalls the other open ones. Returns the nodes of the recalled.
    async fn jobs_force_cancel(&mut self, id: ExecutionId) -> Result<Vec<NodeId>> {
        let sql = "UPDATE jobs SET state = 'cancelled', finished_at = $2
                   WHERE execution_id = $1 AND finished_at IS NULL AND offered = 0";
        self.execute(sql, params![id, self.now()]).await?;
        let sql = "UPDATE jobs SET recalled = 1 WHERE execution_id = $1 AND finished_at IS NULL RETURNING node_id";
        self.all(sql, params![id], |row| row.get("node_id")).await
    }

    /// Ends the open turns, and returns the nodes that they held.
    async fn turns_force_cancel(&mut self, id: ExecutionId) -> Result<Vec<NodeId>> {
        let sql = "SELECT holds FROM turns WHERE execution_id = $1 AND holds IS NOT NULL";
        let released = self.all(sql, params![id], |row| row.get("holds")).await?;
        let sql = format!(
            "UPDATE turns SET state = CASE WHEN holds IS NULL THEN 'not_started' ELSE 'cancelled' END,
             since = $2, holds = NULL, has_slot = 0, wake_at = NULL WHERE {OF_EXECUTION} AND {TURN_IS_OPEN}"
        );
        self.execute(sql, params![id, self.now()]).await?;
        Ok(released)
    }

    /// Ends the open steps, and counts each step's turns again.
    async fn steps_force_cancel(&mut self, id: ExecutionId) -> Result<()> {
        let sql = "UPDATE steps SET state = 'cancelled', reason = 'The execution was cancelled', memory = '{}',
                   wake_at = NULL, finished_at = $2 WHERE execution_id = $1 AND finished_at IS NULL";
        self.execute(sql, params![id, self.now()]).await?;

        let sql = format!("SELECT step, state, count(*) AS turns FROM turns WHERE {OF_EXECUTION} GROUP BY step, state");
        let read = |row: &Row| Ok((row.get::<usize>("step")?, row.get::<TurnState>("state")?, row.get("turns")?));
        let mut tallies = BTreeMap::<usize, Tally>::new();
        for (step, state, turns) in self.all(sql, params![id], read).await? {
            *tallies.entry(step).or_default().get_mut(state) = turns;
        }
        for (step, tally) in tallies {
            let sql = "UPDATE steps SET tally = $3 WHERE execution_id = $1 AND step = $2";
            self.execute(sql, params![id, step, Json(tally)]).await?;
        }
        Ok(())
    }
}
