//! A node's resources, and what it exports and collects.

use serde::{Deserialize, Serialize};

use crate::JsonObject;
use crate::core::list::List;
use crate::core::text::shorten;

/// The number of characters of a resource's title that lists and searches use.
pub const MAX_TITLE_CHARS: usize = 500;

/// One resource in a node's catalog.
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
    /// The manifest that declares the resource.
    pub file: Option<String>,
    pub line: Option<i64>,
    /// The resource's parameters. Null for viewers, who may not read them.
    #[cfg_attr(feature = "openapi", schema(value_type = Object))]
    pub parameters: Option<JsonObject>,
}

/// The version and the ids that a compiler sends with a catalog.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct CatalogHeader {
    pub version: Option<String>,
    pub transaction_uuid: Option<String>,
    pub catalog_uuid: Option<String>,
    pub code_id: Option<String>,
    pub job_id: Option<String>,
}

/// The resources that one node exports, and those that it collects from other nodes.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct NodeExports {
    pub exports: Vec<Export>,
    pub collections: Vec<Collection>,
}

/// An exported resource, and the nodes that collect it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Export {
    pub resource: Resource,
    /// The first few nodes whose last compile collected the resource.
    pub collectors: List<String>,
}

/// One collector expression in a node's last compile.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Collection {
    /// The type of resource that is collected.
    #[serde(rename = "type")]
    pub kind: String,
    /// The collector's condition, as it would be written between `<<|` and `|>>`.
    pub condition: String,
    /// The number of exported resources that match.
    pub resources: u64,
    /// The first few nodes that export a matching resource.
    pub exporters: List<String>,
}

/// Writes a reference to a resource as `Type[title]`, shortening a very long type or title.
pub fn reference(kind: &str, title: &str) -> String {
    format!("{}[{}]", shorten(kind, MAX_TITLE_CHARS), shorten(title, MAX_TITLE_CHARS))
}

/// What a node's latest compile looked up, as a Puppet Server that tracks lookups has said.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct CatalogInputs {
    pub produced_at: chrono::DateTime<chrono::Utc>,
    pub catalog_uuid: String,
    /// The type and the name of each input.
    pub inputs: Vec<[String; 2]>,
}
