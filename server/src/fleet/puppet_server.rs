//! A client for the API of the Puppet Server that `[puppet_server]` names.

use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use anyhow::{anyhow, ensure};
use reqwest::{Client, StatusCode, Url};
use serde::Deserialize;
use thenward_model::core::text::shorten;
use thenward_services::{PuppetServer, TlsIdentity};

use crate::config;
use crate::outbound::http::{self, TlsFiles};

/// A person waits for the answer, and a page has only a little longer.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(8);
const MAX_ANSWER_BYTES: usize = 64 << 20;

pub struct PuppetServerClient {
    origin: String,
    config: config::PuppetServer,
    /// This server's own identity, which exists only once the services have been opened.
    own_identity: OnceLock<Weak<TlsIdentity>>,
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
        let server = Self { origin, config: config.clone(), own_identity: OnceLock::new() };
        if files > 0 {
            server.client()?;
        }
        Ok(Arc::new(server))
    }

    pub fn set_own_identity(&self, identity: &Arc<TlsIdentity>) {
        self.own_identity.get_or_init(|| Arc::downgrade(identity));
    }

    /// Builds a client for one request, so that a renewed certificate needs no restart.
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
        let origin = &self.origin;
        let client = self.client().map_err(|error| error.to_string())?;
        let request = client.get(format!("{origin}/puppet/v3/environment_classes"));
        match http::fetch_text(origin, request.query(&[("environment", environment)]), MAX_ANSWER_BYTES).await? {
            (StatusCode::OK, body) => {
                let answer: EnvironmentClasses = serde_json::from_str(&body)
                    .map_err(|error| format!("{origin} gave JSON that is not a Puppet Server's: {error}"))?;
                Ok(Some(answer.files.into_iter().flat_map(|file| file.classes).map(|class| class.name).collect()))
            }
            (StatusCode::NOT_FOUND, body) if body.contains("Could not find environment") => Ok(None),
            (StatusCode::FORBIDDEN, _) => Err(format!(
                "{origin} refuses this server's certificate. Allow it /puppet/v3/environment_classes in auth.conf"
            )),
            (status, body) => Err(format!("{origin} answered {status}: {}", shorten(body.trim(), 300))),
        }
    }
}
