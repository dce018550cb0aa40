//! One node's way through a step's actions.

use std::time::Duration;

use thenward_model::core::event::{EventKind, NewEvent};
use thenward_model::core::text;
use thenward_model::executions::execution::{JobId, JobState, TurnState};
use thenward_model::executions::protocol::Ending;
use thenward_model::executions::workflow::Action;
use uuid::Uuid;

use crate::engine::Engine;
use crate::rows::{Job, Time, Turn};

/// How long past a deadline a node has to report, before its job's outcome counts as unknown.
pub const GRACE: Duration = Duration::from_secs(30);
const LONGEST_BACKOFF: Duration = Duration::from_secs(3600);

impl Engine {
    /// The turn may make its Puppet run. The wait does not count against its timeout.
    pub fn handle_slot(&mut self, mut turn: Turn) {
        let is_untouched = turn.action == 0 && turn.retries == 0 && turn.note.is_none();
        match turn.state {
            // The step has stopped starting nodes meanwhile, so this one gives up its hold and is swept with the rest.
            TurnState::Capped if is_untouched && self.sweep(turn.step, TurnState::Queued).is_some() => {
                self.put_turn(turn, TurnState::Queued, None)
            }
            TurnState::Capped => {
                turn.deadline = turn.deadline.map(|deadline| deadline + (self.now - turn.since));
                self.make_job(turn);
            }
            _ => {}
        }
    }

    /// The node says that the turn's job has started.
    pub fn handle_started(&mut self, mut turn: Turn) {
        let Some(job) = turn.job.as_mut().filter(|job| matches!(job.state, JobState::Queued | JobState::Unknown))
        else {
            return;
        };
        let overdue_at = job.finish_by + GRACE;
        if job.state == JobState::Unknown && (overdue_at <= self.now || turn.state != TurnState::Unknown) {
            return;
        }
        job.started_at.get_or_insert(self.now);
        self.move_job(&mut turn, JobState::Running, None);
        if turn.state == TurnState::Stopping {
            return self.put_turn(turn, TurnState::Stopping, None);
        }
        turn.wake_at = Some(overdue_at);
        self.put_turn(turn, TurnState::Running, None);
    }

    /// The node says how the turn's job ended.
    pub fn handle_finished(&mut self, mut turn: Turn, ending: Ending, reason: Option<String>) {
        let state = JobState::from(ending);
        if !turn.state.holds_node() || turn.job.as_ref().is_none_or(|job| job.state == state || job.state.has_ended()) {
            return;
        }
        self.move_job(&mut turn, state, reason.clone());
        let was_last = turn.action + 1 == self.rollout(turn.step).actions.len();
        match ending {
            Ending::Succeeded if was_last => self.put_turn(turn, TurnState::Succeeded, None),
            _ if turn.state == TurnState::Stopping => self.put_turn(turn, TurnState::Cancelled, reason),
            Ending::Succeeded => {
                turn.action += 1;
                self.begin_action(turn);
            }
            Ending::Failed | Ending::Cancelled => self.fail_try(turn, reason),
            Ending::Unknown => self.put_turn(turn, TurnState::Unknown, reason),
        }
    }

    /// The turn's `wake_at` has come.
    pub fn handle_wake(&mut self, turn: Turn) {
        match turn.state {
            _ if turn.wake_at.is_none_or(|at| at > self.now) => {}
            TurnState::Deferred => self.put_turn(turn, TurnState::Queued, None),
            TurnState::Retrying => self.begin_try(turn),
            _ => self.judge_silence(turn),
        }
    }

    fn judge_silence(&mut self, turn: Turn) {
        let Some(job) = &turn.job else { return };
        let (ending, reason) = match job.state {
            JobState::Queued if !job.offered => {
                let waited = (job.start_by - job.queued_at).to_std().unwrap_or_default();
                (
                    Ending::Failed,
                    format!("The node was offline for {}, so the job never started", text::duration(waited)),
                )
            }
            JobState::Queued if turn.state == TurnState::Running && self.now < job.start_by + GRACE => {
                let wake_at = Some(job.start_by + GRACE);
                return self.put_turn(Turn { wake_at, ..turn }, TurnState::Running, None);
            }
            JobState::Queued => (Ending::Unknown, "The job was sent, and the node has not answered".into()),
            _ => (Ending::Unknown, "The node has not said how the job ended".into()),
        };
        self.handle_finished(turn, ending, Some(reason));
    }

