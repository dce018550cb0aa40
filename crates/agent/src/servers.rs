//! Which servers there are, and in what order to try them.

use std::collections::HashMap;
use std::fmt;
use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow};
use http::{Request, Response, Uri};
use rustls::ClientConfig;
use serde::{Deserialize, Serialize};
use thenward_model::core::server::{CA_SERVICE, SrvRecord, THENWARD_SERVICE, parse_domain, srv_certificate_name};
use tokio::net::TcpStream;
use tokio_rustls::client::TlsStream;

use crate::dns::{self, Answer};
use crate::puppet::PuppetConfig;

/// The least time between two lookups, because some resolvers give every record a TTL of 0.
const MIN_TTL: Duration = Duration::from_secs(10);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// The priority of a server that is given by its URL. It is worse than any that an SRV record can have.
const URL_PRIORITY: u32 = 1 << 16;

/// One value of `--server`, which leads to one server or to several.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Lead {
    /// One server's host and port.
    Origin(String, u16),
    /// A domain whose SRV records name the servers.
    Domain(String),
}

/// The servers that an agent may connect to.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Directory {
    sources: Vec<Lead>,
    dns_server: Option<SocketAddr>,
    /// The last good answer for each domain. An expired answer is still used while DNS gives nothing better.
    #[serde(skip)]
    dns_cache: Arc<Mutex<HashMap<String, Answer>>>,
}

/// One server's fleet listener. Two are equal if their hosts and ports are.
#[derive(Debug, Clone)]
pub struct Server {
    host: String,
    port: u16,
    /// The name that the server's certificate must have.
    tls_name: String,
    /// The addresses from DNS. If there are none, the system looks `host` up.
    addresses: Vec<IpAddr>,
    /// As in an SRV record, the lowest priority is tried first.
    pub priority: u32,
    weight: u16,
}

impl Lead {
    /// Parses `https://HOST:PORT` or `srv:DOMAIN`.
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        if let Some(domain) = text.trim().strip_prefix("srv:") {
            return parse_domain(domain.trim_start_matches("//")).map(Self::Domain);
        }
        let is_origin = |uri: &Uri| uri.scheme_str() == Some("https") && uri.host().is_some() && uri.path() == "/";
        let uri = text.trim().parse().ok().filter(is_origin).ok_or("write it as https://HOST:PORT or srv:DOMAIN")?;
        Ok(Self::Origin(crate::http::host(&uri).to_ascii_lowercase(), crate::http::port(&uri)))
    }
}

impl Directory {
    pub fn new(sources: Vec<Lead>, dns_server: Option<SocketAddr>) -> Self {
        Self { sources, dns_server, dns_cache: Arc::default() }
    }

    /// Returns the servers in the order to try them: by priority, and among equals at random by weight.
    pub async fn servers(&self) -> Vec<Server> {
        let mut servers = Vec::new();
        for source in &self.sources {
            match source {
                Lead::Origin(host, port) => servers.push(Server::at(host, *port)),
                Lead::Domain(domain) => {
                    let records = self.records(domain).await;
                    servers.extend(records.into_iter().map(|record| Server::from_record(record, domain)));
                }
            }
        }
        sort_by_priority_and_weight(servers, &mut fastrand::Rng::new())
    }

    /// Waits until DNS may give another answer. It never returns if all servers are given by their URLs.
    pub async fn wait_for_dns_expiry(&self) {
        if self.sources.iter().all(|source| matches!(source, Lead::Origin(..))) {
            return std::future::pending().await;
        }
        let expires_at = self.dns_cache().values().map(|answer| answer.valid_until).min();
        let time_left = expires_at.map_or(Duration::ZERO, |time| time.saturating_duration_since(Instant::now()));
        let jitter = 1.0 + fastrand::f32() / 5.0;
        tokio::time::sleep(time_left.max(MIN_TTL).mul_f32(jitter)).await;
    }

    /// Calls `attempt` with each server until it succeeds. If it fails with all, this returns the last error.
    pub async fn try_each<T, F: Future<Output = anyhow::Result<T>>>(
        &self,
        attempt: impl Fn(Server) -> F,
    ) -> anyhow::Result<T> {
        let mut result = Err(anyhow!("DNS has no SRV record for a server"));
        for server in self.servers().await {
            result = attempt(server).await;
            if result.is_ok() {
                break;
            }
        }
        result
    }

    /// Whether Puppet would ask one of these servers for its certificate.
    pub async fn includes_ca_of(&self, puppet: &PuppetConfig) -> bool {
        let mut puppet_cas = vec![puppet.ca()];
        if let Some(domain) = puppet.srv_domain()
            && let Ok(Answer { records, .. }) = dns::look_up(&format!("{CA_SERVICE}.{domain}"), self.dns_server).await
            && !records.is_empty()
        {
            puppet_cas = records.iter().map(|record| Server::at(&record.target, record.port)).collect();
        }
        self.servers().await.iter().any(|server| puppet_cas.contains(server))
    }

    /// Returns the domain's SRV records whose targets have an address, from the cache while that is valid.
    async fn records(&self, domain: &str) -> Vec<SrvRecord> {
        let cached = self.dns_cache().get(domain).cloned();
        if let Some(answer) = cached.as_ref().filter(|answer| answer.valid_until > Instant::now()) {
            return answer.records.clone();
        }
        let name = format!("{THENWARD_SERVICE}.{domain}");
        match dns::look_up(&name, self.dns_server).await {
            Ok(mut answer) if answer.records.iter().any(|record| !record.addresses.is_empty()) => {
                answer.records.retain(|record| !record.addresses.is_empty());
                self.dns_cache().insert(domain.to_owned(), answer.clone());
                return answer.records;
            }
            Ok(_) => tracing::warn!("{name} has no SRV record whose target has an address"),
            Err(error) => tracing::warn!("Cannot look up {name}: {error:#}"),
        }
        cached.map(|answer| answer.records).unwrap_or_default()
    }

