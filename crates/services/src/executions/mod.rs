//! Starting, steering and watching executions.

mod deeds;
mod driver;
mod orders;
mod preview;
mod results;
mod start;
mod targets;

use std::sync::Arc;

use serde_json::{Value, json};
use thenward_model::core::audit::Change;
use thenward_model::core::list::{List, Paging};
use thenward_model::core::rights::Permission;
use thenward_model::executions::execution::{
    Control, Execution, ExecutionId, ExecutionState, JobId, JobOutput, JobSummary, Remedy, StepNode, TurnState, Verdict,
};
use thenward_model::executions::start::Frozen;
use thenward_model::executions::workflow::Workflow;
use thenward_store::{ExecutionFilter, JobPlace, NodeSet, StepNodeFilter};

pub(crate) use self::driver::Driver;
pub(crate) use self::start::Runnable;
use crate::{Actor, Error, Result, Services, numbered_page};

const MAX_NOTE_CHARS: usize = 1000;

impl Services {
    pub async fn control_execution(&self, actor: &Actor, id: ExecutionId, control: Control) -> Result<Execution> {
        let who = self.require_in(actor, Permission::Run, id).await?;
        let services = self.acting_for(actor);
        if control == Control::Resume
            && let Some(visibility) = self.visibility(actor).await?
            && self.store.read().execution_is_unfinished_on(id, &NodeSet::Except(visibility.nodes)).await?
        {
            return Err(Error::Forbidden("Some of its nodes are no longer yours, so you may not resume it".into()));
        }
        let mut driver = Driver::begin(&services, Some(who)).await?;
        if control == Control::Resume {
            refuse_overlapping_revival(&mut driver, id).await?;
        }
        let action = match control {
            Control::Pause => "execution.paused",
            Control::Resume => "execution.resumed",
            Control::Cancel => "execution.cancelled",
            Control::Abandon => "execution.abandoned",
        };
        steer(driver, id, (action, json!({})), |machine| machine.handle_control(control, who)).await?;
        self.execution(actor, id).await
    }

    /// Answers a step that waits for approval.
    pub async fn answer_step(
        &self,
        actor: &Actor,
        id: ExecutionId,
        step: &str,
        approved: bool,
        note: Option<&str>,
    ) -> Result<Execution> {
        let who = self.require_in(actor, Permission::Run, id).await?;
        let services = self.acting_for(actor);
        let position = self.step_position(actor, id, step).await?;
        let note = bounded(note)?;
        let act = (if approved { "approval.given" } else { "approval.refused" }, json!({ "step": step, "note": note }));
        let driver = Driver::begin(&services, Some(who)).await?;
        steer(driver, id, act, |machine| machine.handle_approval(position, approved, who, note)).await?;
        self.execution(actor, id).await
    }

    /// Retries or skips one node of a step.
    pub async fn remedy_node(
        &self,
        actor: &Actor,
        id: ExecutionId,
        (step, node): (&str, &str),
        remedy: Remedy,
        note: Option<&str>,
    ) -> Result<Execution> {
        let who = self.require_in(actor, Permission::Run, id).await?;
        let services = self.acting_for(actor);
        let place = JobPlace {
            execution: id,
            step: self.step_position(actor, id, step).await?,
            node: self.find_node(actor, node).await?.node.id,
        };
        let note = bounded(note)?;
        let mut driver = Driver::begin(&services, Some(who)).await?;
        refuse_overlapping_revival(&mut driver, id).await?;
        let turn = driver
            .write
            .turn(place)
            .await?
            .ok_or_else(|| Error::NotFound(format!("{node} has no part in “{step}”")))?;
        let action = if remedy == Remedy::Retry { "node.retried" } else { "node.skipped" };
        let act = (action, json!({ "step": step, "node": node, "note": note }));
        steer(driver, id, act, |machine| machine.handle_remedy(turn, remedy, who, note)).await?;
        self.execution(actor, id).await
    }

    /// Says how a job whose outcome is unknown ended.
    pub async fn settle_job(&self, actor: &Actor, id: ExecutionId, job: JobId, verdict: Verdict) -> Result<Execution> {
        let who = self.require_in(actor, Permission::Run, id).await?;
        let services = self.acting_for(actor);
        let (place, _) = self.find_job(id, job).await?;
        let mut driver = Driver::begin(&services, Some(who)).await?;
        let turn =
            driver.write.turn(place).await?.filter(|turn| turn.job.as_ref().is_some_and(|latest| latest.id == job));
        let turn = turn.ok_or(thenward_engine::Refusal::NotUnknown)?;
        let act = ("job.settled", json!({ "job": job, "node": turn.node.name, "verdict": verdict }));
        steer(driver, id, act, |machine| machine.handle_verdict(turn, verdict, who)).await?;
        self.execution(actor, id).await
    }

