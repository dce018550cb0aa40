//! The report that Puppet writes after a run, as YAML with Ruby's tags.

use chrono::{DateTime, TimeDelta, Utc};
use serde::Deserialize;
use thenward_model::run::{Report, ResourceCounts, RunState};
use thenward_model::text::shorten;

pub const MAX_BYTES: usize = 128 << 20;
const MAX_MESSAGE_CHARS: usize = 2000;

#[derive(Debug, thiserror::Error)]
pub enum ReportError {
    #[error("Puppet's report is larger than {} MiB", MAX_BYTES >> 20)]
    TooLarge,
    #[error("Puppet's report cannot be read: {0}")]
    Unreadable(String),
}

pub fn parse(yaml: &[u8]) -> Result<Report, ReportError> {
    if yaml.len() > MAX_BYTES {
        return Err(ReportError::TooLarge);
    }
    let options = serde_saphyr::options! {
        // The size limit bounds these. The defaults would refuse a catalog of a few thousand resources.
        budget: serde_saphyr::budget! {
            max_nodes: MAX_BYTES, max_events: MAX_BYTES, max_total_scalar_bytes: MAX_BYTES,
            max_aliases: MAX_BYTES, max_anchors: MAX_BYTES, enforce_alias_anchor_ratio: false,
        },
        // A snippet could quote a diff, and this message is shown to viewers.
        with_snippet: false,
        ignore_binary_tag_for_string: true,
    };
    let raw: RawReport = serde_saphyr::from_str_with_options(&String::from_utf8_lossy(yaml), options)
        .map_err(|error| ReportError::Unreadable(shorten(&error.to_string(), 200)))?;
    Ok(raw.into_report())
}

#[derive(Deserialize)]
struct RawReport {
    time: DateTime<Utc>,
    status: String,
    environment: Option<String>,
    configuration_version: Option<String>,
    code_id: Option<String>,
    cached_catalog_status: Option<String>,
    transaction_completed: Option<bool>,
    noop: Option<bool>,
    noop_pending: Option<bool>,
    corrective_change: Option<bool>,
    #[serde(default)]
    logs: Vec<Log>,
    #[serde(default)]
    metrics: Metrics,
}

#[derive(Deserialize)]
struct Log {
    level: String,
    source: String,
    message: Option<String>,
}

#[derive(Default, Deserialize)]
struct Metrics {
    resources: Option<Metric>,
    time: Option<Metric>,
}

#[derive(Deserialize)]
struct Metric {
    /// Name, label and value.
    values: Vec<(String, String, f64)>,
}

impl RawReport {
    fn into_report(self) -> Report {
        let (state, message) = self.judge();
        let seconds = self.metrics.time.as_ref().map_or(0.0, |time| time.get("total"));
        let length = TimeDelta::milliseconds((seconds.clamp(0.0, 1e7) * 1000.0) as i64);
        Report {
            state,
            started_at: self.time,
            finished_at: self.time + length,
            noop: self.noop == Some(true),
            environment: self.environment,
            code_version: self.code_id.or(self.configuration_version),
            message: message.map(|message| shorten(message.trim(), MAX_MESSAGE_CHARS)),
            resources: self.metrics.resources.map(|counts| ResourceCounts {
                total: counts.get("total") as u32,
                changed: counts.get("changed") as u32,
                failed: (counts.get("failed") + counts.get("failed_to_restart")) as u32,
                skipped: counts.get("skipped") as u32,
            }),
        }
    }

    /// `status` alone misleads: it says `unchanged` for a run that applied nothing, or an old catalog.
    fn judge(&self) -> (RunState, Option<String>) {
        // Facter logs errors in perfectly good runs.
        let errors = || self.logs.iter().filter(|log| log.is_error() && log.source != "Facter");
        let not_applied = errors().find(|log| log.says_catalog_was_not_applied());
        if self.status == "failed" || self.transaction_completed == Some(false) || not_applied.is_some() {
            // A resource's own line names the resource; Puppet's line before it does not.
            let cause = not_applied.or_else(|| errors().find(|log| log.source != "Puppet")).or_else(|| errors().next());
            return (
                RunState::Failed,
                Some(cause.map_or_else(|| "The run failed and logged no error".into(), Log::line)),
            );
        }
        if self.cached_catalog_status.as_deref() == Some("on_failure") {
            let cause = errors().next().map(Log::line).unwrap_or_default();
            return (RunState::StaleCatalog, Some(format!("Puppet applied its cached catalog. {cause}")));
        }
        let state = match self.status.as_str() {
            "changed" if self.corrective_change == Some(true) => RunState::Corrected,
            "changed" => RunState::Changed,
            _ if self.noop_pending == Some(true) => RunState::Pending,
            _ => RunState::Unchanged,
        };
        (state, None)
    }
}

