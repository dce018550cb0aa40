//! The two routes by which a browser signs in through the OpenID Connect provider.

use axum::extract::{Query, State};
use axum::http::StatusCode;
use axum::response::{Html, IntoResponse, Redirect, Response};
use serde::Deserialize;
use thenward_app::Failure;
use thenward_model::core::text::shorten;
use thenward_services::Error;
use tower_sessions::{Expiry, Session};

use super::auth::{Credentials, begin_session};
use super::{ASSETS, ApiError, Site, SiteState};
pub use crate::outbound::oidc::CALLBACK_PATH;
use crate::outbound::oidc::{Attempt, Provider, describe_failure};

pub const START_PATH: &str = "/oidc/start";
/// The key under which a session keeps its [`Attempt`].
const ATTEMPT_KEY: &str = "oidc";
const SIGN_IN_TIMEOUT: time::Duration = time::Duration::minutes(15);
const INVALID_SCOPE: &str = "invalid_scope";

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Parameters {
    next: String,
    state: String,
    code: String,
    error: Option<String>,
    error_description: Option<String>,
}

/// Sends the browser to the provider.
pub async fn start(State(site): SiteState, credentials: Credentials, Query(given): Query<Parameters>) -> Response {
    redirect_or_error_page(async {
        let provider = admit_attempt(&site, &credentials)?;
        redirect_to_provider(provider, &credentials.session, thenward_app::own_page(&given.next), None).await
    })
    .await
}

/// Signs in the browser that the provider has sent back.
pub async fn finish(State(site): SiteState, credentials: Credentials, Query(given): Query<Parameters>) -> Response {
    redirect_or_error_page(async {
        let provider = admit_attempt(&site, &credentials)?;
        let session = &credentials.session;
        let attempt = session.get::<Attempt>(ATTEMPT_KEY).await?.filter(|attempt| attempt.state == given.state);
        let attempt = attempt
            .ok_or(Error::Unauthenticated("This browser did not start that sign-in, or took too long. Try again"))?;
        session.remove_value(ATTEMPT_KEY).await?;
        if given.error.as_deref() == Some(INVALID_SCOPE)
            && let Some(scopes) = provider.fewer_scopes(&attempt)
        {
            return redirect_to_provider(provider, session, &attempt.next, Some(scopes)).await;
        }
        let identity = match given.error {
            Some(error) => Err(provider_refusal(&error, given.error_description.as_deref(), &attempt)),
            None => provider.redeem(given.code, &attempt).await.map_err(provider_error),
        };
        let sessions = &site.services.sessions;
        if let Err(error) = &identity {
            sessions.note_oidc_refusal(credentials.address, &error.to_string()).await?;
        }
        let ticket = sessions.sign_in_by_oidc(credentials.address, identity?).await?;
        begin_session(session, ticket).await?;
        Ok(Redirect::to(&attempt.next))
    })
    .await
}

async fn redirect_to_provider(
    provider: &Provider,
    session: &Session,
    next: &str,
    scopes: Option<Vec<String>>,
) -> Result<Redirect, ApiError> {
    let (url, attempt) = provider.begin(next, scopes).await.map_err(provider_error)?;
    session.insert(ATTEMPT_KEY, attempt).await?;
    if session.id().is_none() {
        session.set_expiry(Some(Expiry::OnInactivity(SIGN_IN_TIMEOUT)));
    }
    Ok(Redirect::to(url.as_str()))
}

/// Gives the provider, if there is one and the caller's address is within its rate limit.
fn admit_attempt<'a>(site: &'a Site, credentials: &Credentials) -> Result<&'a Provider, ApiError> {
    let provider =
        site.oidc.as_ref().ok_or_else(|| ApiError::new(StatusCode::NOT_FOUND, "The config file has no [oidc]"))?;
    site.services.sessions.throttle_oidc(credentials.address)?;
    Ok(provider)
}

/// Makes the error for a browser that the provider has sent back without a code.
fn provider_refusal(error: &str, description: Option<&str>, attempt: &Attempt) -> Error {
    let mut why = format!("The provider did not sign you in: {}", shorten(error, 100));
    if let Some(description) = description {
        why += &format!(" ({})", shorten(description, 200));
    }
    if error == INVALID_SCOPE {
        let scopes = attempt.scopes.join(" ");
        why += &format!(". Allow the scopes “openid {scopes}” there, or change “scopes” under [oidc]");
    }
    Error::Forbidden(why)
}

fn provider_error(error: anyhow::Error) -> Error {
    let why = describe_failure(&error);
    tracing::warn!("{why}");
    Error::Upstream(why)
}

async fn redirect_or_error_page(step: impl Future<Output = Result<Redirect, ApiError>>) -> Response {
    match step.await {
        Ok(redirect) => redirect.into_response(),
        Err(ApiError { status, detail, .. }) => {
            let page = thenward_app::refused_sign_in_document(ASSETS, &Failure::new(status.as_u16(), detail));
            (status, Html(page)).into_response()
        }
    }
}
