//! Prepares a workflow to be run. All of this reads the index or runs the checker, so it precedes the writer lock.

mod blackouts;
mod environments;
mod notes;
mod preview;
mod selectors;
mod task_checks;

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use serde_json::Value;
use thenward_core::{Actor, Core, Error, Result, secret};
use thenward_fleet::{NodeIndex, SelectorAdvisor};
use thenward_model::JsonObject;
use thenward_model::executions::start::{Narrowing, Start};
use thenward_model::executions::task::Task;
use thenward_model::executions::workflow::{HIDDEN, Parameter, ParameterKind, Work, Workflow, event_parameters};
use thenward_model::fleet::selector::{FactPath, Selector};
use thenward_store::Visibility;

use crate::MachineSteps;
use crate::executions::calendar::check_calendar_options;
use crate::workflows::built_in::inputs::Inputs;
use crate::workflows::ownership::saver;
use crate::workflows::{built_in, checking, file_to_run, secrets};

pub struct Planner {
    core: Arc<Core>,
    index: Arc<NodeIndex>,
    advisor: Arc<SelectorAdvisor>,
    machine_steps: Arc<dyn MachineSteps>,
}

/// A workflow as it would be run: checked, limited to the nodes that it may touch, and in noop or reverse if asked.
pub struct Runnable {
    pub workflow: Workflow,
    pub version: u32,
    /// The parameters that the start gave, under the names that the workflow has for them.
    pub given: JsonObject,
    pub narrowing: Narrowing,
    /// The selector that its starter is limited to, or else that of whoever saved it.
    pub limited_to: Option<String>,
}

impl Planner {
    pub(crate) fn new(
        core: Arc<Core>,
        index: Arc<NodeIndex>,
        advisor: Arc<SelectorAdvisor>,
        machine_steps: Arc<dyn MachineSteps>,
    ) -> Arc<Self> {
        Arc::new(Self { core, index, advisor, machine_steps })
    }

