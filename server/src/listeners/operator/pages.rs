//! Renders pages, and runs the server functions behind their forms.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::http::request::Parts;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{Html, IntoResponse, Redirect, Response};
use leptos::prelude::{provide_context, use_context};
use thenward_app::{Backend, Failure};
use thenward_services::Actor;

use super::auth::Credentials;
use super::backend::Visit;
use super::guard::{header_contains, policy_with_scripts};
use super::{ASSETS, ApiError, MAX_BODY_BYTES, Site};

const PUBLIC_PAGES: [&str; 3] = ["/sign-in", "/setup", "/welcome"];

pub async fn render(visit: Visit, request: Request) -> Response {
    let uri = request.uri();
    // This redirect is only a convenience. The services themselves refuse a caller who has not signed in.
    if visit.actor == Actor::Nobody && !PUBLIC_PAGES.contains(&uri.path()) {
        let next = form_urlencoded::Serializer::new(String::new()).append_pair("next", &uri.to_string()).finish();
        let target = if uri == "/" { "/sign-in".into() } else { format!("/sign-in?{next}") };
        return Redirect::to(&target).into_response();
    }
    let page = || {
        allow_own_scripts();
        thenward_app::document(ASSETS)
    };
    leptos_axum::render_app_async_with_context(context_provider(visit), page)(request).await
}

/// Lets the page's own scripts run. Without this, the guard's policy applies, which allows no script.
fn allow_own_scripts() -> Option<()> {
    let policy = policy_with_scripts(&leptos::nonce::use_nonce()?).try_into().ok()?;
    use_context::<leptos_axum::ResponseOptions>()
        .map(|response| response.insert_header(header::CONTENT_SECURITY_POLICY, policy))
}

/// Runs the server function that a form or the browser bundle has called.
pub async fn run_action(visit: Visit, request: Request) -> Result<Response, ApiError> {
    let (mut head, body) = request.into_parts();
    let is_plain_form = header_contains(&head.headers, header::ACCEPT, "text/html");
    let referer = head.headers.get(header::REFERER).cloned();
    // Leptos would answer a plain form's failure with a redirect, which loses what was typed.
    head.headers.remove(header::ACCEPT);
    let super::api::Body(body) = super::api::Body::from_request(Request::from_parts(head.clone(), body), &()).await?;
    let request = Request::from_parts(head, Body::from(body));
    let answer = leptos_axum::handle_server_fns_with_context(context_provider(visit), request).await.into_response();

    if !answer.status().is_success() {
        let (status, failure) = read_failure(answer).await;
        if is_plain_form {
            return Ok((status, Html(thenward_app::failure_document(ASSETS, failure))).into_response());
        }
        return Ok((status, axum::Json(failure)).into_response());
    }
    Ok(if is_plain_form { answer_plain_form(answer, referer).await } else { answer })
}

/// Turns a server function's success into a page or a redirect, for a form that was sent without scripts.
async fn answer_plain_form(answer: Response, referer: Option<HeaderValue>) -> Response {
    let (mut head, body) = answer.into_parts();
    let body = axum::body::to_bytes(body, MAX_BODY_BYTES).await.unwrap_or_default();
    // A notice holds something that is shown only once, such as a new token, which a redirect would lose.
    if let Ok(notice) = serde_json::from_slice(&body) {
        return Html(thenward_app::notice_document(ASSETS, notice)).into_response();
    }
    head.status = StatusCode::SEE_OTHER;
    head.headers.entry(header::LOCATION).or_insert(referer.unwrap_or(HeaderValue::from_static("/")));
    Response::from_parts(head, Body::from(body))
}

/// Reads a server function's error. An error that is not one of ours comes from Leptos, which found no such function.
async fn read_failure(answer: Response) -> (StatusCode, Failure) {
    let (head, body) = answer.into_parts();
    let body = axum::body::to_bytes(body, MAX_BODY_BYTES).await.unwrap_or_default();
    let failure =
        serde_json::from_slice(&body).unwrap_or_else(|_| Failure::new(404, "There is no such action. Reload the page"));
    (StatusCode::from_u16(failure.status).unwrap_or(head.status), failure)
}

/// Makes the function with which Leptos gives pages and server functions their backend.
fn context_provider(visit: Visit) -> impl Fn() + Clone + Send + Sync + 'static {
    let backend: Arc<dyn Backend> = Arc::new(visit);
    move || provide_context(backend.clone())
}

impl FromRequestParts<Arc<Site>> for Visit {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, site: &Arc<Site>) -> Result<Self, ApiError> {
        let credentials = Credentials::from_request_parts(parts, site).await?;
        let actor = credentials.actor(site).await?;
        let Credentials { session, address, .. } = credentials;
        Ok(Self { site: site.clone(), actor, session, address })
    }
}
