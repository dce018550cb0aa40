//! Starts and ends steps of every kind. What a step does on nodes in between is in `rollout`.

use thenward_model::core::event::EventKind;
use thenward_model::core::text;
use thenward_model::executions::execution::{Control, ExecutionId, ExecutionState, StepState};
use thenward_model::executions::workflow::{Step, When, Work};

use crate::engine::{Engine, Need};
use crate::merge::AWAITS_MERGE;

/// The driver's report on the child execution of a step that runs another workflow.
#[derive(Debug, Clone, PartialEq)]
pub enum Child {
    /// The child exists, and is in this state.
    Is { id: ExecutionId, state: ExecutionState, reason: Option<String> },
    /// No child could be started, for this reason.
    Refused(String),
}

impl Engine {
    /// Answers [`Need::Child`], or reports that the child has ended.
    pub fn handle_child(&mut self, step: usize, child: Child) {
        let row = &mut self.steps[step];
        if row.state != StepState::Running {
            return;
        }
        match child {
            Child::Refused(why) => self.end_step(step, StepState::Failed, Some(why)),
            // A report about any other execution than the step's current child is ignored.
            Child::Is { id, .. } if row.memory.last_child_control.is_some() && row.child != Some(id) => {}
            Child::Is { id, state, reason } => {
                row.child = Some(id);
                row.memory.last_child_control.get_or_insert(Control::Resume);
                let summary = format!("Execution #{id} {state}. {}", reason.unwrap_or_default());
                let reason = Some(summary.trim_end().to_owned());
                match state {
                    ExecutionState::Running | ExecutionState::Paused => {}
                    ExecutionState::Succeeded => self.end_step(step, StepState::Succeeded, None),
                    ExecutionState::Cancelled if self.is_cancelling_step(step) => {
                        self.end_step(step, StepState::Cancelled, reason)
                    }
                    ExecutionState::Cancelled | ExecutionState::Failed => {
                        self.end_step(step, StepState::Failed, reason)
                    }
                }
            }
        }
    }

    /// The definition of the step at this position.
    pub(crate) fn step(&self, step: usize) -> &Step {
        &self.execution.workflow.steps[step]
    }

    /// Whether a cancel applies to this step. A cancel spares the steps that always run, and an abandon does not.
    pub(crate) fn is_cancelling_step(&self, step: usize) -> bool {
        self.is_cancelling() && (self.execution.abandoned || self.step(step).when != When::Always)
    }

    /// Advances one step as far as it can go, and returns what it needs next.
    pub(crate) fn advance_step(&mut self, step: usize) -> Option<Need> {
        match (self.steps[step].state, &self.step(step).work) {
            (StepState::Waiting, _) => return self.advance_waiting(step),
            (StepState::Running, Work::Nodes(_)) => return self.advance_rollout(step),
            (StepState::Running, Work::Workflow(_)) => return self.advance_child_step(step),
            (StepState::Running, _) if self.is_cancelling_step(step) => {
                self.end_step(step, StepState::Cancelled, Some("The execution was cancelled".into()));
            }
            (StepState::Running, work) if work.is_server_step() => return self.advance_server_step(step),
            (StepState::Running, Work::Approval(_)) if self.is_due(step) => {
                self.end_step(step, StepState::Failed, Some("Nobody approved this step in time".into()));
            }
            (StepState::Running, Work::Wait(_)) if self.is_due(step) => self.end_step(step, StepState::Succeeded, None),
            _ => {}
        }
        None
    }

    /// Whether the step's timer, `Memory::due_at`, has run out.
    pub(crate) fn is_due(&self, step: usize) -> bool {
        self.steps[step].memory.due_at.is_some_and(|at| at <= self.now)
    }

    /// Starts, skips or cancels a step that has not started, or else records what it is waiting for.
    fn advance_waiting(&mut self, step: usize) -> Option<Need> {
        self.steps[step].wake_at = None;
        let needs_success = self.step(step).when == When::Success;
        let mut unsuccessful = Vec::new();
        let mut awaited = Vec::new();
        let is_rerun = self.steps[step].memory.rerun.is_some();
        let earlier_steps = if is_rerun { self.steps_before_rerun(step) } else { self.step(step).after.clone() };
        for earlier in &earlier_steps {
            let row = &self.steps[*earlier];
            let name = || format!("“{}”", self.step(*earlier).name);
            match row.state {
                StepState::Running if needs_success && row.released_at.is_some() => {}
                StepState::Waiting | StepState::Running => awaited.push(name()),
                StepState::Succeeded => {}
                _ => unsuccessful.push(name()),
            }
        }
        if self.is_cancelling_step(step) {
            self.end_step(step, StepState::Cancelled, Some("Not started: the execution was cancelled".into()));
        } else if needs_success && !unsuccessful.is_empty() {
            self.end_step(
                step,
                StepState::Skipped,
                Some(format!("Not started: {} did not succeed", unsuccessful.join(", "))),
            );
        } else if !awaited.is_empty() {
            self.steps[step].reason = Some(format!("Waits for {}", awaited.join(", ")));
        } else if let Some(earlier) = self.execution.behind {
            self.steps[step].reason = Some(format!("Waits for execution #{earlier} to end"));
        } else if self.step(step).when == When::Failure && !self.follows_a_failure(step) {
            self.end_step(step, StepState::Skipped, Some("Not needed: no earlier step failed".into()));
        } else if self.is_paused() {
            self.steps[step].reason = Some("Waits for the execution to be resumed".into());
        } else if let Some(at) = self.scheduled_time().filter(|_| !matches!(self.step(step).work, Work::Approval(_))) {
            self.wait_for_start(step, at);
        } else {
            return self.start_step(step);
        }
        None
    }

