//! Keeping triggers in step with their workflows, showing them, and trying them on past events.

use std::collections::BTreeSet;

use serde_json::json;
use thenward_engine::burst::replay;
use thenward_model::automation::trigger::{TrialStart, TriggerState, TriggerStatus, TriggerTrial};
use thenward_model::core::event::{Event, EventFilter, EventKind, NewEvent};
use thenward_model::core::list::List;
use thenward_model::core::rights::Permission;
use thenward_model::executions::workflow::{Overlap, Trigger};
use thenward_store::{EventOrder, Reaction, TriggerRow, Write};

use super::listeners::Listener;
use crate::{Actor, Error, Result, Services};

const EVENTS_TRIED: u32 = 10_000;
const STARTS_SHOWN: usize = 50;
const NODES_SHOWN: usize = 5;

impl Services {
    /// By name.
    pub async fn triggers(&self, actor: &Actor) -> Result<Vec<TriggerStatus>> {
        actor.require(Permission::Read)?;
        let mut db = self.store.read();
        let mut all = Vec::new();
        for row in db.triggers().await? {
            let (state, reason) = match (&row.stopped, row.pace.burst) {
                (Some(why), _) => (TriggerState::Stopped, Some(why.clone())),
                (None, Some(_)) => (TriggerState::Waiting, self.wait_of(&mut db, &row).await?.map(|wait| wait.reason)),
                (None, None) => (TriggerState::Idle, None),
            };
            let condition = match &row.reaction {
                Reaction::Start { trigger, .. } => trigger.to_string(),
                Reaction::Subscription { .. } => "a change to the exports that its nodes collect".into(),
            };
            all.push(TriggerStatus {
                workflow: row.workflow().map(str::to_owned),
                condition,
                state,
                reason,
                pending: row.pace.burst.map_or(0, |burst| burst.events),
                next_at: row.tick_at,
                last_execution: row.last_execution,
                name: row.name,
            });
        }
        Ok(all)
    }

    /// Lets a stopped one go on. With `forget`, the events that any has gathered start nothing.
    pub async fn resume_trigger(&self, actor: &Actor, name: &str, forget: bool) -> Result<()> {
        let who = actor.require(Permission::Operate)?;
        let mut write = self.write_for(actor).await?;
        let mut row = write.trigger(name).await?.ok_or_else(|| Error::no_such("trigger", name))?;
        let before = json!({ "stopped": row.stopped });
        restart(&mut row);
        if forget {
            discard(&mut write, &mut row).await?;
        }
        write.trigger_put(&row).await?;
        let message = format!("{name} was resumed{}", if forget { ", without what had gathered" } else { "" });
        write
            .events_append(
                Some(who),
                [NewEvent::new(EventKind::TriggerResumed, message).with("trigger", name).changing(
                    name,
                    before,
                    json!({ "stopped": null }),
                )],
            )
            .await?;
        Ok(write.commit().await?)
    }

    /// Selectors are tried on the nodes as they are now, and executions are taken to end at once. Nothing changes.
    pub async fn try_triggers(&self, actor: &Actor, name: &str, source: &str) -> Result<Vec<TriggerTrial>> {
        let mut trials = Vec::new();
        actor.require(if actor.own_nodes().is_some() { Permission::ReadOwn } else { Permission::Read })?;
        for trigger in self.sound_workflow(actor, name, source).await?.triggers {
            let trigger = heard_within(trigger, actor.own_nodes());
            trials.push(if trigger.schedule.is_some() {
                try_schedule(&trigger)
            } else {
                self.try_on_events(trigger).await?
            });
        }
        Ok(trials)
    }

