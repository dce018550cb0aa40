//! Tokens for the API.

use std::net::IpAddr;

use chrono::TimeDelta;
use thenward_model::access::account::{AccountId, ApiToken, ApiTokenRequest, ApiTokenState};
use thenward_model::core::event::{EventKind, NewEvent};
use thenward_model::core::list::{List, Paging};
use thenward_model::core::name::NameKind;
use thenward_model::core::rights::{Identity, Permission};

use super::{check_rights, secret};
use crate::{Actor, Error, Result, Services, numbered_page};

/// Lets secret scanners and people recognise a token.
const PREFIX: &str = "thw_";
const USE_NOTED_EVERY: TimeDelta = TimeDelta::hours(1);

impl Services {
    /// Newest first.
    pub async fn tokens(&self, actor: &Actor, paging: &Paging) -> Result<List<ApiToken>> {
        actor.require(Permission::Administer)?;
        Ok(self.store.read().tokens(numbered_page(paging)?).await?)
    }

    /// The token itself cannot be had again.
    pub async fn create_token(&self, actor: &Actor, asked: &ApiTokenRequest) -> Result<ApiToken> {
        let who = actor.require(Permission::Administer)?;
        NameKind::Token.check(&asked.name)?;
        check_rights(&asked.rights)?;
        let lifetime = secret::lifetime(asked.expires_in.as_deref().unwrap_or("365d"))?;
        let token = format!("{PREFIX}{}", secret::generate());
        let mut write = self.write_for(actor).await?;
        let made = write.token_create(&secret::digest(&token), asked, write.now() + lifetime, who).await?;
        let message = format!("The token “{}” has {} access", made.name, made.rights.access);
        write
            .events_append(Some(who), [NewEvent::new(EventKind::TokenCreated, message).changing(&made.name, (), &made)])
            .await?;
        write.commit().await?;
        Ok(ApiToken { token: Some(token), ..made })
    }

    /// Its streams end, and the triggers that it saved stop at their next start. Doing it again is no error.
    pub async fn revoke_token(&self, actor: &Actor, id: i64) -> Result<ApiToken> {
        let who = actor.require(Permission::Administer)?;
        let mut write = self.write_for(actor).await?;
        let before = write.token(id).await?.ok_or_else(|| Error::no_such("token", id))?;
        let after = write.token_revoke(id).await?;
        let event = NewEvent::new(EventKind::TokenRevoked, format!("The token “{}” was revoked", after.name));
        write.events_append(Some(who), (before != after).then(|| event.changing(&after.name, &before, &after))).await?;
        write.commit().await?;
        Ok(after)
    }

    pub async fn actor_of_token(&self, token: &str, address: IpAddr) -> Result<Actor> {
        let found = self.store.read().token_with_digest(&secret::digest(token.trim())).await?;
        let ApiToken { id, name, rights, state, used_at, .. } =
            found.ok_or(Error::Unauthenticated("That token is not known"))?;
        match state {
            ApiTokenState::Expired => return Err(Error::Unauthenticated("That token has expired")),
            ApiTokenState::Revoked => return Err(Error::Unauthenticated("That token has been revoked")),
            ApiTokenState::Active => {}
        }
        if used_at.is_none_or(|at| thenward_store::now() - at > USE_NOTED_EVERY) {
            // Apart from the request, which must neither wait for the writer lock nor fail with a full disk.
            let store = self.store.clone();
            tokio::spawn(async move {
                let mut write = store.write().await?;
                write.token_note_use(id).await?;
                write.commit().await
            });
        }
        Ok(Actor::Known { account: AccountId::Token(id), identity: Identity { name, rights }, address })
    }
}
