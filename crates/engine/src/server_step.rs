//! Server steps: the steps that the server carries out itself, which are HTTP, decommission, provision and destroy.

use chrono::TimeDelta;
use thenward_model::executions::execution::StepState;

use crate::engine::{Engine, Need};

/// How long a step waits before it repeats a need that could not be answered.
pub(crate) const NEED_RETRY_DELAY: TimeDelta = TimeDelta::seconds(2);

/// The driver's report on a server step. Each variant carries a text that becomes the step's reason.
#[derive(Debug, Clone, PartialEq)]
pub enum ServerStepStatus {
    /// The step has succeeded.
    Done(String),
    /// The step has failed.
    Failed(String),
    /// The work goes on elsewhere, and the driver will report its end. The number is a *ticket*, which identifies the
    /// request so that a late answer to an earlier one can be ignored.
    Awaited(i64, String),
    /// The step cannot be started or finished just now, so the engine asks again after a short delay.
    Postponed(String),
}

impl Engine {
    /// Answers [`Need::ServerStep`], or reports the end of work that the step was waiting for.
    pub fn handle_server_step(&mut self, step: usize, status: ServerStepStatus) {
        let row = &mut self.steps[step];
        if row.state != StepState::Running {
            return;
        }
        match status {
            ServerStepStatus::Done(how) => self.end_step(step, StepState::Succeeded, Some(how)),
            ServerStepStatus::Failed(why) => self.end_step(step, StepState::Failed, Some(why)),
            ServerStepStatus::Awaited(ticket, why) => {
                row.memory.ticket = Some(ticket);
                row.reason = Some(why);
                row.wake_at = None;
            }
            ServerStepStatus::Postponed(why) => {
                let retry_at = Some(self.now + NEED_RETRY_DELAY);
                row.memory.due_at = retry_at;
                row.wake_at = retry_at;
                row.reason = Some(why);
            }
        }
    }

    /// Makes a postponed server step ask again at the next poll, because what it waited for may have happened.
    pub fn recheck_server_step(&mut self, step: usize) {
        self.steps[step].memory.due_at = None;
    }

    /// Whether the step still waits for the request with this ticket. It does not after a cancel or a new attempt.
    pub fn awaits(&self, step: usize, ticket: i64) -> bool {
        self.steps[step].state == StepState::Running && self.steps[step].memory.ticket == Some(ticket)
    }

    /// The ticket of the request that the step is waiting for, if there is one.
    pub fn ticket(&self, step: usize) -> Option<i64> {
        self.steps[step].memory.ticket.filter(|_| self.steps[step].state == StepState::Running)
    }

    /// Asks the driver to carry out a running server step, unless the step is paused, awaited or still postponed.
    pub(crate) fn advance_server_step(&mut self, step: usize) -> Option<Need> {
        let is_paused = self.is_paused();
        let is_due = self.is_due(step);
        let row = &mut self.steps[step];
        if is_paused {
            row.wake_at = None;
            return None;
        }
        if row.memory.ticket.is_some() {
            row.wake_at = None;
            return None;
        }
        row.wake_at = row.memory.due_at;
        let is_postponed = row.memory.due_at.is_some() && !is_due;
        if is_postponed { None } else { Some(Need::ServerStep { step }) }
    }
}
