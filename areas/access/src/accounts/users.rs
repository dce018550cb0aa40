//! Adding, changing and removing users. Nobody chooses another's password: the user gets a link for choosing one.

use chrono::TimeDelta;
use thenward_core::{Actor, Error, Precondition, Result, secret, version_of};
use thenward_model::access::account::{AccountId, User};
use thenward_model::access::ownership::Succession;
use thenward_model::core::event::EventKind;
use thenward_model::core::rights::{Access, Permission, Rights};
use thenward_store::{Db, UserRow, Write};

use super::Accounts;
use crate::check_rights;
use crate::user_changes::{change_rights, create_local_user, delete_user, parse_user_name, user_event};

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
    ///
    /// What the new rights do not cover is ended or paused, unless `succession` hands it over.
    pub async fn put_user(
        &self,
        actor: &Actor,
        name: &str,
        rights: Rights,
        expected: &Precondition,
        succession: &Succession,
    ) -> Result<User> {
        let who = actor.require(Permission::Administer)?;
        let name = parse_user_name(name)?;
        check_rights(&rights)?;
        let mut write = self.core.write_for(actor).await?;
        let existing = write.user_named(&name).await?;
        check_version(expected, &name, existing.as_ref())?;
        let (user, link) = match existing {
            Some(user) => (self.set_rights(&mut write, who, user, rights, succession).await?, None),
            None => {
                let mut user = create_local_user(&mut write, who, &name, &rights).await?;
                let link = self.issue_link(&mut write, actor, &mut user).await?;
                (user, Some(link))
            }
        };
        write.commit().await?;
        Ok(User { link, ..user.into() })
    }

    /// Like [`Self::put_user`], for a service account. The answer also says whether the account is new.
    pub async fn put_service_account(
        &self,
        actor: &Actor,
        name: &str,
        rights: Rights,
        expected: &Precondition,
        succession: &Succession,
    ) -> Result<(User, bool)> {
        let who = actor.require(Permission::Administer)?;
        let name = parse_user_name(name)?;
        check_rights(&rights)?;
        let mut write = self.core.write_for(actor).await?;
        let existing = write.user_named(&name).await?;
        check_version(expected, &name, existing.as_ref())?;
        let is_new = existing.is_none();
        let account = match existing {
            Some(account) if account.is_service => {
                self.set_rights(&mut write, who, account, rights, succession).await?
            }
            Some(_) => return Err(Error::Conflict(format!("“{name}” is a person's name. Choose another"))),
            None => {
                let created = create_local_user(&mut write, who, &name, &rights).await?;
                write.user_make_service(created.id).await?
            }
        };
        write.commit().await?;
        Ok((account.into(), is_new))
    }

    /// Ends the user's sessions, forgets their password, and gives a link for choosing another.
    pub async fn reset_user(&self, actor: &Actor, name: &str) -> Result<User> {
        actor.require(Permission::Administer)?;
        let mut write = self.core.write_for(actor).await?;
        let user = find_user(&mut write, name).await?;
        self.commit_reset(write, actor, user).await
    }

    /// Makes the user an admin, adding them if need be, and resets them as [`Self::reset_user`] does.
    pub async fn recover_admin(&self, actor: &Actor, name: &str) -> Result<User> {
        let who = actor.require(Permission::Administer)?;
        let name = parse_user_name(name)?;
        let mut write = self.core.write_for(actor).await?;
        let mut user = match write.user_named(&name).await? {
            Some(user) => user,
            None => create_local_user(&mut write, who, &name, &Access::Admin.into()).await?,
        };
        write.suspension_lift(AccountId::User(user.id).into()).await?;
        user.is_suspended = false;
        change_rights(&self.ownership, &mut write, who, &mut user, Access::Admin.into()).await?;
        self.commit_reset(write, actor, user).await
    }

    /// Removes a user. Their sessions and streams end. What they own is ended or paused, unless it is handed over.
    pub async fn remove_user(
        &self,
        actor: &Actor,
        name: &str,
        expected: &Precondition,
        succession: &Succession,
    ) -> Result<()> {
        let who = actor.require(Permission::Administer)?;
        let mut write = self.core.write_for(actor).await?;
        let user = find_user(&mut write, name).await?;
        check_version(expected, &user.name, Some(&user))?;
        refuse_last_admin(&mut write, &user).await?;
        self.ownership.apply_succession(&mut write, who, (AccountId::User(user.id), None), succession).await?;
        delete_user(&self.ownership, &mut write, who, &user).await?;
        Ok(write.commit().await?)
    }

    /// Replaces the user's password with a link, ends their sessions, and commits.
    async fn commit_reset(&self, mut write: Write, actor: &Actor, mut user: UserRow) -> Result<User> {
        let who = actor.require(Permission::Administer)?;
        if user.is_service {
            return Err(Error::Conflict(format!("{} is a service account, which cannot sign in", user.name)));
        }
        refuse_oidc_user(&user)?;
        user.password_hash = None;
        user.epoch += 1;
        let link = self.issue_link(&mut write, actor, &mut user).await?;
        let event = user_event(EventKind::UserReset, &user.name, "must choose a new password");
        write.events_append(Some(who), [event.changing(&user.name, (), ())]).await?;
        write.commit().await?;
        Ok(User { link: Some(link), ..user.into() })
    }

    async fn set_rights(
        &self,
        write: &mut Write,
        who: &str,
        mut user: UserRow,
        rights: Rights,
        succession: &Succession,
    ) -> Result<UserRow> {
        refuse_oidc_user(&user)?;
        if rights.access != Access::Admin {
            refuse_last_admin(write, &user).await?;
        }
        self.ownership.apply_succession(write, who, (AccountId::User(user.id), Some(&rights)), succession).await?;
        change_rights(&self.ownership, write, who, &mut user, rights).await?;
        Ok(user)
    }

    /// Saves the user with a link for choosing a password, in place of any earlier one. The actor owns the link.
    async fn issue_link(&self, write: &mut Write, actor: &Actor, user: &mut UserRow) -> Result<String> {
        let link_secret = secret::for_link();
        user.link = Some((secret::digest(&link_secret), write.now() + LINK_LIFETIME));
        write.user_save(user).await?;
        write.user_set_link_owner(&user.name, actor.as_owner()).await?;
        Ok(format!("{}/welcome?secret={link_secret}", self.url))
    }
}

