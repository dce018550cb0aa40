//! Scaling groups. A group keeps a wanted number of machines that have one role and come from one provider.

use std::time::Duration;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::core::span::Span;
use crate::executions::execution::ExecutionId;
use crate::executions::start::StepPreview;
use crate::machines::health::Metrics;

/// The metrics that every node reports, without a health check.
pub const BUILT_IN_METRICS: [&str; 2] = ["load", "memory"];

/// The settings of a scaling group, which consists of all machines of one role from one provider.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(deny_unknown_fields)]
pub struct GroupDefinition {
    pub role: String,
    pub provider: String,
    /// The environment for the group's new machines.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub environment: Option<String>,
    #[serde(default)]
    pub min: u32,
    pub max: u32,
    /// The wanted number of machines. If it is left out, an existing group keeps its number and a new group starts at
    /// its current size.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wanted: Option<u32>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rules: Vec<ScalingRule>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub schedule: Vec<ScheduledSize>,
    /// The actions to run on a node before it is destroyed, written like a step's `do`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub drain: Option<Value>,
    /// A check that a new node must pass, written like a step's `ready`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ready: Option<Value>,
    /// A selector for the nodes to converge after the group changes. The default is the roles that collect the exports
    /// of the group's role.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dependants: Option<String>,
    /// How long a new machine has to enrol.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub within: Option<Span>,
    /// Whether each change to the group waits for a person's approval.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub approval: bool,
}

/// A rule that grows or shrinks a group according to one metric.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(deny_unknown_fields)]
pub struct ScalingRule {
    /// The metric: `load`, `memory`, `CHECK:LABEL` for a Nagios plugin's data, or the name of a posted value.
    pub metric: String,
    /// The value above which the group grows.
    pub above: f64,
    /// The value below which the group may shrink.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub below: Option<f64>,
    /// How long the metric must stay above `above` or below `below`.
    #[serde(default = "five_minutes")]
    pub window: Span,
    /// How long to wait after the last change to the group has ended.
    #[serde(default = "five_minutes")]
    pub cooldown: Span,
    /// How many machines are added or removed at once.
    #[serde(default = "one")]
    pub step: u32,
}

/// A size that a group takes on a schedule. Until the next scheduled size, rules do not shrink the group below it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(deny_unknown_fields)]
pub struct ScheduledSize {
    pub cron: String,
    /// The time zone of `cron`. The default is UTC.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub zone: Option<String>,
    pub wanted: u32,
}

/// A scaling group, with its current status.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Group {
    pub name: String,
    /// The group's settings, in which `wanted` has its current value.
    #[serde(flatten)]
    pub definition: GroupDefinition,
    /// The group's YAML, with its comments.
    pub source: String,
    /// The version of the definition, which is its `ETag`. The wanted size is no part of it.
    pub version: String,
    /// The number of machines that the group has.
    pub size: u32,
    /// The mean of each metric over the group's nodes, leaving out stale values.
    #[cfg_attr(feature = "openapi", schema(value_type = std::collections::BTreeMap<String, f64>))]
    pub metrics: Metrics,
    /// What the group is doing, or why it is doing nothing.
    pub status: String,
    pub last_execution: Option<ExecutionId>,
    /// The user or token for whom the group acts. It is null for the command line and the server itself.
    #[serde(default)]
    pub owner: Option<String>,
    /// Why the group is paused because of its owner, if it is. Whoever saves it then owns it.
    #[serde(default)]
    pub owner_pause: Option<String>,
}

/// A request to change a group's wanted size.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(deny_unknown_fields)]
pub struct Resize {
    pub wanted: u32,
    /// The wanted size that the caller last read. The request is refused if the wanted size has changed since.
    pub from: Option<u32>,
}

/// What a change to a group would start.
#[derive(Debug, Clone, PartialEq)]
pub struct GroupPreview {
    /// The number of machines that the group has.
    pub size: u32,
    /// The number of machines that the group would want.
    pub wanted: u32,
    /// The machines that `steps` would destroy.
    pub leaving: Vec<String>,
    pub steps: Vec<StepPreview>,
}

/// One point in the history of a group's size and metrics.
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
    /// Returns how often the group's nodes are probed and its history is sampled. This is a quarter of the shortest
    /// rule's window, kept between 1 and 30 seconds.
    pub fn sample_interval(&self) -> Duration {
        let longest = Duration::from_secs(30);
        let shortest_window = self.rules.iter().map(|rule| rule.window.0).min();
        shortest_window.map_or(longest, |window| window / 4).clamp(Duration::from_secs(1), longest)
    }
}

impl ScalingRule {
    /// Whether the rule's metric is posted to the API, instead of being measured on the nodes.
    pub fn is_posted(&self) -> bool {
        !self.metric.contains(':') && !BUILT_IN_METRICS.contains(&self.metric.as_str())
    }
}

#[cfg(feature = "check")]
impl ScheduledSize {
    /// Returns the first scheduled time after `after`, or `None` if there is none or the schedule is invalid.
    pub fn next_after(&self, after: DateTime<Utc>) -> Option<DateTime<Utc>> {
        use crate::executions::workflow::{Schedule, zone_named};
        let zone = zone_named(self.zone.as_deref().unwrap_or("UTC"))?.to_owned();
        Schedule { cron: self.cron.clone(), zone }.next_after(after)
    }
}

/// Rounds a metric for display: to a whole number from 100 up, and otherwise to two decimal places.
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
