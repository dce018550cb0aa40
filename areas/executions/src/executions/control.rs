//! What a person does to an execution that has started. Each of these is audited.

use serde_json::{Value, json};
use thenward_core::{Actor, Error, Result};
use thenward_engine::{Engine, ExecutionRow, Refusal};
use thenward_model::core::audit::Change;
use thenward_model::core::rights::Permission;
use thenward_model::executions::execution::{
    Control, Execution, ExecutionId, ExecutionState, JobId, StepNodeAction, TurnState, Verdict,
};
use thenward_model::executions::workflow::When;
use thenward_store::{Acting, NodeSet, TurnId};

use super::Executions;
use crate::driver::{describe_damage, why_cannot_revive};
use crate::{Driver, acting, require_for_commands};

const MAX_NOTE_CHARS: usize = 1000;

/// One person's input to one execution, from taking the writer lock to the entry in the audit log.
struct Intervention<'a> {
    driver: Driver<'a>,
    id: ExecutionId,
    state_before: ExecutionState,
}

impl Executions {
    /// Pauses, resumes, cancels or abandons an execution.
    pub async fn control_execution(&self, actor: &Actor, id: ExecutionId, control: Control) -> Result<Execution> {
        let who = self.authorize(actor, Permission::Run, id).await?;
        if control == Control::Resume {
            self.check_may_continue(actor, id).await?;
        }
        let mut outcome = self.apply_control(actor, who, id, control).await;
        // The first try may have found a damaged execution. The second begins by parking it, and can cancel it.
        if outcome.as_ref().is_err_and(Error::is_permanent_fault) {
            outcome = self.apply_control(actor, who, id, control).await;
        }
        match outcome {
            Err(error) if error.is_permanent_fault() && self.core.read().execution_is_parked(id).await? => {
                error.log_always();
                Err(Error::Conflict(format!("The execution stays parked. {}", describe_damage(&error))))
            }
            Err(error) => Err(error),
            Ok(()) => self.execution(actor, id).await,
        }
    }

    /// Approves or refuses a step that waits for approval.
    pub async fn answer_step(
        &self,
        actor: &Actor,
        id: ExecutionId,
        step: &str,
        approved: bool,
        note: Option<&str>,
    ) -> Result<Execution> {
        let who = self.authorize(actor, Permission::Approve, id).await?;
        let position = self.step_position(actor, id, step).await?;
        check_note(note)?;
        if approved {
            self.refuse_own_approval(actor, id, position).await?;
        }
        let mut intervention = self.intervene(actor, who, id).await?;
        intervention.refuse_parked().await?;
        let answer = intervention.driver.input(id, |engine| engine.handle_approval(position, approved, who, note));
        answer.await?.transpose()?;
        let action = if approved { "approval.given" } else { "approval.refused" };
        intervention.commit(action, json!({ "step": step, "note": note })).await?;
        self.execution(actor, id).await
    }

    /// Retries or skips one node of a step. A step of a workflow that this one runs is named `STEP/ITS_STEP`.
    pub async fn remedy_node(
        &self,
        actor: &Actor,
        id: ExecutionId,
        (step, node): (&str, &str),
        remedy: StepNodeAction,
        note: Option<&str>,
    ) -> Result<Execution> {
        let addressed = id;
        let (id, step) = self.follow_step_path(actor, id, step).await?;
        let who = self.authorize(actor, Permission::Run, id).await?;
        let position = self.step_position(actor, id, step).await?;
        let place = TurnId { execution: id, step: position, node: self.index.find_node(actor, node).await?.node.id };
        check_note(note)?;
        self.check_may_continue(actor, self.outermost_caller(id).await?).await?;
        let mut intervention = self.intervene(actor, who, id).await?;
        intervention.refuse_parked().await?;
        intervention.refuse_overlap().await?;
        intervention.take_over(actor, who).await?;
        intervention.reopen_callers(who).await?;
        let turn = intervention.driver.turn(place).await?;
        let turn = turn.ok_or_else(|| Error::NotFound(format!("{node} is not one of the nodes of “{step}”")))?;
        let failed = intervention.driver.write.turns_in_state(id, position, TurnState::Failed).await?;
        let remaining_failure = failed.into_iter().find(|other| other.node.id != place.node);
        let answer = intervention.driver.input_turn(turn, |engine, turn| {
            engine.handle_remedy(turn, remedy, who, note)?;
            if let Some(other) = &remaining_failure {
                engine.handle_remaining_failure(other);
            }
            Ok::<_, Refusal>(())
        });
        answer.await?.transpose()?;
        let action = match remedy {
            StepNodeAction::Retry => "node.retried",
            StepNodeAction::Skip => "node.skipped",
        };
        intervention.commit(action, json!({ "step": step, "node": node, "note": note })).await?;
        self.execution(actor, addressed).await
    }

