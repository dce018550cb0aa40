//! Deleting what is old, a small batch at a time.

use chrono::{DateTime, Utc};

use thenward_model::executions::execution::ExecutionId;

use crate::database::value::Json;
use crate::{Db, Result, Write};

const BATCH: u32 = 200;
/// The id up to which events have been deleted, apart from those that a trigger has yet to act on.
const EVENTS_FORGOTTEN: &str = "events_forgotten";

impl Db {
    /// A batch of the runs that started before a time, apart from each node's last and last good ones.
    pub async fn runs_expired(&mut self, before: DateTime<Utc>) -> Result<Vec<i64>> {
        let select = format!("SELECT id AS value FROM runs WHERE at < $1 AND {NOT_KEPT} LIMIT $2");
        self.integers(&select, params![before, BATCH]).await
    }

    pub(crate) async fn events_forgotten(&mut self) -> Result<i64> {
        Ok(self.setting(EVENTS_FORGOTTEN).await?.unwrap_or(0))
    }

    /// The next after `after` to have ended before a time. Spares what a page still points to: the one that made a
    /// machine which is not gone, a check's last, a workflow's last, and those that a remaining one ran.
    pub async fn execution_expired(&mut self, before: DateTime<Utc>, after: i64) -> Result<Option<ExecutionId>> {
        let sql = "SELECT id FROM executions e WHERE id > $2 AND started_at < $1 AND finished_at < $1
            AND state NOT IN ('running', 'paused')
            AND id NOT IN (SELECT execution_id FROM machines WHERE state <> 'gone')
            AND NOT EXISTS (SELECT 1 FROM health_checks WHERE execution_id = e.id)
            AND NOT EXISTS (SELECT 1 FROM executions parent WHERE parent.id = e.parent_id)
            AND EXISTS (SELECT 1 FROM executions later WHERE later.workflow = e.workflow AND later.id > e.id)
            ORDER BY id LIMIT 1";
        self.optional(sql, params![before, after], |row| row.get("id")).await
    }

    /// The next few, in order.
    pub async fn resource_ids_after(&mut self, after: i64) -> Result<Vec<i64>> {
        let mut ids = self
            .integers("SELECT id AS value FROM resources WHERE id > $1 ORDER BY id LIMIT 2000", params![after])
            .await?;
        ids.sort_unstable();
        Ok(ids)
    }
}

const NOT_KEPT: &str = "NOT EXISTS (SELECT 1 FROM nodes n WHERE n.id = runs.node_id AND runs.id IN (n.last_run, n.last_good_run, n.last_report))";

impl Write {
    /// Spares any that a node has come to need meanwhile.
    pub async fn runs_forget(&mut self, ids: &[i64]) -> Result<()> {
        let among = self.integers_in("$1");
        let sql = format!("DELETE FROM runs WHERE id IN {among} AND {NOT_KEPT} RETURNING id");
        let gone: Vec<i64> = self.all(sql, params![Json(ids)], |row| row.get("id")).await?;
        for table in ["run_details", "resource_events"] {
            self.execute(format!("DELETE FROM {table} WHERE run_id IN {among}"), params![Json(&gone)]).await?;
        }
        Ok(())
    }

    /// Answers how many went.
    pub async fn fact_changes_forget(&mut self, before: DateTime<Utc>) -> Result<u64> {
        self.execute(
            "DELETE FROM fact_changes WHERE id IN (SELECT id FROM fact_changes WHERE at < $1 LIMIT $2)",
            params![before, BATCH],
        )
        .await
    }

    /// The oldest few from before a time. Answers whether there were any.
    pub async fn events_forget(&mut self, before: DateTime<Utc>) -> Result<bool> {
        let from = self.events_forgotten().await?;
        let sql = "SELECT max(id) AS value FROM events WHERE id > $1 AND id <= $2 AND at < $3";
        let to: Option<i64> = self.value(sql, params![from, from + 5 * i64::from(BATCH), before]).await?;
        let Some(to) = to else { return Ok(false) };
        self.execute("DELETE FROM causes WHERE event_id <= $1 AND execution_id > 0", params![to]).await?;
        let sql = "DELETE FROM events WHERE id <= $1 AND NOT EXISTS (SELECT 1 FROM causes WHERE event_id = events.id)";
        self.execute(sql, params![to]).await?;
        self.setting_put(EVENTS_FORGOTTEN, &to).await?;
        Ok(true)
    }

    /// Takes a batch of its output, which is the bulk of it, or else all the rest. Answers whether it has gone.
    pub async fn execution_forget(&mut self, id: ExecutionId) -> Result<bool> {
        let sql = "DELETE FROM job_output WHERE job_id IN (SELECT id FROM jobs j WHERE execution_id = $1
                   AND EXISTS (SELECT 1 FROM job_output WHERE job_id = j.id) LIMIT $2)";
        if self.execute(sql, params![id, BATCH]).await? >= BATCH.into() {
            return Ok(false);
        }
        self.execute("DELETE FROM turns WHERE wave >= 0 AND execution_id = $1", params![id]).await?;
        for table in ["jobs", "steps", "execution_inputs", "causes", "machines"] {
            self.execute(format!("DELETE FROM {table} WHERE execution_id = $1"), params![id]).await?;
        }
        self.execute("DELETE FROM executions WHERE id = $1", params![id]).await?;
        Ok(true)
    }

    pub async fn resources_forget(&mut self, ids: &[i64]) -> Result<()> {
        let sql = format!("DELETE FROM resources WHERE id IN {}", self.integers_in("$1"));
        self.execute(sql, params![Json(ids)]).await.map(drop)
    }
}
