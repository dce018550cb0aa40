//! What a run did, in full.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::fleet::run::Run;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct RunContent {
    pub events: Vec<ResourceEvent>,
    pub logs: Vec<LogLine>,
    pub metrics: Vec<Metric>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct RunDetail {
    #[serde(flatten)]
    pub run: Run,
    /// The Puppet Server that passed the report on.
    pub compiler: Option<String>,
    /// Missing for a run that only Thenward's agent has reported.
    pub content: Option<RunContent>,
    /// Whether values, diffs and the logs below warnings are left out, as they are for viewers.
    pub is_redacted: bool,
}

words! {
    pub enum EventStatus { Failure, Success, Noop, Skipped, Audit }
}

/// One thing that a run changed, would have changed, or could not.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct ResourceEvent {
    pub resource_type: String,
    pub resource_title: String,
    pub status: EventStatus,
    pub at: DateTime<Utc>,
    pub name: Option<String>,
    pub property: Option<String>,
    pub old_value: Value,
    pub new_value: Value,
    pub message: Option<String>,
    pub diff: Option<String>,
    pub file: Option<String>,
    pub line: Option<i64>,
    pub containment_path: Option<Vec<String>>,
    pub corrective: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default)]
pub struct LogLine {
    pub level: String,
    pub source: String,
    pub message: String,
    /// As the node wrote it.
    pub time: String,
    pub tags: Vec<String>,
    pub file: Option<String>,
    pub line: Option<i64>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Metric {
    pub category: String,
    pub name: String,
    #[cfg_attr(feature = "openapi", schema(value_type = f64))]
    pub value: serde_json::Number,
}

/// What PuppetDB's API says of a report beyond its summary.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PuppetHeader {
    pub hash: String,
    pub status: Option<String>,
    pub noop_pending: Option<bool>,
    pub puppet_version: Option<String>,
    pub report_format: Option<i64>,
    pub configuration_version: Option<String>,
    pub producer: Option<String>,
    pub catalog_uuid: Option<String>,
    pub code_id: Option<String>,
    pub job_id: Option<String>,
    pub cached_catalog_status: Option<String>,
}

/// The runs in which one resource changed on one node.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct ResourceHistory {
    pub node: String,
    pub resource: String,
    pub times: u64,
    pub last_at: DateTime<Utc>,
    /// The last that changed it.
    pub last_run: i64,
    /// The node's last good run before the first of them, if one is still kept.
    pub run_before: Option<i64>,
}

/// A resource that each of some nodes' recent runs has changed.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct RestlessResource {
    pub resource: String,
    pub nodes: u64,
    /// The most runs in a row on any of them.
    pub runs: u32,
}

impl ResourceEvent {
    /// An event that says nothing but what became of a resource.
    pub fn bare(resource_type: &str, resource_title: &str, status: EventStatus, at: DateTime<Utc>) -> Self {
        Self {
            resource_type: resource_type.to_owned(),
            resource_title: resource_title.to_owned(),
            status,
            at,
            name: None,
            property: None,
            old_value: Value::Null,
            new_value: Value::Null,
            message: None,
            diff: None,
            file: None,
            line: None,
            containment_path: None,
            corrective: false,
        }
    }
}

impl LogLine {
    pub fn is_error(&self) -> bool {
        matches!(self.level.as_str(), "err" | "crit" | "alert" | "emerg")
    }
}

impl RunContent {
    /// Removes what may quote a file or a parameter. What went wrong stays.
    pub fn redact(&mut self) {
        self.logs.retain(|line| line.is_error() || line.level == "warning");
        for event in &mut self.events {
            event.old_value = Value::Null;
            event.new_value = Value::Null;
            event.diff = None;
            event.message.take_if(|_| event.status != EventStatus::Failure);
        }
    }
}