    async fn try_on_events(&self, trigger: Trigger) -> Result<TriggerTrial> {
        let mut db = self.store.read();
        let filter = EventFilter { kinds: Some(trigger.events.join(",")), ..EventFilter::default() };
        let mut events = db.events(&filter, None, EventOrder::Before(None), EVENTS_TRIED).await?;
        events.reverse();
        let oldest = if events.len() == EVENTS_TRIED as usize {
            events.first().cloned()
        } else {
            db.events_after(0, 1).await?.pop()
        };
        let electorate = self.electorate(&trigger).await?;
        let listener = Listener::new(String::new(), trigger)?;
        let heard: Vec<Event> = self.heard_by(&listener, &events).await?.into_iter().cloned().collect();

        let trying = move || {
            let nodes = |among: std::ops::Range<usize>| {
                heard[among].iter().filter_map(|event| event.what.node.as_ref()).collect::<BTreeSet<_>>()
            };
            let has_quorum = |among: std::ops::Range<usize>| {
                // Those that have joined by now had not all done so then.
                electorate.as_ref().is_none_or(|(joined, _, needed)| {
                    let arrived = if *joined > 0 {
                        (*joined as usize).saturating_sub(heard.len() - among.end)
                    } else {
                        nodes(among).len()
                    };
                    arrived >= *needed as usize
                })
            };
            let mut starts = List::default();
            for (at, among) in
                replay(&listener.wish, &heard.iter().map(|event| event.at).collect::<Vec<_>>(), has_quorum)
                    .into_iter()
                    .rev()
            {
                let named = || List {
                    next: None,
                    ..List::slice(nodes(among.clone()).into_iter().cloned().collect(), 0, NODES_SHOWN as u32)
                };
                starts.sample(STARTS_SHOWN, || TrialStart { at, events: among.len() as u64, nodes: named() });
            }
            TriggerTrial {
                condition: listener.wish.to_string(),
                since: oldest.map_or_else(thenward_store::now, |event| event.at),
                starts,
            }
        };
        tokio::task::spawn_blocking(trying).await.map_err(Error::internal)
    }
}

/// A trigger hears only of the nodes that whoever saves it may see.
pub fn heard_within(trigger: Trigger, own_nodes: Option<&str>) -> Trigger {
    let Some(own) = own_nodes.filter(|_| trigger.schedule.is_none()) else { return trigger };
    Trigger { nodes: Some(trigger.nodes.map_or(own.to_owned(), |nodes| format!("({nodes}) and ({own})"))), ..trigger }
}

/// One that stays in its place with the same events keeps what it has gathered.
pub async fn replace_triggers(write: &mut Write, workflow: &str, triggers: &[Trigger], overlap: Overlap) -> Result<()> {
    let earlier = write.triggers_of(workflow).await?;
    let mut rows = Vec::new();
    for (position, trigger) in (1..).zip(triggers) {
        let name = format!("workflow:{workflow}:{position}");
        let refuses_overlap = overlap == Overlap::Refuse;
        let reaction =
            Reaction::Start { workflow: workflow.to_owned(), trigger: Box::new(trigger.clone()), refuses_overlap };
        let is_the_same = |row: &&TriggerRow| {
            matches!(&row.reaction, Reaction::Start { trigger: old, .. }
                if row.name == name && (&old.events, &old.schedule) == (&trigger.events, &trigger.schedule))
        };
        let mut row = match earlier.iter().find(is_the_same) {
            Some(row) => TriggerRow { reaction, ..row.clone() },
            None => TriggerRow::new(name, reaction, write.last_event()),
        };
        row.tick_at = row.tick_at.or_else(|| trigger.schedule.as_ref()?.next_after(write.now()));
        restart(&mut row);
        rows.push(row);
    }
    Ok(write.triggers_replace(workflow, &rows).await?)
}

pub(super) async fn discard(write: &mut Write, row: &mut TriggerRow) -> Result<()> {
    // Also what is in the log and has not been given out yet.
    row.pace.burst = None;
    row.since = write.last_event();
    write.causes_forget(&row.name, i64::MAX).await?;
    Ok(write.trigger_put(row).await?)
}

/// A person's word begins a new chain.
fn restart(row: &mut TriggerRow) {
    row.stopped = None;
    row.pace.burst.iter_mut().for_each(|burst| burst.depth = 0);
}

/// Over the last week.
fn try_schedule(trigger: &Trigger) -> TriggerTrial {
    let now = thenward_store::now();
    let mut starts = List::default();
    let since = now - chrono::TimeDelta::weeks(1);
    let ticks = std::iter::successors(Some(since), |last| trigger.schedule.as_ref()?.next_after(*last));
    let ticks: Vec<_> = ticks.skip(1).take_while(|at| *at <= now).take(EVENTS_TRIED as usize).collect();
    for (at, among) in replay(trigger, &ticks, |_| true).into_iter().rev() {
        starts.sample(STARTS_SHOWN, || TrialStart { at, events: among.len() as u64, nodes: List::default() });
    }
    TriggerTrial { condition: trigger.to_string(), since, starts }
}
