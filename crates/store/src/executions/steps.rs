//! Executions and their steps.

use std::sync::Arc;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use thenward_engine::{ExecutionRow, StepRow};
use thenward_model::JsonObject;
use thenward_model::core::list::List;
use thenward_model::core::rights::Rights;
use thenward_model::core::text::count;
use thenward_model::executions::execution::{Execution, ExecutionId, ExecutionState, Mode, StepProgress, StepState};
use thenward_model::executions::start::{Frozen, Narrowing};
use thenward_model::executions::workflow::Workflow;
use uuid::Uuid;

use crate::access::owners::owner_name_sql;
use crate::database::db::{Filter, on_conflict_update};
use crate::database::value::{Json, Masked, Row};
use crate::executions::parking::NOT_PARKED;
use crate::{Db, Initiator, Origin, Result, Write};

const SUMMARY_COLUMNS: &str = "id, workflow, version, state, reason, noop, reverse, parameters, parent_id, \
    cancelled_by, started_by, trigger_name, started_at, finished_at, owner_pause, starts_at, is_scheduled, \
    blackout_override, kept_by";
/// The key in the column `parameters` that lists the restricted ones. No parameter can have this name.
const RESTRICTED_KEY: &str = "(restricted)";
/// The columns of `steps` that can change after a step has been stored.
const UPDATED_STEP_COLUMNS: &str = "state, reason, tally, child, memory, wake_at, released_at, started_at, finished_at";

/// Everything that is stored when an execution is created.
#[derive(Default)]
pub struct NewExecution<'a> {
    pub uuid: Uuid,
    pub workflow: Arc<Workflow>,
    /// The version of the workflow's file. It is 0 for a workflow that the server wrote itself.
    pub version: u32,
    pub started_by: &'a str,
    /// A key from the client. A workflow has at most one execution with each key, so a request can be repeated.
    pub idempotency_key: Option<&'a str>,
    /// The execution that starts this one, and the position of the step that does.
    pub parent: Option<(ExecutionId, usize)>,
    /// An earlier execution that must end before this one starts anything.
    pub behind: Option<ExecutionId>,
    /// A later time at which to begin.
    pub starts_at: Option<DateTime<Utc>>,
    /// The parameters to show, with the secret ones hidden.
    pub parameters: JsonObject,
    /// The parameters that were filled from something that a viewer may not read.
    pub restricted: Vec<String>,
    pub inputs: Inputs,
    /// The nodes of each step's waves, if they were fixed before the start.
    pub frozen: Frozen,
    pub narrowing: Narrowing,
    pub origin: Origin,
}

/// The column `definition`, which has the workflow's fields and one more. Each reader takes only its own part.
#[derive(Serialize)]
struct Definition<'a> {
    #[serde(flatten)]
    workflow: &'a Workflow,
    narrowing: &'a Narrowing,
}

#[derive(Deserialize)]
struct NarrowingOfDefinition {
    narrowing: Option<Narrowing>,
}

/// What an execution was started with, as its steps need it.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Inputs {
    pub mode: Mode,
    /// The UUID of the outermost execution.
    pub root: Uuid,
    /// All of the parameters, encrypted.
    pub sealed: Vec<u8>,
}

/// The part of an execution's row that can be read without parsing any JSON.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct ExecutionStatus {
    pub id: ExecutionId,
    pub state: ExecutionState,
    pub finished_at: Option<DateTime<Utc>>,
}

/// The conditions for a list of executions. A field that is `None` does not restrict the list.
#[derive(Debug, Clone, Copy, Default)]
pub struct ExecutionFilter<'a> {
    pub workflow: Option<&'a str>,
    pub state: Option<ExecutionState>,
    /// The name of whoever started the execution, or of its trigger.
    pub started_by: Option<&'a str>,
    /// The earliest time of a start.
    pub from: Option<DateTime<Utc>>,
    /// The time before which an execution must have started.
    pub to: Option<DateTime<Utc>>,
    pub only_kept: bool,
    /// The rights of a limited user, who must be able to see each execution.
    pub seen_by: Option<&'a Rights>,
}

