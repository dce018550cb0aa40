//! Tries a trigger on the past, to show when it would have started.

use std::collections::BTreeSet;
use std::ops::Range;

use chrono::{DateTime, TimeDelta, Utc};
use thenward_core::{Actor, Core, Result, run_blocking};
use thenward_engine::burst::replay;
use thenward_fleet::NodeIndex;
use thenward_model::automation::trigger::{TrialStart, TriggerTrial};
use thenward_model::core::event::{Event, EventFilter};
use thenward_model::core::list::List;
use thenward_model::executions::workflow::Trigger;
use thenward_store::EventOrder;

use super::quorum::Quorum;
use crate::listeners::EventMatcher;

const MAX_EVENTS_TRIED: u32 = 10_000;
const MAX_STARTS_SHOWN: usize = 50;
const MAX_NODES_SHOWN: u32 = 5;

/// Tries a trigger that has a schedule on the week before `now`.
pub(super) fn try_schedule(trigger: &Trigger, now: DateTime<Utc>) -> TriggerTrial {
    let since = now - TimeDelta::weeks(1);
    let next_after = |time: &DateTime<Utc>| trigger.schedule.as_ref()?.next_after(*time);
    let ticks = std::iter::successors(next_after(&since), next_after);
    let ticks: Vec<_> = ticks.take_while(|at| *at <= now).take(MAX_EVENTS_TRIED as usize).collect();
    let mut starts = List::default();
    for (at, burst) in replay(trigger, &ticks, |_| true).into_iter().rev() {
        starts.sample(MAX_STARTS_SHOWN, || TrialStart { at, events: burst.len() as u64, nodes: List::default() });
    }
    TriggerTrial { condition: trigger.to_string(), since, starts }
}

/// Tries a trigger on the newest events of the kinds that it listens for, among those that the actor may see.
pub(super) async fn try_on_events(
    core: &Core,
    index: &NodeIndex,
    actor: &Actor,
    trigger: Trigger,
) -> Result<TriggerTrial> {
    let visibility = index.visibility(actor).await?;
    let mut db = core.read();
    let filter = EventFilter { kinds: Some(trigger.events.join(",")), ..EventFilter::default() };
    let mut events = db.events(&filter, visibility.as_ref(), EventOrder::Before(None), MAX_EVENTS_TRIED).await?;
    events.reverse();
    // Unless the limit cut the events short, the trial reaches back as far as the log does.
    let since = if events.len() == MAX_EVENTS_TRIED as usize {
        events[0].at
    } else {
        db.events_after(0, 1).await?.first().map_or_else(|| core.now(), |oldest| oldest.at)
    };
    let quorum = Quorum::of(index, &trigger).await?;
    let matcher = EventMatcher::new(trigger.clone())?;
    let matching: Vec<Event> = matcher.matching(index, &events).await?.into_iter().cloned().collect();
    let condition = trigger.to_string();
    let starts = run_blocking(move || replay_events(&trigger, &matching, quorum.as_ref())).await?;
    Ok(TriggerTrial { condition, since, starts })
}

/// The starts that the events would have led to, newest first.
fn replay_events(trigger: &Trigger, events: &[Event], quorum: Option<&Quorum>) -> List<TrialStart> {
    let has_quorum = |burst: Range<usize>| {
        let Some(quorum) = quorum else { return true };
        let arrived = if quorum.already_joined > 0 {
            // Of the nodes that have joined by now, those with a later event had not joined then.
            (quorum.already_joined as usize).saturating_sub(events.len() - burst.end)
        } else {
            nodes_of(&events[burst]).len()
        };
        arrived >= quorum.needed as usize
    };
    let times: Vec<_> = events.iter().map(|event| event.at).collect();
    let mut starts = List::default();
    for (at, burst) in replay(trigger, &times, has_quorum).into_iter().rev() {
        starts.sample(MAX_STARTS_SHOWN, || describe_start(at, &events[burst]));
    }
    starts
}

fn describe_start(at: DateTime<Utc>, burst: &[Event]) -> TrialStart {
    let names = nodes_of(burst).into_iter().cloned().collect();
    let nodes = List { next: None, ..List::slice(names, 0, MAX_NODES_SHOWN) };
    TrialStart { at, events: burst.len() as u64, nodes }
}

fn nodes_of(events: &[Event]) -> BTreeSet<&String> {
    events.iter().filter_map(|event| event.what.node.as_ref()).collect()
}
