//! Sends webhooks and HTTP steps. It follows no redirect, uses no proxy, and keeps off the clouds' metadata addresses.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::Arc;
use std::time::Duration;

use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::{Method, Url};
use thenward_services::{Courier, Letter, Receipt};

use crate::outbound::cause;

/// The metadata services that are not at a link-local address: Alibaba's, and AWS's and Google's over IPv6.
const METADATA: [IpAddr; 3] = [
    IpAddr::V4(Ipv4Addr::new(100, 100, 100, 200)),
    IpAddr::V6(Ipv6Addr::new(0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x254)),
    IpAddr::V6(Ipv6Addr::new(0xfd20, 0xce, 0, 0, 0, 0, 0, 0x254)),
];

pub struct HttpCourier(reqwest::Client);

/// Checks the very addresses that will be connected to, so that a name cannot change its answer in between.
struct Wary;

impl HttpCourier {
    pub fn new() -> reqwest::Result<Self> {
        let builder = reqwest::Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none());
        builder
            .dns_resolver(Arc::new(Wary))
            .user_agent(concat!("Thenward/", env!("CARGO_PKG_VERSION")))
            .build()
            .map(Self)
    }
}

#[async_trait::async_trait]
impl Courier for HttpCourier {
    fn origin(&self, url: &str) -> Result<String, String> {
        Ok(address(url, "")?.origin().ascii_serialization())
    }

    async fn send(&self, Letter { url, path, method, headers, body, patience }: Letter) -> Receipt {
        let url = match address(&url, &path) {
            Ok(url) => url,
            Err(why) => return Receipt::Refused(why),
        };
        let method = Method::from_bytes(method.to_string().to_uppercase().as_bytes()).unwrap_or(Method::POST);
        let request =
            headers.into_iter().fold(self.0.request(method, url), |request, (name, value)| request.header(name, value));
        match request.body(body.unwrap_or_default()).timeout(patience).send().await {
            Ok(answer) => {
                let seconds = answer.headers().get("retry-after").and_then(|value| value.to_str().ok()?.parse().ok());
                Receipt::Answered { status: answer.status().as_u16(), retry_after: seconds.map(Duration::from_secs) }
            }
            Err(error) if error.is_builder() => Receipt::Refused(format!("It cannot be sent: {}", cause(error))),
            Err(error) => Receipt::Unreached(format!("It cannot be reached: {}", cause(error))),
        }
    }
}

impl Resolve for Wary {
    fn resolve(&self, name: Name) -> Resolving {
        Box::pin(async move {
            let found: Vec<_> = tokio::net::lookup_host((name.as_str(), 0)).await?.collect();
            found.iter().try_for_each(|address| check(address.ip()))?;
            Ok(Box::new(found.into_iter()) as Addrs)
        })
    }
}

/// The destination's URL with `path` after its own. No error quotes it, since it may be a secret.
fn address(base: &str, path: &str) -> Result<Url, String> {
    let url = Url::parse(base).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let mut url = url.ok_or("Write “url” as https://HOST/PATH")?;
    if let Ok(literal) = url.host_str().unwrap_or_default().trim_matches(['[', ']']).parse() {
        check(literal)?;
    }
    let (path, query) = path.split_once('?').map_or((path, None), |(path, query)| (path, Some(query)));
    if !path.is_empty() {
        let is_dots = |part: &str| matches!(part.to_lowercase().replace("%2e", ".").as_str(), "." | "..");
        if path.contains(char::is_control) || path.split(['/', '\\']).any(is_dots) {
            return Err("Its path would leave the destination’s".into());
        }
        url.set_path(&format!("{}/{}", url.path().trim_end_matches('/'), path.trim_start_matches('/')));
    }
    let query = query.into_iter().chain(url.query()).collect::<Vec<_>>().join("&");
    url.set_query(Some(query.as_str()).filter(|query| !query.is_empty()));
    Ok(url)
}

fn check(address: IpAddr) -> Result<(), String> {
    let is_barred = match address.to_canonical() {
        IpAddr::V4(four) => four.is_link_local() || METADATA.contains(&four.into()),
        // As a NAT64 gateway would translate it.
        IpAddr::V6(six) if six.segments().starts_with(&[0x64, 0xff9b]) => {
            check(Ipv4Addr::from_bits(six.to_bits() as u32).into()).is_err()
        }
        IpAddr::V6(six) => six.is_unicast_link_local() || METADATA.contains(&six.into()),
    };
    if is_barred { Err(format!("{address} is a link-local or metadata address, which is refused")) } else { Ok(()) }
}

#[cfg(test)]
mod tests {
    use super::address;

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
            assert!(address(&format!("http://{host}/"), "").unwrap_err().contains("is refused"), "{host}");
        }
        assert!(
            ["http://10.0.0.1", "https://[::1]:8/", "https://hooks.example.test"]
                .iter()
                .all(|url| address(url, "").is_ok())
        );
    }

    #[test]
    fn a_path_stays_under_its_destination_s() {
        let joined = |path| address("https://a.test/api/?key=k", path).map(String::from).ok();
        assert_eq!(joined("/hosts/a%2Fb?up=1").unwrap(), "https://a.test/api/hosts/a%2Fb?up=1&key=k");
        assert_eq!(joined("//b.test").unwrap(), "https://a.test/api/b.test?key=k");
        assert_eq!(["../x", "a/%2E./x", "..\\x", ".\t./x"].map(joined), [None, None, None, None]);
    }
}