    pub async fn runnable(&self, actor: &Actor, name: &str, start: &Start) -> Result<Runnable> {
        check_calendar_options(actor, start, self.core.now())?;
        let mut db = self.core.read();
        let file = file_to_run(&mut db, actor, name).await?;
        let version = file.version;
        let saver = saver(&mut db, name, version).await?;
        let mut workflow = checking::confined_workflow(&self.core, file).await?;
        let mut given = start.parameters.clone();
        if version == 0 {
            if built_in::AD_HOC.contains(&name) && start.only.as_ref().is_some_and(|only| only.trim().is_empty()) {
                return Err(Error::Invalid(r#"The selector is blank. To run on every node, give name ~ ".""#.into()));
            }
            built_in::options::apply(actor, &mut workflow, &given)?;
            if name == built_in::PATCH && start.noop {
                built_in::patch::hasten_noop(&mut workflow);
            }
            if let Some(inputs) = self.inputs_of_built_in(actor, name, &given).await? {
                given = inputs.apply(&mut workflow, &given)?;
            }
        }
        secrets::mark_for_start(&mut db, &mut workflow).await?;
        let mut narrowing = Narrowing::default();
        if let Some(own_nodes) = actor.own_nodes() {
            workflow.limit(own_nodes);
        }
        if let Some(only) = start.only.as_deref().filter(|only| !only.trim().is_empty()) {
            Selector::parse(only)?;
            if only.contains("{{") {
                return Err(Error::Invalid("“only” cannot hold “{{”, which starts a template".into()));
            }
            narrowing = Narrowing { only: Some(only.to_owned()), whole_selectors: whole_selectors(&workflow) };
            workflow.limit(only);
        }
        if start.reverse {
            workflow = workflow.reversed();
        }
        if start.noop {
            workflow = workflow.noop();
        }
        Ok(Runnable {
            workflow,
            version,
            given,
            narrowing,
            limited_to: actor.own_nodes().map(str::to_owned).or(saver.and_then(|saver| saver.rights.nodes)),
        })
    }

    /// Gives a workflow as its triggers run it. It keeps the limit that it was saved under, even if that was lifted.
    pub async fn runnable_by_trigger(&self, name: &str) -> Result<Runnable> {
        let mut runnable = self.runnable(&Actor::CommandLine, name, &Start::default()).await?;
        let nodes_then = saver(&mut self.core.read(), name, runnable.version).await?.and_then(|saver| saver.nodes_then);
        if let Some(nodes) = nodes_then.filter(|nodes| Some(nodes) != runnable.limited_to.as_ref()) {
            runnable.workflow.limit(&nodes);
            runnable.limited_to = Some(nodes);
        }
        Ok(runnable)
    }

    /// Gives the version of the workflow that a start would run, and the parameters that the actor may give it.
    ///
    /// The built-in workflow `task` has further parameters, which depend on the task that is `given`.
    pub async fn parameters(&self, actor: &Actor, name: &str, given: &JsonObject) -> Result<(u32, Vec<Parameter>)> {
        let file = file_to_run(&mut self.core.read(), actor, name).await?;
        let checked = checking::check(&self.core, &Actor::CommandLine, Some(name), &file.source).await?;
        let mut workflow = checked.workflow;
        secrets::mark(&mut self.core.read(), &mut workflow).await?;
        let mut parameters = workflow.parameters;
        // A form asks for a sensitive value as for any secret, so that it is in no address and on no page.
        let names = self.core.hidden_from(actor);
        let is_hidden = |name: &str| {
            workflow.sensitive.parameters.contains(name)
                || names.is_some_and(|names| names.is_secret(&FactPath::top(name)))
        };
        for parameter in parameters.iter_mut().filter(|parameter| is_hidden(&parameter.name)) {
            parameter.kind = ParameterKind::Secret;
            parameter.default = parameter.default.as_ref().map(|_| HIDDEN.into());
            parameter.choices.clear();
        }
        // A schedule has no event to describe. A parameter that the file declares itself differs from the implied one.
        if workflow.triggers.iter().all(|trigger| trigger.schedule.is_some()) {
            let implied = event_parameters();
            parameters.retain(|parameter| !implied.contains(parameter));
        }
        parameters.retain(|parameter| file.version > 0 || built_in::options::may_give(actor, &parameter.name));
        if file.version == 0
            && let Some(inputs) = self.inputs_of_built_in(actor, name, given).await?
        {
            inputs.add_fields(&mut parameters, given);
        }
        Ok((file.version, parameters))
    }

    /// What the action of a built-in workflow takes in its `with`, if it has one.
    async fn inputs_of_built_in(&self, actor: &Actor, name: &str, given: &JsonObject) -> Result<Option<Inputs<'_>>> {
        let task = match name {
            built_in::COMMAND => None,
            built_in::TASK => self.task_named(actor, &built_in::options::task_name(given).unwrap_or_default()).await?,
            _ => return Ok(None),
        };
        Ok(Some(Inputs { task, secret_names: self.core.secret_names() }))
    }

    /// The task as most of the actor's nodes describe it. A parameter is sensitive if any node says so.
    async fn task_named(&self, actor: &Actor, name: &str) -> Result<Option<Task>> {
        let visibility = self.index.visibility(actor).await?;
        let mut db = self.core.read();
        let sets = db.task_sets(&Visibility::node_set(visibility.as_ref())).await?;
        let Some(mut task) = sets.into_iter().flat_map(|(tasks, _)| tasks).find(|task| task.name == name) else {
            return Ok(None);
        };
        for sensitive in db.sensitive_inputs().await?.remove(name).unwrap_or_default() {
            task.parameters.entry(sensitive).and_modify(|parameter| parameter.sensitive = true);
        }
        Ok(Some(task))
    }

    /// Replaces each value that has a secret name with a placeholder, whoever asks.
    pub fn hide_secrets(&self, values: &mut JsonObject) -> bool {
        self.core.secret_names().hide_in(values)
    }

    /// Reads a workflow's text, and fails if it has any problem.
    pub async fn sound_workflow(&self, actor: &Actor, name: &str, source: &str) -> Result<Workflow> {
        checking::sound_workflow(&self.core, actor, name, source).await
    }
}

/// The selector of each step that has `min_healthy`, also in the workflows that steps run.
fn whole_selectors(workflow: &Workflow) -> BTreeMap<String, String> {
    let mut found = BTreeMap::new();
    for step in &workflow.steps {
        if let Some(rollout) = step.rollout().filter(|rollout| rollout.min_healthy.is_some()) {
            found.insert(step.name.clone(), rollout.nodes.clone());
        } else if let Work::Workflow(call) = &step.work {
            let inner = whole_selectors(&call.workflow).into_iter();
            found.extend(inner.map(|(name, selector)| (format!("{}/{name}", step.name), selector)));
        }
    }
    found
}

/// Identifies a runnable workflow, so that a start can prove that it is what was previewed.
///
/// Viewers see the digest, and could test guesses against it, so the workflow's secrets are left out.
pub(crate) fn digest(workflow: &Workflow) -> String {
    let mut json = serde_json::to_value(workflow).unwrap_or_default();
    hide_values(&mut json, &all_written_secrets(workflow).into_iter().collect());
    secret::digest(&json.to_string())
}

/// The secrets that a workflow, or one that it calls, holds in its text.
fn all_written_secrets(workflow: &Workflow) -> Vec<&Value> {
    let mut secrets = workflow.written_secrets();
    for step in &workflow.steps {
        if let Work::Workflow(call) = &step.work {
            secrets.extend(all_written_secrets(&call.workflow));
        }
    }
    secrets
}

fn hide_values(json: &mut Value, secrets: &HashSet<&Value>) {
    match json {
        Value::Array(items) => items.iter_mut().for_each(|item| hide_values(item, secrets)),
        Value::Object(object) => object.values_mut().for_each(|value| hide_values(value, secrets)),
        _ if secrets.contains(&*json) => *json = HIDDEN.into(),
        _ => {}
    }
}
