//! The use cases for executions. This file reads them, `start` starts one, and `control` changes one.

mod approvals;
mod as_workflow;
pub(crate) mod calendar;
mod control;
mod evidence;
mod outcomes;
mod resources;
mod results;
mod start;

use std::sync::Arc;

use thenward_core::paging::numbered_page;
use thenward_core::{Actor, Core, Error, Result};
use thenward_fleet::NodeIndex;
use thenward_model::core::event::Event;
use thenward_model::core::list::{List, Paging};
use thenward_model::core::rights::Permission;
use thenward_model::executions::execution::{
    Execution, ExecutionId, ExecutionQuery, ExecutionState, JobId, JobOutput, JobState, JobSummary, StepNode, TurnState,
};
use thenward_model::executions::start::Frozen;
use thenward_model::executions::workflow::{NOT_TRIED, Step, Work, Workflow};
use thenward_store::{Acting, Db, ExecutionFilter, StepNodeFilter, TurnId};

pub use self::outcomes::OutcomeFilter;
use self::outcomes::OutputDigests;
use crate::chain::CAUSES_SHOWN;
use crate::{Executor, Planner, acting, job_messages};

pub struct Executions {
    core: Arc<Core>,
    index: Arc<NodeIndex>,
    planner: Arc<Planner>,
    executor: Arc<Executor>,
    output_digests: OutputDigests,
}

impl Executions {
    pub(crate) fn new(
        core: Arc<Core>,
        index: Arc<NodeIndex>,
        planner: Arc<Planner>,
        executor: Arc<Executor>,
    ) -> Arc<Self> {
        Arc::new(Self { core, index, planner, executor, output_digests: OutputDigests::default() })
    }

    /// Lists the executions, newest first.
    pub async fn executions(
        &self,
        actor: &Actor,
        workflow: Option<&str>,
        state: Option<ExecutionState>,
        paging: &Paging,
    ) -> Result<List<Execution>> {
        let query = ExecutionQuery { workflow: workflow.map(str::to_owned), state, ..ExecutionQuery::default() };
        self.executions_matching(actor, &query, paging).await
    }

    /// Like [`Self::executions`], also by starter and time.
    pub async fn executions_matching(
        &self,
        actor: &Actor,
        query: &ExecutionQuery,
        paging: &Paging,
    ) -> Result<List<Execution>> {
        actor.require(Permission::ReadWithinLimit)?;
        let filter = ExecutionFilter {
            workflow: query.workflow.as_deref(),
            state: query.state,
            started_by: query.started_by.as_deref(),
            from: query.from,
            to: query.to,
            only_kept: query.kept,
            seen_by: actor.limit(),
        };
        let mut list = self.core.read().executions(filter, numbered_page(paging)?).await?;
        for execution in &mut list.items {
            self.core.hide_in_execution(actor, execution);
        }
        Ok(list)
    }

    /// Lists the executions that are parked because their stored state cannot be used, oldest first.
    pub async fn parked(&self, actor: &Actor) -> Result<Vec<ExecutionId>> {
        actor.require(Permission::Read)?;
        Ok(self.core.read().executions_parked().await?)
    }

    /// Lists the triggers, groups, health checks and executions that do not act for their owners, each with the reason.
    pub async fn paused_for_owners(&self, actor: &Actor) -> Result<Vec<(Acting, String)>> {
        actor.require(Permission::Read)?;
        let mut db = self.core.read();
        let mut paused = Vec::new();
        for item in acting::all(&mut db).await? {
            if let Some(why) = acting::why_cannot_act(&mut db, &item).await? {
                paused.push((item.id, why));
            }
        }
        Ok(paused)
    }

    /// Gives an execution, with its jobs' own messages and its parameters as far as the actor may read them.
    pub async fn execution(&self, actor: &Actor, id: ExecutionId) -> Result<Execution> {
        let mut execution = self.stored_execution(actor, id).await?;
        self.core.hide_in_execution(actor, &mut execution);
        job_messages::reveal_in_execution(&mut self.core.read(), actor, &mut execution).await?;
        Ok(execution)
    }

