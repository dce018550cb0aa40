//! Takes one node through a step's actions: its jobs, retries, timeouts and cancellation.

use std::time::Duration;

use thenward_model::core::event::{EventKind, NewEvent};
use thenward_model::core::text;
use thenward_model::executions::execution::{JobId, JobState, TurnState};
use thenward_model::executions::protocol::{JobEnding, NOT_TRIED_PREFIX};
use thenward_model::executions::workflow::{Action, ActionKind};
use uuid::Uuid;

use crate::engine::Engine;
use crate::rows::{Job, Time, Turn};
use crate::soak::Soak;

/// How long past a deadline a node has to report, before its job's outcome counts as unknown.
pub const JOB_REPORT_GRACE: Duration = Duration::from_secs(30);
/// The pause before a retry doubles each time up to this length, unless the step's own `backoff` is longer.
const LONGEST_BACKOFF: Duration = Duration::from_secs(3600);

impl Engine {
    /// Gives a turn a slot under the cap on Puppet runs. The time that it waited does not count against its timeout.
    pub fn handle_slot(&mut self, mut turn: Turn) {
        let is_untouched = turn.is_capped_untouched() && turn.note.is_none();
        match turn.state {
            // The step has stopped starting nodes, and nothing has been done on this one yet. So the turn releases its
            // node, and the next poll treats it like the other queued turns.
            TurnState::Capped if is_untouched && self.bulk_transition(turn.step, TurnState::Queued).is_some() => {
                self.set_turn_state(turn, TurnState::Queued, None)
            }
            TurnState::Capped => {
                turn.deadline = turn.deadline.map(|deadline| deadline + (self.now - turn.since));
                self.make_job(turn);
            }
            _ => {}
        }
    }

    /// Reports that the node has started the turn's job.
    pub fn handle_started(&mut self, mut turn: Turn) {
        let Some(job) = &mut turn.job else { return };
        if !matches!(job.state, JobState::Queued | JobState::Unknown) {
            return;
        }
        let overdue_at = job.finish_by + JOB_REPORT_GRACE;
        // An unknown job counts as running again only if it is not overdue, and its turn still waits for it.
        if job.state == JobState::Unknown && (overdue_at <= self.now || turn.state != TurnState::Unknown) {
            return;
        }
        job.started_at.get_or_insert(self.now);
        self.set_job_state(&mut turn, JobState::Running, None);
        if turn.state == TurnState::Stopping {
            return self.set_turn_state(turn, TurnState::Stopping, None);
        }
        turn.wake_at = Some(overdue_at);
        let reason = turn.job.as_ref().filter(|job| job.awaits_own_run() && job.action.kind() == ActionKind::Converge);
        let reason = reason.map(|_| "Waits for the node’s own next run".into());
        self.set_turn_state(turn, TurnState::Running, reason);
    }

    /// Reports how the turn's job ended, and moves on to the next action, a retry or the end of the turn.
    pub fn handle_finished(&mut self, mut turn: Turn, ending: JobEnding, reason: Option<String>) {
        let state = JobState::from(ending);
        if !turn.state.holds_node() || turn.job.as_ref().is_none_or(|job| job.state == state || job.state.has_ended()) {
            return;
        }
        self.set_job_state(&mut turn, state, reason.clone());
        if ending == JobEnding::Succeeded && reason.as_ref().is_some_and(|why| why.starts_with(NOT_TRIED_PREFIX)) {
            *self.steps[turn.step].memory.passed_over.entry(turn.action).or_default() += 1;
        }
        let was_last = turn.action + 1 == self.rollout(turn.step).actions.len();
        match ending {
            JobEnding::Succeeded if was_last => {
                self.steps[turn.step].memory.soak = self.rollout(turn.step).soak.map(|_| Soak::Owed);
                self.set_turn_state(turn, TurnState::Succeeded, None)
            }
            _ if turn.state == TurnState::Stopping => self.set_turn_state(turn, TurnState::Cancelled, reason),
            JobEnding::Succeeded => {
                turn.action += 1;
                self.begin_action(turn);
            }
            JobEnding::Failed | JobEnding::Cancelled => self.fail_try(turn, reason),
            JobEnding::Unknown => self.set_turn_state(turn, TurnState::Unknown, reason),
        }
    }

