//! Reads PuppetDB's commands, as the stock PuppetDB terminus of Puppet Server sends them.

use chrono::{DateTime, Utc};
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;
use thenward_model::core::text::shorten;
use thenward_model::executions::workflow::as_text;
use thenward_model::fleet::catalog::CatalogHeader;
use thenward_model::fleet::package::{self, Package};
use thenward_model::fleet::report::{LogLine, Metric, PuppetHeader, RunContent};

use crate::catalog::{Catalog, Graph};
use crate::json::{self, ValidObject, or_default};
use crate::mask;
use crate::puppet_run::PuppetRun;
use crate::resource_status::ListedEvents;
use crate::{Content, Envelope, Malformed, Submission};

/// A PuppetDB command that Thenward supports.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Command {
    ReplaceFacts,
    ReplaceCatalog,
    StoreReport,
    DeactivateNode,
    ReplaceCatalogInputs,
    ConfigureExpiration,
}

impl Command {
    pub const ALL: [Self; 6] = [
        Self::ReplaceFacts,
        Self::ReplaceCatalog,
        Self::StoreReport,
        Self::DeactivateNode,
        Self::ReplaceCatalogInputs,
        Self::ConfigureExpiration,
    ];

    /// Finds a command by its name, written with spaces or underscores.
    pub fn named(name: &str, version: &str) -> Result<Self, Malformed> {
        let Some(command) = Self::ALL.into_iter().find(|command| command.name() == name.replace(' ', "_")) else {
            let (name, known) = (shorten(name, 40), Self::ALL.map(Self::name).join(", "));
            return Err(Malformed(format!("In “command”: “{name}” is not supported. Use one of {known}")));
        };
        if version != command.version() {
            return Err(Malformed(format!("In “version”: only version {} of {name} is supported", command.version())));
        }
        Ok(command)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::ReplaceFacts => "replace_facts",
            Self::ReplaceCatalog => "replace_catalog",
            Self::StoreReport => "store_report",
            Self::DeactivateNode => "deactivate_node",
            Self::ReplaceCatalogInputs => "replace_catalog_inputs",
            Self::ConfigureExpiration => "configure_expiration",
        }
    }

    /// The one version of the command that is supported.
    pub fn version(self) -> &'static str {
        match self {
            Self::ReplaceFacts => "5",
            Self::ReplaceCatalog => "9",
            Self::StoreReport => "8",
            Self::DeactivateNode => "3",
            Self::ReplaceCatalogInputs | Self::ConfigureExpiration => "1",
        }
    }

    /// Reads a body that has the command's name and version beside its payload, as Foreman sends it.
    pub fn read_wrapped(body: &[u8]) -> Result<Submission, Malformed> {
        let text = json::repair(body);
        let Wrapper { command, version, payload } = json::read(&text, "")?;
        Self::named(&command, &as_text(&version))?.read(payload.get().as_bytes())
    }

    /// Reads the command's JSON body.
    pub fn read(self, body: &[u8]) -> Result<Submission, Malformed> {
        let body = json::repair(body);
        let body = if matches!(self, Self::ReplaceCatalog) { mask::catalog(&body) } else { mask::json(&body) };
        match self {
            Self::ReplaceFacts => json::read::<RawFacts<'_>>(&body, "")?.into_submission(),
            Self::ReplaceCatalog => Ok(json::read::<RawCatalog<'_>>(&body, "")?.into_submission()),
            Self::StoreReport => Ok(json::read::<RawReport>(&body, "")?.into_submission()),
            Self::DeactivateNode => {
                let RawDeactivation { certname, producer_timestamp } = json::read(&body, "")?;
                let envelope = Envelope { produced_at: producer_timestamp, ..Envelope::default() };
                Ok(Submission { node: certname, envelope, content: Content::Deactivation })
            }
            Self::ReplaceCatalogInputs => {
                let RawInputs { certname, producer_timestamp, catalog_uuid, inputs } = json::read(&body, "")?;
                let envelope = Envelope { produced_at: producer_timestamp, ..Envelope::default() };
                Ok(Submission { node: certname, envelope, content: Content::CatalogInputs { catalog_uuid, inputs } })
            }
            Self::ConfigureExpiration => {
                let RawExpiration { certname, producer_timestamp, expire } = json::read(&body, "")?;
                let envelope = Envelope { produced_at: producer_timestamp, ..Envelope::default() };
                Ok(Submission { node: certname, envelope, content: Content::Expiration { may_expire: expire.facts } })
            }
        }
    }
}

/// The body of `deactivate_node`.
#[derive(Deserialize)]
struct RawDeactivation {
    certname: String,
    producer_timestamp: Option<DateTime<Utc>>,
}

#[derive(Deserialize)]
struct Wrapper<'a> {
    command: String,
    version: Value,
    #[serde(borrow)]
    payload: &'a RawValue,
}

/// The body of `replace_catalog_inputs`.
#[derive(Deserialize)]
struct RawInputs {
    certname: String,
    producer_timestamp: Option<DateTime<Utc>>,
    catalog_uuid: String,
    inputs: Vec<[String; 2]>,
}

/// The body of `configure_expiration`.
#[derive(Deserialize)]
struct RawExpiration {
    certname: String,
    producer_timestamp: Option<DateTime<Utc>>,
    expire: ExpiringParts,
}

#[derive(Deserialize)]
struct ExpiringParts {
    facts: bool,
}

/// The body of `replace_facts`.
#[derive(Deserialize)]
struct RawFacts<'a> {
    certname: String,
    environment: Option<String>,
    producer: Option<String>,
    producer_timestamp: DateTime<Utc>,
    #[serde(borrow)]
    values: &'a RawValue,
    /// The name, version and provider of each package.
    #[serde(default, deserialize_with = "or_default")]
    package_inventory: Vec<[String; 3]>,
}

/// The body of `replace_catalog`.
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

/// The body of `store_report`. A report from PuppetDB's query API has this form too, once its lists are unwrapped.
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
    resources: ListedEvents,
    #[serde(default, deserialize_with = "or_default")]
    logs: Vec<LogLine>,
    #[serde(default, deserialize_with = "or_default")]
    metrics: Vec<Metric>,
}

fn envelope(environment: Option<String>, producer: Option<String>, produced_at: DateTime<Utc>) -> Envelope {
    Envelope { environment, producer, produced_at: Some(produced_at), received_at: None }
}

impl RawFacts<'_> {
    fn into_submission(self) -> Result<Submission, Malformed> {
        json::read::<ValidObject>(self.values.get(), "values")?;
        let to_package = |[name, version, provider]: [String; 3]| Package { name, version, provider };
        let packages = package::checked(self.package_inventory.into_iter().map(to_package).collect());
        Ok(Submission {
            node: self.certname,
            envelope: envelope(self.environment, self.producer, self.producer_timestamp),
            content: Content::Facts { json: self.values.get().to_owned(), packages: Some(packages) },
        })
    }
}

impl RawCatalog<'_> {
    fn into_submission(self) -> Submission {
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
    pub fn into_submission(self) -> Submission {
        let run = PuppetRun {
            started_at: self.start_time,
            finished_at: self.end_time,
            uuid: self.transaction_uuid,
            noop: self.noop == Some(true),
            corrective: self.corrective_change == Some(true),
            was_completed: true,
            content: RunContent { events: self.resources.0, logs: self.logs, metrics: self.metrics },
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
        run.into_submission(self.certname, envelope(self.environment, self.producer, self.producer_timestamp))
    }
}
