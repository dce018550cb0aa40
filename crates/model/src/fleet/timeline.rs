//! How the fleet converged.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use crate::core::list::List;
use crate::executions::execution::{ExecutionId, ExecutionState, JobState};
use crate::fleet::node::Node;
use crate::fleet::run::RunState;

/// Stands for the nodes with no role, where a lane is named.
pub const NO_ROLE: &str = "-";

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::IntoParams), into_params(parameter_in = Query))]
pub struct Window {
    /// A selector.
    pub q: Option<String>,
    /// A day before `to` by default.
    pub from: Option<DateTime<Utc>>,
    /// Now by default.
    pub to: Option<DateTime<Utc>>,
    /// The role whose lane is opened into its nodes, or `-` for those with none.
    pub open: Option<String>,
    /// The `next` of the opened lane's `members`.
    pub cursor: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Timeline {
    /// Widened to whole slots.
    pub from: DateTime<Utc>,
    pub to: DateTime<Utc>,
    pub slot_seconds: i64,
    /// By role.
    pub lanes: Vec<Lane>,
    /// Those first seen in the span.
    pub versions: Vec<CodeVersion>,
    pub executions: Vec<ExecutionSpan>,
    /// Checks that began to fail, flap or pass again, newest first.
    pub health: Vec<crate::core::event::Event>,
    /// Whether some lanes, versions or executions were left out to keep the answer small.
    pub cut: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Lane {
    pub role: Option<String>,
    pub nodes: u64,
    pub slots: Vec<Slot>,
    /// Only in the opened lane.
    pub members: Option<List<NodeLane>>,
}

/// The runs that started in one stretch of time, and the nodes that joined in it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Slot {
    /// From 0, which starts at `from`.
    pub index: i64,
    pub runs: BTreeMap<RunState, u64>,
    #[serde(default, skip_serializing_if = "is_zero")]
    pub joins: u64,
}

/// In a long span it has slots, and in a short one the runs themselves.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct NodeLane {
    pub node: String,
    pub joined_at: Option<DateTime<Utc>>,
    pub slots: Vec<Slot>,
    pub runs: Vec<RunSpan>,
    pub jobs: Vec<JobSpan>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct RunSpan {
    pub id: i64,
    pub state: RunState,
    pub from: DateTime<Utc>,
    pub to: DateTime<Utc>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct JobSpan {
    pub execution: ExecutionId,
    pub state: JobState,
    pub from: DateTime<Utc>,
    pub to: Option<DateTime<Utc>>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct ExecutionSpan {
    pub id: ExecutionId,
    pub workflow: String,
    pub state: ExecutionState,
    pub from: DateTime<Utc>,
    pub to: Option<DateTime<Utc>>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct CodeVersion {
    pub environment: String,
    pub version: String,
    pub first_seen_at: DateTime<Utc>,
}

/// How one code version spread through its environment.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Convergence {
    #[serde(flatten)]
    pub code: CodeVersion,
    /// The nodes that have had a good run of it.
    pub reached: u64,
    /// The nodes that went straight to a later version.
    pub passed: u64,
    /// The nodes that are still on an earlier one.
    pub lagging: List<Node>,
    /// When half, nine in ten, and all of the nodes that did not pass it had reached it.
    pub half_at: Option<DateTime<Utc>>,
    pub most_at: Option<DateTime<Utc>>,
    pub all_at: Option<DateTime<Utc>>,
    /// Up to 100 points.
    pub curve: Vec<Progress>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Progress {
    pub at: DateTime<Utc>,
    pub nodes: u64,
}

fn is_zero(number: &u64) -> bool {
    *number == 0
}
