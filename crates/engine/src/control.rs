//! What people do to an execution.

use thenward_model::core::event::{EventKind, NewEvent};
use thenward_model::executions::execution::{
    Control, ExecutionId, ExecutionState, Remedy, StepState, TurnState, Verdict,
};
use thenward_model::executions::protocol::Ending;
use thenward_model::executions::workflow::{When, Work};

use crate::engine::Engine;
use crate::rows::{Memory, Revival, StepRow, Turn};

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("The execution has ended as {0}")]
    Ended(ExecutionState),
    #[error("The execution is being cancelled")]
    Cancelling,
    #[error("Cannot resume while a job's outcome is unknown: settle that job, or cancel")]
    Unsettled,
    #[error("Only a job whose outcome is unknown can be settled")]
    NotUnknown,
    #[error("Cannot {0} a node that is {1}")]
    NoRemedy(Remedy, TurnState),
    #[error("Wait until “{0}” has ended")]
    Busy(String),
    #[error("That step is not waiting for approval")]
    NotAsking,
    #[error("This step must be approved by someone other than whoever started the execution")]
    SamePerson,
}

impl Engine {
    /// Asking for what already holds is no error, so that a request can be repeated.
    pub fn handle_control(&mut self, control: Control, who: &str) -> Result<(), Refusal> {
        match (control, self.execution.state) {
            (Control::Resume, ExecutionState::Failed) => {
                let failed: Vec<_> =
                    (0..self.steps.len()).filter(|step| self.steps[*step].state == StepState::Failed).collect();
                failed.into_iter().for_each(|step| self.reset_step(step));
                self.reopen(None);
            }
            (Control::Cancel | Control::Abandon, ExecutionState::Cancelled) => {}
            (_, state) if state.has_ended() => return Err(Refusal::Ended(state)),
            (Control::Cancel | Control::Abandon, _) => {
                if !self.is_cancelling() {
                    self.record(
                        EventKind::ExecutionCancelling,
                        format!("{} is being cancelled", self.execution.workflow.name),
                    );
                }
                // One that never left the queue has nothing to clean up.
                self.execution.abandoned |= control == Control::Abandon || self.execution.behind.is_some();
                self.execution.cancelled_by.get_or_insert_with(|| who.to_owned());
                self.execution.paused_by = None;
            }
            _ if self.is_cancelling() => return Err(Refusal::Cancelling),
            (Control::Pause, _) => self.execution.paused_by = Some(who.to_owned()),
            (Control::Resume, _) if self.execution.paused_by.is_none() && self.unknown_jobs() > 0 => {
                return Err(Refusal::Unsettled);
            }
            (Control::Resume, _) => self.execution.paused_by = None,
        }
        Ok(())
    }

    /// The execution that this one is queued behind has ended. `next` is any other that came earlier.
    pub fn handle_queue_moved(&mut self, next: Option<ExecutionId>) {
        self.execution.behind = next;
    }

    /// A person has found out how the turn's unknown job ended.
    pub fn handle_verdict(&mut self, turn: Turn, verdict: Verdict, who: &str) -> Result<(), Refusal> {
        if turn.state != TurnState::Unknown {
            return Err(Refusal::NotUnknown);
        }
        let ending = match verdict {
            Verdict::Succeeded => Ending::Succeeded,
            Verdict::Failed => Ending::Failed,
        };
        self.handle_finished(turn, ending, Some(format!("Settled as {verdict} by {who}")));
        Ok(())
    }

    pub fn handle_approval(
        &mut self,
        step: usize,
        approved: bool,
        who: &str,
        note: Option<&str>,
    ) -> Result<(), Refusal> {
        match &self.step(step).work {
            Work::Approval(_) if self.steps[step].state != StepState::Running || self.is_due(step) => {
                return Err(Refusal::NotAsking);
            }
            Work::Approval(gate)
                if approved && gate.second_person && who.eq_ignore_ascii_case(&self.execution.started_by) =>
            {
                return Err(Refusal::SamePerson);
            }
            Work::Approval(_) => {}
            _ => return Err(Refusal::NotAsking),
        }
        let (state, kind, verb) = if approved {
            (StepState::Succeeded, EventKind::ApprovalGiven, "Approved")
        } else {
            (StepState::Failed, EventKind::ApprovalRefused, "Refused")
        };
        let reason = format!("{verb} by {}", signed(who, note));
        self.record(kind, format!("“{}”: {reason}", self.step(step).name));
        self.end_step(step, state, Some(reason));
        Ok(())
    }

