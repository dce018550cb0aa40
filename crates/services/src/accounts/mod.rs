//! Users and tokens.

mod password;
pub mod secret;

use std::net::IpAddr;

use thenward_model::access::{Access, Identity, Permission};
use thenward_model::event::{Happening, Subject};
use thenward_model::name::NameKind;
use thenward_model::text::shorten;

use crate::{Actor, Error, Result, Services};

const SETUP_DIGEST: &str = "setup_digest";
/// Lets secret scanners and people recognise a token.
const TOKEN_PREFIX: &str = "thw_";

impl Services {
    /// While there is no user, a new secret that lets its holder create the first admin.
    pub async fn open_setup(&self, actor: &Actor) -> Result<Option<String>> {
        actor.require(Permission::Administer)?;
        let mut write = self.store.write().await?;
        if write.users_count().await? > 0 {
            return Ok(None);
        }
        let secret = secret::generate();
        write.setting_put(SETUP_DIGEST, &secret::digest(&secret)).await?;
        write.commit().await?;
        Ok(Some(secret))
    }

    pub async fn needs_setup(&self) -> Result<bool> {
        Ok(self.store.read().users_count().await? == 0)
    }

    /// Gives the new user's id.
    pub async fn create_first_admin(&self, setup_secret: &str, name: &str, password: String) -> Result<i64> {
        let spent = || {
            Error::Forbidden("This link has been used or replaced. The server prints a new one at each start until there is an admin".into())
        };
        if self.store.read().setting(SETUP_DIGEST).await? != Some(secret::digest(setup_secret)) {
            return Err(spent());
        }
        let identity = Identity { name: name.trim().to_lowercase(), access: Access::Admin };
        NameKind::User.check(&identity.name)?;
        password::check_length(&password)?;
        let hash = password::hash(password).await?;

        let mut write = self.store.write().await?;
        if write.users_count().await? > 0 {
            return Err(spent());
        }
        let id = write.user_create(&identity, &hash).await?;
        write.setting_put(SETUP_DIGEST, "").await?;
        let event = Happening::new(Subject::User, "created", format!("{} is the first admin", identity.name));
        write.events_append(Some(&identity.name), [event]).await?;
        write.commit().await?;
        Ok(id)
    }

    /// Gives the user's id.
    pub async fn sign_in(&self, source: IpAddr, name: &str, password: String) -> Result<i64> {
        let name = shorten(name.trim(), 100).to_lowercase();
        self.throttles.sign_in(source, &name)?;
        let user = self.store.read().user_named(&name).await?;
        let is_right = password::verify(password, user.as_ref().map(|user| user.password_hash.clone())).await?;
        user.filter(|_| is_right)
            .map(|user| user.id)
            .ok_or(Error::Unauthenticated("That name and password do not match"))
    }

    pub async fn actor_of_user(&self, id: i64) -> Result<Actor> {
        Ok(self.store.read().user(id).await?.map_or(Actor::Nobody, |user| Actor::Known(user.identity)))
    }

    pub async fn user_id(&self, actor: &Actor, name: &str) -> Result<Option<i64>> {
        actor.require(Permission::Administer)?;
        Ok(self.store.read().user_named(name).await?.map(|user| user.id))
    }

    pub async fn actor_of_token(&self, token: &str) -> Result<Actor> {
        let identity = self.store.read().token(&secret::digest(token.trim())).await?;
        identity.map(Actor::Known).ok_or(Error::Unauthenticated("That token is not known"))
    }

    /// Gives the token, which cannot be had again.
    pub async fn create_token(&self, actor: &Actor, name: &str, access: Access) -> Result<String> {
        let who = actor.require(Permission::Administer)?;
        NameKind::Token.check(name)?;
        let token = format!("{TOKEN_PREFIX}{}", secret::generate());
        let mut write = self.store.write().await?;
        write.token_create(name, access, &secret::digest(&token)).await?;
        let event = Happening::new(Subject::Token, "created", format!("The token “{name}” has {access} access"));
        write.events_append(Some(who), [event]).await?;
        write.commit().await?;
        Ok(token)
    }
}
