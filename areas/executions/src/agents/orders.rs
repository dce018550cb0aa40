//! Turns a stored job into an order. Templates are filled only now, so that no secret is stored with a job.

use chrono::{DateTime, Utc};
use thenward_core::{Error, Result};
use thenward_engine::{ExecutionRow, Job, Target};
use thenward_model::JsonObject;
use thenward_model::executions::protocol::{MAX_MESSAGE_BYTES, Order};
use thenward_model::executions::workflow::{as_text, template};
use thenward_store::{Db, TurnId};

use super::AgentContext;
use crate::templates::{TemplateContext, references_of, secrets_used};

/// Half of a message is left for the rest of the order.
const MAX_ACTION_BYTES: usize = MAX_MESSAGE_BYTES / 2;

/// The order for a job. If the job must not run, the order's action is the reason, and the node reports a failure.
pub(super) async fn make_order(context: &AgentContext, job: Job, place: TurnId, node: &str) -> Result<Order> {
    let mut db = context.core.read();
    let (inputs, started_by) = db.execution_inputs(place.execution).await?;
    let parameters: JsonObject = context.core.unseal_json(&inputs.sealed)?;
    let wanted = references_of(&job.action);
    let mut action = Ok(job.action);
    let mut secrets = Vec::new();

    // Most jobs have no templates, and then the workflow need not be read.
    if !wanted.is_empty() || !parameters.is_empty() {
        let execution = db.execution_row(place.execution).await?;
        let execution = execution.ok_or_else(|| Error::no_such("execution", place.execution))?;
        secrets = secrets_of_step(&execution, place.step, &parameters);
        let templates = TemplateContext {
            execution: &execution,
            parameters,
            is_noop: inputs.mode.noop,
            node: Some(Target { id: place.node, name: node.to_owned() }),
            index: Some(&context.index),
        };
        let values = templates.values(&mut db, wanted).await?;
        action = action.and_then(|mut action| {
            template::fill_action(&mut action, &mut |reference, _| values[reference].clone())?;
            Ok(action)
        });
    }
    if !secrets.is_empty()
        && let Some(why) = why_untrusted(&mut db, node).await?
    {
        secrets.clear();
        action = Err(why);
    }
    if serde_json::to_vec(&action).is_ok_and(|json| json.len() > MAX_ACTION_BYTES) {
        action = Err(format!("With its templates filled, the action is larger than {} MiB", MAX_ACTION_BYTES >> 20));
    }

    let time_until = |deadline: DateTime<Utc>| (deadline - context.core.now()).to_std().unwrap_or_default();
    Ok(Order {
        job: job.id,
        action,
        secrets,
        execution: inputs.root,
        started_by,
        start_within: time_until(job.start_by),
        finish_within: time_until(job.finish_by),
    })
}

/// The secrets that the node must hide in its output, and the only ones that it is sent.
///
/// They are those of all the step's actions, since a later action may print what an earlier one wrote.
fn secrets_of_step(execution: &ExecutionRow, step: usize, parameters: &JsonObject) -> Vec<String> {
    let rollout = execution.workflow.steps.get(step).and_then(|step| step.rollout());
    let used = rollout.map(|rollout| secrets_used(&execution.workflow, rollout)).unwrap_or_default();
    parameters.iter().filter(|(name, _)| used.contains(name)).map(|(_, value)| as_text(value)).collect()
}

/// Why a node may be sent no secret, if it may not: a node that chose its own role could choose one that gets secrets.
async fn why_untrusted(db: &mut Db, node: &str) -> Result<Option<String>> {
    let placement = db.node_named(node).await?.map(|row| row.record.placement);
    let claimed_role = placement.filter(|placement| placement.is_claimed).and_then(|placement| placement.role);
    Ok(claimed_role.map(|role| {
        format!(
            "This step uses a secret, and nothing but the node's own word gives it the role {role}. \
             Pin it, or give the role a rule over names"
        )
    }))
}