impl Log {
    fn is_error(&self) -> bool {
        matches!(self.level.trim_start_matches(':'), "err" | "crit" | "alert" | "emerg")
    }

    fn says_catalog_was_not_applied(&self) -> bool {
        let message = self.message.as_deref().unwrap_or_default();
        let phrases =
            ["Failed to apply catalog", "Could not apply complete catalog", "Could not retrieve catalog; skipping"];
        self.source == "Puppet" && phrases.iter().any(|phrase| message.starts_with(phrase))
    }

    fn line(&self) -> String {
        let message = self.message.as_deref().unwrap_or_default();
        if self.source == "Puppet" { message.to_owned() } else { format!("{}: {message}", self.source) }
    }
}

impl Metric {
    fn get(&self, name: &str) -> f64 {
        self.values.iter().find(|(key, ..)| key == name).map_or(0.0, |(.., value)| *value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn report(fields: &str, logs: &[(&str, &str)]) -> Report {
        let logs: Vec<_> = logs
            .iter()
            .map(|(source, text)| format!("{{ level: err, source: '{source}', message: '{text}' }}"))
            .collect();
        let yaml = format!(
            "--- !ruby/object:Puppet::Transaction::Report\ntime: '2026-01-01T10:00:00.5+01:00'\nconfiguration_version: 17\n\
             metrics:\n  time: {{ values: [[total, Total, 2.5]] }}\nlogs: [{}]\n{}",
            logs.join(", "),
            fields.replace("; ", "\n")
        );
        parse(yaml.as_bytes()).unwrap()
    }

    #[test]
    fn reads_times_and_the_code_version() {
        let report = report("status: unchanged", &[]);
        assert_eq!(report.finished_at.to_rfc3339(), "2026-01-01T09:00:03+00:00");
        assert_eq!(report.code_version.as_deref(), Some("17"));
    }

    #[test]
    fn an_unchanged_run_that_could_not_apply_its_catalog_failed() {
        let report = report("status: unchanged", &[("Puppet", "Failed to apply catalog: a cycle")]);
        assert_eq!(
            (report.state, report.message.as_deref()),
            (RunState::Failed, Some("Failed to apply catalog: a cycle"))
        );
    }

    #[test]
    fn a_failure_names_its_resource_and_never_facter() {
        let report =
            report("status: failed", &[("Facter", "no"), ("Puppet", "exit 1"), ("/Exec[a]/returns", "exit 1")]);
        assert_eq!(report.message.as_deref(), Some("/Exec[a]/returns: exit 1"));
    }

    #[test]
    fn states_follow_more_than_the_status() {
        let compile_error = [("Puppet", "Could not retrieve catalog from remote server: Syntax error")];
        for (fields, logs, state) in [
            ("status: unchanged; cached_catalog_status: on_failure", &compile_error[..], RunState::StaleCatalog),
            ("status: unchanged; cached_catalog_status: explicitly_requested", &[], RunState::Unchanged),
            ("status: unchanged; transaction_completed: false", &[], RunState::Failed),
            ("status: unchanged; noop: true; noop_pending: false", &[], RunState::Unchanged),
            ("status: unchanged; noop: true; noop_pending: true", &[], RunState::Pending),
            ("status: changed; corrective_change: true", &[], RunState::Corrected),
            ("status: changed", &[("Facter", "Error while resolving a fact")], RunState::Changed),
        ] {
            assert_eq!(report(fields, logs).state, state, "{fields}");
        }
    }

    #[test]
    fn a_large_catalog_is_read() {
        let resources: String =
            (0..20_000).map(|n| format!("  File[{n}]: {{ a: 1, b: 2, c: 3, d: 4, e: 5, f: 6, g: 7 }}\n")).collect();
        assert_eq!(report(&format!("status: changed\nresource_statuses:\n{resources}"), &[]).state, RunState::Changed);
    }

    #[test]
    fn what_is_not_a_report_is_refused() {
        assert!(parse(b"status: changed").unwrap_err().to_string().contains("time"));
    }
}
