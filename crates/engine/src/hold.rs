//! Taking a node, unless that would leave too few healthy ones.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use thenward_model::executions::execution::TurnState;
use thenward_model::fleet::node::NodeId;

use crate::engine::Engine;
use crate::rows::Turn;

/// Health changes outside this execution too, so a deferred turn asks again.
const RECONSIDER: Duration = Duration::from_secs(1);

/// One of a step's nodes.
#[derive(Debug, Clone, PartialEq)]
pub struct Member {
    pub node: NodeId,
    pub group: String,
    /// Online, with a good last run, and neither held nor left in mid-sequence by any execution.
    pub is_healthy: bool,
}

impl Engine {
    /// Whether `handle_holds` must be given the step's members.
    pub fn needs_member_health(&self, step: usize) -> bool {
        self.rollout(step).min_healthy.is_some()
    }

    /// The nodes of these turns, which are all of one step, are free to be held.
    pub fn handle_holds(&mut self, turns: Vec<Turn>, members: &[Member]) {
        let healthy: BTreeSet<_> =
            members.iter().filter(|member| member.is_healthy).map(|member| member.node).collect();
        let mut groups = BTreeMap::<&str, (u32, u32)>::new();
        for member in members {
            let (up, size) = groups.entry(&member.group).or_default();
            *up += u32::from(member.is_healthy);
            *size += 1;
        }
        for mut turn in turns {
            // The window may have closed since it was queued, and the next poll sweeps it.
            if !turn.state.is_in_line() || self.sweep(turn.step, turn.state).is_some() {
                continue;
            }
            // A node that is down already can be worked on at no cost.
            let group = groups.get_mut(turn.group.as_str()).filter(|_| healthy.contains(&turn.node.id));
            if let Some(((up, size), minimum)) = group.zip(self.rollout(turn.step).min_healthy) {
                let needed = minimum.at_least(*size);
                if *up <= needed {
                    turn.wake_at = Some(self.now + RECONSIDER);
                    self.put_turn(
                        turn,
                        TurnState::Deferred,
                        Some(format!("{up} of {size} are healthy, and {needed} must stay so")),
                    );
                    continue;
                }
                *up -= 1;
            }
            self.begin_try(turn);
        }
    }
}
