//! The script and the agent that a new machine fetches. Anyone may fetch them, since neither holds a secret.

use std::path::{Path, PathBuf};

use axum::Router;
use axum::body::Body;
use axum::extract::State;
use axum::routing::get;
use thenward_services::Error;
use tokio_util::io::ReaderStream;

use super::{FleetRouter, FleetState, TextError};

const CHUNK_BYTES: usize = 64 << 10;

/// `agent` is the binary to hand out, if the config file names one.
pub fn router(agent: Option<PathBuf>) -> FleetRouter {
    // Failing all else, this program is handed out, since it is an agent when it runs under the agent's name.
    let path = agent.or_else(agent_beside_this_program).unwrap_or_else(|| "/proc/self/exe".into());
    Router::new().route("/script", get(download_script)).route("/agent", get(async move || download_agent(&path).await))
}

fn agent_beside_this_program() -> Option<PathBuf> {
    let path = std::env::current_exe().ok()?.with_file_name(thenward_agent::PROGRAM);
    path.is_file().then_some(path)
}

async fn download_script(State(fleet): FleetState) -> Result<String, TextError> {
    Ok(fleet.services.clients.bootstrap_script()?)
}

async fn download_agent(path: &Path) -> Result<Body, TextError> {
    let file = tokio::fs::File::open(path)
        .await
        .map_err(|error| Error::NotFound(format!("The agent cannot be read on the server: {error}")))?;
    Ok(Body::from_stream(ReaderStream::with_capacity(file, CHUNK_BYTES)))
}
