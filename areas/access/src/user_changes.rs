//! The changes to users that both an admin and a sign-in can cause, each with its event.

use thenward_core::{Error, Result};
use thenward_model::access::account::AccountId;
use thenward_model::core::event::{EventKind, NewEvent};
use thenward_model::core::name::NameKind;
use thenward_model::core::rights::Rights;
use thenward_store::{UserRow, Write};

use crate::Ownership;
use crate::sessions::end_setup_link;

const MAX_USERS: u64 = 5000;

/// Turns a user's name as it was typed into the form that is stored, and checks it.
pub(crate) fn parse_user_name(typed: &str) -> Result<String> {
    let name = typed.trim().to_lowercase();
    NameKind::User.check(&name)?;
    Ok(name)
}

/// Adds a user, who as yet has no way to sign in.
pub(crate) async fn create_user(write: &mut Write, who: &str, name: &str, rights: &Rights) -> Result<UserRow> {
    if write.users_and_service_accounts_count().await? >= MAX_USERS {
        return Err(Error::Conflict(format!("There may be at most {MAX_USERS} users and service accounts")));
    }
    let event = user_event(EventKind::UserCreated, name, &format!("was added, with {} access", rights.access));
    write.events_append(Some(who), [event.changing(name, (), rights)]).await?;
    Ok(write.user_create(name, rights).await?)
}

/// Like [`create_user`], for a name that is chosen here and not by a directory. It may not be an API token's.
///
/// The audit log and the lists of owners give only a name, so the two could not be told apart.
pub(crate) async fn create_local_user(write: &mut Write, who: &str, name: &str, rights: &Rights) -> Result<UserRow> {
    if write.tokens_unrevoked().await?.iter().any(|token| token.name.trim().to_lowercase() == name) {
        return Err(Error::Conflict(format!("“{name}” is an API token's name. Choose another, or revoke the token")));
    }
    create_user(write, who, name, rights).await
}

/// Saves a user with new rights, and ends or pauses what they own and may no longer do. Equal rights change nothing.
pub(crate) async fn change_rights(
    ownership: &Ownership,
    write: &mut Write,
    who: &str,
    user: &mut UserRow,
    rights: Rights,
) -> Result<()> {
    if user.rights == rights {
        return Ok(());
    }
    let predicate = format!("has new rights, with {} access", rights.access);
    let event = user_event(EventKind::UserChanged, &user.name, &predicate).changing(&user.name, &user.rights, &rights);
    user.rights = rights;
    write.user_save(user).await?;
    write.events_append(Some(who), [event]).await?;
    let why = format!("{} no longer has the rights that it needs", user.name);
    ownership.stop_uncovered(write, who, (AccountId::User(user.id), Some(&user.rights)), &why).await
}

/// Removes a user, and ends or pauses all that they own.
pub(crate) async fn delete_user(ownership: &Ownership, write: &mut Write, who: &str, user: &UserRow) -> Result<()> {
    write.user_delete(user.id).await?;
    end_setup_link(write).await?;
    let event = user_event(EventKind::UserRemoved, &user.name, "was removed").changing(&user.name, &user.rights, ());
    write.events_append(Some(who), [event]).await?;
    let why = format!("{} was removed", user.name);
    ownership.stop_uncovered(write, who, (AccountId::User(user.id), None), &why).await
}

/// Makes an event whose message is a sentence about the user, ending in `predicate`.
pub(crate) fn user_event(kind: EventKind, name: &str, predicate: &str) -> NewEvent {
    NewEvent::new(kind, format!("The user {name} {predicate}"))
}
