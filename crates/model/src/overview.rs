//! What needs an operator now.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::certificate::Certificate;
use crate::event::Event;
use crate::execution::Execution;
use crate::list::List;
use crate::node::NodeState;
use crate::run::Run;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Overview {
    pub nodes: u64,
    pub online: u64,
    pub states: BTreeMap<NodeState, u64>,
    pub roles: Vec<RoleHealth>,
    /// The last runs of some of the nodes that are `failed` or on a `stale_catalog`.
    pub failures: Vec<Run>,
    pub requests: List<Certificate>,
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
