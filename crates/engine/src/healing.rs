//! Turns a health check's results into a node's health, and chooses what to try when the node is failing.
//!
//! A check's *ladder* lists its remedies in the order in which they are tried, and a *rung* is one of them.

use std::collections::VecDeque;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use thenward_model::machines::health::{CheckDefinition, Healing, Health, Repair};

use crate::rows::Time;
use thenward_model::core::clock::is_ahead;

/// A node is flapping when it has changed between up and down this many times within the flapping window.
const FLAPPING_CHANGES: usize = 4;
/// The flapping window is twenty of the check's intervals, but never shorter than this.
const MIN_FLAPPING_WINDOW: Duration = Duration::from_secs(600);

/// The state of one check on one node. It is stored as JSON.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct CheckState {
    pub health: Health,
    /// Whether healing has run out of remedies for this node.
    pub is_given_up: bool,
    /// Whether healing gave up while the node could not be reached, so that it starts over when the node is back.
    was_unreachable: bool,
    /// Whether the node is up. This changes only when enough results in a row agree, and is `None` until they first do.
    is_up: Option<bool>,
    #[serde(skip)]
    streak: Streak,
    /// When `is_up` changed within the flapping window, oldest first.
    changes: VecDeque<Time>,
    /// The position in the ladder of the next remedy to try.
    #[serde(rename = "rung")]
    next_rung: usize,
}

/// A check's latest result on a node, and how many results in a row have been the same.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
struct Streak {
    is_up: bool,
    length: u32,
}

/// How much of its healing budget a check has used, over all of its nodes. It is stored as JSON.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct HealingState {
    /// Whether the budget has run out. No remedy is tried while this is set.
    pub is_stopped: bool,
    /// When remedies were tried within the budget's period, oldest first.
    tries: VecDeque<Time>,
}

/// The facts about a node that decide which remedies can be tried on it.
#[derive(Debug, Clone, Copy, Default)]
pub struct Circumstances {
    /// Whether jobs can be run on the node. Every remedy except replacement needs that.
    pub is_reachable: bool,
    /// Whether the node's machine can be replaced by a new one.
    pub is_replaceable: bool,
    /// Whether the node is disabled or held by a workflow, a partition is suspected, or automation is paused.
    pub must_wait: bool,
}

/// What to do about a node that is failing its check.
#[derive(Debug, Clone, PartialEq)]
pub enum HealingDecision {
    Try(Repair),
    /// The ladder has no further remedy that is possible for this node.
    GiveUp,
    /// The check has tried as many remedies as its budget allows, so its healing has stopped.
    OutOfBudget,
}

impl CheckState {
    /// Records one result of the check, and updates the node's health.
    pub fn note(&mut self, is_up: bool, check: &CheckDefinition, now: Time) {
        let length = if self.streak.is_up == is_up { self.streak.length.saturating_add(1) } else { 1 };
        self.streak = Streak { is_up, length };
        let needed = if is_up { check.passes } else { check.fails };
        if length >= needed {
            if self.is_up == Some(!is_up) {
                self.changes.push_back(now);
            }
            self.is_up = Some(is_up);
        }

        let window = MIN_FLAPPING_WINDOW.max(check.interval.0 * 20);
        self.changes.retain(|at| *at + window > now && !is_ahead(*at, now));
        let surplus = self.changes.len().saturating_sub(FLAPPING_CHANGES);
        self.changes.drain(..surplus);

        if self.is_up == Some(true) {
            // A fault that comes back within the window gets the next remedy, or the last one again.
            let last_rung = check.heal.as_ref().map_or(0, |heal| heal.ladder.len().saturating_sub(1));
            self.next_rung = if self.changes.is_empty() { 0 } else { self.next_rung.min(last_rung) };
            self.is_given_up = false;
        }

        let still_flaps = self.health == Health::Flapping && self.changes.len() >= FLAPPING_CHANGES / 2;
        self.health = match self.is_up {
            _ if self.changes.len() >= FLAPPING_CHANGES || still_flaps => Health::Flapping,
            Some(true) => Health::Passing,
            Some(false) => Health::Failing,
            None => Health::Unknown,
        };
    }

