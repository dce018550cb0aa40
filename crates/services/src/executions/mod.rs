//! Starting, steering and watching executions.

mod deeds;
mod driver;
mod orders;
mod preview;
mod results;
mod start;
mod targets;

use std::sync::Arc;

use thenward_model::access::Permission;
use thenward_model::execution::{
    Control, Execution, ExecutionId, ExecutionState, JobId, JobOutput, JobSummary, Remedy, StepNode, TurnState, Verdict,
};
use thenward_model::list::{List, Paging};
use thenward_model::workflow::Workflow;
use thenward_store::{ExecutionFilter, JobPlace, StepNodeFilter};

pub(crate) use self::driver::Driver;
use crate::{Actor, Error, Result, Services, numbered_page};

const MAX_NOTE_CHARS: usize = 1000;

impl Services {
    pub async fn control_execution(&self, actor: &Actor, id: ExecutionId, control: Control) -> Result<Execution> {
        let who = actor.require(Permission::Operate)?;
        let mut driver = Driver::begin(self, Some(who)).await?;
        if control == Control::Resume {
            refuse_overlapping_revival(&mut driver, id).await?;
        }
        driver.input(id, |machine| machine.handle_control(control, who)).await??;
        driver.commit().await?;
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
        let who = actor.require(Permission::Operate)?;
        let (step, note) = (self.step_position(actor, id, step).await?, bounded(note)?);
        let mut driver = Driver::begin(self, Some(who)).await?;
        driver.input(id, |machine| machine.handle_approval(step, approved, who, note)).await??;
        driver.commit().await?;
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
        let who = actor.require(Permission::Operate)?;
        let place = JobPlace {
            execution: id,
            step: self.step_position(actor, id, step).await?,
            node: self.find_node(actor, node).await?.node.id,
        };
        let (note, mut driver) = (bounded(note)?, Driver::begin(self, Some(who)).await?);
        refuse_overlapping_revival(&mut driver, id).await?;
        let turn = driver
            .write
            .turn(place)
            .await?
            .ok_or_else(|| Error::NotFound(format!("{node} has no part in “{step}”")))?;
        driver.input(id, |machine| machine.handle_remedy(turn, remedy, who, note)).await??;
        driver.commit().await?;
        self.execution(actor, id).await
    }

    /// Says how a job whose outcome is unknown ended.
    pub async fn settle_job(&self, actor: &Actor, id: ExecutionId, job: JobId, verdict: Verdict) -> Result<Execution> {
        let who = actor.require(Permission::Operate)?;
        let (place, _) = self.find_job(id, job).await?;
        let mut driver = Driver::begin(self, Some(who)).await?;
        let turn =
            driver.write.turn(place).await?.filter(|turn| turn.job.as_ref().is_some_and(|latest| latest.id == job));
        let turn = turn.ok_or(thenward_engine::Refusal::NotUnknown)?;
        driver.input(id, |machine| machine.handle_verdict(turn, verdict, who)).await??;
        driver.commit().await?;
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
        actor.require(Permission::Read)?;
        Ok(self.store.read().executions(ExecutionFilter { workflow, state }, numbered_page(paging)?).await?)
    }

    pub async fn execution(&self, actor: &Actor, id: ExecutionId) -> Result<Execution> {
        actor.require(Permission::Read)?;
        self.store.read().execution(id).await?.ok_or_else(|| Error::no_such("execution", id))
    }

    /// The workflow as it was when the execution started.
    pub async fn execution_workflow(&self, actor: &Actor, id: ExecutionId) -> Result<Workflow> {
        actor.require(Permission::Read)?;
        let row = self.store.read().execution_row(id).await?.ok_or_else(|| Error::no_such("execution", id))?;
        Ok(Arc::unwrap_or_clone(row.workflow))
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
        actor.require(Permission::ReadOutput)?;
        // The state first: output is stored before the result, so none can follow an ended job's.
        let (_, state) = self.find_job(id, job).await?;
        Ok(self.store.read().job_output(job, from, state.has_ended()).await?)
    }

    async fn step_position(&self, actor: &Actor, id: ExecutionId, step: &str) -> Result<usize> {
        self.execution_workflow(actor, id).await?.position(step).ok_or_else(|| Error::no_such("step", step))
    }

    async fn find_job(&self, id: ExecutionId, job: JobId) -> Result<(JobPlace, thenward_model::execution::JobState)> {
        let found = self.store.read().job(job).await?.filter(|(place, _)| place.execution == id);
        found.ok_or_else(|| Error::no_such("job", job))
    }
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
