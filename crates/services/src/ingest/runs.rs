//! Stores a run once, by however many routes it arrives, and keeps its node's standing up to date.

use std::collections::BTreeMap;

use chrono::{DateTime, TimeDelta, Utc};
use thenward_model::core::event::{EventKind, NewEvent};
use thenward_model::core::text::shorten;
use thenward_model::executions::execution::{ExecutionId, JobId};
use thenward_model::executions::workflow::fits_pattern;
use thenward_model::fleet::catalog::{MAX_TITLE_CHARS, reference};
use thenward_model::fleet::node::Tool;
use thenward_model::fleet::report::{EventStatus, PuppetHeader};
use thenward_model::fleet::run::{Report, RunState};
use thenward_model::fleet::timeline::CodeVersion;
use thenward_store::record::{LatestReport, RunMark, Stamp, Trouble};
use thenward_store::{Detail, Packed, RunDetails, RunRow, TouchedResource};
use thenward_wire::ReportedRun;

use super::prepare::{within_calendar, word};
use super::{Entry, trouble};
use crate::Result;

/// A node's clock is believed up to this far from ours.
const SKEW: TimeDelta = TimeDelta::hours(1);
/// Chef gives whole seconds.
const ROUNDING: TimeDelta = TimeDelta::seconds(2);
/// How long after our agent started a tool that tool's own report may say that it started.
const START_UP: TimeDelta = TimeDelta::minutes(10);
const MAX_TOUCHED: usize = 5000;
const MAX_STREAKS: usize = 20;
const MAX_WATCHED: usize = 100;

pub struct NewRun {
    report: Report,
    stamp: Stamp,
    detail: Detail,
    job: Option<(ExecutionId, JobId)>,
    header: Option<PuppetHeader>,
    details: Option<Packed<RunDetails>>,
    touched: Vec<TouchedResource>,
    has_failures: bool,
    code_scope: Option<String>,
    machine: Option<String>,
}

impl NewRun {
    pub(super) fn reported(run: ReportedRun, stamp: Stamp, is_command: bool) -> Self {
        let ReportedRun { report, content, header, code_scope, machine } = run;
        let mut touched = BTreeMap::<_, bool>::new();
        for event in &content.events {
            let key = [&event.resource_type, &event.resource_title].map(|text| shorten(text, MAX_TITLE_CHARS));
            if touched.len() < MAX_TOUCHED {
                *touched.entry(key).or_default() |= event.status == EventStatus::Success;
            }
        }
        Self {
            detail: if is_command { Detail::Command } else { Detail::Upload },
            has_failures: content.events.iter().any(|event| event.status == EventStatus::Failure),
            details: Some(Packed::new(&RunDetails { header: header.clone(), content })),
            touched: touched
                .into_iter()
                .map(|([kind, title], changed)| TouchedResource { kind, title, changed })
                .collect(),
            header,
            code_scope: word(code_scope),
            machine: word(machine),
            ..Self::summary(report, stamp)
        }
    }

    pub fn of_job(report: Report, job: (ExecutionId, JobId), now: DateTime<Utc>) -> Self {
        Self {
            job: Some(job),
            ..Self::summary(report, Stamp { produced_at: now, received_at: now, environment: None, producer: None })
        }
    }

    fn summary(report: Report, stamp: Stamp) -> Self {
        let report = Report {
            started_at: within_calendar(report.started_at),
            finished_at: within_calendar(report.finished_at),
            environment: word(report.environment),
            code_version: word(report.code_version),
            uuid: word(report.uuid),
            ..report
        };
        Self {
            report,
            stamp,
            detail: Detail::Summary,
            job: None,
            header: None,
            details: None,
            touched: Vec::new(),
            has_failures: false,
            code_scope: None,
            machine: None,
        }
    }
}

