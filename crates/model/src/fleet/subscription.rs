//! Which roles collect the exported resources of which other roles.

use serde::{Deserialize, Serialize};

use crate::core::list::List;
use crate::fleet::role::Subscriptions;

/// Which roles collect the exported resources of which other roles.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct SubscriptionMap {
    pub subscribers: Vec<Subscriber>,
    pub flows: Vec<Flow>,
    /// The resource types that nodes export and that no compile has asked Thenward for.
    pub uncollected: Vec<String>,
    /// Whether compiles query another PuppetDB, so that Thenward cannot see which nodes collect.
    pub is_blind: bool,
}

/// A role that has nodes which collect exported resources.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Subscriber {
    /// Null for the nodes that have no role.
    pub role: Option<String>,
    pub subscriptions: Subscriptions,
    /// The number of the role's nodes that collect.
    pub collectors: u64,
    /// The nodes whose last compile collected exports that have since changed.
    pub behind: List<String>,
}

/// The exported resources of one type that one role collects from another.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Flow {
    /// The role that exports. Null for the nodes that have no role.
    pub from: Option<String>,
    /// The role that collects. Null for the nodes that have no role.
    pub to: Option<String>,
    #[serde(rename = "type")]
    pub kind: String,
    /// The number of nodes that export these resources.
    pub exporters: u64,
}
