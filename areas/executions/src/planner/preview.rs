//! Shows what starting a workflow would do, as the fleet is now.

use std::collections::HashMap;

use thenward_core::{Actor, Error, Result};
use thenward_engine::why_infeasible;
use thenward_fleet::SelectedNode;
use thenward_model::JsonObject;
use thenward_model::core::rights::Permission;
use thenward_model::core::text::shorten;
use thenward_model::executions::start::{Narrowing, Preview, Start, StepPreview};
use thenward_model::executions::workflow::{Action, Call, NodeRemoval, Rollout, Step, Work, Workflow, template};

use super::{Planner, Runnable, digest, environments, notes, task_checks};
use crate::driver::why_cannot_remove;
use crate::targets::{Attributes, TargetRules, fill_selector, parameter_value};

const NOT_YET_KNOWN: &str = "This step's nodes are known only once the new machines have enrolled";

impl Planner {
    /// Previews a start. Secrets, and any other parameter that no selector uses, may be left out.
    ///
    /// The `impact` of removals spans areas, so it is left for the caller to fill in.
    pub async fn preview(&self, actor: &Actor, name: &str, start: &Start) -> Result<Preview> {
        let Runnable { mut workflow, version, given, narrowing, .. } = self.runnable(actor, name, start).await?;
        if let unknown @ [_, ..] = &workflow.describe_unknown_parameters(&given)[..] {
            return Err(Error::Invalid(unknown.join(". ")));
        }
        let advice = workflow.advice_on_names(self.core.secret_names());
        if let Some(names) = self.core.hidden_from(actor) {
            workflow.forget_values_hidden_by(names);
        }
        let parameters = known_parameters(&workflow, &given).map_err(Error::Invalid)?;
        let mut warnings = self.selector_warnings(actor, &workflow, &parameters).await?;
        let steps = self.preview_narrowed(&workflow, &parameters, &narrowing).await?;
        let resolved = steps.iter().filter(|step| step.is_resolved);
        let frozen = resolved.map(|step| (step.name.clone(), step.names())).collect();
        if let Some(only) = start.only.as_deref().filter(|only| !only.trim().is_empty())
            && steps.iter().all(|step| step.waves.iter().all(Vec::is_empty))
        {
            warnings.push(format!("No step has a node that matches {}, so no node is affected.", shorten(only, 200)));
        }
        if workflow.runs_commands() && actor.may(Permission::Run) && !actor.may(Permission::RunCommands) {
            warnings
                .push("You may not run commands, so you cannot start this. An admin can give you that right.".into());
        }
        warnings.extend(self.environment_warnings(actor, &workflow, &parameters, &steps).await?);
        warnings.extend(self.blackout_warnings(&steps, start).await?);
        warnings.extend(advice);
        let environments = environments::named_in(&workflow, &parameters);
        Ok(Preview { environments, version, digest: digest(&workflow), steps, frozen, impact: None, warnings })
    }

    /// Previews each step, after the steps that it waits for. A call is followed by the steps of its workflow.
    pub async fn preview_steps(&self, workflow: &Workflow, parameters: &JsonObject) -> Result<Vec<StepPreview>> {
        self.preview_narrowed(workflow, parameters, &Narrowing::default()).await
    }

