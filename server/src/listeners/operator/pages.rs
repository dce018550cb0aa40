//! Serves the pages, and the actions and calls behind them, over HTTP.

use std::sync::Arc;

use axum::extract::{FromRequestParts, RawPathParams};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode, Uri, header};
use axum::response::{Html, IntoResponse, Redirect, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use chrono_tz::Tz;
use maud::Render;
use serde::Serialize;
use thenward_app::{
    Action, Answer, Call, Failure, Fields, PageHandler, Rendered, Request, Routes, SessionChange, Visit,
};
use thenward_services::Error;
use tower_sessions::Session;
use tower_sessions::cookie::Cookie;

use super::api::Body;
use super::auth::{Credentials, begin_session, end_session};
use super::guard::header_contains;
use super::{ASSETS, ApiError, Site};
use crate::listeners::refusals::Denial;

/// The cookie in which the page's script names the time zone that its reader wants.
const ZONE_COOKIE: &str = "thenward-zone";
/// The header with which the page's script asks for a page that is already open.
const UPDATE_HEADER: &str = "thenward-update";
/// The fields that say which record a form is about. None of them holds a secret.
const SUBJECT_FIELDS: [&str; 7] = ["name", "id", "node", "role", "workflow", "execution", "step"];

/// A request from a browser, with its session.
struct Browser {
    visit: Visit,
    session: Session,
}

/// What the page's script gets for a form that it has sent.
#[derive(Serialize)]
struct Outcome {
    /// The answer or the failure, to be shown beside the button.
    html: String,
    is_done: bool,
    is_signed_out: bool,
    location: Option<String>,
}

pub fn router() -> Router<Arc<Site>> {
    let Routes { pages, actions, calls } = Routes::all();
    let mut router = Router::new();
    for (path, page) in pages {
        router = router.route(path, get(async move |browser, uri| serve_page(page, browser, uri).await));
    }
    for (name, action) in actions {
        let handler = async move |browser, headers, body| serve_action(action, browser, headers, body).await;
        router = router.route(&format!("/actions/{name}"), post(handler));
    }
    for (name, call) in calls {
        let handler = async move |browser, body| serve_call(call, browser, body).await;
        router = router.route(&format!("/actions/{name}"), post(handler));
    }
    let no_such_action = async || ApiError::new(StatusCode::NOT_FOUND, "There is no such action. Reload the page");
    router.route("/actions/{name}", post(no_such_action)).fallback(get(serve_missing_page))
}

async fn serve_page(page: PageHandler, Browser { visit, .. }: Browser, uri: Uri) -> Response {
    // This redirect is only a convenience. The services themselves refuse a caller who has not signed in.
    if !page.is_public && !visit.is_signed_in() {
        return to_sign_in(&uri);
    }
    let response = respond(page.render(&visit).await);
    with_denial(response, visit.failure().map(denial_of))
}

async fn serve_missing_page(Browser { visit, .. }: Browser, uri: Uri) -> Response {
    if let Some(path) = uri.path().strip_suffix('/') {
        let query = uri.query().map(|query| format!("?{query}")).unwrap_or_default();
        return Redirect::to(thenward_app::own_page(&format!("{path}{query}"))).into_response();
    }
    if !visit.is_signed_in() {
        return to_sign_in(&uri);
    }
    respond(thenward_app::not_found(&visit).render(&visit).await)
}

fn to_sign_in(from: &Uri) -> Response {
    let next = form_urlencoded::Serializer::new(String::new()).append_pair("next", &from.to_string()).finish();
    let target = if from == "/" { "/sign-in".into() } else { format!("/sign-in?{next}") };
    Redirect::to(&target).into_response()
}

fn respond(page: Rendered) -> Response {
    match page {
        Rendered::Document { status, html } => (status_code(status), Html(html)).into_response(),
        Rendered::Redirect(location) => Redirect::to(&location).into_response(),
    }
}

async fn serve_action(
    action: Action,
    Browser { visit, session }: Browser,
    headers: HeaderMap,
    Body(body): Body,
) -> Result<Response, ApiError> {
    let form = Fields::decode(&body);
    let sent = form.clone();
    // A stranger may have typed a password as a name.
    let subject = subject_of(&form).filter(|_| visit.is_signed_in());
    // A second click makes a browser drop its first request. The action must still run to its end.
    let result = tokio::spawn(async move { action.run(&visit, sent).await }).await.map_err(Error::internal)?;
    match result.as_ref().ok().and_then(|answer| answer.session) {
        Some(SessionChange::Begin(ticket)) => begin_session(&session, ticket).await?,
        Some(SessionChange::End) => end_session(&session).await?,
        None => {}
    }
    let is_plain_form = header_contains(&headers, header::ACCEPT, "text/html");
    let denial = result.as_ref().err().map(|failure| Denial { subject, ..denial_of(failure) });
    let response = if is_plain_form { answer_plain_form(result, &form, &headers) } else { answer_script(result) };
    Ok(with_denial(response, denial))
}

/// Says which record a form is about, such as `name: web1`.
fn subject_of(form: &Fields) -> Option<String> {
    let describe = |field| Some(format!("{field}: {}", form.get(field)?));
    let parts: Vec<_> = SUBJECT_FIELDS.into_iter().filter_map(describe).collect();
    (!parts.is_empty()).then(|| parts.join(", "))
}

fn denial_of(failure: &Failure) -> Denial {
    Denial::new(status_code(failure.status), &failure.message)
}

fn with_denial(response: Response, denial: Option<Denial>) -> Response {
    match denial {
        Some(denial) => denial.attach_to(response),
        None => response,
    }
}

fn answer_plain_form(result: Result<Answer, Failure>, form: &Fields, headers: &HeaderMap) -> Response {
    match result {
        Err(failure) => {
            (status_code(failure.status), Html(thenward_app::failure_document(ASSETS, &failure))).into_response()
        }
        Ok(answer) if answer.must_be_read() => {
            Html(thenward_app::answer_document(ASSETS, &answer, form)).into_response()
        }
        Ok(answer) => {
            let referer = headers.get(header::REFERER).and_then(|referer| referer.to_str().ok());
            Redirect::to(answer.location.as_deref().or(referer).unwrap_or("/")).into_response()
        }
    }
}

fn answer_script(result: Result<Answer, Failure>) -> Response {
    match result {
        Ok(answer) => {
            let html = answer.render().into_string();
            Json(Outcome { html, is_done: answer.is_done, is_signed_out: false, location: answer.location })
                .into_response()
        }
        Err(failure) => {
            let html = failure.render().into_string();
            let is_signed_out = failure == Failure::signed_out();
            let outcome = Outcome { html, is_done: false, is_signed_out, location: failure.location };
            (status_code(failure.status), Json(outcome)).into_response()
        }
    }
}

async fn serve_call(call: Call, Browser { visit, .. }: Browser, Body(body): Body) -> Response {
    match call.run(&visit, body.into()).await {
        Ok(json) => ([(header::CONTENT_TYPE, "application/json")], json).into_response(),
        Err(failure) => denial_of(&failure).attach_to((status_code(failure.status), Json(failure)).into_response()),
    }
}

pub fn status_code(status: u16) -> StatusCode {
    StatusCode::from_u16(status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR)
}

impl FromRequestParts<Arc<Site>> for Browser {
    type Rejection = ApiError;

    async fn from_request_parts(request: &mut Parts, site: &Arc<Site>) -> Result<Self, ApiError> {
        let credentials = Credentials::from_request_parts(request, site).await?;
        let actor = credentials.actor(site).await?;
        let parts = RawPathParams::from_request_parts(request, site).await.ok();
        let asked = Request {
            sender: credentials.address,
            path: request.uri.path().to_owned(),
            parts: parts.iter().flatten().map(|(name, value)| (name.to_owned(), value.to_owned())).collect(),
            query: Fields::decode(request.uri.query().unwrap_or_default().as_bytes()),
            zone: chosen_zone(&request.headers).unwrap_or(Tz::UTC),
            is_update: request.headers.contains_key(UPDATE_HEADER),
        };
        let visit = Visit::new(site.pages.clone(), site.services.clone(), actor, asked);
        Ok(Self { visit, session: credentials.session })
    }
}

fn chosen_zone(headers: &HeaderMap) -> Option<Tz> {
    let lines = headers.get_all(header::COOKIE).iter().filter_map(|line| line.to_str().ok());
    let mut cookies = lines.flat_map(Cookie::split_parse).flatten();
    cookies.find(|cookie| cookie.name() == ZONE_COOKIE)?.value().parse().ok()
}
