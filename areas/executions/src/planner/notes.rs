//! Says in a preview what a step would not do, or not on all of its nodes.

use thenward_core::{Error, Result};
use thenward_fleet::NodeIndex;
use thenward_model::core::suggest::nearest;
use thenward_model::core::text::{count, some_of};
use thenward_model::executions::task::Task;
use thenward_model::executions::workflow::{Action, NOT_TRIED, Rollout, TaskCall};
use thenward_model::fleet::node::{Node, Presence};
use thenward_model::fleet::role_rules::RoleRules;
use thenward_model::fleet::selector::Selector;
use thenward_model::fleet::selector_text::SelectorText;
use thenward_store::{Db, NodeSet};

use crate::claims::{self, Doubt};

/// The most names in a selector that is offered in place of a claim.
const MAX_NAMES_OFFERED: usize = 10;

/// The distinct sets of tasks that a step's nodes offer, each with its number of nodes.
type TaskSets = [(Vec<Task>, u64)];

/// Gives a sentence for the nodes that cannot be reached, for each missing task, and for what a noop would not try.
pub(super) async fn for_rollout(db: &mut Db, rollout: &Rollout, nodes: &[&Node]) -> Result<Vec<String>> {
    let mut notes = Vec::from_iter(describe_unreachable(db, nodes).await?);
    notes.extend(rollout.describe_not_tried());
    let calls: Vec<_> = rollout.actions.iter().filter_map(Action::task_call).collect();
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

/// Names the nodes that only their own word would get the step's secret, and offers a selector that needs no claim.
pub(super) async fn for_secrets(
    db: &mut Db,
    index: &NodeIndex,
    rollout: &Rollout,
    selector: &Selector,
    nodes: &[&Node],
) -> Result<Vec<String>> {
    let names: Vec<_> = nodes.iter().map(|node| node.name.as_str()).collect();
    let mut of_role = Vec::new();
    let mut of_match = Vec::new();
    for (name, doubt) in claims::doubts(index, selector, &names).await? {
        match doubt {
            Doubt::ClaimedRole(_) => of_role.push(name),
            Doubt::ClaimedMatch | Doubt::NoMatch => of_match.push(name),
        }
    }
    let effect = if rollout.trust_claims { "and “trust_claims” sends it to" } else { "so it would fail on" };
    let describe = |names: &[&str], which: &str| {
        format!("This step uses a secret, {effect} {} {which}: {}", count(names.len(), "node"), some_of(names))
    };
    let mut notes = Vec::new();
    if !of_role.is_empty() {
        let named = describe(&of_role, "whose role is only claimed");
        notes.push(format!("{named}. Pin the role, or give it a rule over names"));
    }
    if !of_match.is_empty() {
        let named = describe(&of_match, "selected only by a claim");
        let by_name = SelectorText::one_of("name", &of_match[..of_match.len().min(MAX_NAMES_OFFERED)]);
        notes.push(format!("{named}. If you know them, select them by name, as in: {by_name}"));
    }
    if !notes.is_empty() || rollout.trust_claims {
        let roles = RoleRules::with_traits(db.roles().await?, db.traits().await?).map_err(Error::internal)?;
        let claims = selector.describe_claims(&roles);
        notes.extend(claims.map(|claims| format!("Its selector {}", claims.trim_end_matches('.'))));
    }
    Ok(notes)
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
