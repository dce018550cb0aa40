//! Signing in with a password, choosing one through a link, and changing it.
//!
//! Hashing is slow, so it is done outside the writer lock. The user is then read again under the lock.

use std::net::IpAddr;

use chrono::{DateTime, Utc};
use thenward_core::{Actor, Error, Result, secret};
use thenward_model::access::account::AccountId;
use thenward_model::core::audit::{ActorKind, Change};
use thenward_model::core::rights::Permission;
use thenward_model::core::text::shorten;
use thenward_store::{Db, UserRow};

use super::{Sessions, Ticket, commit_sign_in};
use crate::password;

const MISMATCH: &str = "That name and password do not match";

impl Sessions {
    /// Signs a user in with their name and password. A wrong name or password is audited.
    pub async fn sign_in(&self, address: IpAddr, name: &str, password: String) -> Result<Ticket> {
        let name = shorten(name.trim(), 100).to_lowercase();
        self.throttle.count_attempt_for_name(address, &name)?;
        let user = self.core.read().user_named(&name).await?;
        let hash = user.as_ref().and_then(|user| user.password_hash.clone());
        if !password::verify(password, hash.clone()).await? {
            // An unknown name is not recorded, since it may be a password that was typed in the wrong field.
            let audited_name = user.as_ref().map_or("(no such user)", |user| &user.name);
            self.audit_refusal(audited_name, address, MISMATCH).await?;
            return Err(Error::Unauthenticated(MISMATCH));
        }

        let mut write = self.write_as(&name, ActorKind::User, address).await?;
        let unchanged = write.user_named(&name).await?.filter(|user| user.password_hash == hash);
        let user = unchanged.ok_or(Error::Unauthenticated(MISMATCH))?;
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
        commit_sign_in(write, user, "by a link, and chose a password").await
    }

    /// Changes the actor's own password. That ends the user's sessions, so the answer is the ticket for a new one.
    pub async fn change_password(&self, actor: &Actor, current: String, password: String) -> Result<Ticket> {
        let name = actor.require(Permission::ReadWithinLimit)?;
        let Actor::Known { account: AccountId::User(id), address, .. } = *actor else {
            return Err(Error::Conflict("A token has no password".into()));
        };
        self.throttle.count_attempt_for_name(address, name)?;
        let wrong_password = || Error::Invalid("That is not your current password".into());
        let user = self.core.read().user(id).await?.ok_or_else(wrong_password)?;
        if user.subject.is_some() {
            return Err(Error::Conflict("You sign in through OIDC, so change your password at the provider".into()));
        }
        let old_hash = user.password_hash;
        if !password::verify(current, old_hash.clone()).await? {
            return Err(wrong_password());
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
    user.ok_or_else(|| Error::Forbidden("This link has been used, or has expired. Ask an admin for another".into()))
}
