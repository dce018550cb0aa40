//! The use cases for blackouts. `active` finds the nodes that are in one.

pub mod active;

use std::sync::Arc;

use thenward_core::{Actor, Core, Error, Precondition, Result, version_of};
use thenward_model::core::event::{EventKind, NewEvent};
use thenward_model::core::name::NameKind;
use thenward_model::core::rights::Permission;
use thenward_model::executions::blackout::{Blackout, NamedBlackout};
use thenward_model::fleet::selector::Selector;
use thenward_store::Write;

const MAX_BLACKOUTS: usize = 200;

pub struct Blackouts {
    core: Arc<Core>,
}

impl Blackouts {
    pub(crate) fn new(core: Arc<Core>) -> Arc<Self> {
        Arc::new(Self { core })
    }

    /// Lists the blackouts by name.
    pub async fn blackouts(&self, actor: &Actor) -> Result<Vec<NamedBlackout>> {
        actor.require(Permission::Read)?;
        Ok(self.core.read().blackouts().await?)
    }

    pub async fn blackout(&self, actor: &Actor, name: &str) -> Result<Blackout> {
        let found = self.blackouts(actor).await?.into_iter().find(|it| it.name == name);
        Ok(found.ok_or_else(|| Error::no_such("blackout", name))?.blackout)
    }

    /// Adds or changes a blackout. This takes an admin, since whoever can shorten a blackout can override it.
    pub async fn save_blackout(
        &self,
        actor: &Actor,
        name: &str,
        blackout: &Blackout,
        expected: &Precondition,
    ) -> Result<()> {
        let who = actor.require(Permission::Administer)?;
        NameKind::Blackout.check(name)?;
        blackout.check().map_err(Error::Invalid)?;
        blackout.nodes.as_deref().map(Selector::parse).transpose()?;
        let mut write = self.core.write_for(actor).await?;
        let before = stored(&mut write, name, expected).await?;
        // An admin may still end a blackout, by moving its end into the past.
        if before.is_none() && blackout.is_over(write.now()) {
            return Err(Error::Invalid("By its dates and its hours, this blackout would never be active".into()));
        }
        if before.as_ref().is_some_and(|before| before != blackout) {
            note_in_evidence(&mut write, who, &format!("The blackout “{name}” was changed")).await?;
        }
        write.blackout_put(name, Some(blackout)).await?;
        if write.blackouts().await?.len() > MAX_BLACKOUTS {
            return Err(Error::Conflict(format!("There may be at most {MAX_BLACKOUTS} blackouts. Delete an old one")));
        }
        let saved = NewEvent::new(EventKind::BlackoutSaved, format!("The blackout {name} was saved"));
        write.events_append(Some(who), [saved.changing(name, before, blackout)]).await?;
        Ok(write.commit().await?)
    }

    /// Deletes a blackout. The nodes that wait for it start at once.
    pub async fn delete_blackout(&self, actor: &Actor, name: &str, expected: &Precondition) -> Result<()> {
        let who = actor.require(Permission::Administer)?;
        let mut write = self.core.write_for(actor).await?;
        let before = stored(&mut write, name, expected).await?;
        if !write.blackout_put(name, None).await? {
            return Err(Error::no_such("blackout", name));
        }
        note_in_evidence(&mut write, who, &format!("The blackout “{name}” was deleted")).await?;
        let deleted = NewEvent::new(EventKind::BlackoutDeleted, format!("The blackout {name} was deleted"));
        write.events_append(Some(who), [deleted.changing(name, before, ())]).await?;
        Ok(write.commit().await?)
    }
}

/// Adds an event to each execution that is blocked, so that its evidence says why it may have gone on early.
async fn note_in_evidence(write: &mut Write, who: &str, message: &str) -> Result<()> {
    let blocked = write.executions_blocked().await?;
    let events = blocked.into_iter().map(|id| NewEvent::new(EventKind::StepRechecked, message).in_execution(id));
    Ok(write.events_append(Some(who), events.collect::<Vec<_>>()).await?)
}

/// Reads a blackout, and fails unless it is as the caller expects.
async fn stored(write: &mut Write, name: &str, expected: &Precondition) -> Result<Option<Blackout>> {
    let stored = write.blackouts().await?.into_iter().find(|it| it.name == name).map(|it| it.blackout);
    expected.check("blackout", name, stored.as_ref().map(version_of).as_deref())?;
    Ok(stored)
}
