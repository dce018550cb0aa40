//! Health checks, which run on nodes at intervals, and the healing that follows when one fails.

use std::collections::BTreeMap;
use std::fmt;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::core::span::Span;
use crate::executions::execution::ExecutionId;

/// The largest number of metrics that are kept from one reading.
pub const MAX_METRICS: usize = 50;

/// Measured values, by the name of the metric.
pub type Metrics = BTreeMap<String, f64>;

/// The result of running a check once.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Finding {
    Up,
    /// The check failed, for the given reason.
    Down(String),
    /// The check itself could not be run, so the node counts as neither up nor down.
    Unclear(String),
}

/// A node's answer to one probe: the check's result, and any metrics that were measured.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Reading {
    pub finding: Finding,
    pub metrics: Metrics,
}

words! {
    /// The state of one health check on one node. `flapping` means that the result keeps changing.
    #[derive(Default)]
    pub enum Health { Failing, Flapping, #[default] Unknown, Passing }
}

/// The settings of a health check.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default, deny_unknown_fields)]
pub struct CheckDefinition {
    /// A selector for the nodes to check.
    pub nodes: String,
    /// The check to run, written like a step's `ready`.
    pub check: Value,
    /// Whether a task's sensitive values also go to nodes that only their own claims have selected.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub trust_claims: bool,
    pub interval: Span,
    /// How many bad results in a row make a node `failing`.
    pub fails: u32,
    /// How many good results in a row make a node `passing` again.
    pub passes: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub heal: Option<Healing>,
}

/// How to repair a node on which a health check is failing.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default, deny_unknown_fields)]
pub struct Healing {
    /// The repairs to try, in order, until the check passes.
    pub ladder: Vec<Repair>,
    /// The largest number of repairs within any `period`, counted over all of the check's nodes.
    pub budget: u32,
    pub period: Span,
    /// How long the check has to pass after each repair.
    pub within: Span,
    /// Whether each repair waits for a person's approval.
    pub approval: bool,
}

/// One repair in a health check's `ladder`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
pub enum Repair {
    /// Restarts the service with the given name.
    Restart(String),
    /// Runs Puppet or Chef.
    Converge,
    /// Reboots the node.
    Reboot,
    /// Replaces the machine with a new one. This applies only to machines that Thenward provisioned.
    Replace,
}

/// A health check, with its current status.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct HealthCheck {
    pub name: String,
    #[serde(flatten)]
    pub definition: CheckDefinition,
    /// The check's YAML, with its comments.
    pub source: String,
    /// The version of the definition, which is its `ETag`.
    pub version: String,
    /// The number of nodes in each state.
    pub states: BTreeMap<Health, u64>,
    /// Whether healing has used up its budget, and waits for a person to resume it.
    pub is_stopped: bool,
    pub last_execution: Option<ExecutionId>,
    /// The user or token for whom the check acts. It is null for the command line and the server itself.
    #[serde(default)]
    pub owner: Option<String>,
    /// Why the check is paused because of its owner, if it is. Whoever resumes or saves it then owns it.
    #[serde(default)]
    pub owner_pause: Option<String>,
}

/// The status of one health check on one node.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct NodeHealth {
    pub check: String,
    pub node: String,
    pub state: Health,
    /// When `state` last changed.
    pub since: DateTime<Utc>,
    /// The check's message, if it did not pass.
    pub message: Option<String>,
    /// Whether healing has no repair left to try on this node.
    pub is_given_up: bool,
}

/// The conditions for a list of nodes' health. A field that is `None` does not restrict the list.
#[derive(Debug, Clone, Copy, Default)]
pub struct HealthFilter<'a> {
    pub check: Option<&'a str>,
    pub node: Option<&'a str>,
    pub state: Option<Health>,
}

impl CheckDefinition {
    /// Whether healing may destroy a machine on which the check fails.
    pub fn may_replace(&self) -> bool {
        self.heal.as_ref().is_some_and(|heal| heal.ladder.contains(&Repair::Replace))
    }
}

impl From<Finding> for Reading {
    fn from(finding: Finding) -> Self {
        Self { finding, metrics: Metrics::new() }
    }
}

impl Default for CheckDefinition {
    fn default() -> Self {
        Self {
            nodes: String::new(),
            check: Value::Null,
            trust_claims: false,
            interval: Span::seconds(30),
            fails: 3,
            passes: 2,
            heal: None,
        }
    }
}

impl Default for Healing {
    fn default() -> Self {
        Self { ladder: Vec::new(), budget: 5, period: Span::seconds(3600), within: Span::seconds(120), approval: false }
    }
}

impl fmt::Display for Repair {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Restart(service) => write!(formatter, "restart {service}"),
            Self::Converge => write!(formatter, "converge"),
            Self::Reboot => write!(formatter, "reboot"),
            Self::Replace => write!(formatter, "replace"),
        }
    }
}
