//! The evidence of an execution: one document that says who did what to which node.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use crate::core::event::Event;
use crate::executions::execution::{Execution, ExecutionId, JobSummary, TurnState};
use crate::executions::start::Frozen;
use crate::fleet::package::PackageChange;

/// An execution, together with the executions that its steps ran.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Evidence {
    pub exported_at: DateTime<Utc>,
    pub exported_by: String,
    pub execution: Execution,
    /// The selector that the start was narrowed to.
    pub only: Option<String>,
    /// The nodes that each step was frozen to, in waves. A step that never started has nothing in `nodes`.
    pub frozen: Frozen,
    /// The executions that the steps ran, and theirs in turn.
    pub called: Vec<Execution>,
    /// Each approval that was given or refused, oldest first.
    pub approvals: Vec<Event>,
    /// All else that happened to the executions and their steps, oldest first, such as pauses, skips and blackouts.
    pub history: Vec<Event>,
    /// Each node's part in each step.
    pub nodes: Vec<NodeEvidence>,
}

/// What one step did on one node, or why it did nothing.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct NodeEvidence {
    pub node: String,
    /// The execution that has the step.
    pub execution: ExecutionId,
    pub step: String,
    pub wave: u32,
    pub state: TurnState,
    pub reason: Option<String>,
    /// Who retried or skipped the node, with their note.
    pub note: Option<String>,
    pub jobs: Vec<JobSummary>,
    /// What the step's `patch` jobs changed, in order. In a noop, it is what they would have changed.
    pub packages: Vec<PackageChange>,
    /// The updates that the last of those jobs left pending.
    pub kept_back: Vec<String>,
}

/// One change to a package, with the number of nodes on which an execution made it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct PackageTally {
    pub name: String,
    pub before: Option<String>,
    pub after: Option<String>,
    pub nodes: u64,
}
