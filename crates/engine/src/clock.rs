//! Corrects the timers that were set while the clock ran ahead.

use thenward_model::core::clock::is_ahead;
use thenward_model::executions::workflow::Work;

use crate::engine::Engine;
use crate::rows::Turn;
use crate::server_step::NEED_RETRY_DELAY;

impl Engine {
    /// Brings each step's timer back to at most its whole length from now.
    pub fn handle_clock_set_back(&mut self) {
        let workflow = self.execution.workflow.clone();
        for (row, step) in self.steps.iter_mut().zip(&workflow.steps) {
            let length = match &step.work {
                Work::Wait(length) => Some(*length),
                Work::Approval(prompt) => prompt.timeout,
                Work::Nodes(rollout) => rollout.quorum.as_ref().and_then(|quorum| quorum.deadline),
                _ => None,
            };
            let latest = length.map_or(self.now + NEED_RETRY_DELAY, |length| self.now + length);
            row.memory.due_at = row.memory.due_at.map(|at| at.min(latest));
            row.wake_at = row.wake_at.map(|at| at.min(latest));
        }
    }

    /// Moves a turn's timers back, if it entered its state while the clock ran ahead.
    pub fn handle_turn_ahead(&mut self, mut turn: Turn) {
        if !is_ahead(turn.since, self.now) {
            return;
        }
        let lead = turn.since - self.now;
        turn.since = self.now;
        turn.wake_at = turn.wake_at.map(|at| at - lead);
        turn.deadline = turn.deadline.map(|at| at - lead);
        if let Some(job) = turn.job.as_mut().filter(|job| is_ahead(job.queued_at, self.now)) {
            job.queued_at -= lead;
            job.start_by -= lead;
            job.finish_by -= lead;
            self.changes.jobs.push((turn.step, turn.node.id, job.clone()));
        }
        self.changes.turns.push(turn);
    }
}