    /// Whether any step that this one depends on, directly or not, has failed.
    fn follows_a_failure(&self, step: usize) -> bool {
        let ancestors = self.execution.workflow.ancestors(step);
        self.steps.iter().zip(ancestors).any(|(row, is_ancestor)| is_ancestor && row.state == StepState::Failed)
    }

    /// Starts a step that has nothing left to wait for. A step on nodes first needs its nodes.
    fn start_step(&mut self, step: usize) -> Option<Need> {
        let workflow = self.execution.workflow.clone();
        match &workflow.steps[step].work {
            // A step that is tried again keeps the nodes that it had, and an earlier step may have more for it.
            Work::Nodes(rollout) if self.steps[step].tally.total() == 0 || rollout.among.is_some() => {
                return Some(Need::Nodes { step });
            }
            Work::Nodes(rollout) => self.mark_step_running(
                step,
                "started again",
                rollout.quorum.as_ref().and_then(|quorum| quorum.deadline),
            ),
            Work::Workflow(call) => self.mark_step_running(step, &format!("started {}", call.workflow.name), None),
            Work::Http(_) | Work::Decommission(_) | Work::Provision(_) | Work::Destroy(_) => {
                self.mark_step_running(step, "started", None)
            }
            Work::Wait(length) => {
                self.mark_step_running(step, "started", Some(*length));
                self.steps[step].reason = Some(format!("Waits {}", text::duration(*length)));
            }
            Work::Approval(gate) => {
                self.mark_step_running(step, "started", gate.timeout);
                self.steps[step].memory.has_requested_approval = true;
                let by_whom = if gate.second_person {
                    format!(" by someone other than {}", self.execution.started_by)
                } else {
                    String::new()
                };
                let reason = if gate.or_merged { AWAITS_MERGE.into() } else { format!("Waits for approval{by_whom}") };
                self.steps[step].reason = Some(reason);
                let message = format!("“{}” asks: {}", workflow.steps[step].name, gate.message);
                self.add_event(EventKind::ApprovalRequested, message);
            }
            Work::Nothing(why) => {
                self.steps[step].started_at = Some(self.now);
                self.end_step(step, StepState::Succeeded, Some(why.clone()));
            }
        }
        None
    }

    /// Marks a step as running, and sets its timer if `due_in` is given. `what` follows its name in the event.
    pub(crate) fn mark_step_running(&mut self, step: usize, what: &str, due_in: Option<std::time::Duration>) {
        self.add_event(EventKind::StepStarted, format!("“{}” {what}", self.step(step).name));
        let row = &mut self.steps[step];
        let due_at = due_in.map(|length| self.now + length);
        row.state = StepState::Running;
        row.reason = None;
        row.memory.due_at = due_at;
        row.wake_at = due_at;
        row.started_at.get_or_insert(self.now);
    }

    /// Advances a step that runs another workflow, and passes on to the child any pause, resume or cancel.
    fn advance_child_step(&mut self, step: usize) -> Option<Need> {
        let (Some(child), Some(last_control)) = (self.steps[step].child, self.steps[step].memory.last_child_control)
        else {
            return Some(Need::Child { step });
        };
        let execution = &self.execution;
        let cancelled_by = execution.cancelled_by.as_ref().filter(|_| self.is_cancelling_step(step));
        let (wanted, who) = match (cancelled_by, &execution.paused_by) {
            (Some(who), _) if execution.abandoned => (Control::Abandon, who),
            (Some(who), _) => (Control::Cancel, who),
            (None, Some(who)) => (Control::Pause, who),
            (None, None) => (Control::Resume, &execution.started_by),
        };
        if wanted != last_control {
            self.changes.controls.push((child, wanted, who.clone()));
        }
        self.steps[step].memory.last_child_control = Some(wanted);
        self.steps[step].reason = Some(format!("Waits for execution #{child}"));
        None
    }

    /// Ends a step in `state`, which must be a final one, and adds the event for that.
    pub(crate) fn end_step(&mut self, step: usize, state: StepState, reason: Option<String>) {
        let because = reason.as_ref().map(|reason| format!(". {reason}")).unwrap_or_default();
        let kind = match state {
            StepState::Succeeded => EventKind::StepSucceeded,
            StepState::Failed => EventKind::StepFailed,
            StepState::Skipped => EventKind::StepSkipped,
            StepState::Cancelled => EventKind::StepCancelled,
            StepState::Waiting | StepState::Running => unreachable!("a step cannot end as {state}"),
        };
        self.add_event(kind, format!("“{}” {state}{because}", self.step(step).name));
        let row = &mut self.steps[step];
        row.state = state;
        row.reason = reason;
        row.finished_at = Some(self.now);
        row.wake_at = None;
    }
}
