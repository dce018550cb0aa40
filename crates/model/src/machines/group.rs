//! Groups: a wanted number of machines of one role from one provider.

use std::time::Duration;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::core::span::Span;
use crate::executions::execution::ExecutionId;
use crate::machines::health::Metrics;

/// The metrics that every node gives.
pub const OWN_METRICS: [&str; 2] = ["load", "memory"];

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(deny_unknown_fields)]
pub struct GroupDefinition {
    pub role: String,
    pub provider: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub environment: Option<String>,
    #[serde(default)]
    pub min: u32,
    pub max: u32,
    /// Left out, it stays as it is, or starts as the group's size.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wanted: Option<u32>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rules: Vec<ScalingRule>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub schedule: Vec<ScheduledSize>,
    /// Actions, as a step's `do`, for a node that is about to go.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub drain: Option<Value>,
    /// A check, as a step's `ready`, that a new node must pass.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ready: Option<Value>,
    /// A selector for those that converge after a change. By default, the roles that collect this one's exports.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dependants: Option<String>,
    /// How long a new machine has to enrol.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub within: Option<Span>,
    /// Whether each change waits for a person.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub approval: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(deny_unknown_fields)]
pub struct ScalingRule {
    /// `load`, `memory`, `CHECK:LABEL` for a Nagios plugin's data, or the name of a value that is posted.
    pub metric: String,
    pub above: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub below: Option<f64>,
    /// How long it must stay past either.
    #[serde(default = "five_minutes")]
    pub window: Span,
    /// From the end of the last change.
    #[serde(default = "five_minutes")]
    pub cooldown: Span,
    /// How many machines come or go at once.
    #[serde(default = "one")]
    pub step: u32,
}

/// Until the next one, rules do not go below it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(deny_unknown_fields)]
pub struct ScheduledSize {
    pub cron: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub zone: Option<String>,
    pub wanted: u32,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Group {
    pub name: String,
    /// With `wanted` as it is now.
    #[serde(flatten)]
    pub definition: GroupDefinition,
    pub size: u32,
    /// The mean over its nodes, of those that are fresh.
    #[cfg_attr(feature = "openapi", schema(value_type = std::collections::BTreeMap<String, f64>))]
    pub metrics: Metrics,
    /// What it is doing, or why it is doing nothing.
    pub status: String,
    pub last_execution: Option<ExecutionId>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Sample {
    pub at: DateTime<Utc>,
    pub size: u32,
    pub wanted: u32,
    #[cfg_attr(feature = "openapi", schema(value_type = std::collections::BTreeMap<String, f64>))]
    pub metrics: Metrics,
}

impl GroupDefinition {
    /// How often its nodes are asked, and its history is written.
    pub fn pulse(&self) -> Duration {
        let quarters = self.rules.iter().map(|rule| rule.window.0 / 4);
        quarters.fold(Duration::from_secs(30), Duration::min).max(Duration::from_secs(1))
    }
}

impl ScalingRule {
    pub fn is_posted(&self) -> bool {
        !self.metric.contains(':') && !OWN_METRICS.contains(&self.metric.as_str())
    }
}

#[cfg(feature = "check")]
impl ScheduledSize {
    pub fn next_after(&self, after: DateTime<Utc>) -> Option<DateTime<Utc>> {
        let zone = crate::executions::workflow::zone_named(self.zone.as_deref().unwrap_or("UTC"))?.to_owned();
        crate::executions::workflow::Schedule { cron: self.cron.clone(), zone }.next_after(after)
    }
}

/// With no more digits than matter.
pub fn rounded(value: f64) -> f64 {
    let scale = if value.abs() >= 100.0 { 1.0 } else { 100.0 };
    (value * scale).round() / scale
}

fn five_minutes() -> Span {
    Span::seconds(300)
}

fn one() -> u32 {
    1
}
