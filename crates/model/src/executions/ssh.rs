//! Hosts that are reached by SSH, in place of an agent.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::fleet::node::Presence;

/// What such a node has for its agent's version.
pub const AGENT_VERSION: &str = "ssh";
pub const DEFAULT_LOGIN: &str = "default";

/// `HOST`, `HOST:PORT` or `[V6]:PORT`.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Address {
    pub host: String,
    pub port: u16,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default, deny_unknown_fields)]
pub struct HostRequest {
    /// Its name, by default.
    #[cfg_attr(feature = "openapi", schema(value_type = Option<String>))]
    pub address: Option<Address>,
    /// An `[ssh.NAME]` of the config file. `default` by default.
    pub login: Option<String>,
    /// Becomes its pin.
    pub role: Option<String>,
    /// A fingerprint, as `SHA256:…`, in place of the one that is pinned.
    pub host_key: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Host {
    pub name: String,
    #[cfg_attr(feature = "openapi", schema(value_type = String))]
    pub address: Address,
    pub login: String,
    pub role: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct HostStatus {
    #[serde(flatten)]
    pub host: Host,
    pub presence: Presence,
    pub host_key: Option<String>,
    /// Why the last connection failed.
    pub error: Option<String>,
}

impl std::str::FromStr for Address {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim().to_ascii_lowercase();
        let split = text.rsplit_once(':').filter(|(host, _)| !host.contains(':') || host.ends_with(']'));
        let (host, port) = split.unwrap_or((&text, "22"));
        let host = host.trim_matches(['[', ']']);
        let is_host =
            (1..=253).contains(&host.len()) && host.chars().all(|c| c.is_ascii_alphanumeric() || ".-_:".contains(c));
        let port = port.parse().ok().filter(|port| is_host && *port > 0);
        let wrong = || format!("“{}” is not HOST or HOST:PORT", crate::core::text::shorten(&text, 80));
        port.map(|port| Self { host: host.to_owned(), port }).ok_or_else(wrong)
    }
}

impl TryFrom<String> for Address {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Address> for String {
    fn from(address: Address) -> Self {
        address.to_string()
    }
}

impl fmt::Display for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port } = self;
        if host.contains(':') { write!(formatter, "[{host}]:{port}") } else { write!(formatter, "{host}:{port}") }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_spelling_of_an_address_is_one_address() {
        let read = |text: &str| text.parse::<super::Address>().map(|address| address.to_string()).ok();
        assert_eq!([" DB1 ", "db1:22"].map(read), [Some("db1:22".into()), Some("db1:22".into())]);
        assert_eq!(["::1", "[::1]:22"].map(read), [Some("[::1]:22".into()), Some("[::1]:22".into())]);
        assert_eq!(["", "a b", "db1:0", "root@db1"].map(read), [None, None, None, None]);
    }
}
