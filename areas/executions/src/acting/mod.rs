//! Triggers, groups, health checks and executions act for an owner, and never with more right than that owner has now.
//!
//! Each asks [`may_act`] before it acts. One that its owner's rights do not cover is paused until someone takes it
//! over. All four kinds are handled here, since their use cases span this area and the two above it.

mod pausing;
mod release;

use serde_json::json;
use thenward_core::owners::{MAX_TOKEN_CHAIN, is_service_account, present_rights};
use thenward_core::{Actor, Core, Error, Result};
use thenward_model::access::account::AccountId;
use thenward_model::core::event::{EventKind, NewEvent};
use thenward_model::core::rights::Permission;
pub use thenward_store::{Actable, Acting};
use thenward_store::{Db, Write};

pub(crate) use self::release::OwnerPauses;

/// The reason for a pause that ends by itself once the owner is confirmed.
const OWNER_IS_SUSPENDED: &str = "Its owner is suspended since a restore";
/// The reason for a pause that the task `owners` is about to end.
const HANDED_OVER: &str = "It has a new owner, and is about to go on";

/// What pages and the API say of the owner of something.
#[derive(Debug, Default)]
pub struct OwnerStatus {
    /// The owner's name. It is `None` for the command line and the server itself.
    pub owner: Option<String>,
    /// Why it does not act for its owner, if it does not.
    pub pause: Option<String>,
}

/// Lists everything that can act, or could again.
pub async fn all(db: &mut Db) -> Result<Vec<Actable>> {
    Ok(db.actables().await?)
}

/// Lists what these very accounts own.
pub async fn owned_by(db: &mut Db, owners: &[AccountId]) -> Result<Vec<Actable>> {
    let mut items = all(db).await?;
    items.retain(|item| item.owner.is_some_and(|owner| owners.contains(&owner)));
    Ok(items)
}

pub async fn status(db: &mut Db, id: &Acting) -> Result<OwnerStatus> {
    let Some(item) = db.actable(id).await? else { return Ok(OwnerStatus::default()) };
    Ok(OwnerStatus { pause: why_cannot_act(db, &item).await?, owner: item.owner_name })
}

/// Why something may not act now, if it may not: it is paused for its owner, or is about to be.
pub async fn why_cannot_act(db: &mut Db, item: &Actable) -> Result<Option<String>> {
    match &item.paused {
        Some(why) if !ends_by_itself(why) => Ok(Some(why.clone())),
        paused => Ok(why_not_covered(db, item).await?.or_else(|| paused.clone())),
    }
}

/// Says whether something may act now, and pauses it if its owner lacks the right. The caller commits either way.
pub async fn may_act(write: &mut Write, id: &Acting) -> Result<bool> {
    let Some(item) = write.actable(id).await? else { return Ok(true) };
    if item.paused.is_some() {
        return Ok(false);
    }
    let Some(why) = why_not_covered(write, &item).await? else { return Ok(true) };
    pausing::pause(write, &item, &why, None).await?;
    Ok(false)
}

/// Like [`may_act`], for a caller without the writer lock. It takes the lock only to pause.
pub async fn may_act_unlocked(core: &Core, id: &Acting) -> Result<bool> {
    let Some(item) = core.read().actable(id).await? else { return Ok(true) };
    if item.paused.is_some() {
        return Ok(false);
    }
    if why_not_covered(&mut core.read(), &item).await?.is_none() {
        return Ok(true);
    }
    let mut write = core.write().await?;
    let answer = may_act(&mut write, id).await?;
    write.commit().await?;
    Ok(answer)
}

/// The owner of something, who also owns the executions that it starts.
pub async fn owner_of(db: &mut Db, id: &Acting) -> Result<Option<AccountId>> {
    let item = db.actable(id).await?.ok_or_else(|| Error::no_such(id.kind().noun(), id.key()))?;
    Ok(item.owner)
}

/// Pauses everything that its owner's present rights do not cover. It follows each change to an account.
pub async fn pause_uncovered(write: &mut Write, who: Option<&str>) -> Result<()> {
    for item in all(write).await? {
        if item.paused.as_deref().is_none_or(ends_by_itself)
            && let Some(why) = why_not_covered(write, &item).await?.filter(|why| Some(why) != item.paused.as_ref())
        {
            pausing::pause(write, &item, &why, who).await?;
        }
    }
    Ok(())
}

/// Gives something to an account that has the right for it. If it was paused for its former owner, it goes on.
pub async fn hand_over(write: &mut Write, item: &Actable, to: AccountId, who: &str) -> Result<()> {
    if !is_covered(write, item, Some(to)).await? {
        return Err(Error::Conflict(format!("The new owner does not have the right to own {}", item.id)));
    }
    transfer(write, item, Some(to), who).await
}

/// Makes the actor the owner of what they have just saved, and lets it go on. The save itself is what is audited.
pub async fn record_saver(write: &mut Write, id: &Acting, actor: &Actor, who: &str) -> Result<()> {
    let Some(item) = write.actable(id).await? else { return Ok(()) };
    let owner = owner_after_save(write, &item, actor).await?;
    if item.paused.is_some() {
        return transfer(write, &item, owner, who).await;
    }
    Ok(write.actable_put_owner(id, owner).await?)
}

