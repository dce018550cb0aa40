//! PuppetDB's commands, as the stock terminus sends them.

use chrono::{DateTime, Utc};
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;
use thenward_model::core::text::shorten;
use thenward_model::executions::workflow::as_text;
use thenward_model::fleet::catalog::CatalogHeader;
use thenward_model::fleet::report::{EventStatus, LogLine, Metric, PuppetHeader, ResourceEvent, RunContent};

use crate::catalog::{Catalog, Graph};
use crate::json::{self, SoundObject, or_default};
use crate::puppet_run::PuppetRun;
use crate::{Content, Envelope, Malformed, Submission};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Command {
    ReplaceFacts,
    ReplaceCatalog,
    StoreReport,
    DeactivateNode,
}

impl Command {
    /// Puppet Server sends this when it tracks lookups, and fails the compile if it is refused.
    pub fn is_dropped(name: &str) -> bool {
        name.replace(' ', "_") == "replace_catalog_inputs"
    }

    pub fn named(name: &str, version: &str) -> Result<Self, Malformed> {
        let (command, known) = match name.replace(' ', "_").as_str() {
            "replace_facts" => (Self::ReplaceFacts, "5"),
            "replace_catalog" => (Self::ReplaceCatalog, "9"),
            "store_report" => (Self::StoreReport, "8"),
            "deactivate_node" => (Self::DeactivateNode, "3"),
            _ => {
                let known = "replace_facts, replace_catalog, store_report or deactivate_node";
                return Err(Malformed(format!("In “command”: “{}” is not supported. Use {known}", shorten(name, 40))));
            }
        };
        if version != known {
            return Err(Malformed(format!("In “version”: only version {known} of {name} is supported")));
        }
        Ok(command)
    }

    pub fn read(self, body: &[u8]) -> Result<Submission, Malformed> {
        let body = json::repair(body);
        match self {
            Self::ReplaceFacts => json::read::<RawFacts<'_>>(&body, "")?.submission(),
            Self::ReplaceCatalog => Ok(json::read::<RawCatalog<'_>>(&body, "")?.submission()),
            Self::StoreReport => Ok(json::read::<RawReport>(&body, "")?.submission()),
            Self::DeactivateNode => {
                let RawDeactivation { certname, producer_timestamp } = json::read(&body, "")?;
                let envelope = Envelope { produced_at: producer_timestamp, ..Envelope::default() };
                Ok(Submission { node: certname, envelope, content: Content::Deactivation })
            }
        }
    }
}

#[derive(Deserialize)]
struct RawDeactivation {
    certname: String,
    producer_timestamp: Option<DateTime<Utc>>,
}

#[derive(Deserialize)]
struct RawFacts<'a> {
    certname: String,
    environment: Option<String>,
    producer: Option<String>,
    producer_timestamp: DateTime<Utc>,
    #[serde(borrow)]
    values: &'a RawValue,
}

#[derive(Deserialize)]
struct RawCatalog<'a> {
    certname: String,
    environment: Option<String>,
    producer: Option<String>,
    producer_timestamp: DateTime<Utc>,
    version: Option<Value>,
    transaction_uuid: Option<String>,
    catalog_uuid: Option<String>,
    code_id: Option<String>,
    job_id: Option<String>,
    #[serde(borrow)]
    resources: &'a RawValue,
    edges: &'a RawValue,
}

/// Also a report as PuppetDB's query API gives it, once its lists are unwrapped.
#[derive(Deserialize)]
pub(crate) struct RawReport {
    certname: String,
    environment: Option<String>,
    producer: Option<String>,
    producer_timestamp: DateTime<Utc>,
    start_time: DateTime<Utc>,
    end_time: DateTime<Utc>,
    status: Option<String>,
    noop: Option<bool>,
    noop_pending: Option<bool>,
    corrective_change: Option<bool>,
    puppet_version: Option<String>,
    report_format: Option<i64>,
    configuration_version: Option<Value>,
    transaction_uuid: Option<String>,
    catalog_uuid: Option<String>,
    code_id: Option<String>,
    job_id: Option<String>,
    cached_catalog_status: Option<String>,
    #[serde(default, deserialize_with = "or_default")]
    resources: Vec<RawStatus>,
    #[serde(default, deserialize_with = "or_default")]
    logs: Vec<LogLine>,
    #[serde(default, deserialize_with = "or_default")]
    metrics: Vec<Metric>,
}

