//! Signing in with a password, choosing one through a link, and changing it.
//!
//! Hashing is slow, so it is done outside the writer lock. The user is then read again under the lock.

use std::net::IpAddr;

use chrono::{DateTime, Utc};
use thenward_core::owners::owner_may;
use thenward_core::{Actor, Error, Result, secret};
use thenward_model::access::account::AccountId;
use thenward_model::core::audit::{ActorKind, Change, RefusalKind};
use thenward_model::core::rights::Permission;
use thenward_model::core::text::shorten;
use thenward_store::{Db, UserRow};

use super::{Sessions, Ticket, commit_sign_in};
use crate::password;

pub(super) const MISMATCH: &str = "That name and password do not match";

impl Sessions {
    /// Signs a user in with their name and password, here or in the directory. A refusal is audited.
    pub async fn sign_in(&self, address: IpAddr, name: &str, password: String) -> Result<Ticket> {
        let name = shorten(name.trim(), 100).to_lowercase();
        if let Err(error) = self.throttle.count_attempt_for_name(address, &name) {
            self.audit_typed_refusal(&name, address, &error.to_string()).await?;
            return Err(error);
        }
        let user = self.core.read().user_named(&name).await?;
        let hash = user.as_ref().and_then(|user| user.password_hash.clone());
        // A local user's password never goes to the directory. It is hashed for any name, so that all take as long.
        if !password::verify(password.clone(), hash.clone()).await? {
            let is_local = user.is_some_and(|user| user.subject.is_none());
            if let Some(directory) = self.settings.directory.as_deref().filter(|_| !is_local) {
                return self.sign_in_by_directory(directory, address, &name, &password).await;
            }
            self.audit_typed_refusal(&name, address, MISMATCH).await?;
            return Err(Error::Unauthenticated(MISMATCH));
        }

        let mut write = self.write_as(&name, ActorKind::User, address).await?;
        let unchanged = write.user_named(&name).await?.filter(|user| user.password_hash == hash);
        let user = unchanged.ok_or(Error::Unauthenticated(MISMATCH))?;
        if let Some(why) = super::why_suspended(&user) {
            drop(write);
            self.audit_refusal(&name, address, &why).await?;
            return Err(Error::Forbidden(why));
        }
        commit_sign_in(write, user, "with a password").await
    }

    /// Gives the name of the user whom a link for choosing a password is for.
    pub async fn invitee(&self, link_secret: &str) -> Result<String> {
        let user = find_user_by_link(&mut self.core.read(), link_secret, self.core.now()).await?;
        Ok(user.name)
    }

    /// Sets the password of the user whom a link is for, uses the link up, and signs the user in.
    pub async fn choose_password(&self, address: IpAddr, link_secret: &str, password: String) -> Result<Ticket> {
        let name = self.invitee(link_secret).await?;
        let hash = password::hash_new(password).await?;

        let mut write = self.write_as(&name, ActorKind::User, address).await?;
        let now = write.now();
        let mut user = find_user_by_link(&mut write, link_secret, now).await?;
        user.password_hash = Some(hash);
        user.link = None;
        commit_sign_in(write, user, "through a link, and chose a password").await
    }

    /// Changes the actor's own password. That ends the user's sessions, so the answer is the ticket for a new one.
    pub async fn change_password(&self, actor: &Actor, current: String, password: String) -> Result<Ticket> {
        let name = actor.require(Permission::ReadWithinLimit)?;
        let Actor::Known { account: AccountId::User(id), address, .. } = *actor else {
            return Err(Error::Conflict("A token has no password".into()));
        };
        let note_refusal =
            |error: &Error| self.core.note_refusal_of(actor, RefusalKind::Password, name, &error.to_string());
        self.throttle.count_attempt_for_name(address, name).inspect_err(note_refusal)?;
        let wrong_password = || Error::Invalid("That is not your current password".into());
        let user = self.core.read().user(id).await?.ok_or_else(wrong_password)?;
        if user.subject.is_some() {
            return Err(Error::Conflict("You sign in through LDAP or OIDC, so change your password there".into()));
        }
        let old_hash = user.password_hash;
        if !password::verify(current, old_hash.clone()).await? {
            return Err(wrong_password()).inspect_err(note_refusal);
        }
        let new_hash = password::hash_new(password).await?;

        let mut write = self.core.write_for(actor).await?;
        let unchanged = write.user(id).await?.filter(|user| user.password_hash == old_hash);
        let mut user = unchanged.ok_or_else(wrong_password)?;
        user.password_hash = Some(new_hash);
        user.epoch += 1;
        write.user_save(&user).await?;
        let message = format!("{name} changed their password");
        write.audit_append("user.password_changed", &message, &Change::new(name, (), ())).await?;
        write.commit().await?;
        Ok(Ticket { user: user.id, epoch: user.epoch })
    }
}

async fn find_user_by_link(db: &mut Db, link_secret: &str, now: DateTime<Utc>) -> Result<UserRow> {
    let user = db.user_with_link(&secret::digest(link_secret), now).await?;
    match user {
        Some(user) if owner_may(db, user.link_owner, Permission::Administer).await? => Ok(user),
        _ => Err(Error::Forbidden("This link has been used, or has expired. Ask an admin for another".into())),
    }
}
