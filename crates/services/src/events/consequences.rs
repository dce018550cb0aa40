//! Finds the executions that one event started.
//!
//! A trigger stores the events that it acts on. Healing and scaling act on a state instead, so their executions are
//! found by their own first events, which follow in the log.

use chrono::TimeDelta;
use thenward_core::Result;
use thenward_model::core::event::{Event, EventFilter, EventKind};
use thenward_model::executions::execution::ExecutionId;
use thenward_store::{Db, EventOrder};

/// The most neighbouring events that are read for one event.
const MAX_NEIGHBOURS: u32 = 20;
/// Most saves leave a group's size alone, so scaling counts as a save's effect only if it began this soon.
const MAX_DELAY_AFTER_SAVE: TimeDelta = TimeDelta::minutes(1);

/// Lists the executions that were started for an event, oldest first.
pub(super) async fn started_by(db: &mut Db, event: &Event) -> Result<Vec<ExecutionId>> {
    let mut executions = match event.what.kind {
        EventKind::CheckFailing | EventKind::CheckFlapping => healing(db, event).await?,
        EventKind::GroupResized | EventKind::GroupSaved => Vec::from_iter(scaling(db, event).await?),
        EventKind::NodeJoined => for_first_exports(db, event).await?,
        _ => Vec::new(),
    };
    executions.extend(db.executions_caused_by_event(event.id).await?);
    executions.sort_unstable();
    executions.dedup();
    Ok(executions)
}

/// The attempts at healing that followed a finding, until the check next found something else on that node.
async fn healing(db: &mut Db, finding: &Event) -> Result<Vec<ExecutionId>> {
    let later = following(db, finding, "check", "healing.started,check.passing,check.failing,check.flapping").await?;
    let attempts = later.iter().take_while(|event| event.what.kind == EventKind::HealingStarted);
    Ok(attempts.filter_map(|event| event.what.execution).collect())
}

/// The scaling that followed a change to a group, unless another change came first.
async fn scaling(db: &mut Db, change: &Event) -> Result<Option<ExecutionId>> {
    let later = following(db, change, "group", "group.scaling,group.resized,group.saved,group.deleted").await?;
    let is_in_time =
        |next: &Event| change.what.kind == EventKind::GroupResized || next.at - change.at <= MAX_DELAY_AFTER_SAVE;
    let next = later.first().filter(|next| next.what.kind == EventKind::GroupScaling && is_in_time(next));
    Ok(next.and_then(|next| next.what.execution))
}

/// The executions that were started for what a node exported up to its first good run.
async fn for_first_exports(db: &mut Db, joined: &Event) -> Result<Vec<ExecutionId>> {
    let kinds = Some("exports.changed,node.joined,node.decommissioned".to_owned());
    let filter = EventFilter { kinds, node: joined.what.node.clone(), ..EventFilter::default() };
    let earlier = db.events(&filter, None, EventOrder::Before(Some(joined.id)), MAX_NEIGHBOURS).await?;
    let mut executions = Vec::new();
    for event in earlier.iter().take_while(|event| event.what.kind == EventKind::ExportsChanged) {
        executions.extend(db.executions_caused_by_event(event.id).await?);
    }
    Ok(executions)
}

/// The next events of these `kinds` that have the same node as `event`, and the same value for `detail`.
async fn following(db: &mut Db, event: &Event, detail: &str, kinds: &str) -> Result<Vec<Event>> {
    let Some(value) = event.what.details.get(detail).and_then(|value| value.as_str()) else { return Ok(Vec::new()) };
    let filter = EventFilter {
        kinds: Some(kinds.to_owned()),
        node: event.what.node.clone(),
        detail: Some(format!("{detail}={value}")),
        ..EventFilter::default()
    };
    Ok(db.events(&filter, None, EventOrder::After(event.id), MAX_NEIGHBOURS).await?)
}
