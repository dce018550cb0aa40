//! Enrolment tokens.

use thenward_model::ca::enrolment::{EnrolmentToken, NewToken, TOKEN_PREFIX, TokenRequest};
use thenward_model::core::event::{EventKind, NewEvent};
use thenward_model::core::list::{List, Paging};
use thenward_model::core::rights::Permission;
use thenward_model::core::text::count;
use thenward_model::fleet::role::Choice;
use thenward_pki::policy;

use crate::{Actor, Error, Result, Services, numbered_page, secret};

const MAX_USES: u32 = 1_000_000;

impl Services {
    /// Newest first.
    pub async fn enrolment_tokens(&self, actor: &Actor, paging: &Paging) -> Result<List<EnrolmentToken>> {
        actor.require(Permission::Read)?;
        Ok(self.store.read().enrolment_tokens(numbered_page(paging)?).await?)
    }

    /// The token itself cannot be had again.
    pub async fn create_enrolment_token(&self, actor: &Actor, asked: &TokenRequest) -> Result<NewToken> {
        let who = actor.require(Permission::Sign)?;
        let grant = Choice { role: asked.role.clone(), environment: asked.environment.clone() };
        check_scope(&grant, asked.names.as_deref())?;
        let uses = Some(asked.uses.unwrap_or(1)).filter(|uses| (1..=MAX_USES).contains(uses));
        let uses = uses.ok_or_else(|| Error::Invalid(format!("“uses” must be from 1 to {MAX_USES}")))?;
        let lifetime = secret::lifetime(asked.expires_in.as_deref().unwrap_or("24h"))?;

        let token = format!("{TOKEN_PREFIX}{}", secret::generate());
        let mut write = self.write_for(actor).await?;
        let limits = (uses, write.now() + lifetime);
        let made = write.enrolment_token_create(&secret::digest(&token), asked, limits, who).await?;
        let role = grant.role.map(|role| format!(" with the role {role}")).unwrap_or_default();
        let message = format!("Enrolment token {} was made for {}{role}", made.id, count(uses, "node"));
        write
            .events_append(Some(who), [NewEvent::new(EventKind::TokenCreated, message).changing(made.id, (), &made)])
            .await?;
        write.commit().await?;
        let bootstrap = self.user_data(&token, None, asked.environment.as_deref(), true);
        Ok(NewToken::new(made, token, bootstrap))
    }

    /// The certificates that it has obtained stay valid.
    pub async fn revoke_enrolment_token(&self, actor: &Actor, id: i64) -> Result<EnrolmentToken> {
        let who = actor.require(Permission::Sign)?;
        let mut write = self.write_for(actor).await?;
        let revoked = write.enrolment_token_revoke(id).await?.ok_or_else(|| Error::no_such("enrolment token", id))?;
        let event = NewEvent::new(EventKind::TokenRevoked, format!("Enrolment token {id} was revoked")).changing(
            id,
            (),
            &revoked,
        );
        write.events_append(Some(who), [event]).await?;
        write.commit().await?;
        Ok(revoked)
    }
}

pub(super) fn check_scope(grant: &Choice, names: Option<&str>) -> Result<()> {
    policy::check_grant(grant).and(names.map_or(Ok(()), policy::check_pattern)).map_err(Error::Invalid)
}
