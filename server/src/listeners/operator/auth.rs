//! Finds out who sent a request: a token's holder, a signed-in user, or nobody.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{FromRequestParts, RawQuery, State};
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use axum::response::Redirect;
use thenward_model::core::rights::Permission;
use thenward_services::{Actor, Error, Ticket, secret};
use tower_sessions::Session;

use super::{ApiError, Site, SiteState};
use crate::listeners::Caller;

/// The key under which a session keeps its user's ticket.
const TICKET_KEY: &str = "ticket";

/// Extracts a signed-in user or a token's holder. Anyone else is refused before the request's body is read.
pub struct Auth(pub Actor);

/// The token or session of a request. A stream keeps its credentials, to check again that they are still good.
pub struct Credentials {
    token: Option<String>,
    pub session: Session,
    pub address: IpAddr,
}

impl Credentials {
    pub fn token(&self) -> Option<&str> {
        self.token.as_deref()
    }

    pub async fn actor(&self, site: &Site) -> Result<Actor, ApiError> {
        if let Some(token) = &self.token {
            return Ok(site.services.sessions.actor_of_token(token, self.address).await?);
        }
        let Some(ticket) = self.session.get(TICKET_KEY).await? else { return Ok(Actor::Nobody) };
        Ok(site.services.sessions.actor_of_ticket(ticket, self.address).await?)
    }

    /// Finds the actor again, from the session as it is now and not as it was when the request came.
    pub async fn fresh_actor(&self, site: &Site) -> Result<Actor, ApiError> {
        if self.token.is_none() {
            // Loading a session that has ended would leave its old data in place, so that is cleared first.
            self.session.clear().await;
            self.session.load().await?;
        }
        self.actor(site).await
    }
}

impl<S: Sync> FromRequestParts<S> for Credentials {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, ApiError> {
        let given = parts.headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
        let token =
            given.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map(|(_, token)| token.to_owned());
        let session = parts.extensions.get().cloned().ok_or_else(|| Error::internal("A request has no session"))?;
        Ok(Self { token, session, address: Caller::of(parts)?.address })
    }
}

impl FromRequestParts<Arc<Site>> for Auth {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, site: &Arc<Site>) -> Result<Self, ApiError> {
        let actor = Credentials::from_request_parts(parts, site).await?.actor(site).await?;
        actor.require(Permission::ReadWithinLimit)?;
        Ok(Self(actor))
    }
}

/// Signs a browser in. The session gets a new id, so that a cookie planted beforehand is worth nothing.
pub async fn begin_session(session: &Session, ticket: Ticket) -> Result<(), ApiError> {
    end_session(session).await?;
    Ok(session.insert(TICKET_KEY, ticket).await?)
}

pub async fn end_session(session: &Session) -> Result<(), ApiError> {
    if session.id().is_some() {
        session.flush().await?;
    }
    Ok(())
}

/// Signs in whoever follows the link that `thenward demo` printed.
pub async fn enter_demo(
    State(site): SiteState,
    session: Session,
    RawQuery(given): RawQuery,
) -> Result<Redirect, ApiError> {
    let given = secret::digest(&given.unwrap_or_default());
    let demo = site.demo.as_ref().filter(|demo| secret::digest(&demo.secret) == given);
    let demo = demo.ok_or_else(|| ApiError::new(StatusCode::NOT_FOUND, "Use the link that `thenward demo` printed"))?;
    let ticket = site.services.sessions.ticket_of(&Actor::CommandLine, demo.user).await?;
    begin_session(&session, ticket).await?;
    Ok(Redirect::to("/"))
}
