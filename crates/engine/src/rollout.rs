//! Runs a step that acts on nodes: starts its waves, checks its quorum, and decides whether it has failed.

use chrono::{DurationRound, TimeDelta};
use thenward_model::core::event::{EventKind, NewEvent};
use thenward_model::core::text::count;
use thenward_model::executions::execution::{StepState, TurnState};
use thenward_model::executions::workflow::{AtDeadline, NOT_TRIED, Rollout};

use crate::engine::{Engine, Need};
use crate::plan::{Planned, describe_no_nodes, why_infeasible};
use crate::rows::{Rerun, Time, Turn};
use crate::soak::Soak;

/// A change that applies to all of a step's turns that are in one state.
#[derive(Debug, Clone, Copy)]
pub(crate) enum BulkTransition {
    /// The turns move to this state.
    To(TurnState),
    /// The turns are cancelled, and their open jobs are stopped.
    Cancel,
    /// The turns have ended, and go back to waiting because the execution was resumed.
    Rerun(Rerun),
}

/// The states that a turn can be run again from.
const RERUN_STATES: [TurnState; 3] = [TurnState::Failed, TurnState::Succeeded, TurnState::Skipped];

/// The states that a [`BulkTransition`] can apply to, in the order in which they are handled.
///
/// The [`RERUN_STATES`] come first, because rerunning their turns decides whether the step can still succeed.
const BULK_TRANSITION_STATES: [TurnState; 14] = {
    use TurnState::*;
    [
        Failed, Succeeded, Skipped, NotStarted, Waiting, Paused, Queued, Deferred, Blocked, Requeued, Capped, Retrying,
        Running, Unknown,
    ]
};

impl Engine {
    /// Answers [`Need::Nodes`] and starts the step. If the nodes could not be selected, the step fails with that
    /// reason.
    pub fn handle_nodes(&mut self, step: usize, planned: Result<Vec<Planned>, String>) {
        self.steps[step].started_at = Some(self.now);
        let rollout = self.rollout(step);
        let planned = match planned {
            Ok(planned) => planned,
            Err(why) => return self.end_step(step, StepState::Failed, Some(why)),
        };
        if let Some(why) = why_infeasible(rollout, &planned, self.peers(step)) {
            return self.end_step(step, StepState::Failed, Some(why));
        }
        // A step that takes an earlier one's nodes gains those that are new when it runs again.
        let known_nodes = self.steps[step].tally.total();
        if planned.is_empty() && known_nodes == 0 {
            return self.end_step(step, StepState::Succeeded, Some(describe_no_nodes(rollout)));
        }
        let deadline = rollout.quorum.as_ref().and_then(|quorum| quorum.deadline);
        let nodes = count(known_nodes as usize + planned.len(), "node");
        self.mark_step_running(step, &format!("started on {nodes}"), deadline);
        for (position, planned) in (known_nodes..).zip(planned) {
            let turn = Turn::new(self.execution.id, step, position, planned, self.now);
            *self.steps[step].tally.get_mut(turn.state) += 1;
            if let Some(why) = &turn.reason {
                let message = format!("{} in “{}”: Skipped. {why}", turn.node.name, self.step(step).name);
                let event = NewEvent::new(EventKind::NodeSkipped, message);
                self.changes.events.push(event.on_node(&turn.node.name).in_execution(turn.execution));
            }
            self.changes.turns.push(turn);
        }
    }

    /// Answers [`Need::NextWave`], and queues each of the wave's turns for its node.
    pub fn handle_wave(&mut self, turns: Vec<Turn>) {
        for turn in turns {
            self.set_turn_state(turn, TurnState::Queued, None);
        }
    }

    /// Answers [`Need::Turns`], and applies the transition that is due. All turns must share one step and one state.
    pub fn handle_turns(&mut self, turns: Vec<Turn>) {
        // The transition is chosen once, because applying it changes the counters that it depends on.
        let Some(first) = turns.first() else { return };
        let Some(transition) = self.bulk_transition(first.step, first.state) else { return };
        for mut turn in turns {
            match transition {
                BulkTransition::To(state) => self.set_turn_state(turn, state, None),
                BulkTransition::Cancel => self.cancel_turn(turn),
                BulkTransition::Rerun(rerun) => {
                    if rerun == Rerun::Everything {
                        turn.action = 0;
                    }
                    self.rerun_turn(turn, TurnState::Waiting);
                }
            }
        }
    }

    /// The definition of a step that acts on nodes. It panics for any other kind of step.
    pub(crate) fn rollout(&self, step: usize) -> &Rollout {
        self.step(step).rollout().expect("only a step that acts on nodes has turns")
    }

