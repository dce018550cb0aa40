//! Writes what was run from "Run now" as a workflow's file, so that it can be saved and run again.

use serde_json::{Value, json};
use thenward_core::{Actor, Error, Result};
use thenward_model::JsonObject;
use thenward_model::core::rights::Permission;
use thenward_model::core::text::duration;
use thenward_model::executions::checker;
use thenward_model::executions::execution::ExecutionId;
use thenward_model::executions::workflow::{Action, INPUT_PREFIX, Rollout, Share, Workflow, template};

use super::Executions;

impl Executions {
    /// Gives the text of a workflow that does what the execution did. A secret becomes a parameter with no value.
    pub async fn execution_as_workflow(&self, actor: &Actor, id: ExecutionId) -> Result<String> {
        self.authorize(actor, Permission::ReadOutput, id).await?;
        let execution = self.execution(actor, id).await?;
        let workflow = self.execution_workflow(actor, id).await?;
        let start =
            self.execution_start(actor, id).await?.filter(|_| execution.version == 0 && execution.trigger.is_none());
        let rollout = workflow.steps.first().and_then(|step| step.rollout());
        let action = rollout.and_then(|rollout| write_action(rollout.actions.first()?));
        let (Some(start), Some(rollout), Some(mut action)) = (start, rollout, action) else {
            let what = "a command, a task, a service action or a Puppet run";
            return Err(Error::Conflict(format!("Only an execution of {what} from Run now can become a workflow")));
        };
        let (with, parameters) = write_inputs(&workflow, &execution.parameters);
        if !with.is_empty() {
            action["with"] = with.into();
        }
        let mut step = write_limits(rollout);
        step["nodes"] = start.only.unwrap_or_else(|| r#"name ~ ".""#.into()).into();
        step["do"] = action;
        let mut document = json!({ "steps": { &workflow.name: step } });
        if !parameters.is_empty() {
            document["parameters"] = parameters.into();
        }
        checker::from_json(&document).map_err(|problem| Error::Problems(vec![problem]))
    }
}

fn write_action(action: &Action) -> Option<Value> {
    Some(match action {
        Action::Command(call) => json!({ "command": call.text }),
        Action::Task(call) => json!({ "task": call.name }),
        Action::Service { name, action } => json!({ "service": name, "action": action }),
        Action::Converge(converge) => {
            let mut options = JsonObject::new();
            options.extend((!converge.tags.is_empty()).then(|| ("tags".into(), json!(converge.tags))));
            options.extend(converge.environment.as_ref().map(|name| ("environment".into(), json!(name))));
            if options.is_empty() { json!("converge") } else { json!({ "converge": options }) }
        }
        _ => return None,
    })
}

/// Returns the action's `with`, and the parameters that it needs.
fn write_inputs(workflow: &Workflow, given: &JsonObject) -> (JsonObject, JsonObject) {
    let mut with = JsonObject::new();
    let mut parameters = JsonObject::new();
    for (parameter, value) in given {
        let Some(name) = parameter.strip_prefix(INPUT_PREFIX) else { continue };
        let declaration = if workflow.is_secret(parameter) {
            json!({ "type": "secret" })
        } else if template::contains_template(&value.to_string()) {
            // A default is never read as a template.
            json!({ "type": "any", "default": value })
        } else {
            with.insert(name.to_owned(), value.clone());
            continue;
        };
        parameters.insert(name.to_owned(), declaration);
        with.insert(name.to_owned(), format!("{{{{ parameters.{name} }}}}").into());
    }
    (with, parameters)
}

/// Returns a step with those of its limits that are not the defaults.
fn write_limits(rollout: &Rollout) -> Value {
    let share = |share: &Share| if let Share::Count(count) = share { json!(count) } else { json!(share.to_string()) };
    let defaults = Rollout::default();
    let mut step = json!({});
    match rollout.batch.as_slice() {
        [] | [Share::Percent(100)] => {}
        [size] => step["batch"] = share(size),
        sizes => step["batch"] = sizes.iter().map(share).collect(),
    }
    if rollout.tolerate != defaults.tolerate {
        step["tolerate"] = share(&rollout.tolerate);
    }
    if rollout.trust_claims {
        step["trust_claims"] = true.into();
    }
    if rollout.timeout != defaults.timeout {
        step["timeout"] = duration(rollout.timeout).into();
    }
    step
}
