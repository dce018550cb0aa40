//! Sorts a step's nodes into waves. A preview and an execution use the same plan.

use std::collections::{BTreeMap, BTreeSet};

use thenward_model::core::text::count;
use thenward_model::executions::workflow::Rollout;
use thenward_model::fleet::value::SortKey;

use crate::rows::{Peers, Target};

/// A node that a step's selector matched.
#[derive(Debug, Clone, PartialEq)]
pub struct Candidate {
    pub node: Target,
    /// The node's value of the step's `per`. Each group is split into batches separately.
    pub group: String,
    /// The node's value of the step's `order`. A node that has none comes first.
    pub rank: Option<SortKey>,
}

/// A node's place in the plan of a step.
#[derive(Debug, Clone, PartialEq)]
pub struct Planned {
    pub node: Target,
    /// The node's value of the step's `per`.
    pub group: String,
    /// The wave that the node is in, counted from 0.
    pub wave: u32,
    /// Why the step leaves this node alone, if it does.
    pub skip: Option<String>,
}

/// Assigns each node to a wave. Each wave takes one batch from every group.
///
/// The result is sorted by wave, and within a wave by the step's `order` and then by name.
pub fn plan(rollout: &Rollout, mut candidates: Vec<Candidate>) -> Vec<Planned> {
    let descending = rollout.order.as_ref().is_some_and(|order| order.descending);
    candidates.sort_by(|left, right| {
        let ascending = left.rank.cmp(&right.rank);
        let by_rank = if descending { ascending.reverse() } else { ascending };
        by_rank.then_with(|| left.node.name.cmp(&right.node.name))
    });
    let sizes = group_sizes(candidates.iter().map(|candidate| &candidate.group));
    let mut waves: BTreeMap<_, _> =
        sizes.into_iter().map(|(group, size)| (group.clone(), rollout.waves(size))).collect();
    let place = |Candidate { node, group, .. }| Planned {
        wave: waves.get_mut(&group).and_then(Iterator::next).unwrap_or(0),
        node,
        group,
        skip: None,
    };
    let mut planned: Vec<_> = candidates.into_iter().map(place).collect();
    planned.sort_by_key(|planned| planned.wave);
    planned
}

/// Returns the nodes of `whole` that the plan leaves alone, in the groups that it has nodes in.
pub fn peers_of(planned: &[Planned], whole: Vec<Candidate>) -> Peers {
    let nodes: BTreeSet<_> = planned.iter().map(|planned| planned.node.id).collect();
    let groups: BTreeSet<_> = planned.iter().map(|planned| &planned.group).collect();
    let mut peers = Peers::new();
    for Candidate { node, group, .. } in whole {
        if groups.contains(&group) && !nodes.contains(&node.id) {
            peers.entry(group).or_default().push(node.id);
        }
    }
    peers
}

/// Explains why a step could never succeed on these nodes. It is `None` if the step could succeed.
pub fn why_infeasible(rollout: &Rollout, planned: &[Planned], peers: &Peers) -> Option<String> {
    let total = planned.len() as u32;
    if total == 0 {
        return (!rollout.allow_empty).then(|| describe_no_nodes(rollout));
    }
    if let Some(quorum) = rollout.quorum.as_ref().filter(|quorum| quorum.nodes.at_least(total) > total) {
        return Some(format!("A quorum of {} cannot be reached with {}", quorum.nodes, count(total, "node")));
    }
    let minimum = rollout.min_healthy?;
    let mut sizes = group_sizes(planned.iter().map(|planned| &planned.group));
    for (group, size) in &mut sizes {
        *size += peers.get(*group).map_or(0, Vec::len) as u32;
    }
    let (group, size) = sizes.into_iter().find(|(_, size)| minimum.at_least(*size) >= *size)?;
    let place = rollout.per.as_ref().map(|per| format!(" with {per} “{group}”")).unwrap_or_default();
    Some(format!("With min_healthy at {minimum}, none of the {}{place} may be taken down", count(size, "node")))
}

pub(crate) fn describe_no_nodes(rollout: &Rollout) -> String {
    match &rollout.among {
        Some(among) if among.only_failed => format!("None of its nodes failed in “{}”", among.step),
        Some(among) => format!("“{}” acted on none of this step's nodes", among.step),
        None => format!("No node matches {}", rollout.nodes),
    }
}

/// Counts how often each group's name occurs.
fn group_sizes<'a>(groups: impl Iterator<Item = &'a String>) -> BTreeMap<&'a String, u32> {
    let mut sizes = BTreeMap::new();
    for group in groups {
        *sizes.entry(group).or_default() += 1;
    }
    sizes
}
