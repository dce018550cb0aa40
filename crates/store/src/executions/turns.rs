//! Turns, which are each node's part in each step, and the holds that turns take on their nodes.

use chrono::{DateTime, Utc};
use thenward_engine::{Target, Turn};
use thenward_model::core::list::List;
use thenward_model::executions::execution::{ExecutionId, JobId, StepNode, TurnState};
use thenward_model::fleet::node::NodeId;

use crate::database::db::{Filter, on_conflict_update};
use crate::database::value::{Json, Row};
use crate::executions::jobs::{self, JOB_COLUMNS};
use crate::executions::parking::NOT_PARKED;
use crate::{Db, Result, TurnId, Write};

/// The columns that can change after a turn has been stored.
const UPDATED_COLUMNS: &str =
    "state, since, reason, note, action, attempt, retries, deadline, wake_at, job_id, holds, has_slot";

/// Stands for `t.execution_id` in a query over a whole step or execution.
///
/// The added condition is always true, but lets the query use the partial index `turns_by_state`. Queries for one turn
/// leave it out, so that PostgreSQL does not scan a whole step to find that turn.
pub(super) const INDEXED_EXECUTION_ID: &str = "t.wave >= 0 AND t.execution_id";

/// The conditions for a list of an execution's turns. A field that is `None` does not restrict the list.
#[derive(Debug, Clone, Copy, Default)]
pub struct StepNodeFilter<'a> {
    /// The name of a step.
    pub step: Option<&'a str>,
    /// The name of a node.
    pub node: Option<&'a str>,
    pub state: Option<TurnState>,
}

/// A query for turns with their latest jobs. It leaves out parked executions, whose rows may be unreadable.
fn select_turns(rest: &str) -> String {
    format!(
        "SELECT t.*, n.name, {JOB_COLUMNS} FROM turns t JOIN nodes n ON n.id = t.node_id
         LEFT JOIN jobs j ON j.id = t.job_id WHERE t.execution_id {NOT_PARKED} AND {rest}"
    )
}

impl Db {
    pub async fn turn(&mut self, place: TurnId) -> Result<Option<Turn>> {
        let sql = select_turns("t.execution_id = $1 AND t.step = $2 AND t.node_id = $3");
        self.optional(sql, params![place.execution, place.step, place.node], read_turn).await
    }

    /// The turn whose latest job is `job`, provided that it is a turn of the node with this name.
    pub async fn turn_of_job(&mut self, job: JobId, node: &str) -> Result<Option<Turn>> {
        let sql = select_turns(
            "(t.node_id, t.execution_id, t.step) = (SELECT node_id, execution_id, step FROM jobs WHERE id = $1)
             AND t.job_id = $1 AND n.name = $2",
        );
        self.optional(sql, params![job, node], read_turn).await
    }

    /// A step's turns in one state, in the step's order.
    pub async fn turns_in_state(&mut self, execution: ExecutionId, step: usize, state: TurnState) -> Result<Vec<Turn>> {
        let sql =
            select_turns(&format!("{INDEXED_EXECUTION_ID} = $1 AND t.step = $2 AND t.state = $3 ORDER BY t.place"));
        self.all(sql, params![execution, step, state], read_turn).await
    }

    /// A step's waiting turns that are in the lowest wave.
    pub async fn turns_of_next_wave(&mut self, execution: ExecutionId, step: usize) -> Result<Vec<Turn>> {
        let waiting = format!("{INDEXED_EXECUTION_ID} = $1 AND t.step = $2 AND t.state = 'waiting'");
        let sql = select_turns(&format!(
            "{waiting} AND t.wave = (SELECT t.wave FROM turns t WHERE {waiting} ORDER BY t.wave LIMIT 1)"
        ));
        self.all(sql, params![execution, step], read_turn).await
    }

    /// The queued turns on those of `nodes` that nothing holds, oldest execution first.
    pub async fn turns_on_free_nodes(&mut self, nodes: &[NodeId]) -> Result<Vec<Turn>> {
        let sql = select_turns(&format!(
            "t.state IN ('queued', 'requeued') AND t.node_id IN {}
             AND NOT EXISTS (SELECT 1 FROM turns WHERE holds = t.node_id) ORDER BY t.execution_id, t.step, t.place",
            self.integer_list_sql("$1")
        ));
        self.all(sql, params![Json(nodes)], read_turn).await
    }