impl Db {
    /// One page of the executions that match a filter, newest first, each with its steps.
    pub async fn executions(
        &mut self,
        wanted: ExecutionFilter<'_>,
        (before, size): (Option<i64>, u32),
    ) -> Result<List<Execution>> {
        let filter = Filter::default()
            .and("workflow = ?", wanted.workflow)
            .and("state = ?", wanted.state)
            .and("(lower(started_by) = lower(?) OR trigger_name = ?)", wanted.started_by)
            .and("started_at >= ?", wanted.from)
            .and("started_at < ?", wanted.to)
            .and_execution_visible_to(wanted.seen_by);
        let filter = if wanted.only_kept { filter.and_sql("kept_by IS NOT NULL".into()) } else { filter };
        let total = self.count_rows("executions", &filter).await?;
        let (page, params) = filter.and("id < ?", before).page("id DESC", size);
        let items = self.all(select_summary(&page), params, read_summary).await?;
        let mut list = List::page(items, size, total, |execution| execution.id.to_string());
        self.add_steps(&mut list.items).await?;
        Ok(list)
    }

    pub async fn execution(&mut self, id: ExecutionId) -> Result<Option<Execution>> {
        let mut found = self.optional(select_summary("WHERE id = $1"), params![id], read_summary).await?;
        self.add_steps(found.as_mut_slice()).await?;
        Ok(found)
    }

    /// Whether a limited user with these rights may see the execution.
    pub async fn execution_is_seen_by(&mut self, id: ExecutionId, rights: &Rights) -> Result<bool> {
        let filter = Filter::default().and("id = ?", Some(id)).and_execution_visible_to(Some(rights));
        self.value(format!("SELECT count(*) AS value FROM executions {}", filter.sql()), filter.params).await
    }

    /// Counts the executions that a step has started.
    pub async fn execution_children_count(&mut self, parent: ExecutionId, step: usize) -> Result<u64> {
        let sql = "SELECT count(*) AS value FROM executions WHERE parent_id = $1 AND parent_step = $2";
        self.value(sql, params![parent, step]).await
    }

    /// The workflow's execution that was started with this idempotency key.
    pub async fn execution_with_key(&mut self, workflow: &str, key: &str) -> Result<Option<ExecutionId>> {
        let sql = "SELECT id FROM executions WHERE workflow = $1 AND idempotency_key = $2";
        self.optional(sql, params![workflow, key], |row| row.get("id")).await
    }

    pub async fn execution_row(&mut self, id: ExecutionId) -> Result<Option<ExecutionRow>> {
        self.optional("SELECT * FROM executions WHERE id = $1", params![id], read_execution_row).await
    }

    /// The row of an execution for the engine to drive. It is `None` if the execution is parked or does not exist.
    pub async fn execution_to_drive(&mut self, id: ExecutionId) -> Result<Option<ExecutionRow>> {
        self.optional("SELECT * FROM executions WHERE id = $1 AND parked = 0", params![id], read_execution_row).await
    }

    /// An execution's state and when it ended, which can be read even if its workflow cannot.
    pub async fn execution_status(&mut self, id: ExecutionId) -> Result<Option<ExecutionStatus>> {
        let read =
            |row: &Row| Ok(ExecutionStatus { id, state: row.get("state")?, finished_at: row.get("finished_at")? });
        self.optional("SELECT state, finished_at FROM executions WHERE id = $1", params![id], read).await
    }

    /// What an execution was started with, and the name of whoever started it.
    pub async fn execution_inputs(&mut self, id: ExecutionId) -> Result<(Inputs, String)> {
        let sql = "SELECT noop, reverse, started_by, root, sealed
                   FROM executions JOIN execution_inputs ON execution_id = id WHERE id = $1";
        let read = |row: &Row| {
            let inputs = Inputs { mode: read_mode(row)?, root: row.get("root")?, sealed: row.get("sealed")? };
            Ok((inputs, row.get("started_by")?))
        };
        self.one(sql, params![id], read).await
    }

    pub async fn execution_origin(&mut self, id: ExecutionId) -> Result<Origin> {
        let sql = "SELECT trigger_name, depth, skips, root_workflow, limited_to, owner
                   FROM executions JOIN execution_inputs ON execution_id = id WHERE id = $1";
        let read = |row: &Row| {
            Ok(Origin {
                initiator: row.get("trigger_name")?,
                depth: row.get("depth")?,
                skips: row.json("skips")?,
                root_workflow: row.get("root_workflow")?,
                limited_to: row.get("limited_to")?,
                owner: row.get("owner")?,
            })
        };
        self.one(sql, params![id], read).await
    }

