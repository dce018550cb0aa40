//! How each background task has fared.

use std::collections::BTreeMap;
use std::sync::Mutex;

use chrono::{DateTime, TimeDelta, Utc};

use crate::lock;

/// A task counts as failing once this many rounds in a row have failed, over at least [`FAILING_AFTER`].
const FAILING_AFTER_ROUNDS: u32 = 3;
const FAILING_AFTER: TimeDelta = TimeDelta::seconds(30);

/// The status of each task that this server is running, by name.
#[derive(Default)]
pub struct TaskHealth(Mutex<BTreeMap<String, TaskStatus>>);

#[derive(Debug, Clone, Default, PartialEq)]
pub struct TaskStatus {
    pub last_success: Option<DateTime<Utc>>,
    /// The rounds that have failed since the last success.
    pub failures: u32,
    /// Whether the task has failed for so long that a person should look.
    pub is_failing: bool,
    first_failure: Option<DateTime<Utc>>,
}

impl TaskHealth {
    pub fn all(&self) -> BTreeMap<String, TaskStatus> {
        lock(&self.0).clone()
    }

    /// The names of the tasks that keep failing.
    pub fn failing(&self) -> Vec<String> {
        lock(&self.0).iter().filter(|(_, status)| status.is_failing).map(|(name, _)| name.clone()).collect()
    }

    pub(super) fn record_success(&self, name: &str, now: DateTime<Utc>) {
        lock(&self.0).insert(name.to_owned(), TaskStatus { last_success: Some(now), ..TaskStatus::default() });
    }

    /// Gives the number of rounds that have now failed in a row.
    pub(super) fn record_failure(&self, name: &str, now: DateTime<Utc>) -> u32 {
        let mut statuses = lock(&self.0);
        let status = statuses.entry(name.to_owned()).or_default();
        let failing_for = now - *status.first_failure.get_or_insert(now);
        status.failures += 1;
        status.is_failing = status.failures >= FAILING_AFTER_ROUNDS && failing_for >= FAILING_AFTER;
        status.failures
    }

    pub(super) fn remove(&self, name: &str) {
        lock(&self.0).remove(name);
    }
}
