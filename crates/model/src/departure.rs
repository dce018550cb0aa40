//! Nodes that leave the fleet: notices from clouds, decommissioning, and suspected network partitions.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use crate::core::list::List;

words! {
    /// The state of a machine according to its cloud. A `parked` machine is stopped in a warm pool, and still exists. A
    /// `terminating` one still runs, while a lifecycle hook waits.
    pub enum MachineState {
        Launched,
        /// The machine is stopped in a warm pool, and still exists.
        Parked,
        Terminating,
        Terminated,
    }
}

/// A cloud's notice that one of its machines has changed state.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(deny_unknown_fields)]
pub struct MachineNotice {
    /// The machine's id at its cloud, or the name of its node.
    pub instance: String,
    pub state: MachineState,
    /// When the state changed, which decides the order of notices. The default is now.
    pub at: Option<DateTime<Utc>>,
    /// The group that the machine belongs to at its cloud, such as an Auto Scaling group.
    pub group: Option<String>,
}

/// The response to a cloud's notice.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct NoticeReceipt {
    /// Whether the notice changed anything. False for a test, a repeat, or a notice older than one already received.
    pub is_news: bool,
    /// The node that the notice was matched to, if any.
    pub node: Option<String>,
}

/// The record of when, by whom and why a node was decommissioned.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Tombstone {
    pub at: DateTime<Utc>,
    pub by: String,
    pub reason: Option<String>,
    /// Whether the node's certificate was revoked. If so, the name can return only with a new certificate.
    pub is_revoked: bool,
}

/// What decommissioning some nodes would affect.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Impact {
    /// The number of nodes that would be decommissioned. A node that already has been does not count.
    pub nodes: u64,
    /// The serial numbers of the certificates that would be revoked.
    pub certificates: Vec<String>,
    /// The number of exported resources that would be withdrawn.
    pub exports: u64,
    /// The first few of the remaining nodes that collect the withdrawn exports.
    pub collectors: List<String>,
    /// The roles that would lose their last node.
    pub emptied_roles: Vec<String>,
    /// The workflows in which a step would lose its last node, assuming the default parameters.
    pub emptied_workflows: Vec<String>,
    pub warnings: Vec<DecommissionWarning>,
}

/// A warning about some of the nodes that would be decommissioned.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct DecommissionWarning {
    pub message: String,
    /// The first few nodes that the warning applies to.
    pub nodes: List<String>,
}

/// A suspected network partition: many nodes went missing together, or the server was down. Nothing destructive is done
/// automatically while it lasts.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Partition {
    pub since: DateTime<Utc>,
    pub reason: String,
}