/// Like [`record_saver`], for a save that changes nothing else. A change of owner is then audited by itself.
pub(crate) async fn record_unchanged_save(write: &mut Write, id: &Acting, actor: &Actor, who: &str) -> Result<()> {
    let Some(item) = write.actable(id).await? else { return Ok(()) };
    let owner = owner_after_save(write, &item, actor).await?;
    if item.paused.is_some() || owner != item.owner {
        transfer(write, &item, owner, who).await?;
    }
    Ok(())
}

/// Makes the actor the owner of what they resume, if it cannot act for its owner. The answer is whether that was so.
pub async fn take_over(write: &mut Write, id: &Acting, actor: &Actor, who: &str) -> Result<bool> {
    let Some(item) = write.actable(id).await? else { return Ok(false) };
    if why_cannot_act(write, &item).await?.is_none() {
        return Ok(false);
    }
    claim(write, &item, actor, who).await?;
    Ok(true)
}

/// Makes the actor the owner of something, or fails if they lack the right for it.
pub(crate) async fn claim(write: &mut Write, item: &Actable, actor: &Actor, who: &str) -> Result<()> {
    if !is_covered(write, item, actor.as_owner()).await? {
        return Err(Error::Forbidden(format!("With your access you may not take over {}", item.id)));
    }
    transfer(write, item, actor.as_owner(), who).await
}

async fn transfer(write: &mut Write, item: &Actable, to: Option<AccountId>, who: &str) -> Result<()> {
    for id in members(write, &item.id).await? {
        write.actable_put_owner(&id, to).await?;
    }
    if item.paused.is_some() {
        pausing::end_pause(write, item).await?;
    }
    let name = write.actable(&item.id).await?.and_then(|item| item.owner_name);
    let message = format!("The owner of {} is now {}", item.id, name.as_deref().unwrap_or("the server"));
    let event = pausing::event_about(&item.id, NewEvent::new(EventKind::OwnerChanged, message));
    let target = format!("{}:{}", item.kind(), item.id.key());
    let event = event.changing(target, json!({ "owner": item.owner_name }), json!({ "owner": name }));
    Ok(write.events_append(Some(who), [event]).await?)
}

/// What shares an owner with `id`, and `id` itself. An execution shares one with its callers and with all they ran.
async fn members(db: &mut Db, id: &Acting) -> Result<Vec<Acting>> {
    let Acting::Execution(execution) = id else { return Ok(vec![id.clone()]) };
    Ok(db.execution_relatives(*execution).await?.into_iter().map(Acting::Execution).collect())
}

/// A service account keeps what an admin or one of its own tokens saves, provided that it has the right for it.
async fn owner_after_save(db: &mut Db, item: &Actable, actor: &Actor) -> Result<Option<AccountId>> {
    let saver = actor.as_owner();
    if !is_service_account(db, item.owner).await? || !is_covered(db, item, item.owner).await? {
        return Ok(saver);
    }
    let stays = actor.may(Permission::Administer) || holder(db, saver).await? == Some(item.owner);
    Ok(if stays { item.owner } else { saver })
}

async fn is_covered(db: &mut Db, item: &Actable, owner: Option<AccountId>) -> Result<bool> {
    Ok(present_rights(db, owner).await?.is_some_and(|rights| item.is_covered_by(&rights)))
}

async fn why_not_covered(db: &mut Db, item: &Actable) -> Result<Option<String>> {
    let name = item.owner_name.as_deref().unwrap_or_default();
    Ok(match present_rights(db, item.owner).await? {
        Some(rights) if item.is_covered_by(&rights) => None,
        Some(_) => Some(format!("Its owner, {name}, no longer has the rights that it needs")),
        None if holder(db, item.owner).await?.is_some() => Some(OWNER_IS_SUSPENDED.into()),
        None => Some(why_gone(db, item).await?),
    })
}

/// Says who was removed, or which token was revoked.
async fn why_gone(db: &mut Db, item: &Actable) -> Result<String> {
    let Some(owner) = item.owner else { return Ok("Its owner was removed".into()) };
    let person = db.person_behind(owner).await?;
    let Some(token) = db.account(owner).await? else {
        return Ok(format!("Its owner{} was removed", person.map(|name| format!(", {name},")).unwrap_or_default()));
    };
    let of_whom = person.map(|name| format!(" of {name}")).unwrap_or_default();
    let fate = if token.is_revoked { "was revoked" } else { "has lost its own owner" };
    Ok(format!("Its owner, the token “{}”{of_whom}, {fate}", token.identity.name))
}

/// Follows a token to the user or the command line behind it. It is `None` if any on the way is removed or revoked.
async fn holder(db: &mut Db, mut owner: Option<AccountId>) -> Result<Option<Option<AccountId>>> {
    for _ in 0..=MAX_TOKEN_CHAIN {
        let Some(account) = owner else { return Ok(Some(None)) };
        let Some(row) = db.account(account).await?.filter(|row| !row.is_revoked) else { return Ok(None) };
        if matches!(account, AccountId::User(_)) {
            return Ok(Some(owner));
        }
        owner = row.owner;
    }
    Ok(None)
}

/// Whether a pause with this reason ends without a person, as soon as the owner's rights cover what is paused.
fn ends_by_itself(why: &str) -> bool {
    why == OWNER_IS_SUSPENDED || why == HANDED_OVER
}
