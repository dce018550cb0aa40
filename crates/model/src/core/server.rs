//! Our servers, the Puppet Servers beside them, and the DNS records that lead to both.

use std::collections::BTreeMap;
use std::fmt;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use crate::ca::certificate::CertificateState;

/// What our agents look up, and what Puppet's do for a compiler and for the CA. Each is followed by a domain.
pub const OWN_SERVICE: &str = "_thenward._tcp";
pub const PUPPET_SERVICE: &str = "_x-puppet._tcp";
pub const CA_SERVICE: &str = "_x-puppet-ca._tcp";

identifier!(
    /// One server, from when it joins until it stops or is given up.
    ServerId(i64)
);

words! {
    pub enum ServerState { Active, Draining, Lost, Stopped }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Server {
    pub id: ServerId,
    pub state: ServerState,
    /// One server at a time polls other systems, follows triggers, and reaches the SSH hosts.
    pub is_on_duty: bool,
    /// The nodes that are connected to it.
    pub agents: u64,
    pub started_at: DateTime<Utc>,
    pub seen_at: DateTime<Utc>,
    #[serde(flatten)]
    pub profile: Profile,
}

/// What a server says of itself.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Profile {
    /// Its machine, and the port of its fleet listener.
    pub name: String,
    pub version: String,
    /// Those in its certificate. The one to tell agents comes first.
    pub names: Vec<String>,
    pub fleet_port: u16,
    /// A digest of the settings that all servers must share.
    pub settings: String,
}

/// A Puppet Server.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Compiler {
    pub name: String,
    /// Those whose last compile it made, and those of them whose run failed or used a cached catalog.
    pub nodes: u64,
    pub failing: u64,
    /// Of its newest catalog in each environment.
    pub code_versions: BTreeMap<String, String>,
    pub last_contact: Option<DateTime<Utc>>,
    /// Missing where a CA that we cannot see has signed it.
    pub certificate: Option<CompilerCertificate>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct CompilerCertificate {
    pub state: CertificateState,
    pub alt_names: Vec<String>,
    pub expires_at: Option<DateTime<Utc>>,
}

/// How nodes find the servers.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Discovery {
    /// Without one, nothing is looked up, and the lines are for `example.com`.
    pub srv_domain: Option<String>,
    /// Lines for a zone file.
    pub records: String,
    /// For each node, for each Puppet Server, and for each of our agents.
    pub puppet_conf: String,
    pub puppetdb_conf: String,
    pub agent_options: String,
    /// What DNS says now, beside what the certificates do.
    pub findings: Vec<DnsFinding>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct DnsFinding {
    pub severity: Severity,
    pub message: String,
    pub fix: Option<String>,
}

words! {
    pub enum Severity { Problem, Warning, Ok }
}

#[derive(Debug, Clone, PartialEq)]
pub struct SrvRecord {
    pub priority: u16,
    pub weight: u16,
    pub port: u16,
    /// In lower case, with no dot at its end.
    pub target: String,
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

/// Anyone can forge a DNS answer, and every node's certificate is from our CA. So a server that was found by SRV must
/// prove this name, and not its record's target.
pub fn shared_name(domain: &str) -> String {
    format!("thenward.{domain}")
}

/// In lower case, with no dot at its end.
pub fn read_domain(text: &str) -> Result<String, &'static str> {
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
