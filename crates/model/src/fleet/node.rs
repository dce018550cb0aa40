//! Nodes: the machines of the fleet.

use chrono::{DateTime, TimeDelta, Utc};
use serde::{Deserialize, Serialize};

use crate::JsonObject;
use crate::departure::{MachineState, Tombstone};
use crate::fleet::role::{Choice, Placement, RoleSource};
use crate::fleet::run::RunState;

/// Unless configured otherwise, a node with no run for this long is `silent`, whatever its last run said.
pub const SILENT_AFTER: TimeDelta = TimeDelta::hours(24);

identifier! {
    /// One machine's life. Never the name, which a later machine may take.
    NodeId(i64)
}

words! {
    pub enum NodeState { Failed, StaleCatalog, Silent, Pending, Corrected, Changed, Unchanged, New }
}

words! {
    /// Whether a node's agent is connected.
    pub enum Presence { Online, Offline, Unknown }
}

words! {
    /// What configures a node.
    pub enum Tool { Puppet, Chef }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Node {
    pub id: NodeId,
    pub name: String,
    pub role: Option<String>,
    pub role_source: Option<RoleSource>,
    /// The one that it is assigned, or else the one that it last reported.
    pub environment: Option<String>,
    pub tool: Option<Tool>,
    /// Of its last good run.
    pub code_version: Option<String>,
    /// The same for all nodes that are failing for the same reason.
    pub cause: Option<String>,
    pub state: NodeState,
    pub presence: Presence,
    /// When `presence` last changed.
    pub presence_since: DateTime<Utc>,
    pub first_seen_at: DateTime<Utc>,
    pub last_run_at: Option<DateTime<Utc>>,
    pub agent_version: Option<String>,
    pub disabled: Option<Disabled>,
    /// The image certificate that it shares with others, if it has none of its own.
    pub image: Option<String>,
    /// The Puppet Server that it last asked for a catalog.
    pub compiler: Option<String>,
}

/// Why Puppet may not run on a node.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Disabled {
    pub reason: String,
    pub owner: Option<String>,
    pub until: Option<DateTime<Utc>>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct NodeDetail {
    #[serde(flatten)]
    pub node: Node,
    #[cfg_attr(feature = "openapi", schema(value_type = Object))]
    pub facts: JsonObject,
    /// The tasks in the agent's tasks folder when it last sent its facts.
    pub tasks: Vec<String>,
    pub placement: Placement,
    pub pin: Choice,
    pub reported_environment: Option<String>,
    pub last_good_run: Option<i64>,
    /// A deactivated node is in no list, and its exports are withdrawn.
    pub deactivated_at: Option<DateTime<Utc>>,
    pub tombstone: Option<Tombstone>,
    /// Its id at its cloud, and what that cloud last said of it.
    pub instance: Option<String>,
    pub machine_state: Option<MachineState>,
    /// When another machine last took this name.
    pub rebuilt_at: Option<DateTime<Utc>>,
    /// Some other nodes that report the same machine id.
    pub clones: Vec<String>,
    pub refusal: Option<Refusal>,
}

/// The last time that something sent for a node was turned away.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Refusal {
    pub at: DateTime<Utc>,
    pub reason: String,
}

impl std::fmt::Display for Disabled {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{}", self.reason)?;
        self.owner.iter().try_for_each(|owner| write!(formatter, " (by {owner})"))
    }
}

impl NodeState {
    pub fn of(last_run: Option<(RunState, DateTime<Utc>)>, silent_before: DateTime<Utc>) -> Self {
        match last_run {
            None => Self::New,
            Some((_, at)) if at < silent_before => Self::Silent,
            Some((RunState::Unchanged, _)) => Self::Unchanged,
            Some((RunState::Changed, _)) => Self::Changed,
            Some((RunState::Corrected, _)) => Self::Corrected,
            Some((RunState::Pending, _)) => Self::Pending,
            Some((RunState::Failed, _)) => Self::Failed,
            Some((RunState::StaleCatalog, _)) => Self::StaleCatalog,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_node_with_no_report_for_three_days_is_silent() {
        let now = DateTime::UNIX_EPOCH + TimeDelta::days(10);
        let ran = |ago| Some((RunState::Unchanged, now - ago));
        let state = |last_run| NodeState::of(last_run, now - SILENT_AFTER);
        assert_eq!(state(ran(TimeDelta::hours(1))), NodeState::Unchanged);
        assert_eq!(state(ran(TimeDelta::days(3))), NodeState::Silent);
        assert_eq!(state(None), NodeState::New);
    }
}
