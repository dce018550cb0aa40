//! What concerns an execution's time: a start at a later time, and an admin's override of blackouts.

use chrono::{DateTime, TimeDelta, Utc};
use thenward_core::{Actor, Error, Result};
use thenward_model::core::event::{EventKind, NewEvent};
use thenward_model::core::rights::Permission;
use thenward_model::core::text::utc_minute;
use thenward_model::executions::blackout::{BlackoutOverride, MAX_REASON_CHARS};
use thenward_model::executions::execution::{Execution, ExecutionId};
use thenward_model::executions::start::Start;
use thenward_store::Write;

use super::Executions;

const MAX_LEAD: TimeDelta = TimeDelta::days(366);
/// A time that has only just passed is taken, since a request takes a moment and clocks differ.
const MAX_LAG: TimeDelta = TimeDelta::minutes(1);

impl Executions {
    /// Lets an execution, and those that its steps run, change nodes that are in a blackout.
    pub async fn override_blackouts(&self, actor: &Actor, id: ExecutionId, reason: &str) -> Result<Execution> {
        let who = check_override(actor, reason)?;
        let mut write = self.core.write_for(actor).await?;
        let execution = write.execution(id).await?.ok_or_else(|| Error::no_such("execution", id))?;
        if execution.state.has_ended() {
            return Err(Error::Conflict(format!("The execution has ended as {}", execution.state)));
        }
        if execution.blackout_override.is_none() {
            record_override(&mut write, who, (id, &execution.workflow), reason).await?;
        }
        write.commit().await?;
        self.execution(actor, id).await
    }

    /// Lists the executions that have yet to begin at their time, earliest first.
    pub async fn scheduled_executions(&self, actor: &Actor) -> Result<Vec<Execution>> {
        actor.require(Permission::Read)?;
        let mut scheduled = Vec::new();
        for id in self.core.read().executions_scheduled().await? {
            scheduled.push(self.execution(actor, id).await?);
        }
        Ok(scheduled)
    }
}

/// Fails unless a start's `at` and `override_blackouts` are valid, and the actor may give them.
pub(crate) fn check_calendar_options(actor: &Actor, start: &Start, now: DateTime<Utc>) -> Result<()> {
    if let Some(reason) = &start.override_blackouts {
        check_override(actor, reason)?;
    }
    match start.at {
        Some(at) if at < now - MAX_LAG => Err(Error::Invalid(format!("{} has passed", utc_minute(at)))),
        Some(at) if at > now + MAX_LEAD => Err(Error::Invalid("A start may be at most a year ahead".into())),
        _ => Ok(()),
    }
}

/// Stores an override with its execution, in the event log and in the audit log.
pub(super) async fn record_override(
    write: &mut Write,
    who: &str,
    (id, workflow): (ExecutionId, &str),
    reason: &str,
) -> Result<()> {
    let decision = BlackoutOverride { by: who.to_owned(), at: write.now(), reason: reason.trim().to_owned() };
    write.execution_override_blackouts(id, &decision).await?;
    let message = format!("{workflow} overrides blackouts: {}", decision.reason);
    let event = NewEvent::new(EventKind::BlackoutOverridden, message).in_execution(id).with("workflow", workflow);
    Ok(write.events_append(Some(who), [event.changing(id, (), &decision)]).await?)
}

fn check_override<'a>(actor: &'a Actor, reason: &str) -> Result<&'a str> {
    if actor.may(Permission::ReadWithinLimit) && !actor.may(Permission::Administer) {
        return Err(Error::Forbidden("Only an admin may override a blackout".into()));
    }
    let who = actor.require(Permission::Administer)?;
    if reason.trim().is_empty() || reason.chars().count() > MAX_REASON_CHARS {
        return Err(Error::Invalid(format!("An override needs a reason of 1 to {MAX_REASON_CHARS} characters")));
    }
    Ok(who)
}
