//! Environments, and the pins that keep nodes in them.

use serde::{Deserialize, Serialize};

use crate::executions::execution::{ExecutionId, ExecutionState};
use crate::fleet::timeline::CodeVersion;

/// The environments that Puppet Server has, and those that nodes are in.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Environments {
    pub items: Vec<Environment>,
    /// Why Puppet Server could not be asked, if it could not.
    pub problem: Option<String>,
}

/// One environment.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Environment {
    pub name: String,
    /// The number of Puppet nodes that are in it.
    pub nodes: u64,
    /// Whether Puppet Server has it. Null if that was not asked.
    pub is_deployed: Option<bool>,
    /// The newest code version that a node has run in it.
    pub code: Option<CodeVersion>,
}

/// The nodes that one execution has pinned to one environment.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Pins {
    pub execution: ExecutionId,
    /// If the execution has ended, the pins stay until a person removes them.
    pub state: ExecutionState,
    pub environment: String,
    pub nodes: Vec<String>,
}
