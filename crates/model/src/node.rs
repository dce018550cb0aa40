//! Nodes: the machines of the fleet.

use chrono::{DateTime, TimeDelta, Utc};
use serde::{Deserialize, Serialize};

use crate::JsonObject;
use crate::run::RunState;

/// A node with no run for this long is `silent`, whatever its last run said.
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

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Node {
    pub id: NodeId,
    pub name: String,
    pub role: Option<String>,
    pub environment: Option<String>,
    pub state: NodeState,
    pub presence: Presence,
    /// When `presence` last changed.
    pub presence_since: DateTime<Utc>,
    pub first_seen_at: DateTime<Utc>,
    pub last_run_at: Option<DateTime<Utc>>,
    pub agent_version: Option<String>,
    pub disabled: Option<Disabled>,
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
}

impl std::fmt::Display for Disabled {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{}", self.reason)?;
        self.owner.iter().try_for_each(|owner| write!(formatter, " (by {owner})"))
    }
}

impl NodeState {
    pub fn of(last_run: Option<(RunState, DateTime<Utc>)>, now: DateTime<Utc>) -> Self {
        match last_run {
            None => Self::New,
            Some((_, at)) if now - at > SILENT_AFTER => Self::Silent,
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
        assert_eq!(NodeState::of(ran(TimeDelta::hours(1)), now), NodeState::Unchanged);
        assert_eq!(NodeState::of(ran(TimeDelta::days(3)), now), NodeState::Silent);
        assert_eq!(NodeState::of(None, now), NodeState::New);
    }
}
