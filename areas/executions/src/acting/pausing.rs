//! What a pause for its owner does to each kind of thing, and how that is undone.

use thenward_core::Result;
use thenward_model::core::event::{EventKind, NewEvent};
use thenward_model::executions::execution::ExecutionId;
use thenward_store::{Actable, Acting, Reaction, Write};

use super::{HANDED_OVER, members};

/// Pauses something, with an event. `why` is a sentence about its owner.
pub(super) async fn pause(write: &mut Write, item: &Actable, why: &str, who: Option<&str>) -> Result<()> {
    let about = |kind, message| event_about(&item.id, NewEvent::new(kind, message));
    let events = match &item.id {
        Acting::Triggers(workflow) => stop_triggers(write, workflow, item.paused.as_deref(), why).await?,
        Acting::Group(name) => vec![about(EventKind::GroupPaused, format!("The group {name} was paused. {why}"))],
        Acting::Check(name) => {
            forget_health(write, name).await?;
            vec![about(EventKind::CheckPaused, format!("The check {name} was paused. {why}"))]
        }
        Acting::Execution(id) => return park_executions(write, *id, why, who).await,
    };
    write.actable_put_pause(&item.id, Some(why)).await?;
    Ok(write.events_append(who, events).await?)
}

/// Lets something that was paused for its owner go on. An execution needs a driver for that, and is only marked.
pub(super) async fn end_pause(write: &mut Write, item: &Actable) -> Result<()> {
    match &item.id {
        Acting::Triggers(workflow) => restart_triggers(write, workflow, item.paused.as_deref()).await?,
        Acting::Group(_) | Acting::Check(_) => {}
        Acting::Execution(_) => {
            for member in members(write, &item.id).await? {
                if write.actable(&member).await?.is_some_and(|member| member.paused.is_some()) {
                    write.actable_put_pause(&member, Some(HANDED_OVER)).await?;
                }
            }
            return Ok(());
        }
    }
    Ok(write.actable_put_pause(&item.id, None).await?)
}

/// Says in an event's fields what it is about.
pub(super) fn event_about(id: &Acting, event: NewEvent) -> NewEvent {
    match id {
        Acting::Triggers(workflow) => event.with("workflow", workflow.as_str()),
        Acting::Group(name) => event.with("group", name.as_str()),
        Acting::Check(name) => event.with("check", name.as_str()),
        Acting::Execution(id) => event.in_execution(*id),
    }
}

/// Stops a workflow's triggers and their schedules. One that is stopped for another reason keeps that reason.
async fn stop_triggers(write: &mut Write, workflow: &str, earlier: Option<&str>, why: &str) -> Result<Vec<NewEvent>> {
    let mut events = Vec::new();
    for mut row in write.triggers_of(workflow).await? {
        if row.stopped.is_none() || row.stopped.as_deref() == earlier {
            row.stopped = Some(why.to_owned());
        }
        row.tick_at = None;
        write.trigger_put(&row).await?;
        let stopped = NewEvent::new(EventKind::TriggerStopped, format!("{} was stopped. {why}", row.name));
        events.push(stopped.with("trigger", row.name));
    }
    Ok(events)
}

/// Restarts the triggers that were stopped with the reason `why`. A schedule does not make up for what it missed.
async fn restart_triggers(write: &mut Write, workflow: &str, why: Option<&str>) -> Result<()> {
    for mut row in write.triggers_of(workflow).await? {
        row.stopped.take_if(|stopped| Some(stopped.as_str()) == why);
        if let Reaction::Start { trigger, .. } = &row.reaction {
            row.tick_at = trigger.schedule.as_ref().and_then(|schedule| schedule.next_after(write.now()));
        }
        write.trigger_put(&row).await?;
    }
    Ok(())
}

/// Removes what a check last found, so that no node is shown as passing a check that is not made.
async fn forget_health(write: &mut Write, check: &str) -> Result<()> {
    for row in write.health(Some(check), None).await? {
        write.health_delete(check, &row.node).await?;
    }
    // The health task keeps these rows in memory until the definitions change.
    Ok(write.definitions_changed().await?)
}

/// Parks the relatives of an execution that have not ended.
///
/// An ordinary pause would not do: it lets a node finish its actions, and a cancelled execution clean up.
async fn park_executions(write: &mut Write, id: ExecutionId, why: &str, who: Option<&str>) -> Result<()> {
    for relative in write.execution_relatives(id).await? {
        if write.execution_status(relative).await?.is_none_or(|status| status.state.has_ended()) {
            continue;
        }
        write.actable_put_pause(&Acting::Execution(relative), Some(why)).await?;
        let reason = format!("{why}. Whoever resumes it becomes its owner");
        if let Some(workflow) = write.execution_park(relative, &reason).await? {
            let paused = NewEvent::new(EventKind::ExecutionPaused, format!("{workflow} paused. {why}"));
            write.events_append(who, [paused.in_execution(relative).with("workflow", workflow)]).await?;
        }
    }
    Ok(())
}
