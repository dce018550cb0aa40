//! The requests that `thenward connect` sends to Thenward: first with its token, and then as the Puppet Server.

use std::time::Duration;

use anyhow::{anyhow, bail, ensure};
use reqwest::{Certificate, Client, RequestBuilder, Url};
use serde_json::Value;
use thenward_model::core::text::shorten;
use thenward_services::secret;

use super::puppet::PuppetServer;
use crate::ca::connections::{ConnectRequest, PATH};
use crate::config::read_text;
use crate::listeners::fleet::PUPPETDB_QUERY_PATH;
use crate::outbound::http::{self, TlsFiles};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_ANSWER_BYTES: usize = 1 << 20;
/// How often a wait asks again, and how many times.
const POLL_INTERVAL: Duration = Duration::from_millis(500);
const POLLS: u32 = 120;

pub struct WithToken {
    client: Client,
    url: Url,
    token: String,
}

/// A client with the Puppet Server's certificate, which trusts only what Puppet trusts.
pub struct AsCompiler {
    client: Client,
    origin: String,
    certname: String,
}

impl WithToken {
    /// Fetches Thenward's CA, and fails unless it has the digest. The token is sent to no server before that.
    pub async fn new(server: &Url, token: &str, ca_digest: &str, puppet: &PuppetServer) -> anyhow::Result<Self> {
        ensure!(server.scheme() == "https", "--server must start with https://, and usually has the port 8151");
        let chain = send(unverified_client()?.get(server.join("/puppet-ca/v1/certificate/ca")?)).await?;
        ensure!(
            secret::digest(chain.trim()) == ca_digest.trim(),
            "The CA at {server} does not have the digest given in --ca-digest"
        );
        // A server that has been connected already shows the certificate from Puppet's CA.
        let roots = Certificate::from_pem_bundle((chain + &read_text(&puppet.settings.localcacert)?).as_bytes())?;
        let builder = Client::builder().no_proxy().timeout(REQUEST_TIMEOUT).tls_built_in_root_certs(false);
        let client = roots.into_iter().fold(builder, reqwest::ClientBuilder::add_root_certificate).build()?;
        Ok(Self { client, url: server.join(PATH)?, token: token.trim().to_owned() })
    }

    pub async fn send(&self, request: &ConnectRequest) -> anyhow::Result<()> {
        send(self.client.post(self.url.clone()).bearer_auth(&self.token).json(request)).await.map(drop)
    }
}

impl AsCompiler {
    pub fn new(origin: &str, puppet: &PuppetServer) -> anyhow::Result<Self> {
        let settings = &puppet.settings;
        let files = TlsFiles {
            ca: Some(&settings.localcacert),
            certificate: Some(&settings.hostcert),
            key: Some(&settings.hostprivkey),
        };
        let client = http::client(files, REQUEST_TIMEOUT)?;
        Ok(Self { client, origin: origin.to_owned(), certname: settings.certname.clone() })
    }

    /// Whether Puppet accepts the certificate that Thenward shows. It fails if Thenward cannot be reached at all.
    pub async fn accepts_certificate(&self) -> anyhow::Result<bool> {
        let url = format!("{}/puppet-ca/v1/certificate/ca", self.origin);
        send(unverified_client()?.get(&url)).await?;
        Ok(send(self.client.get(url)).await.is_ok())
    }

    /// Waits while Thenward restarts, until it takes the Puppet Server for a compiler.
    pub async fn wait_until_trusted(&self) -> anyhow::Result<()> {
        wait_until(async || self.own_latest_report().await.map(drop)).await
    }

    /// The hash of the latest report that Thenward has of this machine, which is null if it has none.
    pub async fn own_latest_report(&self) -> anyhow::Result<Value> {
        let query = serde_json::json!({ "query": ["=", "certname", self.certname] });
        let nodes = send(self.client.post(format!("{}{PUPPETDB_QUERY_PATH}/nodes", self.origin)).json(&query)).await?;
        Ok(serde_json::from_str::<Value>(&nodes)?[0]["latest_report_hash"].clone())
    }

    pub async fn wait_for_report_after(&self, earlier: Value) -> anyhow::Result<()> {
        let check = async || {
            ensure!(self.own_latest_report().await? != earlier, "No report reached Thenward. See Puppet Server's log");
            Ok(())
        };
        wait_until(check).await
    }

    pub async fn disconnect(&self) -> anyhow::Result<()> {
        send(self.client.delete(format!("{}{PATH}", self.origin))).await.map(drop)
    }
}

/// A client that believes any certificate. It must be sent nothing secret, and its answers must be checked.
fn unverified_client() -> anyhow::Result<Client> {
    Ok(Client::builder().no_proxy().timeout(REQUEST_TIMEOUT).danger_accept_invalid_certs(true).build()?)
}

async fn send(request: RequestBuilder) -> anyhow::Result<String> {
    let (status, text) = http::fetch_text("Thenward", request, MAX_ANSWER_BYTES).await.map_err(|why| anyhow!(why))?;
    if !status.is_success() {
        bail!("Thenward answered {status}: {}", shorten(&text, 400));
    }
    Ok(text)
}

/// Repeats a check until it passes, and gives its last error if it never does.
async fn wait_until(check: impl AsyncFn() -> anyhow::Result<()>) -> anyhow::Result<()> {
    for _ in 1..POLLS {
        if check().await.is_ok() {
            return Ok(());
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    }
    check().await
}
