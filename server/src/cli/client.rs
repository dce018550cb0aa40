//! The command line's way to a running server: its REST API.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::anyhow;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::{Method, RequestBuilder, Response};
use serde::Serialize;
use serde::de::DeserializeOwned;
use thenward_model::core::list::{List, MAX_LIMIT, Paging};
use thenward_model::executions::workflow::Problem;

use crate::outbound;

pub const EXIT_CODES: &str = "Exit codes:
  0  Done
  1  Refused, or what was run has failed
  2  The command line is wrong
  3  The server cannot be reached, or is not ready: try again
  4  The token is not good for that
  5  There is no such thing";

#[derive(clap::Args)]
pub struct Client {
    /// The operator listener
    #[arg(long, global = true, value_name = "URL", env = "THENWARD_SERVER", default_value = "http://127.0.0.1:8150")]
    pub server: String,
    /// From `thenward token create`. The variable keeps it off the command line
    #[arg(long, global = true, env = "THENWARD_TOKEN", hide_env_values = true)]
    token: Option<String>,
    /// The CA that signed the server's certificate, if this machine does not trust it
    #[arg(long, global = true, value_name = "FILE", env = "THENWARD_CA_FILE")]
    ca_file: Option<PathBuf>,
}

/// A problem document, or one made up where no server gave any.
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

    /// A refusal comes as an error that is a [`Refusal`].
    pub async fn send(
        &self,
        method: Method,
        path: &str,
        prepare: impl FnOnce(RequestBuilder) -> RequestBuilder,
    ) -> anyhow::Result<Response> {
        let refusal = |status, detail| Refusal { status, detail, problems: Vec::new() };
        let token = self
            .token
            .as_deref()
            .ok_or_else(|| refusal(401, "Set THENWARD_TOKEN to a token from `thenward token create`".into()))?;
        let http = outbound::client([self.ca_file.as_deref(), None, None], Duration::from_secs(60))?;
        let request = prepare(http.request(method, self.url(&format!("api/v1/{path}"))).bearer_auth(token.trim()));
        let response = request
            .send()
            .await
            .map_err(|error| refusal(503, format!("Cannot reach {}: {}", self.server, outbound::cause(error))))?;
        match response.status() {
            status if status.is_success() => Ok(response),
            status => {
                let strange = |_| refusal(502, format!("{} answered {status}, and not as Thenward does", self.server));
                Err(response.json().await.unwrap_or_else(strange).into())
            }
        }
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &str) -> anyhow::Result<T> {
        self.read(self.send(Method::GET, path, |request| request).await?).await
    }

    pub async fn post<T: DeserializeOwned>(&self, path: &str, body: &impl Serialize) -> anyhow::Result<T> {
        self.read(self.send(Method::POST, path, |request| request.json(body)).await?).await
    }

    /// Every page of a list.
    pub async fn all<T: DeserializeOwned>(&self, path: &str, filter: &impl Serialize) -> anyhow::Result<Vec<T>> {
        let mut items = Vec::new();
        let mut paging = Paging::first(MAX_LIMIT);
        loop {
            let page: List<T> =
                self.read(self.send(Method::GET, path, |request| request.query(filter).query(&paging)).await?).await?;
            items.extend(page.items);
            paging.cursor = page.next;
            if paging.cursor.is_none() {
                return Ok(items);
            }
        }
    }

    pub async fn read<T: DeserializeOwned>(&self, response: Response) -> anyhow::Result<T> {
        response
            .json()
            .await
            .map_err(|error| anyhow!("The answer of {} cannot be read: {}", self.server, outbound::cause(error)))
    }
}

/// A name, as one part of a path.
pub fn part(name: &str) -> String {
    utf8_percent_encode(name, NON_ALPHANUMERIC).to_string()
}

/// Whether asking again may help.
pub fn is_passing(error: &anyhow::Error) -> bool {
    error.downcast_ref::<Refusal>().is_none_or(|refusal| refusal.status >= 500)
}

pub fn exit_code(error: &anyhow::Error) -> ExitCode {
    match error.downcast_ref::<Refusal>().map(|refusal| refusal.status) {
        Some(429 | 502..=504) => 3.into(),
        Some(401 | 403) => 4.into(),
        Some(404) => 5.into(),
        _ => ExitCode::FAILURE,
    }
}

impl std::fmt::Display for Refusal {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{}", self.detail)?;
        self.problems.iter().try_for_each(|problem| write!(formatter, "\n  line {}: {problem}", problem.line))
    }
}

impl std::error::Error for Refusal {}
