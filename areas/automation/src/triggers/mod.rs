//! Workflows' triggers and roles' subscriptions. Both are stored as triggers, which gather events until they start.
//!
//! `readiness` says what a trigger is waiting for, and `starter` starts the execution of one that waits for nothing.
//! This file has the use cases.

mod drafts;
mod launch;
mod pause;
mod quorum;
mod readiness;
mod starter;
mod subscriptions;
mod table;
mod task;
mod trials;

use std::sync::Arc;

use serde_json::json;
use thenward_core::{Actor, Core, Error, Precondition, Result, version_of};
use thenward_executions::acting::{self, OwnerStatus};
use thenward_executions::{Planner, restraint};
use thenward_fleet::{Collections, NodeIndex};
use thenward_model::automation::trigger::{Automation, TriggerState, TriggerStatus, TriggerTrial};
use thenward_model::core::event::{EventKind, NewEvent};
use thenward_model::core::rights::Permission;
use thenward_model::core::text::count;
use thenward_model::fleet::role::Subscriptions as Mode;
use thenward_model::fleet::subscription::{Subscriber, SubscriptionMap};
use thenward_store::{Acting, DamagedRow, Reaction, TriggerRow, Write};

pub use self::pause::{begin_pause, discard_gathered, end_pause};
pub(crate) use self::readiness::Readiness;
pub(crate) use self::starter::Starter;
use self::subscriptions::subscription_name;
pub(crate) use self::subscriptions::{EventsByRole, Subscriptions, subscription_row};
pub use self::table::TriggerTable;
pub(crate) use self::task::TriggerTask;

/// The use cases for triggers and subscriptions.
pub struct Triggers {
    core: Arc<Core>,
    index: Arc<NodeIndex>,
    collections: Arc<Collections>,
    planner: Arc<Planner>,
    readiness: Arc<Readiness>,
}

impl Triggers {
    pub(crate) fn new(
        core: Arc<Core>,
        index: Arc<NodeIndex>,
        collections: Arc<Collections>,
        planner: Arc<Planner>,
        readiness: Arc<Readiness>,
    ) -> Arc<Self> {
        Arc::new(Self { core, index, collections, planner, readiness })
    }

    /// Says what holds automation back: a pause, a suspected partition, and the triggers that are stopped.
    pub async fn automation(&self, actor: &Actor) -> Result<Automation> {
        actor.require(Permission::Read)?;
        let mut db = self.core.read();
        Ok(Automation {
            paused: restraint::pause(&mut db).await?,
            partition: restraint::partition(&mut db).await?,
            stopped: db.triggers_stopped().await?,
            held: Vec::new(),
            version: None,
        })
    }

    /// Lists the triggers by name, each with what it is waiting for.
    pub async fn triggers(&self, actor: &Actor) -> Result<Vec<TriggerStatus>> {
        actor.require(Permission::Read)?;
        let mut statuses = Vec::new();
        let left_behind = self.left_behind(actor).await?;
        for row in self.core.read().triggers_readable().await? {
            statuses.push(self.describe(row, &left_behind).await?);
        }
        statuses.extend(self.core.read().triggers_damaged().await?.into_iter().map(describe_damaged));
        statuses.sort_by(|one, other| one.name.cmp(&other.name));
        Ok(statuses)
    }

    /// Lists the roles that have nodes which are behind on exports, and which no subscription is about to converge.
    pub async fn left_behind(&self, actor: &Actor) -> Result<Vec<Subscriber>> {
        actor.require(Permission::Read)?;
        let mut roles = Vec::new();
        for role in self.collections.subscribers().await?.into_iter().filter(|role| role.behind.total > 0) {
            let needs_a_person = match role.subscriptions {
                Mode::Off => false,
                Mode::Suggest => true,
                Mode::On => !self.is_at_work(&subscription_name(role.role.as_deref())).await?,
            };
            if needs_a_person {
                roles.push(role);
            }
        }
        Ok(roles)
    }

