//! Reads other tools' formats into Thenward's model.
//!
//! A node's data arrives as a PuppetDB [`command`], a [`puppet_report`], a [`chef`] message or an [`import`] from
//! another PuppetDB or its [`archive`],
//! and each of these becomes a [`Submission`]. [`nagios`], [`notice`], [`puppet_ca`] and
//! [`user_data`] each handle one further format. [`json`] and [`yaml`] hold what the readers share, and
//! [`mask`] takes our own secrets out of a message before it is read. [`task_input`] checks a task's parameters
//! against the [`puppet_type`]s in its metadata.
//!
//! This crate does no I/O.

pub mod archive;
pub mod catalog;
pub mod chef;
mod chef_inventory;
pub mod command;
pub mod compiled_catalog;
pub mod git_push;
pub mod import;
pub mod json;
pub mod mask;
pub mod nagios;
pub mod notice;
pub mod puppet_ca;
pub mod puppet_report;
mod puppet_run;
pub mod puppet_type;
mod resource_status;
pub mod task_input;
pub mod user_data;
pub mod yaml;

use chrono::{DateTime, Utc};
use thenward_model::fleet::package::PackageReport;
use thenward_model::fleet::report::{PuppetHeader, RunContent};
use thenward_model::fleet::run::Report;

use self::catalog::Catalog;

/// The size limit of a PuppetDB command, after decompression.
pub const MAX_BYTES: usize = 64 << 20;

/// Why an input cannot be read. The message names the field, and quotes at most a few words, since viewers see it.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{0}")]
pub struct Malformed(pub String);

/// One piece of data about a node, whichever format it arrived in.
#[derive(Debug)]
pub struct Submission {
    pub node: String,
    pub envelope: Envelope,
    pub content: Content,
}

/// Where and when a submission was produced.
#[derive(Debug, Clone, Default)]
pub struct Envelope {
    pub environment: Option<String>,
    /// The name of the compiler that sent the submission.
    pub producer: Option<String>,
    /// When the submission was produced, by the compiler's clock. A node's commands are ordered by this time.
    pub produced_at: Option<DateTime<Utc>>,
    /// When another PuppetDB received the submission, if it was imported from one.
    pub received_at: Option<DateTime<Utc>>,
}

/// What a submission says about its node.
#[derive(Debug)]
pub enum Content {
    Facts {
        /// The node's facts, as the text of a JSON object that is known to parse.
        json: String,
        /// The node's packages, if the format has a place for them.
        packages: Option<PackageReport>,
    },
    Catalog(Box<Catalog>),
    Run(Box<ReportedRun>),
    Deactivation,
    /// The type and the name of each input that a compile used, such as a Hiera key.
    CatalogInputs {
        catalog_uuid: String,
        inputs: Vec<[String; 2]>,
    },
    /// Says whether the node may be expired when it has been away for long.
    Expiration {
        may_expire: bool,
    },
}

/// A run of Puppet or Chef.
#[derive(Debug, Clone)]
pub struct ReportedRun {
    /// The run's summary.
    pub report: Report,
    /// The run's events, logs and metrics.
    pub content: RunContent,
    /// The fields that only Puppet's reports have.
    pub header: Option<PuppetHeader>,
    /// Names the group of nodes that share this run's code, if that is not the environment. For Chef it is
    /// `GROUP/POLICY`.
    pub code_scope: Option<String>,
    /// Chef's id for the machine.
    pub machine: Option<String>,
}

/// Returns the SHA-1 of a value with its keys sorted, which is how PuppetDB identifies things.
pub fn puppetdb_hash(value: &serde_json::Value) -> String {
    puppetdb_hash_of_json(&value.to_string())
}

/// Like [`puppetdb_hash`], for JSON that has its keys sorted and no spaces.
pub fn puppetdb_hash_of_json(json: &str) -> String {
    hex::encode(ring::digest::digest(&ring::digest::SHA1_FOR_LEGACY_USE_ONLY, json.as_bytes()))
}

/// Formats a time as PuppetDB writes it.
pub fn puppetdb_time(at: DateTime<Utc>) -> String {
    at.to_rfc3339_opts(chrono::SecondsFormat::Millis, true)
}
