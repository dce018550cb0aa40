//! Other tools' formats, turned into Thenward's model at the edge.
//!
//! This crate knows no I/O. Every route by which a node's data arrives ends in a [`Submission`].

pub mod catalog;
pub mod chef;
pub mod command;
pub mod import;
pub mod json;
pub mod nagios;
pub mod notice;
pub mod puppet_ca;
pub mod puppet_report;
mod puppet_run;
pub mod user_data;
pub mod yaml;

use chrono::{DateTime, Utc};
use thenward_model::fleet::report::{PuppetHeader, RunContent};
use thenward_model::fleet::run::Report;

use self::catalog::Catalog;

/// After decompression.
pub const MAX_BYTES: usize = 64 << 20;

/// Names the field, and never quotes more than a few words, since viewers see it.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{0}")]
pub struct Malformed(pub String);

#[derive(Debug)]
pub struct Submission {
    pub node: String,
    pub envelope: Envelope,
    pub content: Content,
}

#[derive(Debug, Clone, Default)]
pub struct Envelope {
    pub environment: Option<String>,
    pub producer: Option<String>,
    /// By the compiler's clock, which puts commands in order.
    pub produced_at: Option<DateTime<Utc>>,
    /// When another PuppetDB received it.
    pub received_at: Option<DateTime<Utc>>,
}

#[derive(Debug)]
pub enum Content {
    /// A JSON object that is known to parse.
    Facts(String),
    Catalog(Box<Catalog>),
    Run(Box<ReportedRun>),
    Deactivation,
}

#[derive(Debug, Clone)]
pub struct ReportedRun {
    pub report: Report,
    pub content: RunContent,
    pub header: Option<PuppetHeader>,
    /// The nodes that share its code, where that is not just its environment.
    pub code_scope: Option<String>,
    /// Chef's id for the machine.
    pub machine: Option<String>,
}

/// SHA-1 of a value with its keys in order, as PuppetDB identifies things.
pub fn puppetdb_hash(value: &serde_json::Value) -> String {
    hex::encode(ring::digest::digest(&ring::digest::SHA1_FOR_LEGACY_USE_ONLY, value.to_string().as_bytes()))
}

/// A time as PuppetDB writes it.
pub fn puppetdb_time(at: DateTime<Utc>) -> String {
    at.to_rfc3339_opts(chrono::SecondsFormat::Millis, true)
}
