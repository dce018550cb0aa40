//! Makes the editor's requests to the server.

use gloo_net::http::Request;
use serde::Deserialize;
use thenward_model::executions::workflow::Problem;
use thenward_ui::editor::Call;

const SIGNED_OUT: u16 = 401;
const UNAVAILABLE: u16 = 503;

pub type Result<T> = std::result::Result<T, Failure>;

/// Why a request was not answered as it asked.
#[derive(Clone, PartialEq, Deserialize)]
pub struct Failure {
    status: u16,
    /// A request that is refused before it reaches its call gets the API's problem document, which has a `detail`.
    #[serde(alias = "detail")]
    pub message: String,
    #[serde(default)]
    pub problems: Vec<Problem>,
}

impl Failure {
    fn unreachable() -> Self {
        Self { status: UNAVAILABLE, message: "The server cannot be reached".into(), problems: Vec::new() }
    }

    pub fn is_signed_out(&self) -> bool {
        self.status == SIGNED_OUT
    }

    /// Whether the same request can succeed later, once the server is back or the user has signed in.
    pub fn is_temporary(&self) -> bool {
        matches!(self.status, SIGNED_OUT | UNAVAILABLE)
    }
}

pub async fn call<C: Call>(request: &C) -> Result<C::Answer> {
    let body = serde_json::to_string(request).unwrap_or_default();
    let answer = post(C::NAME, body).await?;
    serde_json::from_str(&answer).map_err(|_| Failure {
        status: 500,
        message: "The server’s response cannot be read. Reload the page: your changes are kept".into(),
        problems: Vec::new(),
    })
}

async fn post(name: &str, body: String) -> Result<String> {
    let request = Request::post(&format!("/actions/{name}")).header("content-type", "application/json").body(body);
    let response = request.map_err(|_| Failure::unreachable())?.send().await.map_err(|_| Failure::unreachable())?;
    let text = response.text().await.map_err(|_| Failure::unreachable())?;
    if response.ok() { Ok(text) } else { Err(serde_json::from_str(&text).unwrap_or_else(|_| Failure::unreachable())) }
}
