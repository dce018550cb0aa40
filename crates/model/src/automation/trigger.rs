//! What starts by itself, and what holds it back.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use crate::core::list::List;
use crate::departure::Partition;
use crate::executions::execution::ExecutionId;

/// What automatic actions are recorded under. No user or token can have this name.
pub const AUTOMATION: &str = "(automation)";

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Automation {
    pub paused: Option<Pause>,
    pub partition: Option<Partition>,
    /// The triggers that have been stopped, and wait for a person.
    pub stopped: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Pause {
    pub by: String,
    pub at: DateTime<Utc>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default, deny_unknown_fields)]
pub struct Resumption {
    /// Forget the events that have gathered meanwhile.
    pub discard: bool,
}

words! {
    pub enum TriggerState { Idle, Waiting, Stopped }
}

/// A workflow's trigger, or a role's subscription.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct TriggerStatus {
    /// `workflow:NAME:POSITION`, or `role:NAME`.
    pub name: String,
    pub workflow: Option<String>,
    /// What sets it off, in words.
    pub condition: String,
    pub state: TriggerState,
    /// What it waits for, or why it was stopped.
    pub reason: Option<String>,
    /// The events that it has not yet acted on.
    pub pending: u64,
    /// Of a schedule.
    pub next_at: Option<DateTime<Utc>>,
    pub last_execution: Option<ExecutionId>,
}

/// What one trigger would have done with past events.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct TriggerTrial {
    pub condition: String,
    /// How far back the events go that were tried.
    pub since: DateTime<Utc>,
    /// The newest first.
    pub starts: List<TrialStart>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct TrialStart {
    pub at: DateTime<Utc>,
    pub events: u64,
    pub nodes: List<String>,
}
