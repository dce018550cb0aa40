//! Asks DNS for the site's SRV records, as the agent does.

use std::net::SocketAddr;

use anyhow::anyhow;
use thenward_model::core::server::{SrvRecord, parse_domain};
use thenward_model::core::text::without_os_codes;
use thenward_services::{DnsSettings, NameService};

use crate::config::Config;

struct Resolver {
    /// The DNS server to ask, in place of those in `/etc/resolv.conf`.
    server: Option<SocketAddr>,
}

/// Reads `[dns]`. There are no settings unless the config file names a domain.
pub fn settings(config: &Config) -> anyhow::Result<Option<DnsSettings>> {
    let Some(domain) = &config.dns.srv_domain else { return Ok(None) };
    let srv_domain = parse_domain(domain).map_err(|why| anyhow!("In srv_domain under [dns]: {why}"))?;
    let server = config.dns.server.as_deref().map(thenward_agent::dns::read_server).transpose();
    let server = server.map_err(|why| anyhow!("In server under [dns]: {why}"))?;
    Ok(Some(DnsSettings { srv_domain, service: Box::new(Resolver { server }), has_site_ca: config.site_ca.is_some() }))
}

#[async_trait::async_trait]
impl NameService for Resolver {
    async fn records(&self, name: &str) -> Result<Vec<SrvRecord>, String> {
        let answer = thenward_agent::dns::look_up(name, self.server)
            .await
            .map_err(|error| without_os_codes(&format!("{error:#}")))?;
        Ok(answer.records)
    }
}