    async fn stored_execution(&self, actor: &Actor, id: ExecutionId) -> Result<Execution> {
        self.authorize(actor, Permission::ReadWithinLimit, id).await?;
        self.core.read().execution(id).await?.ok_or_else(|| Error::no_such("execution", id))
    }

    /// Gives the workflow as it was when the execution started.
    ///
    /// If that copy is damaged, or a step's row is missing, the answer has only the names of the steps that have rows.
    /// The page can then still offer Cancel.
    pub async fn execution_workflow(&self, actor: &Actor, id: ExecutionId) -> Result<Workflow> {
        let execution = self.stored_execution(actor, id).await?;
        match self.core.read().execution_row(id).await {
            Ok(Some(row)) if row.workflow.steps.len() != execution.steps.len() => Ok(outline_of(execution)),
            Ok(Some(row)) => Ok(Arc::unwrap_or_clone(row.workflow)),
            Ok(None) => Err(Error::no_such("execution", id)),
            Err(thenward_store::Error::Unreadable { .. }) => Ok(outline_of(execution)),
            Err(other) => Err(other.into()),
        }
    }

    /// Gives the nodes that the execution's steps were frozen to at its start.
    pub async fn execution_frozen(&self, actor: &Actor, id: ExecutionId) -> Result<Frozen> {
        self.stored_execution(actor, id).await?;
        Ok(self.core.read().execution_frozen(id).await?)
    }

    /// Gives the first few of the events that an automatic execution was started for.
    pub async fn execution_causes(&self, actor: &Actor, id: ExecutionId) -> Result<List<Event>> {
        self.stored_execution(actor, id).await?;
        let visibility = self.index.visibility(actor).await?;
        Ok(self.core.read().causes_as_seen(id, visibility.as_ref(), CAUSES_SHOWN).await?)
    }

    /// Lists an execution's jobs, oldest first.
    pub async fn jobs(&self, actor: &Actor, id: ExecutionId, paging: &Paging) -> Result<List<JobSummary>> {
        self.stored_execution(actor, id).await?;
        let mut jobs = self.core.read().jobs(id, numbered_page(paging)?).await?;
        job_messages::reveal_in_jobs(&mut self.core.read(), actor, &mut jobs.items).await?;
        Ok(jobs)
    }

    /// Lists each node's part in each step, by step and then in the step's order.
    pub async fn step_nodes(
        &self,
        actor: &Actor,
        id: ExecutionId,
        step: Option<&str>,
        state: Option<TurnState>,
        paging: &Paging,
    ) -> Result<List<StepNode>> {
        let mut page = self.stored_step_nodes(actor, id, step, state, paging).await?;
        job_messages::reveal_in_nodes(&mut self.core.read(), actor, &mut page.items).await?;
        Ok(page)
    }

    /// Like [`Self::step_nodes`], without the jobs' own messages.
    async fn stored_step_nodes(
        &self,
        actor: &Actor,
        id: ExecutionId,
        step: Option<&str>,
        state: Option<TurnState>,
        paging: &Paging,
    ) -> Result<List<StepNode>> {
        let execution = self.stored_execution(actor, id).await?;
        let cursor = paging.cursor.as_deref().filter(|cursor| !cursor.is_empty());
        let after = cursor.map(|cursor| parse_step_cursor(cursor).ok_or_else(Error::bad_cursor)).transpose()?;
        let filter = StepNodeFilter { step, state, node: None };
        let mut page = self.core.read().step_nodes(id, filter, (after, paging.size())).await?;
        if execution.mode.noop {
            let workflow = self.execution_workflow(actor, id).await?;
            for node in page.items.iter_mut().filter(|node| node.state == TurnState::Succeeded) {
                node.reason = describe_not_tried(&workflow, node);
            }
        }
        Ok(page)
    }

