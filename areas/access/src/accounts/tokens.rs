//! Making, listing and revoking API tokens.

use thenward_core::paging::numbered_page;
use thenward_core::{Actor, Error, Result, secret};
use thenward_model::access::account::{ApiToken, ApiTokenRequest};
use thenward_model::core::event::{EventKind, NewEvent};
use thenward_model::core::list::{List, Paging};
use thenward_model::core::name::NameKind;
use thenward_model::core::rights::Permission;

use super::Accounts;
use crate::check_rights;

/// The prefix lets secret scanners and people recognise a token.
const TOKEN_PREFIX: &str = "thw_";
const DEFAULT_LIFETIME: &str = "365d";

impl Accounts {
    /// Lists the API tokens, newest first.
    pub async fn tokens(&self, actor: &Actor, paging: &Paging) -> Result<List<ApiToken>> {
        actor.require(Permission::Administer)?;
        Ok(self.core.read().tokens(numbered_page(paging)?).await?)
    }

    /// Makes an API token. Only its digest is stored, so this answer is the one chance to read it.
    pub async fn create_token(&self, actor: &Actor, request: &ApiTokenRequest) -> Result<ApiToken> {
        let who = actor.require(Permission::Administer)?;
        NameKind::Token.check(&request.name)?;
        check_rights(&request.rights)?;
        let lifetime = secret::lifetime(request.expires_in.as_deref().unwrap_or(DEFAULT_LIFETIME))?;
        let token = format!("{TOKEN_PREFIX}{}", secret::generate());

        let mut write = self.core.write_for(actor).await?;
        // The audit log, events and executions name whoever acted, so the token's actions would pass for the user's.
        if write.user_named(&request.name.trim().to_lowercase()).await?.is_some() {
            return Err(Error::Conflict(format!("“{}” is a user's name. Give the token another", request.name)));
        }
        let expires_at = write.now() + lifetime;
        let created = write.token_create(&secret::digest(&token), request, expires_at, who).await?;
        let message = format!("The token “{}” has {} access", created.name, created.rights.access);
        let event = NewEvent::new(EventKind::TokenCreated, message).changing(&created.name, (), &created);
        write.events_append(Some(who), [event]).await?;
        write.commit().await?;
        Ok(ApiToken { token: Some(token), ..created })
    }

    /// Revokes an API token. Doing so again is no error.
    ///
    /// The token's streams end, and the triggers that it saved stop at their next start.
    pub async fn revoke_token(&self, actor: &Actor, id: i64) -> Result<ApiToken> {
        let who = actor.require(Permission::Administer)?;
        let mut write = self.core.write_for(actor).await?;
        let before = write.token(id).await?.ok_or_else(|| Error::no_such("token", id))?;
        let after = write.token_revoke(id).await?;
        if before != after {
            let event = NewEvent::new(EventKind::TokenRevoked, format!("The token “{}” was revoked", after.name));
            write.events_append(Some(who), [event.changing(&after.name, &before, &after)]).await?;
        }
        write.commit().await?;
        Ok(after)
    }
}
