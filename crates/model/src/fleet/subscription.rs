//! Who collects whose exports, by role.

use serde::{Deserialize, Serialize};

use crate::core::list::List;
use crate::fleet::role::Subscriptions;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct SubscriptionMap {
    pub subscribers: Vec<Subscriber>,
    pub flows: Vec<Flow>,
    /// The types that nodes export and no compile has asked us for.
    pub uncollected: Vec<String>,
    /// Whether compiles ask another PuppetDB, so that we cannot see who collects.
    pub is_blind: bool,
}

/// A role with nodes that collect.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Subscriber {
    pub role: Option<String>,
    pub subscriptions: Subscriptions,
    pub collectors: u64,
    /// Those whose last compile got other exports than there are now.
    pub behind: List<String>,
}

/// Exports of one type, from one role to another.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Flow {
    pub from: Option<String>,
    pub to: Option<String>,
    #[serde(rename = "type")]
    pub kind: String,
    pub exporters: u64,
}
