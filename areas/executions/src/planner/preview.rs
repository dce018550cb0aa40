//! Shows what starting a workflow would do, as the fleet is now.

use std::collections::{HashMap, HashSet};

use thenward_core::{Actor, Error, Result};
use thenward_engine::{plan, why_infeasible};
use thenward_model::JsonObject;
use thenward_model::core::list::{MAX_LIMIT, Paging};
use thenward_model::core::rights::Permission;
use thenward_model::core::text::shorten;
use thenward_model::executions::start::{Preview, Start, StepPreview};
use thenward_model::executions::workflow::{Call, NodeRemoval, ParameterKind, Rollout, Step, Work, Workflow, template};
use thenward_model::fleet::node::NodeId;
use thenward_model::fleet::selector::{FactPath, Selector};

use super::{Planner, Runnable, digest, notes};
use crate::driver::why_cannot_remove;
use crate::targets::{Attributes, fill_selector, parameter_value};
use crate::workflows::{checking, visible_workflows};

/// Only the first selectors of a workflow are reviewed for mistakes, since each takes several passes over the nodes.
const MAX_SELECTORS_REVIEWED: usize = 50;
const NOT_YET_KNOWN: &str = "Its nodes are known once the new machines have come";

impl Planner {
    /// Previews a start. Secrets, and any other parameter that no selector uses, may be left out.
    ///
    /// The `impact` of removals spans areas, so it is left for the caller to fill in.
    pub async fn preview(&self, actor: &Actor, name: &str, start: &Start) -> Result<Preview> {
        let Runnable { workflow, version, .. } = self.runnable(actor, name, start).await?;
        let parameters = known_parameters(&workflow, &start.parameters).map_err(Error::Invalid)?;
        let steps = self.preview_steps(&workflow, &parameters).await?;
        let resolved = steps.iter().filter(|step| step.is_resolved);
        let frozen = resolved.map(|step| (step.name.clone(), step.names())).collect();
        let mut warnings = self.advisor.unknown_facts(actor, &sorting_facts(&workflow)).await?;
        for selector in selectors(&workflow, &parameters).iter().take(MAX_SELECTORS_REVIEWED) {
            let found = self.advisor.warnings(actor, selector).await?;
            warnings.extend(Vec::from_iter(found.into_iter().filter(|warning| !warnings.contains(warning))));
        }
        if let Some(only) = start.only.as_deref().filter(|only| !only.trim().is_empty())
            && steps.iter().all(|step| step.waves.iter().all(Vec::is_empty))
        {
            warnings.push(format!("No step has a node that matches {}, so no node is touched.", shorten(only, 200)));
        }
        Ok(Preview { version, digest: digest(&workflow), steps, frozen, impact: None, warnings })
    }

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

    /// Previews each step, after the steps that it waits for. A call is followed by the steps of its workflow.
    pub async fn preview_steps(&self, workflow: &Workflow, parameters: &JsonObject) -> Result<Vec<StepPreview>> {
        let mut positions: Vec<_> = (0..workflow.steps.len()).collect();
        // A step has more ancestors than any of its ancestors has.
        positions.sort_by_cached_key(|position| ancestors(workflow, *position).count());
        let mut all = Vec::new();
        for position in positions {
            let mut previews = self.preview_step(workflow, &workflow.steps[position], parameters).await?;
            // Freezing such a step's nodes would leave out those that do not exist yet.
            if ancestors(workflow, position).any(|ancestor| provisions(&ancestor.work)) {
                for preview in previews.iter_mut().filter(|preview| preview.is_resolved) {
                    preview.is_resolved = false;
                    preview.warning = Some(NOT_YET_KNOWN.into());
                }
            }
            all.extend(previews);
        }
        Ok(all)
    }

