//! Describes the changes to a person.

use serde_json::Value;
use thenward_model::core::apply::{Operation, PlannedChange};
use thenward_model::core::audit::Change;
use thenward_model::core::text::count;
use thenward_model::fleet::role::RoleChange;
use thenward_model::machines::source;

use super::Id;

const MAX_MOVES_SHOWN: usize = 20;

pub(super) fn describe_change(Id { kind, name }: Id, change: &Change) -> PlannedChange {
    let operation = match (&change.before, &change.after) {
        (Value::Null, _) => Operation::Create,
        (_, Value::Null) => Operation::Delete,
        _ => Operation::Update,
    };
    let diff = thenward_executions::diff(&as_text(&change.before), &as_text(&change.after));
    PlannedChange { kind, name, operation, diff }
}

/// Gives a sentence for each of the first nodes that move, and one that counts the nodes which get other classes.
pub(super) fn effects_on_nodes(change: &RoleChange) -> Vec<String> {
    let moves = change.moves.items.iter().take(MAX_MOVES_SHOWN);
    let mut effects: Vec<_> = moves.map(|it| format!("{} {}", it.node, it.describe())).collect();
    if change.moves.total > MAX_MOVES_SHOWN as u64 {
        effects.push(format!("In all, {} nodes change role", change.moves.total));
    }
    if change.reclassified > 0 {
        effects.push(format!("The classification of {} changes", count(change.reclassified, "node")));
    }
    effects
}

fn as_text(definition: &Value) -> String {
    match definition {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => source::write(other),
    }
}