    pub(crate) fn cancel_turn(&mut self, mut turn: Turn) {
        let Some(job) = turn.job.as_mut().filter(|job| !job.state.has_ended()) else {
            return self.put_turn(turn, TurnState::Cancelled, None);
        };
        if !job.offered {
            self.move_job(&mut turn, JobState::Cancelled, None);
            return self.put_turn(turn, TurnState::Cancelled, None);
        }
        job.recalled = true;
        self.changes.jobs.push((turn.step, turn.node.id, job.clone()));
        if turn.state == TurnState::Unknown {
            // Cancelling is a person's answer too: they no longer wait for this node.
            let reason = turn.reason.take();
            return self.put_turn(turn, TurnState::Cancelled, reason);
        }
        turn.wake_at = Some(self.now + GRACE);
        self.put_turn(turn, TurnState::Stopping, None);
    }

    /// The one place where a turn changes state, so that the step's counters always agree.
    pub(crate) fn put_turn(&mut self, mut turn: Turn, state: TurnState, reason: Option<String>) {
        let tally = &mut self.steps[turn.step].tally;
        *tally.get_mut(turn.state) -= 1;
        *tally.get_mut(state) += 1;
        if !matches!(state, TurnState::Running | TurnState::Stopping | TurnState::Retrying | TurnState::Deferred) {
            turn.wake_at = None;
        }
        if state != turn.state {
            turn.since = self.now;
        }
        self.changes.turns.push(Turn { state, reason, ..turn });
    }

    /// Gives an ended turn another go, with new job ids and all of its retries.
    pub(crate) fn revive_turn(&mut self, turn: Turn, state: TurnState) {
        self.put_turn(Turn { attempt: turn.attempt + 1, retries: 0, ..turn }, state, None);
    }

    /// Each try has the step's whole timeout.
    pub(crate) fn begin_try(&mut self, mut turn: Turn) {
        turn.deadline = Some(self.now + self.rollout(turn.step).timeout);
        self.begin_action(turn);
    }

    fn fail_try(&mut self, mut turn: Turn, reason: Option<String>) {
        let rollout = self.rollout(turn.step);
        let reason = reason.unwrap_or_else(|| "It gave no reason".into());
        if turn.retries < rollout.retries {
            let pause = (rollout.backoff * 2_u32.pow(turn.retries.min(20))).min(LONGEST_BACKOFF.max(rollout.backoff));
            let reason =
                format!("Retry {} of {} after {}. {reason}", turn.retries + 1, rollout.retries, text::duration(pause));
            turn.retries += 1;
            turn.attempt += 1;
            turn.wake_at = Some(self.now + pause);
            return self.put_turn(turn, TurnState::Retrying, Some(reason));
        }
        self.steps[turn.step].memory.first_failure.get_or_insert_with(|| format!("{}: {reason}", turn.node.name));
        self.put_turn(turn, TurnState::Failed, Some(reason));
    }

    fn begin_action(&mut self, turn: Turn) {
        let rollout = self.rollout(turn.step);
        match &rollout.actions[turn.action] {
            action if turn.deadline.is_none_or(|deadline| deadline <= self.now) => {
                let reason = format!("The timeout of {} ran out before {action}", text::duration(rollout.timeout));
                self.fail_try(turn, Some(reason));
            }
            Action::Converge(_) if self.is_capped => self.put_turn(turn, TurnState::Capped, None),
            _ => self.make_job(turn),
        }
    }

    fn make_job(&mut self, mut turn: Turn) {
        let step = self.rollout(turn.step);
        let action = step.actions[turn.action].clone();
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
            start_by: finish_by.min(self.now + step.start_within),
            finish_by,
            started_at: None,
            finished_at: None,
        };
        turn.wake_at = Some(job.start_by);
        self.changes.jobs.push((turn.step, turn.node.id, job.clone()));
        turn.job = Some(job);
        self.put_turn(turn, TurnState::Running, None);
    }

    fn move_job(&mut self, turn: &mut Turn, state: JobState, reason: Option<String>) {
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
