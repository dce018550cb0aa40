//! Decides when a trigger starts its workflow: once for each burst of events, and never faster than its rate limit.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};
use thenward_model::executions::workflow::Trigger;

use crate::rows::Time;
use thenward_model::core::clock::is_ahead;

/// A chain of this many executions, each started by what the one before it did, is taken for a loop.
pub const MAX_CHAIN_LENGTH: u32 = 10;

/// One trigger's pending events and recent starts. It is stored as JSON.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Pace {
    /// The events that wait for a start, if there are any.
    pub burst: Option<Burst>,
    /// The times of the trigger's latest starts, oldest first. Only as many are kept as its rate limit counts.
    starts: VecDeque<Time>,
}

/// The events that a trigger has not yet acted on.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Burst {
    pub first_at: Time,
    pub last_at: Time,
    /// The number of events in the burst.
    pub events: u64,
    /// The length of the shortest chain of automatic executions that led to any of the events.
    ///
    /// If the longest chain were used, a steady stream of joining nodes would look like a loop.
    pub depth: u32,
}

/// What a trigger with pending events is waiting for.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Delay {
    /// More events may still arrive for the same burst.
    Debounce,
    /// The trigger's quorum has not been reached, and its deadline has not passed.
    Quorum,
    /// The trigger has used all the starts that its rate limit allows.
    Rate,
}

impl Pace {
    /// Adds an event to the burst. `depth` is the number of automatic executions in the chain that led to it.
    pub fn note(&mut self, at: Time, depth: u32) {
        let burst = self.burst.get_or_insert(Burst { first_at: at, last_at: at, events: 0, depth });
        burst.last_at = burst.last_at.max(at);
        burst.events += 1;
        burst.depth = burst.depth.min(depth);
    }

    /// When the trigger should start if no other event arrives, and why not sooner. It is `None` with no events.
    pub fn due(&self, trigger: &Trigger, has_quorum: bool) -> Option<(Time, Delay)> {
        let Burst { first_at, last_at, .. } = self.burst?;
        let settled_at = (last_at + trigger.debounce).min(first_at + trigger.longest_wait);
        let (wanted_at, delay) = match trigger.quorum {
            Some((_, deadline)) if !has_quorum => (first_at + deadline, Delay::Quorum),
            Some((_, deadline)) => (settled_at.min(first_at + deadline), Delay::Debounce),
            None => (settled_at, Delay::Debounce),
        };
        match self.rate_allows_at(trigger) {
            Some(allowed_at) if allowed_at > wanted_at => Some((allowed_at, Delay::Rate)),
            _ => Some((wanted_at, delay)),
        }
    }

    /// The earliest time at which the rate limit allows another start. It is `None` if there are too few to limit.
    fn rate_allows_at(&self, trigger: &Trigger) -> Option<Time> {
        let oldest_counted = self.starts.len().checked_sub(trigger.rate.starts as usize)?;
        Some(*self.starts.get(oldest_counted)? + trigger.rate.period)
    }

    /// Whether every pending event ends a chain of executions so long that it is taken for a loop.
    pub fn is_looping(&self) -> bool {
        self.burst.is_some_and(|burst| burst.depth >= MAX_CHAIN_LENGTH)
    }

    /// Brings back to `now` the times that were noted while the clock ran ahead. Starts from then no longer count.
    pub fn set_back_to(&mut self, now: Time) {
        if let Some(burst) = &mut self.burst {
            burst.first_at = burst.first_at.min(now);
            burst.last_at = burst.last_at.min(now);
        }
        self.starts.retain(|at| !is_ahead(*at, now));
    }

    /// Records a start, for the rate limit.
    pub fn count_start(&mut self, trigger: &Trigger, now: Time) {
        self.starts.push_back(now);
        let surplus = self.starts.len().saturating_sub(trigger.rate.starts as usize);
        self.starts.drain(..surplus);
    }
}

/// Simulates a trigger on events at the given times.
///
/// Returns the time of each start that would have happened, with the range of `times` that it would have been for.
pub fn replay(
    trigger: &Trigger,
    times: &[Time],
    has_quorum: impl Fn(std::ops::Range<usize>) -> bool,
) -> Vec<(Time, std::ops::Range<usize>)> {
    let mut pace = Pace::default();
    let mut starts = Vec::new();
    let mut first = 0;
    for (position, at) in times.iter().enumerate() {
        pace.note(*at, 0);
        let Some((due, _)) = pace.due(trigger, has_quorum(first..position + 1)) else { continue };
        let due = due.max(*at);
        if times.get(position + 1).is_none_or(|next| due < *next) {
            starts.push((due, first..position + 1));
            pace.count_start(trigger, due);
            pace.burst = None;
            first = position + 1;
        }
    }
    starts
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use thenward_model::executions::workflow::{Rate, Share};

    use super::*;

    /// Replays events at these seconds, with a quorum of three. Returns each start's second and number of events.
    fn starts(trigger: &Trigger, seconds: impl IntoIterator<Item = i64>) -> Vec<(i64, usize)> {
        let times: Vec<_> = seconds.into_iter().map(|at| Time::from_timestamp(at, 0).unwrap()).collect();
        replay(trigger, &times, |events| events.len() >= 3)
            .into_iter()
            .map(|(at, events)| (at.timestamp(), events.len()))
            .collect()
    }

    #[test]
    fn a_burst_starts_once_and_an_endless_one_at_the_longest_wait() {
        assert_eq!(starts(&Trigger::default(), [0, 1, 2, 10]), [(4, 3), (12, 1)]);
        assert_eq!(starts(&Trigger::default(), 0..100), [(60, 61), (101, 39)]);
    }

    #[test]
    fn a_quorum_is_waited_for_until_its_deadline() {
        let trigger = Trigger { quorum: Some((Share::Count(3), Duration::from_secs(600))), ..Trigger::default() };
        assert_eq!(starts(&trigger, [0, 100, 200, 300]), [(200, 3), (900, 1)]);
    }

    #[test]
    fn no_event_is_lost_and_no_period_has_more_starts_than_the_rate() {
        for seed in 0..200 {
            let mut random = fastrand::Rng::with_seed(seed);
            let rate = Rate { starts: random.u32(1..5), period: Duration::from_secs(100) };
            let mut times = Vec::new();
            let mut second = 0;
            for _ in 0..80 {
                times.push(second);
                second += random.i64(0..20);
            }
            let starts = starts(&Trigger { rate, ..Trigger::default() }, times);
            assert_eq!(starts.iter().map(|(_, events)| events).sum::<usize>(), 80, "seed {seed}");
            for window in starts.windows(rate.starts as usize + 1) {
                let (first, _) = window[0];
                let (last, _) = window[window.len() - 1];
                assert!(last - first >= 100, "seed {seed}");
            }
        }
    }
}
