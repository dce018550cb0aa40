//! What an execution's evidence is made of, and the mark that exempts it from retention.

use thenward_model::core::event::Event;
use thenward_model::executions::execution::{ExecutionId, JobId};
use thenward_model::executions::workflow::PatchRecord;

use crate::core::events::read_event;
use crate::database::value::{Json, Row};
use crate::{Db, Packed, Result, Write};

/// A condition on `events`: the event is part of an execution's evidence. Jobs have rows of their own.
pub(crate) const EVENT_IS_EVIDENCE: &str = "(type LIKE 'execution.%' OR type LIKE 'step.%' OR type LIKE 'approval.%'
    OR type IN ('blackout.overridden', 'node.skipped', 'node.retried', 'node.unwell'))";

impl Db {
    /// The events in the evidence of these executions, oldest first.
    pub async fn evidence_events(&mut self, executions: &[ExecutionId]) -> Result<Vec<Event>> {
        let ids = self.integer_list_sql("$1");
        let sql = format!("SELECT * FROM events WHERE execution_id IN {ids} AND {EVENT_IS_EVIDENCE} ORDER BY id");
        self.all(sql, params![Json(executions)], read_event).await
    }

    /// Every execution that this one's steps have run, oldest first, including those of earlier tries.
    pub async fn execution_children(&mut self, id: ExecutionId) -> Result<Vec<ExecutionId>> {
        self.all("SELECT id FROM executions WHERE parent_id = $1 ORDER BY id", params![id], |row| row.get("id")).await
    }

    /// What a job changed, if it was a `patch` that ran.
    pub async fn job_patched(&mut self, job: JobId) -> Result<Option<PatchRecord>> {
        let sql = "SELECT patched FROM jobs WHERE id = $1 AND patched IS NOT NULL";
        self.optional(sql, params![job], |row| row.unpack("patched")).await
    }

    /// Each distinct record of an execution's `patch` jobs, with the number of nodes that have it.
    pub async fn execution_patched(&mut self, execution: ExecutionId) -> Result<Vec<(Packed<PatchRecord>, u64)>> {
        let sql = "SELECT patched, count(DISTINCT node_id) AS nodes FROM jobs
                   WHERE execution_id = $1 AND patched IS NOT NULL GROUP BY patched";
        self.all(sql, params![execution], |row: &Row| Ok((row.get("patched")?, row.get("nodes")?))).await
    }
}

impl Write {
    pub async fn job_put_patched(&mut self, job: JobId, record: &PatchRecord) -> Result<()> {
        self.execute("UPDATE jobs SET patched = $2 WHERE id = $1", params![job, Packed::new(record)]).await?;
        Ok(())
    }

    /// Exempts an execution from retention in the name of `who`, or with `None` ends that.
    pub async fn execution_keep(&mut self, id: ExecutionId, who: Option<&str>) -> Result<()> {
        self.execute("UPDATE executions SET kept_by = $2 WHERE id = $1", params![id, who]).await?;
        Ok(())
    }
}
