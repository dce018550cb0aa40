//! The command line's way to a running server: its REST API.

use std::time::Duration;

use anyhow::{anyhow, bail};
use reqwest::{Method, RequestBuilder, Response};
use thenward_model::workflow::Problem;

#[derive(clap::Args)]
pub struct Client {
    /// The operator listener
    #[arg(long, value_name = "URL", env = "THENWARD_SERVER", default_value = "http://127.0.0.1:8150")]
    pub server: String,
    /// From `thenward token create`. The variable keeps it off the command line
    #[arg(long, env = "THENWARD_TOKEN", hide_env_values = true)]
    token: String,
}

/// A problem document.
#[derive(Debug, serde::Deserialize)]
pub struct Refusal {
    pub status: u16,
    detail: String,
    #[serde(default)]
    pub problems: Vec<Problem>,
}

impl Client {
    pub fn url(&self, path: &str) -> String {
        format!("{}/{path}", self.server.trim_end_matches('/'))
    }

    /// A refusal by the server comes as an error that is a [`Refusal`].
    pub async fn send(
        &self,
        method: Method,
        path: &str,
        prepare: impl FnOnce(RequestBuilder) -> RequestBuilder,
    ) -> anyhow::Result<Response> {
        let http = reqwest::Client::builder()
            .timeout(Duration::from_secs(60))
            .redirect(reqwest::redirect::Policy::none())
            .build()?;
        let request = prepare(http.request(method, self.url(&format!("api/v1/{path}"))).bearer_auth(self.token.trim()));
        let response = request
            .send()
            .await
            .map_err(|error| anyhow!("Cannot reach {}: {}", self.server, anyhow!(error).root_cause()))?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        match response.json::<Refusal>().await {
            Ok(refusal) => Err(refusal.into()),
            Err(_) => bail!("{} answered {status}, and not as Thenward does", self.server),
        }
    }
}

impl std::fmt::Display for Refusal {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{}", self.detail)?;
        self.problems.iter().try_for_each(|problem| write!(formatter, "\n  line {}: {problem}", problem.line))
    }
}

impl std::error::Error for Refusal {}
