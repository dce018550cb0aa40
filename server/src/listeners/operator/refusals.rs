//! The middleware that records each refusal of the operator listener: of a page, an action or the API.

use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::middleware::Next;
use axum::response::Response;
use thenward_services::{Actor, Presented};

use super::auth::Credentials;
use super::{Site, SiteState};
use crate::listeners::refusals::{Asked, Denial};

/// The use case behind this action records its own refusals, since only it knows whose name was tried.
const SIGN_IN_ACTION: &str = "/actions/sign-in";

pub async fn record(State(site): SiteState, credentials: Credentials, request: Request, next: Next) -> Response {
    let asked = Asked::of(&request);
    let mut response = next.run(request).await;
    if let Some(denial) = response.extensions_mut().remove::<Denial>().filter(|_| asked.path() != SIGN_IN_ACTION) {
        record_if_refusal(&site, &credentials, asked, denial).await;
    }
    response
}

async fn record_if_refusal(site: &Site, credentials: &Credentials, asked: Asked, denial: Denial) {
    let actor = async || credentials.actor(site).await.unwrap_or(Actor::Nobody);
    let is_refusal = match denial.status {
        StatusCode::FORBIDDEN => true,
        // A visitor who has merely not signed in is asked to, and is not refused.
        StatusCode::UNAUTHORIZED => credentials.token().is_some(),
        // What is outside a limit is answered as if it did not exist.
        StatusCode::NOT_FOUND => asked.is_change() && actor().await.limit().is_some(),
        _ => false,
    };
    if !is_refusal {
        return;
    }
    let request = asked.refused(credentials.address, denial);
    match credentials.token() {
        Some(token) => site.services.audit.note_refusal(Presented::ApiToken(token), request).await,
        None => site.services.audit.note_refusal(Presented::Session(&actor().await), request).await,
    }
}
