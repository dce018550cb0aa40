//! Deletes old data in small batches, so that the writer lock is never held for long.

use chrono::{DateTime, Utc};

use thenward_model::executions::execution::ExecutionId;

use crate::database::value::Json;
use crate::executions::evidence::EVENT_IS_EVIDENCE;
use crate::{Db, Result, Write};

const BATCH_SIZE: u32 = 200;
/// The setting that holds the id up to which events are deleted, apart from those that a trigger has yet to act on.
const EVENTS_DELETED_UP_TO: &str = "events_forgotten";
/// A condition on `runs`: the run is not its node's last run, last good run or last report.
const RUN_IS_UNREFERENCED: &str = "NOT EXISTS (SELECT 1 FROM nodes n WHERE n.id = runs.node_id
    AND runs.id IN (n.last_run, n.last_good_run, n.last_report))";

impl Db {
    /// The ids of a batch of runs that started before `before`, apart from those that a node's row refers to.
    pub async fn runs_expired(&mut self, before: DateTime<Utc>) -> Result<Vec<i64>> {
        let select = format!("SELECT id AS value FROM runs WHERE at < $1 AND {RUN_IS_UNREFERENCED} LIMIT $2");
        self.integers(&select, params![before, BATCH_SIZE]).await
    }

    /// The id up to which old events have been deleted, or 0. Above it, event ids have no gaps.
    pub(crate) async fn events_deleted_up_to(&mut self) -> Result<i64> {
        Ok(self.setting(EVENTS_DELETED_UP_TO).await?.unwrap_or(0))
    }

    /// The first execution with an id above `after` that ended before `before` and can be deleted.
    ///
    /// An execution that a page still links to is kept. That is one that made a machine which is not gone, the last one
    /// of a health check or of a workflow, one whose parent still exists, and one that has left a node pinned. So is
    /// one that a person has exempted.
    pub async fn execution_expired(&mut self, before: DateTime<Utc>, after: i64) -> Result<Option<ExecutionId>> {
        let sql = "SELECT id FROM executions e WHERE id > $2 AND started_at < $1 AND finished_at < $1
            AND state NOT IN ('running', 'paused') AND kept_by IS NULL
            AND id NOT IN (SELECT execution_id FROM machines WHERE state <> 'gone')
            AND NOT EXISTS (SELECT 1 FROM health_checks WHERE execution_id = e.id)
            AND NOT EXISTS (SELECT 1 FROM nodes WHERE pinned_by = e.id)
            AND NOT EXISTS (SELECT 1 FROM executions parent WHERE parent.id = e.parent_id)
            AND EXISTS (SELECT 1 FROM executions later WHERE later.workflow = e.workflow AND later.id > e.id)
            ORDER BY id LIMIT 1";
        self.optional(sql, params![before, after], |row| row.get("id")).await
    }
}

impl Write {
    /// Deletes these runs with their details, apart from any that a node's row has come to refer to meanwhile.
    pub async fn runs_forget(&mut self, ids: &[i64]) -> Result<()> {
        let id_list = self.integer_list_sql("$1");
        let sql = format!("DELETE FROM runs WHERE id IN {id_list} AND {RUN_IS_UNREFERENCED} RETURNING id");
        let deleted: Vec<i64> = self.all(sql, params![Json(ids)], |row| row.get("id")).await?;
        self.run_details_forget(&deleted).await
    }

    /// Deletes a batch of the fact changes from before `before`, and returns how many it deleted.
    pub async fn fact_changes_forget(&mut self, before: DateTime<Utc>) -> Result<u64> {
        let sql = "DELETE FROM fact_changes WHERE id IN (SELECT id FROM fact_changes WHERE at < $1 LIMIT $2)";
        self.execute(sql, params![before, BATCH_SIZE]).await
    }

    /// Deletes the oldest batch of the events from before `before`, and returns whether there were any.
    ///
    /// Events that a trigger has yet to act on are kept, and so is the evidence of each execution that still exists.
    pub async fn events_forget(&mut self, before: DateTime<Utc>) -> Result<bool> {
        let from = self.events_deleted_up_to().await?;
        // The batch ends before the first event that is not old. A later one can seem old if the clock was behind.
        let sql = "SELECT max(id) AS value FROM events WHERE id > $1 AND id <= coalesce(
                       (SELECT min(id) - 1 FROM events WHERE id > $1 AND id <= $2 AND at >= $3), $2)";
        let to: Option<i64> = self.value(sql, params![from, from + 5 * i64::from(BATCH_SIZE), before]).await?;
        let Some(to) = to else { return Ok(false) };
        self.execute("DELETE FROM causes WHERE event_id <= $1 AND execution_id > 0", params![to]).await?;
        let sql = format!(
            "DELETE FROM events WHERE id <= $1 AND NOT EXISTS (SELECT 1 FROM causes WHERE event_id = events.id)
             AND NOT ({EVENT_IS_EVIDENCE} AND EXISTS (SELECT 1 FROM executions WHERE id = events.execution_id))"
        );
        self.execute(sql, params![to]).await?;
        self.setting_put(EVENTS_DELETED_UP_TO, &to).await?;
        Ok(true)
    }

    /// Deletes an execution in stages, and returns whether it is gone.
    ///
    /// Job output is the bulk of an execution, so each call deletes one batch of that. The call that finds less than a
    /// batch deletes everything else too.
    pub async fn execution_forget(&mut self, id: ExecutionId) -> Result<bool> {
        let sql = "DELETE FROM job_output WHERE job_id IN (SELECT id FROM jobs j WHERE execution_id = $1
                   AND EXISTS (SELECT 1 FROM job_output WHERE job_id = j.id) LIMIT $2)";
        if self.execute(sql, params![id, BATCH_SIZE]).await? >= BATCH_SIZE.into() {
            return Ok(false);
        }
        self.execute("DELETE FROM turns WHERE wave >= 0 AND execution_id = $1", params![id]).await?;
        for table in ["jobs", "steps", "execution_inputs", "causes", "machines"] {
            self.execute(format!("DELETE FROM {table} WHERE execution_id = $1"), params![id]).await?;
        }
        self.execute("DELETE FROM executions WHERE id = $1", params![id]).await?;
        let sql = "DELETE FROM events WHERE execution_id = $1 AND id <= $2
                   AND NOT EXISTS (SELECT 1 FROM causes WHERE event_id = events.id)";
        let expired_up_to = self.events_deleted_up_to().await?;
        self.execute(sql, params![id, expired_up_to]).await?;
        Ok(true)
    }
}
