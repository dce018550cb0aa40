//! Turns a stored job into an order. Templates are filled only now, so that no secret is stored with a job.

use std::collections::BTreeSet;

use chrono::{DateTime, TimeDelta, Utc};
use serde_json::Value;
use thenward_core::{Error, Result};
use thenward_engine::{Job, Target};
use thenward_model::JsonObject;
use thenward_model::executions::protocol::{MAX_MESSAGE_BYTES, Order};
use thenward_model::executions::workflow::{MIN_SECRET_LENGTH, Rollout, Workflow, as_text, literals_in, template};
use thenward_store::{Db, TurnId};

use super::AgentContext;
use crate::blackouts::active;
use crate::claims;
use crate::targets::fill_selector;
use crate::templates::{TemplateContext, references_of};

/// Half of a message is left for the rest of the order.
const MAX_ACTION_BYTES: usize = MAX_MESSAGE_BYTES / 2;
/// A job that is sent within this time needs no second look at the blackouts.
const PROMPT_DELIVERY: TimeDelta = TimeDelta::seconds(10);

/// The order for a job. If the job must not run, the order's action is the reason, and the node reports a failure.
pub(super) async fn make_order(context: &AgentContext, job: Job, place: TurnId, node: &str) -> Result<Order> {
    let mut db = context.core.read();
    let (inputs, started_by) = db.execution_inputs(place.execution).await?;
    let parameters: JsonObject = context.core.unseal_json(&inputs.sealed)?;
    let execution = db.execution_row(place.execution).await?;
    let execution = execution.ok_or_else(|| Error::no_such("execution", place.execution))?;
    let workflow = &execution.workflow;
    let rollout = workflow.steps.get(place.step).and_then(|step| step.rollout());
    let mut secrets = Vec::new();
    let mut refusal = None;
    if rollout.is_some_and(Rollout::changes_nodes) {
        refusal = why_too_late(&mut db, &job, place, context.core.now()).await?;
    }
    if let Some(rollout) = rollout.filter(|rollout| refusal.is_none() && workflow.sends_secret(rollout)) {
        refusal = why_untrusted(context, workflow, rollout, &parameters, node).await?;
        if refusal.is_none() {
            secrets = secrets_of_step(workflow, rollout, &parameters);
        }
    }

    let templates = TemplateContext {
        core: &context.core,
        execution: &execution,
        parameters,
        is_noop: inputs.mode.noop,
        node: Some(Target { id: place.node, name: node.to_owned() }),
        index: Some(&context.index),
    };
    let mut action = match refusal {
        Some(why) => Err(why),
        None => {
            let outputs =
                templates.values(&mut db, rollout.map(Rollout::sensitive_outputs).unwrap_or_default()).await?;
            let texts = outputs.values().flatten().flat_map(scalars_in).map(as_text);
            secrets.extend(texts.filter(|text| text.len() >= MIN_SECRET_LENGTH));
            let mut action = job.action;
            let values = templates.values(&mut db, references_of(&action)).await?;
            template::fill_action(&mut action, &mut |reference, _| values[reference].clone()).map(|()| action)
        }
    };
    if serde_json::to_vec(&action).is_ok_and(|json| json.len() > MAX_ACTION_BYTES) {
        action = Err(format!("With its templates filled in, the action is larger than {} MiB", MAX_ACTION_BYTES >> 20));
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

/// Why a node's first job may not start after all, if a blackout has begun while the job waited for the node or for a
/// retry.
async fn why_too_late(db: &mut Db, job: &Job, place: TurnId, now: DateTime<Utc>) -> Result<Option<String>> {
    let Some(turn) = db.turn(place).await?.filter(|turn| turn.action == 0) else { return Ok(None) };
    let is_prompt = turn.retries == 0 && now - job.queued_at <= PROMPT_DELIVERY;
    if is_prompt || job.started_at.is_some() {
        return Ok(None);
    }
    let found = active::on_nodes(db, now, vec![place.node], Some(place.execution)).await?;
    Ok(found.first().map(|it| format!("The job did not start, because the node is in {}", it.blackout.describe(now))))
}

/// The secrets that the node must hide in its output, and the only ones that it is sent.
///
/// They are those of all the step's actions, since a later action may print what an earlier one wrote.
fn secrets_of_step(workflow: &Workflow, rollout: &Rollout, parameters: &JsonObject) -> Vec<String> {
    let used = workflow.secrets_used(rollout);
    let given = used.iter().filter_map(|name| parameters.get(name)).flat_map(scalars_in);
    let written = workflow.sensitive_values(&rollout.actions).flat_map(literals_in);
    let texts = given.chain(written.filter(|value| !value.is_boolean())).map(as_text);
    texts.filter(|text| text.len() >= MIN_SECRET_LENGTH).collect::<BTreeSet<_>>().into_iter().collect()
}

/// A parameter's value, or each of its items. Unlike a value in a file, it is never a template.
fn scalars_in(value: &Value) -> Vec<&Value> {
    match value {
        Value::Array(items) => items.iter().flat_map(scalars_in).collect(),
        Value::Object(object) => object.values().flat_map(scalars_in).collect(),
        Value::String(_) | Value::Number(_) => vec![value],
        Value::Null | Value::Bool(_) => Vec::new(),
    }
}

/// Why a node may be sent none of a step's secrets, if it may not.
async fn why_untrusted(
    context: &AgentContext,
    workflow: &Workflow,
    rollout: &Rollout,
    parameters: &JsonObject,
    node: &str,
) -> Result<Option<String>> {
    if rollout.trust_claims {
        return Ok(None);
    }
    // A step that takes an earlier step's nodes has them by that step's selector too.
    let earlier = |rollout: &&Rollout| workflow.steps[workflow.position(&rollout.among.as_ref()?.step)?].rollout();
    for selecting in std::iter::successors(Some(rollout), earlier).collect::<Vec<_>>() {
        let selector = match fill_selector(&selecting.nodes, parameters) {
            Ok(selector) => selector,
            Err(why) => return Ok(Some(why)),
        };
        if let Some((_, doubt)) = claims::doubts(&context.index, &selector, &[node]).await?.pop() {
            return Ok(Some(doubt.refusal()));
        }
    }
    Ok(None)
}
