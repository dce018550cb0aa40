//! A client for the API of a Puppet CA that the site keeps.

use std::time::Duration;

use anyhow::anyhow;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::header::ACCEPT;
use reqwest::{Method, RequestBuilder, StatusCode, Url};
use serde::de::DeserializeOwned;
use serde_json::json;
use thenward_model::ca::certificate::CertificateState;
use thenward_model::core::text::shorten;
use thenward_services::SiteCaApi;
use thenward_wire::puppet_ca::Status;

use crate::config::SiteCa;
use crate::outbound::http::{self, TlsFiles};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(120);
const MAX_ANSWER_BYTES: usize = 128 << 20;
const ESCAPED_IN_NAMES: &AsciiSet = &NON_ALPHANUMERIC.remove(b'.').remove(b'-').remove(b'_');

pub struct PuppetCa {
    client: reqwest::Client,
    origin: String,
}

impl PuppetCa {
    /// Makes a client, if `[site_ca]` has a `url`.
    pub fn new(site: &SiteCa) -> anyhow::Result<Option<Self>> {
        let Some(url) = &site.url else { return Ok(None) };
        let url = Url::parse(url).ok().filter(|url| url.scheme() == "https");
        let url = url.ok_or_else(|| anyhow!("Under [site_ca], write url as https://HOST:8140"))?;
        let files = TlsFiles { ca: Some(&site.ca_file), certificate: Some(&site.cert_file), key: Some(&site.key_file) };
        let client = http::client(files, REQUEST_TIMEOUT)?;
        Ok(Some(Self { client, origin: url.origin().ascii_serialization() }))
    }

    fn build_request(&self, method: Method, route: &str, name: &str) -> RequestBuilder {
        let url = format!("{}/puppet-ca/v1/{route}/{}", self.origin, utf8_percent_encode(name, ESCAPED_IN_NAMES));
        let media_type = if route.contains("status") { "application/json" } else { "text/plain" };
        self.client.request(method, url).header(ACCEPT, media_type)
    }

    /// Gives the body of a successful answer, or `None` for a 404.
    async fn fetch_text(&self, request: RequestBuilder) -> Result<Option<String>, String> {
        match http::fetch_text(&self.origin, request, MAX_ANSWER_BYTES).await? {
            (status, body) if status.is_success() => Ok(Some(body)),
            (StatusCode::NOT_FOUND, _) => Ok(None),
            (StatusCode::FORBIDDEN, _) => Err(format!(
                "{} refuses this server's certificate. Give it pp_cli_auth, or allow it in that server's auth.conf",
                self.origin
            )),
            (status, body) => Err(format!("{} answered {status}: {}", self.origin, shorten(body.trim(), 300))),
        }
    }

    async fn fetch_json<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<Option<T>, String> {
        let parse = |body: String| {
            serde_json::from_str(&body)
                .map_err(|error| format!("{} gave JSON that is not a Puppet CA's: {error}", self.origin))
        };
        self.fetch_text(request).await?.map(parse).transpose()
    }

    fn not_found(&self) -> String {
        format!("{} answered 404 Not Found", self.origin)
    }
}

#[async_trait::async_trait]
impl SiteCaApi for PuppetCa {
    fn url(&self) -> String {
        self.origin.clone()
    }

    async fn list_statuses(&self, state: Option<CertificateState>) -> Result<Vec<Status>, String> {
        let request = self.build_request(Method::GET, "certificate_statuses", "any").query(&[("state", state)]);
        self.fetch_json(request).await?.ok_or_else(|| self.not_found())
    }

    async fn fetch_status(&self, name: &str) -> Result<Option<Status>, String> {
        self.fetch_json(self.build_request(Method::GET, "certificate_status", name)).await
    }

    async fn fetch_request(&self, name: &str) -> Result<Option<String>, String> {
        self.fetch_text(self.build_request(Method::GET, "certificate_request", name)).await
    }

    async fn revocation_lists(&self) -> Result<String, String> {
        let request = self.build_request(Method::GET, "certificate_revocation_list", "ca");
        self.fetch_text(request).await?.ok_or_else(|| self.not_found())
    }

    async fn decide(&self, name: &str, state: CertificateState) -> Result<(), String> {
        let request = match state {
            // The stock auth.conf lets nobody delete only a request. The route that it allows deletes the name's
            // certificate too, so it is used only if there is none.
            CertificateState::Rejected => match self.fetch_status(name).await? {
                Some(status) if status.state == CertificateState::Signed => {
                    return Err(format!("{name} has a certificate too, which would be deleted with the request"));
                }
                _ => self.build_request(Method::DELETE, "certificate_status", name),
            },
            state => {
                self.build_request(Method::PUT, "certificate_status", name).json(&json!({ "desired_state": state }))
            }
        };
        self.fetch_text(request).await?.ok_or_else(|| self.not_found())?;
        Ok(())
    }
}
