//! Adding, changing and removing users. Nobody chooses another's password: they are given a link.

use chrono::TimeDelta;
use thenward_model::access::account::User;
use thenward_model::core::event::{NewEvent, Subject};
use thenward_model::core::rights::{Access, Permission, Rights};
use thenward_store::{UserRow, Write};

use super::{check_rights, secret, user_name};
use crate::{Actor, Error, Result, Services};

const MAX_USERS: u64 = 5000;
const LINK_LIFETIME: TimeDelta = TimeDelta::days(3);
const LAST_ADMIN: &str = "That is the only admin. Make another first";

impl Services {
    /// By name.
    pub async fn users(&self, actor: &Actor) -> Result<Vec<User>> {
        actor.require(Permission::Administer)?;
        Ok(self.store.read().users().await?.into_iter().map(User::from).collect())
    }

    /// A new user comes with a link. New rights hold from the user's next request.
    pub async fn put_user(&self, actor: &Actor, name: &str, rights: Rights) -> Result<User> {
        let who = actor.require(Permission::Administer)?;
        let name = user_name(name)?;
        check_rights(&rights)?;
        let mut write = self.write_for(actor).await?;
        let (user, link) = match write.user_named(&name).await? {
            Some(user) if user.subject.is_some() => return Err(comes_by_oidc(&name)),
            Some(mut user) => {
                if rights.access != Access::Admin {
                    refuse_last_admin(&mut write, &user).await?;
                }
                change_rights(&mut write, who, &mut user, rights).await?;
                (user, None)
            }
            None => {
                let mut user = create(&mut write, who, &name, &rights).await?;
                let link = self.new_link(&write, &mut user);
                (user, Some(link))
            }
        };
        write.user_save(&user).await?;
        write.commit().await?;
        Ok(User { link, ..user.into() })
    }

    /// Ends the user's sessions, forgets their password, and gives a link for choosing another.
    pub async fn reset_user(&self, actor: &Actor, name: &str) -> Result<User> {
        let who = actor.require(Permission::Administer)?;
        let mut write = self.write_for(actor).await?;
        let user = find(&mut write, name).await?;
        self.reset(write, who, user).await
    }

    /// Makes an admin of that name, or makes that user an admin and resets them.
    pub async fn recover_admin(&self, actor: &Actor, name: &str) -> Result<User> {
        let who = actor.require(Permission::Administer)?;
        let name = user_name(name)?;
        let mut write = self.write_for(actor).await?;
        let mut user = match write.user_named(&name).await? {
            Some(user) => user,
            None => create(&mut write, who, &name, &Access::Admin.into()).await?,
        };
        change_rights(&mut write, who, &mut user, Access::Admin.into()).await?;
        self.reset(write, who, user).await
    }

    /// Their sessions and streams end, and the triggers that they saved stop at their next start.
    pub async fn remove_user(&self, actor: &Actor, name: &str) -> Result<()> {
        let who = actor.require(Permission::Administer)?;
        let mut write = self.write_for(actor).await?;
        let user = find(&mut write, name).await?;
        refuse_last_admin(&mut write, &user).await?;
        remove(&mut write, who, &user).await?;
        Ok(write.commit().await?)
    }

    async fn reset(&self, mut write: Write, who: &str, mut user: UserRow) -> Result<User> {
        if user.subject.is_some() {
            return Err(comes_by_oidc(&user.name));
        }
        user.password_hash = None;
        user.epoch += 1;
        let link = self.new_link(&write, &mut user);
        write.user_save(&user).await?;
        write
            .events_append(
                Some(who),
                [event("reset", &user.name, "must choose a new password").changing(&user.name, (), ())],
            )
            .await?;
        write.commit().await?;
        Ok(User { link: Some(link), ..user.into() })
    }

    fn new_link(&self, write: &Write, user: &mut UserRow) -> String {
        let secret = secret::generate();
        user.link = Some((secret::digest(&secret), write.now() + LINK_LIFETIME));
        format!("{}/welcome?secret={secret}", self.settings.url)
    }
}

pub(super) async fn create(write: &mut Write, who: &str, name: &str, rights: &Rights) -> Result<UserRow> {
    if write.users_count().await? >= MAX_USERS {
        return Err(Error::Conflict(format!("There may be at most {MAX_USERS} users")));
    }
    let created = event("created", name, &format!("was added, with {} access", rights.access));
    write.events_append(Some(who), [created.changing(name, (), rights)]).await?;
    Ok(write.user_create(name, rights).await?)
}

/// The user is still to be saved.
pub(super) async fn change_rights(write: &mut Write, who: &str, user: &mut UserRow, rights: Rights) -> Result<()> {
    let changed = event("changed", &user.name, &format!("has new rights, with {} access", rights.access));
    let changed = (user.rights != rights).then(|| changed.changing(&user.name, &user.rights, &rights));
    user.rights = rights;
    Ok(write.events_append(Some(who), changed).await?)
}

pub(super) async fn remove(write: &mut Write, who: &str, user: &UserRow) -> Result<()> {
    write.user_delete(user.id).await?;
    let removed = event("removed", &user.name, "was removed").changing(&user.name, &user.rights, ());
    Ok(write.events_append(Some(who), [removed]).await?)
}

async fn find(write: &mut Write, name: &str) -> Result<UserRow> {
    write.user_named(&name.to_lowercase()).await?.ok_or_else(|| Error::no_such("user", name))
}

async fn refuse_last_admin(write: &mut Write, user: &UserRow) -> Result<()> {
    let admins: Vec<_> =
        write.users().await?.into_iter().filter(|it| it.rights.access == Access::Admin).map(|it| it.id).collect();
    if admins == [user.id] { Err(Error::Conflict(LAST_ADMIN.into())) } else { Ok(()) }
}

fn comes_by_oidc(name: &str) -> Error {
    Error::Conflict(format!(
        "{name} signs in through OIDC, so the provider has their password and its groups give their access"
    ))
}

fn event(what: &str, name: &str, predicate: &str) -> NewEvent {
    NewEvent::of(Subject::User, what, format!("The user {name} {predicate}"))
}
