//! Roles, which give nodes their classes, parameters and environment, and the reasons why a node has its role.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use crate::JsonObject;
use crate::core::list::List;
use crate::executions::execution::ExecutionId;
use crate::fleet::node::NodeState;

/// The name of the role that applies to every node, beneath the node's own role.
pub const BASE: &str = "base";
/// The environment of a node for which nothing names one.
pub const DEFAULT_ENVIRONMENT: &str = "production";

/// Puppet classes by name, each with its parameters.
pub type Classes = BTreeMap<String, JsonObject>;
/// The definitions of roles, by name.
pub type Roles = BTreeMap<String, Role>;

words! {
    /// Where a node's role or environment comes from. From strongest to weakest: an admin's `pin`, the node's
    /// `certificate`, a role's `rule`, and the node's own `fact`.
    pub enum RoleSource { Pin, Certificate, Rule, Fact }
}

words! {
    /// Whether a role's nodes converge when the exports that they collect change. With `suggest`, they wait for a
    /// person to converge them.
    #[derive(Default)]
    pub enum Subscriptions { Off, #[default] Suggest, On }
}

/// The definition of a role, which gives its nodes classes, parameters and an environment.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default, deny_unknown_fields)]
pub struct Role {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    /// The name of the role that this one builds on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub inherits: Option<String>,
    /// A selector for the nodes that get this role. It may use only `name` and `facts`.
    #[serde(rename = "match", skip_serializing_if = "Option::is_none")]
    pub rule: Option<String>,
    /// Whether the role is denied to nodes that merely claim it, for example through a fact that they control.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub protected: bool,
    /// The default environment of the role's nodes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub environment: Option<String>,
    /// The environments that a node may choose in place of the default.
    #[serde(skip_serializing_if = "Vec::is_empty", deserialize_with = "null_as_default")]
    pub environments: Vec<String>,
    /// Patterns, such as `feature_*`, of the environments that a job may try, or pin the role's nodes to.
    #[serde(skip_serializing_if = "Vec::is_empty", deserialize_with = "null_as_default")]
    pub trial_environments: Vec<String>,
    /// The classes to apply: a list of names, or a map of names to their parameters.
    #[serde(skip_serializing_if = "BTreeMap::is_empty", deserialize_with = "deserialize_classes")]
    #[cfg_attr(feature = "openapi", schema(value_type = Object))]
    pub classes: Classes,
    /// The top-level parameters that the role's nodes get.
    #[serde(skip_serializing_if = "JsonObject::is_empty", deserialize_with = "null_as_default")]
    #[cfg_attr(feature = "openapi", schema(value_type = Object))]
    pub parameters: JsonObject,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subscriptions: Option<Subscriptions>,
    /// How long a node may be out of contact before it is decommissioned, such as `7d`, or `never`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expire_after: Option<String>,
}

/// A role and a summary of its nodes. The role may be defined, or only named by some nodes.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct RoleStatus {
    pub name: String,
    /// Null if nodes name the role and nobody has defined it.
    pub definition: Option<Role>,
    /// The environment, classes and parameters that the role gives, including all that it inherits.
    pub gives: Vec<RoleSetting>,
    /// The number of the role's nodes in each state.
    pub states: BTreeMap<NodeState, u64>,
    /// The number of nodes that got the role from each source.
    pub sources: BTreeMap<RoleSource, u64>,
    /// The number of nodes that match both this role's rule and another role's.
    pub conflicts: u64,
}

words! {
    /// The kind of setting that a role gives its nodes.
    pub enum GiftKind { Environment, Class, Parameter }
}

/// One setting that a role gives its nodes: the environment, a class or a parameter.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct RoleSetting {
    pub kind: GiftKind,
    /// The name of the class or the parameter. A class's parameter is `CLASS::NAME`. Empty for the environment.
    pub name: String,
    /// The parameter's value, or the environment's name. Null for a class.
    pub value: Value,
    /// The role that defines the setting, which may be an inherited one.
    pub from: String,
    /// Whether `from` names a trait, and not a role.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_from_trait: bool,
    /// The inherited roles whose different value this setting overrides.
    pub overrides: Vec<String>,
}

/// A node's classes, parameters and environment, as an external node classifier (ENC) prints them for Puppet.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Classification {
    #[cfg_attr(feature = "openapi", schema(value_type = Object))]
    pub classes: Classes,
    #[cfg_attr(feature = "openapi", schema(value_type = Object))]
    pub parameters: JsonObject,
    pub environment: Option<String>,
    /// Whether `environment` is a trial environment for one job, so that the answer must not be cached.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_trial: bool,
}

/// An execution's pin of a node to an environment.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct ExecutionPin {
    pub execution: ExecutionId,
    pub environment: String,
    /// The environment that the node was in before.
    pub own_environment: String,
}

/// A role and an environment, as a pin, a certificate or a token sets them. Either may be left out.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default, deny_unknown_fields)]
pub struct Choice {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub role: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub environment: Option<String>,
}

/// The pin and the certificate data that bear on one node's role, and how far the node's identity is proven.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RoleEvidence {
    /// The role and environment that an admin has set for the node.
    pub pin: Choice,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub execution_pin: Option<Box<ExecutionPin>>,
    /// The environment that an unpinned node has yet to run in again. Left to itself, Puppet stays in the last one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub returns_to: Option<String>,
    /// The role and environment in the certificate that Thenward's CA signed.
    pub issued: Choice,
    /// The role and environment in the certificate that a compiler saw.
    pub trusted: Choice,
    /// Whether only a shared token or a shared certificate vouches for the node's name.
    pub is_name_claimed: bool,
    /// Whether the node wrote its `trusted` fact itself, as it does under `puppet apply`.
    pub is_trust_claimed: bool,
}

