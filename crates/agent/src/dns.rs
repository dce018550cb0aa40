//! Looks up SRV records.

use std::net::{IpAddr, SocketAddr};
use std::time::{Duration, Instant};

use anyhow::Context;
use futures_util::future::join_all;
use hickory_resolver::TokioResolver;
use hickory_resolver::config::{LookupIpStrategy, NameServerConfig, ResolverConfig};
use hickory_resolver::net::runtime::TokioRuntimeProvider;
use hickory_resolver::proto::rr::RData;
use hickory_resolver::proto::rr::rdata::SRV;
use thenward_model::core::server::SrvRecord;

const QUERY_TIMEOUT: Duration = Duration::from_secs(2);
const MAX_RECORDS: usize = 100;

/// The SRV records of one name.
#[derive(Debug, Clone)]
pub struct Answer {
    pub records: Vec<SrvRecord>,
    /// When the shortest TTL among the records and their addresses runs out.
    pub valid_until: Instant,
}

/// Returns each SRV record with its target's addresses. With no `server`, it asks those in `/etc/resolv.conf`.
pub async fn look_up(name: &str, server: Option<SocketAddr>) -> anyhow::Result<Answer> {
    let resolver = resolver(server)?;
    let found = match resolver.srv_lookup(format!("{name}.")).await {
        Err(error) if error.is_no_records_found() => {
            return Ok(Answer { records: Vec::new(), valid_until: Instant::now() });
        }
        found => found?,
    };
    // A lone dot says that there is no such service.
    let services = found.answers().iter().filter_map(|record| match &record.data {
        RData::SRV(service) if !service.target.is_root() => Some(service),
        _ => None,
    });
    let resolved = join_all(services.take(MAX_RECORDS).map(|service| resolve_target(&resolver, service))).await;
    let valid_until = resolved.iter().map(|(_, until)| *until).fold(found.valid_until(), Instant::min);
    Ok(Answer { records: resolved.into_iter().map(|(record, _)| record).collect(), valid_until })
}

/// Whether the DNS server at `server` gives an address for `name`.
pub async fn has_address(name: &str, server: SocketAddr) -> bool {
    let Ok(resolver) = resolver(Some(server)) else { return false };
    resolver.lookup_ip(format!("{name}.")).await.is_ok()
}

/// Parses a DNS server's address, with or without a port.
pub fn read_server(text: &str) -> Result<SocketAddr, &'static str> {
    let with_default_port = || text.parse::<IpAddr>().map(|address| (address, 53).into());
    text.parse()
        .or_else(|_| with_default_port())
        .map_err(|_| "expected an address, such as 192.0.2.53 or 192.0.2.53:5353")
}

/// Looks up the addresses of a record's target. Returns the record with them, and when they expire.
async fn resolve_target(resolver: &TokioResolver, service: &SRV) -> (SrvRecord, Instant) {
    let found = resolver.lookup_ip(service.target.clone()).await.ok();
    let &SRV { priority, weight, port, .. } = service;
    let target = service.target.to_ascii().trim_end_matches('.').to_ascii_lowercase();
    let addresses = found.iter().flat_map(|found| found.iter()).collect();
    let valid_until = found.map_or_else(Instant::now, |found| found.valid_until());
    (SrvRecord { priority, weight, port, target, addresses }, valid_until)
}

/// Builds a resolver. Each lookup has a new one, so that a change to `/etc/resolv.conf` is noticed.
fn resolver(server: Option<SocketAddr>) -> anyhow::Result<TokioResolver> {
    let mut builder = match server {
        Some(address) => {
            let mut server = NameServerConfig::udp_and_tcp(address.ip());
            for connection in &mut server.connections {
                connection.port = address.port();
            }
            TokioResolver::builder_with_config(
                ResolverConfig::from_name_servers(vec![server]),
                TokioRuntimeProvider::default(),
            )
        }
        None => TokioResolver::builder_tokio().context("Cannot use /etc/resolv.conf")?,
    };
    let options = builder.options_mut();
    options.timeout = QUERY_TIMEOUT;
    options.attempts = 1;
    options.ip_strategy = LookupIpStrategy::Ipv4thenIpv6;
    Ok(builder.build()?)
}
