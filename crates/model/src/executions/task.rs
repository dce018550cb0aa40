//! Tasks, as their metadata describes them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The key of the part of a task's result that is a secret.
pub const SENSITIVE_KEY: &str = "_sensitive";
/// The key under which a result holds output that is not a JSON object.
pub const OUTPUT_KEY: &str = "_output";

/// A task that nodes can run. The fields have the names that Bolt's metadata files use.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default)]
pub struct Task {
    pub name: String,
    pub description: Option<String>,
    pub supports_noop: bool,
    pub parameters: BTreeMap<String, TaskParameter>,
    /// Whether the task takes only the listed parameters. A task whose metadata has no `parameters` takes any.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub declares_parameters: bool,
    /// Whether lists leave the task out. It can still be run by its name.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub private: bool,
}

/// Returns the name by which a task is listed, which for `MODULE::init` is `MODULE`.
pub fn short_name(task: &str) -> &str {
    task.strip_suffix("::init").unwrap_or(task)
}

/// One parameter of a task.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default)]
pub struct TaskParameter {
    /// A Puppet type, such as `Optional[Integer]`.
    #[serde(rename = "type")]
    pub kind: Option<String>,
    pub description: Option<String>,
    pub default: Option<Value>,
    /// Whether the parameter's value is a secret.
    pub sensitive: bool,
}

/// A task that is available on some nodes of the fleet.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct FleetTask {
    #[serde(flatten)]
    pub task: Task,
    /// The number of nodes that have the task.
    pub nodes: u64,
}
