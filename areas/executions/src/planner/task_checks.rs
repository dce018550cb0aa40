//! Checks a step's tasks, and the values that it gives them, against what the step's nodes say of those tasks.

use std::collections::BTreeMap;

use thenward_core::Result;
use thenward_model::JsonObject;
use thenward_model::core::suggest::nearest;
use thenward_model::core::text::count;
use thenward_model::executions::task::Task;
use thenward_model::executions::workflow::{
    Action, ActionKind, CommandCall, NOT_TRIED, Rollout, TaskCall, Workflow, template,
};
use thenward_model::fleet::node::Node;
use thenward_store::{Db, NodeSet};
use thenward_wire::task_input;

use crate::targets::parameter_value;

/// The distinct sets of tasks that a step's nodes offer, each with its number of nodes.
type TaskSets = [(Vec<Task>, u64)];

#[derive(Default)]
pub(super) struct Findings {
    pub notes: Vec<String>,
    /// Why the workflow must not start.
    pub refusal: Option<String>,
}

/// `parameters` are those of the workflow that are known. A preview knows no secrets, and a start knows them all.
pub(super) async fn run(
    db: &mut Db,
    workflow: &Workflow,
    rollout: &Rollout,
    parameters: &JsonObject,
    nodes: &[&Node],
) -> Result<Findings> {
    let mut findings = Findings { refusal: rollout.actions.iter().find_map(describe_incomplete), notes: Vec::new() };
    let calls: Vec<_> = rollout.actions.iter().filter_map(Action::task_call).collect();
    if calls.is_empty() || findings.refusal.is_some() {
        return Ok(findings);
    }
    let task_sets = db.task_sets(&NodeSet::Only(nodes.iter().map(|node| node.id).collect())).await?;
    let mut notes = Vec::new();
    for call in calls {
        let having: Vec<_> = task_sets.iter().filter_map(|(tasks, nodes)| Some((find(tasks, call)?, *nodes))).collect();
        let missing = describe_missing(call, &task_sets);
        // A patch must not leave a node drained because a later task is misspelt.
        if having.is_empty() && workflow.has_action(ActionKind::Patch) && !workflow.has_action(ActionKind::Converge) {
            findings.refusal = findings.refusal.or(missing);
        } else {
            notes.extend(missing);
        }
        notes.extend(describe_without_noop(call, &having));
        notes.extend(having.first().and_then(|(task, _)| describe_unchecked(call, task)));
        for (faults, nodes) in faults_of(call, parameters, &having) {
            let is_everywhere = nodes == having.iter().map(|(_, nodes)| nodes).sum::<u64>();
            // A converge may bring another version of the task, so only the node can tell then.
            if is_everywhere && !workflow.has_action(ActionKind::Converge) {
                findings.refusal.get_or_insert(format!("The task {} cannot be run. {faults}", call.name));
            } else {
                notes.push(format!("The task {} would be refused on {}. {faults}", call.name, count(nodes, "node")));
            }
        }
    }
    for note in notes {
        if !findings.notes.contains(&note) {
            findings.notes.push(note);
        }
    }
    Ok(findings)
}

/// Says what a built-in workflow has not been given yet.
fn describe_incomplete(action: &Action) -> Option<String> {
    match action {
        Action::Command(call) => CommandCall::check_text(&call.text).err(),
        Action::Task(call) if call.name.is_empty() => Some("No task is chosen".into()),
        Action::Service { name, .. } if name.is_empty() => Some("Name a service, and choose what to do to it".into()),
        _ => None,
    }
}

fn find<'a>(tasks: &'a [Task], call: &TaskCall) -> Option<&'a Task> {
    tasks.iter().find(|task| task.name == call.name)
}

/// Maps what is wrong with a call's parameters to the number of nodes on which it is.
fn faults_of(call: &TaskCall, parameters: &JsonObject, having: &[(&Task, u64)]) -> BTreeMap<String, u64> {
    let mut given = call.parameters.clone();
    let mut unknown_yet = Vec::new();
    for (name, value) in call.parameters.keys().zip(given.values_mut()) {
        if template::fill_value(value, &mut |reference| parameter_value(parameters, reference)).is_err() {
            unknown_yet.push(name.as_str());
        }
    }
    let mut found = BTreeMap::new();
    for (task, nodes) in having {
        let faults = task_input::faults(task, &given, &unknown_yet);
        if !faults.is_empty() {
            *found.entry(faults.join(". ")).or_default() += nodes;
        }
    }
    found
}

/// Counts the nodes that have listed their tasks, and lack this one. An earlier action may still install it.
fn describe_missing(call: &TaskCall, task_sets: &TaskSets) -> Option<String> {
    let lacking = task_sets.iter().filter(|(tasks, _)| find(tasks, call).is_none());
    let nodes: u64 = lacking.clone().map(|(_, nodes)| nodes).sum();
    let offered = lacking.flat_map(|(tasks, _)| tasks).filter(|task| !task.private).map(|task| task.name.as_str());
    let advice = nearest(&call.name, offered).map(|name| format!(". Did you mean “{name}”?")).unwrap_or_default();
    (nodes > 0).then(|| format!("The task “{}” is missing on {}{advice}", call.name, count(nodes, "node")))
}

fn describe_without_noop(call: &TaskCall, having: &[(&Task, u64)]) -> Option<String> {
    let nodes: u64 = having.iter().filter(|(task, _)| call.noop && !task.supports_noop).map(|(_, nodes)| nodes).sum();
    (nodes > 0)
        .then(|| format!("{NOT_TRIED}task {}, which does not support noop on {}", call.name, count(nodes, "node")))
}

fn describe_unchecked(call: &TaskCall, task: &Task) -> Option<String> {
    let mut given = task.parameters.iter().filter(|(name, _)| call.parameters.contains_key(*name));
    let (name, _) = given.find(|(_, parameter)| task_input::type_of(parameter).has_unknown_part())?;
    Some(format!(
        "“{name}” of the task {} has a type that is not built into Puppet, so its value is not checked",
        call.name
    ))
}
