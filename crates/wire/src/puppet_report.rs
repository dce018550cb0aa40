//! Reads the report that Puppet writes after a run, which is YAML with Ruby's tags.

use std::collections::BTreeMap;

use chrono::{DateTime, TimeDelta, Utc};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use thenward_model::fleet::report::{LogLine, Metric, PuppetHeader, ResourceEvent, RunContent};
use thenward_model::fleet::run::Report;

use crate::json::or_default;
use crate::puppet_run::PuppetRun;
use crate::resource_status::StatusEvents;
use crate::{Envelope, Malformed, Submission};

pub const MAX_BYTES: usize = 128 << 20;

/// Reads only the report's summary, which is what the agent needs. The resources' events are skipped.
pub fn parse(yaml: &[u8]) -> Result<Report, Malformed> {
    let mut raw = read::<IgnoredAny>(yaml)?;
    let environment = raw.environment.take();
    Ok(raw.into_run(Vec::new()).summary(environment))
}

/// Reads a whole report, as Puppet's `http` report processor sends it.
pub fn upload(yaml: &[u8]) -> Result<Submission, Malformed> {
    let mut raw = read::<BTreeMap<String, StatusEvents>>(yaml)?;
    let node = raw.host.take().ok_or_else(|| Malformed("Puppet's report has no “host”".into()))?;
    let envelope = Envelope { environment: raw.environment.take(), ..Envelope::default() };
    let statuses = raw.resource_statuses.take().unwrap_or_default().into_values();
    let mut events: Vec<_> = statuses.flat_map(|status| status.0).collect();
    events.sort_by_key(|event| event.at);
    Ok(raw.into_run(events).into_submission(node, envelope))
}

fn read<Statuses: DeserializeOwned>(yaml: &[u8]) -> Result<RawReport<Statuses>, Malformed> {
    if yaml.len() > MAX_BYTES {
        return Err(Malformed(format!("Puppet's report is larger than {} MiB", MAX_BYTES >> 20)));
    }
    let options = serde_saphyr::options! {
        // The limit on the input's size is enough. The default budgets would refuse a report on a few thousand
        // resources.
        budget: serde_saphyr::budget! {
            max_nodes: MAX_BYTES, max_events: MAX_BYTES, max_total_scalar_bytes: MAX_BYTES,
            max_aliases: MAX_BYTES, max_anchors: MAX_BYTES, enforce_alias_anchor_ratio: false,
        },
        // A snippet could quote a diff, and this message is shown to viewers.
        with_snippet: false,
        ignore_binary_tag_for_string: true,
    };
    let text = thenward_files::decode_lossy(yaml);
    serde_saphyr::from_str_with_options(&crate::mask::text(&text), options).map_err(|error| {
        let size = format!("{} MiB, with a million values from aliases", MAX_BYTES >> 20);
        Malformed(format!("Puppet's report cannot be read: {}", crate::yaml::explain(&error, &size)))
    })
}

/// Puppet's report. `Statuses` is the type of `resource_statuses`, which is `IgnoredAny` when only the summary is
/// wanted.
#[derive(Deserialize)]
struct RawReport<Statuses> {
    host: Option<String>,
    /// When the run started.
    time: DateTime<Utc>,
    status: String,
    environment: Option<String>,
    puppet_version: Option<String>,
    report_format: Option<i64>,
    configuration_version: Option<String>,
    transaction_uuid: Option<String>,
    catalog_uuid: Option<String>,
    code_id: Option<String>,
    job_id: Option<String>,
    cached_catalog_status: Option<String>,
    transaction_completed: Option<bool>,
    noop: Option<bool>,
    noop_pending: Option<bool>,
    corrective_change: Option<bool>,
    resource_statuses: Option<Statuses>,
    #[serde(default, deserialize_with = "or_default")]
    logs: Vec<RawLog>,
    /// The metrics by category, such as `time` or `resources`.
    #[serde(default, deserialize_with = "or_default")]
    metrics: BTreeMap<String, RawMetrics>,
}

