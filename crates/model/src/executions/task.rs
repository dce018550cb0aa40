//! Tasks, as their metadata describes them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// A task that nodes can run. The fields have the names that Bolt's metadata files use.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default)]
pub struct Task {
    pub name: String,
    pub description: Option<String>,
    pub supports_noop: bool,
    pub parameters: BTreeMap<String, TaskParameter>,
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
