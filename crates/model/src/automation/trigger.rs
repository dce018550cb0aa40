//! The status of triggers, which start executions automatically, and the conditions that suspend them.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use crate::core::list::List;
use crate::departure::Partition;
use crate::executions::execution::ExecutionId;

/// The name under which automatic actions are recorded. No user or token can have this name.
pub const AUTOMATION: &str = "(automation)";

/// Everything that currently keeps automatic actions from running.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Automation {
    /// Who paused all automation, if it is paused.
    pub paused: Option<Pause>,
    /// The suspected network partition, if there is one.
    pub partition: Option<Partition>,
    /// The names of the triggers that have been stopped, and wait for a person to resume them.
    pub stopped: Vec<String>,
    /// During a pause, a sentence for each thing that would happen on resuming without `discard`.
    #[serde(default)]
    pub held: Vec<String>,
    /// During a pause, the value for `If-Match` on resuming. It changes when the pause holds back something else, but
    /// not when a trigger that is listed gathers another event.
    #[serde(default)]
    pub version: Option<String>,
}

/// Who paused automation, and when.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Pause {
    pub by: String,
    pub at: DateTime<Utc>,
}

/// The options for resuming automatic actions.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default, deny_unknown_fields)]
pub struct Resumption {
    /// Whether to forget all that was held back in the meantime, instead of acting on it.
    pub discard: bool,
}

words! {
    /// Whether a trigger is `idle`, is `waiting` to act on events, or is `stopped` until a person resumes it.
    pub enum TriggerState { Idle, Waiting, Stopped }
}

/// The status of a workflow's trigger, or of a role's subscription.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct TriggerStatus {
    /// The trigger's name: `workflow:NAME:POSITION`, or `role:NAME` for a subscription.
    pub name: String,
    /// The workflow that the trigger starts.
    pub workflow: Option<String>,
    /// The events or the schedule that the trigger reacts to, in words.
    pub condition: String,
    pub state: TriggerState,
    /// What the trigger is waiting for, why it was stopped, or how many nodes an idle subscription has left behind.
    pub reason: Option<String>,
    /// When that wait ends, if it ends by the clock.
    pub waits_until: Option<DateTime<Utc>>,
    /// The number of events that the trigger has not yet acted on.
    pub pending: u64,
    /// When the trigger is next due, if it has a schedule.
    pub next_at: Option<DateTime<Utc>>,
    pub last_execution: Option<ExecutionId>,
    /// The user or token for whom the trigger acts. It is null for the command line and the server itself.
    #[serde(default)]
    pub owner: Option<String>,
    /// Why the trigger is stopped because of its owner, if it is. Whoever resumes it or saves its workflow then owns
    /// it.
    #[serde(default)]
    pub owner_pause: Option<String>,
    /// The value for `If-Match` on resuming. It covers the trigger's definition, and why it was stopped. It is null if
    /// the trigger's row is damaged.
    pub version: Option<String>,
}

/// What one trigger would have done with past events.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct TriggerTrial {
    /// The events or the schedule that the trigger reacts to, in words.
    pub condition: String,
    /// How far back the replayed events go.
    pub since: DateTime<Utc>,
    /// The executions that the trigger would have started, newest first.
    pub starts: List<TrialStart>,
}

/// One execution that a trigger would have started.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct TrialStart {
    pub at: DateTime<Utc>,
    /// The number of events that the execution would have been started for.
    pub events: u64,
    /// The nodes of the events that the execution would have been started for.
    pub nodes: List<String>,
}
