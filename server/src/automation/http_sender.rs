//! Sends webhooks and HTTP steps. It follows no redirect, and avoids the clouds' metadata addresses.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::Arc;
use std::time::Duration;

use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::{Method, Url};
use thenward_services::{HttpOutcome, HttpRequest, HttpSender};

use crate::outbound::http::root_cause;
use crate::outbound::proxy::Outbound;

/// The metadata services that are not at a link-local address: Alibaba's, and AWS's and Google's over IPv6.
const METADATA_ADDRESSES: [IpAddr; 3] = [
    IpAddr::V4(Ipv4Addr::new(100, 100, 100, 200)),
    IpAddr::V6(Ipv6Addr::new(0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x254)),
    IpAddr::V6(Ipv6Addr::new(0xfd20, 0xce, 0, 0, 0, 0, 0, 0x254)),
];
/// The first 32 bits of the IPv6 addresses that a NAT64 gateway translates to IPv4.
const NAT64_PREFIX: [u16; 2] = [0x64, 0xff9b];
const LOOKUP_BEFORE_PROXY_TIMEOUT: Duration = Duration::from_secs(2);

/// An HTTP client that refuses link-local and metadata addresses.
pub struct GuardedHttpSender {
    client: reqwest::Client,
    has_proxy: bool,
}

/// Resolves names, and checks the very addresses that will be connected to. A separate look-up would let a name give
/// one answer to the check and another to the connection.
struct CheckingResolver;

impl GuardedHttpSender {
    pub fn new(outbound: &Outbound) -> anyhow::Result<Self> {
        let client = outbound
            .apply(reqwest::Client::builder())?
            .redirect(reqwest::redirect::Policy::none())
            .dns_resolver(Arc::new(CheckingResolver))
            .user_agent(concat!("Thenward/", env!("CARGO_PKG_VERSION")))
            .build()?;
        Ok(Self { client, has_proxy: outbound.proxy.is_some() })
    }
}

#[async_trait::async_trait]
impl HttpSender for GuardedHttpSender {
    fn origin(&self, url: &str) -> Result<String, String> {
        Ok(request_url(url, "")?.origin().ascii_serialization())
    }

    async fn send(&self, request: HttpRequest) -> HttpOutcome {
        let url = match request_url(&request.url, &request.path) {
            Ok(url) => url,
            Err(why) => return HttpOutcome::Refused(why),
        };
        if self.has_proxy
            && let Err(why) = check_name_for_proxy(&url).await
        {
            return HttpOutcome::Refused(why);
        }
        let method = Method::from_bytes(request.method.to_string().to_uppercase().as_bytes()).unwrap_or(Method::POST);
        let mut builder = self.client.request(method, url).timeout(request.timeout);
        for (name, value) in request.headers {
            builder = builder.header(name, value);
        }
        match builder.body(request.body.unwrap_or_default()).send().await {
            Ok(answer) => {
                let seconds = answer.headers().get("retry-after").and_then(|value| value.to_str().ok()?.parse().ok());
                let retry_after = seconds.map(Duration::from_secs);
                HttpOutcome::Answered { status: answer.status().as_u16(), retry_after }
            }
            Err(error) if error.is_builder() => {
                HttpOutcome::Refused(format!("The request cannot be sent: {}", root_cause(error)))
            }
            Err(error) => HttpOutcome::Unreached(format!("The destination cannot be reached: {}", root_cause(error))),
        }
    }
}

impl Resolve for CheckingResolver {
    fn resolve(&self, name: Name) -> Resolving {
        Box::pin(async move {
            let addresses: Vec<_> = tokio::net::lookup_host((name.as_str(), 0)).await?.collect();
            for address in &addresses {
                check_address(address.ip())?;
            }
            Ok(Box::new(addresses.into_iter()) as Addrs)
        })
    }
}