impl Entry<'_> {
    pub async fn add_run(&mut self, new: &NewRun) -> Result<()> {
        let mut run = self.row_for(new).await?;
        let from = run.report.started_at - START_UP;
        let to = run.report.finished_at.max(run.report.started_at) + ROUNDING;
        let earlier = self
            .write
            .runs_started_between(self.node.id, from, to)
            .await?
            .into_iter()
            .find(|other| is_same(other, &run));
        match &earlier {
            None => run.id = self.write.run_add(&run).await?,
            Some(earlier) => {
                run = merge(earlier.clone(), run);
                if run == *earlier {
                    return Ok(());
                }
                self.write.run_replace(earlier, &run).await?;
            }
        }
        let known = earlier.as_ref().map_or(Detail::Summary, |earlier| earlier.detail);
        if let Some(details) = new.details.as_ref().filter(|_| new.detail > known) {
            self.write.run_put_details(run.id, details).await?;
            self.note_report(&run, new);
        }
        let has_new_events = known == Detail::Summary && new.detail > known;
        if has_new_events {
            self.write.run_touch(&run, &new.touched).await?;
        }

        let is_last = self.record.last_run.is_some_and(|last| last.id == run.id)
            || !self.is_late(run.produced_at, self.record.last_run.map(|last| last.produced_at));
        self.note_code(&run, new, is_last).await?;
        self.mark(&run, is_last);
        if is_last {
            self.record.is_told_silent = false;
            self.tell_watchers(&run, earlier.is_none(), if has_new_events { &new.touched } else { &[] }).await?;
            if earlier.is_none_or(|earlier| earlier.report.state != run.report.state) {
                self.reactivate(run.produced_at);
                self.judge(&run);
            }
            self.record
                .trouble
                .iter_mut()
                .for_each(|trouble| trouble.compiler = new.stamp.producer.clone().or(trouble.compiler.take()));
            if has_new_events || run.report.state == RunState::Unchanged {
                self.count_streaks(&new.touched);
            }
            self.note_machine(new);
        }
        Ok(())
    }

    /// With no compiler's stamp to go by, the node's own clock orders its runs, unless it has clearly been reset.
    pub(super) fn run_after(&self, started_at: DateTime<Utc>) -> Option<RunMark> {
        let is_after = |last: &RunMark| (ROUNDING..TimeDelta::days(1)).contains(&(last.started_at - started_at));
        self.record.last_run.filter(|last| is_after(last) && last.started_at <= self.write.now() + ROUNDING)
    }

    async fn row_for(&mut self, new: &NewRun) -> Result<RunRow> {
        let report = &new.report;
        let now = self.write.now();
        let overtaken_by = self.run_after(report.started_at).filter(|_| new.detail != Detail::Command);
        let produced_at =
            overtaken_by.map_or(new.stamp.produced_at, |last| last.produced_at - (last.started_at - report.started_at));
        let heard_at = produced_at.min(now);
        // Our agent may deliver a result days after the run.
        let delay = if new.job.is_some() { TimeDelta::days(7) } else { SKEW };
        let length = (report.finished_at - report.started_at).clamp(TimeDelta::zero(), TimeDelta::days(1));
        let is_believed = (heard_at - delay - length..=heard_at + SKEW).contains(&report.started_at);
        Ok(RunRow {
            id: 0,
            node: self.node.id,
            role: self.role().await?,
            at: if is_believed { report.started_at.min(now) } else { heard_at - length },
            produced_at,
            received_at: new.stamp.received_at,
            job: new.job,
            hash: new.header.as_ref().map(|header| header.hash.clone()),
            status: new.header.as_ref().and_then(|header| word(header.status.clone())),
            noop_pending: new.header.as_ref().and_then(|header| header.noop_pending),
            detail: new.detail,
            has_events: !new.touched.is_empty(),
            has_failures: new.has_failures,
            report: report.clone(),
        })
    }

    fn note_report(&mut self, run: &RunRow, new: &NewRun) {
        let stored =
            self.record.report.as_ref().filter(|stored| stored.id != run.id).map(|stored| stored.stamp.produced_at);
        if let Some(header) = new.header.as_ref().filter(|_| !self.is_late(run.produced_at, stored)) {
            self.record.report = Some(LatestReport {
                id: run.id,
                hash: header.hash.clone(),
                stamp: Stamp { produced_at: run.produced_at, ..new.stamp.clone() },
                finished_at: run.report.finished_at,
                status: run.status.clone(),
                noop: run.report.noop,
                noop_pending: run.noop_pending,
                job_id: word(header.job_id.clone()),
                cached_catalog_status: word(header.cached_catalog_status.clone()),
            });
        }
    }

    async fn note_code(&mut self, run: &RunRow, new: &NewRun, is_last: bool) -> Result<()> {
        let report = &run.report;
        // A cached catalog has the version that it was compiled from, and a failed compile has none.
        let version = report.code_version.clone().filter(|version| !version.is_empty() && !is_time(version));
        // Chef's code has a version only under a policy, whatever Puppet's environment of the same name has.
        let environment = report.environment.clone().filter(|_| self.record.tool != Some(Tool::Chef));
        let scope = new.code_scope.clone().or(environment);
        let has_arrived = report.state.is_good() && !report.noop;
        let is_known = is_last && (&scope, &version) == (&self.record.code_scope, &self.record.code_version);
        if let Some((environment, version)) = scope.clone().zip(version.clone()).filter(|_| !is_known) {
            let finished_at =
                run.at + (report.finished_at - report.started_at).clamp(TimeDelta::zero(), TimeDelta::days(1));
            let code = CodeVersion { environment, version, first_seen_at: run.at };
            self.write.code_version_seen(&code, has_arrived.then_some((self.node.id, finished_at))).await?;
        }
        if is_last && scope.is_some() {
            if has_arrived || scope != self.record.code_scope {
                self.record.code_version = version.filter(|_| has_arrived);
            }
            self.record.code_scope = scope;
        } else if has_arrived
            && scope == self.record.code_scope
            && !self.is_late(run.produced_at, self.record.last_good_run.map(|good| good.produced_at))
        {
            self.record.code_version = version;
        }
        Ok(())
    }

    fn mark(&mut self, run: &RunRow, is_last: bool) {
        let RunRow { id, produced_at, report, .. } = run;
        let heard_at = self.write.now().min(*produced_at);
        let mark = RunMark {
            id: *id,
            state: report.state,
            started_at: report.started_at,
            produced_at: *produced_at,
            heard_at,
        };
        if is_last {
            self.record.last_run = Some(mark);
            self.record.reported_environment = report.environment.clone().or(self.record.reported_environment.take());
        }
        self.record.last_good_run.take_if(|good| good.id == *id);
        if report.state.is_good()
            && (is_last || !self.is_late(*produced_at, self.record.last_good_run.map(|good| good.produced_at)))
        {
            self.record.last_good_run = Some(mark);
        }
        if report.state.is_good() && !report.noop {
            if self.record.joined_at.is_none() {
                self.tell("joined", "had its first good run");
            }
            self.record.joined_at = Some(self.record.joined_at.map_or(heard_at, |joined_at| joined_at.min(heard_at)));
        }
    }

    fn judge(&mut self, RunRow { report, at, job, .. }: &RunRow) {
        let name = &self.node.name;
        let earlier = self.record.trouble.take();
        let message = report.message.as_deref().unwrap_or_default();
        let event = if !report.state.is_good() {
            let cause = trouble::cause(name, message);
            let fresh = |cause| Trouble {
                cause,
                message: shorten(message, 500),
                since: *at,
                code_version: report.code_version.clone(),
                compiler: None,
            };
            self.record.trouble =
                Some(earlier.filter(|earlier| earlier.cause == cause).unwrap_or_else(|| Box::new(fresh(cause))));
            NewEvent::new(EventKind::RunFailed, format!("A run on {name} failed. {message}"))
        } else if earlier.is_some() {
            NewEvent::new(EventKind::RunRecovered, format!("{name} had a good run again"))
        } else {
            return;
        };
        self.events.push(NewEvent { execution: job.map(|(execution, _)| execution), ..event.on_node(name) });
    }

    /// A quiet run is an event only if someone listens for that.
    async fn tell_watchers(&mut self, run: &RunRow, is_new: bool, touched: &[TouchedResource]) -> Result<()> {
        let listeners = self.listeners().await?;
        let name = self.node.name.clone();
        let report = &run.report;
        let mut events = Vec::new();
        if is_new && matches!(report.state, RunState::Changed | RunState::Corrected) {
            events.push(NewEvent::new(EventKind::RunChanged, format!("A run on {name} made changes")));
        }
        if is_new && listeners.wants_good_runs && report.state.is_good() && !report.noop {
            events.push(NewEvent::new(EventKind::RunSucceeded, format!("{name} had a good run")));
        }
        let changed = touched
            .iter()
            .filter(|it| it.changed && !listeners.resources.is_empty())
            .map(|it| reference(&it.kind, &it.title));
        let watched =
            changed.filter(|resource| listeners.resources.iter().any(|pattern| fits_pattern(resource, pattern)));
        events.extend(watched.take(MAX_WATCHED).map(|resource| {
            NewEvent::new(EventKind::ResourceChanged, format!("{resource} changed on {name}"))
                .with("resource", resource)
        }));
        let execution = run.job.map(|(execution, _)| execution);
        self.events.extend(events.into_iter().map(|event| NewEvent { execution, ..event.on_node(&name) }));
        Ok(())
    }

    fn count_streaks(&mut self, touched: &[TouchedResource]) {
        let earlier = std::mem::take(&mut self.record.streaks);
        let changed = touched
            .iter()
            .filter(|resource| resource.changed)
            .map(|resource| reference(&resource.kind, &resource.title));
        let mut streaks: Vec<_> =
            changed.map(|resource| (earlier.get(&resource).map_or(1, |runs| runs + 1), resource)).collect();
        streaks.sort_by_key(|(runs, _)| std::cmp::Reverse(*runs));
        self.record.streaks = streaks.into_iter().take(MAX_STREAKS).map(|(runs, resource)| (resource, runs)).collect();
    }

    fn note_machine(&mut self, new: &NewRun) {
        if let Some(machine) = &new.machine
            && self.record.machine.replace(machine.clone()).is_some_and(|earlier| earlier != *machine)
        {
            self.record.rebuilt_at = Some(self.write.now());
            self.tell("rebuilt", "reported from another machine than before");
        }
    }
}

