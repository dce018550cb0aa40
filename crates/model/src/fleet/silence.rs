//! When a node that reports no run counts as `silent`.

use chrono::{DateTime, TimeDelta, Utc};
use serde::{Deserialize, Serialize};

/// A node is silent once it has missed this many of its usual intervals.
const MISSED_INTERVALS: i32 = 4;
const MIN_SILENT_AFTER: TimeDelta = TimeDelta::hours(2);
/// This also applies to a node that has had too few runs to have a usual interval.
const MAX_SILENT_AFTER: TimeDelta = TimeDelta::hours(24);
const RUNS_REMEMBERED: usize = 8;

/// What a node's silence is judged by at one moment.
#[derive(Debug, Clone, Copy, Default)]
pub struct SilenceRule {
    /// The time up to which the server would have heard of any run.
    pub informed_until: DateTime<Utc>,
    /// The config file's `silent_after`, which replaces each node's own.
    pub configured: Option<TimeDelta>,
}

/// When a node's latest runs were, in seconds since 1970, oldest first.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct RecentRuns(Vec<i64>);

impl SilenceRule {
    /// How long a node may go without a run.
    pub fn silent_after(&self, runs: &RecentRuns) -> TimeDelta {
        let own = || Some((runs.usual_interval()? * MISSED_INTERVALS).clamp(MIN_SILENT_AFTER, MAX_SILENT_AFTER));
        self.configured.or_else(own).unwrap_or(MAX_SILENT_AFTER)
    }
}

impl RecentRuns {
    /// Notes a run, which may be reported out of order. Runs that seem to be after `now` are forgotten.
    pub fn add(&mut self, at: DateTime<Utc>, now: DateTime<Utc>) {
        self.0.push(at.timestamp());
        self.0.retain(|at| *at <= now.timestamp());
        self.0.sort_unstable();
        self.0.drain(..self.0.len().saturating_sub(RUNS_REMEMBERED));
    }

    /// The median time between runs, which a few runs by hand or one outage do not move.
    fn usual_interval(&self) -> Option<TimeDelta> {
        let mut gaps: Vec<_> = self.0.windows(2).map(|pair| pair[1] - pair[0]).collect();
        gaps.sort_unstable();
        gaps.get(gaps.len() / 2).copied().map(TimeDelta::seconds)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hours_until_silent(run_minutes: &[i64], configured: Option<TimeDelta>) -> i64 {
        let mut runs = RecentRuns::default();
        for minute in run_minutes {
            runs.add(DateTime::UNIX_EPOCH + TimeDelta::minutes(*minute), DateTime::<Utc>::MAX_UTC);
        }
        SilenceRule { configured, ..SilenceRule::default() }.silent_after(&runs).num_hours()
    }

    #[test]
    fn a_node_is_silent_after_four_of_its_own_intervals_within_bounds() {
        assert_eq!(hours_until_silent(&[0, 60, 120], None), 4);
        assert_eq!(hours_until_silent(&[120, 0, 60], None), 4);
        assert_eq!(hours_until_silent(&[0, 5, 10], None), 2);
        assert_eq!(hours_until_silent(&[0, 1440, 2880], None), 24);
        assert_eq!(hours_until_silent(&[0], None), 24);
    }

    #[test]
    fn runs_by_hand_and_an_outage_leave_the_interval_as_it_is() {
        assert_eq!(hours_until_silent(&[0, 120, 240, 360, 362, 364, 484, 3000], None), 8);
    }

    #[test]
    fn a_configured_time_wins() {
        assert_eq!(hours_until_silent(&[0, 30, 60], Some(TimeDelta::hours(48))), 48);
    }
}
