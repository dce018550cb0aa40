//! Runs: one Puppet or Chef run on one node, in summary.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use crate::executions::execution::ExecutionId;

words! {
    pub enum RunState { Unchanged, Changed, Corrected, Pending, Failed, StaleCatalog }
}

impl RunState {
    /// Whether the run got through a current catalog without a failure.
    pub fn is_good(self) -> bool {
        !matches!(self, Self::Failed | Self::StaleCatalog)
    }
}

/// What a run's own report says.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Report {
    pub state: RunState,
    pub started_at: DateTime<Utc>,
    pub finished_at: DateTime<Utc>,
    pub noop: bool,
    pub environment: Option<String>,
    pub code_version: Option<String>,
    /// Why the run is not a good one.
    pub message: Option<String>,
    pub resources: Option<ResourceCounts>,
    /// Puppet's transaction UUID or Chef's run id.
    pub uuid: Option<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct ResourceCounts {
    pub total: u32,
    pub changed: u32,
    pub failed: u32,
    pub skipped: u32,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Run {
    pub id: i64,
    pub node: String,
    /// When it started, by the server's clock if the node's is more than an hour out.
    pub at: DateTime<Utc>,
    /// The execution that asked for this run.
    pub execution: Option<ExecutionId>,
    #[serde(flatten)]
    pub report: Report,
}

impl Report {
    /// A report that knows nothing but its outcome, as when there is only an exit code to go by.
    pub fn bare(state: RunState, started_at: DateTime<Utc>, finished_at: DateTime<Utc>) -> Self {
        Self {
            state,
            started_at,
            finished_at,
            noop: false,
            environment: None,
            code_version: None,
            message: None,
            resources: None,
            uuid: None,
        }
    }
}
