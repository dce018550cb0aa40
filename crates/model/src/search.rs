//! Finding a thing by its name.

use serde::{Deserialize, Serialize};

words! {
    pub enum FindKind { Role, Workflow, Execution, Node }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Find {
    pub kind: FindKind,
    /// An execution's is its id.
    pub name: String,
    /// A few words that tell it from the others.
    pub about: Option<String>,
    /// Whether the text was its whole name.
    pub is_exact: bool,
}