    /// Says how a job ended whose outcome is unknown.
    pub async fn settle_job(&self, actor: &Actor, id: ExecutionId, job: JobId, verdict: Verdict) -> Result<Execution> {
        let who = self.authorize(actor, Permission::Run, id).await?;
        let (place, _) = self.find_job(id, job).await?;
        let mut intervention = self.intervene(actor, who, id).await?;
        intervention.refuse_parked().await?;
        let turn = intervention.driver.turn(place).await?;
        let turn = turn.filter(|turn| turn.job.as_ref().is_some_and(|latest| latest.id == job));
        let turn = turn.ok_or(Refusal::NotUnknown)?;
        let details = json!({ "job": job, "node": turn.node.name, "verdict": verdict });
        let answer = intervention.driver.input_turn(turn, |engine, turn| engine.handle_verdict(turn, verdict, who));
        answer.await?.transpose()?;
        intervention.commit("job.settled", details).await?;
        self.execution(actor, id).await
    }

    /// Fails if going on with an execution could run a command that the actor may not, or anything on a node that has
    /// left the actor's limit.
    async fn check_may_continue(&self, actor: &Actor, id: ExecutionId) -> Result<()> {
        require_for_commands(actor, &self.execution_workflow(actor, self.outermost_caller(id).await?).await?)?;
        let Some(visibility) = self.index.visibility(actor).await? else { return Ok(()) };
        let mut db = self.core.read();
        for found in db.steps_on_nodes(id, &NodeSet::Except(visibility.nodes)).await? {
            // A clean-up step runs again on all of its nodes, even where it has succeeded.
            let is_clean_up =
                |row: ExecutionRow| row.workflow.steps.get(found.step).is_some_and(|step| step.when != When::Success);
            if found.is_unfinished || db.execution_row(found.execution).await?.is_some_and(is_clean_up) {
                return Err(Error::Forbidden(
                    "Some of the execution's nodes are now outside your limit, so you may not resume it".into(),
                ));
            }
        }
        Ok(())
    }

    async fn apply_control(&self, actor: &Actor, who: &str, id: ExecutionId, control: Control) -> Result<()> {
        let mut intervention = self.intervene(actor, who, id).await?;
        let action = match control {
            Control::Pause => {
                intervention.refuse_parked().await?;
                "execution.paused"
            }
            Control::Resume => {
                intervention.refuse_overlap().await?;
                "execution.resumed"
            }
            Control::Cancel => "execution.cancelled",
            Control::Abandon => "execution.abandoned",
        };
        // Resuming a pause must not go on to retry a failure that was reported during that pause.
        if control == Control::Resume && intervention.take_over(actor, who).await? {
            return intervention.commit(action, json!({})).await;
        }
        let driver = &mut intervention.driver;
        // What happened while it was parked can end the execution, after which there is nothing left to resume.
        let was_parked = control == Control::Resume && driver.unpark(id).await?;
        match driver.control(id, control, who).await? {
            Err(_) if was_parked && !intervention.state_before.has_ended() => {}
            answer => answer?,
        }
        intervention.commit(action, json!({})).await
    }

    async fn intervene<'a>(&'a self, actor: &Actor, who: &'a str, id: ExecutionId) -> Result<Intervention<'a>> {
        let mut driver = self.executor.begin_for(actor, who).await?;
        driver.owner_allows(id).await?;
        let status = driver.write.execution_status(id).await?.ok_or_else(|| Error::no_such("execution", id))?;
        Ok(Intervention { driver, id, state_before: status.state })
    }

