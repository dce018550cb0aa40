//! Creates executions, and passes word between a parent and its child, and along a workflow's queue.

use std::sync::Arc;

use thenward_core::{Error, Result};
use thenward_engine::{Child, Engine, ExecutionRow, Turn};
use thenward_model::executions::execution::{Control, ExecutionId, ExecutionState};
use thenward_model::executions::protocol::JobEnding;
use thenward_model::executions::workflow::{Action, Converge, HIDDEN, Overlap, Work, Workflow};
use thenward_model::fleet::node::Presence;
use thenward_model::fleet::selector::FactPath;
use thenward_store::{NewExecution, TurnId, Write};
use uuid::Uuid;

use super::Driver;
use crate::StepRef;

/// What one execution needs done to another. Follow-ups are queued, so that only one engine is at work at a time.
pub(super) enum FollowUp {
    Start(ExecutionRow),
    Control {
        execution: ExecutionId,
        control: Control,
        who: String,
    },
    Ended(Ended),
    /// The turn has a new job, which its node has no way to receive.
    Unreachable(TurnId),
    /// The turn has a new job that pins or unpins its node, or tries another environment on it.
    SetEnvironment(TurnId),
}

/// An execution has ended, which its parent and the executions queued behind it must learn.
pub(super) struct Ended {
    pub id: ExecutionId,
    pub workflow: String,
    pub state: ExecutionState,
    pub reason: Option<String>,
    pub parent: Option<StepRef>,
}

impl FollowUp {
    pub fn ended(row: &ExecutionRow) -> Self {
        Self::Ended(Ended {
            id: row.id,
            workflow: row.workflow.name.clone(),
            state: row.state,
            reason: row.reason.clone(),
            parent: row.parent,
        })
    }
}