    /// Newest first.
    pub async fn executions(
        &self,
        actor: &Actor,
        workflow: Option<&str>,
        state: Option<ExecutionState>,
        paging: &Paging,
    ) -> Result<List<Execution>> {
        actor.require(Permission::ReadOwn)?;
        Ok(self
            .store
            .read()
            .executions(ExecutionFilter { workflow, state, seen_by: actor.limit() }, numbered_page(paging)?)
            .await?)
    }

    pub async fn execution(&self, actor: &Actor, id: ExecutionId) -> Result<Execution> {
        self.require_in(actor, Permission::ReadOwn, id).await?;
        self.store.read().execution(id).await?.ok_or_else(|| Error::no_such("execution", id))
    }

    /// The workflow as it was when the execution started.
    pub async fn execution_workflow(&self, actor: &Actor, id: ExecutionId) -> Result<Workflow> {
        self.require_in(actor, Permission::ReadOwn, id).await?;
        let row = self.store.read().execution_row(id).await?.ok_or_else(|| Error::no_such("execution", id))?;
        Ok(Arc::unwrap_or_clone(row.workflow))
    }

    /// The nodes that its steps were held to at its start.
    pub async fn execution_frozen(&self, actor: &Actor, id: ExecutionId) -> Result<Frozen> {
        self.execution(actor, id).await?;
        Ok(self.store.read().execution_frozen(id).await?)
    }

    /// Oldest first.
    pub async fn jobs(&self, actor: &Actor, id: ExecutionId, paging: &Paging) -> Result<List<JobSummary>> {
        self.execution(actor, id).await?;
        Ok(self.store.read().jobs(id, numbered_page(paging)?).await?)
    }

    pub async fn step_nodes(
        &self,
        actor: &Actor,
        id: ExecutionId,
        step: Option<&str>,
        state: Option<TurnState>,
        paging: &Paging,
    ) -> Result<List<StepNode>> {
        self.execution(actor, id).await?;
        let cursor = paging.cursor.as_deref().filter(|cursor| !cursor.is_empty());
        let parse =
            |cursor| str::split_once(cursor, '/').and_then(|(step, node)| step.parse().ok().zip(node.parse().ok()));
        let after = cursor.map(|cursor| parse(cursor).ok_or_else(Error::bad_cursor)).transpose()?;
        Ok(self.store.read().step_nodes(id, StepNodeFilter { step, state }, (after, paging.size())).await?)
    }

    pub async fn job_output(&self, actor: &Actor, id: ExecutionId, job: JobId, from: u64) -> Result<JobOutput> {
        self.require_in(actor, Permission::ReadOutput, id).await?;
        // The state first: output is stored before the result, so none can follow an ended job's.
        let (_, state) = self.find_job(id, job).await?;
        Ok(self.store.read().job_output(job, from, state.has_ended()).await?)
    }

    async fn step_position(&self, actor: &Actor, id: ExecutionId, step: &str) -> Result<usize> {
        self.execution_workflow(actor, id).await?.position(step).ok_or_else(|| Error::no_such("step", step))
    }

    async fn find_job(
        &self,
        id: ExecutionId,
        job: JobId,
    ) -> Result<(JobPlace, thenward_model::executions::execution::JobState)> {
        let found = self.store.read().job(job).await?.filter(|(place, _)| place.execution == id);
        found.ok_or_else(|| Error::no_such("job", job))
    }
}

/// Gives an execution a person's input, audits that with its particulars, and commits.
async fn steer(
    mut driver: Driver<'_>,
    id: ExecutionId,
    (action, mut after): (&str, Value),
    input: impl FnOnce(&mut thenward_engine::Engine) -> Result<(), thenward_engine::Refusal>,
) -> Result<()> {
    let before = driver.input(id, |machine| {
        let state = machine.execution().state;
        input(machine).map(|()| json!({ "state": state }))
    });
    let before = before.await??;
    let (workflow, state) =
        driver.input(id, |machine| (machine.execution().workflow.clone(), machine.execution().state)).await?;
    after["state"] = json!(state);
    let message = format!("{} in {} #{id}", action.replace('.', " "), workflow.name);
    driver
        .write
        .audit_append(action, &(message[..1].to_uppercase() + &message[1..]), &Change::new(id, before, after))
        .await?;
    driver.commit().await
}

async fn refuse_overlapping_revival(driver: &mut Driver<'_>, id: ExecutionId) -> Result<()> {
    let row = driver.write.execution_row(id).await?.ok_or_else(|| Error::no_such("execution", id))?;
    start::obstacle_to_revival(&mut driver.write, &row).await?.map_or(Ok(()), |why| Err(Error::Conflict(why)))
}

fn bounded(note: Option<&str>) -> Result<Option<&str>> {
    match note {
        Some(note) if note.chars().count() > MAX_NOTE_CHARS => {
            Err(Error::Invalid(format!("A note may have at most {MAX_NOTE_CHARS} characters")))
        }
        note => Ok(note),
    }
}
