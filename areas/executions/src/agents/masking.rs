//! Masks our own secrets in what agents and SSH hosts send.

use serde::Serialize;
use serde::de::DeserializeOwned;
use thenward_core::{Error, Result};
use thenward_model::core::own_secret::StreamMask;
use thenward_model::executions::execution::JobId;
use thenward_wire::mask;

/// Masks the output of one node's jobs. A node runs one job at a time, so only the latest job is remembered.
#[derive(Default)]
pub(super) struct OutputMask {
    job: Option<JobId>,
    stream: StreamMask,
}

impl OutputMask {
    /// Masks the next piece of a job's output.
    pub fn apply(&mut self, job: JobId, piece: &str) -> String {
        if self.job.replace(job) != Some(job) {
            self.stream = StreamMask::default();
        }
        mask::text(&self.stream.mask(piece)).into_owned()
    }
}

/// Masks every text in a hello, an outcome or a probe's reading.
pub(super) fn masked<T: Serialize + DeserializeOwned>(sent: T) -> Result<T> {
    mask::value(sent).map_err(Error::internal)
}
