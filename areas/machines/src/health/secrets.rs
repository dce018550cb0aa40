//! Keeps what a check gives to a task's `sensitive` parameters from viewers, and from nodes that select themselves.

use serde_json::Value;
use thenward_core::Result;
use thenward_model::executions::checker;
use thenward_model::executions::workflow::{Check, HIDDEN, SensitiveInputs, Work, Workflow, as_text, literals_in};
use thenward_model::fleet::secret_names::SecretNames;
use thenward_model::machines::health::CheckDefinition;
use thenward_store::{CheckRow, Db};

/// The names and values that a probe gives to sensitive parameters.
fn sensitive_values<'a>(probe: &'a Check, known: &SensitiveInputs) -> Vec<(&'a String, &'a Value)> {
    let Check::Task(call) = probe else { return Vec::new() };
    let is_sensitive = |name: &String| known.get(&call.name).is_some_and(|names| names.contains(name));
    call.parameters.iter().filter(|(name, _)| is_sensitive(name)).collect()
}

/// Gives a check without its sensitive values. With `names`, the values whose names say so are hidden too.
pub(super) fn hidden(row: &CheckRow, known: &SensitiveInputs, names: Option<&SecretNames>) -> CheckRow {
    let mut shown = row.clone();
    let Some(given) = shown.definition.check.get_mut("with").and_then(Value::as_object_mut) else { return shown };
    let sensitive = sensitive_values(&row.probe, known);
    for (name, _) in &sensitive {
        given.insert((*name).clone(), HIDDEN.into());
    }
    if let Some(names) = names {
        names.hide_in(given);
    }
    let texts = sensitive.iter().flat_map(|(_, value)| literals_in(value)).map(as_text).collect();
    shown.source = row.source.as_ref().map(|source| checker::without_values(source, texts, names));
    shown
}

/// Whether a check sends a secret, and so may go only to nodes that more than their own claims select.
pub(super) async fn needs_proof(db: &mut Db, check: &CheckRow) -> Result<bool> {
    Ok(!check.definition.trust_claims
        && matches!(check.probe, Check::Task(_))
        && !sensitive_values(&check.probe, &db.sensitive_inputs().await?).is_empty())
}

/// Makes the rules for secrets hold in a workflow that heals a node, since it runs the check too.
pub(super) fn mark_healing(workflow: &mut Workflow, definition: &CheckDefinition, known: &SensitiveInputs) {
    workflow.mark_sensitive(known);
    for step in &mut workflow.steps {
        if let Work::Nodes(rollout) = &mut step.work {
            rollout.trust_claims = definition.trust_claims;
        }
    }
}
