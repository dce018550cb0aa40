//! Damps a check's answers into a node's health, and says what to try when it fails.

use std::collections::VecDeque;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use thenward_model::machines::health::{CheckDefinition, Healing, Health, Rung};

use crate::rows::Time;

/// So many changes within its memory are flapping.
const FLAPS: usize = 4;
const SHORTEST_MEMORY: Duration = Duration::from_secs(600);

/// One check on one node. It is stored as JSON.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct CheckState {
    pub health: Health,
    pub is_given_up: bool,
    /// Whether that was only because it could not be reached.
    was_unreachable: bool,
    /// After damping.
    is_up: Option<bool>,
    /// The last answer, and how many in a row have agreed.
    #[serde(skip)]
    streak: (bool, u32),
    changes: VecDeque<Time>,
    /// The next one to try.
    rung: usize,
}

/// One check's budget. It is stored as JSON.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct HealingState {
    pub is_stopped: bool,
    tries: VecDeque<Time>,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Circumstances {
    pub is_reachable: bool,
    pub is_replaceable: bool,
    /// It is disabled or held by a workflow, a partition is suspected, or automation is paused.
    pub must_wait: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub enum HealingDecision {
    Try(Rung),
    /// The ladder has no more for this node.
    GiveUp,
    OutOfBudget,
}

impl CheckState {
    pub fn note(&mut self, is_up: bool, check: &CheckDefinition, now: Time) {
        self.streak = (is_up, if self.streak.0 == is_up { self.streak.1.saturating_add(1) } else { 1 });
        let is_sure = self.streak.1 >= if is_up { check.passes } else { check.fails };
        if is_sure && self.is_up.replace(is_up) == Some(!is_up) {
            self.changes.push_back(now);
        }
        let memory = SHORTEST_MEMORY.max(check.interval.0 * 20);
        self.changes.retain(|at| *at + memory > now);
        self.changes.drain(..self.changes.len().saturating_sub(FLAPS));
        if self.is_up == Some(true) {
            // A fault that comes back soon gets the next rung, or the last one again.
            let last = check.heal.as_ref().map_or(0, |heal| heal.ladder.len().saturating_sub(1));
            self.rung = if self.changes.is_empty() { 0 } else { self.rung.min(last) };
            self.is_given_up = false;
        }
        let still_flaps = self.health == Health::Flapping && self.changes.len() >= FLAPS / 2;
        self.health = match self.is_up {
            _ if self.changes.len() >= FLAPS || still_flaps => Health::Flapping,
            Some(true) => Health::Passing,
            Some(false) => Health::Failing,
            None => Health::Unknown,
        };
    }

    /// While something else is at work on the node, its answers so far say nothing.
    pub fn forget_answers(&mut self) {
        self.streak.1 = 0;
    }

    pub fn needs_healing(&self, check: &CheckDefinition) -> bool {
        !self.is_given_up && !self.streak.0 && self.streak.1 >= check.fails
    }

    /// Whether anything has changed that is stored.
    pub fn differs_from(&self, earlier: &Self) -> bool {
        *self != Self { streak: self.streak, ..earlier.clone() }
    }

    pub fn note_reachable(&mut self) {
        if std::mem::take(&mut self.was_unreachable) {
            self.start_over();
            self.forget_answers();
        }
    }

    pub fn start_over(&mut self) {
        self.rung = 0;
        self.is_given_up = false;
    }
}

impl HealingState {
    pub fn decide(
        &mut self,
        state: &mut CheckState,
        check: &CheckDefinition,
        now: Time,
        how: Circumstances,
    ) -> Option<HealingDecision> {
        let Healing { ladder, budget, period, .. } = check.heal.as_ref()?;
        if self.is_stopped || how.must_wait || !state.needs_healing(check) {
            return None;
        }
        let is_possible =
            |(_, rung): &(_, &Rung)| if **rung == Rung::Replace { how.is_replaceable } else { how.is_reachable };
        let Some((position, rung)) = ladder.iter().enumerate().skip(state.rung).find(is_possible) else {
            state.is_given_up = true;
            state.was_unreachable = !how.is_reachable;
            return Some(HealingDecision::GiveUp);
        };
        self.tries.retain(|at| *at + period.0 > now);
        if self.tries.len() >= *budget as usize {
            self.is_stopped = true;
            return Some(HealingDecision::OutOfBudget);
        }
        self.tries.push_back(now);
        state.rung = position + 1;
        state.forget_answers();
        Some(HealingDecision::Try(rung.clone()))
    }
}

#[cfg(test)]
mod tests {
    use thenward_model::core::span::Span;

    use super::*;

    const FREE: Circumstances = Circumstances { is_reachable: true, is_replaceable: true, must_wait: false };

    fn check(budget: u32) -> CheckDefinition {
        let ladder = vec![Rung::Restart("tomcat".into()), Rung::Converge, Rung::Reboot, Rung::Replace];
        CheckDefinition {
            heal: Some(Healing { ladder, budget, ..Healing::default() }),
            interval: Span::seconds(10),
            ..CheckDefinition::default()
        }
    }

    fn at(tick: usize) -> Time {
        Time::from_timestamp(tick as i64 * 10, 0).unwrap()
    }

    /// What is tried on a node that gives these answers, as `+` and `-`, and each health that it has.
    fn scaling(answers: &str, check: &CheckDefinition, how: Circumstances) -> (Vec<HealingDecision>, Vec<Health>) {
        let mut state = CheckState::default();
        let mut healing = HealingState::default();
        let mut scaling = (Vec::new(), Vec::new());
        for (tick, answer) in answers.chars().enumerate() {
            state.note(answer == '+', check, at(tick));
            scaling.0.extend(healing.decide(&mut state, check, at(tick), how));
            scaling.1.push(state.health);
        }
        scaling.1.dedup();
        scaling
    }

    #[test]
    fn the_ladder_is_climbed_once_and_a_dead_host_gets_only_its_top() {
        let check = check(9);
        let down = "-".repeat(30);
        let ladder = check.heal.clone().unwrap().ladder.into_iter().map(HealingDecision::Try);
        assert_eq!(scaling(&down, &check, FREE).0, ladder.chain([HealingDecision::GiveUp]).collect::<Vec<_>>());
        let dead = Circumstances { is_reachable: false, ..FREE };
        assert_eq!(scaling(&down, &check, dead).0, [HealingDecision::Try(Rung::Replace), HealingDecision::GiveUp]);
        assert_eq!(
            scaling(&down, &check, Circumstances { is_replaceable: false, ..dead }).0,
            [HealingDecision::GiveUp]
        );
    }

    #[test]
    fn a_host_that_comes_back_with_its_service_down_is_restarted() {
        let check = check(9);
        let mut state = CheckState::default();
        let mut healing = HealingState::default();
        let mut fail = |state: &mut CheckState, how| {
            (0..3).for_each(|tick| state.note(false, &check, at(tick)));
            healing.decide(state, &check, at(3), how)
        };
        assert_eq!(fail(&mut state, Circumstances::default()), Some(HealingDecision::GiveUp));
        state.note_reachable();
        assert_eq!(fail(&mut state, FREE), Some(HealingDecision::Try(Rung::Restart("tomcat".into()))));
    }

    #[test]
    fn a_blip_is_nothing_and_flapping_is_one_state_until_it_calms() {
        use Health::*;
        assert_eq!(scaling(&"++--".repeat(20), &check(9), FREE), (vec![], vec![Unknown, Passing]));
        let answers = "++---".repeat(20) + &"+".repeat(70);
        assert_eq!(
            scaling(&answers, &check(9), FREE).1,
            [Unknown, Passing, Failing, Passing, Failing, Flapping, Passing]
        );
    }

    #[test]
    fn a_fault_that_returns_soon_gets_the_next_rung_and_one_that_returns_late_the_first() {
        let tried = |calm| scaling(&format!("++---{}---", "+".repeat(calm)), &check(9), FREE).0.pop();
        assert_eq!(
            [tried(5), tried(70)],
            [Rung::Converge, Rung::Restart("tomcat".into())].map(|rung| Some(HealingDecision::Try(rung)))
        );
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
                    let how =
                        Circumstances { must_wait: random.u8(0..4) == 0, is_reachable: random.u8(0..9) > 0, ..FREE };
                    let was_stopped = healing.is_stopped;
                    let treatment = healing.decide(state, &check, at(tick), how);
                    assert!(treatment.is_none() || !(was_stopped || how.must_wait || *is_up), "seed {seed}");
                    if let Some(HealingDecision::Try(_)) = treatment {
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
