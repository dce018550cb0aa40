//! Confirming or removing the users and tokens that a restore has suspended.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use thenward_core::{Actor, Core, Error, Precondition, Result};
use thenward_model::access::ownership::Succession;
use thenward_model::access::suspension::{Suspended, SuspendedId, SuspendedKind};
use thenward_model::core::audit::Change;
use thenward_model::core::event::{EventKind, NewEvent};
use thenward_model::core::rights::Permission;
use thenward_model::core::text::count;
use thenward_store::{Db, SuspendedRow};

use crate::Services;

/// The use cases for what a restore has suspended.
pub struct Suspensions {
    core: Arc<Core>,
}

impl Suspensions {
    pub(crate) fn new(core: Arc<Core>) -> Self {
        Self { core }
    }

    /// Counts the users and tokens that wait for an admin's decision.
    pub async fn suspended_count(&self, actor: &Actor) -> Result<u64> {
        actor.require(Permission::Read)?;
        Ok(self.core.read().suspensions_count().await?)
    }

    /// Lists the users and tokens that wait for an admin's decision: users first, and each kind oldest first.
    pub async fn suspended(&self, actor: &Actor) -> Result<Vec<Suspended>> {
        actor.require(Permission::Administer)?;
        Ok(self.core.read().suspensions().await?.into_iter().map(|row| row.item).collect())
    }

    /// Lets users and tokens act again, and what they own too. Either all of them are confirmed, or none is.
    pub async fn confirm(&self, actor: &Actor, ids: &[SuspendedId]) -> Result<Vec<Suspended>> {
        let who = actor.require(Permission::Administer)?;
        let mut write = self.core.write_for(actor).await?;
        let (chosen, others) = choose(&mut write, ids).await?;
        refuse_suspended_owners(&chosen, &others)?;
        let confirmed: Vec<_> = chosen.into_iter().map(|row| row.item).collect();
        for item in &confirmed {
            write.suspension_lift(item.id).await?;
            let message = format!("The {} {} was confirmed after a restore", item.kind.noun(), item.name);
            write.audit_append("suspension.lifted", &message, &Change::new(&item.name, (), item)).await?;
        }
        let message = format!("Confirmed after the restore: {}", describe_counts(&confirmed));
        write.events_append(Some(who), [NewEvent::new(EventKind::BackupConfirmed, message)]).await?;
        write.commit().await?;
        Ok(confirmed)
    }
}

impl Services {
    /// Removes suspended users, and revokes suspended tokens, one at a time. What they own ends or pauses, as usual.
    pub async fn remove_suspended(&self, actor: &Actor, ids: &[SuspendedId]) -> Result<Vec<Suspended>> {
        actor.require(Permission::Administer)?;
        let (chosen, _) = choose(&mut self.suspensions.core.read(), ids).await?;
        let removed: Vec<_> = chosen.into_iter().map(|row| row.item).collect();
        let no_heir = Succession::default();
        // A token comes after its owner in the list, and must go first, since the owner's removal would end it.
        for Suspended { id, name, .. } in removed.iter().rev() {
            match id.kind {
                SuspendedKind::User => self.accounts.remove_user(actor, name, &Precondition::None, &no_heir).await?,
                SuspendedKind::ApiToken => drop(self.accounts.revoke_token(actor, id.number, &no_heir).await?),
                SuspendedKind::EnrolmentToken => drop(self.enrolment.revoke_enrolment_token(actor, id.number).await?),
                SuspendedKind::ChefToken => self.sources.delete_chef_token(actor, id.number).await?,
            }
        }
        Ok(removed)
    }
}

/// Counts items by their kind, such as “2 users, 1 API token”.
pub fn describe_counts(items: &[Suspended]) -> String {
    let mut counts = BTreeMap::<_, usize>::new();
    for item in items {
        *counts.entry(item.kind).or_default() += 1;
    }
    let parts: Vec<_> = counts.into_iter().map(|(kind, total)| count(total, kind.noun())).collect();
    parts.join(", ")
}

/// Splits all that is suspended into what `ids` names and the rest. Fails if one of them is not suspended.
async fn choose(db: &mut Db, ids: &[SuspendedId]) -> Result<(Vec<SuspendedRow>, Vec<SuspendedRow>)> {
    if ids.is_empty() {
        return Err(Error::Invalid("Choose at least one user or token".into()));
    }
    let mut unmatched: BTreeSet<_> = ids.iter().collect();
    let parts = db.suspensions().await?.into_iter().partition(|row| unmatched.remove(&row.item.id));
    match unmatched.first() {
        Some(id) => Err(Error::Conflict(format!("{id} is not suspended, so nothing was changed. Read the list again"))),
        None => Ok(parts),
    }
}

/// Fails if a chosen token's owner is to stay suspended, since the token would still be refused.
fn refuse_suspended_owners(chosen: &[SuspendedRow], others: &[SuspendedRow]) -> Result<()> {
    let others: BTreeMap<_, _> = others.iter().map(|row| (row.item.id, &row.item)).collect();
    for SuspendedRow { item, owner } in chosen {
        if let Some(owner) = owner.and_then(|owner| others.get(&SuspendedId::from(owner))) {
            return Err(Error::Conflict(format!(
                "The {} {} belongs to the {} {}, which is suspended. Confirm both, or hand the token over first",
                item.kind.noun(),
                item.name,
                owner.kind.noun(),
                owner.name,
            )));
        }
    }
    Ok(())
}
