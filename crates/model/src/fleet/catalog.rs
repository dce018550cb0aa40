//! A node's resources, and what it exports and collects.

use serde::{Deserialize, Serialize};

use crate::JsonObject;
use crate::core::list::List;
use crate::core::text::shorten;

/// Lists and searches see this much of a title.
pub const MAX_TITLE_CHARS: usize = 500;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Resource {
    #[serde(rename = "type")]
    pub kind: String,
    pub title: String,
    #[serde(default)]
    pub exported: bool,
    #[serde(default)]
    pub tags: Vec<String>,
    pub file: Option<String>,
    pub line: Option<i64>,
    /// Left out for viewers.
    #[cfg_attr(feature = "openapi", schema(value_type = Object))]
    pub parameters: Option<JsonObject>,
}

/// What a compile says of itself.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct CatalogHeader {
    pub version: Option<String>,
    pub transaction_uuid: Option<String>,
    pub catalog_uuid: Option<String>,
    pub code_id: Option<String>,
    pub job_id: Option<String>,
}

/// What passes between one node and the others.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Exchange {
    pub exports: Vec<Export>,
    pub collections: Vec<Collection>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Export {
    pub resource: Resource,
    /// The first few nodes whose last compile asked for it.
    pub collectors: List<String>,
}

/// One collector in a node's last compile.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Collection {
    #[serde(rename = "type")]
    pub kind: String,
    /// As it would stand between `<<|` and `|>>`.
    pub condition: String,
    pub resources: u64,
    /// The first few nodes whose exports it gets.
    pub exporters: List<String>,
}

/// `Type[title]`, of a bounded length.
pub fn reference(kind: &str, title: &str) -> String {
    format!("{}[{}]", shorten(kind, MAX_TITLE_CHARS), shorten(title, MAX_TITLE_CHARS))
}