    /// Gives the execution and the step that a name such as `STEP/ITS_STEP` leads to.
    async fn follow_step_path<'a>(
        &self,
        actor: &Actor,
        mut id: ExecutionId,
        mut path: &'a str,
    ) -> Result<(ExecutionId, &'a str)> {
        while let Some((call, rest)) = path.split_once('/') {
            let step = self.execution(actor, id).await?.steps.into_iter().find(|step| step.name == call);
            id = step.and_then(|step| step.child).ok_or_else(|| Error::no_such("step", path))?;
            path = rest;
        }
        Ok((id, path))
    }

    /// The execution that ran this one through any number of others, or this one if no step ran it.
    pub(super) async fn outermost_caller(&self, mut id: ExecutionId) -> Result<ExecutionId> {
        while let Some(parent) = self.core.read().execution(id).await?.and_then(|execution| execution.parent) {
            id = parent;
        }
        Ok(id)
    }

    async fn step_position(&self, actor: &Actor, id: ExecutionId, step: &str) -> Result<usize> {
        self.execution_workflow(actor, id).await?.position(step).ok_or_else(|| Error::no_such("step", step))
    }
}

impl Intervention<'_> {
    async fn refuse_parked(&mut self) -> Result<()> {
        if !self.driver.write.execution_is_parked(self.id).await? {
            return Ok(());
        }
        if self.state_before.has_ended() {
            return Err(Refusal::Ended(self.state_before).into());
        }
        Err(Error::Conflict(match acting::status(&mut self.driver.write, &Acting::Execution(self.id)).await?.pause {
            Some(why) => format!("{why}, so the execution can only be cancelled or resumed"),
            None => "The execution is parked, so it can only be cancelled or resumed".into(),
        }))
    }

    /// Makes the actor the owner, if the execution cannot act for its own, or has ended and has none.
    ///
    /// The answer is whether that has ended a pause for its owner.
    async fn take_over(&mut self, actor: &Actor, who: &str) -> Result<bool> {
        let write = &mut self.driver.write;
        let Some(item) = write.actable(&Acting::Execution(self.id)).await? else { return Ok(false) };
        let has_ended = self.state_before.has_ended();
        let needs_owner = has_ended && item.owner.is_none() && actor.as_owner().is_some();
        if !needs_owner && acting::why_cannot_act(write, &item).await?.is_none() {
            return Ok(false);
        }
        acting::claim(write, &item, actor, who).await?;
        self.driver.end_owner_pause(self.id).await?;
        if has_ended {
            return Ok(false);
        }
        // A person may have paused it as well, before its owner left. Any other resume would begin a missed start.
        let resume = |engine: &mut Engine| {
            if !engine.execution().state.has_ended() && engine.execution().paused_by.is_some() {
                engine.handle_control(Control::Resume, who).ok();
            }
        };
        self.driver.input(self.id, resume).await?;
        Ok(true)
    }

    /// Fails if the execution has ended, and bringing it back would break its workflow's rule on overlaps.
    async fn refuse_overlap(&mut self) -> Result<()> {
        let write = &mut self.driver.write;
        let row = write.execution_row(self.id).await?.ok_or_else(|| Error::no_such("execution", self.id))?;
        match why_cannot_revive(write, &row).await? {
            Some(why) => Err(Error::Conflict(why)),
            None => Ok(()),
        }
    }

    /// If the execution has succeeded, makes each caller that was told so wait for its new result.
    async fn reopen_callers(&mut self, who: &str) -> Result<()> {
        let mut child = self.driver.write.execution_row(self.id).await?;
        while let Some(ExecutionRow { id, state: ExecutionState::Succeeded, parent: Some((parent, step)), .. }) = child
        {
            child = self.driver.write.execution_row(parent).await?;
            let Some(row) = &child else { break };
            if let Some(why) = why_cannot_revive(&mut self.driver.write, row).await? {
                return Err(Error::Conflict(why));
            }
            self.driver.input(parent, |engine| engine.handle_child_reopened(step, id, who)).await?;
        }
        Ok(())
    }

    /// Audits the intervention as `action`, such as `approval.given`, with its `details`, and commits.
    async fn commit(mut self, action: &str, mut details: Value) -> Result<()> {
        let id = self.id;
        let execution = self.driver.write.execution(id).await?.ok_or_else(|| Error::no_such("execution", id))?;
        details["state"] = json!(execution.state);
        let words = action.replace('.', " ");
        let message = format!("{}{} in {} #{id}", words[..1].to_uppercase(), &words[1..], execution.workflow);
        let change = Change::new(id, json!({ "state": self.state_before }), details);
        self.driver.write.audit_append(action, &message, &change).await?;
        self.driver.commit().await
    }
}

fn check_note(note: Option<&str>) -> Result<()> {
    if note.is_some_and(|note| note.chars().count() > MAX_NOTE_CHARS) {
        return Err(Error::Invalid(format!("A note may have at most {MAX_NOTE_CHARS} characters")));
    }
    Ok(())
}