impl Driver<'_> {
    /// Stores a new execution with its parameters sealed. The inner error says that its workflow refuses an overlap.
    pub async fn create(&mut self, mut new: NewExecution<'_>) -> Result<Result<ExecutionRow, String>> {
        if new.workflow.overlap != Overlap::Allow && !new.inputs.mode.noop && new.starts_at.is_none() {
            new.behind = self.write.execution_newest_open(&new.workflow.name, None).await?;
        }
        if let Some(other) = new.behind.filter(|_| new.workflow.overlap == Overlap::Refuse) {
            return Ok(Err(describe_overlap(&new.workflow, other)));
        }
        new.inputs.sealed = self.context.core.seal_json(&new.parameters)?;
        for (name, value) in &mut new.parameters {
            if new.workflow.is_secret(name) {
                *value = HIDDEN.into();
            }
        }
        Ok(Ok(self.write.execution_create(new).await?))
    }

    /// Runs the oldest follow-up. The answer is whether there was one.
    pub(super) async fn run_follow_up(&mut self) -> Result<bool> {
        match self.follow_ups.pop_front() {
            None => return Ok(false),
            Some(FollowUp::Start(row)) => self.start(row).await?,
            Some(FollowUp::Control { execution, control, who }) => {
                // A child refuses only if it is already ending, and its parent then hears of that end.
                self.control(execution, control, &who).await?.ok();
            }
            Some(FollowUp::Ended(ended)) => self.announce_end(ended).await?,
            Some(FollowUp::Unreachable(place)) => {
                if let Some(turn) = self.turn(place).await? {
                    self.input_turn(turn, handle_unreachable).await?;
                }
            }
            Some(FollowUp::SetEnvironment(place)) => self.set_environment(place).await?,
        }
        Ok(true)
    }

    async fn announce_end(&mut self, Ended { id, workflow, state, reason, parent }: Ended) -> Result<()> {
        self.announce_pins_left(id, &workflow).await?;
        if let Some((parent, step)) = parent {
            self.input(parent, |engine| engine.handle_child(step, Child::Is { id, state, reason })).await?;
        }
        for queued in self.write.executions_queued_behind(id).await? {
            let ahead = self.write.execution_newest_open(&workflow, Some(queued)).await?;
            self.input(queued, |engine| engine.handle_queue_moved(ahead)).await?;
        }
        Ok(())
    }

    /// Tells a timed start which other execution of its workflow it must wait for, if any.
    pub(super) async fn find_overlap(&mut self, engine: &mut Engine) -> Result<()> {
        let ExecutionRow { id, workflow, .. } = engine.execution();
        let (inputs, _) = self.write.execution_inputs(*id).await?;
        let may_overlap = workflow.overlap == Overlap::Allow || inputs.mode.noop;
        let other = if may_overlap { None } else { self.write.execution_newest_open(&workflow.name, None).await? };
        engine.handle_overlap(other);
        Ok(())
    }

    /// Answers a step that calls another workflow. Its earlier child is resumed if it has one, and else one is made.
    pub(super) async fn run_child(&mut self, engine: &mut Engine, step: usize) -> Result<()> {
        let parent = engine.execution();
        let earlier = match engine.steps()[step].child {
            Some(id) => self.write.execution_row(id).await?.filter(|row| row.state != ExecutionState::Cancelled),
            None => None,
        };
        let running = |id| Child::Is { id, state: ExecutionState::Running, reason: None };
        let child = match earlier {
            Some(ExecutionRow { id, state: state @ ExecutionState::Succeeded, reason, .. }) => {
                Child::Is { id, state, reason }
            }
            Some(row) => match why_cannot_revive(&mut self.write, &row).await? {
                Some(why) => Child::Refused(why),
                None => {
                    let who = parent.started_by.clone();
                    self.follow_ups.push_back(FollowUp::Control { execution: row.id, control: Control::Resume, who });
                    running(row.id)
                }
            },
            None => match self.create_child(parent, step).await? {
                Ok(row) => {
                    let id = row.id;
                    self.follow_ups.push_back(FollowUp::Start(row));
                    running(id)
                }
                Err(why) => Child::Refused(why),
            },
        };
        engine.handle_child(step, child);
        Ok(())
    }

    /// Creates the execution for a step that calls another workflow. The inner error is the step's reason to fail.
    async fn create_child(&mut self, parent: &ExecutionRow, step: usize) -> Result<Result<ExecutionRow, String>> {
        let Work::Workflow(call) = &parent.workflow.steps[step].work else {
            return Err(Error::internal("Only a call has a child"));
        };
        let (inputs, _) = self.write.execution_inputs(parent.id).await?;
        let templates = self.template_context(parent, &inputs)?;
        let given = templates.fill_object(&mut self.write, call.parameters.clone()).await?;
        let names = self.context.core.secret_names();
        let restricted = templates.restricted_keys(&mut self.write, &call.parameters, names).await?;
        // Viewers read a step's reason, so it must not quote a value that is hidden from them.
        let is_hidden = |name: &str| restricted.iter().any(|key| key == name) || names.is_secret(&FactPath::top(name));
        let parameters = match given.and_then(|given| call.workflow.bind_hiding(&given, is_hidden)) {
            Ok(parameters) => parameters,
            Err(why) => return Ok(Err(why)),
        };
        // The parent has the child's frozen lists under names such as `STEP/INNER_STEP`.
        let prefix = format!("{}/", parent.workflow.steps[step].name);
        let frozen = self.write.execution_frozen(parent.id).await?.into_iter();
        let frozen = frozen.filter_map(|(name, waves)| Some((name.strip_prefix(&prefix)?.to_owned(), waves)));
        let narrowing = self.write.execution_narrowing(parent.id).await?.unwrap_or_default();
        // The UUID is derived, so that a restored database names the same jobs, which the nodes do not run again.
        let earlier_children = self.write.execution_children_count(parent.id, step).await?;
        let uuid = Uuid::new_v5(&parent.uuid, format!("child {step} {earlier_children}").as_bytes());
        let new = NewExecution {
            uuid,
            workflow: Arc::new(call.workflow.clone()),
            version: call.version,
            started_by: &parent.started_by,
            parent: Some((parent.id, step)),
            origin: self.write.execution_origin(parent.id).await?,
            parameters,
            restricted,
            inputs,
            frozen: frozen.collect(),
            narrowing: narrowing.within(&parent.workflow.steps[step].name),
            ..NewExecution::default()
        };
        self.create(new).await
    }
}

/// Fails a job that its node cannot receive, unless the node's own next run can stand in for it.
fn handle_unreachable(engine: &mut Engine, turn: Turn) {
    let is_plain_run = turn.job.as_ref().is_some_and(|job| job.action == Action::Converge(Converge::default()));
    if is_plain_run && engine.execution().workflow.awaits_own_runs() {
        engine.handle_started(turn);
    } else {
        engine.handle_finished(turn, JobEnding::Failed, Some(Presence::UNREACHABLE.to_owned()));
    }
}

/// Why an execution that has ended may not go on, if it may not. That counts as a start for the rule on overlaps.
pub(crate) async fn why_cannot_revive(write: &mut Write, row: &ExecutionRow) -> Result<Option<String>> {
    if !matches!(row.state, ExecutionState::Failed | ExecutionState::Succeeded)
        || row.workflow.overlap == Overlap::Allow
    {
        return Ok(None);
    }
    let other = write.execution_newest_open(&row.workflow.name, None).await?;
    Ok(other.map(|other| describe_overlap(&row.workflow, other)))
}

fn describe_overlap(workflow: &Workflow, other: ExecutionId) -> String {
    format!("{} is already under way, as execution #{other}, and does not allow overlaps", workflow.name)
}
