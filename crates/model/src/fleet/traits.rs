//! Traits, which add classes and parameters to the nodes that their rules match.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::JsonObject;
use crate::fleet::role::{Classes, deserialize_classes, null_as_default};

/// The definitions of traits, by name.
pub type Traits = BTreeMap<String, Trait>;

/// The definition of a trait. A node has one role, and any number of traits.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(deny_unknown_fields)]
pub struct Trait {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    /// A selector for the nodes that get this trait. It may use only `name`, `role` and `facts`.
    #[serde(rename = "match")]
    pub rule: String,
    /// Whether the trait is denied to a node that matches the rule only by what it says about itself.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub protected: bool,
    /// The classes to apply: a list of names, or a map of names to their parameters.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty", deserialize_with = "deserialize_classes")]
    #[cfg_attr(feature = "openapi", schema(value_type = Object))]
    pub classes: Classes,
    /// The top-level parameters that the trait's nodes get.
    #[serde(default, skip_serializing_if = "JsonObject::is_empty", deserialize_with = "null_as_default")]
    #[cfg_attr(feature = "openapi", schema(value_type = Object))]
    pub parameters: JsonObject,
}

/// A trait, with the number of its nodes.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct TraitStatus {
    pub name: String,
    pub definition: Trait,
    pub nodes: u64,
    /// The number of those nodes on which it disagrees with another trait.
    #[serde(default)]
    pub conflicts: u64,
}