pub(super) async fn find_user(db: &mut Db, name: &str) -> Result<UserRow> {
    db.user_named(&name.to_lowercase()).await?.ok_or_else(|| Error::no_such("user", name))
}

fn check_version(expected: &Precondition, name: &str, stored: Option<&UserRow>) -> Result<()> {
    let version = stored.map(|user| version_of(&User::from(user.clone()).edited_part()));
    expected.check("user", name, version.as_deref())
}

/// Fails if no admin would be left who is known to be able to sign in.
async fn refuse_last_admin(db: &mut Db, user: &UserRow) -> Result<()> {
    let is_admin = |user: &UserRow| user.rights.access == Access::Admin && !user.is_service;
    if !is_admin(user) {
        return Ok(());
    }
    let mut others = db.users().await?;
    others.retain(|other| is_admin(other) && other.id != user.id);
    if others.is_empty() {
        return Err(Error::Conflict("That is the only admin. Make another user an admin first".into()));
    }
    // An admin who has been reset has no password now, but is still the one who is expected back.
    if user.signed_in_at.is_some() && !user.is_suspended && !others.iter().any(is_known_to_sign_in) {
        return Err(Error::Conflict(
            "That is the only admin who has signed in. Wait until another admin has signed in".into(),
        ));
    }
    Ok(())
}

fn is_known_to_sign_in(user: &UserRow) -> bool {
    let has_way_in = user.password_hash.is_some() || user.subject.is_some();
    has_way_in && user.signed_in_at.is_some() && !user.is_suspended
}

/// Fails if the user signs in through OIDC, since their password and rights are then not managed here.
fn refuse_oidc_user(user: &UserRow) -> Result<()> {
    if user.subject.is_some() {
        return Err(Error::Conflict(format!(
            "{} signs in through LDAP or OIDC, so their password and their groups, which decide their access, are \
             managed there",
            user.name
        )));
    }
    Ok(())
}
