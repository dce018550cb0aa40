//! Prepares a workflow to be run. All of this reads the index or runs the checker, so it precedes the writer lock.

mod notes;
mod preview;

use std::sync::Arc;

use thenward_core::{Actor, Core, Error, Result, secret};
use thenward_fleet::{NodeIndex, SelectorAdvisor};
use thenward_model::executions::start::Start;
use thenward_model::executions::workflow::Workflow;
use thenward_model::fleet::selector::Selector;

use crate::MachineSteps;
use crate::workflows::ownership::saver;
use crate::workflows::{checking, file_to_run};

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
        if let Some(own_nodes) = actor.own_nodes() {
            workflow.limit(own_nodes);
        }
        if let Some(only) = start.only.as_deref().filter(|only| !only.trim().is_empty()) {
            Selector::parse(only)?;
            if only.contains("{{") {
                return Err(Error::Invalid("“only” cannot hold “{{”, which starts a template".into()));
            }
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
            saver_stands: saver.as_ref().is_none_or(|saver| saver.still_authorized),
            limited_to: actor.own_nodes().map(str::to_owned).or(saver.and_then(|saver| saver.rights.nodes)),
        })
    }

    /// Reads a workflow's text, and fails if it has any problem.
    pub async fn sound_workflow(&self, actor: &Actor, name: &str, source: &str) -> Result<Workflow> {
        checking::sound_workflow(&self.core, actor, name, source).await
    }
}

/// Identifies a runnable workflow, so that a start can prove that it is what was previewed.
pub(crate) fn digest(workflow: &Workflow) -> String {
    secret::digest(&serde_json::to_string(workflow).unwrap_or_default())
}
