//! How two nodes differ.

use serde::{Deserialize, Serialize};

use crate::core::list::List;

/// The differences between two nodes. Each list holds the first 1,000, in order of name.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct NodeComparison {
    pub node: String,
    pub other: String,
    pub facts: List<NodeDifference>,
    pub classes: List<NodeDifference>,
    /// The resources that one node lacks. For a caller who may read parameters, also each parameter that differs.
    pub resources: List<NodeDifference>,
    pub packages: List<NodeDifference>,
}

/// One item whose value differs between two nodes. The value is null for a node that lacks the item.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct NodeDifference {
    pub name: String,
    /// The parameter that differs, if both nodes have the resource.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parameter: Option<String>,
    pub node: Option<String>,
    pub other: Option<String>,
}
