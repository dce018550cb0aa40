//! The names and URLs by which people and nodes reach this server.

use std::net::SocketAddr;

use thenward_model::core::server::srv_certificate_name;

use crate::config::Config;

const LOOPBACK_NAMES: [&str; 3] = ["localhost", "127.0.0.1", "::1"];

pub struct Addresses {
    /// The address that the operator listener is bound to.
    pub operator: SocketAddr,
    /// The address that the fleet listener is bound to.
    pub fleet: SocketAddr,
    /// The names for the server's certificate. The first is the one that agents are told.
    pub names: Vec<String>,
    /// Where people reach the pages.
    pub url: String,
    /// Where nodes reach the fleet listener.
    pub fleet_url: String,
}

impl Addresses {
    pub fn new(config: &Config, operator: SocketAddr, fleet: SocketAddr, srv_domain: Option<&str>) -> Self {
        let names = server_names(config, fleet, srv_domain);
        let url = public_url(config, operator, &names[0]);
        let fleet_url = format!("https://{}:{}", names[0], fleet.port());
        Self { operator, fleet, names, url, fleet_url }
    }
}

/// This machine's host name, in lower case.
pub fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().to_ascii_lowercase()
}

/// The host's name with its domain, as `hostname --fqdn` finds it.
fn qualified_name(host: &str) -> Option<String> {
    /// The value of `AI_CANONNAME` on Linux.
    const CANONICAL_NAME: i32 = 2;
    let hints = dns_lookup::AddrInfoHints { flags: CANONICAL_NAME, ..Default::default() };
    let name = dns_lookup::getaddrinfo(Some(host), None, Some(hints)).ok()?.flatten().find_map(|it| it.canonname)?;
    Some(name.to_ascii_lowercase()).filter(|name| name.starts_with(&format!("{host}.")) && name.is_ascii())
}

fn server_names(config: &Config, fleet: SocketAddr, srv_domain: Option<&str>) -> Vec<String> {
    let configured = config.server.names.iter().map(|name| name.to_ascii_lowercase());
    let host = Some(host_name()).filter(|host| host.is_ascii() && !fleet.ip().is_loopback());
    let qualified = host.as_deref().and_then(qualified_name);
    let loopback = LOOPBACK_NAMES.map(String::from);
    let own_address = Some(fleet.ip()).filter(|ip| !ip.is_unspecified()).map(|ip| ip.to_string());
    let shared = srv_domain.map(srv_certificate_name);
    let mut names = Vec::new();
    for name in configured.chain(qualified).chain(host).chain(loopback).chain(own_address).chain(shared) {
        if !names.contains(&name) {
            names.push(name);
        }
    }
    names
}

fn public_url(config: &Config, address: SocketAddr, name: &str) -> String {
    if let Some(url) = &config.web.url {
        url.0.clone()
    } else if config.web.cert_file.is_some() {
        format!("https://{name}:{}", address.port())
    } else if address.ip().is_unspecified() {
        format!("http://{name}:{}", address.port())
    } else {
        format!("http://{address}")
    }
}
