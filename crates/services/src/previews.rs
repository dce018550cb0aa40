//! What starting a workflow would do, including the impact of any nodes that it would remove.

use std::collections::BTreeMap;
use std::sync::Arc;

use thenward_changes::Impacts;
use thenward_core::{Actor, Result};
use thenward_executions::Planner;
use thenward_model::JsonObject;
use thenward_model::core::rights::Permission;
use thenward_model::executions::start::{Preview, Start, StepPreview};
use thenward_model::executions::workflow::Parameter;
use thenward_model::fleet::node::Node;

use crate::areas::Areas;
use crate::departures::ImpactAnalysis;

/// The use case that previews a workflow.
pub struct Previews {
    planner: Arc<Planner>,
    impact: ImpactAnalysis,
    code_impacts: Arc<Impacts>,
}

impl Previews {
    pub(crate) fn new(areas: &Areas) -> Self {
        Self {
            planner: areas.executions.planner.clone(),
            impact: ImpactAnalysis::new(areas),
            code_impacts: areas.changes.impacts.clone(),
        }
    }

    /// Gives the version of the workflow that a start would run, and the parameters that the actor may give it.
    pub async fn parameters(&self, actor: &Actor, name: &str, given: &JsonObject) -> Result<(u32, Vec<Parameter>)> {
        self.planner.parameters(actor, name, given).await
    }

    /// Hides the values with secret names in what an actor has typed, so that the rest can go into an address.
    ///
    /// The answer is whether there was such a value.
    pub fn hide_secrets(&self, actor: &Actor, values: &mut JsonObject) -> Result<bool> {
        actor.require(Permission::ReadWithinLimit)?;
        Ok(self.planner.hide_secrets(values))
    }

    /// Says what starting the workflow would do, as the fleet is now.
    ///
    /// `start` may leave out secrets, and any other parameter that no selector uses.
    pub async fn preview(&self, actor: &Actor, name: &str, start: &Start) -> Result<Preview> {
        let mut preview = self.planner.preview(actor, name, start).await?;
        let leaving = removed_nodes(&preview.steps);
        if !leaving.is_empty() {
            preview.impact = Some(self.impact.of_removing(actor, &leaving, Some(name)).await?);
        }
        for environment in std::mem::take(&mut preview.environments) {
            preview.warnings.extend(self.code_impacts.warning_about(actor, &environment).await?);
        }
        Ok(preview)
    }
}

/// The nodes that the steps are already known to decommission or destroy, once each and by name.
fn removed_nodes(steps: &[StepPreview]) -> Vec<&Node> {
    let removing_steps = steps.iter().filter(|step| step.is_resolved && step.removes);
    let nodes = removing_steps.flat_map(|step| step.waves.iter().flatten());
    let by_name: BTreeMap<_, _> = nodes.map(|node| (&node.name, node)).collect();
    by_name.into_values().collect()
}
