//! The full report of a run: its resource events, log lines and metrics.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::fleet::run::Run;

/// The resource events, log lines and metrics of one run.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct RunContent {
    pub events: Vec<ResourceEvent>,
    pub logs: Vec<LogLine>,
    pub metrics: Vec<Metric>,
}

/// A run, with the content of its report.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct RunDetail {
    #[serde(flatten)]
    pub run: Run,
    /// The Puppet Server that forwarded the report.
    pub compiler: Option<String>,
    /// The report's content. Null for a run that only Thenward's agent has reported.
    pub content: Option<RunContent>,
    /// Whether values, diffs and log lines below warnings were left out, as they are for viewers.
    pub is_redacted: bool,
}

words! {
    /// The result of one resource event in a run.
    pub enum EventStatus { Failure, Success, Noop, Skipped, Audit }
}

/// One change to a resource that a run made, would have made, or failed to make.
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
    /// The classes and resources that contain the resource, outermost first.
    pub containment_path: Option<Vec<String>>,
    /// Whether the change repaired drift, instead of applying a change in the catalog.
    pub corrective: bool,
}

/// One line of a run's log.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default)]
pub struct LogLine {
    pub level: String,
    pub source: String,
    pub message: String,
    /// The time of the line, exactly as the node wrote it.
    pub time: String,
    pub tags: Vec<String>,
    pub file: Option<String>,
    pub line: Option<i64>,
}

/// One measurement in a run's report, such as a count of resources or a duration.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Metric {
    pub category: String,
    pub name: String,
    #[cfg_attr(feature = "openapi", schema(value_type = f64))]
    pub value: serde_json::Number,
}

/// The fields of a Puppet report that PuppetDB's API returns, and that a run's summary does not hold.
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

/// A summary of the runs that changed one resource on one node.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct ResourceHistory {
    pub node: String,
    pub resource: String,
    /// How many times the resource was changed.
    pub times: u64,
    pub last_at: DateTime<Utc>,
    /// The id of the last run that changed the resource.
    pub last_run: i64,
    /// The id of the node's last good run before the first change, if that run is still stored.
    pub run_before: Option<i64>,
}

/// A resource that is changed by every recent run on some nodes.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct AlwaysChangingResource {
    pub resource: String,
    /// The number of nodes on which the resource keeps changing.
    pub nodes: u64,
    /// The longest series of consecutive runs that changed the resource on any one node.
    pub runs: u32,
}

impl ResourceEvent {
    /// Makes an event that has only a resource, a status and a time.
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
    /// Moves the diffs that Puppet logs under `show_diff` to the events of their files.
    pub fn attach_diffs(&mut self) {
        let events = &mut self.events;
        self.logs.retain(|line| {
            let Some(path) = line.source.strip_suffix("]/content").filter(|_| line.message.starts_with("\n--- "))
            else {
                return true;
            };
            let title = path.rsplit_once("/File[").map(|(_, title)| title);
            let is_of_file = |event: &&mut ResourceEvent| {
                Some(event.resource_title.as_str()) == title && event.property.as_deref() == Some("content")
            };
            let event = events.iter_mut().find(is_of_file);
            event.map(|event| event.diff = Some(line.message.trim_start().to_owned())).is_none()
        });
    }

    /// Removes everything that may quote a file or a parameter. Errors, warnings and the messages of failures stay.
    pub fn redact(&mut self) {
        self.logs.retain(|line| line.is_error() || line.level == "warning");
        for event in &mut self.events {
            event.old_value = Value::Null;
            event.new_value = Value::Null;
            event.diff = None;
            if event.status != EventStatus::Failure {
                event.message = None;
            }
        }
    }
}
