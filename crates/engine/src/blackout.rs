//! Keeps a step from starting on a node that is in a blackout. A node that is under way finishes its actions.

use chrono::TimeDelta;
use thenward_model::core::event::EventKind;
use thenward_model::executions::blackout::NamedBlackout;
use thenward_model::executions::execution::TurnState;

use crate::engine::Engine;
use crate::rows::Turn;

/// How often a blocked turn is queued again, since its node may have left the blackout's selector.
const RECHECK_INTERVAL: TimeDelta = TimeDelta::hours(1);

impl Engine {
    /// Whether the turn is about to make its first change to its node, which a blackout forbids.
    ///
    /// The driver must give such a turn to [`Self::handle_blackout`] if its node is in one, and no hold or slot.
    pub fn would_start_change(&self, turn: &Turn) -> bool {
        let is_starting = turn.state.is_waiting_for_hold() || turn.is_capped_untouched();
        is_starting && self.rollout(turn.step).changes_nodes()
    }

    /// Blocks turns until an active blackout on their nodes has ended.
    pub fn handle_blackout(&mut self, turns: Vec<Turn>, blackout: &NamedBlackout) {
        let description = blackout.describe(self.now);
        let recheck_at = self.now + RECHECK_INTERVAL;
        let wake_at = blackout.blackout.end_after(self.now).map_or(recheck_at, |end| end.min(recheck_at));
        for turn in turns {
            self.note_blackout(turn.step, &blackout.name, &description);
            let reason = Some(format!("Waits for {description}"));
            self.set_turn_state(Turn { wake_at: Some(wake_at), ..turn }, TurnState::Blocked, reason);
        }
    }

    /// Remembers what a step waits for, and adds an event unless the last one for that blackout said the same.
    fn note_blackout(&mut self, step: usize, name: &str, description: &str) {
        let memory = &mut self.steps[step].memory;
        memory.last_blackout = Some(description.to_owned());
        if memory.blackouts.insert(name.to_owned(), description.to_owned()).as_deref() != Some(description) {
            self.add_event(EventKind::StepBlocked, format!("“{}” waits for {description}", self.step(step).name));
        }
    }
}
