//! Finds the selectors of a workflow, and what is probably wrong with them.

use std::collections::HashSet;

use thenward_core::{Actor, Result};
use thenward_model::JsonObject;
use thenward_model::core::list::{MAX_LIMIT, Paging};
use thenward_model::core::rights::Permission;
use thenward_model::executions::workflow::{Step, Work, Workflow};
use thenward_model::fleet::node::NodeId;
use thenward_model::fleet::selector::{FactPath, Selector};

use super::Planner;
use super::preview::{known_parameters, parameters_of_call};
use crate::targets::{Attributes, fill_selector};
use crate::workflows::{checking, visible_workflows};

/// Only the first selectors of a workflow are reviewed for mistakes, since each takes several passes over the nodes.
const MAX_SELECTORS_REVIEWED: usize = 50;

impl Planner {
    /// Names the workflows that would fail without these nodes, because a step of theirs matches no others.
    pub async fn workflows_confined_to(&self, actor: &Actor, nodes: &HashSet<NodeId>) -> Result<Vec<String>> {
        actor.require(Permission::ReadWithinLimit)?;
        let mut db = self.core.read();
        let mut confined = Vec::new();
        for summary in visible_workflows(&mut db, actor, &Paging::first(MAX_LIMIT)).await?.items {
            let Some(file) = db.workflow(&summary.name).await? else { continue };
            let workflow = checking::check(&self.core, actor, Some(&file.name), &file.source).await?.workflow;
            if self.has_step_confined_to(actor, &workflow, nodes).await? {
                confined.push(summary.name);
            }
        }
        Ok(confined)
    }

    /// Gives the selectors of a saved workflow's steps and triggers, filled with its parameters' defaults.
    pub async fn selectors_of(&self, actor: &Actor, name: &str, source: &str) -> Result<Vec<Selector>> {
        let workflow = checking::check(&self.core, actor, Some(name), source).await?.workflow;
        let mut found = selectors(&workflow, &known_parameters(&workflow, &JsonObject::new()).unwrap_or_default());
        found.extend(workflow.triggers.iter().filter_map(|trigger| Selector::parse(trigger.nodes.as_ref()?).ok()));
        Ok(found)
    }

    /// Gives a sentence for each part of a workflow's selectors that is probably a mistake.
    pub(super) async fn selector_warnings(
        &self,
        actor: &Actor,
        workflow: &Workflow,
        parameters: &JsonObject,
    ) -> Result<Vec<String>> {
        let selectors = selectors(workflow, parameters);
        let mut sorting_facts = sorting_facts(workflow);
        // A preview shows which nodes match, and in which order, so it would give away a hidden fact.
        self.core.require_facts(actor, &sorting_facts)?;
        for selector in &selectors {
            self.core.require_facts(actor, selector.fact_paths())?;
        }
        sorting_facts.truncate(MAX_SELECTORS_REVIEWED);
        let mut warnings = self.advisor.unknown_facts(actor, &sorting_facts).await?;
        for selector in selectors.iter().take(MAX_SELECTORS_REVIEWED) {
            let found = self.advisor.warnings(actor, selector).await?;
            warnings.extend(Vec::from_iter(found.into_iter().filter(|warning| !warnings.contains(warning))));
        }
        Ok(warnings)
    }

    async fn has_step_confined_to(&self, actor: &Actor, workflow: &Workflow, nodes: &HashSet<NodeId>) -> Result<bool> {
        let defaults = known_parameters(workflow, &JsonObject::new()).unwrap_or_default();
        for step in &workflow.steps {
            let Some(rollout) = step.rollout().filter(|rollout| !rollout.allow_empty) else { continue };
            let Ok(selector) = fill_selector(&rollout.nodes, &defaults) else { continue };
            let snapshot = self.index.snapshot_for_with(actor, selector.needs()).await?;
            let mut matched = snapshot.matching(&selector).peekable();
            if matched.peek().is_some() && matched.all(|row| nodes.contains(&row.node.id)) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

/// The selectors of a workflow's steps and of those that it calls, as far as the parameters can fill them.
fn selectors(workflow: &Workflow, parameters: &JsonObject) -> Vec<Selector> {
    let mut found = Vec::new();
    for step in &workflow.steps {
        match &step.work {
            Work::Nodes(rollout) => found.extend(fill_selector(&rollout.nodes, parameters)),
            Work::Decommission(removal) | Work::Destroy(removal) => {
                found.extend(fill_selector(&removal.nodes, parameters));
            }
            Work::Workflow(call) => {
                found.extend(selectors(&call.workflow, &parameters_of_call(call, parameters).unwrap_or_default()));
            }
            Work::Approval(_) | Work::Wait(_) | Work::Http(_) | Work::Provision(_) | Work::Nothing(_) => {}
        }
    }
    found
}

/// The facts that a workflow's steps, and those that it calls, name in `per` and `order`.
fn sorting_facts(workflow: &Workflow) -> Vec<FactPath> {
    let of_step = |step: &Step| match &step.work {
        Work::Workflow(call) => sorting_facts(&call.workflow),
        _ => step.rollout().map(|rollout| Attributes::of(rollout).fact_paths()).unwrap_or_default(),
    };
    let distinct: HashSet<_> = workflow.steps.iter().flat_map(of_step).collect();
    distinct.into_iter().collect()
}