#[derive(Deserialize)]
struct RawLog {
    level: String,
    source: String,
    message: Option<String>,
    time: Option<String>,
    tags: Option<Vec<String>>,
    file: Option<String>,
    line: Option<i64>,
}

/// The metrics of one category.
#[derive(Deserialize)]
struct RawMetrics {
    /// Each metric's name, label and value.
    values: Vec<(String, IgnoredAny, serde_json::Number)>,
}

impl<Statuses> RawReport<Statuses> {
    fn into_run(self, events: Vec<ResourceEvent>) -> PuppetRun {
        let in_category = |(category, metrics): (String, RawMetrics)| {
            metrics.values.into_iter().map(move |(name, _, value)| Metric { category: category.clone(), name, value })
        };
        let metrics: Vec<_> = self.metrics.into_iter().flat_map(in_category).collect();
        // The report has no end time, so that is worked out from the run's total time.
        let total = metrics.iter().find(|metric| metric.category == "time" && metric.name == "total");
        let seconds = total.and_then(|total| total.value.as_f64()).unwrap_or_default();
        let duration = TimeDelta::milliseconds((seconds.clamp(0.0, 1e7) * 1000.0) as i64);
        PuppetRun {
            started_at: self.time,
            finished_at: self.time.checked_add_signed(duration).unwrap_or(self.time),
            uuid: self.transaction_uuid,
            noop: self.noop == Some(true),
            corrective: self.corrective_change == Some(true),
            was_completed: self.transaction_completed != Some(false),
            content: RunContent { events, logs: self.logs.into_iter().map(LogLine::from).collect(), metrics },
            header: PuppetHeader {
                status: Some(self.status),
                noop_pending: self.noop_pending,
                puppet_version: self.puppet_version,
                report_format: self.report_format,
                configuration_version: self.configuration_version,
                catalog_uuid: self.catalog_uuid,
                code_id: self.code_id,
                job_id: self.job_id,
                cached_catalog_status: self.cached_catalog_status,
                ..PuppetHeader::default()
            },
        }
    }
}

impl From<RawLog> for LogLine {
    fn from(RawLog { level, source, message, time, tags, file, line }: RawLog) -> Self {
        let message = message.unwrap_or_default();
        let time = time.unwrap_or_default();
        let tags = tags.unwrap_or_default();
        Self { level: level.trim_start_matches(':').to_owned(), source, message, time, tags, file, line }
    }
}

#[cfg(test)]
mod tests {
    use thenward_model::fleet::run::RunState;

    use super::*;

    /// Parses a report with the given `; `-separated YAML fields, and an error logged for each source and message.
    fn report(fields: &str, logs: &[(&str, &str)]) -> Report {
        let logs: Vec<_> = logs
            .iter()
            .map(|(source, text)| format!("{{ level: err, source: '{source}', message: '{text}' }}"))
            .collect();
        let yaml = format!(
            "--- !ruby/object:Puppet::Transaction::Report\ntime: '2026-01-01T10:00:00.5+01:00'\n\
             configuration_version: 17\n\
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
        assert_eq!(report.state, RunState::Failed);
        assert_eq!(report.message.as_deref(), Some("Failed to apply catalog: a cycle"));
    }

    #[test]
    fn a_failure_names_its_resource_and_never_facter() {
        let report =
            report("status: failed", &[("Facter", "no"), ("Puppet", "exit 1"), ("/Exec[a]/returns", "exit 1")]);
        assert_eq!(report.message.as_deref(), Some("/Exec[a]/returns: exit 1"));
    }

    #[test]
    fn a_compile_error_is_the_cause_and_not_the_line_that_follows_it() {
        let logs = [("Puppet", "Error 500 on SERVER"), ("Puppet", "Could not retrieve catalog; skipping run")];
        assert_eq!(report("status: failed", &logs).message.as_deref(), Some("Error 500 on SERVER"));
    }

    #[test]
    fn the_state_depends_on_more_than_the_status_field() {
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
    fn yaml_that_is_not_a_report_is_refused() {
        assert!(parse(b"status: changed").unwrap_err().to_string().contains("time"));
    }
}
