//! Queries that give figures for monitoring.

use chrono::{DateTime, TimeDelta, Utc};
use thenward_model::executions::execution::{ExecutionId, ExecutionState, JobState};

use crate::{Db, Result};

impl Db {
    /// Counts the jobs that have not ended, by state.
    pub async fn jobs_open_by_state(&mut self) -> Result<Vec<(JobState, u64)>> {
        let sql = "SELECT state, count(*) AS jobs FROM jobs WHERE finished_at IS NULL GROUP BY state";
        self.all(sql, params![], |row| Ok((row.get("state")?, row.get("jobs")?))).await
    }

    /// The executions that have not ended, oldest first.
    pub async fn executions_open(&mut self) -> Result<Vec<(ExecutionId, ExecutionState)>> {
        let sql = "SELECT id, state FROM executions WHERE state IN ('running', 'paused') ORDER BY id";
        self.all(sql, params![], |row| Ok((row.get("id")?, row.get("state")?))).await
    }

    /// Estimates how far the compilers' clocks are ahead of the server's.
    ///
    /// The estimate comes from the report that arrived fastest among the newest 200 of the last day.
    pub async fn compiler_clock_skew(&mut self) -> Result<Option<TimeDelta>> {
        let sql = "SELECT max(produced_at - received_at) AS value FROM (SELECT produced_at, received_at FROM runs
                   WHERE hash IS NOT NULL AND received_at > $1 ORDER BY received_at DESC LIMIT 200) AS newest";
        let milliseconds: Option<i64> = self.value(sql, params![self.now() - TimeDelta::days(1)]).await?;
        Ok(milliseconds.map(TimeDelta::milliseconds))
    }

    /// The time by the database's own clock.
    pub async fn clock(&mut self) -> Result<DateTime<Utc>> {
        let seconds = if self.is_sqlite() { "unixepoch('subsec')" } else { "extract(epoch FROM clock_timestamp())" };
        self.value(format!("SELECT CAST({seconds} * 1000 AS BIGINT) AS value"), params![]).await
    }
}
