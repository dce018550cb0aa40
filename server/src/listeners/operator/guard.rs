//! The middleware of every request. It finds the sender's real address, and protects a signed-in browser from other
//! sites.

use std::net::{IpAddr, SocketAddr};
use std::sync::LazyLock;

use axum::extract::{Request, State};
use axum::http::header::{self, HeaderName};
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use super::{ApiError, SiteState};
use crate::config::web::Network;
use crate::listeners::Caller;

/// Charts and the editor place things with `style` attributes. Allowing those is safe, since they can load nothing that
/// `default-src` does not allow.
const CONTENT_POLICY: &str = "default-src 'none'; style-src 'self'; style-src-attr 'unsafe-inline'; \
    img-src 'self' data:; connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

/// A page may also run this server's own script files, and the editor. No inline script runs.
static PAGE_POLICY: LazyLock<HeaderValue> = LazyLock::new(|| {
    format!("{CONTENT_POLICY}; script-src 'self' 'wasm-unsafe-eval'").try_into().expect("the policy is ASCII")
});

const DEFAULT_HEADERS: [(HeaderName, &str); 6] = [
    (header::CONTENT_SECURITY_POLICY, CONTENT_POLICY),
    (HeaderName::from_static("cross-origin-opener-policy"), "same-origin"),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::X_FRAME_OPTIONS, "DENY"),
    (header::REFERRER_POLICY, "same-origin"),
    (header::CACHE_CONTROL, "private, no-cache"),
];

pub async fn protect(State(site): SiteState, mut request: Request, next: Next) -> Response {
    let forwarded = forwarded_for(request.headers());
    if let Some(caller) = request.extensions_mut().get_mut::<Caller>() {
        caller.address = client_address(caller.address, forwarded, &site.proxies);
    }
    let mut response = next.run(request).await;
    if header_contains(response.headers(), header::CONTENT_TYPE, "text/html") {
        response.headers_mut().insert(header::CONTENT_SECURITY_POLICY, PAGE_POLICY.clone());
    }
    let only_https = site.is_secure.then_some((header::STRICT_TRANSPORT_SECURITY, "max-age=15552000"));
    let retry_after = (response.status() == StatusCode::SERVICE_UNAVAILABLE).then_some(super::RETRY_SOON);
    for (name, value) in DEFAULT_HEADERS.into_iter().chain(only_https).chain(retry_after) {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}

/// Refuses a change that another site made a browser ask for.
pub async fn refuse_other_sites(request: Request, next: Next) -> Response {
    if !request.method().is_safe() && is_from_another_site(request.headers()) {
        return ApiError::new(StatusCode::FORBIDDEN, "This request came from another site").into_response();
    }
    next.run(request).await
}

/// The hops of `X-Forwarded-For`, from the first to the last. A hop that is not an address is `None`.
fn forwarded_for(headers: &HeaderMap) -> Vec<Option<IpAddr>> {
    let hops = headers.get_all("x-forwarded-for").iter().flat_map(|line| line.to_str().unwrap_or_default().split(','));
    let parse = |hop: &str| hop.parse().ok().or_else(|| Some(hop.parse::<SocketAddr>().ok()?.ip()));
    hops.map(str::trim).map(parse).collect()
}

/// Follows the hops back through the trusted proxies, each of which adds the address that it heard from.
///
/// It stops at the first address that is not a trusted proxy's, since that sender could have made up any earlier hop.
fn client_address(mut address: IpAddr, mut forwarded: Vec<Option<IpAddr>>, proxies: &[Network]) -> IpAddr {
    while proxies.iter().any(|proxy| proxy.0.contains(&address))
        && let Some(earlier) = forwarded.pop().flatten()
    {
        address = earlier.to_canonical();
    }
    address
}

/// Whether any value of a header contains `word`, which must be in lower case.
pub fn header_contains(headers: &HeaderMap, name: HeaderName, word: &str) -> bool {
    headers
        .get_all(name)
        .iter()
        .filter_map(|value| value.to_str().ok())
        .any(|value| value.to_ascii_lowercase().contains(word))
}

/// Browsers say where a request comes from, and a page cannot make them lie. Other clients say nothing, and pass.
fn is_from_another_site(headers: &HeaderMap) -> bool {
    let text = |name: &str| headers.get(name).map(|value| value.to_str().unwrap_or_default());
    match (text("sec-fetch-site"), text("origin")) {
        (Some(site), _) => !matches!(site, "same-origin" | "none"),
        (None, Some(origin)) => origin.split_once("://").is_none_or(|(_, host)| Some(host) != text("host")),
        (None, None) => false,
    }
}
