//! The inputs that come from people: pause, resume, cancel, approvals, and decisions about single nodes.

use thenward_model::core::event::{EventKind, NewEvent};
use thenward_model::executions::execution::{
    Control, ExecutionId, ExecutionState, StepNodeAction, StepState, TurnState, Verdict,
};
use thenward_model::executions::protocol::JobEnding;
use thenward_model::executions::workflow::{When, Work};

use crate::engine::Engine;
use crate::rows::{Memory, Rerun, StepRow, Turn};

/// Why the engine refused a person's request. The text is shown to that person.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("The execution has ended as {0}")]
    Ended(ExecutionState),
    #[error("The execution is being cancelled")]
    Cancelling,
    #[error("Cannot resume while a job's outcome is unknown: settle that job, or cancel")]
    OutcomeUnknown,
    #[error("Only a job whose outcome is unknown can be settled")]
    NotUnknown,
    #[error("Cannot {0} a node that is {1}")]
    RemedyNotAllowed(StepNodeAction, TurnState),
    #[error("Wait until “{0}” has ended")]
    Busy(String),
    #[error("That step is not waiting for approval")]
    NotAwaitingApproval,
    #[error("This step must be approved by someone other than whoever started the execution")]
    SamePerson,
}

impl Engine {
    /// Pauses, resumes, cancels or abandons the execution in the name of `who`.
    ///
    /// Asking for the state that the execution is already in is not an error, so a request can be repeated.
    pub fn handle_control(&mut self, control: Control, who: &str) -> Result<(), Refusal> {
        match (control, self.execution.state) {
            (Control::Resume, ExecutionState::Failed) => {
                for step in 0..self.steps.len() {
                    if self.steps[step].state == StepState::Failed {
                        self.reset_step(step);
                    }
                }
                self.reopen(None);
            }
            (Control::Cancel | Control::Abandon, ExecutionState::Cancelled) => {}
            (_, state) if state.has_ended() => return Err(Refusal::Ended(state)),
            (Control::Cancel | Control::Abandon, _) => {
                if !self.is_cancelling() {
                    self.add_event(
                        EventKind::ExecutionCancelling,
                        format!("{} is being cancelled", self.execution.workflow.name),
                    );
                }
                // An execution that has not begun has nothing to clean up.
                let has_begun = self.execution.behind.is_none() && !self.execution.is_scheduled;
                self.execution.abandoned |= control == Control::Abandon || !has_begun;
                self.execution.cancelled_by.get_or_insert_with(|| who.to_owned());
                self.execution.paused_by = None;
            }
            _ if self.is_cancelling() => return Err(Refusal::Cancelling),
            (Control::Pause, _) => self.execution.paused_by = Some(who.to_owned()),
            (Control::Resume, _) if self.execution.paused_by.is_none() && self.unknown_jobs() > 0 => {
                return Err(Refusal::OutcomeUnknown);
            }
            // Someone who only ends their own pause has not been told that the time was missed.
            (Control::Resume, _) if self.execution.paused_by.is_none() && self.has_missed_start() => {
                self.execution.starts_at = Some(self.now);
            }
            (Control::Resume, _) => self.execution.paused_by = None,
        }
        Ok(())
    }

    /// Reports that the execution which this one was queued behind has ended.
    ///
    /// `next` is another earlier execution that this one must now wait for, if there is one.
    pub fn handle_queue_moved(&mut self, next: Option<ExecutionId>) {
        self.execution.behind = next;
    }

    /// Settles a job whose outcome is unknown, because a person has found out how it ended.
    pub fn handle_verdict(&mut self, turn: Turn, verdict: Verdict, who: &str) -> Result<(), Refusal> {
        if turn.state != TurnState::Unknown {
            return Err(Refusal::NotUnknown);
        }
        let ending = match verdict {
            Verdict::Succeeded => JobEnding::Succeeded,
            Verdict::Failed => JobEnding::Failed,
        };
        self.handle_finished(turn, ending, Some(format!("Settled as {verdict} by {who}")));
        Ok(())
    }

