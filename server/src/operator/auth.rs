//! Finds out who sent a request: a token's holder, a signed-in user, or nobody.

use std::sync::Arc;

use axum::extract::{FromRequestParts, RawQuery, State};
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use axum::response::Redirect;
use thenward_services::{Actor, Error, secret};
use tower_sessions::Session;

use super::{ApiError, Shared, Site};

const USER: &str = "user";

pub struct Who(pub Actor);

impl FromRequestParts<Arc<Site>> for Who {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, site: &Arc<Site>) -> Result<Self, ApiError> {
        let credentials =
            parts.headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
        if let Some((_, token)) = credentials.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")) {
            return Ok(Self(site.services.actor_of_token(token).await?));
        }
        let Some(session) = parts.extensions.get::<Session>() else { return Ok(Self(Actor::Nobody)) };
        match session.get(USER).await? {
            Some(user) => Ok(Self(site.services.actor_of_user(user).await?)),
            None => Ok(Self(Actor::Nobody)),
        }
    }
}

/// With a new id, so that a cookie planted beforehand is worth nothing.
pub async fn begin_session(session: &Session, user: i64) -> Result<(), ApiError> {
    end_session(session).await?;
    Ok(session.insert(USER, user).await?)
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
    let user = site.services.user_id(&Actor::CommandLine, demo.user).await?;
    begin_session(&session, user.ok_or(Error::Unauthenticated("This data folder has no demo user"))?).await?;
    Ok(Redirect::to("/"))
}
