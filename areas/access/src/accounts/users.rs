//! Adding, changing and removing users. Nobody chooses another's password: the user gets a link for choosing one.

use chrono::{DateTime, TimeDelta, Utc};
use thenward_core::{Actor, Error, Precondition, Result, secret, version_of};
use thenward_model::access::account::User;
use thenward_model::core::event::EventKind;
use thenward_model::core::rights::{Access, Permission, Rights};
use thenward_store::{Db, UserRow, Write};

use super::Accounts;
use crate::check_rights;
use crate::user_changes::{change_rights, create_user, delete_user, parse_user_name, user_event};

const LINK_LIFETIME: TimeDelta = TimeDelta::days(3);

impl Accounts {
    /// Lists the users by name.
    pub async fn users(&self, actor: &Actor) -> Result<Vec<User>> {
        actor.require(Permission::Administer)?;
        Ok(self.core.read().users().await?.into_iter().map(User::from).collect())
    }

    pub async fn user(&self, actor: &Actor, name: &str) -> Result<User> {
        actor.require(Permission::Administer)?;
        Ok(find_user(&mut self.core.read(), name).await?.into())
    }

    /// Adds a user, with a link for choosing a password, or changes a user's rights from their next request on.
    pub async fn put_user(&self, actor: &Actor, name: &str, rights: Rights, expected: &Precondition) -> Result<User> {
        let who = actor.require(Permission::Administer)?;
        let name = parse_user_name(name)?;
        check_rights(&rights)?;
        let mut write = self.core.write_for(actor).await?;
        let existing = write.user_named(&name).await?;
        check_version(expected, &name, existing.as_ref())?;
        let (user, link) = match existing {
            Some(mut user) => {
                refuse_oidc_user(&user)?;
                if rights.access != Access::Admin {
                    refuse_last_admin(&mut write, &user).await?;
                }
                change_rights(&mut write, who, &mut user, rights).await?;
                (user, None)
            }
            None => {
                let mut user = create_user(&mut write, who, &name, &rights).await?;
                let link = self.issue_link(&mut user, write.now());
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
        let mut write = self.core.write_for(actor).await?;
        let user = find_user(&mut write, name).await?;
        self.commit_reset(write, who, user).await
    }

    /// Makes the user an admin, adding them if need be, and resets them as [`Self::reset_user`] does.
    pub async fn recover_admin(&self, actor: &Actor, name: &str) -> Result<User> {
        let who = actor.require(Permission::Administer)?;
        let name = parse_user_name(name)?;
        let mut write = self.core.write_for(actor).await?;
        let mut user = match write.user_named(&name).await? {
            Some(user) => user,
            None => create_user(&mut write, who, &name, &Access::Admin.into()).await?,
        };
        change_rights(&mut write, who, &mut user, Access::Admin.into()).await?;
        self.commit_reset(write, who, user).await
    }

    /// Removes a user. Their sessions and streams end, and the triggers that they saved stop at their next start.
    pub async fn remove_user(&self, actor: &Actor, name: &str, expected: &Precondition) -> Result<()> {
        let who = actor.require(Permission::Administer)?;
        let mut write = self.core.write_for(actor).await?;
        let user = find_user(&mut write, name).await?;
        check_version(expected, &user.name, Some(&user))?;
        refuse_last_admin(&mut write, &user).await?;
        delete_user(&mut write, who, &user).await?;
        Ok(write.commit().await?)
    }

    /// Replaces the user's password with a link, ends their sessions, and commits.
    async fn commit_reset(&self, mut write: Write, who: &str, mut user: UserRow) -> Result<User> {
        refuse_oidc_user(&user)?;
        user.password_hash = None;
        user.epoch += 1;
        let link = self.issue_link(&mut user, write.now());
        write.user_save(&user).await?;
        let event = user_event(EventKind::UserReset, &user.name, "must choose a new password");
        write.events_append(Some(who), [event.changing(&user.name, (), ())]).await?;
        write.commit().await?;
        Ok(User { link: Some(link), ..user.into() })
    }

    /// Makes a link for choosing a password, in place of any earlier one. The caller must then save the user.
    fn issue_link(&self, user: &mut UserRow, now: DateTime<Utc>) -> String {
        let link_secret = secret::generate();
        user.link = Some((secret::digest(&link_secret), now + LINK_LIFETIME));
        format!("{}/welcome?secret={link_secret}", self.url)
    }
}

async fn find_user(db: &mut Db, name: &str) -> Result<UserRow> {
    db.user_named(&name.to_lowercase()).await?.ok_or_else(|| Error::no_such("user", name))
}

fn check_version(expected: &Precondition, name: &str, stored: Option<&UserRow>) -> Result<()> {
    let version = stored.map(|user| version_of(&User::from(user.clone()).edited_part()));
    expected.check("user", name, version.as_deref())
}

/// Fails if the user is the only admin.
async fn refuse_last_admin(db: &mut Db, user: &UserRow) -> Result<()> {
    let users = db.users().await?;
    let admins = users.iter().filter(|other| other.rights.access == Access::Admin);
    let admin_ids: Vec<_> = admins.map(|admin| admin.id).collect();
    if admin_ids == [user.id] {
        return Err(Error::Conflict("That is the only admin. Make another first".into()));
    }
    Ok(())
}

/// Fails if the user signs in through OIDC, since their password and rights are then not managed here.
fn refuse_oidc_user(user: &UserRow) -> Result<()> {
    if user.subject.is_some() {
        return Err(Error::Conflict(format!(
            "{} signs in through OIDC, so the provider has their password and its groups give their access",
            user.name
        )));
    }
    Ok(())
}