    /// The waves that were fixed for an execution before it started.
    pub async fn execution_frozen(&mut self, id: ExecutionId) -> Result<Frozen> {
        let sql = "SELECT frozen FROM execution_inputs WHERE execution_id = $1";
        self.one(sql, params![id], |row| row.json("frozen")).await
    }

    /// How an execution's start narrowed its workflow. It is `None` if that was not recorded.
    pub async fn execution_narrowing(&mut self, id: ExecutionId) -> Result<Option<Narrowing>> {
        let read = |row: &Row| Ok(row.json::<NarrowingOfDefinition>("definition")?.narrowing);
        self.one("SELECT definition FROM executions WHERE id = $1", params![id], read).await
    }

    /// The workflow's newest execution that has not ended, among those older than `before` if that is given.
    ///
    /// Noop executions are ignored, because they cannot conflict with another, and so are those that begin later.
    pub async fn execution_newest_open(
        &mut self,
        workflow: &str,
        before: Option<ExecutionId>,
    ) -> Result<Option<ExecutionId>> {
        let filter = Filter::default()
            .and("state IN ('running', 'paused') AND noop = 0 AND is_scheduled = 0 AND workflow = ?", Some(workflow))
            .and("id < ?", before);
        self.value(format!("SELECT max(id) AS value FROM executions {}", filter.sql()), filter.params).await
    }

    /// The executions that have not ended and that `initiator` started, without their children, oldest first.
    pub async fn executions_open_of(&mut self, initiator: &Initiator) -> Result<Vec<ExecutionId>> {
        let sql = "SELECT id FROM executions
                   WHERE state IN ('running', 'paused') AND trigger_name = $1 AND parent_id IS NULL ORDER BY id";
        self.all(sql, params![initiator], |row| row.get("id")).await
    }

    /// The automatic executions that have a step which waits with this reason, oldest first.
    pub async fn executions_waiting_with(&mut self, reason: &str) -> Result<Vec<ExecutionId>> {
        let sql = "SELECT DISTINCT e.id FROM executions e JOIN steps s ON s.execution_id = e.id
                   WHERE e.state IN ('running', 'paused') AND e.trigger_name IS NOT NULL
                   AND s.state = 'running' AND s.reason = $1 ORDER BY e.id";
        self.all(sql, params![reason], |row| row.get("id")).await
    }

    /// The executions that are queued directly behind this one, oldest first.
    pub async fn executions_queued_behind(&mut self, id: ExecutionId) -> Result<Vec<ExecutionId>> {
        self.all("SELECT id FROM executions WHERE behind = $1 ORDER BY id", params![id], |row| row.get("id")).await
    }

    /// The executions that are not parked and have a step whose `wake_at` has come.
    pub async fn executions_due(&mut self, now: DateTime<Utc>) -> Result<Vec<ExecutionId>> {
        let sql = format!("SELECT DISTINCT execution_id FROM steps WHERE wake_at <= $1 AND execution_id {NOT_PARKED}");
        self.all(sql, params![now], |row| row.get("execution_id")).await
    }

    /// The executions that are not parked and have a step whose `wake_at` is later than `time`.
    pub async fn executions_due_after(&mut self, time: DateTime<Utc>) -> Result<Vec<ExecutionId>> {
        let sql = format!("SELECT DISTINCT execution_id FROM steps WHERE wake_at > $1 AND execution_id {NOT_PARKED}");
        self.all(sql, params![time], |row| row.get("execution_id")).await
    }

    /// The rows of an execution's steps, in the workflow's order.
    pub async fn step_rows(&mut self, id: ExecutionId) -> Result<Vec<StepRow>> {
        self.all("SELECT * FROM steps WHERE execution_id = $1 ORDER BY step", params![id], read_step).await
    }

