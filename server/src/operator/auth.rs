//! Finds out who sent a request: a token's holder, a signed-in user, or nobody.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{FromRequestParts, RawQuery, State};
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use axum::response::Redirect;
use thenward_services::{Actor, Error, Ticket, secret};
use tower_sessions::Session;

use super::{ApiError, Shared, Site};
use crate::listener::Caller;

const TICKET: &str = "ticket";

/// Someone who is known. A stranger is refused before anything that they sent is read.
pub struct Who(pub Actor);

/// What a request came with. A stream keeps it, to ask again whether it is still good.
pub struct Credentials {
    token: Option<String>,
    pub session: Session,
    pub address: IpAddr,
}

impl Credentials {
    pub async fn actor(&self, site: &Site) -> Result<Actor, ApiError> {
        if let Some(token) = &self.token {
            return Ok(site.services.actor_of_token(token, self.address).await?);
        }
        let Some(ticket) = self.session.get(TICKET).await? else { return Ok(Actor::Nobody) };
        Ok(site.services.actor_of_ticket(ticket, self.address).await?)
    }

    /// As things are now, and not as they were when the request came.
    pub async fn fresh_actor(&self, site: &Site) -> Result<Actor, ApiError> {
        if self.token.is_none() {
            // Loading a session that has ended leaves what was there.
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
        let session =
            parts.extensions.get().cloned().ok_or_else(|| Error::Internal("A request has no session".into()))?;
        Ok(Self { token, session, address: Caller::of(parts)?.address })
    }
}

impl FromRequestParts<Arc<Site>> for Who {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, site: &Arc<Site>) -> Result<Self, ApiError> {
        let actor = Credentials::from_request_parts(parts, site).await?.actor(site).await?;
        actor.require(thenward_model::core::rights::Permission::ReadOwn)?;
        Ok(Self(actor))
    }
}

/// With a new id, so that a cookie planted beforehand is worth nothing.
pub async fn begin_session(session: &Session, ticket: Ticket) -> Result<(), ApiError> {
    end_session(session).await?;
    Ok(session.insert(TICKET, ticket).await?)
}

pub async fn end_session(session: &Session) -> Result<(), ApiError> {
    if session.id().is_some() {
        session.flush().await?;
    }
    Ok(())
}

pub async fn enter_demo(
    State(site): Shared,
    session: Session,
    RawQuery(given): RawQuery,
) -> Result<Redirect, ApiError> {
    let given = secret::digest(&given.unwrap_or_default());
    let demo = site.demo.as_ref().filter(|demo| secret::digest(&demo.secret) == given);
    let demo = demo.ok_or_else(|| ApiError::new(StatusCode::NOT_FOUND, "Use the link that `thenward demo` printed"))?;
    begin_session(&session, site.services.ticket_of(&Actor::CommandLine, demo.user).await?).await?;
    Ok(Redirect::to("/"))
}