    /// Acts on a turn whose `wake_at` has come. A call that is early does nothing.
    pub fn handle_wake(&mut self, turn: Turn) {
        if turn.wake_at.is_none_or(|at| at > self.now) {
            return;
        }
        match turn.state {
            TurnState::Deferred | TurnState::Blocked => self.set_turn_state(turn, TurnState::Queued, None),
            TurnState::Retrying => self.begin_try(turn),
            _ => self.check_overdue_job(turn),
        }
    }

    /// Deals with a job that has not been reported in time. It fails if it was never sent, and else becomes unknown.
    fn check_overdue_job(&mut self, turn: Turn) {
        let Some(job) = &turn.job else { return };
        let (ending, reason) = match job.state {
            JobState::Running if job.awaits_own_run() => {
                let timeout = text::duration(self.rollout(turn.step).timeout);
                (
                    JobEnding::Failed,
                    format!("The node has no agent, and reported no enforcing run of its own within {timeout}"),
                )
            }
            JobState::Queued if !job.offered => {
                let waited = (job.start_by - job.queued_at).to_std().unwrap_or_default();
                let waited = text::duration(waited);
                (JobEnding::Failed, format!("The node was offline for {waited}, so the job never started"))
            }
            // The node may have started the job at the last moment, so it gets the grace period to say so.
            JobState::Queued if turn.state == TurnState::Running && self.now < job.start_by + JOB_REPORT_GRACE => {
                let wake_at = Some(job.start_by + JOB_REPORT_GRACE);
                return self.set_turn_state(Turn { wake_at, ..turn }, TurnState::Running, None);
            }
            JobState::Queued => (JobEnding::Unknown, "The job was sent, and the node has not answered".into()),
            _ => (JobEnding::Unknown, "The node has not reported how the job ended".into()),
        };
        self.handle_finished(turn, ending, Some(reason));
    }

    /// Cancels a turn. If its node may be running a job, the turn is `Stopping` until the node reports.
    pub(crate) fn cancel_turn(&mut self, mut turn: Turn) {
        let Some(job) = turn.job.as_mut().filter(|job| !job.state.has_ended()) else {
            return self.set_turn_state(turn, TurnState::Cancelled, None);
        };
        if !job.offered {
            self.set_job_state(&mut turn, JobState::Cancelled, None);
            return self.set_turn_state(turn, TurnState::Cancelled, None);
        }
        job.recalled = true;
        self.changes.jobs.push((turn.step, turn.node.id, job.clone()));
        if turn.state == TurnState::Unknown {
            // By cancelling, a person has decided not to wait for the unknown outcome any longer.
            let reason = turn.reason.take();
            return self.set_turn_state(turn, TurnState::Cancelled, reason);
        }
        turn.wake_at = Some(self.now + JOB_REPORT_GRACE);
        self.set_turn_state(turn, TurnState::Stopping, None);
    }

    /// Moves a turn to `state`. This is the only place that does so, which keeps the step's counters right.
    pub(crate) fn set_turn_state(&mut self, mut turn: Turn, state: TurnState, reason: Option<String>) {
        let tally = &mut self.steps[turn.step].tally;
        *tally.get_mut(turn.state) -= 1;
        *tally.get_mut(state) += 1;
        let is_held_back = matches!(state, TurnState::Retrying | TurnState::Deferred | TurnState::Blocked);
        if !is_held_back && !matches!(state, TurnState::Running | TurnState::Stopping) {
            turn.wake_at = None;
        }
        if state != turn.state {
            turn.since = self.now;
        }
        self.changes.turns.push(Turn { state, reason, ..turn });
    }

    /// Runs an ended turn again, with new job ids and all of its retries.
    pub(crate) fn rerun_turn(&mut self, mut turn: Turn, state: TurnState) {
        // A clean-up step may have removed the pin, and the later actions would then succeed on the old code.
        if self.rollout(turn.step).pinned_environment().is_some() {
            turn.action = 0;
        }
        self.set_turn_state(Turn { attempt: turn.attempt + 1, retries: 0, ..turn }, state, None);
    }