/// Adds a step's path and query to its destination's URL. No error quotes the URL, since it may be a secret.
fn request_url(base: &str, path_and_query: &str) -> Result<Url, String> {
    let url = Url::parse(base).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let mut url = url.ok_or("Write “url” as https://HOST/PATH")?;
    // A literal address never reaches the resolver, so it is checked here.
    if let Ok(literal) = url.host_str().unwrap_or_default().trim_matches(['[', ']']).parse() {
        check_address(literal)?;
    }
    let (path, query) = match path_and_query.split_once('?') {
        Some((path, query)) => (path, Some(query)),
        None => (path_and_query, None),
    };
    if !path.is_empty() {
        let is_dot_segment = |part: &str| matches!(part.to_lowercase().replace("%2e", ".").as_str(), "." | "..");
        if path.contains(char::is_control) || path.split(['/', '\\']).any(is_dot_segment) {
            return Err("The request’s path would lead outside the destination’s URL".into());
        }
        url.set_path(&format!("{}/{}", url.path().trim_end_matches('/'), path.trim_start_matches('/')));
    }
    let query = query.into_iter().chain(url.query()).collect::<Vec<_>>().join("&");
    url.set_query(Some(query.as_str()).filter(|query| !query.is_empty()));
    Ok(url)
}

/// Refuses a name that resolves here to a forbidden address. The proxy resolves it again for itself, and a site that
/// needs a proxy may resolve no outside name, so a failed look-up refuses nothing.
async fn check_name_for_proxy(url: &Url) -> Result<(), String> {
    let Some(name) = url.domain() else { return Ok(()) };
    match tokio::time::timeout(LOOKUP_BEFORE_PROXY_TIMEOUT, tokio::net::lookup_host((name, 0))).await {
        Ok(Ok(mut addresses)) => addresses.try_for_each(|address| check_address(address.ip())),
        _ => Ok(()),
    }
}

fn check_address(address: IpAddr) -> Result<(), String> {
    if is_forbidden(address) {
        return Err(format!("{address} is a link-local or metadata address, which is refused"));
    }
    Ok(())
}

fn is_forbidden(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(v4) => v4.is_link_local() || METADATA_ADDRESSES.contains(&v4.into()),
        // A NAT64 gateway would connect to the IPv4 address in the last 32 bits.
        IpAddr::V6(v6) if v6.segments().starts_with(&NAT64_PREFIX) => {
            is_forbidden(Ipv4Addr::from_bits(v6.to_bits() as u32).into())
        }
        IpAddr::V6(v6) => v6.is_unicast_link_local() || METADATA_ADDRESSES.contains(&v6.into()),
    }
}

#[cfg(test)]
mod tests {
    use super::request_url;

    #[test]
    fn link_local_addresses_are_refused_however_they_are_spelled() {
        for host in [
            "169.254.169.254",
            "2852039166",
            "0xa9.0xfe.1.1",
            "[::ffff:169.254.0.1]",
            "[fe80::1]",
            "[fd00:ec2::254]",
            "[64:ff9b::a9fe:1]",
            "a@100.100.100.200",
        ] {
            assert!(request_url(&format!("http://{host}/"), "").unwrap_err().contains("is refused"), "{host}");
        }
        assert!(
            ["http://10.0.0.1", "https://[::1]:8/", "https://hooks.example.test"]
                .iter()
                .all(|url| request_url(url, "").is_ok())
        );
    }

    #[test]
    fn a_path_stays_under_its_destination_s() {
        let joined = |path| request_url("https://a.test/api/?key=k", path).map(String::from).ok();
        assert_eq!(joined("/hosts/a%2Fb?up=1").unwrap(), "https://a.test/api/hosts/a%2Fb?up=1&key=k");
        assert_eq!(joined("//b.test").unwrap(), "https://a.test/api/b.test?key=k");
        assert_eq!(["../x", "a/%2E./x", "..\\x", ".\t./x"].map(joined), [None, None, None, None]);
    }
}
