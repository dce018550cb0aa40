//! What a bare machine fetches. Anyone may, since neither holds a secret.

use std::path::PathBuf;

use axum::Router;
use axum::body::Body;
use axum::extract::State;
use axum::routing::get;
use thenward_services::Error;
use tokio_util::io::ReaderStream;

use super::{Fleet, Refusal};

/// With no `agent`, the one beside this program, or else this program, which is an agent under that name.
pub fn router(agent: Option<PathBuf>) -> Router<Fleet> {
    let beside =
        || Some(std::env::current_exe().ok()?.with_file_name(thenward_agent::PROGRAM)).filter(|path| path.is_file());
    let path = agent.or_else(beside).unwrap_or_else(|| "/proc/self/exe".into());
    let download = async move || {
        let file = tokio::fs::File::open(&path).await;
        let file = file.map_err(|error| {
            Refusal::from(Error::NotFound(format!("The agent cannot be read on the server: {error}")))
        })?;
        Ok::<_, Refusal>(Body::from_stream(ReaderStream::with_capacity(file, 64 << 10)))
    };
    Router::new()
        .route("/script", get(async |State(fleet): State<Fleet>| fleet.services.bootstrap_script()))
        .route("/agent", get(download))
}
