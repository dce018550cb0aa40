//! Prepares one account of a run, before the writer lock is taken.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use thenward_core::secret;
use thenward_model::core::text::shorten;
use thenward_model::executions::execution::{ExecutionId, JobId};
use thenward_model::fleet::catalog::MAX_TITLE_CHARS;
use thenward_model::fleet::report::{EventStatus, PuppetHeader, ResourceEvent};
use thenward_model::fleet::run::Report;
use thenward_store::record::Stamp;
use thenward_store::{
    Detail, HeaderFields, MAX_TOUCHED_RESOURCES, PackedDetails, ResourceList, RunDetails, TouchedResource,
};
use thenward_wire::ReportedRun;

use super::bounds::{MAX_TEXT_CHARS, bounded_text, bounded_time};

/// How many hexadecimal digits of a digest identify what runs share. They make 128 bits.
const DIGEST_DIGITS: usize = 32;

/// One account of a run, ready to be stored. Our agent and the tool itself may each give one for the same run.
pub struct NewRun {
    pub(super) report: Report,
    pub(super) stamp: Stamp,
    pub(super) detail: Detail,
    pub(super) job: Option<(ExecutionId, JobId)>,
    pub(super) header: Option<PuppetHeader>,
    pub(super) details: Option<PackedDetails>,
    pub(super) touched: ResourceList,
    /// Whether any resource failed.
    pub(super) has_failures: bool,
    /// For Chef, the policy and its group, within which the code's version counts.
    pub(super) code_scope: Option<String>,
    /// Chef's id for the machine.
    pub(super) machine: Option<String>,
}

impl NewRun {
    /// The summary of a run that our agent gives as a job's result.
    pub fn of_job(report: Report, job: (ExecutionId, JobId), now: DateTime<Utc>) -> Self {
        let stamp = Stamp { produced_at: now, received_at: now, environment: None, producer: None };
        Self { job: Some(job), ..Self::summary(report, stamp) }
    }

    /// A run as Puppet or Chef reports it, with its logs and its resources' events.
    pub(crate) fn reported(run: ReportedRun, stamp: Stamp, detail: Detail) -> Self {
        let ReportedRun { report, content, header, code_scope, machine } = run;
        Self {
            detail,
            touched: ResourceList::new(touched_resources(&content.events), short_digest),
            has_failures: content.events.iter().any(|event| event.status == EventStatus::Failure),
            details: Some(PackedDetails::new(RunDetails { header: header.clone(), content }, short_digest)),
            header,
            code_scope: bounded_text(code_scope),
            machine: bounded_text(machine),
            ..Self::summary(report, stamp)
        }
    }

    /// The header as the run's row holds it. A header that columns cannot hold exactly is left to the details.
    pub(super) fn header_fields(&self) -> Option<HeaderFields> {
        let fields = HeaderFields::from(self.header.clone()?);
        let fits = |text: &str| text.len() <= MAX_TEXT_CHARS && !text.contains('\0');
        fields.texts().iter().all(|(_, text)| text.is_none_or(fits)).then_some(fields)
    }

    fn summary(report: Report, stamp: Stamp) -> Self {
        let report = Report {
            started_at: bounded_time(report.started_at),
            finished_at: bounded_time(report.finished_at),
            environment: bounded_text(report.environment),
            code_version: bounded_text(report.code_version),
            uuid: bounded_text(report.uuid),
            ..report
        };
        Self {
            report,
            stamp,
            detail: Detail::Summary,
            job: None,
            header: None,
            details: None,
            touched: ResourceList::default(),
            has_failures: false,
            code_scope: None,
            machine: None,
        }
    }
}

fn short_digest(text: &str) -> String {
    let mut digest = secret::digest(text);
    digest.truncate(DIGEST_DIGITS);
    digest
}

/// The resources that have events, each once, with whether any of its events changed it.
fn touched_resources(events: &[ResourceEvent]) -> Vec<TouchedResource> {
    let mut touched = BTreeMap::<_, bool>::new();
    for event in events {
        if touched.len() >= MAX_TOUCHED_RESOURCES {
            break;
        }
        let kind = shorten(&event.resource_type, MAX_TITLE_CHARS);
        let title = shorten(&event.resource_title, MAX_TITLE_CHARS);
        *touched.entry((kind, title)).or_default() |= event.status == EventStatus::Success;
    }
    touched.into_iter().map(|((kind, title), changed)| TouchedResource { kind, title, changed }).collect()
}
