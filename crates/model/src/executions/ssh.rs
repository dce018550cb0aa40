//! Hosts that are reached by SSH, in place of an agent.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::fleet::node::Presence;

/// The `agent_version` of a node that is reached by SSH.
pub const AGENT_VERSION: &str = "ssh";
/// The `[ssh.NAME]` section of the config file that a host uses unless it names another.
pub const DEFAULT_LOGIN: &str = "default";

/// The address of an SSH server, written as `HOST`, `HOST:PORT` or `[IPV6]:PORT`.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Address {
    pub host: String,
    pub port: u16,
}

/// The settings with which an SSH host is added or changed.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default, deny_unknown_fields)]
pub struct HostRequest {
    /// The address to connect to, as `HOST` or `HOST:PORT`. The default is the host's name.
    #[cfg_attr(feature = "openapi", schema(value_type = Option<String>))]
    pub address: Option<Address>,
    /// The name of an `[ssh.NAME]` section in the server's config file. The default is `default`.
    pub login: Option<String>,
    /// The role to pin the host's node to.
    pub role: Option<String>,
    /// The fingerprint of the host's key, as `SHA256:…`. It replaces the fingerprint that is pinned.
    pub host_key: Option<String>,
}

/// A host that is reached by SSH, in place of an agent.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Host {
    pub name: String,
    #[cfg_attr(feature = "openapi", schema(value_type = String))]
    pub address: Address,
    /// The name of the `[ssh.NAME]` section in the server's config file that is used to log in.
    pub login: String,
    pub role: Option<String>,
}

/// An SSH host, with the status of the connection to it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct HostStatus {
    #[serde(flatten)]
    pub host: Host,
    /// The version of the host's settings, which is its `ETag`.
    pub version: String,
    pub presence: Presence,
    /// The pinned fingerprint of the host's key.
    pub host_key: Option<String>,
    /// Why the last connection failed.
    pub error: Option<String>,
}

impl std::str::FromStr for Address {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim().to_ascii_lowercase();
        // The last colon of an IPv6 address starts a port only if the address is in brackets.
        let host_and_port = text.rsplit_once(':').filter(|(host, _)| !host.contains(':') || host.ends_with(']'));
        let (host, port) = host_and_port.unwrap_or((&text, "22"));
        let host = host.trim_matches(['[', ']']);
        let is_valid_host =
            (1..=253).contains(&host.len()) && host.chars().all(|c| c.is_ascii_alphanumeric() || ".-_:".contains(c));
        match port.parse() {
            Ok(port) if is_valid_host && port > 0 => Ok(Self { host: host.to_owned(), port }),
            _ => Err(format!("“{}” is not HOST or HOST:PORT", crate::core::text::shorten(&text, 80))),
        }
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
