//! A health check probes its nodes at an interval, and may heal those on which it fails.
//!
//! `task` runs the checks, `findings` turns their results into each node's health, and `healer` starts the executions
//! that heal. This file has the use cases.

mod findings;
mod healer;
mod task;

use std::sync::Arc;

use serde_json::json;
use thenward_core::paging::sliced_page;
use thenward_core::{Actor, Core, Error, Result};
use thenward_executions::Executor;
use thenward_fleet::NodeIndex;
use thenward_model::core::event::{EventKind, NewEvent};
use thenward_model::core::list::{List, Paging};
use thenward_model::core::name::NameKind;
use thenward_model::core::rights::Permission;
use thenward_model::executions::workflow::{Action, Check, template};
use thenward_model::fleet::selector::Selector;
use thenward_model::machines::health::{CheckDefinition, HealthCheck, NodeHealth};
use thenward_store::{CheckRow, Initiator, Write};

pub(crate) use self::healer::Healer;
use self::healer::action_of;
pub(crate) use self::task::HealthTask;
use crate::plans::{Plan, Plans, describe_cancelled};

const MAX_CHECKS: usize = 200;
const MAX_RUNGS: usize = 10;

/// The use cases for health checks and healing.
pub struct HealthChecks {
    core: Arc<Core>,
    index: Arc<NodeIndex>,
    executor: Arc<Executor>,
    plans: Arc<Plans>,
}

impl HealthChecks {
    pub(crate) fn new(core: Arc<Core>, index: Arc<NodeIndex>, executor: Arc<Executor>, plans: Arc<Plans>) -> Arc<Self> {
        Arc::new(Self { core, index, executor, plans })
    }

    /// Lists the checks by name, each with the number of its nodes in each state.
    pub async fn health_checks(&self, actor: &Actor) -> Result<Vec<HealthCheck>> {
        actor.require(Permission::Read)?;
        let mut db = self.core.read();
        let counts = db.health_counts().await?;
        let describe = |row: CheckRow| {
            let own_counts = counts.iter().filter(|(check, ..)| *check == row.name);
            HealthCheck {
                states: own_counts.map(|(_, state, nodes)| (*state, *nodes)).collect(),
                is_stopped: row.healing.is_stopped,
                name: row.name,
                definition: row.definition,
                last_execution: row.last_execution,
            }
        };
        Ok(db.checks().await?.into_iter().map(describe).collect())
    }

    pub async fn health_check(&self, actor: &Actor, name: &str) -> Result<HealthCheck> {
        let checks = self.health_checks(actor).await?;
        checks.into_iter().find(|check| check.name == name).ok_or_else(|| Error::no_such("check", name))
    }

    /// Lists the state of each check on each node, the worst first.
    pub async fn health(
        &self,
        actor: &Actor,
        check: Option<&str>,
        node: Option<&str>,
        paging: &Paging,
    ) -> Result<List<NodeHealth>> {
        actor.require(Permission::ReadWithinLimit)?;
        let mut rows = self.core.read().health(check, node).await?;
        let (start, size) = sliced_page(paging)?;
        if actor.own_nodes().is_some() {
            let visible = self.index.snapshot_for(actor, &[]).await?;
            rows.retain(|row| visible.named(&row.node).is_some());
        }
        rows.sort_by(|one, other| {
            (one.state.health, &one.node, &one.check).cmp(&(other.state.health, &other.node, &other.check))
        });
        Ok(List::slice(rows, start, size).map(|row| NodeHealth {
            check: row.check,
            node: row.node,
            state: row.state.health,
            since: row.since,
            message: row.message,
            is_given_up: row.state.is_given_up,
        }))
    }

    /// Adds or changes a check. `source` is its definition, in YAML or JSON.
    pub async fn put_health_check(&self, actor: &Actor, name: &str, source: &str) -> Result<HealthCheck> {
        let who = actor.require(Permission::Operate)?;
        NameKind::Check.check(name)?;
        let definition: CheckDefinition = thenward_model::yaml::read(source)?;
        check_definition(&definition)?;
        let probe = self.parse_probe(name, &definition).await?;
        let mut write = self.core.write_for(actor).await?;
        let earlier = write.check(name).await?;
        if earlier.is_none() && write.checks().await?.len() >= MAX_CHECKS {
            return Err(Error::Conflict(format!("There may be at most {MAX_CHECKS} checks")));
        }
        let saved = NewEvent::new(EventKind::CheckSaved, format!("The check {name} was saved"));
        let saved = saved.changing(name, earlier.as_ref().map(|row| &row.definition), &definition);
        let last_execution = earlier.as_ref().and_then(|row| row.last_execution);
        let healing = earlier.map(|row| row.healing).unwrap_or_default();
        write.check_put(&CheckRow { name: name.to_owned(), definition, probe, healing, last_execution }).await?;
        record_change(&mut write, who, name, saved).await?;
        write.commit().await?;
        self.health_check(actor, name).await
    }

