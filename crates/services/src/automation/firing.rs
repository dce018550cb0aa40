//! Starts what is due, unless something holds it back.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use chrono::{DateTime, Utc};
use thenward_engine::burst::{Delay, LONGEST_CHAIN};
use thenward_model::automation::trigger::AUTOMATION;
use thenward_model::core::event::{EventKind, NewEvent};
use thenward_model::core::text::duration;
use thenward_model::executions::execution::ExecutionId;
use thenward_model::executions::start::Start;
use thenward_model::executions::workflow::Trigger;
use thenward_model::fleet::selector::Selector;
use thenward_store::{Db, Inputs, NewExecution, Origin, Reaction, TriggerRow, Write};
use uuid::Uuid;

use crate::executions::{Driver, Runnable};
use crate::{Actor, Error, Result, Services};

/// A partition makes these doubtful.
const ABSENCES: [&str; 4] = ["node.offline", "node.silent", "node.expired", "machine.terminated"];
/// So that `nodes` fits into a selector. The rest get the next execution.
const MAX_NODES_BYTES: usize = 48 << 10;

/// Why a trigger with events does not start yet.
pub(super) struct Wait {
    pub reason: String,
    /// When that ends, if it does so by the clock.
    pub until: Option<DateTime<Utc>>,
}

impl Wait {
    pub fn for_now(reason: impl Into<String>) -> Option<Self> {
        Some(Self { reason: reason.into(), until: None })
    }
}

impl Services {
    /// Gives when the next is due.
    pub(super) async fn fire_due(&self) -> Result<Option<DateTime<Utc>>> {
        let mut next = None;
        for row in self.store.read().triggers_pending(thenward_store::now()).await? {
            // One trigger's trouble must not hold up the others.
            let until = self.attend(row).await.inspect_err(Error::log).ok().flatten();
            next = next.into_iter().chain(until).min();
        }
        Ok(next)
    }

    pub(super) async fn wait_of(&self, db: &mut Db, row: &TriggerRow) -> Result<Option<Wait>> {
        if let Some(why) = &row.stopped {
            return Ok(Wait::for_now(why));
        }
        if super::pause(db).await?.is_some() {
            return Ok(Wait::for_now("Automation is paused"));
        }
        let trigger = self.pace_of(row);
        let standing = self.quorum_standing(db, row, trigger).await?;
        let has_quorum = standing.is_none_or(|(arrived, needed)| arrived >= needed);
        if let Some((until, brake)) = row.pace.due(trigger, has_quorum).filter(|(at, _)| *at > thenward_store::now()) {
            let (arrived, needed) = standing.unwrap_or_default();
            let reason = match brake {
                Delay::Debounce => format!("Waits for {} of quiet", duration(trigger.debounce)),
                Delay::Quorum => format!("Waits for {needed} nodes or its deadline, and has {arrived}"),
                Delay::Rate => format!("It has reached its rate of {}", trigger.rate),
            };
            return Ok(Some(Wait { reason, until: Some(until) }));
        }
        let (workflow, refuses_overlap) = match &row.reaction {
            Reaction::Subscription { role } => return self.subscription_wait(db, row, role.as_deref()).await,
            Reaction::Start { workflow, refuses_overlap, .. } => (workflow, *refuses_overlap),
        };
        if ABSENCES.iter().any(|kind| trigger.listens_for(kind.parse().expect("a kind")))
            && crate::departures::partition(db).await?.is_some()
        {
            return Ok(Wait::for_now("A partition is suspected"));
        }
        let last = match row.last_execution {
            _ if refuses_overlap => db.execution_open(workflow, None).await?,
            Some(id) => db.execution_row(id).await?.filter(|last| !last.state.has_ended()).map(|last| last.id),
            None => None,
        };
        Ok(last.and_then(|id| Wait::for_now(format!("Waits for execution #{id} to end"))))
    }

    pub(super) fn pace_of<'a>(&'a self, row: &'a TriggerRow) -> &'a Trigger {
        match &row.reaction {
            Reaction::Start { trigger, .. } => trigger,
            Reaction::Subscription { .. } => &self.settings.automation.subscriptions,
        }
    }

