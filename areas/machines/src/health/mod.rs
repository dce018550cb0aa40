//! A health check probes its nodes at an interval, and may heal those on which it fails.
//!
//! `task` runs the checks, `findings` turns their results into each node's health, and `healer` starts the executions
//! that heal. `saving` stores checks, and this file has the use cases.

mod findings;
mod healer;
mod saving;
mod secrets;
mod task;
mod validation;

use std::collections::HashSet;
use std::sync::Arc;

use serde_json::json;
use thenward_core::paging::sliced_page;
use thenward_core::{Actor, Core, Error, Precondition, Result};
use thenward_executions::Executor;
use thenward_executions::acting::{self, OwnerStatus};
use thenward_fleet::NodeIndex;
use thenward_model::core::event::{EventKind, NewEvent};
use thenward_model::core::list::{List, Paging};
use thenward_model::core::name::NameKind;
use thenward_model::core::rights::Permission;
use thenward_model::executions::workflow::{Action, Check};
use thenward_model::fleet::selector::Selector;
use thenward_model::machines::health::{CheckDefinition, HealthCheck, HealthFilter, NodeHealth};
use thenward_model::machines::source;
use thenward_store::{Acting, CheckRow};

pub(crate) use self::healer::Healer;
use self::healer::action_of;
pub use self::saving::{CheckDraft, check_versions, remove_check};
use self::saving::{record_change, version};
pub(crate) use self::task::HealthTask;
use crate::plans::{Plan, Plans};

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
        let mut checks = Vec::new();
        let mut rows = db.checks().await?;
        // The version is then that of what is shown, so that no guess at a secret can be tested against it.
        if let Some(names) = self.core.hidden_from(actor) {
            let known = db.sensitive_inputs().await?;
            rows = rows.iter().map(|row| secrets::hidden(row, &known, Some(names))).collect();
        }
        for row in rows {
            let OwnerStatus { owner, pause } = acting::status(&mut db, &Acting::Check(row.name.clone())).await?;
            let own_counts = counts.iter().filter(|(check, ..)| *check == row.name);
            checks.push(HealthCheck {
                states: own_counts.map(|(_, state, nodes)| (*state, *nodes)).collect(),
                is_stopped: row.healing.is_stopped,
                source: source_of(&row),
                version: version(&row),
                name: row.name,
                definition: row.definition,
                last_execution: row.last_execution,
                owner,
                owner_pause: pause,
            });
        }
        Ok(checks)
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
        self.health_matching(actor, HealthFilter { check, node, state: None }, paging).await
    }

    /// Like [`Self::health`], and can keep to one state.
    pub async fn health_matching(
        &self,
        actor: &Actor,
        filter: HealthFilter<'_>,
        paging: &Paging,
    ) -> Result<List<NodeHealth>> {
        actor.require(Permission::ReadWithinLimit)?;
        let mut rows = self.core.read().health(filter.check, filter.node).await?;
        rows.retain(|row| filter.state.is_none_or(|state| state == row.state.health));
        let (start, size) = sliced_page(paging)?;
        if actor.own_nodes().is_some() {
            let visible = self.index.snapshot_for(actor).await?;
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
            message: row.message.filter(|_| actor.may(Permission::ReadOutput)),
            is_given_up: row.state.is_given_up,
        }))
    }

    /// Adds or changes a check, and makes the actor its owner. `text` is its definition, in YAML or JSON.
    pub async fn put_health_check(
        &self,
        actor: &Actor,
        name: &str,
        text: &str,
        expected: &Precondition,
    ) -> Result<HealthCheck> {
        let draft = self.draft_health_check(actor, name, text).await?;
        let mut write = self.core.write_for(actor).await?;
        draft.store(&mut write, actor, expected).await?;
        write.commit().await?;
        self.health_check(actor, name).await
    }

    /// Checks a check's text, for a caller that stores it in a transaction of its own.
    pub async fn draft_health_check(&self, actor: &Actor, name: &str, text: &str) -> Result<CheckDraft> {
        actor.require(Permission::Operate)?;
        let (definition, probe) = self.parse(name, text).await?;
        let stored_text = self.core.read().check(name).await?.as_ref().map(source_of);
        let source = Some(source::to_store(text, stored_text.as_deref())?);
        let known = self.core.read().sensitive_inputs().await?;
        Ok(CheckDraft { name: name.to_owned(), definition, source, probe, known })
    }

    /// Deletes a check, and cancels the healing that it has under way.
    pub async fn delete_health_check(&self, actor: &Actor, name: &str, expected: &Precondition) -> Result<()> {
        let who = actor.require(Permission::Operate)?;
        let known = self.core.read().sensitive_inputs().await?;
        let mut driver = self.executor.begin_for(actor, who).await?;
        remove_check(&mut driver, who, name, expected, &known).await?;
        driver.commit().await
    }

    /// Lets a check heal again, with its whole budget, and with every node back at the first rung of the ladder.
    ///
    /// If the check was paused for its owner, the actor takes it over.
    pub async fn resume_healing(&self, actor: &Actor, name: &str) -> Result<HealthCheck> {
        let who = actor.require(Permission::Operate)?;
        let mut write = self.core.write_for(actor).await?;
        let row = write.check(name).await?.ok_or_else(|| Error::no_such("check", name))?;
        let resumed = NewEvent::new(EventKind::HealingResumed, format!("Healing for {name} was resumed"));
        let resumed = resumed.changing(name, json!({ "stopped": row.healing.is_stopped }), json!({ "stopped": false }));
        write.check_put(&CheckRow { healing: Default::default(), ..row }).await?;
        acting::take_over(&mut write, &Acting::Check(name.to_owned()), actor, who).await?;
        record_change(&mut write, who, name, resumed).await?;
        write.commit().await?;
        self.health_check(actor, name).await
    }

    /// Lists the machines that a check with this text would destroy and make anew, if it failed on them.
    pub async fn replaceable_machines(&self, actor: &Actor, name: &str, text: &str) -> Result<Vec<String>> {
        actor.require(Permission::Read)?;
        let (definition, _) = self.parse(name, text).await?;
        self.core.require_selector(actor, Some(&definition.nodes))?;
        if !definition.may_replace() {
            return Ok(Vec::new());
        }
        let selector = Selector::parse(&definition.nodes)?;
        let mut machines = self.core.read().machines_ready().await?;
        let snapshot = self.index.snapshot_with(&selector.needs()).await?;
        let checked: HashSet<_> = snapshot.matching(&selector).map(|row| row.node.name.as_str()).collect();
        machines.retain(|name| checked.contains(name.as_str()));
        Ok(machines)
    }

    /// Parses and checks a definition. Gives it with its probe.
    async fn parse(&self, name: &str, text: &str) -> Result<(CheckDefinition, Check)> {
        NameKind::Check.check(name)?;
        crate::source::check_size(text)?;
        let definition: CheckDefinition = thenward_model::yaml::read(text)?;
        validation::check_definition(&definition)?;
        let probe = self.parse_probe(name, &definition).await?;
        Ok((definition, probe))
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
            _ => Err(Error::internal("A health check's definition was not parsed as a check")),
        }
    }
}

/// Gives a check's YAML. It is written anew for a check that has none stored.
fn source_of(row: &CheckRow) -> String {
    row.source.clone().unwrap_or_else(|| source::write(&row.definition))
}
