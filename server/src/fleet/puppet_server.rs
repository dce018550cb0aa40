//! A client for the API of the Puppet Server that `[puppet_server]` names.

use std::sync::{Arc, Mutex, OnceLock, PoisonError, Weak};
use std::time::{Duration, Instant};

use anyhow::{anyhow, ensure};
use reqwest::header::ACCEPT;
use reqwest::{Client, RequestBuilder, StatusCode, Url};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use thenward_model::core::text::shorten;
use thenward_services::{PuppetServer, TlsIdentity};

use crate::config;
use crate::outbound::http::{self, TlsFiles};

/// A person waits for the answer, and a page has only a little longer.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(8);
const CLIENT_LIFETIME: Duration = Duration::from_secs(30);
const MAX_ANSWER_BYTES: usize = 64 << 20;

pub struct PuppetServerClient {
    origin: String,
    config: config::PuppetServer,
    /// This server's own identity, which exists only once the services have been opened.
    own_identity: OnceLock<Weak<TlsIdentity>>,
    /// The last client, and when it was made.
    recent: Mutex<Option<(Client, Instant)>>,
}

#[derive(Deserialize)]
struct EnvironmentClasses {
    files: Vec<Manifest>,
}

#[derive(Deserialize)]
struct Manifest {
    /// A manifest that cannot be parsed has none.
    #[serde(default)]
    classes: Vec<Class>,
}

#[derive(Deserialize)]
struct Class {
    name: String,
}

impl PuppetServerClient {
    pub fn new(config: &config::PuppetServer) -> anyhow::Result<Arc<Self>> {
        let url = Url::parse(&config.url).ok().filter(|url| url.scheme() == "https");
        let url = url.ok_or_else(|| anyhow!("Under [puppet_server], write url as https://HOST:8140"))?;
        let files = [&config.ca_file, &config.cert_file, &config.key_file].into_iter().flatten().count();
        ensure!(matches!(files, 0 | 3), "Under [puppet_server], give all of ca_file, cert_file and key_file, or none");
        let origin = url.origin().ascii_serialization();
        let server = Self { origin, config: config.clone(), own_identity: OnceLock::new(), recent: Mutex::default() };
        if files > 0 {
            server.client()?;
        }
        Ok(Arc::new(server))
    }

    pub fn set_own_identity(&self, identity: &Arc<TlsIdentity>) {
        self.own_identity.get_or_init(|| Arc::downgrade(identity));
    }

    /// Sends the request that `build` makes of a client and the server's origin, and gives the answer.
    pub(crate) async fn send(
        &self,
        build: impl FnOnce(&Client, &str) -> RequestBuilder,
    ) -> Result<(StatusCode, String), String> {
        let client = self.recent_client().map_err(|error| error.to_string())?;
        let request = build(&client, &self.origin).header(ACCEPT, "application/json");
        http::fetch_text(&self.origin, request, MAX_ANSWER_BYTES).await
    }

    /// Parses the JSON of an answer from `path`, or else says why there is none.
    pub(crate) fn read<T: DeserializeOwned>(
        &self,
        path: &str,
        (status, body): (StatusCode, String),
    ) -> Result<T, String> {
        if status != StatusCode::OK {
            return Err(self.describe_refusal(path, status, &body));
        }
        serde_json::from_str(&body)
            .map_err(|error| format!("{} gave JSON that is not a Puppet Server's: {error}", self.origin))
    }

    pub(crate) fn describe_refusal(&self, path: &str, status: StatusCode, body: &str) -> String {
        let origin = &self.origin;
        match status {
            StatusCode::FORBIDDEN => format!(
                "{origin} refuses this server's certificate. Allow it to use {path} in auth.conf, and reload Puppet \
                 Server"
            ),
            _ => format!("{origin} answered {status}: {}", shorten(body.trim(), 300)),
        }
    }

    /// Gives a client that keeps its connections for a short while, so that a renewed certificate needs no restart.
    fn recent_client(&self) -> anyhow::Result<Client> {
        let mut recent = self.recent.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((client, _)) = recent.as_ref().filter(|(_, made_at)| made_at.elapsed() < CLIENT_LIFETIME) {
            return Ok(client.clone());
        }
        Ok(recent.insert((self.client()?, Instant::now())).0.clone())
    }

    fn client(&self) -> anyhow::Result<Client> {
        if let config::PuppetServer { ca_file: Some(ca), cert_file, key_file, .. } = &self.config {
            let files = TlsFiles { ca: Some(ca), certificate: cert_file.as_deref(), key: key_file.as_deref() };
            return http::client(files, REQUEST_TIMEOUT);
        }
        let identity = self.own_identity.get().and_then(Weak::upgrade).ok_or(anyhow!("The server is not running"))?;
        http::client_with_pem(identity.authority().chain(), &identity.client_pem()?, REQUEST_TIMEOUT)
    }
}

#[async_trait::async_trait]
impl PuppetServer for PuppetServerClient {
    async fn classes(&self, environment: &str) -> Result<Option<Vec<String>>, String> {
        let path = "/puppet/v3/environment_classes";
        let query = [("environment", environment)];
        let answer: EnvironmentClasses =
            match self.send(|client, origin| client.get(format!("{origin}{path}")).query(&query)).await? {
                (StatusCode::NOT_FOUND, body) if body.contains("Could not find environment") => return Ok(None),
                answer => self.read(path, answer)?,
            };
        Ok(Some(answer.files.into_iter().flat_map(|file| file.classes).map(|class| class.name).collect()))
    }
}
