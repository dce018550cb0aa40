//! Thenward's servers, the Puppet Servers that work with them, and the DNS records by which nodes find both.

use std::collections::BTreeMap;
use std::fmt;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use crate::ca::certificate::CertificateState;

/// The SRV name, without its domain, that Thenward's agents look up to find a server.
pub const THENWARD_SERVICE: &str = "_thenward._tcp";
/// The SRV name, without its domain, that Puppet agents look up to find a compiler.
pub const PUPPET_SERVICE: &str = "_x-puppet._tcp";
/// The SRV name, without its domain, that Puppet agents look up to find the CA.
pub const CA_SERVICE: &str = "_x-puppet-ca._tcp";

identifier!(
    /// The id of one server process, from when it joins until it stops or is marked as lost.
    ServerId(i64)
);

words! {
    /// The state of a Thenward server. A `draining` server is sending its agents to the others, and a `lost` server has
    /// stopped sending heartbeats.
    pub enum ServerState { Active, Draining, Lost, Stopped }
}

/// One of the Thenward servers that share the database.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Server {
    pub id: ServerId,
    pub state: ServerState,
    /// Whether this is the one server that polls other systems, runs triggers and connects to SSH hosts.
    pub is_on_duty: bool,
    /// The number of nodes that are connected to the server.
    pub agents: u64,
    pub started_at: DateTime<Utc>,
    /// When the server last sent a heartbeat.
    pub seen_at: DateTime<Utc>,
    #[serde(flatten)]
    pub profile: Profile,
}

/// The description that a server gives of itself.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Profile {
    /// The server's host name, and the port of its fleet listener.
    pub name: String,
    pub version: String,
    /// The names in the server's certificate. The first is the one that agents should use.
    pub names: Vec<String>,
    pub fleet_port: u16,
    /// A digest of the settings that all servers must share.
    pub settings: String,
}

/// A Puppet Server, which compiles nodes' catalogs.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Compiler {
    pub name: String,
    /// The number of nodes whose last catalog this server compiled.
    pub nodes: u64,
    /// The number of this server's nodes whose last run failed or used a cached catalog.
    pub failing: u64,
    /// For each environment, the code version of the newest catalog that this server compiled.
    pub code_versions: BTreeMap<String, String>,
    pub last_contact: Option<DateTime<Utc>>,
    /// The server's certificate. Null if it was signed by a CA that Thenward cannot read.
    pub certificate: Option<CompilerCertificate>,
}

/// A summary of a Puppet Server's certificate.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct CompilerCertificate {
    pub state: CertificateState,
    pub alt_names: Vec<String>,
    pub expires_at: Option<DateTime<Utc>>,
}

/// The DNS records and the settings with which nodes find the servers.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Discovery {
    /// The domain of the SRV records. If none is configured, nothing is looked up and the samples use `example.com`.
    pub srv_domain: Option<String>,
    /// The records to add to a zone file.
    pub records: String,
    /// The settings for each node's `puppet.conf`.
    pub puppet_conf: String,
    /// The settings for each Puppet Server's `puppetdb.conf`.
    pub puppetdb_conf: String,
    /// The options for each Thenward agent.
    pub agent_options: String,
    /// The results of comparing the current DNS records with the servers' certificates.
    pub findings: Vec<DnsFinding>,
}

/// One result of checking the DNS records.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct DnsFinding {
    pub severity: Severity,
    pub message: String,
    /// What to do about the finding.
    pub fix: Option<String>,
}

words! {
    /// How serious a finding is.
    pub enum Severity { Problem, Warning, Ok }
}

/// One SRV record from a DNS answer.
#[derive(Debug, Clone, PartialEq)]
pub struct SrvRecord {
    pub priority: u16,
    pub weight: u16,
    pub port: u16,
    /// The target's host name in lower case, without a trailing dot.
    pub target: String,
    /// The addresses that the target resolves to.
    pub addresses: Vec<std::net::IpAddr>,
}

impl ServerState {
    pub fn is_running(self) -> bool {
        matches!(self, Self::Active | Self::Draining)
    }
}

impl fmt::Display for SrvRecord {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} {} {} {}.", self.priority, self.weight, self.port, self.target)
    }
}

/// Returns the name that a server's certificate must have when the server was found by an SRV record of `domain`.
///
/// The record's target would prove nothing, because anyone can forge a DNS answer and every node has a certificate from
/// the same CA.
pub fn srv_certificate_name(domain: &str) -> String {
    format!("thenward.{domain}")
}

/// Checks a domain name, and returns it in lower case without a trailing dot.
pub fn parse_domain(text: &str) -> Result<String, &'static str> {
    let domain = text.trim().trim_end_matches('.').to_ascii_lowercase();
    let is_label = |label: &str| {
        (1..=63).contains(&label.len()) && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
    };
    if domain.len() <= 230 && domain.split('.').all(is_label) {
        Ok(domain)
    } else {
        Err("expected a domain, such as example.com")
    }
}
