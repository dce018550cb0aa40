//! Calls Puppet Server's routes for tasks, with Puppet's own certificate.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use http::header::ACCEPT;
use http::{Request, StatusCode};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use rustls::ClientConfig;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use thenward_model::core::text::shorten;

use crate::puppet::PuppetConfig;
use crate::servers::Server;
use crate::tasks::metadata::Metadata;
use crate::tasks::split_name;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_JSON_BYTES: usize = 8 << 20;
/// The server gives a file's path as it is on disk, which may have spaces.
const ESCAPED_IN_PATH: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'_').remove(b'-');

pub struct Client {
    servers: Vec<Server>,
    tls: Arc<ClientConfig>,
    pub environment: String,
}

pub enum Failure {
    /// No server gave an answer, so what was cached may still be right.
    Unavailable(String),
    /// A server says that the task does not exist, is broken, or is not for this node.
    Refused(String),
}

/// What a Puppet Server says of one task.
#[derive(Serialize, Deserialize)]
pub struct Details {
    pub metadata: Metadata,
    /// Each implementation, by its file name, and each file that one needs, as `MODULE/MOUNT/PATH`.
    pub files: Vec<RemoteFile>,
    /// The environment that was asked about. The server's answer does not have it.
    #[serde(default)]
    pub environment: String,
}

#[derive(Serialize, Deserialize)]
pub struct RemoteFile {
    pub filename: String,
    pub sha256: String,
    pub size_bytes: u64,
    uri: FileUri,
}

#[derive(Serialize, Deserialize)]
struct FileUri {
    path: String,
    #[serde(default)]
    params: BTreeMap<String, Option<String>>,
}

#[derive(Deserialize)]
struct Listed {
    name: String,
}

impl Client {
    pub async fn new(puppet: &PuppetConfig, dns_server: Option<SocketAddr>) -> Result<Self, Failure> {
        let tls = puppet.identity().tls();
        let tls = tls.map_err(|error| Failure::Refused(format!("Puppet's certificate cannot be used: {error:#}")))?;
        Ok(Self { servers: puppet.servers(dns_server).await, tls, environment: puppet.present_environment() })
    }

    pub async fn task_names(&self) -> Result<Vec<String>, Failure> {
        let listed: Vec<Listed> = self.get_json("/puppet/v3/tasks").await?;
        Ok(listed.into_iter().map(|task| task.name).collect())
    }

    pub async fn details(&self, name: &str) -> Result<Details, Failure> {
        let (module, own_name) = split_name(name);
        let details = self.get_json(&format!("/puppet/v3/tasks/{module}/{own_name}")).await?;
        Ok(Details { environment: self.environment.clone(), ..details })
    }

    pub async fn content(&self, file: &RemoteFile) -> Result<Vec<u8>, Failure> {
        let query = file.uri.params.iter().filter_map(|(name, value)| Some((name.as_str(), value.as_deref()?)));
        let limit = (file.size_bytes as usize).max(crate::http::MAX_BODY_BYTES);
        self.get(&file.uri.path, &query.collect::<Vec<_>>(), "application/octet-stream", limit).await
    }

    async fn get_json<T: DeserializeOwned>(&self, path: &str) -> Result<T, Failure> {
        let body = self.get(path, &[("environment", &self.environment)], "application/json", MAX_JSON_BYTES).await?;
        let parsed = serde_json::from_slice(&body);
        parsed.map_err(|error| Failure::Refused(format!("The Puppet Server's answer cannot be read: {error}")))
    }

    /// Asks each server in turn, until one gives an answer that is not an outage.
    async fn get(&self, path: &str, query: &[(&str, &str)], accept: &str, limit: usize) -> Result<Vec<u8>, Failure> {
        let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(query).finish();
        let target = format!("/{}?{query}", utf8_percent_encode(path.trim_start_matches('/'), ESCAPED_IN_PATH));
        let mut outage = "Puppet's settings name no server".to_owned();
        for server in &self.servers {
            let asking = async {
                let request = Request::get(server.url("https", &target)).header(ACCEPT, accept).body(String::new())?;
                server.send_for_bytes(request, &self.tls, limit).await
            };
            let answer = tokio::time::timeout(REQUEST_TIMEOUT, asking).await;
            match answer.with_context(|| format!("{server} did not answer in time")).flatten() {
                Ok(response) if response.status().is_success() => return Ok(response.into_body()),
                Ok(response) if response.status() >= StatusCode::BAD_GATEWAY => {
                    outage = format!("{server} answered {}", response.status());
                }
                Ok(response) => {
                    let said = shorten(String::from_utf8_lossy(response.body()).trim(), 300);
                    let status = response.status();
                    return Err(Failure::Refused(format!(
                        "{server} answered {status} in {}: {said}",
                        self.environment
                    )));
                }
                Err(error) => outage = format!("{error:#}"),
            }
        }
        Err(Failure::Unavailable(outage))
    }
}

impl Failure {
    pub fn into_message(self) -> String {
        let (Self::Unavailable(message) | Self::Refused(message)) = self;
        message
    }
}
