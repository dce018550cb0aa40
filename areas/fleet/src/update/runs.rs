//! Stores a run once, by however many routes it arrives, and keeps what the node's record says of its runs current.

use chrono::{DateTime, TimeDelta, Utc};
use thenward_core::Result;
use thenward_model::core::event::EventKind;
use thenward_model::fleet::run::{Report, RunState};
use thenward_store::record::{LatestReport, RunRef, Stamp};
use thenward_store::{Detail, RunRow};

use super::bounds::bounded_text;
use super::{NewRun, NodeUpdate};

/// A node's clock is believed up to this far from ours.
const MAX_CLOCK_SKEW: TimeDelta = TimeDelta::hours(1);
/// Our agent may deliver a job's result this long after the run.
const MAX_RESULT_DELAY: TimeDelta = TimeDelta::days(7);
/// Two times this close are taken to be the same, since Chef gives whole seconds.
const ROUNDING_TOLERANCE: TimeDelta = TimeDelta::seconds(2);
/// A tool's own report may say that it started this long after our agent started it.
const MAX_START_UP_TIME: TimeDelta = TimeDelta::minutes(10);

/// What one account of a run has added to what was stored.
#[derive(Clone, Copy)]
struct Additions {
    /// No account of the run was stored before.
    is_new_run: bool,
    /// The run is new, or its outcome is not what the earlier account said.
    has_new_state: bool,
    /// This is the first account that lists the resources' events.
    has_new_events: bool,
}

