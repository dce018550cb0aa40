//! Signing in the one admin who holds the link that `thenward restore` prints.
//!
//! The link is the proof, since the backup's passwords may have been changed after it was made.

use std::net::IpAddr;

use chrono::{DateTime, TimeDelta, Utc};
use serde::{Deserialize, Serialize};
use thenward_core::{Error, Result, secret};
use thenward_model::access::account::{AccountId, SignIn, User};
use thenward_model::core::audit::ActorKind;
use thenward_model::core::rights::Access;
use thenward_store::{Db, UserRow, Write};

use super::{Sessions, Ticket, commit_sign_in};
use crate::password;
use crate::user_changes::{create_local_user, parse_user_name};

const LINK_SETTING: &str = "restore_link";
const LINK_LIFETIME: TimeDelta = TimeDelta::hours(24);

/// A new link for the admin who is to confirm a restore.
pub struct RestoreLink {
    pub secret: String,
    pub expires_at: DateTime<Utc>,
}

#[derive(Serialize, Deserialize)]
struct StoredLink {
    digest: String,
    expires_at: DateTime<Utc>,
}

/// Makes the link, in place of any that the backup held.
pub async fn new_restore_link(write: &mut Write) -> Result<RestoreLink> {
    let link = RestoreLink { secret: secret::for_link(), expires_at: write.now() + LINK_LIFETIME };
    let stored = StoredLink { digest: secret::digest(&link.secret), expires_at: link.expires_at };
    write.setting_put(LINK_SETTING, &stored).await?;
    Ok(link)
}

impl Sessions {
    /// Fails unless the secret is that of the last restore's link, which has neither been used nor expired.
    pub async fn check_restore_link(&self, link_secret: &str) -> Result<()> {
        check_link(&mut self.core.read(), link_secret).await
    }

    /// Uses the link up, and signs its holder in as the admin `name`, who is new or from the backup.
    ///
    /// That admin is no longer suspended, and has the new password. Their tokens stay suspended.
    pub async fn sign_in_after_restore(
        &self,
        address: IpAddr,
        link_secret: &str,
        name: &str,
        password: String,
    ) -> Result<Ticket> {
        self.check_restore_link(link_secret).await?;
        let name = parse_user_name(name)?;
        let hash = password::hash_new(password).await?;

        let mut write = self.write_as(&name, ActorKind::User, address).await?;
        check_link(&mut write, link_secret).await?;
        write.setting_put(LINK_SETTING, &None::<StoredLink>).await?;
        let mut user = match write.user_named(&name).await? {
            Some(user) if is_admin_with_password(&user) => user,
            Some(_) => {
                let why = format!(
                    "{name} is not an admin who signs in with a password. Name such an admin, or give a new name to \
                     create one"
                );
                return Err(Error::Conflict(why));
            }
            None => create_local_user(&mut write, &name, &name, &Access::Admin.into()).await?,
        };
        write.suspension_lift(AccountId::User(user.id).into()).await?;
        user.is_suspended = false;
        user.password_hash = Some(hash);
        user.link = None;
        user.epoch += 1;
        commit_sign_in(write, user, "through the link from a restore, and chose a password").await
    }
}

async fn check_link(db: &mut Db, link_secret: &str) -> Result<()> {
    let stored: Option<StoredLink> = db.setting(LINK_SETTING).await?.flatten();
    if stored.is_some_and(|link| link.digest == secret::digest(link_secret) && db.now() < link.expires_at) {
        return Ok(());
    }
    let why = "This link has been used, or has expired. On the server, `thenward user recover NAME` gives another";
    Err(Error::Forbidden(why.into()))
}

fn is_admin_with_password(user: &UserRow) -> bool {
    let sign_in = User::from(user.clone()).sign_in;
    user.rights.access == Access::Admin && matches!(sign_in, SignIn::Password | SignIn::Invited)
}
