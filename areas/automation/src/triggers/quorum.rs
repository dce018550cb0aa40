//! Counts the nodes that a trigger's quorum needs.

use std::collections::BTreeSet;

use thenward_core::Result;
use thenward_fleet::NodeIndex;
use thenward_model::core::event::EventKind;
use thenward_model::executions::workflow::Trigger;
use thenward_model::fleet::selector::Selector;

/// A trigger's quorum, worked out for the nodes that its selector matches now.
pub(super) struct Quorum {
    pub needed: u32,
    /// How many nodes count with no further event, because the trigger waits for nodes to join and they have.
    pub already_joined: u32,
    /// The other nodes, each of which counts once it has had an event.
    awaited: BTreeSet<String>,
}

impl Quorum {
    /// Gives `None` for a trigger that has no quorum.
    pub async fn of(index: &NodeIndex, trigger: &Trigger) -> Result<Option<Self>> {
        let (Some((share, _)), Some(nodes)) = (trigger.quorum, &trigger.nodes) else { return Ok(None) };
        let selector = Selector::parse(nodes)?;
        // A node joins only once, so waiting for another such event from it would be in vain.
        let waits_for_joins = trigger.events == [EventKind::NodeJoined.as_str()];
        let mut already_joined = 0;
        let mut awaited = BTreeSet::new();
        let snapshot = index.snapshot_with(&selector.needs()).await?;
        for row in snapshot.matching(&selector) {
            if waits_for_joins && row.record.joined_at.is_some() {
                already_joined += 1;
            } else {
                awaited.insert(row.node.name.clone());
            }
        }
        let needed = share.at_least(already_joined + awaited.len() as u32);
        Ok(Some(Self { needed, already_joined, awaited }))
    }

    /// How many nodes count towards the quorum, given the distinct nodes that have had events.
    pub fn count_arrived<'a>(&self, with_events: impl Iterator<Item = &'a String>) -> u32 {
        self.already_joined + with_events.filter(|node| self.awaited.contains(*node)).count() as u32
    }
}
