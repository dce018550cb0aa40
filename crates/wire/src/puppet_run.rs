//! Works out the state and the summary of a Puppet run, whichever format its report came in.

use chrono::{DateTime, Utc};
use serde_json::json;
use thenward_model::core::text::shorten;
use thenward_model::fleet::report::{LogLine, PuppetHeader, RunContent};
use thenward_model::fleet::run::{Report, ResourceCounts, RunState};

use crate::{Content, Envelope, ReportedRun, Submission, puppetdb_hash, puppetdb_time};

/// The length to which the message in a run's summary is shortened.
pub const MAX_MESSAGE_CHARS: usize = 2000;

/// What a `store_report` command and a YAML report both say about a run.
pub struct PuppetRun {
    pub started_at: DateTime<Utc>,
    pub finished_at: DateTime<Utc>,
    pub uuid: Option<String>,
    pub noop: bool,
    /// Whether the report says that the run corrected drift.
    pub corrective: bool,
    /// Whether Puppet reached the end of its transaction. Only a YAML report can say that it did not.
    pub was_completed: bool,
    pub header: PuppetHeader,
    pub content: RunContent,
}

impl PuppetRun {
    /// Turns the run into a submission, and gives it the hash by which PuppetDB's API identifies a report.
    pub fn into_submission(mut self, node: String, envelope: Envelope) -> Submission {
        self.header.hash = puppetdb_hash(&json!({
            "certname": node,
            "configuration_version": self.header.configuration_version,
            "end_time": puppetdb_time(self.finished_at),
            "producer_timestamp": envelope.produced_at.map(puppetdb_time),
            "puppet_version": self.header.puppet_version,
            "report_format": self.header.report_format,
            "start_time": puppetdb_time(self.started_at),
            "transaction_uuid": self.uuid,
        }));
        let report = self.summary(envelope.environment.clone());
        let run =
            ReportedRun { report, content: self.content, header: Some(self.header), code_scope: None, machine: None };
        Submission { node, envelope, content: Content::Run(Box::new(run)) }
    }

    pub fn summary(&self, environment: Option<String>) -> Report {
        let (state, message) = self.state_and_message();
        let count = |name| self.resource_count(name).unwrap_or_default();
        Report {
            noop: self.noop,
            environment,
            code_version: self.header.code_id.clone().or_else(|| self.header.configuration_version.clone()),
            message: message.map(|message| shorten(message.trim(), MAX_MESSAGE_CHARS)),
            resources: self.resource_count("total").map(|total| ResourceCounts {
                total,
                changed: count("changed"),
                pending: count("out_of_sync").saturating_sub(count("changed")).saturating_sub(count("failed")),
                failed: count("failed").saturating_add(count("failed_to_restart")),
                skipped: count("skipped"),
            }),
            uuid: self.uuid.clone(),
            ..Report::bare(state, self.started_at, self.finished_at)
        }
    }

    /// Returns one of the report's counts of resources, such as `total` or `failed`.
    fn resource_count(&self, name: &str) -> Option<u32> {
        let metric =
            self.content.metrics.iter().find(|metric| metric.category == "resources" && metric.name == name)?;
        Some(metric.value.as_f64()? as u32)
    }

    /// Returns the run's state, and a message that gives the cause if something went wrong.
    ///
    /// Puppet's `status` is not enough: it says `unchanged` for a run that applied nothing, or that applied an old
    /// catalog.
    fn state_and_message(&self) -> (RunState, Option<String>) {
        // Facter logs errors in perfectly good runs.
        let errors = || self.content.logs.iter().filter(|log| log.is_error() && log.source != "Facter");
        let not_applied = errors().find(|log| says_catalog_was_not_applied(log));
        let status = self.header.status.as_deref();
        if status == Some("failed") || !self.was_completed || not_applied.is_some() {
            // "Skipping run" gives no cause: an earlier line does. A line that a resource logged is preferred to
            // Puppet's own, because it names the resource.
            let cause = not_applied.filter(|log| !log.message.contains("skipping run"));
            let cause = cause.or_else(|| errors().find(|log| log.source != "Puppet")).or_else(|| errors().next());
            let message = cause.map_or_else(|| "The run failed and logged no error".into(), message_with_source);
            return (RunState::Failed, Some(message));
        }
        if self.header.cached_catalog_status.as_deref() == Some("on_failure") {
            let cause = errors().next().map(message_with_source).unwrap_or_default();
            return (RunState::StaleCatalog, Some(format!("Puppet applied its cached catalog. {cause}")));
        }
        // Open-source PuppetDB does not store the `corrective_change` flag, but it does keep the count.
        let is_corrective = self.corrective || self.resource_count("corrective_change") > Some(0);
        let state = match status {
            Some("changed") if is_corrective => RunState::Corrected,
            Some("changed") => RunState::Changed,
            _ if self.header.noop_pending == Some(true) => RunState::Pending,
            _ => RunState::Unchanged,
        };
        (state, None)
    }
}

fn says_catalog_was_not_applied(log: &LogLine) -> bool {
    let phrases = [
        "Failed to apply catalog",
        "Could not apply catalog",
        "Could not apply complete catalog",
        "Could not retrieve catalog; skipping",
    ];
    log.source == "Puppet" && phrases.iter().any(|phrase| log.message.starts_with(phrase))
}

/// Returns a log line's message, after its source unless that is Puppet itself.
fn message_with_source(log: &LogLine) -> String {
    if log.source == "Puppet" { log.message.clone() } else { format!("{}: {}", log.source, log.message) }
}
