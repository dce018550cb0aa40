//! Steps that the server does itself.

use chrono::TimeDelta;
use thenward_model::executions::execution::StepState;

use crate::engine::{Engine, Need};

/// How long a step waits before it repeats a need that could not be answered.
pub(crate) const ASK_AGAIN: TimeDelta = TimeDelta::seconds(2);

/// How things stand with one.
#[derive(Debug, Clone, PartialEq)]
pub enum ServerStepStatus {
    Done(String),
    Failed(String),
    /// It is under way elsewhere, under this ticket, and its end will be told.
    Awaited(i64, String),
    /// It cannot be done, or finished, just now.
    Postponed(String),
}

impl Engine {
    /// Answers [`Need::ServerStep`], and tells of an awaited one's end.
    pub fn handle_server_step(&mut self, step: usize, server_step: ServerStepStatus) {
        let row = &mut self.steps[step];
        match server_step {
            _ if row.state != StepState::Running => {}
            ServerStepStatus::Done(how) => self.end_step(step, StepState::Succeeded, Some(how)),
            ServerStepStatus::Failed(why) => self.end_step(step, StepState::Failed, Some(why)),
            ServerStepStatus::Awaited(ticket, why) => {
                row.memory.ticket = Some(ticket);
                row.reason = Some(why);
                row.wake_at = None;
            }
            ServerStepStatus::Postponed(why) => {
                let again = Some(self.now + ASK_AGAIN);
                row.memory.due_at = again;
                row.wake_at = again;
                row.reason = Some(why);
            }
        }
    }

    /// What a deed was put off for may have happened, so it is asked for now.
    pub fn recheck_server_step(&mut self, step: usize) {
        self.steps[step].memory.due_at = None;
    }

    /// False once the step has been cancelled, or tried again under another ticket.
    pub fn awaits(&self, step: usize, ticket: i64) -> bool {
        self.steps[step].state == StepState::Running && self.steps[step].memory.ticket == Some(ticket)
    }

    /// The ticket of the request that the step waits for, if it does.
    pub fn ticket(&self, step: usize) -> Option<i64> {
        self.steps[step].memory.ticket.filter(|_| self.steps[step].state == StepState::Running)
    }

    pub(crate) fn advance_server_step(&mut self, step: usize) -> Option<Need> {
        let is_paused = self.is_paused();
        let is_due = self.is_due(step);
        let row = &mut self.steps[step];
        if is_paused {
            row.wake_at = None;
            return None;
        }
        row.wake_at = row.memory.due_at.filter(|_| row.memory.ticket.is_none());
        (row.memory.ticket.is_none() && (is_due || row.memory.due_at.is_none())).then_some(Need::ServerStep { step })
    }
}
