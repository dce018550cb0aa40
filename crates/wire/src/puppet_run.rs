//! Judges a Puppet run, whichever form its report came in.

use chrono::{DateTime, Utc};
use serde_json::json;
use thenward_model::core::text::shorten;
use thenward_model::fleet::report::{LogLine, PuppetHeader, RunContent};
use thenward_model::fleet::run::{Report, ResourceCounts, RunState};

use crate::{Content, Envelope, ReportedRun, Submission, puppetdb_hash, puppetdb_time};

pub const MAX_MESSAGE_CHARS: usize = 2000;

pub struct PuppetRun {
    pub started_at: DateTime<Utc>,
    pub finished_at: DateTime<Utc>,
    pub uuid: Option<String>,
    pub noop: bool,
    pub corrective: bool,
    pub was_completed: bool,
    pub header: PuppetHeader,
    pub content: RunContent,
}

impl PuppetRun {
    pub fn submission(mut self, node: String, envelope: Envelope) -> Submission {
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
        let (state, message) = self.judge();
        let count = |name| self.resource_count(name).unwrap_or_default();
        Report {
            noop: self.noop,
            environment,
            code_version: self.header.code_id.clone().or_else(|| self.header.configuration_version.clone()),
            message: message.map(|message| shorten(message.trim(), MAX_MESSAGE_CHARS)),
            resources: self.resource_count("total").map(|total| ResourceCounts {
                total,
                changed: count("changed"),
                failed: count("failed").saturating_add(count("failed_to_restart")),
                skipped: count("skipped"),
            }),
            uuid: self.uuid.clone(),
            ..Report::bare(state, self.started_at, self.finished_at)
        }
    }

    fn resource_count(&self, name: &str) -> Option<u32> {
        let metric =
            self.content.metrics.iter().find(|metric| metric.category == "resources" && metric.name == name)?;
        Some(metric.value.as_f64()? as u32)
    }

    /// `status` alone misleads: it says `unchanged` for a run that applied nothing, or an old catalog.
    fn judge(&self) -> (RunState, Option<String>) {
        // Facter logs errors in perfectly good runs.
        let errors = || self.content.logs.iter().filter(|log| log.is_error() && log.source != "Facter");
        let not_applied = errors().find(|log| says_catalog_was_not_applied(log));
        let status = self.header.status.as_deref();
        if status == Some("failed") || !self.was_completed || not_applied.is_some() {
            // "Skipping run" follows the line that says why. A resource's own line names the resource.
            let cause = not_applied.filter(|log| !log.message.contains("skipping run"));
            let cause = cause.or_else(|| errors().find(|log| log.source != "Puppet")).or_else(|| errors().next());
            return (RunState::Failed, Some(cause.map_or_else(|| "The run failed and logged no error".into(), line)));
        }
        if self.header.cached_catalog_status.as_deref() == Some("on_failure") {
            let cause = errors().next().map(line).unwrap_or_default();
            return (RunState::StaleCatalog, Some(format!("Puppet applied its cached catalog. {cause}")));
        }
        // Open-source PuppetDB forgets the flag, and keeps the count.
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

fn line(log: &LogLine) -> String {
    if log.source == "Puppet" { log.message.clone() } else { format!("{}: {}", log.source, log.message) }
}
