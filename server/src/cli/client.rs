//! The client with which commands call a running server's REST API.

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
use tokio::sync::OnceCell;

use crate::outbound::http::{self, TlsFiles};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(60);

pub const EXIT_CODES: &str = "Exit codes:
  0  Success
  1  The request was refused, or what was run failed
  2  The command line is not valid
  3  The server cannot be reached, or is not ready: try again
  4  The token is not valid, or lacks the permission
  5  The named item does not exist";

#[derive(clap::Args)]
pub struct Client {
    /// The server's URL for pages and the API (the operator listener)
    #[arg(long, global = true, value_name = "URL", env = "THENWARD_SERVER", default_value = "http://127.0.0.1:8150")]
    pub server: String,
    /// An API token from `thenward token create`. Use the environment variable to keep it off the command line
    #[arg(long, global = true, env = "THENWARD_TOKEN", hide_env_values = true)]
    token: Option<String>,
    /// The CA that signed the server's certificate, if this machine does not trust it
    #[arg(long, global = true, value_name = "FILE", env = "THENWARD_CA_FILE")]
    ca_file: Option<PathBuf>,
    /// Made for the first request, and kept so that later ones use the same connection.
    #[arg(skip)]
    http: OnceCell<reqwest::Client>,
}

/// The server's problem document. If no server gave one, the client makes one with a fitting status.
#[derive(Debug, serde::Deserialize)]
pub struct ServerError {
    pub status: u16,
    detail: String,
    #[serde(default)]
    pub problems: Vec<Problem>,
}

impl Client {
    pub fn url(&self, path: &str) -> String {
        format!("{}/{path}", self.server.trim_end_matches('/'))
    }

    /// Sends a request to the API. If the server refuses it or cannot be reached, the error is a [`ServerError`].
    pub async fn send(
        &self,
        method: Method,
        path: &str,
        prepare: impl FnOnce(RequestBuilder) -> RequestBuilder,
    ) -> anyhow::Result<Response> {
        let Some(token) = &self.token else {
            return Err(ServerError::new(401, "Set THENWARD_TOKEN to a token from `thenward token create`").into());
        };
        let files = TlsFiles { ca: self.ca_file.as_deref(), ..TlsFiles::default() };
        let client = self.http.get_or_try_init(|| async { http::client(files, REQUEST_TIMEOUT) }).await?;
        let request = prepare(client.request(method, self.url(&format!("api/v1/{path}"))).bearer_auth(token.trim()));
        let response = request.send().await.map_err(|error| {
            ServerError::new(503, format!("Cannot reach {}: {}", self.server, http::root_cause(error)))
        })?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let error = response.json().await.unwrap_or_else(|_| {
            ServerError::new(
                502,
                format!("{} answered {status}, and does not look like a Thenward server", self.server),
            )
        });
        Err(error.into())
    }

    /// Sends a request, and parses its answer as JSON.
    pub async fn call<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        prepare: impl FnOnce(RequestBuilder) -> RequestBuilder,
    ) -> anyhow::Result<T> {
        let response = self.send(method, path, prepare).await?;
        let parsed = response.json().await;
        parsed.map_err(|error| anyhow!("The answer of {} cannot be read: {}", self.server, http::root_cause(error)))
    }

    pub async fn get_text(&self, path: &str) -> anyhow::Result<String> {
        let response = self.send(Method::GET, path, |request| request).await?;
        Ok(response.text().await?)
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &str) -> anyhow::Result<T> {
        self.call(Method::GET, path, |request| request).await
    }

    pub async fn post<T: DeserializeOwned>(&self, path: &str, body: &impl Serialize) -> anyhow::Result<T> {
        self.call(Method::POST, path, |request| request.json(body)).await
    }

    /// Fetches every page of a list.
    pub async fn get_all<T: DeserializeOwned>(&self, path: &str, filter: &impl Serialize) -> anyhow::Result<Vec<T>> {
        let mut items = Vec::new();
        let mut paging = Paging::first(MAX_LIMIT);
        loop {
            let page: List<T> = self.call(Method::GET, path, |request| request.query(filter).query(&paging)).await?;
            items.extend(page.items);
            paging.cursor = page.next;
            if paging.cursor.is_none() {
                return Ok(items);
            }
        }
    }
}

/// Escapes a name, so that it is one segment of a URL's path.
pub fn path_segment(name: &str) -> String {
    utf8_percent_encode(name, NON_ALPHANUMERIC).to_string()
}

/// Whether sending the same request again may help.
pub fn is_retryable(error: &anyhow::Error) -> bool {
    error.downcast_ref::<ServerError>().is_none_or(|error| error.status >= 500)
}

/// Chooses among the codes that [`EXIT_CODES`] describes.
pub fn exit_code(error: &anyhow::Error) -> ExitCode {
    match error.downcast_ref::<ServerError>().map(|error| error.status) {
        Some(429 | 502..=504) => 3.into(),
        Some(401 | 403) => 4.into(),
        Some(404) => 5.into(),
        _ => ExitCode::FAILURE,
    }
}

impl ServerError {
    fn new(status: u16, detail: impl Into<String>) -> Self {
        Self { status, detail: detail.into(), problems: Vec::new() }
    }
}

impl std::fmt::Display for ServerError {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{}", self.detail)?;
        for problem in &self.problems {
            write!(formatter, "\n  line {}: {problem}", problem.line)?;
        }
        Ok(())
    }
}

impl std::error::Error for ServerError {}