    /// Whether a trigger has events that it will act on, or an execution under way.
    async fn is_at_work(&self, name: &str) -> Result<bool> {
        let mut db = self.core.read();
        let Some(row) = db.trigger_if_readable(name).await? else { return Ok(false) };
        if row.pace.burst.is_some() && row.stopped.is_none() {
            return Ok(true);
        }
        let Some(last) = row.last_execution else { return Ok(false) };
        Ok(db.execution_status(last).await?.is_some_and(|status| !status.state.has_ended()))
    }

    /// Lists the triggers whose rows cannot be read.
    pub async fn damaged_triggers(&self, actor: &Actor) -> Result<Vec<DamagedRow>> {
        actor.require(Permission::Read)?;
        Ok(self.core.read().triggers_damaged().await?)
    }

    /// Lets a stopped trigger go on. With `discard`, the events that it has gathered start nothing, stopped or not.
    ///
    /// If it was stopped for its owner, the actor takes over all the triggers of its workflow.
    pub async fn resume_trigger(
        &self,
        actor: &Actor,
        name: &str,
        discard: bool,
        expected: &Precondition,
    ) -> Result<()> {
        let who = actor.require(Permission::Operate)?;
        let mut write = self.core.write_for(actor).await?;
        if let Some(damaged) = write.triggers_damaged().await?.iter().find(|damaged| damaged.name == name) {
            return Err(Error::Conflict(damage_advice(damaged)));
        }
        let mut row = write.trigger(name).await?.ok_or_else(|| Error::no_such("trigger", name))?;
        expected.check("trigger", name, Some(&version(&row)))?;
        let before = json!({ "stopped": row.stopped });
        if take_over(&mut write, &row, actor, who, discard).await? {
            row = write.trigger(name).await?.ok_or_else(|| Error::no_such("trigger", name))?;
        }
        table::restart(&mut row);
        if discard {
            table::discard_events(&mut write, &mut row).await?;
        }
        write.trigger_put(&row).await?;
        let resumed = NewEvent::new(EventKind::TriggerResumed, describe_resumption(name, discard))
            .with("trigger", name)
            .changing(name, before, json!({ "stopped": null }));
        write.events_append(Some(who), [resumed]).await?;
        Ok(write.commit().await?)
    }

    /// Says when the triggers of an unsaved workflow would have started it in the past. Nothing changes.
    ///
    /// Selectors are tried on the nodes as they are now, and executions are taken to end at once.
    pub async fn try_triggers(&self, actor: &Actor, name: &str, source: &str) -> Result<Vec<TriggerTrial>> {
        let own_nodes = actor.own_nodes();
        actor.require(if own_nodes.is_some() { Permission::ReadWithinLimit } else { Permission::Read })?;
        let mut trials = Vec::new();
        for trigger in self.planner.sound_workflow(actor, name, source).await?.triggers {
            self.core.require_selector(actor, trigger.nodes.as_deref())?;
            let trigger = table::limit_to(trigger, own_nodes);
            if trigger.schedule.is_some() {
                trials.push(trials::try_schedule(&trigger, self.core.now()));
            } else {
                trials.push(trials::try_on_events(&self.core, &self.index, actor, trigger).await?);
            }
        }
        Ok(trials)
    }

    /// Says which roles collect exported resources from which.
    pub async fn subscription_map(&self, actor: &Actor) -> Result<SubscriptionMap> {
        actor.require(Permission::Read)?;
        self.collections.subscription_map().await
    }

    /// Drafts a workflow, as YAML, that converges each role after those that it collects from. Nothing is saved.
    pub async fn draft_from_flows(&self, actor: &Actor) -> Result<String> {
        actor.require(Permission::Read)?;
        let flows = self.collections.flows().await?;
        if flows.is_empty() {
            return Err(Error::Conflict(
                "No catalog compile has collected exported resources from Thenward yet".into(),
            ));
        }
        let edges = flows.into_iter().map(|flow| (flow.from, flow.to)).collect();
        drafts::converge_in_order(&edges)
    }

