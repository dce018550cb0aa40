//! Starting, steering and watching executions.

mod driver;

use std::sync::Arc;

use thenward_model::access::Permission;
use thenward_model::execution::{
    Control, Execution, ExecutionId, ExecutionState, JobId, JobOutput, JobSummary, StepNode, TurnState, Verdict,
};
use thenward_model::list::{List, Paging};
use thenward_model::selector::Selector;
use thenward_model::workflow::Workflow;
use thenward_store::{ExecutionFilter, JobPlace, NewExecution, StepNodeFilter};

pub(crate) use self::driver::Driver;
use crate::{Actor, Error, Result, Services, numbered_page, workflows};

const MAX_KEY_BYTES: usize = 255;

#[derive(Debug, Default)]
pub struct StartRequest {
    /// A second request with the same key gives the first one's execution.
    pub idempotency_key: Option<String>,
}

impl Services {
    /// Also answers whether the execution is new.
    pub async fn start_execution(&self, actor: &Actor, name: &str, request: StartRequest) -> Result<(Execution, bool)> {
        let who = actor.require(Permission::Operate)?;
        let key = request.idempotency_key.as_deref();
        if key.is_some_and(|key| key.is_empty() || key.len() > MAX_KEY_BYTES) {
            return Err(Error::Invalid(format!("An idempotency key has from 1 to {MAX_KEY_BYTES} bytes")));
        }
        let file = self.workflow(actor, name).await?;
        let workflow = Arc::new(workflows::runnable(&file.source, name)?);
        // The first use of a fact reads every node's facts, which must not happen under the writer lock.
        for selector in workflow.steps.iter().filter_map(|step| Selector::parse(&step.nodes).ok()) {
            if !selector.fact_paths().is_empty() {
                self.index.each(&self.store, &selector, |_| ()).await?;
            }
        }

        let mut driver = Driver::begin(self, Some(who)).await?;
        if let Some(key) = key
            && let Some(earlier) = driver.write.execution_with_key(name, key).await?
        {
            drop(driver);
            return Ok((self.execution(actor, earlier).await?, false));
        }
        let new = NewExecution {
            uuid: uuid::Uuid::new_v4(),
            workflow,
            version: file.version,
            started_by: who,
            idempotency_key: key,
        };
        let row = driver.write.execution_create(new).await?;
        let id = row.id;
        driver.start(row).await?;
        driver.commit().await?;
        Ok((self.execution(actor, id).await?, true))
    }

    pub async fn control_execution(&self, actor: &Actor, id: ExecutionId, control: Control) -> Result<Execution> {
        let who = actor.require(Permission::Operate)?;
        let mut driver = Driver::begin(self, Some(who)).await?;
        driver.input(id, |machine| machine.handle_control(control, who)).await??;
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
        let parse = |cursor| str::split_once(cursor, '/').and_then(|(step, node)| Some((step.parse().ok()?, node)));
        let after = cursor.map(|cursor| parse(cursor).ok_or_else(Error::bad_cursor)).transpose()?;
        Ok(self.store.read().step_nodes(id, StepNodeFilter { step, state }, (after, paging.size())).await?)
    }

    pub async fn job_output(&self, actor: &Actor, id: ExecutionId, job: JobId, from: u64) -> Result<JobOutput> {
        actor.require(Permission::ReadOutput)?;
        // The state first: output is stored before the result, so none can follow an ended job's.
        let (_, state) = self.find_job(id, job).await?;
        Ok(self.store.read().job_output(job, from, state.has_ended()).await?)
    }

    async fn find_job(&self, id: ExecutionId, job: JobId) -> Result<(JobPlace, thenward_model::execution::JobState)> {
        let found = self.store.read().job(job).await?.filter(|(place, _)| place.execution == id);
        found.ok_or_else(|| Error::no_such("job", job))
    }
}
