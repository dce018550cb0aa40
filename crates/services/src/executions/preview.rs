//! What starting a workflow would do, as the fleet is now.

use std::collections::{BTreeMap, HashMap, HashSet};

use thenward_engine::{plan, why_infeasible};
use thenward_model::JsonObject;
use thenward_model::core::list::{MAX_LIMIT, Paging};
use thenward_model::executions::start::{Preview, Start, StepPreview};
use thenward_model::executions::workflow::{ParameterKind, Rollout, Step, Work, Workflow, template};
use thenward_model::fleet::node::NodeId;

use super::{start, targets};
use crate::{Actor, Error, Result, Services};

const NOT_YET_KNOWN: &str = "Its nodes are known once the new machines have come";

impl Services {
    /// Secrets, and any other parameter that no selector uses, may be left out.
    pub async fn preview(&self, actor: &Actor, name: &str, start: &Start) -> Result<Preview> {
        let start::Runnable { workflow, version, .. } = self.runnable(actor, name, start).await?;
        let steps =
            self.preview_steps(&workflow, &known_so_far(&workflow, &start.parameters).map_err(Error::Invalid)?).await?;
        let resolved = || steps.iter().filter(|step| step.is_resolved);
        let frozen = resolved().map(|step| (step.name.clone(), step.names())).collect();
        let leaving = resolved().filter(|step| step.removes).flat_map(|step| step.waves.iter().flatten());
        let leaving = Vec::from_iter(leaving.map(|node| (&node.name, node)).collect::<BTreeMap<_, _>>().into_values());
        let impact = if leaving.is_empty() { None } else { Some(self.impact(actor, &leaving, Some(name)).await?) };
        Ok(Preview { version, digest: start::digest(&workflow), steps, frozen, impact })
    }

    /// Those with a step that needs nodes, and whose nodes are all among these.
    pub(crate) async fn workflows_confined_to(&self, actor: &Actor, nodes: &HashSet<NodeId>) -> Result<Vec<String>> {
        let mut confined = Vec::new();
        for summary in self.workflows(actor, &Paging::first(MAX_LIMIT)).await?.items {
            let source = self.workflow(actor, &summary.name).await?.source;
            let workflow = self.check_workflow(actor, Some(&summary.name), &source).await?.workflow;
            let defaults = known_so_far(&workflow, &JsonObject::new()).unwrap_or_default();
            let needy = workflow.steps.iter().filter_map(Step::rollout).filter(|rollout| !rollout.allow_empty);
            let selectors: Vec<_> =
                needy.filter_map(|rollout| targets::selector(&rollout.nodes, &defaults).ok()).collect();
            for selector in selectors {
                let fleet = self.fleet_for(actor, selector.fact_paths()).await?;
                let mut matched = fleet.matching(&selector).peekable();
                if matched.peek().is_some() && matched.all(|row| nodes.contains(&row.node.id)) {
                    confined.push(summary.name);
                    break;
                }
            }
        }
        Ok(confined)
    }