    /// Deletes a check, and cancels the healing that it has under way.
    pub async fn delete_health_check(&self, actor: &Actor, name: &str) -> Result<()> {
        let who = actor.require(Permission::Operate)?;
        let mut driver = self.executor.begin_for(actor, who).await?;
        let row = driver.write.check(name).await?.ok_or_else(|| Error::no_such("check", name))?;
        driver.write.check_delete(name).await?;
        let cancelled = driver.cancel_started_by(&Initiator::Check(name.to_owned()), who).await?;
        let message = format!("The check {name} was deleted{}", describe_cancelled(&cancelled));
        let deleted = NewEvent::new(EventKind::CheckDeleted, message).changing(name, row.definition, ());
        record_change(&mut driver.write, who, name, deleted).await?;
        driver.commit().await
    }

    /// Lets a check heal again, with its whole budget, and with every node back at the first rung of the ladder.
    pub async fn resume_healing(&self, actor: &Actor, name: &str) -> Result<HealthCheck> {
        let who = actor.require(Permission::Operate)?;
        let mut write = self.core.write_for(actor).await?;
        let row = write.check(name).await?.ok_or_else(|| Error::no_such("check", name))?;
        let resumed = NewEvent::new(EventKind::HealingResumed, format!("Healing for {name} was resumed"));
        let resumed = resumed.changing(name, json!({ "stopped": row.healing.is_stopped }), json!({ "stopped": false }));
        write.check_put(&CheckRow { healing: Default::default(), ..row }).await?;
        record_change(&mut write, who, name, resumed).await?;
        write.commit().await?;
        self.health_check(actor, name).await
    }

    /// Has the workflow checker read a check's probe and its ladder's actions, as one step. Gives the probe.
    async fn parse_probe(&self, name: &str, definition: &CheckDefinition) -> Result<Check> {
        let rungs = definition.heal.iter().flat_map(|heal| &heal.ladder);
        let mut actions: Vec<_> = rungs.filter_map(action_of).collect();
        actions.push(json!({ "ready": definition.check }));
        let plan = Plan::default().then("check", json!({ "nodes": definition.nodes, "do": actions }));
        let workflow = self.plans.check(name, plan).await?;
        match workflow.steps[0].rollout().and_then(|rollout| rollout.actions.last()) {
            Some(Action::Ready(ready)) => Ok(ready.check.clone()),
            _ => Err(Error::internal("A check was read as something else")),
        }
    }
}

/// Records a person's change to a check. Its nodes go back to the first rung, and the health task reloads them.
async fn record_change(write: &mut Write, who: &str, name: &str, event: NewEvent) -> Result<()> {
    let mut rows = write.health(Some(name), None).await?;
    for row in &mut rows {
        row.state.start_over();
    }
    write.health_put(&rows).await?;
    write.definitions_changed().await?;
    Ok(write.events_append(Some(who), [event.with("check", name)]).await?)
}

/// Checks the parts of a definition that the workflow checker does not see.
fn check_definition(definition: &CheckDefinition) -> Result<()> {
    let CheckDefinition { nodes, check, fails, passes, heal, .. } = definition;
    if nodes.trim().is_empty() {
        return Err(Error::Invalid("A check needs “nodes”, such as: nodes: role = \"web\"".into()));
    }
    if !check.is_object() {
        return Err(Error::Invalid("“check” must be a map, such as { tcp: 8080 } or { http: URL }".into()));
    }
    if template::contains_template(&json!(definition).to_string()) {
        return Err(Error::Invalid("A check can hold no template".into()));
    }
    if !(1..=100).contains(fails) || !(1..=100).contains(passes) {
        return Err(Error::Invalid("“fails” and “passes” must be from 1 to 100".into()));
    }
    if let Some(heal) = heal
        && (!(1..=MAX_RUNGS).contains(&heal.ladder.len()) || !(1..=1000).contains(&heal.budget))
    {
        let why = format!("“heal” needs a “ladder” of 1 to {MAX_RUNGS} rungs, and a “budget” from 1 to 1000");
        return Err(Error::Invalid(why));
    }
    Selector::parse(nodes)?;
    Ok(())
}