    /// Gives one node's part in one step.
    pub async fn step_node(&self, actor: &Actor, id: ExecutionId, step: &str, node: &str) -> Result<StepNode> {
        self.authorize(actor, Permission::ReadWithinLimit, id).await?;
        let filter = StepNodeFilter { step: Some(step), node: Some(node), state: None };
        let mut found = self.core.read().step_nodes(id, filter, (None, 1)).await?.items;
        job_messages::reveal_in_nodes(&mut self.core.read(), actor, &mut found).await?;
        found.pop().ok_or_else(|| Error::no_such("node of that step", node))
    }

    pub async fn job(&self, actor: &Actor, id: ExecutionId, job: JobId) -> Result<JobSummary> {
        self.authorize(actor, Permission::ReadWithinLimit, id).await?;
        let mut found = self.core.read().job_summary(id, job).await?;
        job_messages::reveal_in_jobs(&mut self.core.read(), actor, found.as_mut_slice()).await?;
        found.ok_or_else(|| Error::no_such("job", job))
    }

    /// Gives what a job has printed from the byte `from` on.
    pub async fn job_output(&self, actor: &Actor, id: ExecutionId, job: JobId, from: u64) -> Result<JobOutput> {
        self.authorize(actor, Permission::ReadOutput, id).await?;
        // The state is read first. Output is stored before the result, so none can follow once the job has ended.
        let (_, state) = self.find_job(id, job).await?;
        Ok(self.core.read().job_output(job, from, state.has_ended()).await?)
    }

    /// Like [`Self::job_output`], without terminal escapes and control characters.
    pub async fn plain_job_output(&self, actor: &Actor, id: ExecutionId, job: JobId, from: u64) -> Result<JobOutput> {
        let output = self.job_output(actor, id, job, from).await?;
        Ok(JobOutput { text: outcomes::plain(&output.text), ..output })
    }

    /// Like [`Actor::require`], for one execution. An execution outside the actor's limit is reported as not found.
    async fn authorize<'a>(&self, actor: &'a Actor, permission: Permission, id: ExecutionId) -> Result<&'a str> {
        let who = actor.require(permission)?;
        if !sees_execution(&mut self.core.read(), actor, id).await? {
            return Err(Error::no_such("execution", id));
        }
        Ok(who)
    }

    async fn find_job(&self, id: ExecutionId, job: JobId) -> Result<(TurnId, JobState)> {
        let found = self.core.read().job(job).await?.filter(|(place, _)| place.execution == id);
        found.ok_or_else(|| Error::no_such("job", job))
    }
}

/// Whether an execution is within the actor's limit, if the actor has one.
pub async fn sees_execution(db: &mut Db, actor: &Actor, id: ExecutionId) -> Result<bool> {
    let Some(rights) = actor.limit() else { return Ok(true) };
    Ok(db.execution_is_seen_by(id, rights).await?)
}

/// Says what a noop did not try on a node: the tasks that the node passed over, and the actions that have no noop.
fn describe_not_tried(workflow: &Workflow, node: &StepNode) -> Option<String> {
    let passed_over = node.jobs.iter().filter(|job| job.not_tried).map(|job| job.action.trim_end_matches(" (noop)"));
    let rollout = workflow.position(&node.step).and_then(|step| workflow.steps[step].rollout());
    let left_out = rollout.iter().flat_map(|rollout| &rollout.not_tried).map(String::as_str);
    let actions: Vec<_> = passed_over.chain(left_out).collect();
    (!actions.is_empty()).then(|| format!("{NOT_TRIED}{}", actions.join(", ")))
}

/// Reads a cursor of the form `STEP/NODE`, which holds two positions.
fn parse_step_cursor(cursor: &str) -> Option<(u32, u32)> {
    let (step, node) = cursor.split_once('/')?;
    Some((step.parse().ok()?, node.parse().ok()?))
}

/// A workflow that has only the names of an execution's steps.
fn outline_of(execution: Execution) -> Workflow {
    let outline =
        |name| Step { name, work: Work::Nothing("The workflow's definition cannot be read".into()), ..Step::default() };
    let steps = execution.steps.into_iter().map(|step| outline(step.name)).collect();
    Workflow { name: execution.workflow, steps, ..Workflow::default() }
}