    /// Like [`Self::preview_steps`], for a workflow that its start has narrowed to some nodes.
    async fn preview_narrowed(
        &self,
        workflow: &Workflow,
        parameters: &JsonObject,
        narrowing: &Narrowing,
    ) -> Result<Vec<StepPreview>> {
        let mut positions: Vec<_> = (0..workflow.steps.len()).collect();
        // A step has more ancestors than any of its ancestors has.
        positions.sort_by_cached_key(|position| ancestors(workflow, *position).count());
        let mut all = Vec::new();
        for position in positions {
            let mut previews = self.preview_step(workflow, &workflow.steps[position], parameters, narrowing).await?;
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

    /// The preview of one step, followed by those of its inner steps if it is a call.
    async fn preview_step(
        &self,
        workflow: &Workflow,
        step: &Step,
        parameters: &JsonObject,
        narrowing: &Narrowing,
    ) -> Result<Vec<StepPreview>> {
        let mut preview = StepPreview {
            name: step.name.clone(),
            after: step.after.iter().map(|earlier| workflow.steps[*earlier].name.clone()).collect(),
            when: step.when,
            work: step.work.to_string(),
            changes_nodes: step.rollout().is_some_and(Rollout::changes_nodes),
            ..StepPreview::default()
        };
        let mut inner = Vec::new();
        match &step.work {
            Work::Nodes(rollout) if let Some(among) = &rollout.among => {
                preview.commands = rollout.actions.iter().filter_map(Action::command).map(str::to_owned).collect();
                preview.work += &format!(", on the nodes {among}");
                preview.notes.extend(rollout.describe_not_tried());
            }
            Work::Nodes(rollout) => {
                let whole = narrowing.whole_selectors.get(&step.name);
                self.preview_rollout(rollout, whole, parameters, &mut preview).await?;
                let nodes: Vec<_> = preview.waves.iter().flatten().collect();
                preview.commands = rollout.actions.iter().filter_map(Action::command).map(str::to_owned).collect();
                preview.notes =
                    notes::for_rollout(&mut self.core.read(), &self.index, workflow, rollout, &nodes).await?;
                let findings = task_checks::run(&mut self.core.read(), workflow, rollout, parameters, &nodes).await?;
                preview.notes.extend(findings.notes);
                preview.refusal = findings.refusal;
                if workflow.sends_secret(rollout)
                    && let Ok(selector) = fill_selector(&rollout.nodes, parameters)
                {
                    let mut db = self.core.read();
                    preview
                        .notes
                        .extend(notes::for_secrets(&mut db, &self.index, workflow, rollout, &selector, &nodes).await?);
                }
            }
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
                let passed = passed.unwrap_or_default();
                inner = Box::pin(self.preview_narrowed(&call.workflow, &passed, &narrowing.within(&step.name))).await?;
            }
            Work::Approval(_) | Work::Wait(_) | Work::Nothing(_) => {}
        }
        let inner =
            inner.into_iter().map(|inner| StepPreview { name: format!("{}/{}", step.name, inner.name), ..inner });
        Ok([preview].into_iter().chain(inner).collect())
    }

    /// Fills in a step's waves. `whole` is the selector that its `min_healthy` is counted over, if that is wider.
    async fn preview_rollout(
        &self,
        rollout: &Rollout,
        whole: Option<&String>,
        parameters: &JsonObject,
        preview: &mut StepPreview,
    ) -> Result<()> {
        let rules = TargetRules { attributes: Attributes::of(rollout), ..TargetRules::default() };
        let nodes = self.select(&rollout.nodes, parameters, &rules).await?;
        let whole = match whole {
            Some(selector) => self.select(selector, parameters, &rules).await?,
            None => Ok(Vec::new()),
        };
        let outcome = nodes.and_then(|nodes| Ok((rules.plan(rollout, &nodes, &whole?)?, nodes)));
        let ((planned, peers), nodes) = match outcome {
            Ok(outcome) => outcome,
            Err(why) => {
                preview.warning = Some(why);
                return Ok(());
            }
        };
        let mut by_id: HashMap<_, _> = nodes.into_iter().map(|selected| (selected.node.id, selected.node)).collect();
        for wave in planned.chunk_by(|one, next| one.wave == next.wave) {
            preview.waves.push(wave.iter().filter_map(|entry| by_id.remove(&entry.node.id)).collect());
        }
        preview.warning = why_infeasible(rollout, &planned, &peers);
        preview.is_resolved = true;
        Ok(())
    }

    /// Gives the nodes that a step's selector matches. The inner error is the step's reason to fail.
    async fn select(
        &self,
        selector: &str,
        parameters: &JsonObject,
        rules: &TargetRules,
    ) -> Result<Result<Vec<SelectedNode>, String>> {
        match fill_selector(selector, parameters) {
            Ok(selector) => Ok(Ok(self.index.select(selector, rules.attributes.fact_paths()).await?.into_nodes())),
            Err(why) => Ok(Err(why)),
        }
    }

    async fn preview_removal(
        &self,
        removal: &NodeRemoval,
        parameters: &JsonObject,
        preview: &mut StepPreview,
    ) -> Result<()> {
        preview.removes = true;
        preview.changes_nodes = true;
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
pub(super) fn parameters_of_call(call: &Call, parameters: &JsonObject) -> Result<JsonObject, String> {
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
pub(super) fn known_parameters(workflow: &Workflow, given: &JsonObject) -> Result<JsonObject, String> {
    let mut known = JsonObject::new();
    for parameter in workflow.parameters.iter().filter(|parameter| !workflow.is_secret(&parameter.name)) {
        if let Some(value) = given.get(&parameter.name).or(parameter.default.as_ref()) {
            known.insert(parameter.name.clone(), parameter.read(value)?);
        }
    }
    Ok(known)
}
