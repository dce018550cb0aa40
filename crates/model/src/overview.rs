//! What needs an operator now.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use crate::ca::certificate::Certificate;
use crate::ca::expiry::Expiry;
use crate::core::event::Event;
use crate::core::list::List;
use crate::executions::execution::Execution;
use crate::fleet::node::NodeState;
use crate::fleet::run::RunState;
use crate::fleet::timeline::Timeline;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Overview {
    pub nodes: u64,
    pub online: u64,
    /// The nodes that have an agent, which is not connected.
    pub offline: u64,
    pub states: BTreeMap<NodeState, u64>,
    pub roles: Vec<RoleHealth>,
    /// Why nodes are `failed` or on a `stale_catalog`, the commonest first.
    pub causes: List<Cause>,
    /// The nodes that several roles' rules match.
    pub conflicts: List<String>,
    /// The last day, in one lane.
    pub runs: Timeline,
    pub requests: List<Certificate>,
    /// What needs a person within 90 days, the soonest first.
    pub expiries: List<Expiry>,
    /// The roles whose nodes are behind on exports, and wait for a person to converge them.
    pub suggestions: Vec<crate::fleet::subscription::Subscriber>,
    /// The first few that are failing or flapping.
    pub unwell: Vec<crate::machines::health::NodeHealth>,
    /// The checks whose healing has used up its budget.
    pub stopped_healing: Vec<String>,
    /// The destinations whose next delivery is failing.
    pub failing_destinations: Vec<String>,
    /// Those under way first, then the newest.
    pub executions: Vec<Execution>,
    /// Newest first.
    pub events: Vec<Event>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct RoleHealth {
    pub role: Option<String>,
    pub online: u64,
    pub states: BTreeMap<NodeState, u64>,
}

/// Failures whose messages differ only in names and numbers.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Cause {
    /// For the selector `cause = "ID"`.
    pub id: String,
    pub state: RunState,
    /// As the first of the nodes has it.
    pub message: String,
    pub first_seen_at: DateTime<Utc>,
    /// Of the first such run.
    pub code_version: Option<String>,
    /// The compiler, if there are several and all these runs went through one.
    pub compiler: Option<String>,
    pub nodes: List<String>,
}
