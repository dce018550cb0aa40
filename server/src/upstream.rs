//! The PuppetDB that is being followed.

use std::time::Duration;

use anyhow::anyhow;
use reqwest::Url;
use serde_json::{Value, json};
use thenward_model::core::text::shorten;
use thenward_services::Upstream;

use crate::{config, outbound};

const MAX_ANSWER_BYTES: usize = 512 << 20;

pub struct PuppetDb {
    http: reqwest::Client,
    url: Url,
}

impl PuppetDb {
    pub fn new(config: &config::PuppetDb) -> anyhow::Result<Self> {
        let url = Url::parse(&config.url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.ok_or_else(|| anyhow!("Under [puppetdb], write url as https://HOST:8081"))?;
        let files = [&config.ca_file, &config.cert_file, &config.key_file].map(Option::as_deref);
        Ok(Self { http: outbound::client(files, Duration::from_secs(120))?, url })
    }
}

#[async_trait::async_trait]
impl Upstream for PuppetDb {
    fn url(&self) -> String {
        self.url.origin().ascii_serialization()
    }

    async fn query(&self, ast: Value) -> Result<Vec<Value>, String> {
        let base = self.url.as_str().trim_end_matches('/').trim_end_matches("/pdb/query/v4");
        let request = self.http.post(format!("{base}/pdb/query/v4")).json(&json!({ "query": ast }));
        let (status, body) = outbound::ask(&self.url(), request, MAX_ANSWER_BYTES).await?;
        match status {
            status if status.is_success() => {
                serde_json::from_str(&body).map_err(|_| format!("{} did not answer with a list in JSON", self.url()))
            }
            status => Err(format!("{} answered {status}: {}", self.url(), shorten(body.trim(), 200))),
        }
    }
}
