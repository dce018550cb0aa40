//! Stores and deletes checks, inside a transaction that the caller commits.

use thenward_core::{Actor, Error, Precondition, Result, Versions, version_of};
use thenward_executions::{Driver, acting};
use thenward_model::core::audit::Change;
use thenward_model::core::event::{EventKind, NewEvent};
use thenward_model::core::rights::Permission;
use thenward_model::executions::workflow::{Check, SensitiveInputs};
use thenward_model::machines::health::CheckDefinition;
use thenward_store::{Acting, CheckRow, Db, Initiator, Write};

use super::secrets;
use crate::plans::describe_cancelled;

const MAX_CHECKS: usize = 200;

/// A check's definition that has been read, and is not stored yet.
pub struct CheckDraft {
    pub(super) name: String,
    pub(super) definition: CheckDefinition,
    pub(super) source: Option<String>,
    pub(super) probe: Check,
    pub(super) known: SensitiveInputs,
}

impl CheckDraft {
    /// Whether the stored check has this definition and this text.
    pub async fn is_stored(&self, db: &mut Db) -> Result<bool> {
        Ok(db
            .check(&self.name)
            .await?
            .is_some_and(|row| row.definition == self.definition && row.source == self.source))
    }

    /// Stores the check, and makes the actor its owner.
    pub async fn store(self, write: &mut Write, actor: &Actor, expected: &Precondition) -> Result<Change> {
        let who = actor.require(Permission::Operate)?;
        let Self { name, definition, source, probe, known } = self;
        let audited = |row: &CheckRow| secrets::hidden(row, &known, None).definition;
        let earlier = write.check(&name).await?;
        expected.check("check", &name, earlier.as_ref().map(version).as_deref())?;
        if earlier.is_none() && write.checks().await?.len() >= MAX_CHECKS {
            return Err(Error::Conflict(format!("There may be at most {MAX_CHECKS} checks")));
        }
        let before = earlier.as_ref().map(audited);
        let last_execution = earlier.as_ref().and_then(|row| row.last_execution);
        let healing = earlier.map(|row| row.healing).unwrap_or_default();
        let row = CheckRow { name: name.clone(), definition, source, probe, healing, last_execution };
        write.check_put(&row).await?;
        acting::record_saver(write, &Acting::Check(name.clone()), actor, who).await?;
        let change = Change::new(&name, before, audited(&row));
        let saved = NewEvent::new(EventKind::CheckSaved, format!("The check {name} was saved"));
        record_change(write, who, &name, saved.with_change(&change)).await?;
        Ok(change)
    }
}

/// Deletes a check, and cancels the healing that it has under way.
pub async fn remove_check(
    driver: &mut Driver<'_>,
    who: &str,
    name: &str,
    expected: &Precondition,
    known: &SensitiveInputs,
) -> Result<Change> {
    let row = driver.write.check(name).await?.ok_or_else(|| Error::no_such("check", name))?;
    expected.check("check", name, Some(&version(&row)))?;
    driver.write.check_delete(name).await?;
    let cancelled = driver.cancel_started_by(&Initiator::Check(name.to_owned()), who).await?;
    let message = format!("The check {name} was deleted{}", describe_cancelled(&cancelled));
    let change = Change::new(name, secrets::hidden(&row, known, None).definition, ());
    let deleted = NewEvent::new(EventKind::CheckDeleted, message).with_change(&change);
    record_change(&mut driver.write, who, name, deleted).await?;
    Ok(change)
}

pub async fn check_versions(db: &mut Db) -> Result<Versions> {
    Ok(db.checks().await?.iter().map(|row| (row.name.clone(), version(row))).collect())
}

pub(super) fn version(row: &CheckRow) -> String {
    version_of(&(&row.definition, &row.source))
}

/// Records a person's change to a check. Its nodes go back to the first rung, and the health task reloads them.
pub(super) async fn record_change(write: &mut Write, who: &str, name: &str, event: NewEvent) -> Result<()> {
    let mut rows = write.health(Some(name), None).await?;
    for row in &mut rows {
        row.state.start_over();
    }
    write.health_put(&rows).await?;
    write.definitions_changed().await?;
    Ok(write.events_append(Some(who), [event.with("check", name)]).await?)
}