    /// Advances a running step that acts on nodes, and returns what it needs next.
    pub(crate) fn advance_rollout(&mut self, step: usize) -> Option<Need> {
        let tally = self.steps[step].tally;
        if self.steps[step].memory.rerun.is_some()
            && !RERUN_STATES.iter().any(|state| self.needs_bulk_transition(step, *state))
        {
            self.steps[step].memory.rerun = None;
        }
        if self.steps[step].memory.rerun.is_none() {
            self.check_quorum(step);
        }
        if let Some(state) = BULK_TRANSITION_STATES.into_iter().find(|state| self.needs_bulk_transition(step, *state)) {
            return Some(Need::Turns { step, state });
        }
        let is_ending = self.cannot_succeed(step) || self.is_cancelling_step(step);
        if is_ending && let Some(soak) = &mut self.steps[step].memory.soak {
            // If a person skips the failed nodes, the others must still soak for the whole time.
            *soak = Soak::Owed;
        }
        match (tally.under_way(), tally.waiting) {
            (0, _) if self.steps[step].memory.soak.is_some() && !is_ending => return self.advance_soak(step),
            (0, 0) => self.end_rollout(step),
            (0, _) if !self.is_halted(step) => return Some(Need::NextWave { step }),
            _ => {
                self.steps[step].wake_at = self.next_rollout_wake(step);
                self.steps[step].reason = self.step_wait_reason(step);
            }
        }
        None
    }

    /// When a step that is waiting must be polled again: at its quorum's deadline, or to check its window.
    fn next_rollout_wake(&self, step: usize) -> Option<Time> {
        // A window opens and closes on the minute, so checking each minute avoids arithmetic with time zones.
        let minute = TimeDelta::minutes(1);
        let has_window = self.rollout(step).window.is_some();
        let next_minute = if has_window { (self.now + minute).duration_trunc(minute).ok() } else { None };
        [next_minute, self.steps[step].memory.due_at].into_iter().flatten().min()
    }

    fn needs_bulk_transition(&self, step: usize, state: TurnState) -> bool {
        self.steps[step].tally.get(state) > 0 && self.bulk_transition(step, state).is_some()
    }

    /// What must happen now to the step's turns that are in `state`. It is `None` if they stay as they are.
    pub(crate) fn bulk_transition(&self, step: usize, state: TurnState) -> Option<BulkTransition> {
        use TurnState::*;
        let is_cancelling_step = self.is_cancelling_step(step);
        let rerun = self.steps[step].memory.rerun;
        match state {
            Failed => rerun.map(BulkTransition::Rerun),
            Succeeded | Skipped => rerun.filter(|rerun| *rerun == Rerun::Everything).map(BulkTransition::Rerun),
            NotStarted if !is_cancelling_step && !self.cannot_succeed(step) => Some(BulkTransition::To(Waiting)),
            Waiting | Paused | Queued | Deferred | Blocked if is_cancelling_step || self.cannot_succeed(step) => {
                Some(BulkTransition::To(NotStarted))
            }
            Requeued | Capped | Retrying | Running | Unknown if is_cancelling_step => Some(BulkTransition::Cancel),
            Queued | Deferred if self.is_halted(step) => Some(BulkTransition::To(Paused)),
            Paused if !self.is_halted(step) => Some(BulkTransition::To(Queued)),
            _ => None,
        }
    }

    /// Whether the step may start no further node for now, because the execution is paused or the window is closed.
    fn is_halted(&self, step: usize) -> bool {
        self.is_paused() || self.rollout(step).window.as_ref().is_some_and(|window| !window.is_open(self.now))
    }

    /// The number of nodes that count towards the step's quorum, and how many of them must succeed.
    ///
    /// Skipped nodes do not count. It is `None` if the step has no quorum.
    fn quorum(&self, step: usize) -> Option<(u32, u32)> {
        let quorum = self.rollout(step).quorum.as_ref()?;
        let tally = self.steps[step].tally;
        let counted = tally.total() - tally.skipped;
        Some((counted, quorum.nodes.at_least(counted).min(counted)))
    }

    /// Whether the step has missed its quorum's deadline, or has more failed nodes than it tolerates.
    ///
    /// A step with a quorum tolerates the failure of as many nodes as the quorum can do without.
    fn cannot_succeed(&self, step: usize) -> bool {
        let row = &self.steps[step];
        let tolerated = match self.quorum(step) {
            Some((counted, needed)) => counted - needed,
            None => self.rollout(step).tolerate.at_most(row.tally.total()),
        };
        row.memory.certain_failure.is_some() || row.tally.failed > tolerated
    }

