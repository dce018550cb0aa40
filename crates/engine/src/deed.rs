//! Steps that the server does itself.

use chrono::TimeDelta;
use thenward_model::execution::StepState;

use crate::machine::{Machine, Need};

const ASK_AGAIN: TimeDelta = TimeDelta::seconds(2);

/// How things stand with one.
#[derive(Debug, Clone, PartialEq)]
pub enum Deed {
    Done(String),
    Failed(String),
    /// It is under way elsewhere, under this ticket, and its end will be told.
    Awaited(i64, String),
    /// It cannot be done, or finished, just now.
    PutOff(String),
}

impl Machine {
    /// Answers [`Need::Deed`], and tells of an awaited one's end.
    pub fn handle_deed(&mut self, step: usize, deed: Deed) {
        let row = &mut self.steps[step];
        match deed {
            _ if row.state != StepState::Running => {}
            Deed::Done(how) => self.end_step(step, StepState::Succeeded, Some(how)),
            Deed::Failed(why) => self.end_step(step, StepState::Failed, Some(why)),
            Deed::Awaited(ticket, why) => {
                row.memory.ticket = Some(ticket);
                row.reason = Some(why);
                row.wake_at = None;
            }
            Deed::PutOff(why) => {
                let again = Some(self.now + ASK_AGAIN);
                row.memory.due_at = again;
                row.wake_at = again;
                row.reason = Some(why);
            }
        }
    }

    /// What a deed was put off for may have happened, so it is asked for now.
    pub fn handle_deed_news(&mut self, step: usize) {
        self.steps[step].memory.due_at = None;
    }

    /// False once the step has been cancelled, or tried again under another ticket.
    pub fn awaits(&self, step: usize, ticket: i64) -> bool {
        self.steps[step].state == StepState::Running && self.steps[step].memory.ticket == Some(ticket)
    }

    pub(crate) fn advance_deed(&mut self, step: usize) -> Option<Need> {
        let is_paused = self.is_paused();
        let is_due = self.is_due(step);
        let row = &mut self.steps[step];
        if is_paused {
            row.wake_at = None;
            return None;
        }
        row.wake_at = row.memory.due_at.filter(|_| row.memory.ticket.is_none());
        (row.memory.ticket.is_none() && (is_due || row.memory.due_at.is_none())).then_some(Need::Deed { step })
    }
}
