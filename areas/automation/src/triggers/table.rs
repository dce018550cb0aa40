//! Keeps the stored triggers in step with their workflows, and resets them when a person says so.

use thenward_core::Result;
use thenward_executions::WorkflowTriggers;
use thenward_model::executions::workflow::{Overlap, Trigger};
use thenward_model::fleet::selector_text::SelectorText;
use thenward_store::{Reaction, TriggerRow, Write};

/// Stores a workflow's triggers when the workflow is saved or deleted.
pub struct TriggerTable;

#[async_trait::async_trait]
impl WorkflowTriggers for TriggerTable {
    /// A trigger that keeps its position, its events and its schedule also keeps the events that it has gathered.
    async fn replace(
        &self,
        write: &mut Write,
        workflow: &str,
        triggers: Vec<Trigger>,
        overlap: Overlap,
        own_nodes: Option<&str>,
    ) -> Result<()> {
        let earlier_rows = write.triggers_of(workflow).await?;
        let mut rows = Vec::new();
        for (position, trigger) in (1..).zip(triggers) {
            let name = format!("workflow:{workflow}:{position}");
            let trigger = limit_to(trigger, own_nodes);
            let earlier = earlier_rows.iter().find(|row| row.name == name && has_same_source(row, &trigger));
            let next_tick = trigger.schedule.as_ref().and_then(|schedule| schedule.next_after(write.now()));
            let reaction = Reaction::Start {
                workflow: workflow.to_owned(),
                trigger: Box::new(trigger),
                refuses_overlap: overlap == Overlap::Refuse,
            };
            let mut row = match earlier {
                Some(earlier) => TriggerRow { reaction, ..earlier.clone() },
                None => TriggerRow::new(name, reaction, write.last_event()),
            };
            row.tick_at = row.tick_at.or(next_tick);
            restart(&mut row);
            rows.push(row);
        }
        Ok(write.triggers_replace(workflow, &rows).await?)
    }
}

/// Whether a stored trigger listens for the same events, and has the same schedule, as `trigger`.
fn has_same_source(row: &TriggerRow, trigger: &Trigger) -> bool {
    match &row.reaction {
        Reaction::Start { trigger: stored, .. } => {
            stored.events == trigger.events && stored.schedule == trigger.schedule
        }
        Reaction::Subscription { .. } => false,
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