    /// Lets the step's dependants start once its quorum is reached. At the deadline, applies the step's `at_deadline`.
    fn check_quorum(&mut self, step: usize) {
        let tally = self.steps[step].tally;
        let is_undecided =
            self.steps[step].released_at.is_none() && !self.cannot_succeed(step) && !self.is_cancelling_step(step);
        let is_due = self.is_due(step);
        let has_unfinished_nodes = tally.under_way() + tally.waiting + tally.not_started > 0;
        if is_undecided
            && has_unfinished_nodes
            && let Some((counted, needed)) = self.quorum(step)
        {
            let continues_at_deadline =
                self.rollout(step).quorum.as_ref().is_some_and(|quorum| quorum.at_deadline == AtDeadline::Continue);
            let progress = format!("{} of {} succeeded", tally.succeeded, count(counted, "node"));
            if tally.succeeded >= needed || (is_due && continues_at_deadline) {
                self.steps[step].released_at = Some(self.now);
                let message = format!("“{}” lets its dependants start: {progress}", self.step(step).name);
                self.add_event(EventKind::StepReleased, message);
            } else if is_due {
                let reason = format!("By the deadline {progress}, but the quorum is {needed}");
                self.steps[step].memory.certain_failure = Some(reason);
            }
        }
        if is_due {
            self.steps[step].memory.due_at = None;
        }
    }

    /// What a running step is waiting for, in words for the user. It is `None` if the step is simply running.
    fn step_wait_reason(&self, step: usize) -> Option<String> {
        let tally = self.steps[step].tally;
        let nodes = |number: u32| count(number, "node");
        let window = self.rollout(step).window.as_ref();
        let closed_window = window.filter(|window| !window.is_open(self.now) && tally.paused + tally.waiting > 0);
        let reason = if tally.unknown > 0 {
            format!("The outcome on {} is unknown", nodes(tally.unknown))
        } else if tally.stopping > 0 {
            format!("Stopping on {}", nodes(tally.stopping))
        } else if let Some(window) = closed_window {
            format!("Waits for its window, {window}")
        } else if let Some(blackout) = self.steps[step].memory.last_blackout.as_ref().filter(|_| tally.blocked > 0) {
            format!("Waits on {} for {blackout}", nodes(tally.blocked))
        } else if tally.queued + tally.requeued > 0 {
            format!("Waits for {} held by another step", nodes(tally.queued + tally.requeued))
        } else if tally.capped > 0 {
            format!("Waits for a slot under the limit on concurrent Puppet runs, on {}", nodes(tally.capped))
        } else if tally.deferred > 0 {
            format!("Holds back {} to keep enough nodes healthy", nodes(tally.deferred))
        } else if tally.retrying > 0 {
            format!("Waits to try again on {}", nodes(tally.retrying))
        } else if tally.running == 0 {
            "Waits for the execution to be resumed".into()
        } else if self.steps[step].released_at.is_some() {
            format!("Dependants did not wait for {}", nodes(tally.running + tally.waiting))
        } else {
            return None;
        };
        Some(reason)
    }

    /// Ends a step that has no turn left to run, as failed, cancelled or succeeded.
    fn end_rollout(&mut self, step: usize) {
        let row = &self.steps[step];
        let first = row.memory.first_failure.as_deref().unwrap_or_default();
        let failures = (row.tally.failed > 0).then(|| match row.tally.total() {
            1 => first.to_owned(),
            total => format!("{} of {total} nodes failed. {first}", row.tally.failed).trim_end().to_owned(),
        });
        if self.cannot_succeed(step) {
            self.end_step(step, StepState::Failed, row.memory.certain_failure.clone().or(failures));
        } else if row.tally.cancelled + row.tally.not_started > 0 {
            self.end_step(step, StepState::Cancelled, Some("The execution was cancelled".into()));
        } else {
            let tolerated = failures.map(|failures| format!("Tolerated: {failures}"));
            let remarks: Vec<_> = tolerated.into_iter().chain(self.describe_not_tried(step)).collect();
            self.end_step(step, StepState::Succeeded, (!remarks.is_empty()).then(|| remarks.join(". ")));
        }
    }

    /// Says what a noop did not try in a step: the actions that nodes passed over, and those that have no noop.
    fn describe_not_tried(&self, step: usize) -> Option<String> {
        let rollout = self.rollout(step);
        let passed_over = self.steps[step].memory.passed_over.iter().filter_map(|(action, nodes)| {
            let action = rollout.actions.get(*action)?.to_string();
            Some(format!("{} on {}", action.trim_end_matches(" (noop)"), count(*nodes, "node")))
        });
        let actions: Vec<_> = passed_over.chain(rollout.not_tried.iter().cloned()).collect();
        (!actions.is_empty()).then(|| format!("{NOT_TRIED}{}", actions.join(", ")))
    }
}
