//! Pausing all automation, inside a caller's transaction.

use thenward_core::Result;
use thenward_executions::restraint;
use thenward_model::automation::trigger::Pause;
use thenward_model::core::event::{EventKind, NewEvent};
use thenward_store::Write;

use super::table::discard_events;

/// Pauses all automation, unless it is paused already.
pub async fn begin_pause(write: &mut Write, who: &str) -> Result<()> {
    if restraint::pause(write).await?.is_some() {
        return Ok(());
    }
    let pause = Pause { by: who.to_owned(), at: write.now() };
    restraint::set_pause(write, Some(&pause)).await?;
    let paused = NewEvent::new(EventKind::AutomationPaused, "All automation was paused");
    Ok(write.events_append(Some(who), [paused.changing("automation", (), pause)]).await?)
}

/// Ends the pause, if there is one. `has_discarded` says whether what it held back has been forgotten.
pub async fn end_pause(write: &mut Write, who: &str, has_discarded: bool) -> Result<()> {
    let Some(pause) = restraint::pause(write).await? else { return Ok(()) };
    restraint::set_pause(write, None).await?;
    let resumed = NewEvent::new(EventKind::AutomationResumed, super::describe_resumption("Automation", has_discarded));
    Ok(write.events_append(Some(who), [resumed.changing("automation", pause, ())]).await?)
}

/// Discards the events that every trigger has gathered, so that they start nothing.
pub async fn discard_gathered(write: &mut Write) -> Result<()> {
    for mut row in write.triggers_readable().await? {
        discard_events(write, &mut row).await?;
    }
    Ok(())
}
