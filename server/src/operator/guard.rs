//! What every request passes: its sender's real address, and what protects a signed-in browser from other sites.

use std::net::IpAddr;

use axum::extract::{Request, State};
use axum::http::header::{self, HeaderName};
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use super::{ApiError, Shared};
use crate::config::web::Network;
use crate::listener::Caller;

/// Charts and the editor place things with `style` attributes, which can load nothing that `default-src` does not allow.
const POLICY: &str = "default-src 'none'; style-src 'self'; style-src-attr 'unsafe-inline'; img-src 'self' data:; \
    connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

const HEADERS: [(HeaderName, &str); 6] = [
    (header::CONTENT_SECURITY_POLICY, POLICY),
    (HeaderName::from_static("cross-origin-opener-policy"), "same-origin"),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::X_FRAME_OPTIONS, "DENY"),
    (header::REFERRER_POLICY, "same-origin"),
    (header::CACHE_CONTROL, "private, no-cache"),
];

pub async fn protect(State(site): Shared, mut request: Request, next: Next) -> Response {
    let forwarded = forwarded_for(request.headers());
    if let Some(caller) = request.extensions_mut().get_mut::<Caller>() {
        caller.address = sender(caller.address, forwarded, &site.proxies);
    }
    if !request.method().is_safe() && is_from_another_site(request.headers()) {
        return ApiError::new(StatusCode::FORBIDDEN, "This request came from another site").into_response();
    }
    let mut response = next.run(request).await;
    let only_https = site.is_secure.then_some((header::STRICT_TRANSPORT_SECURITY, "max-age=15552000"));
    let retry_after = (response.status() == StatusCode::SERVICE_UNAVAILABLE).then_some(super::RETRY_SOON);
    for (name, value) in HEADERS.into_iter().chain(only_https).chain(retry_after) {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}

/// For a page, whose data comes in scripts that carry `nonce`.
pub fn policy_with_scripts(nonce: &str) -> String {
    format!("{POLICY}; script-src 'self' 'nonce-{nonce}' 'wasm-unsafe-eval'")
}

fn forwarded_for(headers: &HeaderMap) -> Vec<Option<IpAddr>> {
    let hops = headers.get_all("x-forwarded-for").iter().flat_map(|line| line.to_str().unwrap_or_default().split(','));
    hops.map(|hop| hop.trim().parse().ok().or_else(|| Some(hop.trim().parse::<std::net::SocketAddr>().ok()?.ip())))
        .collect()
}

/// Each proxy adds whom it heard from. Whatever stands before the first stranger is that stranger's own word.
fn sender(mut address: IpAddr, mut forwarded: Vec<Option<IpAddr>>, proxies: &[Network]) -> IpAddr {
    while proxies.iter().any(|proxy| proxy.0.contains(&address))
        && let Some(earlier) = forwarded.pop().flatten()
    {
        address = earlier.to_canonical();
    }
    address
}

pub fn mentions(headers: &HeaderMap, name: HeaderName, word: &str) -> bool {
    headers
        .get_all(name)
        .iter()
        .filter_map(|value| value.to_str().ok())
        .any(|value| value.to_ascii_lowercase().contains(word))
}

/// Browsers say where a request comes from, and a page cannot make them lie. Scripts say nothing, and pass.
fn is_from_another_site(headers: &HeaderMap) -> bool {
    let text = |name: &str| headers.get(name).map(|value| value.to_str().unwrap_or_default());
    match (text("sec-fetch-site"), text("origin")) {
        (Some(site), _) => !matches!(site, "same-origin" | "none"),
        (None, Some(origin)) => origin.split_once("://").is_none_or(|(_, host)| Some(host) != text("host")),
        (None, None) => false,
    }
}