    /// Those of a trigger's nodes that count towards its quorum with no further event, the others, and how many it needs.
    pub(super) async fn electorate(&self, trigger: &Trigger) -> Result<Option<(u32, BTreeSet<String>, u32)>> {
        let Some(((share, _), nodes)) = trigger.quorum.zip(trigger.nodes.as_deref()) else { return Ok(None) };
        let selector = Selector::parse(nodes)?;
        let fleet = self.fleet(selector.fact_paths()).await?;
        // A node joins once only.
        let (joined, others): (Vec<_>, Vec<_>) = fleet
            .matching(&selector)
            .partition(|row| row.record.joined_at.is_some() && trigger.events == ["node.joined"]);
        let needed = share.at_least((joined.len() + others.len()) as u32);
        Ok(Some((joined.len() as u32, others.into_iter().map(|row| row.node.name.clone()).collect(), needed)))
    }

    /// Starts `new`, as the work of the trigger's events before `before`.
    pub(super) async fn launch(
        &self,
        driver: &mut Driver<'_>,
        row: &mut TriggerRow,
        new: NewExecution<'_>,
        before: i64,
    ) -> Result<Result<ExecutionId, String>> {
        let uuid = Uuid::new_v4();
        let depth = row.pace.burst.map_or(0, |burst| burst.depth) + 1;
        let origin =
            Origin { initiator: Some(thenward_store::Initiator::Trigger(row.name.clone())), depth, ..new.origin };
        let new = NewExecution {
            uuid,
            started_by: AUTOMATION,
            inputs: Inputs { root: uuid, ..Inputs::default() },
            origin,
            ..new
        };
        let execution = match self.create(&mut driver.write, new).await? {
            Ok(execution) => execution,
            Err(why) => return Ok(Err(why)),
        };
        let id = execution.id;
        let trigger = self.pace_of(row).clone();
        driver.write.causes_credit(&row.name, before, id).await?;
        row.pace.count_start(&trigger, driver.write.now());
        row.last_execution = Some(id);
        driver.start(execution).await?;
        Ok(Ok(id))
    }

    async fn attend(&self, row: TriggerRow) -> Result<Option<DateTime<Utc>>> {
        if row.tick_at.is_some_and(|at| at <= thenward_store::now()) {
            return self.tick(&row.name).await.map(|()| Some(thenward_store::now()));
        }
        if let Some(wait) = self.wait_of(&mut self.store.read(), &row).await? {
            return Ok(wait.until);
        }
        // Checking a file, and reading facts for the first time, are too slow for the writer lock.
        let runnable = match &row.reaction {
            Reaction::Start { workflow, trigger, .. } => Some(self.prepare_start(workflow, trigger).await?),
            Reaction::Subscription { .. } => None,
        };
        let mut driver = Driver::begin(self, Some(AUTOMATION)).await?;
        let Some(mut fresh) = driver.write.trigger(&row.name).await? else { return Ok(None) };
        if fresh.reaction != row.reaction
            || fresh.pace.burst.is_none()
            || self.wait_of(&mut driver.write, &fresh).await?.is_some()
        {
            return Ok(None);
        }
        let refusal = match (runnable, &row.reaction) {
            _ if fresh.pace.is_looping() => Some(describe_loop(&mut driver.write, &fresh).await?),
            (Some(Err(why)), _) => Some(format!("Its workflow cannot start. {why}")),
            (Some(Ok(runnable)), _) => self.start_workflow(&mut driver, &mut fresh, runnable).await?.err(),
            (None, _) => self.converge_collectors(&mut driver, &mut fresh).await.map(|()| None)?,
        };
        if let Some(why) = refusal {
            let mut event = NewEvent::new(EventKind::TriggerStopped, format!("{} was stopped. {why}", fresh.name));
            event.execution =
                driver.write.cause_waiting_longest(&fresh.name).await?.and_then(|cause| cause.what.execution);
            driver.write.events_append(Some(AUTOMATION), [event.with("trigger", fresh.name.as_str())]).await?;
            fresh.stopped = Some(why);
        }
        driver.write.trigger_put(&fresh).await?;
        driver.commit().await.map(|()| None)
    }

    /// However many times were missed, it comes round once.
    async fn tick(&self, name: &str) -> Result<()> {
        let mut write = self.store.write().await?;
        let now = write.now();
        let Some(mut row) = write.trigger(name).await?.filter(|row| row.tick_at.is_some_and(|at| at <= now)) else {
            return Ok(());
        };
        let event = NewEvent::new(EventKind::TriggerDue, format!("{name} is due by its {}", self.pace_of(&row)));
        write.events_append(None, [event.with("trigger", name)]).await?;
        let id = write.last_event();
        write.causes_add(name, [id]).await?;
        row.pace.note(now, 0);
        row.tick_at = self.pace_of(&row).schedule.as_ref().and_then(|schedule| schedule.next_after(now));
        write.trigger_put(&row).await?;
        Ok(write.commit().await?)
    }

