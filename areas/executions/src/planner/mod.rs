//! Prepares a workflow to be run. All of this reads the index or runs the checker, so it precedes the writer lock.

mod notes;
mod preview;
mod selectors;

use std::collections::BTreeMap;
use std::sync::Arc;

use thenward_core::{Actor, Core, Error, Result, secret};
use thenward_fleet::{NodeIndex, SelectorAdvisor};
use thenward_model::executions::start::{Narrowing, Start};
use thenward_model::executions::workflow::{Parameter, Work, Workflow, event_parameters};
use thenward_model::fleet::selector::Selector;

use crate::MachineSteps;
use crate::workflows::ownership::saver;
use crate::workflows::{built_in, checking, file_to_run};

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
    pub narrowing: Narrowing,
    /// The selector that its starter is limited to, or else that of whoever saved it.
    pub limited_to: Option<String>,
    /// Whether whoever saved it could still do so today.
    pub saver_stands: bool,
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
        let mut db = self.core.read();
        let file = file_to_run(&mut db, actor, name).await?;
        let version = file.version;
        let saver = saver(&mut db, name, version).await?;
        let mut workflow = checking::confined_workflow(&self.core, file).await?;
        if version == 0 {
            built_in::options::apply(actor, &mut workflow, &start.parameters)?;
        }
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
            narrowing,
            saver_stands: saver.as_ref().is_none_or(|saver| saver.still_authorized),
            limited_to: actor.own_nodes().map(str::to_owned).or(saver.and_then(|saver| saver.rights.nodes)),
        })
    }

    /// Gives the version of the workflow that a start would run, and the parameters that the actor may give it.
    pub async fn parameters(&self, actor: &Actor, name: &str) -> Result<(u32, Vec<Parameter>)> {
        let file = file_to_run(&mut self.core.read(), actor, name).await?;
        let workflow = checking::check(&self.core, actor, Some(name), &file.source).await?.workflow;
        let mut parameters = workflow.parameters;
        // A schedule has no event to describe. A parameter that the file declares itself differs from the implied one.
        if workflow.triggers.iter().all(|trigger| trigger.schedule.is_some()) {
            let implied = event_parameters();
            parameters.retain(|parameter| !implied.contains(parameter));
        }
        parameters.retain(|parameter| file.version > 0 || built_in::options::may_give(actor, &parameter.name));
        Ok((file.version, parameters))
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
pub(crate) fn digest(workflow: &Workflow) -> String {
    secret::digest(&serde_json::to_string(workflow).unwrap_or_default())
}
