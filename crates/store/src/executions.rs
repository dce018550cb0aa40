//! Executions and their steps.

use std::sync::Arc;

use thenward_engine::{ExecutionRow, StepRow};
use thenward_model::execution::{Execution, ExecutionId, ExecutionState, StepProgress};
use thenward_model::list::List;
use thenward_model::workflow::Workflow;
use uuid::Uuid;

use crate::db::{Filter, or_update};
use crate::value::{Json, Row};
use crate::{Db, Result, Write};

const SUMMARY: &str =
    "SELECT id, workflow, version, state, reason, started_by, started_at, finished_at FROM executions";
const STEP_STATE: &str = "state, reason, tally, first_failure, retrying, started_at, finished_at";

pub struct NewExecution<'a> {
    pub uuid: Uuid,
    pub workflow: Arc<Workflow>,
    pub version: u32,
    pub started_by: &'a str,
    pub idempotency_key: Option<&'a str>,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct ExecutionFilter<'a> {
    pub workflow: Option<&'a str>,
    pub state: Option<ExecutionState>,
}

impl Db {
    /// Newest first.
    pub async fn executions(
        &mut self,
        wanted: ExecutionFilter<'_>,
        (before, size): (Option<i64>, u32),
    ) -> Result<List<Execution>> {
        let filter = Filter::default().and("workflow = ?", wanted.workflow).and("state = ?", wanted.state);
        let total = self
            .value(format!("SELECT count(*) AS value FROM executions {}", filter.sql()), filter.params.clone())
            .await?;
        let (page, params) = filter.and("id < ?", before).page("id DESC", size);
        let items = self.all(format!("{SUMMARY} {page}"), params, read_summary).await?;
        let mut list = List::page(items, size, total, |execution| execution.id.to_string());
        self.add_steps(&mut list.items).await?;
        Ok(list)
    }

    pub async fn execution(&mut self, id: ExecutionId) -> Result<Option<Execution>> {
        let mut found = self.optional(format!("{SUMMARY} WHERE id = $1"), params![id], read_summary).await?;
        self.add_steps(found.as_mut_slice()).await?;
        Ok(found)
    }

    pub async fn execution_with_key(&mut self, workflow: &str, key: &str) -> Result<Option<ExecutionId>> {
        let sql = "SELECT id FROM executions WHERE workflow = $1 AND idempotency_key = $2";
        self.optional(sql, params![workflow, key], |row| row.get("id")).await
    }

    pub async fn execution_row(&mut self, id: ExecutionId) -> Result<Option<ExecutionRow>> {
        self.optional("SELECT * FROM executions WHERE id = $1", params![id], read_row).await
    }

    pub async fn step_rows(&mut self, id: ExecutionId) -> Result<Vec<StepRow>> {
        self.all("SELECT * FROM steps WHERE execution_id = $1 ORDER BY step", params![id], read_step).await
    }

    async fn add_steps(&mut self, executions: &mut [Execution]) -> Result<()> {
        let ids: Vec<_> = executions.iter().map(|execution| execution.id).collect();
        let sql =
            format!("SELECT * FROM steps WHERE execution_id IN {} ORDER BY execution_id, step", self.integers_in("$1"));
        let read = |row: &Row| Ok((row.get::<ExecutionId>("execution_id")?, row.get("name")?, read_step(row)?));
        for (id, name, StepRow { state, reason, tally, started_at, finished_at, .. }) in
            self.all(sql, params![Json(&ids)], read).await?
        {
            if let Some(execution) = executions.iter_mut().find(|execution| execution.id == id) {
                execution.steps.push(StepProgress { name, state, reason, nodes: tally, started_at, finished_at });
            }
        }
        Ok(())
    }
}

impl Write {
    pub async fn execution_create(&mut self, new: NewExecution<'_>) -> Result<ExecutionRow> {
        let sql = "INSERT INTO executions (uuid, workflow, version, definition, state, started_by, started_at, idempotency_key)
                   VALUES ($1, $2, $3, $4, 'running', $5, $6, $7) RETURNING id AS value";
        let NewExecution { uuid, workflow, version, started_by, idempotency_key } = new;
        let params = params![uuid, workflow.name, version, Json(&*workflow), started_by, self.now(), idempotency_key];
        Ok(ExecutionRow::new(self.value(sql, params).await?, uuid, workflow))
    }

    pub async fn execution_update(&mut self, row: &ExecutionRow) -> Result<()> {
        let sql = "UPDATE executions SET state = $2, reason = $3, paused_by = $4, cancelled_by = $5, finished_at = $6 WHERE id = $1";
        self.execute(sql, params![row.id, row.state, row.reason, row.paused_by, row.cancelled_by, row.finished_at])
            .await
            .map(drop)
    }

    /// Stores steps, each given with its position.
    pub async fn steps_put(&mut self, execution: &ExecutionRow, steps: &[(usize, &StepRow)]) -> Result<()> {
        let row = |(position, step): &(usize, &StepRow)| {
            let name = &execution.workflow.steps[*position].name;
            let StepRow { state, reason, tally, first_failure, retrying, started_at, finished_at } = step;
            params![
                execution.id,
                position,
                name,
                state,
                reason,
                Json(tally),
                first_failure,
                retrying,
                started_at,
                finished_at
            ]
        };
        let head = format!("INSERT INTO steps (execution_id, step, name, {STEP_STATE})");
        self.insert_many(&head, steps.iter().map(row).collect(), &or_update("execution_id, step", STEP_STATE)).await
    }
}

fn read_summary(row: &Row) -> Result<Execution> {
    Ok(Execution {
        id: row.get("id")?,
        workflow: row.get("workflow")?,
        version: row.get("version")?,
        state: row.get("state")?,
        reason: row.get("reason")?,
        started_by: row.get("started_by")?,
        started_at: row.get("started_at")?,
        finished_at: row.get("finished_at")?,
        steps: Vec::new(),
    })
}

fn read_row(row: &Row) -> Result<ExecutionRow> {
    Ok(ExecutionRow {
        id: row.get("id")?,
        uuid: row.get("uuid")?,
        workflow: Arc::new(row.json("definition")?),
        state: row.get("state")?,
        reason: row.get("reason")?,
        paused_by: row.get("paused_by")?,
        cancelled_by: row.get("cancelled_by")?,
        finished_at: row.get("finished_at")?,
    })
}

fn read_step(row: &Row) -> Result<StepRow> {
    Ok(StepRow {
        state: row.get("state")?,
        reason: row.get("reason")?,
        tally: row.json("tally")?,
        first_failure: row.get("first_failure")?,
        retrying: row.get("retrying")?,
        started_at: row.get("started_at")?,
        finished_at: row.get("finished_at")?,
    })
}
