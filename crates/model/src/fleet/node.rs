//! Nodes: the machines of the fleet.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use crate::JsonObject;
use crate::departure::{MachineState, Tombstone};
use crate::fleet::role::{Choice, ExecutionPin, Placement, RoleSetting, RoleSource};
use crate::fleet::run::{Run, RunState};
use crate::fleet::updates::UpdateSummary;

identifier! {
    /// The id of a node. It identifies one machine for its lifetime, unlike the name, which a later machine may take.
    NodeId(i64)
}

words! {
    /// The result of a node's last run, with the same meanings as a run's state. A `silent` node has had no run for too
    /// long (by default four of its usual intervals), and a `new` node has never had one.
    pub enum NodeState { Failed, StaleCatalog, Silent, Pending, Corrected, Changed, Unchanged, New }
}

words! {
    /// Whether a node's agent is connected. It is `unknown` for a node that has no agent.
    pub enum Presence { Online, Offline, Unknown }
}

impl Presence {
    /// Why nothing can be run on a node whose presence is `unknown`, and that is not an SSH host either.
    pub const UNREACHABLE: &str = "The node has no agent and no SSH host";
}

words! {
    /// The configuration tool that manages a node.
    pub enum Tool { Puppet, Chef }
}

/// One machine of the fleet, in summary.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Node {
    pub id: NodeId,
    pub name: String,
    pub role: Option<String>,
    /// Where the node's role comes from.
    pub role_source: Option<RoleSource>,
    /// The roles whose rules all match the node, if there are several, or else two of its traits that disagree. The
    /// node is then not classified.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conflict: Vec<String>,
    /// The traits whose rules match the node, in order of name.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub traits: Vec<String>,
    /// The environment that the node is assigned, or else the one that it last reported. A role assigns none to a Chef
    /// node that has reported one.
    pub environment: Option<String>,
    pub tool: Option<Tool>,
    /// The code version of the node's last good run.
    pub code_version: Option<String>,
    /// The id of the reason why the node is failing. Nodes that fail for the same reason have the same id.
    pub cause: Option<String>,
    pub state: NodeState,
    pub presence: Presence,
    /// When `presence` last changed.
    pub presence_since: DateTime<Utc>,
    pub first_seen_at: DateTime<Utc>,
    pub last_run_at: Option<DateTime<Utc>>,
    pub agent_version: Option<String>,
    /// Why Puppet is disabled on the node, if it is.
    pub disabled: Option<Disabled>,
    /// The name of the image certificate that the node shares with others, if it has no certificate of its own.
    pub image: Option<String>,
    /// The Puppet Server that the node last asked for a catalog.
    pub compiler: Option<String>,
    /// The node's pending updates, if it has reported on them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub updates: Option<UpdateSummary>,
}

/// The lock that keeps Puppet from running on a node.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Disabled {
    pub reason: String,
    /// Who set the lock.
    pub owner: Option<String>,
    /// When the lock expires.
    pub until: Option<DateTime<Utc>>,
}

/// A node, with its facts and everything else that is recorded about it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct NodeDetail {
    #[serde(flatten)]
    pub node: Node,
    #[cfg_attr(feature = "openapi", schema(value_type = Object))]
    pub facts: JsonObject,
    /// The name and the release of the operating system, from the node's facts.
    pub operating_system: Option<String>,
    /// The primary IP address, from the node's facts.
    pub address: Option<String>,
    /// The tasks that were in the agent's tasks folder when the agent last sent its facts.
    pub tasks: Vec<String>,
    pub placement: Placement,
    /// The role and environment that an admin has set for the node.
    pub pin: Choice,
    /// The environment that an execution has pinned the node to. An admin's pin overrules it.
    pub execution_pin: Option<ExecutionPin>,
    /// The environment that the node last reported.
    pub reported_environment: Option<String>,
    /// The id of the node's last run that applied a current catalog without a failure, and was not a noop.
    pub last_good_run: Option<i64>,
    /// When the node was deactivated. A deactivated node is in no list, and its exports are withdrawn.
    pub deactivated_at: Option<DateTime<Utc>>,
    /// The record of the node's decommissioning, if it was decommissioned.
    pub tombstone: Option<Tombstone>,
    /// The machine's id at its cloud.
    pub instance: Option<String>,
    /// The machine's state in its cloud's last notice.
    pub machine_state: Option<MachineState>,
    /// When another machine last took this name.
    pub rebuilt_at: Option<DateTime<Utc>>,
    /// Some of the other nodes that report the same machine id.
    pub clones: Vec<String>,
    pub refusal: Option<Refusal>,
}

/// What a node's page opens with.
#[derive(Debug, Clone, PartialEq)]
pub struct NodeSummary {
    /// The node's details, in which `facts` is left empty.
    pub detail: NodeDetail,
    pub last_good_run: Option<Run>,
    /// Each class and parameter that the classifier gives the node, or else the conflict that prevents that.
    pub settings: Result<Vec<RoleSetting>, String>,
    /// Whether the node has a role that nobody has defined.
    pub has_undefined_role: bool,
}

/// The most recent rejection of something that was sent for a node.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Refusal {
    pub at: DateTime<Utc>,
    pub reason: String,
}

impl std::fmt::Display for Disabled {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{}", self.reason)?;
        if let Some(owner) = &self.owner {
            write!(formatter, " (by {owner})")?;
        }
        Ok(())
    }
}

impl NodeState {
    /// Works out a node's state from the state and time of its last run. A run before `silent_before` is too old.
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
    use chrono::TimeDelta;

    use super::*;

    #[test]
    fn a_node_with_no_report_for_three_days_is_silent() {
        let now = DateTime::UNIX_EPOCH + TimeDelta::days(10);
        let ran = |ago| Some((RunState::Unchanged, now - ago));
        let state = |last_run| NodeState::of(last_run, now - TimeDelta::days(1));
        assert_eq!(state(ran(TimeDelta::hours(1))), NodeState::Unchanged);
        assert_eq!(state(ran(TimeDelta::days(3))), NodeState::Silent);
        assert_eq!(state(None), NodeState::New);
    }
}