    /// As many capped turns as there are free slots under the cap on Puppet runs, longest waiting first.
    pub async fn turns_next_for_slots(&mut self, cap: Option<u32>) -> Result<Vec<Turn>> {
        let free = match cap {
            Some(cap) => {
                // An execution may stay paused for its owner for days, and then keeps a slot only while Puppet runs.
                let sql = "SELECT count(*) AS value FROM turns t WHERE has_slot = 1 AND NOT EXISTS (
                               SELECT 1 FROM executions e JOIN jobs j ON j.id = t.job_id
                               WHERE e.id = t.execution_id AND e.owner_pause IS NOT NULL AND j.state <> 'running')";
                cap.saturating_sub(self.value(sql, params![]).await?)
            }
            None => u32::MAX,
        };
        let sql = select_turns("t.state = 'capped' ORDER BY t.since, t.place LIMIT $1");
        self.all(sql, params![free], read_turn).await
    }

    /// Up to `limit` of the nodes on which a step has succeeded, in the step's order.
    pub async fn step_successes(&mut self, execution: ExecutionId, step: usize, limit: u32) -> Result<Vec<Target>> {
        let sql = format!(
            "SELECT n.id, n.name FROM turns t JOIN nodes n ON n.id = t.node_id
             WHERE {INDEXED_EXECUTION_ID} = $1 AND t.step = $2 AND t.state = 'succeeded' ORDER BY t.place LIMIT $3"
        );
        let read = |row: &Row| Ok(Target { id: row.get("id")?, name: row.get("name")? });
        self.all(sql, params![execution, step, limit], read).await
    }

    /// The execution that holds a node, if any does.
    pub async fn execution_holding(&mut self, node: NodeId) -> Result<Option<ExecutionId>> {
        let sql = "SELECT execution_id FROM turns WHERE holds = $1";
        self.optional(sql, params![node], |row| row.get("execution_id")).await
    }

    /// The nodes that have an unfinished turn in an open execution of this trigger.
    pub async fn nodes_busy_with(&mut self, trigger: &str) -> Result<Vec<NodeId>> {
        let sql = format!(
            "SELECT t.node_id FROM executions e JOIN turns t ON {INDEXED_EXECUTION_ID} = e.id
             WHERE e.state IN ('running', 'paused') AND e.trigger_name = $1
             AND t.state NOT IN ('succeeded', 'failed', 'cancelled', 'not_started', 'skipped')"
        );
        self.all(sql, params![trigger], |row| row.get("node_id")).await
    }

    /// The nodes that any execution holds.
    pub async fn nodes_held(&mut self) -> Result<Vec<NodeId>> {
        self.all("SELECT holds FROM turns WHERE holds IS NOT NULL", params![], |row| row.get("holds")).await
    }

    /// Up to `limit` turns whose `wake_at` has come, earliest first. Parked executions are left out.
    pub async fn turns_due(&mut self, now: DateTime<Utc>, limit: u32) -> Result<Vec<TurnId>> {
        let sql = format!(
            "SELECT execution_id, step, node_id FROM turns WHERE wake_at <= $1 AND execution_id {NOT_PARKED}
             ORDER BY wake_at LIMIT $2"
        );
        self.all(sql, params![now, limit], jobs::read_place).await
    }

    /// The turns under way that entered their state after `time`. Parked executions are left out.
    pub async fn turns_changed_after(&mut self, time: DateTime<Utc>) -> Result<Vec<TurnId>> {
        let sql = format!(
            "SELECT execution_id, step, node_id FROM turns
             WHERE wake_at IS NOT NULL AND since > $1 AND execution_id {NOT_PARKED}"
        );
        self.all(sql, params![time], jobs::read_place).await
    }

    /// One page of an execution's turns, each with its jobs, sorted by step and then in the step's order.
    ///
    /// A cursor is the position of a step and that of a node in it, written as `STEP/NODE`.
    pub async fn step_nodes(
        &mut self,
        execution: ExecutionId,
        wanted: StepNodeFilter<'_>,
        (after, size): (Option<(u32, u32)>, u32),
    ) -> Result<List<StepNode>> {
        let from = "FROM turns t JOIN steps s ON s.execution_id = t.execution_id AND s.step = t.step
                    JOIN nodes n ON n.id = t.node_id";
        let mut filter = Filter::default().and(&format!("{INDEXED_EXECUTION_ID} = ?"), Some(execution));
        filter = filter.and("s.name = ?", wanted.step).and("n.name = ?", wanted.node).and("t.state = ?", wanted.state);
        let total =
            self.value(format!("SELECT count(*) AS value {from} {}", filter.sql()), filter.params.clone()).await?;
        if let Some((step, node)) = after {
            let step_parameter = filter.params.len() + 1;
            filter = filter.and("t.step >= ?", Some(step));
            filter = filter.and(&format!("(t.step > ${step_parameter} OR t.place > ?)"), Some(node));
        }
        let (page, params) = filter.page("t.step, t.place", size);
        let sql = format!(
            "SELECT t.*, s.name AS step_name, s.released_at, n.name,
             (SELECT execution_id FROM turns WHERE holds = t.node_id AND t.state IN ('queued', 'requeued'))
             AS held_by {from} {page}"
        );
        let rows = self.all(sql, params, read_step_node).await?;
        let page = List::page(rows, size, total, |(cursor, ..)| cursor.clone());

        let nodes: Vec<_> = page.items.iter().map(|(_, node, _)| *node).collect();
        let (releases, mut items): (Vec<_>, Vec<_>) = page.items.into_iter().map(|(.., shown)| shown).unzip();
        for job in self.jobs_on_nodes(execution, wanted.step, &nodes).await? {
            if let Some(item) = items.iter_mut().find(|item| item.node == job.node && item.step == job.step) {
                item.jobs.push(job);
            }
        }
        for (item, released_at) in items.iter_mut().zip(releases) {
            // A person's retry runs a node again after its dependants have waited for it, which does not make it late.
            if item.note.is_some() {
                item.late &= released_at.is_some_and(|at| was_running(item, at));
            }
        }
        Ok(List { items, total, next: page.next })
    }
}