    /// Deals with one node alone. A failed execution becomes a paused one, so the rest waits for a resume.
    pub fn handle_remedy(
        &mut self,
        mut turn: Turn,
        remedy: Remedy,
        who: &str,
        note: Option<&str>,
    ) -> Result<(), Refusal> {
        let step = turn.step;
        let is_cleaning_up = |other: &usize| {
            self.steps[*other].state == StepState::Running
                && self.step(*other).when != When::Success
                && self.execution.workflow.ancestors(*other)[step]
        };
        match (self.execution.state, (0..self.steps.len()).find(is_cleaning_up)) {
            (state @ (ExecutionState::Succeeded | ExecutionState::Cancelled), _) => return Err(Refusal::Ended(state)),
            _ if self.is_called_off(step) => return Err(Refusal::Cancelling),
            _ if !turn.state.allows(remedy)
                || matches!(self.steps[step].state, StepState::Waiting | StepState::Skipped) =>
            {
                return Err(Refusal::NoRemedy(remedy, turn.state));
            }
            (_, Some(other)) => return Err(Refusal::Busy(self.step(other).name.clone())),
            (_, None) => {}
        }
        let (kind, verb) = match remedy {
            Remedy::Retry => (EventKind::NodeRetried, "Retried"),
            Remedy::Skip => (EventKind::NodeSkipped, "Skipped"),
        };
        let note = format!("{verb} by {}", signed(who, note));
        let event = NewEvent::new(kind, format!("{} in “{}”: {note}", turn.node.name, self.step(step).name));
        self.changes.events.push(event.on_node(&turn.node.name).in_execution(turn.execution));

        let row = &mut self.steps[step];
        row.memory.first_failure.take_if(|first| first.starts_with(&format!("{}: ", turn.node.name)));
        turn.note = Some(note);
        let reason = turn.reason.clone();
        if row.state.has_ended() {
            // Dependants of a step that had succeeded have started, or may.
            let released_at = row.released_at.or(row.finished_at.filter(|_| row.state == StepState::Succeeded));
            row.state = StepState::Running;
            row.released_at = released_at;
            row.finished_at = None;
            row.memory.doom = None;
            row.memory.due_at = None;
            self.reopen(Some(who));
        }
        match remedy {
            Remedy::Retry => self.revive_turn(turn, TurnState::Requeued),
            Remedy::Skip => self.put_turn(turn, TurnState::Skipped, reason),
        }
        Ok(())
    }

    /// Makes a step wait to start again. What succeeded stays done, unless the step is clean-up.
    fn reset_step(&mut self, step: usize) {
        let is_clean_up = self.step(step).when != When::Success;
        let row = &mut self.steps[step];
        let memory = Memory {
            revival: Some(if is_clean_up { Revival::Everything } else { Revival::Failures }),
            ..Memory::default()
        };
        let started_at = row.started_at.filter(|_| !is_clean_up);
        *row = StepRow {
            tally: row.tally,
            child: row.child.filter(|_| !is_clean_up),
            memory,
            started_at,
            ..StepRow::default()
        };
    }

    /// Lets whatever follows a reopened step have another chance.
    fn reopen(&mut self, pause_for: Option<&str>) {
        let follows_open_step = |engine: &Self, step: usize| {
            // A step that failed by itself is tried again only by a resume.
            let has_run = matches!(engine.steps[step].state, StepState::Succeeded | StepState::Failed);
            let stays = has_run && engine.step(step).when == When::Success;
            let is_open = |earlier: &usize| !engine.steps[*earlier].state.has_ended();
            engine.steps[step].state.has_ended() && !stays && engine.step(step).after.iter().any(is_open)
        };
        while let Some(step) = (0..self.steps.len()).find(|step| follows_open_step(self, *step)) {
            self.reset_step(step);
        }
        if self.execution.state == ExecutionState::Failed {
            self.execution.paused_by = pause_for.map(str::to_owned);
            self.execution.state = ExecutionState::Paused;
            self.execution.finished_at = None;
        }
    }
}

fn signed(who: &str, note: Option<&str>) -> String {
    note.map(str::trim).filter(|note| !note.is_empty()).map_or_else(|| who.to_owned(), |note| format!("{who}: {note}"))
}