/// What became of one resource. The aliases are the names in a YAML report.
#[derive(Deserialize)]
pub(crate) struct RawStatus {
    resource_type: String,
    #[serde(alias = "title")]
    resource_title: String,
    #[serde(alias = "time")]
    timestamp: DateTime<Utc>,
    #[serde(default, deserialize_with = "or_default")]
    skipped: bool,
    file: Option<String>,
    line: Option<i64>,
    containment_path: Option<Vec<String>>,
    #[serde(default, deserialize_with = "or_default")]
    events: Vec<RawEvent>,
}

#[derive(Deserialize)]
struct RawEvent {
    status: EventStatus,
    #[serde(alias = "time")]
    timestamp: DateTime<Utc>,
    name: Option<String>,
    property: Option<String>,
    #[serde(default, alias = "previous_value")]
    old_value: Value,
    #[serde(default, alias = "desired_value")]
    new_value: Value,
    message: Option<String>,
    corrective_change: Option<bool>,
}

fn envelope(environment: Option<String>, producer: Option<String>, produced_at: DateTime<Utc>) -> Envelope {
    Envelope { environment, producer, produced_at: Some(produced_at), received_at: None }
}

impl RawFacts<'_> {
    fn submission(self) -> Result<Submission, Malformed> {
        json::read::<SoundObject>(self.values.get(), "values")?;
        Ok(Submission {
            node: self.certname,
            envelope: envelope(self.environment, self.producer, self.producer_timestamp),
            content: Content::Facts(self.values.get().to_owned()),
        })
    }
}

impl RawCatalog<'_> {
    fn submission(self) -> Submission {
        let Self { transaction_uuid, catalog_uuid, code_id, job_id, .. } = self;
        let version = self.version.as_ref().map(as_text);
        let header = CatalogHeader { version, transaction_uuid, catalog_uuid, code_id, job_id };
        let graph = Graph { resources: self.resources.get().to_owned(), edges: self.edges.get().to_owned() };
        Submission {
            node: self.certname,
            envelope: envelope(self.environment, self.producer, self.producer_timestamp),
            content: Content::Catalog(Box::new(Catalog::new(header, graph))),
        }
    }
}

impl RawReport {
    pub fn submission(self) -> Submission {
        let events = self.resources.into_iter().flat_map(RawStatus::events).collect();
        let run = PuppetRun {
            started_at: self.start_time,
            finished_at: self.end_time,
            uuid: self.transaction_uuid,
            noop: self.noop == Some(true),
            corrective: self.corrective_change == Some(true),
            was_completed: true,
            content: RunContent { events, logs: self.logs, metrics: self.metrics },
            header: PuppetHeader {
                hash: String::new(),
                status: self.status,
                noop_pending: self.noop_pending,
                puppet_version: self.puppet_version,
                report_format: self.report_format,
                configuration_version: self.configuration_version.as_ref().map(as_text),
                producer: self.producer.clone(),
                catalog_uuid: self.catalog_uuid,
                code_id: self.code_id,
                job_id: self.job_id,
                cached_catalog_status: self.cached_catalog_status,
            },
        };
        run.submission(self.certname, envelope(self.environment, self.producer, self.producer_timestamp))
    }
}

impl RawStatus {
    pub fn events(self) -> Vec<ResourceEvent> {
        let on_resource = |status, at| ResourceEvent {
            file: self.file.clone(),
            line: self.line,
            containment_path: self.containment_path.clone(),
            ..ResourceEvent::bare(&self.resource_type, &self.resource_title, status, at)
        };
        if self.skipped {
            return vec![on_resource(EventStatus::Skipped, self.timestamp)];
        }
        let event =
            |RawEvent { status, timestamp, name, property, old_value, new_value, message, corrective_change }| {
                let corrective = corrective_change == Some(true);
                ResourceEvent {
                    name,
                    property,
                    old_value,
                    new_value,
                    message,
                    corrective,
                    ..on_resource(status, timestamp)
                }
            };
        self.events.into_iter().map(event).collect()
    }
}
