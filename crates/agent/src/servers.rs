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
use thenward_model::core::server::{CA_SERVICE, OWN_SERVICE, SrvRecord, read_domain, shared_name};
use tokio::net::TcpStream;
use tokio_rustls::client::TlsStream;

use crate::dns::{self, Answer};
use crate::puppet::Paths;

/// Some resolvers give every record a TTL of 0.
const SHORTEST_TTL: Duration = Duration::from_secs(10);
const TIME_TO_CONNECT: Duration = Duration::from_secs(10);
/// After every priority that a record can have.
const LISTED: u32 = 1 << 16;

/// One value of `--server`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Lead {
    Origin(String, u16),
    Domain(String),
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Directory {
    leads: Vec<Lead>,
    dns_server: Option<SocketAddr>,
    /// By domain. One that has run out is still used while DNS gives nothing better.
    #[serde(skip)]
    answers: Arc<Mutex<HashMap<String, Answer>>>,
}

#[derive(Debug, Clone)]
pub struct Server {
    host: String,
    port: u16,
    /// What its certificate must have.
    name: String,
    /// With none, the system looks `host` up.
    addresses: Vec<IpAddr>,
    /// The lowest is the best.
    pub priority: u32,
    weight: u16,
}

impl Lead {
    pub fn read(text: &str) -> Result<Self, &'static str> {
        if let Some(domain) = text.trim().strip_prefix("srv:") {
            return read_domain(domain.trim_start_matches("//")).map(Self::Domain);
        }
        let is_origin = |uri: &Uri| uri.scheme_str() == Some("https") && uri.host().is_some() && uri.path() == "/";
        let uri = text.trim().parse().ok().filter(is_origin).ok_or("write it as https://HOST:PORT or srv:DOMAIN")?;
        Ok(Self::Origin(crate::http::host(&uri).to_ascii_lowercase(), crate::http::port(&uri)))
    }
}

impl Directory {
    pub fn new(leads: Vec<Lead>, dns_server: Option<SocketAddr>) -> Self {
        Self { leads, dns_server, answers: Arc::default() }
    }

    /// The best first, and at random by weight among equals.
    pub async fn servers(&self) -> Vec<Server> {
        let mut servers = Vec::new();
        for lead in &self.leads {
            match lead {
                Lead::Origin(host, port) => servers.push(Server::at(host, *port)),
                Lead::Domain(domain) => servers.extend(self.records(domain).await.into_iter().map(|record| Server {
                    host: record.target,
                    port: record.port,
                    name: shared_name(domain),
                    addresses: record.addresses,
                    priority: record.priority.into(),
                    weight: record.weight,
                })),
            }
        }
        arrange(servers, &mut fastrand::Rng::new())
    }

    /// Until DNS may say something else. Never, with only a list.
    pub async fn outdated(&self) {
        if self.leads.iter().all(|lead| matches!(lead, Lead::Origin(..))) {
            return std::future::pending().await;
        }
        let until = self.answers().values().map(|answer| answer.valid_until).min();
        let left = until.map_or(Duration::ZERO, |until| until.saturating_duration_since(Instant::now()));
        tokio::time::sleep(left.max(SHORTEST_TTL).mul_f32(1.0 + fastrand::f32() / 5.0)).await;
    }

    /// The first answer. Where every server fails, it gives the last one's error.
    pub async fn first<T, F: Future<Output = anyhow::Result<T>>>(
        &self,
        ask: impl Fn(Server) -> F,
    ) -> anyhow::Result<T> {
        let mut answer = Err(anyhow!("DNS names no server"));
        for server in self.servers().await {
            answer = ask(server).await;
            if answer.is_ok() {
                break;
            }
        }
        answer
    }

    /// Whether Puppet would ask one of these servers for its certificate.
    pub async fn has_ca_of(&self, puppet: &Paths) -> bool {
        let mut theirs = vec![puppet.ca()];
        if let Some(domain) = puppet.srv_domain()
            && let Ok(Answer { records, .. }) = dns::look_up(&format!("{CA_SERVICE}.{domain}"), self.dns_server).await
            && !records.is_empty()
        {
            theirs = records.iter().map(|record| Server::at(&record.target, record.port)).collect();
        }
        self.servers().await.iter().any(|ours| theirs.contains(ours))
    }