    /// Ends an approval step with a person's answer.
    pub fn handle_approval(
        &mut self,
        step: usize,
        approved: bool,
        who: &str,
        note: Option<&str>,
    ) -> Result<(), Refusal> {
        let Work::Approval(gate) = &self.step(step).work else { return Err(Refusal::NotAwaitingApproval) };
        if self.steps[step].state != StepState::Running || self.is_due(step) {
            return Err(Refusal::NotAwaitingApproval);
        }
        if approved && gate.second_person && who.eq_ignore_ascii_case(&self.execution.started_by) {
            return Err(Refusal::SamePerson);
        }
        let (state, kind, verb) = if approved {
            (StepState::Succeeded, EventKind::ApprovalGiven, "Approved")
        } else {
            (StepState::Failed, EventKind::ApprovalRefused, "Refused")
        };
        let reason = format!("{verb} by {}", name_with_note(who, note));
        self.add_event(kind, format!("“{}”: {reason}", self.step(step).name));
        self.end_step(step, state, Some(reason));
        Ok(())
    }

    /// Retries or skips one node of a step. A failed execution becomes paused, so its other nodes wait for a resume.
    ///
    /// An execution that succeeded by tolerating the node's failure runs again until that node is dealt with.
    pub fn handle_remedy(
        &mut self,
        mut turn: Turn,
        remedy: StepNodeAction,
        who: &str,
        note: Option<&str>,
    ) -> Result<(), Refusal> {
        self.check_remedy(&turn, remedy)?;
        let step = turn.step;
        let (kind, verb) = match remedy {
            StepNodeAction::Retry => (EventKind::NodeRetried, "Retried"),
            StepNodeAction::Skip => (EventKind::NodeSkipped, "Skipped"),
        };
        let note = format!("{verb} by {}", name_with_note(who, note));
        let event = NewEvent::new(kind, format!("{} in “{}”: {note}", turn.node.name, self.step(step).name));
        self.changes.events.push(event.on_node(&turn.node.name).in_execution(turn.execution));

        self.steps[step].memory.first_failure.take_if(|first| first.starts_with(&format!("{}: ", turn.node.name)));
        turn.note = Some(note);
        let reason = turn.reason.clone();
        if self.steps[step].state.has_ended() {
            self.reopen_step(step, who);
        }
        match remedy {
            StepNodeAction::Retry => self.rerun_turn(turn, TurnState::Requeued),
            StepNodeAction::Skip => self.set_turn_state(turn, TurnState::Skipped, reason),
        }
        Ok(())
    }

    /// Reports a turn that still stands as failed after a remedy, so that its step can name a node and a cause.
    pub fn handle_remaining_failure(&mut self, turn: &Turn) {
        let reason = turn.reason.as_deref().unwrap_or_default();
        self.steps[turn.step].memory.first_failure.get_or_insert_with(|| format!("{}: {reason}", turn.node.name));
    }

    /// Reports that a step's child, which had succeeded, runs again because `who` retries one of its nodes.
    ///
    /// The step waits for the child's new result. An execution that was cancelled stays so.
    pub fn handle_child_reopened(&mut self, step: usize, child: ExecutionId, who: &str) {
        let row = &self.steps[step];
        if row.child == Some(child) && row.state == StepState::Succeeded && !self.is_cancelling() {
            self.reopen_step(step, who);
        }
    }

    /// Makes a step that has ended run again. If it had succeeded, its dependants stay free to start.
    fn reopen_step(&mut self, step: usize, who: &str) {
        let row = &mut self.steps[step];
        row.released_at = row.released_at.or(row.finished_at.filter(|_| row.state == StepState::Succeeded));
        row.state = StepState::Running;
        row.finished_at = None;
        row.memory.certain_failure = None;
        row.memory.due_at = None;
        self.reopen(Some(who));
    }