    fn dns_cache(&self) -> std::sync::MutexGuard<'_, HashMap<String, Answer>> {
        self.dns_cache.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Server {
    pub fn at(host: &str, port: u16) -> Self {
        let host = host.to_ascii_lowercase();
        Self { tls_name: host.clone(), host, port, addresses: Vec::new(), priority: URL_PRIORITY, weight: 1 }
    }

    fn from_record(record: SrvRecord, domain: &str) -> Self {
        Self {
            host: record.target,
            port: record.port,
            tls_name: srv_certificate_name(domain),
            addresses: record.addresses,
            priority: record.priority.into(),
            weight: record.weight,
        }
    }

    /// Returns the URL of `path` on this server. `path` starts with a slash.
    pub fn url(&self, scheme: &str, path: &str) -> String {
        format!("{scheme}://{}:{}{path}", bracketed(&self.tls_name), self.port)
    }

    pub async fn connect(&self, tls: &Arc<ClientConfig>) -> anyhow::Result<TlsStream<TcpStream>> {
        let addresses: Vec<_> = self.addresses.iter().map(|address| SocketAddr::new(*address, self.port)).collect();
        let stream = if addresses.is_empty() {
            TcpStream::connect((&*self.host, self.port)).await?
        } else {
            TcpStream::connect(&*addresses).await?
        };
        stream.set_nodelay(true)?;
        crate::http::start_tls(stream, &self.tls_name, tls).await
    }

    /// Sends a request whose URI is from [`Self::url`]. The response's body is cut at `limit`.
    pub async fn send(
        &self,
        request: Request<String>,
        tls: &Arc<ClientConfig>,
        limit: usize,
    ) -> anyhow::Result<Response<String>> {
        self.send_for_bytes(request, tls, limit).await.map(crate::http::into_text)
    }

    /// Like [`Self::send`], for a body that need not be text.
    pub async fn send_for_bytes(
        &self,
        request: Request<String>,
        tls: &Arc<ClientConfig>,
        limit: usize,
    ) -> anyhow::Result<Response<Vec<u8>>> {
        let connected = tokio::time::timeout(CONNECT_TIMEOUT, self.connect(tls)).await.context("No answer").flatten();
        let stream = connected.with_context(|| format!("Cannot reach {self}"))?;
        crate::http::exchange(stream, request, limit).await
    }
}

impl PartialEq for Server {
    fn eq(&self, other: &Self) -> bool {
        (&self.host, self.port) == (&other.host, other.port)
    }
}

impl fmt::Display for Server {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "https://{}:{}/", bracketed(&self.host), self.port)
    }
}

/// Puts an IPv6 address in the brackets that a URL needs.
fn bracketed(host: &str) -> String {
    if host.contains(':') { format!("[{host}]") } else { host.to_owned() }
}

/// Orders servers as RFC 2782 asks: by priority, and then with a chance of being first in proportion to weight.
///
/// Each server draws a key from an exponential distribution whose rate is its weight. A weight of 0 is rarely first.
fn sort_by_priority_and_weight(servers: Vec<Server>, random: &mut fastrand::Rng) -> Vec<Server> {
    let with_key = |server: Server| {
        let rate = f64::from(server.weight).max(0.001);
        let key = -(1.0 - random.f64()).ln() / rate;
        (key, server)
    };
    let mut keyed: Vec<_> = servers.into_iter().map(with_key).collect();
    keyed.sort_by(|(key, one), (other_key, other)| one.priority.cmp(&other.priority).then(key.total_cmp(other_key)));
    keyed.into_iter().map(|(_, server)| server).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn priority_comes_first_and_weight_shares_out_the_rest() {
        let server = |(port, priority, weight)| Server { priority, weight, ..Server::at("a", port) };
        let servers = [(0, 1, 30), (1, 1, 10), (2, 1, 0), (3, 2, 900)].map(server);
        let mut random = fastrand::Rng::with_seed(1);
        let mut firsts = [0; 4];
        for _ in 0..4000 {
            let order = sort_by_priority_and_weight(servers.to_vec(), &mut random);
            assert_eq!(order[3].port, 3);
            firsts[usize::from(order[0].port)] += 1;
        }
        assert!((2900..3100).contains(&firsts[0]) && (900..1100).contains(&firsts[1]) && firsts[2] < 5, "{firsts:?}");
    }

    #[test]
    fn a_server_is_given_by_an_origin_or_a_domain() {
        assert_eq!(Lead::parse("srv:Example.COM."), Ok(Lead::Domain("example.com".into())));
        assert_eq!(Lead::parse(" https://[::1]:8151"), Ok(Lead::Origin("::1".into(), 8151)));
        assert_eq!(Server::at("::1", 8151).url("wss", "/a"), "wss://[::1]:8151/a");
        for wrong in ["srv:", "srv:a..b", "srv:a/b", "http://a:1", "https://a:1/path", "a.example.com"] {
            assert!(Lead::parse(wrong).is_err(), "{wrong}");
        }
    }
}