    /// How many nodes have arrived, and how many are needed.
    async fn quorum_standing(&self, db: &mut Db, row: &TriggerRow, trigger: &Trigger) -> Result<Option<(u32, u32)>> {
        let Some((counted, others, needed)) = self.electorate(trigger).await? else { return Ok(None) };
        let arrived = db.causes_nodes(&row.name).await?.into_iter().filter(|(node, _)| others.contains(node)).count();
        Ok(Some((counted + arrived as u32, needed)))
    }

    async fn prepare_start(&self, name: &str, trigger: &Trigger) -> Result<Result<Runnable, String>> {
        let runnable = match self.runnable(&Actor::CommandLine, name, &Start::default()).await {
            Err(Error::Problems(problems)) => {
                return Ok(Err(problems.first().map(ToString::to_string).unwrap_or_default()));
            }
            found => found?,
        };
        if !runnable.saver_stands {
            return Ok(
                Err("Whoever saved it no longer has the rights that they had, so it must be saved again".into()),
            );
        }
        if let Ok(parameters) = runnable.workflow.bind(&trigger.parameters) {
            self.preview_steps(&runnable.workflow, &parameters).await?;
        }
        Ok(Ok(runnable))
    }

    async fn start_workflow(
        &self,
        driver: &mut Driver<'_>,
        row: &mut TriggerRow,
        Runnable { workflow, version, limited_to, .. }: Runnable,
    ) -> Result<Result<(), String>> {
        let waiting = driver.write.causes_nodes(&row.name).await?;
        let mut bytes = 0;
        let fits = |(node, _): &&(String, i64)| {
            bytes += thenward_model::core::text::quoted(node).len() + ", ".len();
            bytes <= MAX_NODES_BYTES
        };
        let nodes: Vec<_> = waiting.iter().take_while(fits).map(|(node, _)| node.clone()).collect();
        let before = waiting.get(nodes.len()).map_or(i64::MAX, |(_, event)| *event);

        let first = driver.write.cause_waiting_longest(&row.name).await?;
        let mut given = self.pace_of(row).parameters.clone();
        given.insert("nodes".into(), nodes.into());
        given.extend(first.into_iter().flat_map(|first| {
            [("event_id".into(), first.id.into()), ("event".into(), first.what.kind.as_str().into())]
        }));
        let parameters = match workflow.bind(&given) {
            Ok(parameters) => parameters,
            Err(why) => return Ok(Err(why)),
        };
        let origin = Origin { skips: self.disabled_nodes().await?, limited_to, ..Origin::default() };
        let new = NewExecution { workflow: Arc::new(workflow), version, parameters, origin, ..NewExecution::default() };
        if let Err(why) = self.launch(driver, row, new, before).await? {
            return Ok(Err(why));
        }
        let gone = driver.write.causes_forget(&row.name, before).await?;
        row.pace.burst.take_if(|_| before == i64::MAX);
        row.pace.burst.iter_mut().for_each(|burst| burst.events = burst.events.saturating_sub(gone));
        Ok(Ok(()))
    }

    pub(crate) async fn disabled_nodes(&self) -> Result<BTreeMap<String, String>> {
        let fleet = self.fleet(&[]).await?;
        Ok(fleet
            .active()
            .filter_map(|row| Some((row.node.name.clone(), format!("It is disabled: {}", row.node.disabled.as_ref()?))))
            .collect())
    }
}

async fn describe_loop(write: &mut Write, row: &TriggerRow) -> Result<String> {
    let last = write.cause_waiting_longest(&row.name).await?.and_then(|cause| cause.what.execution);
    let mut names: Vec<_> =
        crate::events::causes(write, last).await?.into_iter().filter_map(|link| link.execution.trigger).collect();
    names.truncate(names.iter().position(|name| *name == row.name).map_or(names.len(), |own| own + 1));
    names.reverse();
    names.push(row.name.clone());
    Ok(format!("It is in a loop: {LONGEST_CHAIN} executions in a row each started the next, as {}", names.join(" → ")))
}