impl NodeUpdate<'_> {
    /// Stores a run, or merges it with the account of the same run that is already stored.
    pub async fn add_run(&mut self, new: &NewRun) -> Result<()> {
        let mut run = self.row_for(new).await?;
        let earlier = self.find_same_run(&run).await?;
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

        let stored_detail = earlier.as_ref().map_or(Detail::Summary, |earlier| earlier.detail);
        let is_fuller = new.detail > stored_detail;
        let additions = Additions {
            is_new_run: earlier.is_none(),
            has_new_state: earlier.is_none_or(|earlier| earlier.report.state != run.report.state),
            has_new_events: is_fuller && stored_detail == Detail::Summary,
        };
        if is_fuller && let Some(details) = &new.details {
            if stored_detail > Detail::Summary {
                self.write.run_details_forget(&[run.id]).await?;
            }
            self.write.run_put_details(run.id, details).await?;
            self.write.run_put_resources(&run, &new.touched, details).await?;
        }
        // A noop of other code is kept among the node's runs, and says nothing of how the node fares.
        if self.is_of_noop_trial(&run).await? {
            return Ok(());
        }
        if is_fuller && new.details.is_some() {
            self.record_latest_report(&run, new);
        }
        if additions.is_new_run {
            self.record.recent_runs.add(run.at, self.write.now());
        }

        let last_run = self.record.last_run;
        let is_latest = last_run.is_some_and(|last| last.id == run.id)
            || !self.is_late(run.produced_at, last_run.map(|last| last.produced_at));
        self.record_code_version(&run, new, is_latest).await?;
        self.record_run_marks(&run, is_latest);
        if is_latest {
            self.apply_latest_run(&run, new, additions).await?;
        }
        Ok(())
    }

    /// The node's last run, if by the node's own clock it started after `started_at`.
    ///
    /// Without a compiler's stamp, only the node's clock can order its runs. That clock is not believed if it has
    /// clearly been reset.
    pub(super) fn later_run(&self, started_at: DateTime<Utc>) -> Option<RunRef> {
        let last = self.record.last_run?;
        let is_later = (ROUNDING_TOLERANCE..TimeDelta::days(1)).contains(&(last.started_at - started_at));
        let is_in_future = last.started_at > self.write.now() + ROUNDING_TOLERANCE;
        (is_later && !is_in_future).then_some(last)
    }

    /// Whether something produced at this time is older than the node's last good run.
    pub(super) fn is_before_last_good_run(&self, produced_at: DateTime<Utc>) -> bool {
        self.is_late(produced_at, self.record.last_good_run.map(|good| good.produced_at))
    }

    /// Makes the row for a run, and decides where in time the run belongs.
    async fn row_for(&mut self, new: &NewRun) -> Result<RunRow> {
        let report = &new.report;
        let now = self.write.now();
        let produced_at = match self.later_run(report.started_at) {
            Some(later) if new.detail != Detail::Command => later.produced_at - (later.started_at - report.started_at),
            _ => new.stamp.produced_at,
        };
        let heard_at = produced_at.min(now);
        let max_delay = if new.job.is_some() { MAX_RESULT_DELAY } else { MAX_CLOCK_SKEW };
        let length = run_length(report);
        let plausible_starts = heard_at - max_delay - length..=heard_at + MAX_CLOCK_SKEW;
        let at =
            if plausible_starts.contains(&report.started_at) { report.started_at.min(now) } else { heard_at - length };

        // The run counts under the role that any new facts give the node.
        self.place_if_needed().await?;
        let header = new.header.as_ref();
        Ok(RunRow {
            id: 0,
            node: self.node.id,
            role: self.record.placement.role.clone().unwrap_or_default(),
            at,
            produced_at,
            received_at: new.stamp.received_at,
            job: new.job,
            hash: header.map(|header| header.hash.clone()),
            status: header.and_then(|header| bounded_text(header.status.clone())),
            noop_pending: header.and_then(|header| header.noop_pending),
            detail: new.detail,
            has_events: !new.touched.resources().is_empty(),
            has_failures: new.has_failures,
            report: report.clone(),
            header: new.header_fields(),
        })
    }

    async fn is_of_noop_trial(&mut self, run: &RunRow) -> Result<bool> {
        match (run.job, &self.record.trial) {
            (Some((_, job)), Some(trial)) => Ok(trial.is_noop && trial.job == job),
            _ => self.is_noop_trial(run.report.environment.as_deref(), self.write.now()).await,
        }
    }

    async fn find_same_run(&mut self, run: &RunRow) -> Result<Option<RunRow>> {
        let from = run.report.started_at - MAX_START_UP_TIME;
        let to = run.report.finished_at.max(run.report.started_at) + ROUNDING_TOLERANCE;
        let candidates = self.write.runs_started_between(self.node.id, from, to).await?;
        Ok(candidates.into_iter().find(|candidate| is_same_run(candidate, run)))
    }

    /// Makes a Puppet report the one that PuppetDB's API gives as the node's latest, unless a later one is stored.
    fn record_latest_report(&mut self, run: &RunRow, new: &NewRun) {
        let Some(header) = &new.header else { return };
        let other_report = self.record.report.as_ref().filter(|stored| stored.id != run.id);
        if self.is_late(run.produced_at, other_report.map(|stored| stored.stamp.produced_at)) {
            return;
        }
        self.record.report = Some(LatestReport {
            id: run.id,
            hash: header.hash.clone(),
            stamp: Stamp { produced_at: run.produced_at, ..new.stamp.clone() },
            finished_at: run.report.finished_at,
            status: run.status.clone(),
            noop: run.report.noop,
            noop_pending: run.noop_pending,
            job_id: bounded_text(header.job_id.clone()),
            cached_catalog_status: bounded_text(header.cached_catalog_status.clone()),
        });
    }

    /// Updates the node's last run, its last good run, and the time at which it joined the fleet.
    fn record_run_marks(&mut self, run: &RunRow, is_latest: bool) {
        let report = &run.report;
        let heard_at = self.write.now().min(run.produced_at);
        let mark = RunRef {
            id: run.id,
            state: report.state,
            started_at: report.started_at,
            produced_at: run.produced_at,
            heard_at,
        };
        if is_latest {
            self.record.last_run = Some(mark);
            if report.environment.is_some() {
                self.record.reported_environment = report.environment.clone();
            }
        }
        // A second account can show that a run which seemed good was not.
        if self.record.last_good_run.is_some_and(|good| good.id == run.id) {
            self.record.last_good_run = None;
        }
        let is_enforced = report.state.is_good() && !report.noop;
        if is_enforced && (is_latest || !self.is_before_last_good_run(run.produced_at)) {
            self.record.last_good_run = Some(mark);
        }
        if is_enforced {
            if self.record.joined_at.is_none() {
                self.add_event(EventKind::NodeJoined, "had its first successful run");
            }
            self.record.joined_at = Some(self.record.joined_at.map_or(heard_at, |joined_at| joined_at.min(heard_at)));
        }
    }

    /// Makes the events and the changes that only a node's latest run can cause.
    async fn apply_latest_run(&mut self, run: &RunRow, new: &NewRun, additions: Additions) -> Result<()> {
        self.record.is_told_silent = false;
        self.note_return(&run.report);
        let watch_list = self.writer.watch_list_in(self.write).await?;
        if additions.is_new_run {
            self.announce_run(run, &watch_list);
        }
        if additions.has_new_events {
            self.announce_watched_resources(run, new.touched.resources(), &watch_list);
        }
        if additions.has_new_state {
            self.reactivate(run.produced_at);
            self.record_failure_or_recovery(run);
        }
        if let Some(trouble) = &mut self.record.trouble
            && new.stamp.producer.is_some()
        {
            trouble.compiler = new.stamp.producer.clone();
        }
        if additions.has_new_events || run.report.state == RunState::Unchanged {
            self.count_streaks(new.touched.resources());
        }
        if let Some(machine) = &new.machine {
            self.record_chef_machine(machine);
        }
        Ok(())
    }

    /// Records Chef's id for the node's machine. Another id than before means that the machine was rebuilt.
    fn record_chef_machine(&mut self, machine: &str) {
        let earlier = self.record.machine.replace(machine.to_owned());
        if earlier.is_some_and(|earlier| earlier != machine) {
            self.record.rebuilt_at = Some(self.write.now());
            self.add_event(EventKind::NodeRebuilt, "reported from a different machine than before");
        }
    }
}

/// How long a run took, from nothing up to a day, whatever its node's clock did meanwhile.
pub(super) fn run_length(report: &Report) -> TimeDelta {
    (report.finished_at - report.started_at).clamp(TimeDelta::zero(), TimeDelta::days(1))
}

/// Whether two rows are accounts of one run.
fn is_same_run(one: &RunRow, other: &RunRow) -> bool {
    if let (Some(one_job), Some(other_job)) = (one.job, other.job) {
        return one_job == other_job;
    }
    if let (Some(one_uuid), Some(other_uuid)) = (&one.report.uuid, &other.report.uuid) {
        let start_gap = (one.report.started_at - other.report.started_at).abs();
        return one_uuid == other_uuid && start_gap <= ROUNDING_TOLERANCE;
    }
    let has_same_times =
        one.report.started_at == other.report.started_at && one.report.finished_at == other.report.finished_at;
    has_same_times || started_within(one, other) || started_within(other, one)
}

/// Whether `run` started during the job that `summary` is the result of.
///
/// Our agent knows no id for a run of Chef or of a command, but such a run lies within its job.
fn started_within(run: &RunRow, summary: &RunRow) -> bool {
    let span = summary.report.started_at - ROUNDING_TOLERANCE..=summary.report.finished_at;
    summary.detail == Detail::Summary && span.contains(&run.report.started_at)
}

/// Combines two accounts of a run into the fuller one with the worse outcome, since the agent also knows the exit code.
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