    pub(crate) async fn preview_steps(&self, workflow: &Workflow, parameters: &JsonObject) -> Result<Vec<StepPreview>> {
        let mut order: Vec<_> = (0..workflow.steps.len()).collect();
        // A step has more ancestors than any of them has.
        order.sort_by_cached_key(|step| workflow.ancestors(*step).into_iter().filter(|is| *is).count());
        let mut previews = Vec::new();
        for (position, step) in order.into_iter().map(|position| (position, &workflow.steps[position])) {
            let after = step.after.iter().map(|earlier| workflow.steps[*earlier].name.clone()).collect();
            let mut preview = StepPreview {
                name: step.name.clone(),
                after,
                when: step.when,
                work: step.work.to_string(),
                removes: matches!(step.work, Work::Decommission(_) | Work::Destroy(_)),
                ..StepPreview::default()
            };
            let mut inner = Vec::new();
            match &step.work {
                Work::Nodes(rollout) => self.preview_rollout(rollout, parameters, &mut preview).await?,
                Work::Provision(provision) => {
                    let filled = provision.filled(&mut |reference| targets::parameter(parameters, reference));
                    preview.warning =
                        filled.and_then(|(filled, _)| self.provider_settings(&filled.provider).map(drop)).err();
                }
                Work::Decommission(removal) | Work::Destroy(removal) => {
                    match targets::selector(&removal.nodes, parameters) {
                        Ok(selector) => {
                            let nodes = self.matching(&selector).await?;
                            let names: Vec<_> = nodes.iter().map(|node| node.name.clone()).collect();
                            preview.warning = super::deeds::objection(self, removal, &names);
                            preview.is_resolved = true;
                            preview.waves = vec![nodes];
                            if preview.warning.is_none() && matches!(step.work, Work::Destroy(_)) {
                                preview.warning = crate::machines::foreign(&mut self.store.read(), &names).await?;
                            }
                        }
                        Err(why) => preview.warning = Some(why),
                    }
                }
                Work::Http(call) if self.store.read().destination(&call.destination).await?.is_none() => {
                    preview.warning = Some(format!("There is no destination “{}”", call.destination));
                }
                Work::Workflow(call) => {
                    let mut given = call.parameters.clone();
                    // What cannot be filled yet must not fall back to its default, which would show the wrong nodes.
                    let fails = |value: &mut _| {
                        template::fill_value(value, &mut |reference| targets::parameter(parameters, reference)).is_err()
                    };
                    let unknown: Vec<_> =
                        given.iter_mut().filter_map(|(name, value)| fails(value).then(|| name.clone())).collect();
                    given.retain(|name, _| !unknown.contains(name));
                    let mut known = known_so_far(&call.workflow, &given)
                        .inspect_err(|why| preview.warning = Some(why.clone()))
                        .unwrap_or_default();
                    known.retain(|name, _| !unknown.contains(name));
                    inner = Box::pin(self.preview_steps(&call.workflow, &known)).await?;
                }
                _ => {}
            }
            // Freezing its nodes would leave out those that do not exist yet.
            let mut earlier =
                workflow.steps.iter().zip(workflow.ancestors(position)).filter(|(_, is_earlier)| *is_earlier);
            let follows_provisioning = earlier.any(|(earlier, _)| provisions(&earlier.work));
            let inner =
                inner.into_iter().map(|inner| StepPreview { name: format!("{}/{}", step.name, inner.name), ..inner });
            previews.extend([preview].into_iter().chain(inner).map(|preview| {
                match follows_provisioning && preview.is_resolved {
                    true => StepPreview { is_resolved: false, warning: Some(NOT_YET_KNOWN.into()), ..preview },
                    false => preview,
                }
            }));
        }
        Ok(previews)
    }

    async fn preview_rollout(
        &self,
        rollout: &Rollout,
        parameters: &JsonObject,
        preview: &mut StepPreview,
    ) -> Result<()> {
        let Ok(selector) = targets::selector(&rollout.nodes, parameters).map_err(|why| preview.warning = Some(why))
        else {
            return Ok(());
        };
        let nodes = self.matching(&selector).await?;
        let planned = plan(rollout, self.candidates(rollout, &nodes).await?);
        let by_id: HashMap<_, _> = nodes.iter().map(|node| (node.id, node)).collect();
        let waves = planned.chunk_by(|one, next| one.wave == next.wave);
        preview.waves =
            waves.map(|wave| wave.iter().map(|planned| by_id[&planned.node.id].clone()).collect()).collect();
        preview.warning = why_infeasible(rollout, &planned);
        preview.is_resolved = true;
        Ok(())
    }
}

fn provisions(work: &Work) -> bool {
    match work {
        Work::Workflow(call) => call.workflow.steps.iter().any(|step| provisions(&step.work)),
        other => matches!(other, Work::Provision(_)),
    }
}

/// The parameters that are given or have a default, without the secret ones.
fn known_so_far(workflow: &Workflow, given: &JsonObject) -> Result<JsonObject, String> {
    let open = workflow.parameters.iter().filter(|parameter| parameter.kind != ParameterKind::Secret);
    let valued =
        open.filter_map(|parameter| Some((parameter, given.get(&parameter.name).or(parameter.default.as_ref())?)));
    valued.map(|(parameter, value)| Ok((parameter.name.clone(), parameter.read(value)?))).collect()
}