    /// Drafts a workflow, as YAML, that converges a role when exports of a type change. Nothing is saved.
    pub fn draft_on_exports(&self, actor: &Actor, kind: &str, role: &str) -> Result<String> {
        actor.require(Permission::Read)?;
        drafts::converge_on_exports(kind.trim(), role.trim())
    }

    async fn describe(&self, row: TriggerRow, left_behind: &[Subscriber]) -> Result<TriggerStatus> {
        let mut waits_until = None;
        let OwnerStatus { owner, pause } = match row.workflow() {
            Some(workflow) => acting::status(&mut self.core.read(), &Acting::Triggers(workflow.to_owned())).await?,
            None => OwnerStatus::default(),
        };
        let (state, reason) = match (pause.as_ref().or(row.stopped.as_ref()), row.pace.burst) {
            (Some(why), _) => (TriggerState::Stopped, Some(why.clone())),
            (None, Some(_)) => {
                let wait = self.readiness.wait(&row).await?;
                waits_until = wait.as_ref().and_then(|wait| wait.until);
                (TriggerState::Waiting, wait.map(|wait| wait.reason))
            }
            (None, None) => (TriggerState::Idle, describe_left_behind(&row.name, left_behind)),
        };
        let condition = match &row.reaction {
            Reaction::Start { trigger, .. } => trigger.to_string(),
            Reaction::Subscription { .. } => "a change to the exports that its nodes collect".into(),
        };
        Ok(TriggerStatus {
            workflow: row.workflow().map(str::to_owned),
            condition,
            state,
            reason,
            waits_until,
            version: Some(version(&row)),
            pending: row.pace.burst.map_or(0, |burst| burst.events),
            next_at: row.tick_at.filter(|_| state != TriggerState::Stopped),
            owner,
            owner_pause: pause,
            last_execution: row.last_execution,
            name: row.name,
        })
    }
}

/// Gives the actor the triggers of `row`'s workflow, if they cannot act for their owner. The answer is whether it did.
async fn take_over(write: &mut Write, row: &TriggerRow, actor: &Actor, who: &str, discard: bool) -> Result<bool> {
    let Some(workflow) = row.workflow() else { return Ok(false) };
    if !acting::take_over(write, &Acting::Triggers(workflow.to_owned()), actor, who).await? {
        return Ok(false);
    }
    if discard {
        for mut sibling in write.triggers_of(workflow).await? {
            table::discard_events(write, &mut sibling).await?;
        }
    }
    Ok(true)
}

/// A trigger's name is only its position in a file, so its version says which trigger that is.
fn version(row: &TriggerRow) -> String {
    version_of(&(&row.reaction, &row.stopped))
}

fn describe_left_behind(trigger: &str, left_behind: &[Subscriber]) -> Option<String> {
    let role = left_behind.iter().find(|role| subscription_name(role.role.as_deref()) == trigger)?;
    Some(format!("The subscription has left {} with out-of-date exports", count(role.behind.total, "node")))
}

fn describe_resumption(subject: &str, has_discarded: bool) -> String {
    let qualifier = if has_discarded { ", and its pending events were discarded" } else { "" };
    format!("{subject} was resumed{qualifier}")
}

/// A trigger whose row cannot be read starts nothing, so it is shown as stopped.
fn describe_damaged(damaged: DamagedRow) -> TriggerStatus {
    TriggerStatus {
        reason: Some(damage_advice(&damaged)),
        name: damaged.name,
        workflow: None,
        condition: "unknown".into(),
        state: TriggerState::Stopped,
        waits_until: None,
        version: None,
        pending: 0,
        next_at: None,
        last_execution: None,
        owner: None,
        owner_pause: None,
    }
}

fn damage_advice(damaged: &DamagedRow) -> String {
    format!("The trigger's database row is damaged. {}. Saving a workflow again replaces its triggers", damaged.cause)
}