    async fn has_step_confined_to(&self, actor: &Actor, workflow: &Workflow, nodes: &HashSet<NodeId>) -> Result<bool> {
        let defaults = known_parameters(workflow, &JsonObject::new()).unwrap_or_default();
        for step in &workflow.steps {
            let Some(rollout) = step.rollout().filter(|rollout| !rollout.allow_empty) else { continue };
            let Ok(selector) = fill_selector(&rollout.nodes, &defaults) else { continue };
            let snapshot = self.index.snapshot_for(actor, selector.fact_paths()).await?;
            let mut matched = snapshot.matching(&selector).peekable();
            if matched.peek().is_some() && matched.all(|row| nodes.contains(&row.node.id)) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The preview of one step, followed by those of its inner steps if it is a call.
    async fn preview_step(
        &self,
        workflow: &Workflow,
        step: &Step,
        parameters: &JsonObject,
    ) -> Result<Vec<StepPreview>> {
        let mut preview = StepPreview {
            name: step.name.clone(),
            after: step.after.iter().map(|earlier| workflow.steps[*earlier].name.clone()).collect(),
            when: step.when,
            work: step.work.to_string(),
            ..StepPreview::default()
        };
        let mut inner = Vec::new();
        match &step.work {
            Work::Nodes(rollout) => self.preview_rollout(rollout, parameters, &mut preview).await?,
            Work::Decommission(removal) => self.preview_removal(removal, parameters, &mut preview).await?,
            Work::Destroy(removal) => {
                self.preview_removal(removal, parameters, &mut preview).await?;
                if preview.warning.is_none() {
                    let names = preview.names().concat();
                    preview.warning = self.machine_steps.why_cannot_destroy(&mut self.core.read(), &names).await?;
                }
            }
            Work::Provision(provision) => {
                preview.warning = match provision.filled(&mut |reference| parameter_value(parameters, reference)) {
                    Ok((filled, _)) => self.machine_steps.why_cannot_provision(&filled.provider),
                    Err(why) => Some(why),
                };
            }
            Work::Http(call) => {
                if self.core.read().destination(&call.destination).await?.is_none() {
                    preview.warning = Some(format!("There is no destination “{}”", call.destination));
                }
            }
            Work::Workflow(call) => {
                let passed = parameters_of_call(call, parameters);
                preview.warning = passed.as_ref().err().cloned();
                inner = Box::pin(self.preview_steps(&call.workflow, &passed.unwrap_or_default())).await?;
            }
            Work::Approval(_) | Work::Wait(_) | Work::Nothing(_) => {}
        }
        let inner =
            inner.into_iter().map(|inner| StepPreview { name: format!("{}/{}", step.name, inner.name), ..inner });
        Ok([preview].into_iter().chain(inner).collect())
    }

    async fn preview_rollout(
        &self,
        rollout: &Rollout,
        parameters: &JsonObject,
        preview: &mut StepPreview,
    ) -> Result<()> {
        let selector = match fill_selector(&rollout.nodes, parameters) {
            Ok(selector) => selector,
            Err(why) => {
                preview.warning = Some(why);
                return Ok(());
            }
        };
        let attributes = Attributes::of(rollout);
        let nodes = self.index.select(selector, attributes.fact_paths()).await?.into_nodes();
        let planned = match attributes.candidates(&nodes) {
            Ok(candidates) => plan(rollout, candidates),
            Err(why) => {
                preview.warning = Some(why);
                return Ok(());
            }
        };
        let mut by_id: HashMap<_, _> = nodes.into_iter().map(|selected| (selected.node.id, selected.node)).collect();
        for wave in planned.chunk_by(|one, next| one.wave == next.wave) {
            preview.waves.push(wave.iter().filter_map(|entry| by_id.remove(&entry.node.id)).collect());
        }
        preview.warning = why_infeasible(rollout, &planned);
        let nodes: Vec<_> = preview.waves.iter().flatten().collect();
        preview.notes = notes::for_rollout(&mut self.core.read(), rollout, &nodes).await?;
        preview.is_resolved = true;
        Ok(())
    }

    async fn preview_removal(
        &self,
        removal: &NodeRemoval,
        parameters: &JsonObject,
        preview: &mut StepPreview,
    ) -> Result<()> {
        preview.removes = true;
        match fill_selector(&removal.nodes, parameters) {
            Ok(selector) => {
                let nodes = self.index.select(selector, Vec::new()).await?.into_nodes();
                preview.waves = vec![nodes.into_iter().map(|selected| selected.node).collect()];
                preview.warning = why_cannot_remove(&self.core, removal, &preview.names().concat());
                preview.is_resolved = true;
            }
            Err(why) => preview.warning = Some(why),
        }
        Ok(())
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
    distinct.into_iter().take(MAX_SELECTORS_REVIEWED).collect()
}

/// The steps that the step at `position` waits for, directly or through others.
fn ancestors(workflow: &Workflow, position: usize) -> impl Iterator<Item = &Step> {
    workflow
        .steps
        .iter()
        .zip(workflow.ancestors(position))
        .filter_map(|(step, is_ancestor)| is_ancestor.then_some(step))
}

/// Whether the work asks for new machines, itself or in a workflow that it calls.
fn provisions(work: &Work) -> bool {
    match work {
        Work::Workflow(call) => call.workflow.steps.iter().any(|step| provisions(&step.work)),
        other => matches!(other, Work::Provision(_)),
    }
}

/// The parameters of a called workflow, as far as they can be known before the start.
fn parameters_of_call(call: &Call, parameters: &JsonObject) -> Result<JsonObject, String> {
    let mut given = JsonObject::new();
    let mut unknown = Vec::new();
    for (name, mut value) in call.parameters.clone() {
        if template::fill_value(&mut value, &mut |reference| parameter_value(parameters, reference)).is_ok() {
            given.insert(name, value);
        } else {
            unknown.push(name);
        }
    }
    let mut known = known_parameters(&call.workflow, &given)?;
    // A parameter that cannot be filled yet must not fall back to its default, which would show the wrong nodes.
    known.retain(|name, _| !unknown.contains(name));
    Ok(known)
}

/// The parameters that are given or have a default, without the secret ones.
fn known_parameters(workflow: &Workflow, given: &JsonObject) -> Result<JsonObject, String> {
    let mut known = JsonObject::new();
    for parameter in workflow.parameters.iter().filter(|parameter| parameter.kind != ParameterKind::Secret) {
        if let Some(value) = given.get(&parameter.name).or(parameter.default.as_ref()) {
            known.insert(parameter.name.clone(), parameter.read(value)?);
        }
    }
    Ok(known)
}
