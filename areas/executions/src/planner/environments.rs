//! Says in a preview which nodes a step could not pin, or try another environment on.

use std::collections::{BTreeMap, BTreeSet};

use thenward_core::{Actor, Error, Result};
use thenward_model::JsonObject;
use thenward_model::core::rights::Permission;
use thenward_model::core::text::{count, some_of};
use thenward_model::executions::start::StepPreview;
use thenward_model::executions::workflow::{Action, Step, Workflow, template};
use thenward_model::fleet::role_rules::RoleRules;

use super::Planner;
use crate::environments::{describe_not_allowed, why_cannot_pin};
use crate::targets::parameter_value;

impl Planner {
    /// Gives a sentence for each reason why a step's other environment would fail on some of its nodes.
    pub(super) async fn environment_warnings(
        &self,
        actor: &Actor,
        workflow: &Workflow,
        parameters: &JsonObject,
        previews: &[StepPreview],
    ) -> Result<Vec<String>> {
        let mut db = self.core.read();
        let mut warnings = Vec::new();
        for preview in previews {
            let rollout = workflow.position(&preview.name).and_then(|step| workflow.steps[step].rollout());
            let Some((is_pin, written)) = rollout.and_then(|it| it.actions.iter().find_map(environment_of)) else {
                continue;
            };
            let filled = template::fill_text(written, &mut |reference| parameter_value(parameters, reference)).ok();
            let rules = RoleRules::with_traits(db.roles().await?, db.traits().await?).map_err(Error::internal)?;
            let snapshot = self.index.snapshot().await?;
            let rows: Vec<_> =
                preview.waves.iter().flatten().filter_map(|it| snapshot.named(&it.name).cloned()).collect();
            drop(snapshot);

            let mut by_reason = BTreeMap::<_, Vec<_>>::new();
            for row in &rows {
                let obstacle = if is_pin { why_cannot_pin(&mut db, &row.record, None).await? } else { None };
                let placement = &row.record.placement;
                let is_forbidden = |environment: &&str| {
                    let needs_role = match is_pin {
                        true => !actor.may(Permission::Administer),
                        false => placement.environment.as_ref().is_some_and(|assigned| assigned != environment),
                    };
                    needs_role && !rules.allows_trial(placement.role.as_deref(), environment)
                };
                if let Some(why) = obstacle.or_else(|| filled.as_deref().filter(is_forbidden).map(describe_not_allowed))
                {
                    by_reason.entry(why).or_default().push(&row.node.name);
                }
            }
            for (why, names) in by_reason {
                let nodes = count(names.len(), "node");
                warnings.push(format!("“{}” would fail on {nodes}: {}. {why}.", preview.name, some_of(&names)));
            }
        }
        Ok(warnings)
    }
}

/// The environments that a workflow's steps pin their nodes to or try, as far as the parameters fill them.
pub(super) fn named_in(workflow: &Workflow, parameters: &JsonObject) -> BTreeSet<String> {
    let actions = workflow.steps.iter().filter_map(Step::rollout).flat_map(|rollout| &rollout.actions);
    let fill =
        |(_, written)| template::fill_text(written, &mut |reference| parameter_value(parameters, reference)).ok();
    actions.filter_map(environment_of).filter_map(fill).collect()
}

/// Whether an action is a pin, and the environment that it names, if it names one.
fn environment_of(action: &Action) -> Option<(bool, &str)> {
    match action {
        Action::Pin { environment } => Some((true, environment)),
        Action::Converge(converge) => Some((false, converge.environment.as_deref()?)),
        _ => None,
    }
}
