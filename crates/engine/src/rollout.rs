//! A running step that acts on nodes: its waves, its quorum, and when it is lost.

use chrono::{DurationRound, TimeDelta};
use thenward_model::core::event::{EventKind, NewEvent};
use thenward_model::core::text::count;
use thenward_model::executions::execution::{StepState, TurnState};
use thenward_model::executions::workflow::{AtDeadline, Rollout};

use crate::engine::{Engine, Need};
use crate::plan::{Planned, why_infeasible};
use crate::rows::{Revival, Turn};

/// What happens to all of a step's turns in one state.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Sweep {
    To(TurnState),
    Cancel,
    Revive(Revival),
}

/// The states that a sweep can apply to. Revivals come first, since they decide whether the step is lost.
const SWEPT: [TurnState; 13] = {
    use TurnState::*;
    [
        Failed, Succeeded, Skipped, NotStarted, Waiting, Paused, Queued, Deferred, Requeued, Capped, Retrying, Running,
        Unknown,
    ]
};

impl Engine {
    /// Starts a step on its nodes, or fails it with why they cannot be had.
    pub fn handle_nodes(&mut self, step: usize, planned: Result<Vec<Planned>, String>) {
        self.steps[step].started_at = Some(self.now);
        let rollout = self.rollout(step);
        let planned = match planned.and_then(|planned| why_infeasible(rollout, &planned).map_or(Ok(planned), Err)) {
            Err(why) => return self.end_step(step, StepState::Failed, Some(why)),
            Ok(none) if none.is_empty() => {
                return self.end_step(step, StepState::Succeeded, Some(format!("No node matches {}", rollout.nodes)));
            }
            Ok(planned) => planned,
        };
        let deadline = rollout.quorum.as_ref().and_then(|quorum| quorum.deadline);
        self.run_step(step, &format!("started on {}", count(planned.len(), "node")), deadline);
        for (position, planned) in (0..).zip(planned) {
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

    pub fn handle_wave(&mut self, turns: Vec<Turn>) {
        for turn in turns {
            self.put_turn(turn, TurnState::Queued, None);
        }
    }

    pub fn handle_turns(&mut self, turns: Vec<Turn>) {
        // Decided once, since the sweep itself changes the counters that call for it.
        let Some(sweep) = turns.first().and_then(|turn| self.sweep(turn.step, turn.state)) else { return };
        for mut turn in turns {
            match sweep {
                Sweep::To(state) => self.put_turn(turn, state, None),
                Sweep::Cancel => self.cancel_turn(turn),
                Sweep::Revive(revival) => {
                    if revival == Revival::Everything {
                        turn.action = 0;
                    }
                    self.revive_turn(turn, TurnState::Waiting);
                }
            }
        }
    }

    pub(crate) fn rollout(&self, step: usize) -> &Rollout {
        self.step(step).rollout().expect("only a step that acts on nodes has turns")
    }

    pub(crate) fn advance_rollout(&mut self, step: usize) -> Option<Need> {
        let tally = self.steps[step].tally;
        if self.steps[step].memory.revival.is_some() && !SWEPT[..3].iter().any(|state| self.needs_sweep(step, *state)) {
            self.steps[step].memory.revival = None;
        }
        if self.steps[step].memory.revival.is_none() {
            self.weigh_quorum(step);
        }
        if let Some(state) = SWEPT.into_iter().find(|state| self.needs_sweep(step, *state)) {
            return Some(Need::Turns { step, state });
        }
        match (tally.under_way(), tally.waiting) {
            (0, 0) => self.conclude(step),
            (0, _) if !self.is_halted(step) => return Some(Need::NextWave { step }),
            _ => {
                // A window opens and closes on the minute, so looking each minute needs no arithmetic of time zones.
                let minute = TimeDelta::minutes(1);
                let next_minute =
                    self.rollout(step).window.as_ref().and_then(|_| (self.now + minute).duration_trunc(minute).ok());
                self.steps[step].wake_at = next_minute.into_iter().chain(self.steps[step].memory.due_at).min();
                self.steps[step].reason = self.hindrance(step);
            }
        }
        None
    }

    fn needs_sweep(&self, step: usize, state: TurnState) -> bool {
        self.steps[step].tally.get(state) > 0 && self.sweep(step, state).is_some()
    }

    pub(crate) fn sweep(&self, step: usize, state: TurnState) -> Option<Sweep> {
        use TurnState::*;
        let is_called_off = self.is_called_off(step);
        let revival = self.steps[step].memory.revival;
        match state {
            Failed => revival.map(Sweep::Revive),
            Succeeded | Skipped => revival.filter(|revival| *revival == Revival::Everything).map(Sweep::Revive),
            NotStarted if !is_called_off && !self.is_lost(step) => Some(Sweep::To(Waiting)),
            Waiting | Paused | Queued | Deferred if is_called_off || self.is_lost(step) => Some(Sweep::To(NotStarted)),
            Requeued | Capped | Retrying | Running | Unknown if is_called_off => Some(Sweep::Cancel),
            Queued | Deferred if self.is_halted(step) => Some(Sweep::To(Paused)),
            Paused if !self.is_halted(step) => Some(Sweep::To(Queued)),
            _ => None,
        }
    }

    /// Whether no further node may start just now.
    fn is_halted(&self, step: usize) -> bool {
        self.is_paused() || self.rollout(step).window.as_ref().is_some_and(|window| !window.is_open(self.now))
    }

    /// How many nodes count, and how many of them make the quorum.
    fn quorum(&self, step: usize) -> Option<(u32, u32)> {
        let tally = self.steps[step].tally;
        let counted = tally.total() - tally.skipped;
        Some((counted, self.rollout(step).quorum.as_ref()?.nodes.at_least(counted).min(counted)))
    }

    /// Whether the step can no longer succeed. A quorum tolerates the nodes that it can do without.
    fn is_lost(&self, step: usize) -> bool {
        let row = &self.steps[step];
        let tolerate = self.rollout(step).tolerate;
        let spare = self.quorum(step).map_or(tolerate.at_most(row.tally.total()), |(counted, needed)| counted - needed);
        row.memory.doom.is_some() || row.tally.failed > spare
    }

    fn weigh_quorum(&mut self, step: usize) {
        let tally = self.steps[step].tally;
        let is_undecided = self.steps[step].released_at.is_none() && !self.is_lost(step) && !self.is_called_off(step);
        let is_due = self.is_due(step);
        if let Some((counted, needed)) =
            self.quorum(step).filter(|_| is_undecided && tally.under_way() + tally.waiting + tally.not_started > 0)
        {
            let goes_on =
                self.rollout(step).quorum.as_ref().is_some_and(|quorum| quorum.at_deadline == AtDeadline::Continue);
            let standing = format!("{} of {} succeeded", tally.succeeded, count(counted, "node"));
            if tally.succeeded >= needed || (is_due && goes_on) {
                self.steps[step].released_at = Some(self.now);
                self.record(
                    EventKind::StepReleased,
                    format!("“{}” lets its dependants start: {standing}", self.step(step).name),
                );
            } else if is_due {
                self.steps[step].memory.doom = Some(format!("By the deadline {standing}, and the quorum is {needed}"));
            }
        }
        if is_due {
            self.steps[step].memory.due_at = None;
        }
    }

    /// Why a running step is not simply running.
    fn hindrance(&self, step: usize) -> Option<String> {
        let tally = self.steps[step].tally;
        let nodes = |number: u32| count(number, "node");
        let closed = self
            .rollout(step)
            .window
            .as_ref()
            .filter(|window| !window.is_open(self.now) && tally.paused + tally.waiting > 0);
        Some(match closed {
            _ if tally.unknown > 0 => format!("The outcome on {} is unknown", nodes(tally.unknown)),
            _ if tally.stopping > 0 => format!("Stopping on {}", nodes(tally.stopping)),
            Some(window) => format!("Waits for its window, {window}"),
            _ if tally.queued + tally.requeued > 0 => {
                format!("Waits for {} held by another step", nodes(tally.queued + tally.requeued))
            }
            _ if tally.capped > 0 => {
                format!("Waits for a slot under the cap on Puppet runs, on {}", nodes(tally.capped))
            }
            _ if tally.deferred > 0 => format!("Holds back {} to keep enough healthy", nodes(tally.deferred)),
            _ if tally.retrying > 0 => format!("Waits to try again on {}", nodes(tally.retrying)),
            _ if tally.running == 0 => "Waits for the execution to be resumed".into(),
            _ if self.steps[step].released_at.is_some() => {
                format!("Dependants did not wait for {}", nodes(tally.running + tally.waiting))
            }
            _ => return None,
        })
    }

    fn conclude(&mut self, step: usize) {
        let row = &self.steps[step];
        let first = row.memory.first_failure.as_deref().unwrap_or_default();
        let failures = (row.tally.failed > 0).then(|| match row.tally.total() {
            1 => first.to_owned(),
            total => format!("{} of {total} nodes failed. {first}", row.tally.failed).trim_end().to_owned(),
        });
        if self.is_lost(step) {
            self.end_step(step, StepState::Failed, row.memory.doom.clone().or(failures));
        } else if row.tally.cancelled + row.tally.not_started > 0 {
            self.end_step(step, StepState::Cancelled, Some("The execution was cancelled".into()));
        } else {
            self.end_step(step, StepState::Succeeded, failures.map(|failures| format!("Tolerated: {failures}")));
        }
    }
}