    /// Begins a first try or a retry at the turn's current action. Each try has the step's whole timeout.
    pub(crate) fn begin_try(&mut self, mut turn: Turn) {
        turn.deadline = Some(self.now + self.rollout(turn.step).timeout);
        self.begin_action(turn);
    }

    /// Schedules a retry after a failure, or fails the turn if it has no retry left.
    fn fail_try(&mut self, mut turn: Turn, reason: Option<String>) {
        let rollout = self.rollout(turn.step);
        let reason = reason.unwrap_or_else(|| "The job gave no reason".into());
        if turn.retries < rollout.retries {
            let doubled = rollout.backoff * 2_u32.pow(turn.retries.min(20));
            let pause = doubled.min(LONGEST_BACKOFF.max(rollout.backoff));
            let reason =
                format!("Retry {} of {} after {}. {reason}", turn.retries + 1, rollout.retries, text::duration(pause));
            turn.retries += 1;
            turn.attempt += 1;
            turn.wake_at = Some(self.now + pause);
            return self.set_turn_state(turn, TurnState::Retrying, Some(reason));
        }
        self.fail_turn(turn, reason);
    }

    pub(crate) fn fail_turn(&mut self, turn: Turn, reason: String) {
        self.steps[turn.step].memory.first_failure.get_or_insert_with(|| format!("{}: {reason}", turn.node.name));
        self.set_turn_state(turn, TurnState::Failed, Some(reason));
    }

    /// Makes the job for the turn's current action, unless the timeout has run out or the turn must wait for a slot.
    fn begin_action(&mut self, turn: Turn) {
        let rollout = self.rollout(turn.step);
        match &rollout.actions[turn.action] {
            action if turn.deadline.is_none_or(|deadline| deadline <= self.now) => {
                let reason = format!("The timeout of {} ran out before {action}", text::duration(rollout.timeout));
                self.fail_try(turn, Some(reason));
            }
            Action::Converge(_) if self.is_capped => self.set_turn_state(turn, TurnState::Capped, None),
            _ => self.make_job(turn),
        }
    }

    /// Makes the job for the turn's current action. Its id is derived, so that making it again gives the same id.
    fn make_job(&mut self, mut turn: Turn) {
        let rollout = self.rollout(turn.step);
        let action = rollout.actions[turn.action].clone();
        let finish_by: Time = turn.deadline.unwrap_or(self.now);
        let key = format!("{}/{}/{}/{}", turn.step, turn.node.id, turn.action, turn.attempt);
        let job = Job {
            id: JobId(Uuid::new_v5(&self.execution.uuid, key.as_bytes())),
            action,
            attempt: turn.attempt,
            state: JobState::Queued,
            reason: None,
            offered: false,
            recalled: false,
            queued_at: self.now,
            start_by: finish_by.min(self.now + rollout.start_within),
            finish_by,
            started_at: None,
            finished_at: None,
        };
        turn.wake_at = Some(job.start_by);
        self.changes.jobs.push((turn.step, turn.node.id, job.clone()));
        turn.job = Some(job);
        self.set_turn_state(turn, TurnState::Running, None);
    }

    /// Moves the turn's job to `state`, and adds the event for that.
    fn set_job_state(&mut self, turn: &mut Turn, state: JobState, reason: Option<String>) {
        let Some(job) = &mut turn.job else { return };
        let kind = match state {
            JobState::Queued | JobState::Running => EventKind::JobStarted,
            JobState::Succeeded => EventKind::JobSucceeded,
            JobState::Failed => EventKind::JobFailed,
            JobState::Cancelled => EventKind::JobCancelled,
            JobState::Unknown => EventKind::JobUnknown,
        };
        let because = reason.as_ref().map(|reason| format!(". {reason}")).unwrap_or_default();
        let event = NewEvent::new(kind, format!("{} on {}: {}{because}", job.action, turn.node.name, kind.verb()));
        self.changes.events.push(event.on_node(&turn.node.name).in_execution(turn.execution));
        job.state = state;
        job.reason = reason;
        job.finished_at = state.has_ended().then_some(self.now);
        self.changes.jobs.push((turn.step, turn.node.id, job.clone()));
    }
}
