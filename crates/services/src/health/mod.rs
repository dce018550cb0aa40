//! Health checks: saving them and showing them. [`rounds`] makes them, and heals.

mod rounds;
mod vitals;

use serde_json::json;
use thenward_model::core::event::{EventKind, NewEvent};
use thenward_model::core::list::{List, Paging};
use thenward_model::core::name::NameKind;
use thenward_model::core::rights::Permission;
use thenward_model::executions::workflow::{Action, Check, template};
use thenward_model::fleet::selector::Selector;
use thenward_model::machines::health::{CheckDefinition, Healing, HealthCheck, NodeHealth, Rung};
use thenward_store::{CheckRow, HealthRow, Write};

pub use self::vitals::{STRAIN, Vitals};
use crate::machines::Plan;
use crate::{Actor, Error, Result, Services, sliced_page};

const MAX_CHECKS: usize = 200;
const MAX_RUNGS: usize = 10;

impl Services {
    /// By name.
    pub async fn health_checks(&self, actor: &Actor) -> Result<Vec<HealthCheck>> {
        actor.require(Permission::Read)?;
        let mut db = self.store.read();
        let counts = db.health_counts().await?;
        let describe = |CheckRow { name, definition, healing, last_execution, .. }| HealthCheck {
            states: counts
                .iter()
                .filter(|(check, ..)| *check == name)
                .map(|(_, state, nodes)| (*state, *nodes))
                .collect(),
            is_stopped: healing.is_stopped,
            name,
            definition,
            last_execution,
        };
        Ok(db.checks().await?.into_iter().map(describe).collect())
    }

    pub async fn health_check(&self, actor: &Actor, name: &str) -> Result<HealthCheck> {
        self.health_checks(actor)
            .await?
            .into_iter()
            .find(|check| check.name == name)
            .ok_or_else(|| Error::no_such("check", name))
    }

    /// The worst first.
    pub async fn health(
        &self,
        actor: &Actor,
        check: Option<&str>,
        node: Option<&str>,
        paging: &Paging,
    ) -> Result<List<NodeHealth>> {
        actor.require(Permission::ReadOwn)?;
        let mut rows = self.store.read().health(check, node).await?;
        let (start, size) = sliced_page(paging)?;
        if actor.own_nodes().is_some() {
            let fleet = self.fleet_for(actor, &[]).await?;
            rows.retain(|row| fleet.named(&row.node).is_some());
        }
        rows.sort_by(|one, other| {
            (one.state.health, &one.node, &one.check).cmp(&(other.state.health, &other.node, &other.check))
        });
        let describe = |HealthRow { check, node, since, message, state }| NodeHealth {
            check,
            node,
            state: state.health,
            since,
            message,
            is_given_up: state.is_given_up,
        };
        Ok(List::slice(rows, start, size).map(describe))
    }

    /// Takes YAML or JSON.
    pub async fn put_health_check(&self, actor: &Actor, name: &str, source: &str) -> Result<HealthCheck> {
        let who = actor.require(Permission::Operate)?;
        NameKind::Check.check(name)?;
        let definition: CheckDefinition = thenward_wire::json::convert(thenward_wire::yaml::read(source)?, "")?;
        let probe = self.read_probe(name, &definition).await?;
        let mut write = self.write_for(actor).await?;
        let earlier = write.check(name).await?;
        if earlier.is_none() && write.checks().await?.len() >= MAX_CHECKS {
            return Err(Error::Conflict(format!("There may be at most {MAX_CHECKS} checks")));
        }
        let saved = NewEvent::new(EventKind::CheckSaved, format!("The check {name} was saved"));
        let saved = saved.changing(name, earlier.as_ref().map(|row| &row.definition), &definition);
        let (healing, last_execution) = earlier.map(|row| (row.healing, row.last_execution)).unwrap_or_default();
        write.check_put(&CheckRow { name: name.to_owned(), definition, probe, healing, last_execution }).await?;
        self.start_over(write, who, name, saved).await?;
        self.health_check(actor, name).await
    }

    pub async fn delete_health_check(&self, actor: &Actor, name: &str) -> Result<()> {
        let who = actor.require(Permission::Operate)?;
        let mut write = self.write_for(actor).await?;
        let row = write.check(name).await?.ok_or_else(|| Error::no_such("check", name))?;
        write.check_delete(name).await?;
        let deleted = NewEvent::new(EventKind::CheckDeleted, format!("The check {name} was deleted"));
        self.start_over(write, who, name, deleted.changing(name, row.definition, ())).await
    }

    /// With a whole budget, and every node at the foot of the ladder.
    pub async fn resume_healing(&self, actor: &Actor, name: &str) -> Result<HealthCheck> {
        let who = actor.require(Permission::Operate)?;
        let mut write = self.write_for(actor).await?;
        let row = write.check(name).await?.ok_or_else(|| Error::no_such("check", name))?;
        let resumed = NewEvent::new(EventKind::HealingResumed, format!("Healing for {name} was resumed"));
        let resumed = resumed.changing(name, json!({ "stopped": row.healing.is_stopped }), json!({ "stopped": false }));
        write.check_put(&CheckRow { healing: Default::default(), ..row }).await?;
        self.start_over(write, who, name, resumed).await?;
        self.health_check(actor, name).await
    }

    async fn start_over(&self, mut write: Write, who: &str, name: &str, event: NewEvent) -> Result<()> {
        let mut rows = write.health(Some(name), None).await?;
        rows.iter_mut().for_each(|row| row.state.start_over());
        write.health_put(&rows).await?;
        write.definitions_changed().await?;
        write.events_append(Some(who), [event.with("check", name)]).await?;
        Ok(write.commit().await?)
    }

    async fn read_probe(&self, name: &str, definition: &CheckDefinition) -> Result<Check> {
        let CheckDefinition { nodes, check, fails, passes, heal, .. } = definition;
        let is_unfit = |Healing { ladder, budget, .. }: &Healing| {
            !(1..=MAX_RUNGS).contains(&ladder.len()) || !(1..=1000).contains(budget)
        };
        let fault = match () {
            () if nodes.trim().is_empty() || !check.is_object() => {
                Some("A check needs “nodes”, and a “check” such as { tcp: 8080 }".into())
            }
            () if template::has_any(&json!(definition).to_string()) => Some("A check can hold no template".into()),
            () if [fails, passes].iter().any(|count| !(1..=100).contains(*count)) => {
                Some("“fails” and “passes” must be from 1 to 100".into())
            }
            () => heal
                .iter()
                .any(is_unfit)
                .then(|| format!("“heal” needs a “ladder” of 1 to {MAX_RUNGS} rungs, and a “budget” from 1 to 1000")),
        };
        fault.map_or(Ok(()), |why| Err(Error::Invalid(why)))?;
        Selector::parse(nodes)?;
        let mut actions: Vec<_> = heal.iter().flat_map(|heal| &heal.ladder).filter_map(action_of).collect();
        actions.push(json!({ "ready": check }));
        let workflow =
            self.workflow_of(name, Plan::default().then("check", json!({ "nodes": nodes, "do": actions }))).await?;
        match workflow.steps[0].rollout().and_then(|rollout| rollout.actions.last()) {
            Some(Action::Ready(watch)) => Ok(watch.check.clone()),
            _ => Err(Error::internal("A check was read as something else")),
        }
    }
}

fn action_of(rung: &Rung) -> Option<serde_json::Value> {
    match rung {
        Rung::Restart(service) => Some(json!({ "service": service, "action": "restart" })),
        Rung::Converge | Rung::Reboot => Some(rung.to_string().into()),
        Rung::Replace => None,
    }
}
