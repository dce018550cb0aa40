//! The summary of one Puppet or Chef run on one node.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use crate::core::text::count;
use crate::executions::execution::ExecutionId;

words! {
    /// The result of a run. `corrected` means that it repaired drift, `pending` that it was a noop which would have
    /// changed something, and `stale_catalog` that it applied the cached catalog because the compile failed.
    pub enum RunState { Unchanged, Changed, Corrected, Pending, Failed, StaleCatalog }
}

impl RunState {
    /// Whether the run was good, which means that it applied a current catalog without a failure.
    pub fn is_good(self) -> bool {
        !matches!(self, Self::Failed | Self::StaleCatalog)
    }
}

/// The summary of a run, as the node reported it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Report {
    pub state: RunState,
    pub started_at: DateTime<Utc>,
    pub finished_at: DateTime<Utc>,
    /// Whether the run only reported what it would change.
    pub noop: bool,
    pub environment: Option<String>,
    pub code_version: Option<String>,
    /// Why the run failed, or why it used a stale catalog.
    pub message: Option<String>,
    pub resources: Option<ResourceCounts>,
    /// Puppet's transaction UUID, or Chef's run id.
    pub uuid: Option<String>,
}

/// How many resources a run managed, and what happened to them.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct ResourceCounts {
    pub total: u32,
    pub changed: u32,
    /// The number of resources that would have changed, but for a noop.
    #[serde(default)]
    pub pending: u32,
    pub failed: u32,
    pub skipped: u32,
}

/// One Puppet or Chef run on one node.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Run {
    pub id: i64,
    pub node: String,
    /// When the run started. The server's clock is used if the node's clock is wrong by more than an hour.
    pub at: DateTime<Utc>,
    /// The execution that asked for this run.
    pub execution: Option<ExecutionId>,
    #[serde(flatten)]
    pub report: Report,
}

impl Report {
    /// Says how many resources the run changed, or as a noop would have, if that is known.
    pub fn describe_changes(&self) -> Option<String> {
        let ResourceCounts { total, changed, pending, .. } = self.resources?;
        let total = count(total, "resource");
        Some(match (self.noop, pending) {
            // Chef counts what a why-run would update as changed.
            (true, 0) => format!("{changed} of {total} would change"),
            (true, _) if changed == 0 => format!("{pending} of {total} would change"),
            (_, 0) => format!("{changed} of {total} changed"),
            _ => format!("{changed} of {total} changed, and {pending} more would"),
        })
    }

    /// Makes a report that has only a result and times, for when nothing but an exit code is known.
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
