//! Checks that keep running, and what is done when they fail.

use std::collections::BTreeMap;
use std::fmt;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::core::span::Span;
use crate::executions::execution::ExecutionId;

pub const MAX_METRICS: usize = 50;

pub type Metrics = BTreeMap<String, f64>;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Finding {
    Up,
    Down(String),
    /// The check itself is at fault, which proves neither.
    Unclear(String),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Reading {
    pub finding: Finding,
    pub metrics: Metrics,
}

words! {
    #[derive(Default)]
    pub enum Health { Failing, Flapping, #[default] Unknown, Passing }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default, deny_unknown_fields)]
pub struct CheckDefinition {
    /// A selector.
    pub nodes: String,
    /// As a step's `ready`.
    pub check: Value,
    pub interval: Span,
    /// How many answers in a row make it fail, and pass again.
    pub fails: u32,
    pub passes: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub heal: Option<Healing>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default, deny_unknown_fields)]
pub struct Healing {
    /// Tried in turn.
    pub ladder: Vec<Rung>,
    /// The most tries in any `period`, on all of the check's nodes together.
    pub budget: u32,
    pub period: Span,
    /// How long the check has to pass after each.
    pub within: Span,
    /// Whether each waits for a person.
    pub approval: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
pub enum Rung {
    /// The service of that name.
    Restart(String),
    Converge,
    Reboot,
    /// Only a machine that Thenward made.
    Replace,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct HealthCheck {
    pub name: String,
    #[serde(flatten)]
    pub definition: CheckDefinition,
    pub states: BTreeMap<Health, u64>,
    /// Whether healing has used up its budget, and waits for a person.
    pub is_stopped: bool,
    pub last_execution: Option<ExecutionId>,
}

/// One check on one node.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct NodeHealth {
    pub check: String,
    pub node: String,
    pub state: Health,
    pub since: DateTime<Utc>,
    /// What the check said when it did not pass.
    pub message: Option<String>,
    /// Whether healing has nothing left to try on it.
    pub is_given_up: bool,
}

impl From<Finding> for Reading {
    fn from(finding: Finding) -> Self {
        Self { finding, metrics: Metrics::new() }
    }
}

impl Default for CheckDefinition {
    fn default() -> Self {
        Self { nodes: String::new(), check: Value::Null, interval: Span::seconds(30), fails: 3, passes: 2, heal: None }
    }
}

impl Default for Healing {
    fn default() -> Self {
        Self { ladder: Vec::new(), budget: 5, period: Span::seconds(3600), within: Span::seconds(120), approval: false }
    }
}

impl fmt::Display for Rung {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Restart(service) => write!(formatter, "restart {service}"),
            Self::Converge => write!(formatter, "converge"),
            Self::Reboot => write!(formatter, "reboot"),
            Self::Replace => write!(formatter, "replace"),
        }
    }
}
