//! Creating the first admin, with a link that the server prints while there is no user.

use std::net::IpAddr;

use thenward_core::{Actor, Error, Result, secret};
use thenward_model::core::audit::ActorKind;
use thenward_model::core::rights::{Access, Permission};
use thenward_store::Write;

use super::{Sessions, Ticket, commit_sign_in};
use crate::password;
use crate::user_changes::{create_local_user, parse_user_name};

/// The setting that holds the digest of the set-up link's secret.
const SETUP_DIGEST_SETTING: &str = "setup_digest";

impl Sessions {
    /// Makes a new secret that lets its holder create the first admin. The answer is `None` once there is a user.
    pub async fn open_setup(&self, actor: &Actor) -> Result<Option<String>> {
        actor.require(Permission::Administer)?;
        if !self.needs_setup().await? {
            return Ok(None);
        }
        let setup_secret = secret::for_link();
        let mut write = self.core.write().await?;
        write.setting_put(SETUP_DIGEST_SETTING, &secret::digest(&setup_secret)).await?;
        write.commit().await?;
        Ok(Some(setup_secret))
    }

    /// Whether there is no user yet. The sign-in page tells this to anyone.
    pub async fn needs_setup(&self) -> Result<bool> {
        Ok(self.core.read().users_count().await? == 0)
    }

    /// Fails unless the secret is the latest from [`Self::open_setup`], and there is still no user.
    pub async fn check_setup_link(&self, setup_secret: &str) -> Result<()> {
        let expected_digest = self.core.read().setting(SETUP_DIGEST_SETTING).await?;
        if expected_digest != Some(secret::digest(setup_secret)) || !self.needs_setup().await? {
            return Err(invalid_setup_link());
        }
        Ok(())
    }

    /// Creates the first admin for the holder of the secret from [`Self::open_setup`], and signs them in.
    pub async fn create_first_admin(
        &self,
        address: IpAddr,
        setup_secret: &str,
        name: &str,
        password: String,
    ) -> Result<Ticket> {
        self.check_setup_link(setup_secret).await?;
        let name = parse_user_name(name)?;
        let hash = password::hash_new(password).await?;

        let mut write = self.write_as(&name, ActorKind::User, address).await?;
        if write.users_count().await? > 0 {
            return Err(invalid_setup_link());
        }
        let mut user = create_local_user(&mut write, &name, &name, &Access::Admin.into()).await?;
        user.password_hash = Some(hash);
        end_setup_link(&mut write).await?;
        commit_sign_in(write, user, "as the first admin").await
    }
}

/// Makes the set-up link useless. Otherwise one that was never used would work again once the last user is removed.
pub(crate) async fn end_setup_link(write: &mut Write) -> Result<()> {
    Ok(write.setting_put(SETUP_DIGEST_SETTING, "").await?)
}

fn invalid_setup_link() -> Error {
    let why = "This link has been used or replaced. The server prints a new one at each start until there is an admin";
    Error::Forbidden(why.into())
}
