//! The results of searching by name.

use serde::{Deserialize, Serialize};

words! {
    /// The kind of thing that a search found.
    pub enum FindKind { Role, Workflow, Execution, Node, Trait, Class, Package, Resource }
}

/// One search result.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct SearchResult {
    pub kind: FindKind,
    /// The name of what was found. For an execution, this is its id.
    pub name: String,
    /// A few words that distinguish this result from the others.
    pub about: Option<String>,
    /// Whether the search text was the whole name.
    pub is_exact: bool,
}
