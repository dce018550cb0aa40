//! Says in a preview what a step would not do, or not on all of its nodes.

use thenward_core::Result;
use thenward_fleet::NodeIndex;
use thenward_model::core::suggest::nearest;
use thenward_model::core::text::{count, some_of};
use thenward_model::executions::task::Task;
use thenward_model::executions::workflow::{Action, Check, NOT_TRIED, Rollout, TaskCall, Workflow};
use thenward_model::fleet::node::{Node, Presence};
use thenward_store::{Db, NodeSet};

use crate::templates::secrets_used;

/// The distinct sets of tasks that a step's nodes offer, each with its number of nodes.
type TaskSets = [(Vec<Task>, u64)];

/// Gives a sentence for the nodes that cannot be reached, for each missing task, and for what a noop would not try.
pub(super) async fn for_rollout(db: &mut Db, rollout: &Rollout, nodes: &[&Node]) -> Result<Vec<String>> {
    let mut notes = Vec::from_iter(describe_unreachable(db, nodes).await?);
    notes.extend(rollout.describe_not_tried());
    let calls: Vec<_> = rollout.actions.iter().filter_map(task_call).collect();
    if calls.is_empty() {
        return Ok(notes);
    }
    let task_sets = db.task_sets(&NodeSet::Only(nodes.iter().map(|node| node.id).collect())).await?;
    for call in calls {
        for note in [describe_missing(call, &task_sets), describe_without_noop(call, &task_sets)] {
            notes.extend(note.filter(|note| !notes.contains(note)));
        }
    }
    Ok(notes)
}

/// Names the nodes that would fail because the step uses a secret, and they have only claimed their role.
pub(super) async fn for_secrets(
    index: &NodeIndex,
    workflow: &Workflow,
    rollout: &Rollout,
    nodes: &[&Node],
) -> Result<Option<String>> {
    if secrets_used(workflow, rollout).is_empty() {
        return Ok(None);
    }
    let snapshot = index.snapshot(&[]).await?;
    let placement = |node: &Node| snapshot.named(&node.name).map(|row| &row.record.placement);
    let is_claimed = |node: &Node| placement(node).is_some_and(|placed| placed.is_claimed && placed.role.is_some());
    let names: Vec<_> = nodes.iter().filter(|node| is_claimed(node)).map(|node| node.name.as_str()).collect();
    Ok((!names.is_empty()).then(|| {
        format!(
            "This step uses a secret, so it would fail on {} whose role is only claimed: {}. \
             Pin the role, or give it a rule over names",
            count(names.len(), "node"),
            some_of(&names)
        )
    }))
}

/// The task that an action runs, itself or as its check.
fn task_call(action: &Action) -> Option<&TaskCall> {
    match (action, action.check()) {
        (Action::Task(call), _) | (_, Some(Check::Task(call))) => Some(call),
        _ => None,
    }
}

/// Counts the nodes that have listed their tasks, and lack this one. An earlier action may still install it.
fn describe_missing(call: &TaskCall, task_sets: &TaskSets) -> Option<String> {
    let lacking = task_sets.iter().filter(|(tasks, _)| tasks.iter().all(|task| task.name != call.name));
    let nodes: u64 = lacking.clone().map(|(_, nodes)| nodes).sum();
    let offered = lacking.flat_map(|(tasks, _)| tasks).map(|task| task.name.as_str());
    let advice = nearest(&call.name, offered).map(|name| format!(". Did you mean “{name}”?")).unwrap_or_default();
    (nodes > 0).then(|| format!("The task “{}” is missing on {}{advice}", call.name, count(nodes, "node")))
}

fn describe_without_noop(call: &TaskCall, task_sets: &TaskSets) -> Option<String> {
    let lacks_noop = |task: &Task| call.noop && task.name == call.name && !task.supports_noop;
    let nodes: u64 = task_sets.iter().filter(|(tasks, _)| tasks.iter().any(lacks_noop)).map(|(_, nodes)| nodes).sum();
    (nodes > 0)
        .then(|| format!("{NOT_TRIED}task {}, which does not support noop on {}", call.name, count(nodes, "node")))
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
