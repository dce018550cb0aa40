//! Heals a check's failing nodes, one at a time, by starting an execution for the next rung of the check's ladder.

use std::collections::BTreeMap;
use std::sync::Arc;

use chrono::{DateTime, Utc};
use serde_json::{Value, json};
use thenward_core::{Core, Result};
use thenward_engine::healing::{Circumstances, HealingDecision};
use thenward_executions::{Executor, acting, blackouts, restraint};
use thenward_fleet::NodeIndex;
use thenward_model::automation::trigger::AUTOMATION;
use thenward_model::core::event::{EventKind, NewEvent};
use thenward_model::core::text::count;
use thenward_model::executions::execution::ExecutionId;
use thenward_model::fleet::node::Presence;
use thenward_model::fleet::selector_text::SelectorText;
use thenward_model::machines::group::GroupDefinition;
use thenward_model::machines::health::{Healing, Repair};
use thenward_model::machines::machine::Phase;
use thenward_store::{Acting, CheckRow, Db, GroupRow, HealthRow, Initiator, MachineRow};

use crate::plans::{Drain, Plan, Plans, PreparedExecution};

pub(crate) struct Healer {
    core: Arc<Core>,
    index: Arc<NodeIndex>,
    executor: Arc<Executor>,
    plans: Arc<Plans>,
}

/// A failing node, with what healing needs to know of it.
struct Target<'a> {
    name: String,
    /// The node's machine, if Thenward made it and so can replace it.
    machine: Option<MachineRow>,
    /// The group that the machine belongs to.
    group: Option<&'a GroupRow>,
    circumstances: Circumstances,
}

/// A decision for one node, which has yet to be stored.
struct Attempt<'a> {
    target: Target<'a>,
    decision: HealingDecision,
    /// The check, with the decision counted against its budget.
    check: CheckRow,
    /// The node's row, with its new place on the ladder.
    health: HealthRow,
}

impl Healer {
    pub fn new(core: Arc<Core>, index: Arc<NodeIndex>, executor: Arc<Executor>, plans: Arc<Plans>) -> Arc<Self> {
        Arc::new(Self { core, index, executor, plans })
    }

    /// Acts on the first of a check's nodes that needs healing and can have it now, if there is one.
    pub(super) async fn heal_one(&self, check: &CheckRow, nodes: &mut BTreeMap<String, HealthRow>) -> Result<()> {
        let definition = &check.definition;
        let Some(healing) = &definition.heal else { return Ok(()) };
        let failing: Vec<_> = nodes.values_mut().filter(|row| row.state.needs_healing(definition)).collect();
        if check.healing.is_stopped || failing.is_empty() {
            return Ok(());
        }
        let mut db = self.core.read();
        if is_open(&mut db, check.last_execution).await? || restraint::reason(&mut db).await?.is_some() {
            return Ok(());
        }
        let groups = db.groups().await?;
        for row in failing {
            let Some(target) = read_target(&mut db, &row.node, &groups, self.core.now()).await? else { continue };
            let mut next_check = check.clone();
            let mut health = row.clone();
            let now = self.core.now();
            let decision = next_check.healing.decide(&mut health.state, definition, now, target.circumstances);
            let Some(decision) = decision else { continue };
            let attempt = Attempt { target, decision, check: next_check, health };
            if let Some(stored) = self.carry_out(attempt, healing, check, &groups).await? {
                *row = stored;
            }
            break;
        }
        Ok(())
    }

    /// Stores a decision and starts its execution, and gives the node's row as it was stored.
    ///
    /// Nothing happens if the check or the groups are no longer as they were seen, or automation is now held back.
    async fn carry_out(
        &self,
        attempt: Attempt<'_>,
        healing: &Healing,
        seen_check: &CheckRow,
        seen_groups: &[GroupRow],
    ) -> Result<Option<HealthRow>> {
        let Attempt { target, decision, mut check, health } = attempt;
        let execution = match &decision {
            HealingDecision::Try(rung) => Some(self.prepare_execution(&check, healing, rung, &target).await?),
            HealingDecision::GiveUp | HealingDecision::OutOfBudget => None,
        };

        let starter = Acting::Check(check.name.clone());
        let mut driver = self.executor.begin_as(AUTOMATION).await?;
        if driver.write.check(&check.name).await?.as_ref() != Some(seen_check)
            || (target.group.is_some() && driver.write.groups().await? != seen_groups)
            || restraint::reason(&mut driver.write).await?.is_some()
            || acting::status(&mut driver.write, &starter).await?.pause.is_some()
        {
            return Ok(None);
        }
        let event = decision_event(&decision, &check.name, &target.name, healing);
        match execution {
            Some(execution) => check.last_execution = Some(execution.start(&mut driver, &starter, event).await?),
            None => driver.write.events_append(Some(AUTOMATION), [event]).await?,
        }
        // The group takes the execution for its own. Otherwise it too would make up for the machine that goes.
        if let Some(group) = target.group
            && decision == HealingDecision::Try(Repair::Replace)
        {
            let mut group = group.clone();
            group.scaling.last_execution = check.last_execution;
            group.scaling.ruled_at = None;
            driver.write.group_put(&group).await?;
        }
        driver.write.check_put(&check).await?;
        driver.write.health_put(std::slice::from_ref(&health)).await?;
        driver.commit().await?;
        Ok(Some(health))
    }

