//! A client for the PuppetDB that this server imports from.

use std::time::Duration;

use anyhow::anyhow;
use reqwest::Url;
use serde_json::{Value, json};
use thenward_model::core::text::shorten;
use thenward_services::Upstream;

use crate::config;
use crate::outbound::http::{self, TlsFiles};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(120);
const MAX_ANSWER_BYTES: usize = 512 << 20;

pub struct UpstreamPuppetDb {
    client: reqwest::Client,
    url: Url,
}

impl UpstreamPuppetDb {
    pub fn new(config: &config::PuppetDb) -> anyhow::Result<Self> {
        let url = Url::parse(&config.url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.ok_or_else(|| anyhow!("Under [puppetdb], write url as https://HOST:8081"))?;
        let files = TlsFiles {
            ca: config.ca_file.as_deref(),
            certificate: config.cert_file.as_deref(),
            key: config.key_file.as_deref(),
        };
        Ok(Self { client: http::client(files, REQUEST_TIMEOUT)?, url })
    }
}

#[async_trait::async_trait]
impl Upstream for UpstreamPuppetDb {
    fn url(&self) -> String {
        self.url.origin().ascii_serialization()
    }

    async fn query(&self, ast: Value) -> Result<Vec<Value>, String> {
        let base = self.url.as_str().trim_end_matches('/').trim_end_matches("/pdb/query/v4");
        let request = self.client.post(format!("{base}/pdb/query/v4")).json(&json!({ "query": ast }));
        let (status, body) = http::fetch_text(&self.url(), request, MAX_ANSWER_BYTES).await?;
        let is_of_catalogs = ast[1] == "catalogs" || ast[1] == "resources";
        let body = if is_of_catalogs { thenward_wire::mask::catalog(&body) } else { thenward_wire::mask::json(&body) };
        if !status.is_success() {
            return Err(format!("{} answered {status}: {}", self.url(), shorten(body.trim(), 200)));
        }
        serde_json::from_str(&body).map_err(|_| format!("{} did not answer with a list in JSON", self.url()))
    }
}