/// The role and environment that a node gets, and why.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default)]
pub struct Placement {
    pub role: Option<String>,
    /// Where the role comes from.
    pub source: Option<RoleSource>,
    /// Whether the role rests only on what the node says about itself.
    pub is_claimed: bool,
    pub environment: Option<String>,
    /// Where the environment comes from. `rule` means that it is the role's default environment.
    pub environment_source: Option<RoleSource>,
    /// The roles whose rules match the node, if there are several. The node gets no classification until the conflict
    /// is resolved.
    pub conflict: Vec<String>,
    /// The traits whose rules match the node, in order of name.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub traits: Vec<String>,
    /// Two of the traits that give one parameter different values, if any do. The node then gets no classification.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub conflicting_traits: Vec<String>,
    /// Those of the traits that rest only on what the node says about itself.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub claimed_traits: Vec<String>,
    /// A sentence for each role, trait or environment that was asked for and not given.
    pub notes: Vec<String>,
}

/// A node whose role or environment is altered by a change to the roles.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Move {
    pub node: String,
    pub from: Placement,
    pub to: Placement,
}

/// The effect of a change to the roles.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct RoleChange {
    /// The names of the roles whose definitions differ.
    pub roles: Vec<String>,
    /// The names of the traits whose definitions differ.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub traits: Vec<String>,
    /// The number of nodes whose role or traits would give different classes or parameters.
    pub reclassified: u64,
    /// The first 200 nodes whose role, traits or environment would change.
    pub moves: List<Move>,
    /// Why the change is refused unless it is forced: it deletes a role that nodes have, or puts nodes in conflict.
    #[serde(default)]
    pub objections: Vec<String>,
    /// A sentence for each part of a changed rule that is probably a mistake, such as a fact that no node has.
    #[serde(default)]
    pub warnings: Vec<String>,
    /// Identifies the definitions that are replaced and every move, including the moves that are not listed.
    #[serde(default)]
    pub digest: String,
}

impl Choice {
    /// Whether neither a role nor an environment is chosen.
    pub fn is_empty(&self) -> bool {
        self.role.is_none() && self.environment.is_none()
    }
}

impl Placement {
    /// The roles, or else the traits, whose conflict keeps the node from being classified.
    pub fn in_conflict(&self) -> &[String] {
        if self.conflict.is_empty() { &self.conflicting_traits } else { &self.conflict }
    }

    /// Whether the two placements differ in role, traits, environment or conflict. Sources and notes do not count.
    pub fn is_elsewhere(&self, other: &Self) -> bool {
        self.role != other.role
            || self.environment != other.environment
            || self.conflict != other.conflict
            || self.traits != other.traits
    }
}

impl Move {
    /// Says what changes for the node, in words that follow its name.
    pub fn describe(&self) -> String {
        let Self { from, to, .. } = self;
        let without_traits = |placement: &Placement| Placement { traits: Vec::new(), ..placement.clone() }.to_string();
        let mut parts = Vec::new();
        if without_traits(from) != without_traits(to) {
            parts.push(format!("moves from {} to {}", without_traits(from), without_traits(to)));
        }
        for (verb, having, lacking) in [("gains", to, from), ("loses", from, to)] {
            let names: Vec<_> = having.traits.iter().filter(|name| !lacking.traits.contains(name)).cloned().collect();
            parts.extend((!names.is_empty()).then(|| format!("{verb} {}", names.join(" and "))));
        }
        parts.join(", and ")
    }
}

/// Deserializes null as the default value, because a YAML key with nothing after it is null.
pub(super) fn null_as_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    deserializer: D,
) -> Result<T, D::Error> {
    Ok(Option::deserialize(deserializer)?.unwrap_or_default())
}

impl std::fmt::Display for Placement {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let role = self.role.as_deref().unwrap_or("no role");
        match (&self.conflict[..], &self.environment) {
            ([], None) => formatter.write_str(role),
            ([], Some(environment)) => write!(formatter, "{role} in {environment}"),
            (rivals, _) => write!(formatter, "a conflict of {}", rivals.join(" and ")),
        }?;
        if !self.traits.is_empty() {
            write!(formatter, ", with {}", self.traits.join(" and "))?;
        }
        Ok(())
    }
}

/// Deserializes a role's classes from null, a list of names, or a map of names to their parameters.
pub(super) fn deserialize_classes<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Classes, D::Error> {
    let wrong_shape = || serde::de::Error::custom("Expected a list of names, or a map of names to their parameters");
    let from_list_item = |item| match item {
        Value::String(name) => Ok((name, JsonObject::new())),
        _ => Err(wrong_shape()),
    };
    let from_map_entry = |(name, parameters)| match parameters {
        Value::Null => Ok((name, JsonObject::new())),
        Value::Object(parameters) => Ok((name, parameters)),
        _ => Err(wrong_shape()),
    };
    match Value::deserialize(deserializer)? {
        Value::Null => Ok(Classes::new()),
        Value::Object(map) => map.into_iter().map(from_map_entry).collect(),
        Value::Array(items) => items.into_iter().map(from_list_item).collect(),
        _ => Err(wrong_shape()),
    }
}
