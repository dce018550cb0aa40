//! Enrolment tokens, which a machine sends as the password of its certificate request.

use thenward_core::paging::numbered_page;
use thenward_core::{Actor, Error, Result, secret};
use thenward_model::ca::enrolment::{EnrolmentToken, NewToken, TOKEN_PREFIX, TokenRequest};
use thenward_model::core::event::{EventKind, NewEvent};
use thenward_model::core::list::{List, Paging};
use thenward_model::core::rights::Permission;
use thenward_model::core::text::count;

use super::{Enrolment, check_scope};

const MAX_USES: u32 = 1_000_000;
const DEFAULT_LIFETIME: &str = "24h";

impl Enrolment {
    /// Lists the enrolment tokens, newest first.
    pub async fn enrolment_tokens(&self, actor: &Actor, paging: &Paging) -> Result<List<EnrolmentToken>> {
        actor.require(Permission::Read)?;
        Ok(self.core.read().enrolment_tokens(numbered_page(paging)?).await?)
    }

    /// Gives a sentence for each part of a new token that is probably a mistake. Nothing changes.
    pub async fn enrolment_token_warnings(&self, actor: &Actor, request: &TokenRequest) -> Result<Vec<String>> {
        actor.require(Permission::Sign)?;
        check_scope(&request.grant(), request.names.as_deref())?;
        Ok(self.advisor.known().await?.warnings(&request.grant()))
    }

    /// Makes an enrolment token. Only its digest is stored, so this answer is the one chance to read it.
    pub async fn create_enrolment_token(&self, actor: &Actor, request: &TokenRequest) -> Result<NewToken> {
        let who = actor.require(Permission::Sign)?;
        let grant = request.grant();
        check_scope(&grant, request.names.as_deref())?;
        let warnings = self.advisor.known().await?.warnings(&grant);
        let uses = request.uses.unwrap_or(1);
        if !(1..=MAX_USES).contains(&uses) {
            return Err(Error::Invalid(format!("“uses” must be from 1 to {MAX_USES}")));
        }
        let lifetime = secret::lifetime(request.expires_in.as_deref().unwrap_or(DEFAULT_LIFETIME))?;

        let token = format!("{TOKEN_PREFIX}{}", secret::generate());
        let script = self.bootstrap.user_data(&token, None, request.environment.as_deref(), true)?;
        let mut write = self.core.write_for(actor).await?;
        let expires_at = write.now() + lifetime;
        let maker = (who, actor.as_owner());
        let created = write.enrolment_token_create(&secret::digest(&token), request, (uses, expires_at), maker).await?;
        let with_role = grant.role.map(|role| format!(" with the role {role}")).unwrap_or_default();
        let message = format!("Enrolment token {} was made for {}{with_role}", created.id, count(uses, "node"));
        let event = NewEvent::new(EventKind::TokenCreated, message).changing(created.id, (), &created);
        write.events_append(Some(who), [event]).await?;
        write.commit().await?;

        Ok(NewToken { warnings, ..NewToken::new(created, token, script) })
    }

    /// Revokes an enrolment token. The certificates that it has obtained stay valid.
    pub async fn revoke_enrolment_token(&self, actor: &Actor, id: i64) -> Result<EnrolmentToken> {
        let who = actor.require(Permission::Sign)?;
        let mut write = self.core.write_for(actor).await?;
        let revoked = write.enrolment_token_revoke(id).await?.ok_or_else(|| Error::no_such("enrolment token", id))?;
        let event = NewEvent::new(EventKind::TokenRevoked, format!("Enrolment token {id} was revoked"));
        write.events_append(Some(who), [event.changing(id, (), &revoked)]).await?;
        write.commit().await?;
        Ok(revoked)
    }
}
