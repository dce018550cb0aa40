//! Making, listing and revoking API tokens.

use thenward_core::owners::{MAX_TOKEN_CHAIN, covers_token, present_identity};
use thenward_core::paging::numbered_page;
use thenward_core::{Actor, Error, Result, secret};
use thenward_model::access::account::{AccountId, ApiToken, ApiTokenRequest, ApiTokenState};
use thenward_model::access::ownership::Succession;
use thenward_model::core::event::{EventKind, NewEvent};
use thenward_model::core::list::{List, Paging};
use thenward_model::core::name::NameKind;
use thenward_model::core::rights::Permission;
use thenward_store::Db;

use super::Accounts;
use crate::check_rights;
use crate::ownership::find_successor;

/// The prefix lets secret scanners and people recognise a token.
const TOKEN_PREFIX: &str = thenward_model::core::own_secret::API_TOKEN_PREFIX;
const DEFAULT_LIFETIME: &str = "365d";

impl Accounts {
    /// Lists the API tokens, newest first.
    pub async fn tokens(&self, actor: &Actor, paging: &Paging) -> Result<List<ApiToken>> {
        actor.require(Permission::Administer)?;
        let mut db = self.core.read();
        let mut tokens = db.tokens(numbered_page(paging)?).await?;
        for token in tokens.items.iter_mut().filter(|token| token.state == ApiTokenState::Active) {
            let shortfall = describe_shortfall(&mut db, token).await?;
            token.warnings.extend(shortfall);
        }
        Ok(tokens)
    }

    pub async fn token(&self, actor: &Actor, id: i64) -> Result<ApiToken> {
        actor.require(Permission::Administer)?;
        self.core.read().token(id).await?.ok_or_else(|| Error::no_such("token", id))
    }

    /// Makes an API token. Only its digest is stored, so this answer is the one chance to read it.
    pub async fn create_token(&self, actor: &Actor, request: &ApiTokenRequest) -> Result<ApiToken> {
        let who = actor.require(Permission::Administer)?;
        NameKind::Token.check(&request.name)?;
        check_rights(&request.rights)?;
        let lifetime = secret::lifetime(request.expires_in.as_deref().unwrap_or(DEFAULT_LIFETIME))?;
        let token = format!("{TOKEN_PREFIX}{}", secret::generate());

        let mut write = self.core.write_for(actor).await?;
        let owner = match &request.owner {
            Some(name) => Some(find_service_owner(&mut write, name, request).await?),
            None => actor.as_owner(),
        };
        // The audit log, events and executions name whoever acted, so the token's actions would pass for the user's.
        let namesake = write.user_named(&request.name.trim().to_lowercase()).await?;
        if namesake.is_some_and(|user| !user.is_service || owner != Some(AccountId::User(user.id))) {
            return Err(Error::Conflict(format!("“{}” is a user's name. Give the token another name", request.name)));
        }
        let expires_at = write.now() + lifetime;
        let digest = secret::digest(&token);
        let created = write.token_create(&digest, request, expires_at, (who, owner), actor.as_owner()).await?;
        if present_identity(&mut write, AccountId::Token(created.id)).await?.is_none() {
            return Err(Error::Conflict(format!(
                "The token would not work, since its owner has no rights or is the last in a chain of \
                 {MAX_TOKEN_CHAIN} tokens, each created by the one before. Give it a service account as “owner”"
            )));
        }
        let message = format!("The token “{}” has {} access", created.name, created.rights.access);
        let event = NewEvent::new(EventKind::TokenCreated, message).changing(&created.name, (), &created);
        write.events_append(Some(who), [event]).await?;
        write.commit().await?;
        Ok(ApiToken { token: Some(token), ..created })
    }

    /// Revokes an API token. Doing so again is no error.
    ///
    /// The token's streams end. What it owns is ended or paused, unless `succession` hands it over.
    pub async fn revoke_token(&self, actor: &Actor, id: i64, succession: &Succession) -> Result<ApiToken> {
        let who = actor.require(Permission::Administer)?;
        let mut write = self.core.write_for(actor).await?;
        let before = write.token(id).await?.ok_or_else(|| Error::no_such("token", id))?;
        let gone = (AccountId::Token(id), None);
        self.ownership.apply_succession(&mut write, who, gone, succession).await?;
        let after = write.token_revoke(id).await?;
        if before != after {
            let event = NewEvent::new(EventKind::TokenRevoked, format!("The token “{}” was revoked", after.name));
            write.events_append(Some(who), [event.changing(&after.name, &before, &after)]).await?;
            let why = format!("the token “{}” was revoked", after.name);
            self.ownership.stop_uncovered(&mut write, who, gone, &why).await?;
        }
        write.commit().await?;
        Ok(after)
    }
}

/// Finds the service account that is to own a new token. Nobody makes a token that acts as another person.
async fn find_service_owner(db: &mut Db, name: &str, request: &ApiTokenRequest) -> Result<AccountId> {
    let owner = find_successor(db, name).await?;
    if !owner.is_service {
        return Err(Error::Invalid(format!("“owner” must be a service account, and {} is a person", owner.name)));
    }
    if !covers_token(&owner.rights, &request.rights) {
        let rights = owner.rights.as_noun();
        return Err(Error::Conflict(format!(
            "{} is {rights}, so its token cannot have more rights than that",
            owner.name
        )));
    }
    Ok(AccountId::User(owner.id))
}

/// Says what a token lacks of its own rights because its owner does.
async fn describe_shortfall(db: &mut Db, token: &ApiToken) -> Result<Option<String>> {
    Ok(match present_identity(db, AccountId::Token(token.id)).await? {
        Some(present) if present.rights == token.rights => None,
        Some(present) => Some(format!("Its owner's rights restrict this token to {}", present.rights)),
        None => Some("This token is refused, because its owner has no rights now".into()),
    })
}
