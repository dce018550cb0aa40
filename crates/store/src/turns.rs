//! Turns: each node's part in each step, and the holds that they take.

use chrono::{DateTime, Utc};
use thenward_engine::{Target, Turn};
use thenward_model::execution::{ExecutionId, JobId, StepNode, TurnState};
use thenward_model::list::List;
use thenward_model::node::NodeId;

use crate::db::{Filter, or_update};
use crate::jobs::{self, JOB_COLUMNS};
use crate::value::{Json, Row};
use crate::{Db, JobPlace, Result, Write};

const STATE: &str = "state, reason, action, attempt, deadline, wake_at, job_id, holds";

#[derive(Debug, Clone, Copy, Default)]
pub struct StepNodeFilter<'a> {
    pub step: Option<&'a str>,
    pub state: Option<TurnState>,
}

fn select(rest: &str) -> String {
    format!(
        "SELECT t.*, n.name, {JOB_COLUMNS} FROM turns t JOIN nodes n ON n.id = t.node_id
         LEFT JOIN jobs j ON j.id = t.job_id WHERE {rest}"
    )
}

impl Db {
    pub async fn turn(&mut self, place: JobPlace) -> Result<Option<Turn>> {
        let sql = select("t.execution_id = $1 AND t.step = $2 AND t.node_id = $3");
        self.optional(sql, params![place.execution, place.step, place.node], read).await
    }

    pub async fn turns_in_state(&mut self, execution: ExecutionId, step: usize, state: TurnState) -> Result<Vec<Turn>> {
        self.all(select("t.execution_id = $1 AND t.step = $2 AND t.state = $3"), params![execution, step, state], read)
            .await
    }

    pub async fn turns_of_next_wave(&mut self, execution: ExecutionId, step: usize) -> Result<Vec<Turn>> {
        let sql = select(
            "t.execution_id = $1 AND t.step = $2 AND t.state = 'waiting' AND t.wave =
             (SELECT min(wave) FROM turns WHERE execution_id = $1 AND step = $2 AND state = 'waiting')",
        );
        self.all(sql, params![execution, step], read).await
    }

    /// The queued turns on those of `nodes` that nothing holds, oldest execution first.
    pub async fn turns_on_free_nodes(&mut self, nodes: &[NodeId]) -> Result<Vec<Turn>> {
        let sql = select(&format!(
            "t.state = 'queued' AND t.node_id IN {} AND NOT EXISTS (SELECT 1 FROM turns WHERE holds = t.node_id)
             ORDER BY t.execution_id, t.step, n.name",
            self.integers_in("$1")
        ));
        self.all(sql, params![Json(nodes)], read).await
    }

    pub async fn turns_due(&mut self, now: DateTime<Utc>, limit: u32) -> Result<Vec<JobPlace>> {
        let sql = "SELECT execution_id, step, node_id FROM turns WHERE wake_at <= $1 ORDER BY wake_at LIMIT $2";
        self.all(sql, params![now, limit], jobs::read_place).await
    }

    /// By step and then by node, each with its jobs. A cursor is `STEP/NODE`, with the step's position.
    pub async fn step_nodes(
        &mut self,
        execution: ExecutionId,
        wanted: StepNodeFilter<'_>,
        (after, size): (Option<(u32, &str)>, u32),
    ) -> Result<List<StepNode>> {
        let from = "FROM turns t JOIN steps s ON s.execution_id = t.execution_id AND s.step = t.step JOIN nodes n ON n.id = t.node_id";
        let mut filter = Filter::default().and("t.execution_id = ?", Some(execution));
        filter = filter.and("s.name = ?", wanted.step).and("t.state = ?", wanted.state);
        let total =
            self.value(format!("SELECT count(*) AS value {from} {}", filter.sql()), filter.params.clone()).await?;
        if let Some((step, node)) = after {
            let step_parameter = filter.params.len() + 1;
            filter = filter.and("t.step >= ?", Some(step));
            filter = filter.and(&format!("(t.step > ${step_parameter} OR n.name > ?)"), Some(node));
        }
        let (page, params) = filter.page("t.step, n.name", size);
        let sql = format!(
            "SELECT t.step, t.node_id, t.state, t.reason, s.name AS step_name, n.name,
             (SELECT execution_id FROM turns WHERE holds = t.node_id AND t.state = 'queued') AS held_by {from} {page}"
        );
        let rows = self.all(sql, params, read_step_node).await?;
        let page = List::page(rows, size, total, |(step, _, node)| format!("{step}/{}", node.node));

        let nodes: Vec<_> = page.items.iter().map(|(_, node, _)| *node).collect();
        let mut items: Vec<_> = page.items.into_iter().map(|(.., item)| item).collect();
        for job in self.jobs_on_nodes(execution, wanted.step, &nodes).await? {
            if let Some(item) = items.iter_mut().find(|item| item.node == job.node && item.step == job.step) {
                item.jobs.push(job);
            }
        }
        Ok(List { items, total, next: page.next })
    }
}

impl Write {
    pub async fn turns_put(&mut self, turns: &[Turn]) -> Result<()> {
        let row = |turn: &Turn| {
            let Turn { execution, step, node, wave, state, reason, action, attempt, deadline, wake_at, job } = turn;
            let (job, holds) = (job.as_ref().map(|job| job.id), state.holds_node().then_some(node.id));
            params![execution, step, node.id, wave, state, reason, action, attempt, deadline, wake_at, job, holds]
        };
        let head = format!("INSERT INTO turns (execution_id, step, node_id, wave, {STATE})");
        self.insert_many(&head, turns.iter().map(row).collect(), &or_update("execution_id, step, node_id", STATE)).await
    }

    /// Nothing is judged overdue before `until`.
    pub async fn turns_postpone(&mut self, until: DateTime<Utc>) -> Result<()> {
        self.execute("UPDATE turns SET wake_at = $1 WHERE wake_at < $1", params![until]).await.map(drop)
    }
}

fn read(row: &Row) -> Result<Turn> {
    Ok(Turn {
        execution: row.get("execution_id")?,
        step: row.get("step")?,
        node: Target { id: row.get("node_id")?, name: row.get("name")? },
        wave: row.get("wave")?,
        state: row.get("state")?,
        reason: row.get("reason")?,
        action: row.get("action")?,
        attempt: row.get("attempt")?,
        deadline: row.get("deadline")?,
        wake_at: row.get("wake_at")?,
        job: row.get::<Option<JobId>>("job_id")?.map(|_| jobs::read(row)).transpose()?,
    })
}

fn read_step_node(row: &Row) -> Result<(u32, NodeId, StepNode)> {
    let item = StepNode {
        step: row.get("step_name")?,
        node: row.get("name")?,
        state: row.get("state")?,
        reason: row.get("reason")?,
        held_by: row.get("held_by")?,
        jobs: Vec::new(),
    };
    Ok((row.get("step")?, row.get("node_id")?, item))
}
