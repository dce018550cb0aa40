//! Keeps what a check gives to a task's `sensitive` parameters from viewers, and from nodes that select themselves.

use thenward_core::Result;
use thenward_model::executions::checker;
use thenward_model::executions::workflow::{Check, SensitiveInputs, Work, Workflow};
use thenward_model::fleet::secret_names::SecretNames;
use thenward_model::machines::health::CheckDefinition;
use thenward_store::{CheckRow, Db};

use crate::task_values;

fn has_sensitive_value(probe: &Check, known: &SensitiveInputs) -> bool {
    let Check::Task(call) = probe else { return false };
    known.get(&call.name).is_some_and(|names| call.parameters.keys().any(|name| names.contains(name)))
}

/// Gives a check without its sensitive values. With `names`, the values whose names say so are hidden too.
pub(super) fn hidden(row: &CheckRow, known: &SensitiveInputs, names: Option<&SecretNames>) -> CheckRow {
    let mut shown = row.clone();
    let texts = task_values::hide(&mut shown.definition.check, known, names);
    shown.source = row.source.as_ref().map(|source| checker::without_values(source, texts, names));
    shown
}

/// Whether a check sends a secret, and so may go only to nodes that more than their own claims select.
pub(super) async fn needs_proof(db: &mut Db, check: &CheckRow) -> Result<bool> {
    Ok(!check.definition.trust_claims
        && matches!(check.probe, Check::Task(_))
        && has_sensitive_value(&check.probe, &db.sensitive_inputs().await?))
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
