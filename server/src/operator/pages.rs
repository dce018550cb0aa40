//! Renders pages, and runs the server functions behind their forms.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use axum::response::{Html, IntoResponse, Redirect, Response};
use leptos::prelude::{provide_context, use_context};
use thenward_app::{Backend, Failure};
use thenward_services::Actor;

use super::auth::Credentials;
use super::backend::Visit;
use super::guard::{mentions, policy_with_scripts};
use super::{ASSETS, ApiError, MAX_BODY_BYTES, Site};

const OPEN_PAGES: [&str; 3] = ["/sign-in", "/setup", "/welcome"];

pub async fn render(visit: Visit, request: Request) -> Response {
    let uri = request.uri();
    // A courtesy only: the services refuse nobody's questions whichever way they come.
    if visit.actor == Actor::Nobody && !OPEN_PAGES.contains(&uri.path()) {
        let next = form_urlencoded::Serializer::new(String::new()).append_pair("next", &uri.to_string()).finish();
        return Redirect::to(&if uri == "/" { "/sign-in".into() } else { format!("/sign-in?{next}") }).into_response();
    }
    let page = || {
        allow_own_scripts();
        thenward_app::document(ASSETS)
    };
    leptos_axum::render_app_async_with_context(providing(visit), page)(request).await
}

/// Without it the guard's policy stands, which allows none.
fn allow_own_scripts() -> Option<()> {
    let policy = policy_with_scripts(&leptos::nonce::use_nonce()?).try_into().ok()?;
    use_context::<leptos_axum::ResponseOptions>()
        .map(|response| response.insert_header(header::CONTENT_SECURITY_POLICY, policy))
}

pub async fn act(visit: Visit, request: Request) -> Result<Response, ApiError> {
    let (mut head, body) = request.into_parts();
    let is_plain_form = mentions(&head.headers, header::ACCEPT, "text/html");
    let came_from = head.headers.get(header::REFERER).cloned();
    // Leptos would answer a plain form's failure with a redirect, which loses what was typed.
    head.headers.remove(header::ACCEPT);
    let super::api::Body(body) = super::api::Body::from_request(Request::from_parts(head.clone(), body), &()).await?;
    let request = Request::from_parts(head, Body::from(body));
    let answer = leptos_axum::handle_server_fns_with_context(providing(visit), request).await.into_response();

    let (mut head, mut body) = answer.into_parts();
    if head.status.is_success() {
        if is_plain_form {
            // A redirect would lose what is said only once.
            let said = axum::body::to_bytes(body, MAX_BODY_BYTES).await.unwrap_or_default();
            if let Ok(notice) = serde_json::from_slice(&said) {
                return Ok(Html(thenward_app::notice_document(ASSETS, notice)).into_response());
            }
            body = Body::from(said);
            head.status = StatusCode::SEE_OTHER;
            head.headers.entry(header::LOCATION).or_insert(came_from.unwrap_or(header::HeaderValue::from_static("/")));
        }
        return Ok(Response::from_parts(head, body));
    }
    let body = axum::body::to_bytes(body, MAX_BODY_BYTES).await.unwrap_or_default();
    let failure =
        serde_json::from_slice(&body).unwrap_or_else(|_| Failure::new(404, "There is no such action. Reload the page"));
    let status = StatusCode::from_u16(failure.status).unwrap_or(head.status);
    Ok(match is_plain_form {
        true => (status, Html(thenward_app::failure_document(ASSETS, failure))).into_response(),
        false => (status, axum::Json(failure)).into_response(),
    })
}

fn providing(visit: Visit) -> impl Fn() + Clone + Send + Sync + 'static {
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
