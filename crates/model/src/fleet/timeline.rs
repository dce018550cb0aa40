//! The timeline of the fleet's runs, and how a code version spread through the fleet.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use crate::core::list::List;
use crate::executions::execution::{ExecutionId, ExecutionState, JobState};
use crate::fleet::node::Node;
use crate::fleet::report::EventStatus;
use crate::fleet::run::RunState;

/// The name of the lane for nodes that have no role.
pub const NO_ROLE: &str = "-";

/// The part of the timeline to return.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::IntoParams), into_params(parameter_in = Query))]
pub struct Window {
    /// A selector for the nodes to include.
    pub q: Option<String>,
    /// The start of the period. The default is a day before `to`.
    pub from: Option<DateTime<Utc>>,
    /// The end of the period. The default is now.
    pub to: Option<DateTime<Utc>>,
    /// The role whose lane is expanded into its nodes, or `-` for the nodes that have no role.
    pub open: Option<String>,
    /// The `next` of the expanded lane's `members`, to get its next page.
    pub cursor: Option<String>,
}

/// The fleet's runs over a period, counted in time slots of equal length.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Timeline {
    /// The start of the period, rounded down to a whole slot.
    pub from: DateTime<Utc>,
    /// The end of the period, rounded up to a whole slot.
    pub to: DateTime<Utc>,
    pub slot_seconds: i64,
    /// One lane for each role.
    pub lanes: Vec<Lane>,
    /// The code versions that arrived in the period.
    pub versions: Vec<CodeVersion>,
    pub executions: Vec<ExecutionSpan>,
    /// The events of health checks that began to fail, flap or pass again, newest first.
    pub health: Vec<crate::core::event::Event>,
    /// Whether some lanes, versions or executions were left out to keep the response small.
    pub cut: bool,
}

/// The timeline of one role.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Lane {
    /// Null for the nodes that have no role.
    pub role: Option<String>,
    /// The number of nodes in the lane.
    pub nodes: u64,
    pub slots: Vec<Slot>,
    /// The timelines of the role's nodes. Only the lane that `open` names has them.
    pub members: Option<List<NodeLane>>,
}

/// The runs that started in one time slot, and the nodes that joined in it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Slot {
    /// The slot's position in the timeline. Slot 0 starts at the timeline's `from`.
    pub index: i64,
    /// The number of runs in each state.
    pub runs: BTreeMap<RunState, u64>,
    /// The number of nodes that joined.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub joins: u64,
}

/// The timeline of one node. It has `slots` for a long period, and the individual `runs` for a short one.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct NodeLane {
    pub node: String,
    pub joined_at: Option<DateTime<Utc>>,
    pub slots: Vec<Slot>,
    pub runs: Vec<RunSpan>,
    pub jobs: Vec<JobSpan>,
}

/// One run on the timeline.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct RunSpan {
    pub id: i64,
    pub state: RunState,
    pub from: DateTime<Utc>,
    pub to: DateTime<Utc>,
}

/// One job on the timeline.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct JobSpan {
    pub execution: ExecutionId,
    pub state: JobState,
    pub from: DateTime<Utc>,
    pub to: Option<DateTime<Utc>>,
}

/// One execution on the timeline.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct ExecutionSpan {
    pub id: ExecutionId,
    pub workflow: String,
    pub state: ExecutionState,
    /// The number of nodes that have failed, even if the execution succeeded.
    #[serde(default)]
    pub failed_nodes: u32,
    pub from: DateTime<Utc>,
    pub to: Option<DateTime<Utc>>,
}

/// One arrival of a version of the code in one environment. A rollback is another arrival of an earlier version.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct CodeVersion {
    pub environment: String,
    pub version: String,
    /// Which of the version's arrivals this is, counted from 1.
    pub arrival: u32,
    /// When the first node ran the version in this arrival.
    pub first_seen_at: DateTime<Utc>,
}

words! {
    /// Some of a code version's nodes: those that `ran` it, `reached` it with a good run, `failed` on it, still have it
    /// as their `current` version, `passed` it for a later one, or are `lagging` behind it.
    #[derive(Default)]
    pub enum CodeNodes { Ran, Reached, Failed, Current, Passed, #[default] Lagging }
}

/// Which arrival of a code version to describe, and which of its nodes to list.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::IntoParams), into_params(parameter_in = Query))]
pub struct ConvergenceQuery {
    /// The number of the arrival. The default is the version's latest.
    pub arrival: Option<u32>,
    /// Which nodes to return in `listed`. By default none are returned.
    #[cfg_attr(feature = "openapi", param(inline))]
    pub list: Option<CodeNodes>,
}

/// How one code version spread through its environment. Noop runs do not count.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Convergence {
    #[serde(flatten)]
    pub code: CodeVersion,
    /// The number of nodes that have run this version, whatever the result.
    pub ran: u64,
    /// The number of nodes that have had a good run of this version.
    pub reached: u64,
    /// The number of nodes that have had a failed run of this version.
    pub failed: u64,
    /// The number of nodes whose last run of any version was of this one.
    pub current: u64,
    /// The number of nodes that never ran this version, and went straight to a later one.
    pub passed: u64,
    /// The number of nodes that have run this version, or lag behind it.
    pub expected: u64,
    /// The nodes that have had no good run of this version, and have not gone on to a later one.
    pub lagging: List<Node>,
    /// The nodes that the request's `list` asked for.
    pub listed: Option<List<Node>>,
    /// When half of the nodes had reached this version, not counting those that skipped it.
    pub half_at: Option<DateTime<Utc>>,
    /// When 90% of the nodes had reached this version, not counting those that skipped it.
    pub most_at: Option<DateTime<Utc>>,
    /// When all of the nodes had reached this version, not counting those that skipped it.
    pub all_at: Option<DateTime<Utc>>,
    /// The version's progress over time, in up to 100 points.
    pub curve: Vec<Progress>,
}

/// The number of nodes that had reached a code version by a given time.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Progress {
    pub at: DateTime<Utc>,
    pub nodes: u64,
}

/// A resource that a node's last run, which had failures, did not apply.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct ResourceFailure {
    pub node: String,
    pub resource: String,
    /// Whether the resource itself failed (`failure`), or was `skipped` because another failed. Null if the stored run
    /// no longer has that detail.
    pub status: Option<EventStatus>,
    /// The id of the run.
    pub run: i64,
    pub at: DateTime<Utc>,
}

fn is_zero(number: &u64) -> bool {
    *number == 0
}
