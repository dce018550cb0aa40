//! Watches a step's nodes after each wave. A node that turns unwell in that time fails, as if its action had.

use chrono::TimeDelta;
use serde::{Deserialize, Serialize};
use thenward_model::core::event::{EventKind, NewEvent};
use thenward_model::core::text;
use thenward_model::executions::execution::TurnState;

use crate::engine::{Engine, Need};
use crate::rows::{Time, Turn};

const CHECK_INTERVAL: TimeDelta = TimeDelta::seconds(5);

/// How far a step has come with the soak of its latest wave.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Soak {
    /// A node has succeeded since the last soak.
    Owed,
    Watching {
        ends_at: Time,
        check_at: Time,
    },
}

impl Engine {
    /// Answers [`Need::UnwellNodes`]. Each turn comes with what is wrong with its node.
    pub fn handle_unwell_nodes(&mut self, step: usize, unwell: Vec<(Turn, String)>) {
        let Some(Soak::Watching { ends_at, .. }) = self.steps[step].memory.soak else { return };
        for (turn, symptom) in unwell.into_iter().filter(|(turn, _)| turn.state == TurnState::Succeeded) {
            let reason = format!("The node did not stay healthy during the soak. {symptom}");
            let message = format!("{} in “{}”: {reason}", turn.node.name, self.step(step).name);
            let event = NewEvent::new(EventKind::NodeUnwell, message).on_node(&turn.node.name);
            self.changes.events.push(event.in_execution(turn.execution));
            self.fail_turn(Turn { action: 0, ..turn }, reason);
        }
        let check_at = ends_at.min(self.now + CHECK_INTERVAL);
        self.steps[step].memory.soak = (self.now < ends_at).then_some(Soak::Watching { ends_at, check_at });
    }

    /// Starts or continues the soak of a step that has no node under way, and returns what it needs next.
    pub(crate) fn advance_soak(&mut self, step: usize) -> Option<Need> {
        let length = self.rollout(step).soak.unwrap_or_default();
        let (ends_at, check_at) = match self.steps[step].memory.soak {
            Some(Soak::Watching { ends_at, check_at }) => (ends_at, check_at),
            Some(Soak::Owed) | None => (self.now + length, self.now),
        };
        // The clock may have been set back since the soak began.
        let ends_at = ends_at.min(self.now + length);
        let check_at = check_at.min(self.now + CHECK_INTERVAL);
        let row = &mut self.steps[step];
        row.memory.soak = Some(Soak::Watching { ends_at, check_at });
        row.wake_at = Some(check_at);
        let left = text::duration((ends_at - self.now).to_std().unwrap_or_default());
        row.reason =
            Some(format!("Soaks for another {left}, and watches {}", text::count(row.tally.succeeded, "node")));
        (check_at <= self.now).then_some(Need::UnwellNodes { step })
    }
}
