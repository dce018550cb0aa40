//! The script and the agent that a new machine fetches. Anyone may fetch them, since neither holds a secret.

use std::path::{Path, PathBuf};

use axum::Router;
use axum::body::Body;
use axum::extract::{Query, State};
use axum::routing::get;
use thenward_services::Error;
use tokio_util::io::ReaderStream;

use super::{FleetRouter, FleetState, TextError};

const CHUNK_BYTES: usize = 64 << 10;

/// The architectures that Linux reports, and for which there may be an agent.
const ARCHITECTURES: [&str; 2] = ["x86_64", "aarch64"];

#[derive(serde::Deserialize)]
struct Machine {
    /// What `uname -m` prints there.
    architecture: Option<String>,
}

/// `agent` is the binary to hand out, if the config file names one.
pub fn router(agent: Option<PathBuf>) -> FleetRouter {
    // Failing all else, this program is handed out, since it is an agent when it runs under the agent's name.
    let path = agent.or_else(agent_beside_this_program).unwrap_or_else(|| "/proc/self/exe".into());
    let download = async move |Query(machine): Query<Machine>| download_agent(&agent_for(&path, &machine)?).await;
    Router::new().route("/script", get(download_script)).route("/agent", get(download))
}

/// Chooses `NAME-ARCHITECTURE` where that file is beside the usual agent, which is for this server's own architecture.
fn agent_for(usual: &Path, Machine { architecture }: &Machine) -> Result<PathBuf, Error> {
    let Some(architecture) = architecture.as_deref() else { return Ok(usual.to_owned()) };
    let known = ARCHITECTURES.into_iter().find(|known| *known == architecture);
    match known.map(|it| PathBuf::from(format!("{}-{it}", usual.display()))).filter(|path| path.is_file()) {
        Some(path) => Ok(path),
        None if architecture == std::env::consts::ARCH || !is_packaged(usual) => Ok(usual.to_owned()),
        None => Err(Error::no_such("agent for the architecture", architecture)),
    }
}

/// An agent that the config file names may be for any architecture, so only the packages' own is known not to fit.
fn is_packaged(path: &Path) -> bool {
    agent_beside_this_program().is_some_and(|beside| beside == path) || path == Path::new("/proc/self/exe")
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
