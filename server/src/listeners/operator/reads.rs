//! The middleware that moves requests which only read off the async workers, and into the pool's lane for pages.
//!
//! Each of them then has a deadline and stops when its client hangs up, and a new page needs no code for that.

use axum::body::{Bytes, HttpBody};
use axum::extract::{FromRequest, FromRequestParts, MatchedPath, Request, State};
use axum::http::{Method, header};
use axum::middleware::Next;
use axum::response::{Html, IntoResponse, Response};
use thenward_app::Failure;
use thenward_services::Error;
use thenward_services::pool::Held;
use tracing::Instrument;

use super::api::Body;
use super::auth::Auth;
use super::guard::header_contains;
use super::pages::status_code;
use super::{ASSETS, ApiError, HEALTH_PATH, Site, SiteState, oidc};

/// An answer above this size counts against the memory budget until it has been sent.
const LARGE_ANSWER_BYTES: u64 = 256 << 10;

/// The routes whose `GET` stays out of the lane. So does any route that ends in `.csv`, which has a lane of its own.
const GETS_OUTSIDE: [&str; 9] = [
    // These must answer however busy the pool is.
    HEALTH_PATH,
    "/metrics",
    "/assets/{version}/{name}",
    // These sign a user in, and may wait for a provider.
    "/demo",
    oidc::START_PATH,
    oidc::CALLBACK_PATH,
    // These wait or stream, and enter the pool by themselves.
    "/api/v1/events",
    "/api/v1/prometheus-targets",
    "/query",
];

/// The routes whose `POST` changes nothing, and reads many nodes or much history.
const POSTS_INSIDE: [&str; 11] = [
    "/api/v1/workflows/{name}/check",
    "/api/v1/workflows/{name}/preview",
    "/api/v1/workflows/{name}/trial",
    "/api/v1/groups/{name}/preview",
    "/api/v1/signing-policy/trial",
    "/actions/revise-workflow",
    "/actions/match-nodes",
    "/actions/try-triggers",
    "/actions/suggest",
    "/actions/complete",
    "/actions/complete-query",
];

/// An answer's bytes, with their share of the memory budget.
struct HeldBytes {
    bytes: Bytes,
    _held: Held,
}

pub async fn run_in_pool(State(site): SiteState, request: Request, next: Next) -> Response {
    if !belongs_in_pool(&request) {
        return next.run(request).await;
    }
    let wants_page = header_contains(request.headers(), header::ACCEPT, "text/html");
    let (mut parts, mut body) = request.into_parts();
    if parts.method == Method::POST {
        // A stranger is refused by the handler, before the body is read.
        if Auth::from_request_parts(&mut parts, &site).await.is_err() {
            return next.run(Request::from_parts(parts, body)).await;
        }
        // The body is read here, so that a slow sender holds no thread.
        body = match Body::from_request(Request::from_parts(parts.clone(), body), &site).await {
            Ok(Body(bytes)) => bytes.into(),
            Err(refusal) => return refusal.into_response(),
        };
    }
    match answer(&site, Request::from_parts(parts, body), next).await {
        Ok(response) => response,
        Err(error) if wants_page => failure_page(error.into()),
        Err(error) => ApiError::from(error).into_response(),
    }
}

fn belongs_in_pool(request: &Request) -> bool {
    let route = request.extensions().get::<MatchedPath>().map_or("", MatchedPath::as_str);
    match *request.method() {
        Method::GET | Method::HEAD => !GETS_OUTSIDE.contains(&route) && !route.ends_with(".csv"),
        Method::POST => POSTS_INSIDE.contains(&route),
        _ => false,
    }
}

async fn answer(site: &Site, request: Request, next: Next) -> Result<Response, Error> {
    let lane = &site.services.page_lane;
    let response = lane.run(next.run(request).in_current_span()).await?;
    if response.body().size_hint().exact().is_none_or(|size| size <= LARGE_ANSWER_BYTES) {
        return Ok(response);
    }
    let (parts, body) = response.into_parts();
    let bytes = axum::body::to_bytes(body, usize::MAX).await.map_err(Error::internal)?;
    let held = HeldBytes { _held: lane.hold(bytes.len())?, bytes };
    Ok(Response::from_parts(parts, Bytes::from_owner(held).into()))
}

fn failure_page(failure: Failure) -> Response {
    (status_code(failure.status), Html(thenward_app::failure_document(ASSETS, &failure))).into_response()
}

impl AsRef<[u8]> for HeldBytes {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

#[cfg(test)]
mod tests {
    use super::{GETS_OUTSIDE, POSTS_INSIDE};

    #[test]
    fn each_listed_route_exists() {
        let lines = include_str!("../routes.txt").lines();
        let routes: Vec<_> = lines.filter_map(|line| line.split(' ').nth(1)).collect();
        for route in GETS_OUTSIDE.iter().chain(&POSTS_INSIDE) {
            assert!(routes.contains(route), "{route}");
        }
    }
}
