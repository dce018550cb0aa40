//! Tells a node that has gone from many that merely cannot be reached.

use std::collections::BTreeSet;

use chrono::TimeDelta;
use serde::{Deserialize, Serialize};
use thenward_model::core::text::count;
use thenward_model::departure::Partition;
use thenward_model::fleet::node::NodeId;

use crate::rows::Time;

const SMALLEST_CROWD: usize = 3;
/// Nodes whose last runs lie this close went quiet together: twice Puppet's usual interval.
const TOGETHER: TimeDelta = TimeDelta::hours(1);
/// After a partition, time for every node to have run again.
const RECOVERY: TimeDelta = TimeDelta::hours(2);

#[derive(Debug, Clone, Copy)]
pub struct AbsenceSettings {
    /// How long an agent may be away before that is news.
    pub grace: TimeDelta,
    /// So many nodes, or this percentage if it is fewer, are a crowd.
    pub partition_nodes: usize,
    pub partition_percent: usize,
}

/// A node that has no agent connected.
#[derive(Debug, Clone, Copy)]
pub struct AbsentNode {
    pub node: NodeId,
    pub last_contact: Time,
    /// When its agent left, if that has not been announced.
    pub left_at: Option<Time>,
    /// Whether it is silent, and that has not been announced.
    pub fell_silent: bool,
    pub time_to_live: Option<TimeDelta>,
}

#[derive(Debug, Default)]
pub struct FleetPresence {
    pub absent: Vec<AbsentNode>,
    pub online: usize,
}

/// What is remembered between reviews. It is stored as JSON.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct AbsenceDetector {
    pub partition: Option<Partition>,
    /// The nodes that the partition is thought to hide, each out of contact since `joined_at`.
    hidden: BTreeSet<NodeId>,
    joined_at: Time,
    /// With fewer hidden than this, it is over.
    crowd: usize,
    healed_at: Time,
    /// A person has said that whatever was gone by then is really gone.
    confirmed_at: Time,
}

#[derive(Debug, Default, PartialEq)]
pub struct Findings {
    pub offline: Vec<NodeId>,
    pub silent: Vec<NodeId>,
    pub expired: Vec<NodeId>,
}

impl Default for AbsenceSettings {
    fn default() -> Self {
        Self { grace: TimeDelta::seconds(60), partition_nodes: 20, partition_percent: 25 }
    }
}

impl AbsenceSettings {
    fn crowd_among(&self, nodes: usize) -> usize {
        (nodes * self.partition_percent).div_ceil(100).min(self.partition_nodes).max(SMALLEST_CROWD)
    }
}

impl AbsenceDetector {
    pub fn suspect(&mut self, reason: String, now: Time) {
        if self.partition.is_none() {
            self.partition = Some(Partition { since: now, reason });
            self.crowd = SMALLEST_CROWD;
        }
        self.joined_at = now;
    }

    pub fn confirm_losses(&mut self, now: Time) {
        *self = Self { confirmed_at: now, ..Self::default() };
    }

    /// `informed_until` is the time up to which we would have heard of a run.
    pub fn review(
        &mut self,
        census: &FleetPresence,
        patience: &AbsenceSettings,
        now: Time,
        informed_until: Time,
    ) -> Findings {
        let healed_at = self.healed_at;
        let is_offline = |it: &AbsentNode| it.left_at.is_some_and(|at| at.max(healed_at) + patience.grace <= now);
        let is_expired = |it: &AbsentNode| {
            it.time_to_live
                .is_some_and(|life| (it.last_contact + life).max(healed_at + life.min(RECOVERY)) <= informed_until)
        };

        let is_unexplained = |it: &&AbsentNode| !self.hidden.contains(&it.node) && it.last_contact > self.confirmed_at;
        let unexplained: Vec<_> = census.absent.iter().filter(is_unexplained).collect();
        // One that has run since its agent left can be reached.
        let vanished: Vec<_> = unexplained.iter().copied().filter(|it| it.left_at >= Some(it.last_contact)).collect();
        if vanished.iter().any(|it| is_offline(it)) {
            let crowd = patience.crowd_among(census.online + vanished.len());
            self.weigh(&vanished, crowd, "agent", "vanished", now);
        }
        if let Some(lapsed_at) =
            unexplained.iter().filter(|it| it.fell_silent || is_expired(it)).map(|it| it.last_contact).max()
        {
            let span = lapsed_at - TOGETHER..=lapsed_at + TOGETHER;
            // Beside a short time to live, healthy nodes were last heard in that span too.
            let is_overdue = |it: &AbsentNode| {
                it.last_contact + it.time_to_live.map_or(TOGETHER, |life| TOGETHER.min(life / 2)) <= informed_until
            };
            let quiet: Vec<_> =
                unexplained.iter().copied().filter(|it| span.contains(&it.last_contact) && is_overdue(it)).collect();
            self.weigh(&quiet, patience.crowd_among(census.online + census.absent.len()), "node", "went quiet", now);
        }

        let is_hidden = |it: &&AbsentNode| self.hidden.contains(&it.node);
        let missing = census.absent.iter().filter(is_hidden).filter(|it| it.last_contact <= self.joined_at).count();
        let those = |is_so: &dyn Fn(&AbsentNode) -> bool| {
            census.absent.iter().filter(|it| !is_hidden(it) && is_so(it)).map(|it| it.node).collect()
        };
        let findings = Findings {
            offline: those(&is_offline),
            silent: those(&|it| it.fell_silent),
            expired: those(&|it| self.partition.is_none() && is_expired(it)),
        };
        if self.partition.is_some() && missing < self.crowd && self.joined_at + patience.grace <= now {
            *self = Self { healed_at: now, confirmed_at: self.confirmed_at, ..Self::default() };
        }
        findings
    }