/// Without `config_version`, Puppet's version is the time of the compile, which says nothing of the code.
fn is_time(version: &str) -> bool {
    version.len() == 10 && version.starts_with(['1', '2']) && version.bytes().all(|byte| byte.is_ascii_digit())
}

fn is_same(one: &RunRow, other: &RunRow) -> bool {
    // Our agent knows no id for a run of Chef or of a command, but the run lies within its job.
    let encloses = |job: &RunRow, run: &RunRow| {
        job.detail == Detail::Summary
            && (job.report.started_at - ROUNDING..=job.report.finished_at).contains(&run.report.started_at)
    };
    match (one.job.zip(other.job), one.report.uuid.as_ref().zip(other.report.uuid.as_ref())) {
        (Some((one, other)), _) => one == other,
        (_, Some((first, second))) => {
            first == second && (one.report.started_at - other.report.started_at).abs() <= ROUNDING
        }
        _ => {
            let times = |run: &RunRow| (run.report.started_at, run.report.finished_at);
            encloses(one, other) || encloses(other, one) || times(one) == times(other)
        }
    }
}

/// The fuller account, with the worse outcome: the agent also knows the exit code.
fn merge(earlier: RunRow, later: RunRow) -> RunRow {
    let id = earlier.id;
    let role = earlier.role.clone();
    let (mut fuller, other) = if later.detail > earlier.detail { (later, earlier) } else { (earlier, later) };
    if fuller.report.state.is_good() && !other.report.state.is_good() {
        fuller.report.state = other.report.state;
        fuller.report.message = other.report.message;
    }
    RunRow { id, role, job: fuller.job.or(other.job), ..fuller }
}