impl Write {
    /// Stores new and changed turns. It fails if a node would get a second holder.
    pub async fn turns_put(&mut self, turns: &[Turn]) -> Result<()> {
        let row = |turn: &Turn| {
            let Turn {
                execution,
                step,
                node,
                position,
                group,
                wave,
                state,
                since,
                reason,
                note,
                action,
                attempt,
                retries,
                deadline,
                wake_at,
                job,
            } = turn;
            let job = job.as_ref().map(|job| job.id);
            let holds = state.holds_node().then_some(node.id);
            let changing = params![
                state,
                since,
                reason,
                note,
                action,
                attempt,
                retries,
                deadline,
                wake_at,
                job,
                holds,
                turn.has_slot()
            ];
            [params![execution, step, node.id, position, group, wave], changing].concat()
        };
        let head = format!("INSERT INTO turns (execution_id, step, node_id, place, per, wave, {UPDATED_COLUMNS})");
        self.insert_many(
            &head,
            turns.iter().map(row).collect(),
            &on_conflict_update("node_id, execution_id, step", UPDATED_COLUMNS),
        )
        .await
    }

    /// Keeps every open job from being found overdue before `until`, to give its node time to reconnect and report.
    pub async fn turns_postpone(&mut self, until: DateTime<Utc>) -> Result<()> {
        let sql = "UPDATE turns SET wake_at = $1 WHERE wake_at < $1 AND state IN ('running', 'stopping')";
        self.execute(sql, params![until]).await?;
        Ok(())
    }
}

/// Reads a turn. An error names the turn's execution, so that the caller can park it.
fn read_turn(row: &Row) -> Result<Turn> {
    let execution = row.get("execution_id")?;
    read_turn_of(execution, row).map_err(|error| error.in_execution(execution))
}

fn read_turn_of(execution: ExecutionId, row: &Row) -> Result<Turn> {
    Ok(Turn {
        execution,
        step: row.get("step")?,
        node: Target { id: row.get("node_id")?, name: row.get("name")? },
        position: row.get("place")?,
        group: row.get("per")?,
        wave: row.get("wave")?,
        since: row.get("since")?,
        note: row.get("note")?,
        retries: row.get("retries")?,
        state: row.get("state")?,
        reason: row.get("reason")?,
        action: row.get("action")?,
        attempt: row.get("attempt")?,
        deadline: row.get("deadline")?,
        wake_at: row.get("wake_at")?,
        job: row.get::<Option<JobId>>("job_id")?.map(|_| jobs::read_job(row)).transpose()?,
    })
}

fn was_running(node: &StepNode, at: DateTime<Utc>) -> bool {
    let mut jobs = node.jobs.iter();
    jobs.any(|job| job.started_at.is_some_and(|start| start <= at) && job.finished_at.is_none_or(|end| end > at))
}

/// When a step let its dependants start, and one of the step's nodes.
type ReleaseAndNode = (Option<DateTime<Utc>>, StepNode);

/// Reads a turn for display, without its jobs. It comes with its cursor and the id of its node.
fn read_step_node(row: &Row) -> Result<(String, NodeId, ReleaseAndNode)> {
    let released_at = row.get::<Option<DateTime<Utc>>>("released_at")?;
    let state = row.get("state")?;
    let since = row.get::<DateTime<Utc>>("since")?;
    let was_done_by = |at| match state {
        TurnState::Succeeded | TurnState::Failed => since <= at,
        TurnState::Skipped => true,
        _ => false,
    };
    let item = StepNode {
        step: row.get("step_name")?,
        node: row.get("name")?,
        state,
        wave: row.get::<u32>("wave")? + 1,
        late: released_at.is_some_and(|at| !was_done_by(at)),
        note: row.get("note")?,
        reason: row.get("reason")?,
        held_by: row.get("held_by")?,
        jobs: Vec::new(),
    };
    let cursor = format!("{}/{}", row.get::<u32>("step")?, row.get::<u32>("place")?);
    Ok((cursor, row.get("node_id")?, (released_at, item)))
}