    /// Builds the workflow that tries one rung on a node, and then waits for the check to pass.
    async fn prepare_execution(
        &self,
        check: &CheckRow,
        healing: &Healing,
        rung: &Repair,
        target: &Target<'_>,
    ) -> Result<PreparedExecution> {
        let question = healing.approval.then(|| format!("{} is failing on {}. Try “{rung}”?", check.name, target.name));
        let plan = Plan::new(question);
        let mut ready = check.definition.check.clone();
        ready["within"] = healing.within.to_string().into();
        let plan = match &target.machine {
            Some(machine) if *rung == Repair::Replace => {
                self.plan_replacement(plan, machine, target.group, ready).await?
            }
            _ => {
                let nodes = SelectorText::equals("name", &target.name).to_string();
                plan.then("heal", json!({ "nodes": nodes, "do": action_of(rung), "ready": ready }))
            }
        };
        let mut workflow = self.plans.check(&format!("heal-{}", check.name), plan).await?;
        super::secrets::mark_healing(&mut workflow, &check.definition, &self.core.read().sensitive_inputs().await?);
        Ok(PreparedExecution {
            workflow,
            initiator: Initiator::Check(check.name.clone()),
            skips: self.index.disabled_nodes().await?,
        })
    }

    /// Adds the steps that replace a machine with one that must pass the check `ready`.
    async fn plan_replacement(
        &self,
        plan: Plan,
        old: &MachineRow,
        group: Option<&GroupRow>,
        ready: Value,
    ) -> Result<Plan> {
        let mut template = match group {
            Some(group) => group.definition.clone(),
            None => GroupDefinition {
                role: old.machine.role.clone(),
                provider: old.machine.provider.clone(),
                ..GroupDefinition::default()
            },
        };
        template.ready = Some(ready);
        template.environment = old.environment.clone().or(template.environment);
        let leaving = std::slice::from_ref(&old.machine.name);
        let plan = if group.is_some() {
            // A group must not exceed its maximum, and it makes up for a new machine that fails.
            plan.remove_machines(&template, leaving, Drain::MayFail).add_machines(&template, 1, &[])
        } else {
            // Nothing would make up for a machine outside a group, so it is kept until its successor works.
            plan.add_machines(&template, 1, &[]).remove_machines(&template, leaving, Drain::MayFail)
        };
        Ok(plan.converge_dependants(self.plans.dependants_of(&template).await?))
    }
}

/// The workflow action for a rung. Replacing a machine takes several steps, and so has none.
pub(super) fn action_of(rung: &Repair) -> Option<Value> {
    match rung {
        Repair::Restart(service) => Some(json!({ "service": service, "action": "restart" })),
        Repair::Converge | Repair::Reboot => Some(rung.to_string().into()),
        Repair::Replace => None,
    }
}

/// Reads what healing needs to know of a node. Gives `None` if the node no longer exists.
async fn read_target<'a>(
    db: &mut Db,
    name: &str,
    groups: &'a [GroupRow],
    now: DateTime<Utc>,
) -> Result<Option<Target<'a>>> {
    let Some(node) = db.node_named(name).await?.map(|row| row.node) else { return Ok(None) };
    let machine = db.machine(name).await?.filter(|row| row.machine.state == Phase::Ready);
    let group = machine.as_ref().and_then(|MachineRow { machine, .. }| {
        groups.iter().find(|row| row.definition.role == machine.role && row.definition.provider == machine.provider)
    });
    let is_held = db.execution_holding(node.id).await?.is_some();
    let is_in_blackout = !blackouts::active::on_nodes(db, now, vec![node.id], None).await?.is_empty();
    let is_group_changing = is_open(db, group.and_then(|group| group.scaling.last_execution)).await?;
    // A replacement runs the group's own drain, and relies on the group to make up for a new machine that fails.
    let is_group_paused = match group {
        Some(group) => acting::status(db, &Acting::Group(group.name.clone())).await?.pause.is_some(),
        None => false,
    };
    let circumstances = Circumstances {
        is_reachable: node.presence == Presence::Online,
        is_replaceable: machine.is_some() && !is_group_paused,
        must_wait: is_held || is_in_blackout || is_group_changing || node.disabled.is_some(),
    };
    Ok(Some(Target { name: node.name, machine, group, circumstances }))
}

fn decision_event(decision: &HealingDecision, check: &str, node: &str, healing: &Healing) -> NewEvent {
    let (kind, consequence) = match decision {
        HealingDecision::Try(rung) => (EventKind::HealingStarted, format!("so healing tries “{rung}”")),
        HealingDecision::GiveUp => (EventKind::HealingAbandoned, "and healing has nothing left to try".into()),
        HealingDecision::OutOfBudget => {
            let attempts = count(healing.budget, "attempt");
            (EventKind::HealingStopped, format!("and healing has stopped, after {attempts} in {}", healing.period))
        }
    };
    NewEvent::new(kind, format!("{check} is failing on {node}, {consequence}")).on_node(node).with("check", check)
}

/// Whether there is an execution, and it has not ended.
async fn is_open(db: &mut Db, execution: Option<ExecutionId>) -> Result<bool> {
    let Some(id) = execution else { return Ok(false) };
    Ok(db.execution_status(id).await?.is_some_and(|status| !status.state.has_ended()))
}