    async fn records(&self, domain: &str) -> Vec<SrvRecord> {
        let known = self.answers().get(domain).cloned();
        if let Some(answer) = known.as_ref().filter(|answer| answer.valid_until > Instant::now()) {
            return answer.records.clone();
        }
        let name = format!("{OWN_SERVICE}.{domain}");
        match dns::look_up(&name, self.dns_server).await {
            Ok(mut answer) if answer.records.iter().any(|record| !record.addresses.is_empty()) => {
                answer.records.retain(|record| !record.addresses.is_empty());
                self.answers().insert(domain.to_owned(), answer.clone());
                return answer.records;
            }
            Ok(_) => tracing::warn!("{name} has no SRV record whose target has an address"),
            Err(error) => tracing::warn!("Cannot look up {name}: {error:#}"),
        }
        known.map(|answer| answer.records).unwrap_or_default()
    }

    fn answers(&self) -> std::sync::MutexGuard<'_, HashMap<String, Answer>> {
        self.answers.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Server {
    pub fn at(host: &str, port: u16) -> Self {
        let host = host.to_ascii_lowercase();
        Self { name: host.clone(), host, port, addresses: Vec::new(), priority: LISTED, weight: 1 }
    }

    /// `path` starts with a slash.
    pub fn url(&self, scheme: &str, path: &str) -> String {
        format!("{scheme}://{}:{}{path}", bracketed(&self.name), self.port)
    }

    pub async fn connect(&self, tls: &Arc<ClientConfig>) -> anyhow::Result<TlsStream<TcpStream>> {
        let known: Vec<_> = self.addresses.iter().map(|address| SocketAddr::new(*address, self.port)).collect();
        let stream = match known.is_empty() {
            true => TcpStream::connect((&*self.host, self.port)).await?,
            false => TcpStream::connect(&*known).await?,
        };
        stream.set_nodelay(true)?;
        crate::http::secure(stream, &self.name, tls).await
    }

    /// Sends a request whose URI is from [`Self::url`]. The answer's body is cut at `limit`.
    pub async fn send(
        &self,
        request: Request<String>,
        tls: &Arc<ClientConfig>,
        limit: usize,
    ) -> anyhow::Result<Response<String>> {
        let stream = tokio::time::timeout(TIME_TO_CONNECT, self.connect(tls)).await.context("No answer").flatten();
        crate::http::exchange(stream.with_context(|| format!("Cannot reach {self}"))?, request, limit).await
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

fn bracketed(host: &str) -> String {
    if host.contains(':') { format!("[{host}]") } else { host.to_owned() }
}

/// A race in which each runs at the speed of its weight, which gives the chances of RFC 2782. A weight of 0 rarely wins.
fn arrange(servers: Vec<Server>, random: &mut fastrand::Rng) -> Vec<Server> {
    let timed = |server: Server| (-(1.0 - random.f64()).ln() / f64::from(server.weight).max(0.001), server);
    let mut race: Vec<_> = servers.into_iter().map(timed).collect();
    race.sort_by(|(time, one), (other_time, other)| one.priority.cmp(&other.priority).then(time.total_cmp(other_time)));
    race.into_iter().map(|(_, server)| server).collect()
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
            let order = arrange(servers.to_vec(), &mut random);
            assert_eq!(order[3].port, 3);
            firsts[usize::from(order[0].port)] += 1;
        }
        assert!((2900..3100).contains(&firsts[0]) && (900..1100).contains(&firsts[1]) && firsts[2] < 5, "{firsts:?}");
    }

    #[test]
    fn a_lead_is_an_origin_or_a_domain() {
        assert_eq!(Lead::read("srv:Example.COM."), Ok(Lead::Domain("example.com".into())));
        assert_eq!(Lead::read(" https://[::1]:8151"), Ok(Lead::Origin("::1".into(), 8151)));
        assert_eq!(Server::at("::1", 8151).url("wss", "/a"), "wss://[::1]:8151/a");
        for wrong in ["srv:", "srv:a..b", "srv:a/b", "http://a:1", "https://a:1/path", "a.example.com"] {
            assert!(Lead::read(wrong).is_err(), "{wrong}");
        }
    }
}