    /// Fills in the `steps` of each execution.
    async fn add_steps(&mut self, executions: &mut [Execution]) -> Result<()> {
        let ids: Vec<_> = executions.iter().map(|execution| execution.id).collect();
        let sql = format!(
            "SELECT * FROM steps WHERE execution_id IN {} ORDER BY execution_id, step",
            self.integer_list_sql("$1")
        );
        let read = |row: &Row| {
            // One damaged row must not hide every execution. The driver parks its execution, which then says why.
            let step = read_step(row).unwrap_or_else(|_| StepRow {
                state: row.get("state").unwrap_or(StepState::Waiting),
                reason: Some("The step's stored state cannot be read".into()),
                ..StepRow::default()
            });
            Ok((row.get::<ExecutionId>("execution_id")?, row.get("name")?, step))
        };
        for (id, name, step) in self.all(sql, params![Json(&ids)], read).await? {
            let awaits_approval = step.awaits_approval();
            let StepRow { state, reason, tally, child, released_at, started_at, finished_at, .. } = step;
            if let Some(execution) = executions.iter_mut().find(|execution| execution.id == id) {
                execution.steps.push(StepProgress {
                    name,
                    state,
                    reason,
                    nodes: tally,
                    failed_nodes: tally.failed,
                    awaits_approval,
                    child,
                    released_at,
                    started_at,
                    finished_at,
                });
            }
        }
        self.add_failed_nodes(executions).await
    }

    /// Fills in the `failed_nodes` of each execution whose `steps` are filled in.
    async fn add_failed_nodes(&mut self, executions: &mut [Execution]) -> Result<()> {
        let may_have_failures = |step: &StepProgress| step.nodes.failed > 0 || step.child.is_some();
        let concerned = executions.iter().filter(|execution| execution.steps.iter().any(may_have_failures));
        let children = executions.iter().flat_map(|execution| &execution.steps).filter_map(|step| step.child);
        let ids: Vec<_> = concerned.map(|execution| execution.id).chain(children).collect();
        let counts = self.failed_node_counts(&ids).await?;
        for execution in executions {
            for step in &mut execution.steps {
                let Some(&failed) = step.child.and_then(|child| counts.get(&child)) else { continue };
                step.failed_nodes = failed;
                if step.state == StepState::Succeeded {
                    step.reason = Some(format!("Tolerated: {} failed in its workflow", count(failed, "node")));
                }
            }
            execution.failed_nodes = counts.get(&execution.id).copied().unwrap_or_default();
            if execution.state == ExecutionState::Succeeded && execution.failed_nodes > 0 {
                let nodes = count(execution.failed_nodes, "node");
                execution.reason = Some(format!("{nodes} failed, which the workflow tolerates"));
            }
        }
        Ok(())
    }
}

impl Write {
    /// Stores a new execution. Its steps are stored later, by [`Self::steps_put`].
    pub async fn execution_create(&mut self, new: NewExecution<'_>) -> Result<ExecutionRow> {
        let NewExecution {
            uuid,
            workflow,
            version,
            started_by,
            idempotency_key,
            parent,
            behind,
            starts_at,
            mut parameters,
            restricted,
            inputs,
            frozen,
            narrowing,
            origin,
        } = new;
        let sql = "INSERT INTO executions (state, abandoned, uuid, workflow, version, definition, started_by,
                   started_at, idempotency_key, parent_id, parent_step, behind, noop, reverse, parameters,
                   trigger_name, depth, root_workflow, limited_to, owner, runs_commands, starts_at, is_scheduled)
                   VALUES ('running', 0, $1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17,
                   $18, $19, $20, $21) RETURNING id AS value";
        let (parent_id, parent_step) = parent.unzip();
        let definition = Definition { workflow: &workflow, narrowing: &narrowing };
        let what = params![uuid, workflow.name, version, Json(definition), started_by, self.now(), idempotency_key];
        if !restricted.is_empty() {
            parameters.insert(RESTRICTED_KEY.into(), restricted.into());
        }
        let shown = Masked(Json(parameters));
        let how = params![parent_id, parent_step, behind, inputs.mode.noop, inputs.mode.reverse, shown];
        let root_workflow = origin.root_workflow.as_ref().unwrap_or(&workflow.name);
        let why = params![origin.initiator, origin.depth, root_workflow, origin.limited_to, origin.owner];
        let is_scheduled = starts_at.is_some();
        let rest = params![workflow.runs_commands(), starts_at, is_scheduled];
        let id = self.value(sql, [what, how, why, rest].concat()).await?;
        let row = params![id, inputs.root, inputs.sealed, Json(frozen), Json(origin.skips)];
        let head = "INSERT INTO execution_inputs (execution_id, root, sealed, frozen, skips)";
        self.insert_many(head, vec![row], "").await?;
        Ok(ExecutionRow {
            parent,
            behind,
            starts_at,
            is_scheduled,
            ..ExecutionRow::new(id, uuid, workflow, started_by)
        })
    }

    /// Stores the fields of an execution's row that the engine can change.
    pub async fn execution_update(&mut self, row: &ExecutionRow) -> Result<()> {
        let sql = "UPDATE executions SET state = $2, reason = $3, behind = $4, paused_by = $5, cancelled_by = $6,
                   abandoned = $7, finished_at = $8, starts_at = $9, is_scheduled = $10 WHERE id = $1";
        let params = params![
            row.id,
            row.state,
            row.reason,
            row.behind,
            row.paused_by,
            row.cancelled_by,
            row.abandoned,
            row.finished_at,
            row.starts_at,
            row.is_scheduled
        ];
        self.execute(sql, params).await?;
        Ok(())
    }

    /// Stores steps, each given with its position.
    pub async fn steps_put(&mut self, execution: &ExecutionRow, steps: &[(usize, &StepRow)]) -> Result<()> {
        let row = |(position, step): &(usize, &StepRow)| {
            let name = &execution.workflow.steps[*position].name;
            let StepRow { state, reason, tally, child, memory, wake_at, released_at, started_at, finished_at } = step;
            let times = params![wake_at, released_at, started_at, finished_at];
            [params![execution.id, position, name, state, reason, Json(tally), child, Json(memory)], times].concat()
        };
        let head = format!("INSERT INTO steps (execution_id, step, name, {UPDATED_STEP_COLUMNS})");
        self.insert_many(
            &head,
            steps.iter().map(row).collect(),
            &on_conflict_update("execution_id, step", UPDATED_STEP_COLUMNS),
        )
        .await
    }
}

