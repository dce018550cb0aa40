//! Figures for monitoring.

use chrono::{DateTime, TimeDelta, Utc};
use thenward_model::executions::execution::{ExecutionId, ExecutionState, JobState};

use crate::{Db, Result};

impl Db {
    pub async fn jobs_open_by_state(&mut self) -> Result<Vec<(JobState, u64)>> {
        let sql = "SELECT state, count(*) AS jobs FROM jobs WHERE finished_at IS NULL GROUP BY state";
        self.all(sql, params![], |row| Ok((row.get("state")?, row.get("jobs")?))).await
    }

    /// Those that have not ended, oldest first.
    pub async fn executions_open(&mut self) -> Result<Vec<(ExecutionId, ExecutionState)>> {
        let sql = "SELECT id, state FROM executions WHERE state IN ('running', 'paused') ORDER BY id";
        self.all(sql, params![], |row| Ok((row.get("id")?, row.get("state")?))).await
    }

    /// How far the compilers' clocks are ahead of ours, by whichever of the last day's newest reports came the quickest.
    pub async fn reports_skew(&mut self) -> Result<Option<TimeDelta>> {
        let sql = "SELECT max(produced_at - received_at) AS value FROM (SELECT produced_at, received_at FROM runs
                   WHERE hash IS NOT NULL AND received_at > $1 ORDER BY received_at DESC LIMIT 200) AS newest";
        Ok(self.value::<Option<i64>>(sql, params![self.now() - TimeDelta::days(1)]).await?.map(TimeDelta::milliseconds))
    }

    pub async fn clock(&mut self) -> Result<DateTime<Utc>> {
        let seconds = if self.is_sqlite() { "unixepoch('subsec')" } else { "extract(epoch FROM clock_timestamp())" };
        self.value(format!("SELECT CAST({seconds} * 1000 AS BIGINT) AS value"), params![]).await
    }
}