    /// Records that the check could not be made. A node that was passing is no longer known to be.
    pub fn note_unclear(&mut self) {
        if self.health == Health::Passing {
            self.health = Health::Unknown;
            self.is_up = None;
            self.reset_streak();
        }
    }

    /// Starts the count of equal results again. Results say nothing while something else is working on the node.
    pub fn reset_streak(&mut self) {
        self.streak.length = 0;
    }

    /// Whether the node has failed often enough in a row for a remedy, and healing has not given up on it.
    pub fn needs_healing(&self, check: &CheckDefinition) -> bool {
        !self.is_given_up && !self.streak.is_up && self.streak.length >= check.fails
    }

    /// Whether any stored field differs from `earlier`.
    pub fn differs_from(&self, earlier: &Self) -> bool {
        *self != Self { streak: self.streak, ..earlier.clone() }
    }

    /// Records that the node can be reached. If healing gave up while it could not be, healing starts over.
    pub fn note_reachable(&mut self) {
        if self.was_unreachable {
            self.was_unreachable = false;
            self.start_over();
            self.reset_streak();
        }
    }

    /// Makes healing begin again at the first remedy.
    pub fn start_over(&mut self) {
        self.next_rung = 0;
        self.is_given_up = false;
    }
}

impl HealingState {
    /// Chooses what to do about one node, and counts a remedy against the budget. `None` means to do nothing now.
    pub fn decide(
        &mut self,
        state: &mut CheckState,
        check: &CheckDefinition,
        now: Time,
        circumstances: Circumstances,
    ) -> Option<HealingDecision> {
        let Healing { ladder, budget, period, .. } = check.heal.as_ref()?;
        if self.is_stopped || circumstances.must_wait || !state.needs_healing(check) {
            return None;
        }
        let is_possible = |rung: &Repair| match rung {
            Repair::Replace => circumstances.is_replaceable,
            _ => circumstances.is_reachable,
        };
        let mut untried = ladder.iter().enumerate().skip(state.next_rung);
        let Some((position, rung)) = untried.find(|(_, rung)| is_possible(rung)) else {
            state.is_given_up = true;
            state.was_unreachable = !circumstances.is_reachable;
            return Some(HealingDecision::GiveUp);
        };
        self.tries.retain(|at| *at + period.0 > now && !is_ahead(*at, now));
        if self.tries.len() >= *budget as usize {
            self.is_stopped = true;
            return Some(HealingDecision::OutOfBudget);
        }
        self.tries.push_back(now);
        state.next_rung = position + 1;
        state.reset_streak();
        Some(HealingDecision::Try(rung.clone()))
    }
}

#[cfg(test)]
mod tests {
    use thenward_model::core::span::Span;

    use super::*;

    const UNRESTRICTED: Circumstances = Circumstances { is_reachable: true, is_replaceable: true, must_wait: false };

    fn check(budget: u32) -> CheckDefinition {
        let ladder = vec![Repair::Restart("tomcat".into()), Repair::Converge, Repair::Reboot, Repair::Replace];
        CheckDefinition {
            heal: Some(Healing { ladder, budget, ..Healing::default() }),
            interval: Span::seconds(10),
            ..CheckDefinition::default()
        }
    }

    fn at(tick: usize) -> Time {
        Time::from_timestamp(tick as i64 * 10, 0).unwrap()
    }

    /// What happened to a simulated node.
    struct History {
        decisions: Vec<HealingDecision>,
        /// The node's health over time, without repeats.
        health: Vec<Health>,
    }

    /// Runs a check on a node that gives these results: `+` for a pass, and `-` for a failure.
    fn simulate(results: &str, check: &CheckDefinition, circumstances: Circumstances) -> History {
        let mut state = CheckState::default();
        let mut healing = HealingState::default();
        let mut decisions = Vec::new();
        let mut health = Vec::new();
        for (tick, result) in results.chars().enumerate() {
            state.note(result == '+', check, at(tick));
            decisions.extend(healing.decide(&mut state, check, at(tick), circumstances));
            health.push(state.health);
        }
        health.dedup();
        History { decisions, health }
    }

