//! Says in a preview what a step would not do, or not on all of its nodes.

use thenward_core::Result;
use thenward_model::core::text::{count, some_of};
use thenward_model::executions::workflow::{Action, NOT_TRIED, Rollout};
use thenward_model::fleet::node::{Node, Presence};
use thenward_store::{Db, NodeSet};

/// Gives a sentence for the nodes that cannot be reached, and one for each thing that a noop would not try.
pub(super) async fn for_rollout(db: &mut Db, rollout: &Rollout, nodes: &[&Node]) -> Result<Vec<String>> {
    let mut notes = Vec::from_iter(describe_unreachable(db, nodes).await?);
    notes.extend(rollout.describe_not_tried());
    let noop_tasks: Vec<_> = rollout
        .actions
        .iter()
        .filter_map(|action| if let Action::Task(call) = action { call.noop.then_some(&call.name) } else { None })
        .collect();
    if noop_tasks.is_empty() {
        return Ok(notes);
    }
    let task_sets = db.task_sets(&NodeSet::Only(nodes.iter().map(|node| node.id).collect())).await?;
    for name in noop_tasks {
        let without_noop =
            task_sets.iter().filter(|(tasks, _)| tasks.iter().any(|task| task.name == *name && !task.supports_noop));
        let passed_over: u64 = without_noop.map(|(_, nodes)| nodes).sum();
        if passed_over > 0 {
            notes
                .push(format!("{NOT_TRIED}task {name}, which does not support noop on {}", count(passed_over, "node")));
        }
    }
    Ok(notes)
}

async fn describe_unreachable(db: &mut Db, nodes: &[&Node]) -> Result<Option<String>> {
    let mut names: Vec<_> =
        nodes.iter().filter(|node| node.presence == Presence::Unknown).map(|node| node.name.as_str()).collect();
    if !names.is_empty() {
        let hosts = db.host_names().await?;
        names.retain(|name| !hosts.contains(*name));
    }
    Ok((!names.is_empty()).then(|| {
        let subject = count(names.len(), "node");
        format!("{subject} with no agent and no SSH host would fail at once: {}", some_of(&names))
    }))
}