    /// Fails if the state of the execution, the step or the turn does not allow the remedy.
    fn check_remedy(&self, turn: &Turn, remedy: StepNodeAction) -> Result<(), Refusal> {
        let step = turn.step;
        // After a success nothing waits for the node, and a skip would only hide its failure.
        let would_hide = remedy == StepNodeAction::Skip && self.execution.state == ExecutionState::Succeeded;
        if self.execution.state == ExecutionState::Cancelled || would_hide {
            return Err(Refusal::Ended(self.execution.state));
        }
        if self.is_cancelling_step(step) {
            return Err(Refusal::Cancelling);
        }
        if !turn.state.allows(remedy) || matches!(self.steps[step].state, StepState::Waiting | StepState::Skipped) {
            return Err(Refusal::RemedyNotAllowed(remedy, turn.state));
        }
        let is_cleaning_up_after_step = |other: &usize| {
            self.steps[*other].state == StepState::Running
                && self.step(*other).when != When::Success
                && self.execution.workflow.ancestors(*other)[step]
        };
        match (0..self.steps.len()).find(is_cleaning_up_after_step) {
            Some(other) => Err(Refusal::Busy(self.step(other).name.clone())),
            None => Ok(()),
        }
    }

    /// Makes a step wait to start again.
    ///
    /// Work that succeeded is not repeated, except in a clean-up step: one that runs on failure, or always. A step that
    /// pins is repeated too, since a clean-up step may have removed its pins.
    fn reset_step(&mut self, step: usize) {
        let is_clean_up = self.step(step).when != When::Success;
        let pins = self.step(step).rollout().is_some_and(|rollout| rollout.pinned_environment().is_some());
        let row = &mut self.steps[step];
        let rerun = Some(if is_clean_up || pins { Rerun::Everything } else { Rerun::Failures });
        let memory = Memory { rerun, peers: std::mem::take(&mut row.memory.peers), ..Memory::default() };
        let started_at = row.started_at.filter(|_| !is_clean_up);
        *row = StepRow {
            tally: row.tally,
            child: row.child.filter(|_| !is_clean_up),
            memory,
            started_at,
            ..StepRow::default()
        };
    }

    /// Resets the steps that follow a step which is open again, and opens an execution that has ended.
    ///
    /// A failed execution is paused in the name of `pause_for`. With `None`, it runs on at the next poll.
    fn reopen(&mut self, pause_for: Option<&str>) {
        while let Some(step) = (0..self.steps.len()).find(|step| self.needs_reset(*step)) {
            self.reset_step(step);
        }
        if self.execution.state.has_ended() {
            let has_failed = self.execution.state == ExecutionState::Failed;
            self.execution.paused_by = pause_for.filter(|_| has_failed).map(str::to_owned);
            self.execution.state = ExecutionState::Paused;
            self.execution.finished_at = None;
        }
    }

    /// Whether a step has ended, and must get another chance because a step before it is open again.
    fn needs_reset(&self, step: usize) -> bool {
        let state = self.steps[step].state;
        // An ordinary step that has run keeps its result. If it failed, only a resume tries it again.
        let has_run = matches!(state, StepState::Succeeded | StepState::Failed);
        let keeps_result = has_run && self.step(step).when == When::Success;
        let is_open = |earlier: &usize| !self.steps[*earlier].state.has_ended();
        state.has_ended() && !keeps_result && self.steps_before_rerun(step).iter().any(is_open)
    }

    /// The steps that must end before a step runs again. For a clean-up step those are all before it, however far.
    pub(crate) fn steps_before_rerun(&self, step: usize) -> Vec<usize> {
        if self.step(step).when == When::Success {
            return self.step(step).after.clone();
        }
        let ancestors = self.execution.workflow.ancestors(step);
        (0..self.steps.len()).filter(|earlier| ancestors[*earlier]).collect()
    }
}

/// Formats a person's name with their note, as "who: note". A blank note is left out.
fn name_with_note(who: &str, note: Option<&str>) -> String {
    match note.map(str::trim) {
        Some(note) if !note.is_empty() => format!("{who}: {note}"),
        _ => who.to_owned(),
    }
}