/// A query for what [`read_summary`] reads. `rest` follows its `FROM`.
fn select_summary(rest: &str) -> String {
    format!("SELECT {SUMMARY_COLUMNS}, {} AS owner_name FROM executions {rest}", owner_name_sql("executions.owner"))
}

fn read_summary(row: &Row) -> Result<Execution> {
    let has_ended = row.get::<ExecutionState>("state")?.has_ended();
    // These parameters are only for display, so unreadable ones are no error. Steps use the encrypted copy.
    let mut parameters: JsonObject = row.json("parameters").unwrap_or_default();
    let restricted = parameters.remove(RESTRICTED_KEY);
    Ok(Execution {
        id: row.get("id")?,
        workflow: row.get("workflow")?,
        version: row.get("version")?,
        state: row.get("state")?,
        reason: row.get("reason")?,
        mode: read_mode(row)?,
        parameters,
        restricted: restricted.and_then(|names| serde_json::from_value(names).ok()).unwrap_or_default(),
        parent: row.get("parent_id")?,
        cancelling: row.get::<Option<String>>("cancelled_by")?.is_some() && !has_ended,
        started_by: row.get("started_by")?,
        owner: row.get("owner_name")?,
        owner_pause: row.get::<Option<String>>("owner_pause")?.filter(|_| !has_ended),
        trigger: row.get("trigger_name")?,
        started_at: row.get("started_at")?,
        starts_at: row.get("starts_at")?,
        is_scheduled: row.get::<bool>("is_scheduled")? && !has_ended,
        blackout_override: row.optional_json("blackout_override").unwrap_or_default(),
        kept_by: row.get("kept_by")?,
        finished_at: row.get("finished_at")?,
        failed_nodes: 0,
        steps: Vec::new(),
    })
}

fn read_mode(row: &Row) -> Result<Mode> {
    Ok(Mode { noop: row.get("noop")?, reverse: row.get("reverse")? })
}

fn read_execution_row(row: &Row) -> Result<ExecutionRow> {
    Ok(ExecutionRow {
        id: row.get("id")?,
        uuid: row.get("uuid")?,
        workflow: Arc::new(row.json("definition")?),
        state: row.get("state")?,
        reason: row.get("reason")?,
        started_by: row.get("started_by")?,
        parent: row.get::<Option<_>>("parent_id")?.zip(row.get("parent_step")?),
        behind: row.get("behind")?,
        abandoned: row.get("abandoned")?,
        starts_at: row.get("starts_at")?,
        is_scheduled: row.get("is_scheduled")?,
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
        child: row.get("child")?,
        memory: row.json("memory")?,
        wake_at: row.get("wake_at")?,
        released_at: row.get("released_at")?,
        started_at: row.get("started_at")?,
        finished_at: row.get("finished_at")?,
    })
}
