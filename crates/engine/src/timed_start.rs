//! An execution that begins at a later time. Until then, only the approvals that come first run.

use chrono::TimeDelta;
use thenward_model::core::event::EventKind;
use thenward_model::core::text::utc_minute;
use thenward_model::executions::execution::{ExecutionId, StepState};

use crate::engine::Engine;
use crate::rows::Time;

/// An execution that could not begin within this time after its own is paused, since its hour may be over.
pub const LATEST_START: TimeDelta = TimeDelta::hours(1);
/// How often a start asks again whether the other execution of its workflow has ended.
const OVERLAP_RECHECK_INTERVAL: TimeDelta = TimeDelta::seconds(5);

impl Engine {
    /// Answers [`Need::Overlap`](crate::Need::Overlap). With no `other` execution to wait for, this one begins.
    pub fn handle_overlap(&mut self, other: Option<ExecutionId>) {
        self.overlapping = other;
        if other.is_none() {
            self.execution.is_scheduled = false;
            self.add_event(EventKind::ExecutionStarted, format!("{} started", self.execution.workflow.name));
        }
    }

    /// The time at which the execution is to begin, unless it has begun.
    pub(crate) fn scheduled_time(&self) -> Option<Time> {
        self.execution.starts_at.filter(|_| self.execution.is_scheduled)
    }

    /// Whether the execution may begin now, provided that no other one of its workflow is in the way.
    pub(crate) fn is_start_due(&self) -> bool {
        let is_settled = |state| matches!(state, StepState::Waiting | StepState::Succeeded | StepState::Skipped);
        self.scheduled_time().is_some_and(|at| at <= self.now)
            && self.steps.iter().all(|row| is_settled(row.state))
            && self.overlapping.is_none()
            && !self.is_paused()
            && !self.is_cancelling()
    }

    pub(crate) fn has_missed_start(&self) -> bool {
        self.scheduled_time().is_some_and(|at| at + LATEST_START < self.now) && !self.is_cancelling()
    }

    /// Holds back a step that has nothing else to wait for, or skips it if an approval was refused.
    pub(crate) fn wait_for_start(&mut self, step: usize, at: Time) {
        if self.steps.iter().any(|row| row.state == StepState::Failed) {
            return self.end_step(step, StepState::Skipped, Some("Not started: the execution was not approved".into()));
        }
        let recheck_at = self.overlapping.map(|_| self.now + OVERLAP_RECHECK_INTERVAL);
        self.steps[step].wake_at = if at > self.now { Some(at) } else { recheck_at };
        self.steps[step].reason = self.start_wait_reason();
    }

    pub(crate) fn start_wait_reason(&self) -> Option<String> {
        let at = utc_minute(self.scheduled_time()?);
        Some(match self.overlapping {
            _ if self.has_missed_start() => {
                format!("The execution could not begin within an hour of {at}. Resume it to begin now")
            }
            Some(other) => format!("Waits for execution #{other} to end"),
            None => format!("Begins at {at}"),
        })
    }
}
