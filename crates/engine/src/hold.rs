//! Lets queued turns take hold of their nodes, unless that would leave fewer healthy nodes than `min_healthy`.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use thenward_model::executions::execution::TurnState;
use thenward_model::fleet::node::NodeId;

use crate::engine::Engine;
use crate::rows::{Peers, Turn};

/// How long a deferred turn waits before it is queued again. It must poll, as health also changes outside its
/// execution.
const DEFERRED_RECHECK_DELAY: Duration = Duration::from_secs(1);

/// One of a step's nodes or [`Peers`], as it counts towards the step's `min_healthy`.
#[derive(Debug, Clone, PartialEq)]
pub struct Member {
    pub node: NodeId,
    /// The node's value of the step's `per`. The minimum applies to each group separately.
    pub group: String,
    /// Whether the node is online, its last run did not fail, and no execution holds it or left its actions unfinished.
    pub is_healthy: bool,
}

impl Engine {
    /// Gives a step its peers. This must come before [`Self::handle_nodes`].
    pub fn handle_peers(&mut self, step: usize, peers: Peers) {
        self.steps[step].memory.peers = peers;
    }

    /// The step's peers, which must be among the members that [`Self::handle_holds`] is given.
    pub fn peers(&self, step: usize) -> &Peers {
        &self.steps[step].memory.peers
    }

    /// Whether [`Self::handle_holds`] must be given the step's members.
    pub fn needs_member_health(&self, step: usize) -> bool {
        self.rollout(step).min_healthy.is_some()
    }

    /// Starts queued turns whose nodes no other turn holds. All of the turns must belong to one step.
    ///
    /// A turn is deferred instead if starting it would leave too few healthy nodes in its group.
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
            // The step may have stopped starting nodes since the turn was queued, for example because its window
            // closed. The next poll then moves the turn.
            if !turn.state.is_waiting_for_hold() || self.bulk_transition(turn.step, turn.state).is_some() {
                continue;
            }
            // Working on a node that is already unhealthy does not reduce the number of healthy ones.
            let group = groups.get_mut(turn.group.as_str()).filter(|_| healthy.contains(&turn.node.id));
            if let Some(((up, size), minimum)) = group.zip(self.rollout(turn.step).min_healthy) {
                let needed = minimum.at_least(*size);
                if *up <= needed {
                    turn.wake_at = Some(self.now + DEFERRED_RECHECK_DELAY);
                    let reason = format!("{up} of {size} nodes are healthy, and {needed} must stay healthy");
                    self.set_turn_state(turn, TurnState::Deferred, Some(reason));
                    continue;
                }
                *up -= 1;
            }
            self.begin_try(turn);
        }
    }
}
