//! The settings of the operator listener.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::path::PathBuf;

use serde::Deserialize;
use thenward_model::core::rights::{Access, Rights};

use super::ConfigDuration;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Web {
    /// Where people reach the pages, if that is not the address that the server listens on.
    pub url: Option<Origin>,
    pub cert_file: Option<PathBuf>,
    pub key_file: Option<PathBuf>,
    /// The proxies whose `X-Forwarded-For` is believed.
    pub proxies: Vec<Network>,
    pub max_connections: Option<NonZeroU32>,
    /// How long a client may take to send its headers, to send its body, and to read an answer.
    #[serde(rename = "patience")]
    pub client_timeout: Option<ConfigDuration>,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Oidc {
    pub issuer: String,
    pub client_id: String,
    pub client_secret: Option<String>,
    pub client_secret_file: Option<PathBuf>,
    pub ca_file: Option<PathBuf>,
    /// What the sign-in button calls the provider.
    pub label: Option<String>,
    /// The scopes to ask for, beside `openid`.
    pub scopes: Option<Vec<String>>,
    /// More parameters for the URL at which a browser signs in, such as `prompt`.
    #[serde(default)]
    pub parameters: BTreeMap<String, String>,
    pub name_claim: Option<String>,
    pub groups_claim: Option<String>,
    /// A user gets the rights of the first of these groups that they are in.
    pub groups: Vec<Group>,
}

#[derive(Clone, Deserialize)]
#[serde(try_from = "GroupFields")]
pub struct Group {
    pub name: String,
    pub rights: Rights,
}

/// A group as it is written, before its rights have been checked.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct GroupFields {
    name: String,
    access: Access,
    nodes: Option<String>,
    workflows: Option<Vec<String>>,
    #[serde(default)]
    commands: bool,
}

/// A scheme, a host and perhaps a port, with no slash after them.
#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
pub struct Origin(pub String);

/// An address, or a range such as `10.0.0.0/8`.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "String")]
pub struct Network(pub ipnet::IpNet);

impl TryFrom<GroupFields> for Group {
    type Error = thenward_services::Error;

    fn try_from(GroupFields { name, access, nodes, workflows, commands }: GroupFields) -> Result<Self, Self::Error> {
        let rights = Rights { access, nodes, workflows, commands };
        thenward_services::check_rights(&rights)?;
        Ok(Self { name, rights })
    }
}

impl TryFrom<String> for Origin {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let url = reqwest::Url::parse(&text)
            .ok()
            .filter(|url| ["http", "https"].contains(&url.scheme()) && url.path() == "/");
        url.map(|url| Self(url.origin().ascii_serialization()))
            .ok_or("expected https://HOST or https://HOST:PORT, with no path")
    }
}

impl TryFrom<String> for Network {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let network = text.parse().ok().or_else(|| text.parse::<std::net::IpAddr>().ok().map(Into::into));
        network.map(Self).ok_or("expected an address, or a range such as 10.0.0.0/8")
    }
}
