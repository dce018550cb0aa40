//! The overview page's summary of the fleet, and of what needs an operator's attention.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use crate::ca::certificate::Certificate;
use crate::ca::expiry::Expiry;
use crate::core::event::Event;
use crate::core::list::List;
use crate::executions::blackout::NamedBlackout;
use crate::executions::execution::Execution;
use crate::fleet::node::NodeState;
use crate::fleet::run::RunState;
use crate::fleet::timeline::Timeline;

/// A summary of the fleet, and of what needs an operator's attention.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Overview {
    /// The number of active nodes.
    pub nodes: u64,
    /// The number of nodes whose agent is connected.
    pub online: u64,
    /// The number of nodes that have an agent which is not connected.
    pub offline: u64,
    /// The number of nodes in each state.
    pub states: BTreeMap<NodeState, u64>,
    pub roles: Vec<RoleHealth>,
    /// Why nodes are `failed` or on a `stale_catalog`, with the most common cause first.
    pub causes: List<Cause>,
    /// The nodes that match the rules of more than one role.
    pub conflicts: List<String>,
    /// The pins of executions that have ended.
    pub left_pins: Vec<crate::changes::environment::Pins>,
    /// The blackouts that are active now.
    pub blackouts: Vec<NamedBlackout>,
    /// The runs of the last day, with all roles in one lane.
    pub runs: Timeline,
    /// The certificate requests that are waiting for a decision.
    pub requests: List<Certificate>,
    /// The certificates and CRLs that a person must renew within 90 days, soonest first.
    pub expiries: List<Expiry>,
    /// The roles whose nodes are behind on exports, and which no subscription is about to converge.
    pub suggestions: Vec<crate::fleet::subscription::Subscriber>,
    /// The first few health checks that are failing or flapping, each with its node.
    pub unwell: Vec<crate::machines::health::NodeHealth>,
    /// The names of the health checks whose healing has used up its budget.
    pub stopped_healing: Vec<String>,
    /// The names of the destinations whose next delivery is failing.
    pub failing_destinations: Vec<String>,
    /// What is wrong with the Puppet Servers that have sent requests in the last hour.
    pub compiler_warnings: Vec<crate::fleet::source::CompilerWarning>,
    /// The executions that are under way, followed by the newest that have ended.
    pub executions: Vec<Execution>,
    /// The latest events, newest first.
    pub events: Vec<Event>,
}

/// The states of the nodes that have one role.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct RoleHealth {
    /// Null for the nodes that have no role.
    pub role: Option<String>,
    /// The number of nodes whose agent is connected.
    pub online: u64,
    /// The number of nodes in each state.
    pub states: BTreeMap<NodeState, u64>,
}

/// A group of failed runs whose messages differ only in names and numbers.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Cause {
    /// The id with which the selector `cause = "ID"` finds the affected nodes, and any that have since gone silent.
    pub id: String,
    pub state: RunState,
    /// The message of the first affected node.
    pub message: String,
    pub first_seen_at: DateTime<Utc>,
    /// The code version of the earliest run in the group.
    pub code_version: Option<String>,
    /// The compiler that all of these runs went through, if the fleet has several.
    pub compiler: Option<String>,
    pub nodes: List<String>,
}
