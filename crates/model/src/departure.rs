//! How machines come and go: their clouds' notices, and decommissioning.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use crate::core::list::List;

words! {
    pub enum MachineState {
        Launched,
        /// Stopped in a warm pool, and not gone.
        Parked,
        Terminated,
    }
}

/// What a cloud says of one of its machines.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(deny_unknown_fields)]
pub struct MachineNotice {
    /// The machine's id at its cloud, or its node's name.
    pub instance: String,
    pub state: MachineState,
    /// Puts notices in order. Now, by default.
    pub at: Option<DateTime<Utc>>,
    /// Such as its Auto Scaling group.
    pub group: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct NoticeReceipt {
    /// False for a test, a repeat, or one that a later notice has overtaken.
    pub is_news: bool,
    pub node: Option<String>,
}

/// What is left of a decommissioned node.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Tombstone {
    pub at: DateTime<Utc>,
    pub by: String,
    pub reason: Option<String>,
    /// Whether its certificate went with it, so that only a new one brings the name back.
    pub is_revoked: bool,
}

/// What decommissioning some nodes would touch.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Impact {
    pub nodes: u64,
    /// The serials that would be revoked.
    pub certificates: Vec<String>,
    pub exports: u64,
    /// The first few of the remaining nodes that collect those.
    pub collectors: List<String>,
    /// The roles that would lose their last node.
    pub emptied_roles: Vec<String>,
    /// The workflows in which a step would, with their parameters' defaults.
    pub emptied_workflows: Vec<String>,
    pub warnings: Vec<Caveat>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Caveat {
    pub message: String,
    /// The first few of which it is true.
    pub nodes: List<String>,
}

/// Many nodes went quiet together, or this server was down. Nothing destructive is done automatically meanwhile.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Partition {
    pub since: DateTime<Utc>,
    pub reason: String,
}