    fn weigh(&mut self, absent: &[&AbsentNode], crowd: usize, noun: &str, verb: &str, now: Time) {
        if absent.len() >= crowd {
            self.suspect(format!("{} {verb} together", count(absent.len(), noun)), now);
            self.crowd = if self.hidden.is_empty() { crowd } else { self.crowd.min(crowd) };
            self.hidden.extend(absent.iter().map(|it| it.node));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const DAY: i64 = 86_400;

    fn at(seconds: i64) -> Time {
        Time::UNIX_EPOCH + TimeDelta::seconds(100 * DAY + seconds)
    }

    /// Of 40 nodes that live for a day, these were last heard at these times.
    fn census(last_contacts: &[i64], had_agents: bool) -> FleetPresence {
        let absentee = |(node, seconds): (i64, &i64)| AbsentNode {
            node: NodeId(node),
            last_contact: at(*seconds),
            left_at: had_agents.then(|| at(*seconds)),
            fell_silent: false,
            time_to_live: Some(TimeDelta::days(1)),
        };
        FleetPresence { absent: (0..).zip(last_contacts).map(absentee).collect(), online: 40 - last_contacts.len() }
    }

    /// How many are found offline and expired, and whether a partition is suspected.
    fn review(absence: &mut AbsenceDetector, census: &FleetPresence, now: i64) -> (usize, usize, bool) {
        let findings = absence.review(census, &AbsenceSettings::default(), at(now), at(now));
        (findings.offline.len(), findings.expired.len(), absence.partition.is_some())
    }

    #[test]
    fn a_few_are_offline_after_the_grace_and_expire_after_their_time() {
        let mut absence = AbsenceDetector::default();
        let few = census(&[0; 9], true);
        assert_eq!(
            [59, 60, DAY].map(|now| review(&mut absence, &few, now)),
            [(0, 0, false), (9, 0, false), (9, 9, false)]
        );
    }

    #[test]
    fn a_crowd_is_one_partition_and_those_that_stay_away_get_a_fresh_grace() {
        let mut absence = AbsenceDetector::default();
        let many = census(&[0; 30], true);
        let two = census(&[0; 2], true);
        assert_eq!([60, 2 * DAY].map(|now| review(&mut absence, &many, now)), [(0, 0, true); 2]);
        let after = [1, 60, 61, 7201].map(|later| review(&mut absence, &two, 2 * DAY + later));
        assert_eq!(after, [(0, 0, false), (0, 0, false), (2, 0, false), (2, 2, false)]);
    }

    #[test]
    fn nodes_that_stopped_reporting_over_one_interval_expire_only_on_a_person_s_word() {
        let mut absence = AbsenceDetector::default();
        let quiet = census(&Vec::from_iter((0..30).map(|node| node * 60)), false);
        assert_eq!([DAY, 9 * DAY].map(|now| review(&mut absence, &quiet, now)), [(0, 0, true); 2]);
        absence.confirm_losses(at(9 * DAY));
        assert_eq!(review(&mut absence, &quiet, 9 * DAY), (0, 30, false));
    }

    #[test]
    fn agents_that_have_stopped_on_nodes_that_still_run_are_only_offline() {
        let mut running = census(&[0; 30], true);
        running.absent.iter_mut().for_each(|it| it.last_contact = at(30));
        assert_eq!(review(&mut AbsenceDetector::default(), &running, 60), (30, 0, false));
    }

    #[test]
    fn a_short_lived_node_expires_among_healthy_ones_with_no_agents() {
        let mut fleet = census(&Vec::from_iter((0..30).map(|node| node * 60)), false);
        fleet.absent[15].time_to_live = Some(TimeDelta::minutes(10));
        assert_eq!(review(&mut AbsenceDetector::default(), &fleet, 1800), (0, 1, false));
    }

    #[test]
    fn our_own_absence_expires_nobody_until_they_have_had_time_to_report() {
        let mut absence = AbsenceDetector::default();
        let one = census(&[0], false);
        absence.suspect("This server was down".into(), at(2 * DAY));
        let after = [0, 60, 3600, 7260].map(|later| review(&mut absence, &one, 2 * DAY + later));
        assert_eq!(after, [(0, 0, true), (0, 0, false), (0, 0, false), (0, 1, false)]);
    }
}
