//! What people do to an execution.

use thenward_model::event::Subject;
use thenward_model::execution::{Control, ExecutionState, StepState, TurnState, Verdict};
use thenward_model::protocol::Ending;

use crate::machine::Machine;
use crate::rows::{StepRow, Turn};

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("Cannot {0} an execution that has ended as {1}")]
    Ended(Control, ExecutionState),
    #[error("Cannot {0} an execution that is being cancelled")]
    Cancelling(Control),
    #[error("Cannot resume while a job's outcome is unknown: settle that job, or cancel")]
    Unsettled,
    #[error("Only a job whose outcome is unknown can be settled")]
    NotUnknown,
}

impl Machine {
    /// Asking for what already holds is no error, so that a request can be repeated.
    pub fn handle_control(&mut self, control: Control, who: &str) -> Result<(), Refusal> {
        match (control, self.execution.state) {
            (Control::Resume, ExecutionState::Failed) => self.reopen(),
            (Control::Cancel, ExecutionState::Cancelled) => {}
            (_, state) if state.has_ended() => return Err(Refusal::Ended(control, state)),
            (Control::Cancel, _) if self.is_cancelling() => {}
            _ if self.is_cancelling() => return Err(Refusal::Cancelling(control)),
            (Control::Cancel, _) => {
                self.execution.cancelled_by = Some(who.to_owned());
                let message = format!("{} is being cancelled", self.execution.workflow.name);
                self.record(Subject::Execution, "cancelling", message);
            }
            (Control::Pause, _) => self.execution.paused_by = Some(who.to_owned()),
            (Control::Resume, _) if self.unknown_jobs() > 0 => return Err(Refusal::Unsettled),
            (Control::Resume, _) => self.execution.paused_by = None,
        }
        Ok(())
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

    /// Continues a failed execution. What succeeded stays done, and a failed node repeats only the action that failed.
    fn reopen(&mut self) {
        for row in self.steps.iter_mut().filter(|row| row.state != StepState::Succeeded) {
            *row = match row.tally.total() {
                0 => StepRow::default(),
                _ => StepRow {
                    state: StepState::Running,
                    retrying: true,
                    tally: row.tally,
                    started_at: row.started_at,
                    ..StepRow::default()
                },
            };
        }
        (self.execution.state, self.execution.finished_at) = (ExecutionState::Running, None);
        self.record(Subject::Execution, "resumed", format!("{} resumed", self.execution.workflow.name));
    }
}