    #[test]
    fn each_remedy_is_tried_once_and_an_unreachable_node_can_only_be_replaced() {
        let check = check(9);
        let down = "-".repeat(30);
        let ladder = check.heal.clone().unwrap().ladder.into_iter().map(HealingDecision::Try);
        let all_then_give_up: Vec<_> = ladder.chain([HealingDecision::GiveUp]).collect();
        assert_eq!(simulate(&down, &check, UNRESTRICTED).decisions, all_then_give_up);

        let unreachable = Circumstances { is_reachable: false, ..UNRESTRICTED };
        let replace_then_give_up = [HealingDecision::Try(Repair::Replace), HealingDecision::GiveUp];
        assert_eq!(simulate(&down, &check, unreachable).decisions, replace_then_give_up);

        let irreplaceable = Circumstances { is_replaceable: false, ..unreachable };
        assert_eq!(simulate(&down, &check, irreplaceable).decisions, [HealingDecision::GiveUp]);
    }

    #[test]
    fn a_host_that_comes_back_with_its_service_down_is_restarted() {
        let check = check(9);
        let mut state = CheckState::default();
        let mut healing = HealingState::default();
        let mut fail = |state: &mut CheckState, circumstances| {
            for tick in 0..3 {
                state.note(false, &check, at(tick));
            }
            healing.decide(state, &check, at(3), circumstances)
        };
        assert_eq!(fail(&mut state, Circumstances::default()), Some(HealingDecision::GiveUp));
        state.note_reachable();
        assert_eq!(fail(&mut state, UNRESTRICTED), Some(HealingDecision::Try(Repair::Restart("tomcat".into()))));
    }

    #[test]
    fn brief_failures_are_ignored_and_a_node_is_flapping_until_it_is_steady() {
        use Health::*;
        let brief = simulate(&"++--".repeat(20), &check(9), UNRESTRICTED);
        assert_eq!(brief.decisions, []);
        assert_eq!(brief.health, [Unknown, Passing]);

        let results = "++---".repeat(20) + &"+".repeat(70);
        let flapping = simulate(&results, &check(9), UNRESTRICTED);
        assert_eq!(flapping.health, [Unknown, Passing, Failing, Passing, Failing, Flapping, Passing]);
    }

    #[test]
    fn a_fault_that_returns_soon_gets_the_next_rung_and_one_that_returns_late_the_first() {
        let remedy_after = |passes| {
            let results = format!("++---{}---", "+".repeat(passes));
            simulate(&results, &check(9), UNRESTRICTED).decisions.pop()
        };
        assert_eq!(remedy_after(5), Some(HealingDecision::Try(Repair::Converge)));
        assert_eq!(remedy_after(70), Some(HealingDecision::Try(Repair::Restart("tomcat".into()))));
    }

    #[test]
    fn no_period_has_more_tries_than_the_budget_and_none_is_made_on_a_node_that_must_wait() {
        let mut stops = 0;
        for seed in 0..200 {
            let mut random = fastrand::Rng::with_seed(seed);
            let budget = random.u32(1..8);
            let fragility = random.u32(50..3000);
            let check = check(budget);
            let mut healing = HealingState::default();
            let mut tries = Vec::new();
            let mut nodes = vec![(CheckState::default(), true); 5];
            for tick in 0..2000 {
                for (state, is_up) in &mut nodes {
                    *is_up &= random.u32(0..fragility) > 0;
                    state.note(*is_up, &check, at(tick));
                    let circumstances = Circumstances {
                        must_wait: random.u8(0..4) == 0,
                        is_reachable: random.u8(0..9) > 0,
                        ..UNRESTRICTED
                    };
                    let was_stopped = healing.is_stopped;
                    let decision = healing.decide(state, &check, at(tick), circumstances);
                    assert!(decision.is_none() || !(was_stopped || circumstances.must_wait || *is_up), "seed {seed}");
                    if let Some(HealingDecision::Try(_)) = decision {
                        tries.push(at(tick));
                        *is_up = random.bool();
                    }
                }
            }
            stops += u32::from(healing.is_stopped);
            let is_spread = |run: &[Time]| (run[run.len() - 1] - run[0]).num_seconds() >= 3600;
            assert!(tries.windows(budget as usize + 1).all(is_spread), "seed {seed}");
        }
        assert!((20..190).contains(&stops), "{stops}");
    }
}
