//! Roles: what a node is for, and why it has the one that it has.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use crate::JsonObject;
use crate::core::list::List;
use crate::fleet::node::NodeState;

/// The role that every node gets, beneath its own.
pub const BASE: &str = "base";

pub type Classes = BTreeMap<String, JsonObject>;
pub type Roles = BTreeMap<String, Role>;

words! {
    /// Strongest first.
    pub enum RoleSource { Pin, Certificate, Rule, Fact }
}

words! {
    /// Whether a role's nodes converge when the exports that they collect change.
    #[derive(Default)]
    pub enum Subscriptions { Off, #[default] Suggest, On }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default, deny_unknown_fields)]
pub struct Role {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub inherits: Option<String>,
    /// A selector over `name` and `facts`.
    #[serde(rename = "match", skip_serializing_if = "Option::is_none")]
    pub rule: Option<String>,
    /// Whether to ignore whatever a node merely claims.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub protected: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub environment: Option<String>,
    /// Those that a node may choose instead.
    #[serde(skip_serializing_if = "Vec::is_empty", deserialize_with = "or_default")]
    pub environments: Vec<String>,
    /// A list of names, or a map of names to their parameters.
    #[serde(skip_serializing_if = "BTreeMap::is_empty", deserialize_with = "classes")]
    #[cfg_attr(feature = "openapi", schema(value_type = Object))]
    pub classes: Classes,
    #[serde(skip_serializing_if = "JsonObject::is_empty", deserialize_with = "or_default")]
    #[cfg_attr(feature = "openapi", schema(value_type = Object))]
    pub parameters: JsonObject,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subscriptions: Option<Subscriptions>,
    /// How long a node may go unheard before it is decommissioned, such as `7d`; or `never`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expire_after: Option<String>,
}

/// A role, whether it is defined or only named by some nodes.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct RoleStatus {
    pub name: String,
    pub definition: Option<Role>,
    /// With all that it inherits.
    pub gives: Vec<Gift>,
    pub states: BTreeMap<NodeState, u64>,
    pub sources: BTreeMap<RoleSource, u64>,
    /// The nodes that its rule shares with another role's.
    pub conflicts: u64,
}

words! {
    pub enum GiftKind { Environment, Class, Parameter }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Gift {
    pub kind: GiftKind,
    /// A class's own parameter is `CLASS::NAME`.
    pub name: String,
    pub value: Value,
    pub from: String,
    /// The roles beneath that give another value.
    pub overrides: Vec<String>,
}

/// What an ENC prints.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Classification {
    #[cfg_attr(feature = "openapi", schema(value_type = Object))]
    pub classes: Classes,
    #[cfg_attr(feature = "openapi", schema(value_type = Object))]
    pub parameters: JsonObject,
    pub environment: Option<String>,
}

/// A role and an environment that one source asks for.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default, deny_unknown_fields)]
pub struct Choice {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub role: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub environment: Option<String>,
}

/// All that is asked for one node, apart from rules.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Evidence {
    pub pin: Choice,
    /// From the certificate that our CA signed.
    pub issued: Choice,
    /// From the certificate that a compiler saw.
    pub trusted: Choice,
    /// Whether nothing but a shared token or certificate vouches for its name.
    pub is_name_claimed: bool,
    /// Whether it wrote its `trusted` fact itself, as under `puppet apply`.
    pub is_trust_claimed: bool,
}

/// A node's role and environment, and why.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default)]
pub struct Placement {
    pub role: Option<String>,
    pub source: Option<RoleSource>,
    /// Whether the role rests on nothing but the node's own word.
    pub is_claimed: bool,
    pub environment: Option<String>,
    /// `rule` stands for the role's own environment.
    pub environment_source: Option<RoleSource>,
    /// The roles whose rules all match. Such a node gets no classification until that is settled.
    pub conflict: Vec<String>,
    /// What was asked for and not given.
    pub notes: Vec<String>,
}

/// A node whose role or environment a change alters.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Move {
    pub node: String,
    pub from: Placement,
    pub to: Placement,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct RoleChange {
    /// The roles that differ.
    pub roles: Vec<String>,
    /// How many nodes have a role that would give other classes or parameters.
    pub reclassified: u64,
    /// The first 200.
    pub moves: List<Move>,
}

impl Placement {
    pub fn is_elsewhere(&self, other: &Self) -> bool {
        (&self.role, &self.environment, &self.conflict) != (&other.role, &other.environment, &other.conflict)
    }
}

fn or_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(deserializer: D) -> Result<T, D::Error> {
    Ok(Option::deserialize(deserializer)?.unwrap_or_default())
}

fn classes<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Classes, D::Error> {
    let wrong = || serde::de::Error::custom("expected a list of names, or a map of names to their parameters");
    let entry = |(name, parameters)| match parameters {
        Value::Null => Ok((name, JsonObject::new())),
        Value::Object(parameters) => Ok((name, parameters)),
        _ => Err(wrong()),
    };
    match Value::deserialize(deserializer)? {
        Value::Null => Ok(Classes::new()),
        Value::Object(map) => map.into_iter().map(entry).collect(),
        Value::Array(names) => {
            names.iter().map(|name| entry((name.as_str().ok_or_else(wrong)?.to_owned(), Value::Null))).collect()
        }
        _ => Err(wrong()),
    }
}
