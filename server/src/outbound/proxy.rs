//! The proxy through which OIDC providers and destinations are reached.

use anyhow::{Context, ensure};
use reqwest::{ClientBuilder, NoProxy, Proxy, Url};
use serde::Deserialize;

/// The config file's `[outbound]`.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Outbound {
    /// The proxy's URL, which may hold a name and a password.
    pub proxy: Option<String>,
    /// The domains, addresses and ranges that are reached directly.
    pub no_proxy: Vec<String>,
}

impl Outbound {
    /// Makes a client use this proxy, if there is one, and never one from the environment.
    pub fn apply(&self, builder: ClientBuilder) -> anyhow::Result<ClientBuilder> {
        let builder = builder.no_proxy();
        let Some(url) = &self.proxy else {
            ensure!(self.no_proxy.is_empty(), "Under [outbound], no_proxy needs a proxy");
            return Ok(builder);
        };
        // The error does not quote the URL, since that may hold a password.
        let url = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https") && url.path() == "/");
        let proxy = url.and_then(|url| Proxy::all(url).ok());
        let proxy = proxy.context("Under [outbound], write proxy as http://HOST:PORT or https://HOST:PORT")?;
        Ok(builder.proxy(proxy.no_proxy(NoProxy::from_string(&self.no_proxy.join(",")))))
    }
}
