//! Keeps the stored triggers in step with their workflows, and resets them when a person says so.

use chrono::{DateTime, Utc};
use thenward_core::Result;
use thenward_executions::WorkflowTriggers;
use thenward_model::core::clock;
use thenward_model::executions::workflow::{Overlap, Trigger};
use thenward_model::fleet::selector_text::SelectorText;
use thenward_store::{Reaction, TriggerRow, Write};

/// Stores a workflow's triggers when the workflow is saved or deleted.
pub struct TriggerTable;

#[async_trait::async_trait]
impl WorkflowTriggers for TriggerTable {
    /// A trigger that keeps its events and its schedule also keeps its state, whatever its new position.
    async fn replace(
        &self,
        write: &mut Write,
        workflow: &str,
        triggers: Vec<Trigger>,
        overlap: Overlap,
        own_nodes: Option<&str>,
    ) -> Result<()> {
        let triggers: Vec<_> = triggers.into_iter().map(|trigger| limit_to(trigger, own_nodes)).collect();
        let earlier_rows = pair_with_earlier(&triggers, write.triggers_of(workflow).await?);
        let mut rows = Vec::new();
        for (position, (trigger, earlier)) in (1..).zip(triggers.into_iter().zip(earlier_rows)) {
            let name = format!("workflow:{workflow}:{position}");
            let waiting_events = match &earlier {
                Some(earlier) => write.causes_waiting(&earlier.name).await?,
                None => Vec::new(),
            };
            let next_tick = trigger.schedule.as_ref().and_then(|schedule| schedule.next_after(write.now()));
            let reaction = Reaction::Start {
                workflow: workflow.to_owned(),
                trigger: Box::new(trigger),
                refuses_overlap: overlap == Overlap::Refuse,
            };
            let mut row = match earlier {
                Some(earlier) => TriggerRow { name, reaction, ..earlier },
                None => TriggerRow::new(name, reaction, write.last_event()),
            };
            row.tick_at = row.tick_at.or(next_tick);
            restart(&mut row);
            rows.push((row, waiting_events));
        }
        Ok(write.triggers_replace(workflow, &rows).await?)
    }
}

/// Finds, for each trigger, the stored one that it continues.
///
/// Triggers that have not changed are paired first. An edited one then continues the first that is left and has the
/// same events and schedule.
fn pair_with_earlier(triggers: &[Trigger], mut earlier: Vec<TriggerRow>) -> Vec<Option<TriggerRow>> {
    earlier.sort_by(|one, other| (one.name.len(), &one.name).cmp(&(other.name.len(), &other.name)));
    let likenesses: [fn(&Trigger, &Trigger) -> bool; 3] =
        [Trigger::eq, |one, other| has_same_source(one, other) && one.nodes == other.nodes, has_same_source];
    let mut paired = vec![None; triggers.len()];
    for is_alike in likenesses {
        for (trigger, pair) in triggers.iter().zip(&mut paired).filter(|(_, pair)| pair.is_none()) {
            let is_its_row = |row: &TriggerRow| match &row.reaction {
                Reaction::Start { trigger: stored, .. } => is_alike(stored, trigger),
                Reaction::Subscription { .. } => false,
            };
            *pair = earlier.iter().position(is_its_row).map(|position| earlier.remove(position));
        }
    }
    paired
}

fn has_same_source(one: &Trigger, other: &Trigger) -> bool {
    one.events == other.events && one.schedule == other.schedule
}

/// Corrects the times that a trigger noted while the clock ran ahead.
pub(super) fn set_back_to(row: &mut TriggerRow, now: DateTime<Utc>) {
    row.pace.set_back_to(now);
    if let Reaction::Start { trigger, .. } = &row.reaction
        && let Some(schedule) = &trigger.schedule
        && row.tick_at > schedule.next_after(now + clock::TOLERANCE)
        && let Some(next_tick) = schedule.next_after(now)
    {
        row.tick_at = Some(next_tick);
    }
}

/// Limits a trigger to events on `own_nodes`, the nodes that whoever saves it may see. A schedule has no nodes.
pub(super) fn limit_to(trigger: Trigger, own_nodes: Option<&str>) -> Trigger {
    let Some(own_nodes) = own_nodes.filter(|_| trigger.schedule.is_none()) else { return trigger };
    let limit = SelectorText::written(own_nodes);
    let nodes = match &trigger.nodes {
        Some(nodes) => SelectorText::written(nodes).and(limit),
        None => limit,
    };
    Trigger { nodes: Some(nodes.to_string()), ..trigger }
}

/// Discards the events that a trigger has gathered, and those in the log that have not been dispatched to it yet.
pub(super) async fn discard_events(write: &mut Write, row: &mut TriggerRow) -> Result<()> {
    row.pace.burst = None;
    row.since = write.last_event();
    write.causes_forget(&row.name, i64::MAX).await?;
    Ok(write.trigger_put(row).await?)
}

/// Lets a trigger start again. A person has intervened, so the chain that loop detection counts begins anew.
pub(super) fn restart(row: &mut TriggerRow) {
    row.stopped = None;
    if let Some(burst) = &mut row.pace.burst {
        burst.depth = 0;
    }
}
