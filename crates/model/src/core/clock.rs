//! What to make of a clock that has been set wrongly, and then corrected.
//!
//! Times that were stored while the clock ran ahead lie in the future afterwards. Nothing may wait for such a time,
//! and nothing may be deleted because of such a clock.

use chrono::{DateTime, TimeDelta, Utc};

/// A clock that is corrected by less than this is simply waited for.
pub const TOLERANCE: TimeDelta = TimeDelta::minutes(5);
/// A gap of up to this length, beyond the time that was seen to pass, is believed. A restart makes such a gap.
const MAX_BELIEVED_GAP: TimeDelta = TimeDelta::hours(6);

/// Whether something that has already happened is dated in the future, so that the clock has been set back since.
pub fn is_ahead(at: DateTime<Utc>, now: DateTime<Utc>) -> bool {
    at > now + TOLERANCE
}

/// Gives the time by which the age of old data is judged.
///
/// It is the clock's time, unless that has leapt from `earlier` by far more than the `elapsed` time that a monotonic
/// clock measured. Then the clock is wrong or the server was down for long, and there is no telling which. So the
/// answer only gains on the clock slowly, and old data is kept for longer meanwhile.
pub fn believed_time(earlier: DateTime<Utc>, elapsed: TimeDelta, now: DateTime<Utc>) -> DateTime<Utc> {
    if now - earlier <= elapsed + MAX_BELIEVED_GAP { now } else { earlier + elapsed + elapsed / 4 }
}

/// Notices when the clock is set back, for a task that runs every few seconds.
#[derive(Debug, Default)]
pub struct ClockWatch {
    latest: Option<DateTime<Utc>>,
}

impl ClockWatch {
    /// Whether times in the future may have been stored. That is so at first, since an earlier process may have.
    pub fn may_have_gone_back(&self, now: DateTime<Utc>) -> bool {
        self.latest.is_none_or(|latest| is_ahead(latest, now))
    }

    /// Notes that no stored time is later than `now`.
    pub fn note(&mut self, now: DateTime<Utc>) {
        self.latest = Some(now);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_leap_of_the_clock_is_not_believed_and_its_correction_is_at_once() {
        let start = DateTime::UNIX_EPOCH;
        let hour = TimeDelta::hours(1);
        assert_eq!(believed_time(start, TimeDelta::zero(), start + hour), start + hour);
        assert_eq!(believed_time(start, TimeDelta::zero(), start + TimeDelta::days(30)), start);
        assert_eq!(believed_time(start, hour * 4, start + TimeDelta::days(30)), start + hour * 5);
        assert_eq!(believed_time(start + hour * 5, hour, start + hour), start + hour);
    }
}
