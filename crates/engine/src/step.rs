//! When a step starts, which wave goes next, and how the step ends.

use thenward_model::event::Subject;
use thenward_model::execution::{StepState, TurnState};
use thenward_model::text::count;
use thenward_model::workflow::Step;

use crate::machine::{Machine, Need};
use crate::rows::{Target, Turn};

/// What happens to all of a step's turns in one state.
#[derive(Debug, Clone, Copy)]
enum Sweep {
    To(TurnState),
    Cancel,
    Retry,
}

/// The states that a sweep can apply to.
const SWEPT: [TurnState; 7] = [
    TurnState::Failed,
    TurnState::NotStarted,
    TurnState::Waiting,
    TurnState::Paused,
    TurnState::Queued,
    TurnState::Running,
    TurnState::Unknown,
];

impl Machine {
    /// Starts a step on the nodes that its selector matches, or fails it with why there are none.
    pub fn handle_nodes(&mut self, step: usize, nodes: Result<Vec<Target>, String>) {
        let Step { name, nodes: selector, allow_empty, batch, .. } = self.step(step).clone();
        self.steps[step].started_at = Some(self.now);
        let nodes = match nodes {
            Ok(nodes) if !nodes.is_empty() => nodes,
            Ok(_) => {
                let state = if allow_empty { StepState::Succeeded } else { StepState::Failed };
                return self.end_step(step, state, Some(format!("No node matches {selector}")));
            }
            Err(why) => return self.end_step(step, StepState::Failed, Some(why)),
        };
        let total = u32::try_from(nodes.len()).unwrap_or(u32::MAX);
        let size = batch.size(total);
        self.steps[step].state = StepState::Running;
        self.steps[step].tally.waiting = total;
        self.record(Subject::Step, "started", format!("“{name}” started on {}", count(total, "node")));
        let execution = self.execution.id;
        self.changes.turns.extend((0..).zip(nodes).map(|(position, node)| Turn {
            execution,
            step,
            node,
            wave: position / size,
            state: TurnState::Waiting,
            reason: None,
            action: 0,
            attempt: 1,
            deadline: None,
            wake_at: None,
            job: None,
        }));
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
                Sweep::Retry => {
                    turn.attempt += u32::from(turn.state == TurnState::Failed);
                    self.put_turn(turn, TurnState::Waiting, None);
                }
            }
        }
    }

    pub(crate) fn step(&self, step: usize) -> &Step {
        &self.execution.workflow.steps[step]
    }

    pub(crate) fn advance_step(&mut self, step: usize) -> Option<Need> {
        match self.steps[step].state {
            StepState::Waiting => self.advance_waiting(step),
            StepState::Running => self.advance_running(step),
            _ => None,
        }
    }

    fn advance_waiting(&mut self, step: usize) -> Option<Need> {
        let names = |wanted: fn(StepState) -> bool| -> Vec<String> {
            let earlier = self.step(step).after.iter().filter(|earlier| wanted(self.steps[**earlier].state));
            earlier.map(|earlier| format!("“{}”", self.step(*earlier).name)).collect()
        };
        let lost = names(|state| state.has_ended() && state != StepState::Succeeded);
        let awaited = names(|state| !state.has_ended());
        if self.is_cancelling() {
            self.end_step(step, StepState::Cancelled, Some("Not started: the execution was cancelled".into()));
        } else if !lost.is_empty() {
            self.end_step(step, StepState::Skipped, Some(format!("Not started: {} did not succeed", lost.join(", "))));
        } else if !awaited.is_empty() {
            self.steps[step].reason = Some(format!("Waits for {}", awaited.join(", ")));
        } else if self.is_paused() {
            self.steps[step].reason = Some("Waits for the execution to be resumed".into());
        } else {
            return Some(Need::Nodes { step });
        }
        None
    }

    fn advance_running(&mut self, step: usize) -> Option<Need> {
        let tally = self.steps[step].tally;
        if tally.failed == 0 && tally.not_started == 0 {
            self.steps[step].retrying = false;
        }
        if let Some(state) = SWEPT.into_iter().find(|state| tally.get(*state) > 0 && self.sweep(step, *state).is_some())
        {
            return Some(Need::Turns { step, state });
        }
        match (tally.under_way(), tally.waiting) {
            (0, 0) => self.conclude_step(step),
            (0, _) if !self.is_paused() => return Some(Need::NextWave { step }),
            _ => self.steps[step].reason = self.hindrance(step),
        }
        None
    }

    fn sweep(&self, step: usize, state: TurnState) -> Option<Sweep> {
        use TurnState::{Failed, NotStarted, Paused, Queued, Running, Unknown, Waiting};
        match state {
            Failed | NotStarted if self.steps[step].retrying => Some(Sweep::Retry),
            Waiting | Paused | Queued if self.is_cancelling() || self.is_lost(step) => Some(Sweep::To(NotStarted)),
            Running | Unknown if self.is_cancelling() => Some(Sweep::Cancel),
            Queued if self.is_paused() => Some(Sweep::To(Paused)),
            Paused if !self.is_paused() => Some(Sweep::To(Queued)),
            _ => None,
        }
    }

    /// Whether more nodes have failed than the step tolerates.
    fn is_lost(&self, step: usize) -> bool {
        self.steps[step].tally.failed > self.step(step).tolerate
    }

    /// Why a running step is not simply running.
    fn hindrance(&self, step: usize) -> Option<String> {
        let tally = self.steps[step].tally;
        if tally.unknown > 0 {
            Some(format!("The outcome on {} is unknown", count(tally.unknown, "node")))
        } else if tally.stopping > 0 {
            Some(format!("Stopping on {}", count(tally.stopping, "node")))
        } else if tally.queued > 0 {
            Some(format!("Waits for {} held by another step", count(tally.queued, "node")))
        } else if tally.running == 0 {
            Some("Waits for the execution to be resumed".into())
        } else {
            None
        }
    }

    fn conclude_step(&mut self, step: usize) {
        let row = &self.steps[step];
        let failures = row.first_failure.as_ref().map(|first| match row.tally.total() {
            1 => first.clone(),
            total => format!("{} of {total} nodes failed. {first}", row.tally.failed),
        });
        if self.is_lost(step) {
            self.end_step(step, StepState::Failed, failures);
        } else if row.tally.cancelled + row.tally.not_started > 0 {
            self.end_step(step, StepState::Cancelled, Some("The execution was cancelled".into()));
        } else {
            self.end_step(step, StepState::Succeeded, failures.map(|failures| format!("Tolerated: {failures}")));
        }
    }

    fn end_step(&mut self, step: usize, state: StepState, reason: Option<String>) {
        let because = reason.as_ref().map(|reason| format!(". {reason}")).unwrap_or_default();
        self.record(Subject::Step, state, format!("“{}” {state}{because}", self.step(step).name));
        let row = &mut self.steps[step];
        (row.state, row.reason, row.finished_at) = (state, reason, Some(self.now));
    }
}
