//! What a node's latest run shows: its events, why the node is failing, and which resources keep changing.

use std::cmp::Reverse;

use thenward_model::core::event::{EventKind, NewEvent};
use thenward_model::core::text::shorten;
use thenward_model::executions::workflow::matches_wildcard;
use thenward_model::fleet::catalog::reference;
use thenward_model::fleet::run::RunState;
use thenward_store::record::FailureStreak;
use thenward_store::{RunRow, TouchedResource};

use super::NodeUpdate;
use super::failure_cause::failure_cause;
use crate::WatchList;

/// A node's record counts the streaks of at most this many resources.
const MAX_STREAKS: usize = 20;
/// The most `resource.changed` events that one run makes.
const MAX_RESOURCE_EVENTS: usize = 100;
const MAX_FAILURE_MESSAGE_CHARS: usize = 500;

impl NodeUpdate<'_> {
    /// Adds the events for a new run. A run that changed nothing is an event only if someone is watching for that.
    pub(super) fn announce_run(&mut self, run: &RunRow, watch_list: &WatchList) {
        let report = &run.report;
        if matches!(report.state, RunState::Changed | RunState::Corrected) {
            let message = format!("A run on {} made changes", self.node.name);
            self.add_run_event(run, NewEvent::new(EventKind::RunChanged, message));
        }
        if watch_list.wants_good_runs && report.state.is_good() && !report.noop {
            let message = format!("{} had a successful run", self.node.name);
            self.add_run_event(run, NewEvent::new(EventKind::RunSucceeded, message));
        }
    }

    /// Adds an event for each watched resource that the run changed.
    pub(super) fn announce_watched_resources(
        &mut self,
        run: &RunRow,
        touched: &[TouchedResource],
        watch_list: &WatchList,
    ) {
        let patterns = &watch_list.resources;
        if patterns.is_empty() {
            return;
        }
        let is_watched = |resource: &String| patterns.iter().any(|pattern| matches_wildcard(resource, pattern));
        for resource in changed_resources(touched).filter(is_watched).take(MAX_RESOURCE_EVENTS) {
            let message = format!("{resource} changed on {}", self.node.name);
            self.add_run_event(run, NewEvent::new(EventKind::ResourceChanged, message).with("resource", resource));
        }
    }

    /// Records why the run failed, or that the node has recovered, with an event for either.
    pub(super) fn record_failure_or_recovery(&mut self, run: &RunRow) {
        let report = &run.report;
        let name = &self.node.name;
        if report.state.is_good() {
            if self.record.trouble.take().is_some() {
                self.add_run_event(
                    run,
                    NewEvent::new(EventKind::RunRecovered, format!("{name} had a successful run again")),
                );
            }
            return;
        }
        let message = report.message.as_deref().unwrap_or_default();
        let cause = failure_cause(name, message);
        if self.record.trouble.as_ref().is_none_or(|earlier| earlier.cause != cause) {
            self.record.trouble = Some(Box::new(FailureStreak {
                cause,
                message: shorten(message, MAX_FAILURE_MESSAGE_CHARS),
                since: run.at,
                code_version: report.code_version.clone(),
                compiler: None,
            }));
        }
        self.add_run_event(run, NewEvent::new(EventKind::RunFailed, format!("A run on {name} failed. {message}")));
    }

    /// Counts how many runs in a row have changed each resource, and keeps the longest streaks.
    pub(super) fn count_streaks(&mut self, touched: &[TouchedResource]) {
        let mut streaks = Vec::new();
        for resource in changed_resources(touched) {
            let runs = self.record.streaks.get(&resource).map_or(1, |runs| runs + 1);
            streaks.push((resource, runs));
        }
        streaks.sort_by_key(|(_, runs)| Reverse(*runs));
        self.record.streaks = streaks.into_iter().take(MAX_STREAKS).collect();
    }

    /// Adds an event on the node, within the execution whose job made the run, if a job did.
    fn add_run_event(&mut self, run: &RunRow, event: NewEvent) {
        let execution = run.job.map(|(execution, _)| execution);
        self.events.push(NewEvent { execution, ..event.on_node(&self.node.name).with("run", run.id) });
    }
}

/// The resources that were changed, each as `Type[title]`.
fn changed_resources(touched: &[TouchedResource]) -> impl Iterator<Item = String> {
    touched.iter().filter(|resource| resource.changed).map(|resource| reference(&resource.kind, &resource.title))
}
