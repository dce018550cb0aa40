//! The size that a group's schedule asks for.

use chrono::{DateTime, TimeDelta, Utc};
use thenward_model::machines::group::ScheduledSize;
use thenward_store::GroupRow;

/// Times in a schedule that were missed longer ago than this are ignored.
const LOOKBACK: TimeDelta = TimeDelta::weeks(1);
const MAX_MISSED_TIMES: usize = 20_000;

/// Gives the latest entry of the schedule whose time has come, if any has since the last was applied.
pub(crate) fn due_size(row: &GroupRow, now: DateTime<Utc>) -> Option<&ScheduledSize> {
    let after = row.scaling.scheduled_until.max(now - LOOKBACK);
    let due = row.definition.schedule.iter().filter_map(|entry| {
        let times = std::iter::successors(entry.next_after(after), |last| entry.next_after(*last));
        let latest = times.take_while(|at| *at <= now).take(MAX_MISSED_TIMES).last()?;
        Some((latest, entry))
    });
    due.max_by_key(|(at, _)| *at).map(|(_, entry)| entry)
}
