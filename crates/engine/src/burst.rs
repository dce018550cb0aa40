//! When a trigger starts its workflow: once for a burst of events, and never faster than its rate.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};
use thenward_model::executions::workflow::Trigger;

use crate::rows::Time;

/// A chain of this many executions, each started by what the one before it did, is taken for a loop.
pub const LONGEST_CHAIN: u32 = 10;

/// What a trigger remembers. It is stored as JSON.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Pace {
    pub burst: Option<Burst>,
    /// As many of its last starts as its rate counts, oldest first.
    starts: VecDeque<Time>,
}

/// The events that a trigger has not yet acted on.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Burst {
    pub first_at: Time,
    pub last_at: Time,
    pub events: u64,
    /// The shortest chain of automatic executions behind any of them. With the longest, nodes that keep
    /// joining would look like a loop.
    pub depth: u32,
}

/// What a start waits for.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Delay {
    Debounce,
    Quorum,
    Rate,
}

impl Pace {
    pub fn note(&mut self, at: Time, depth: u32) {
        let burst = self.burst.get_or_insert(Burst { first_at: at, last_at: at, events: 0, depth });
        burst.last_at = burst.last_at.max(at);
        burst.events += 1;
        burst.depth = burst.depth.min(depth);
    }

    /// When to start, unless another event comes first.
    pub fn due(&self, trigger: &Trigger, has_quorum: bool) -> Option<(Time, Delay)> {
        let Burst { first_at, last_at, .. } = self.burst?;
        let settled_at = (last_at + trigger.debounce).min(first_at + trigger.longest_wait);
        let wanted = match trigger.quorum {
            Some((_, deadline)) if !has_quorum => (first_at + deadline, Delay::Quorum),
            Some((_, deadline)) => (settled_at.min(first_at + deadline), Delay::Debounce),
            None => (settled_at, Delay::Debounce),
        };
        let counted =
            self.starts.len().checked_sub(trigger.rate.starts as usize).and_then(|oldest| self.starts.get(oldest));
        let allowed_at = counted.map(|start| *start + trigger.rate.period).filter(|at| *at > wanted.0);
        Some(allowed_at.map_or(wanted, |at| (at, Delay::Rate)))
    }

    pub fn is_looping(&self) -> bool {
        self.burst.is_some_and(|burst| burst.depth >= LONGEST_CHAIN)
    }

    pub fn count_start(&mut self, trigger: &Trigger, now: Time) {
        self.starts.push_back(now);
        self.starts.drain(..self.starts.len().saturating_sub(trigger.rate.starts as usize));
    }
}

/// The starts that events at these times would have led to, with the positions of each one's events.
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
            let times = (0..80).scan(0, |at, _| Some(std::mem::replace(at, *at + random.i64(0..20))));
            let starts = starts(&Trigger { rate, ..Trigger::default() }, times);
            assert_eq!(starts.iter().map(|(_, events)| events).sum::<usize>(), 80, "seed {seed}");
            assert!(
                starts.windows(rate.starts as usize + 1).all(|run| run[run.len() - 1].0 - run[0].0 >= 100),
                "seed {seed}"
            );
        }
    }
}
