//! Decides whether absent nodes are really gone, or are only cut off from the server by a network partition.

use std::collections::BTreeSet;

use chrono::TimeDelta;
use serde::{Deserialize, Serialize};
use thenward_model::core::text::count;
use thenward_model::departure::Partition;
use thenward_model::fleet::node::NodeId;

use crate::rows::Time;
use thenward_model::core::clock::is_ahead;

/// Fewer absent nodes than this are never taken for a partition.
const MIN_PARTITION_SIZE: usize = 3;
/// Nodes whose last contacts lie this close count as having gone quiet together. It is twice Puppet's usual interval.
const CORRELATION_WINDOW: TimeDelta = TimeDelta::hours(1);
/// How long nodes are given to run again after a partition ends, before they can expire.
const RECOVERY_PERIOD: TimeDelta = TimeDelta::hours(2);

/// The limits that decide when a node is offline, and when many absences are a partition.
#[derive(Debug, Clone, Copy)]
pub struct AbsenceSettings {
    /// How long an agent may be disconnected before its node is reported as offline.
    pub grace: TimeDelta,
    /// A partition is suspected when this many nodes disappear together.
    pub partition_nodes: usize,
    /// A partition is also suspected when this percentage of the nodes disappears together.
    pub partition_percent: usize,
}

/// A node that has no agent connected.
#[derive(Debug, Clone, Copy)]
pub struct AbsentNode {
    pub node: NodeId,
    pub last_contact: Time,
    /// When the node's agent disconnected. It is `None` once that has been announced.
    pub left_at: Option<Time>,
    /// Whether the node has stopped reporting runs, and that has not been announced yet.
    pub fell_silent: bool,
    /// How long the node may be out of contact before it expires. With `None` it never does.
    pub time_to_live: Option<TimeDelta>,
}

/// Which nodes have an agent connected, at the time of a review.
#[derive(Debug, Default)]
pub struct FleetPresence {
    pub absent: Vec<AbsentNode>,
    /// The number of nodes that have an agent connected.
    pub online: usize,
}

/// The state that is kept from one review of absent nodes to the next. It is stored as JSON.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct AbsenceDetector {
    /// The partition that is suspected now, if there is one.
    pub partition: Option<Partition>,
    /// The nodes that the partition is thought to cut off. Each has been out of contact since `last_suspected_at`.
    hidden: BTreeSet<NodeId>,
    /// When the partition was last found to have begun or grown.
    #[serde(rename = "joined_at")]
    last_suspected_at: Time,
    /// The partition ends when the number of hidden nodes that are still missing falls below this.
    #[serde(rename = "crowd")]
    threshold: usize,
    /// When the last partition ended. The grace period and the times to live start again from then.
    healed_at: Time,
    /// When a person last confirmed that the nodes which were absent at the time are really gone.
    confirmed_at: Time,
}

/// What a review found. Nodes that a suspected partition cuts off are left out.
#[derive(Debug, Default, PartialEq)]
pub struct Findings {
    /// The nodes whose agents have been disconnected for longer than the grace period.
    pub offline: Vec<NodeId>,
    /// The nodes that have newly stopped reporting runs.
    pub silent: Vec<NodeId>,
    /// The nodes whose time to live has run out. No node expires during a partition.
    pub expired: Vec<NodeId>,
}

impl Default for AbsenceSettings {
    fn default() -> Self {
        Self { grace: TimeDelta::seconds(60), partition_nodes: 20, partition_percent: 25 }
    }
}

impl AbsenceSettings {
    /// How many nodes, in a fleet of this size, must disappear together for a partition to be suspected.
    fn partition_threshold(&self, nodes: usize) -> usize {
        let by_percentage = (nodes * self.partition_percent).div_ceil(100);
        by_percentage.min(self.partition_nodes).max(MIN_PARTITION_SIZE)
    }
}

impl AbsenceDetector {
    /// Starts a suspected partition, or extends the current one, which keeps its first reason.
    pub fn suspect(&mut self, reason: String, now: Time) {
        if self.partition.is_none() {
            self.partition = Some(Partition { since: now, reason });
            self.threshold = MIN_PARTITION_SIZE;
        }
        self.last_suspected_at = now;
    }

    /// Ends the partition because a person has confirmed that the absent nodes are really gone.
    pub fn confirm_losses(&mut self, now: Time) {
        *self = Self { confirmed_at: now, ..Self::default() };
    }

    /// Finds the nodes that are offline, silent or expired, and starts or ends a suspected partition.
    ///
    /// `informed_until` is the time up to which the server would have heard of any run.
    pub fn review(
        &mut self,
        presence: &FleetPresence,
        settings: &AbsenceSettings,
        now: Time,
        informed_until: Time,
    ) -> Findings {
        self.set_back_to(now);
        let healed_at = self.healed_at;
        let is_past_grace = |left_at: Time| left_at.max(healed_at) + settings.grace <= now || is_ahead(left_at, now);
        let is_offline = |node: &AbsentNode| node.left_at.is_some_and(is_past_grace);
        let is_expired = |node: &AbsentNode| {
            let Some(time_to_live) = node.time_to_live else { return false };
            let recovered_at = healed_at + time_to_live.min(RECOVERY_PERIOD);
            (node.last_contact + time_to_live).max(recovered_at) <= informed_until
        };

        // An absence is unexplained if neither the current partition nor a person's confirmation accounts for it.
        let is_unexplained =
            |node: &&AbsentNode| !self.hidden.contains(&node.node) && node.last_contact > self.confirmed_at;
        let unexplained: Vec<_> = presence.absent.iter().filter(is_unexplained).collect();

        // A node that has reported a run since its agent disconnected is reachable, so it is no sign of a partition.
        let vanished: Vec<_> =
            unexplained.iter().copied().filter(|node| node.left_at >= Some(node.last_contact)).collect();
        if vanished.iter().any(|node| is_offline(node)) {
            let threshold = settings.partition_threshold(presence.online + vanished.len());
            self.suspect_if_many(&vanished, threshold, "agent", "vanished", now);
        }

        let lapsed = unexplained.iter().filter(|node| node.fell_silent || is_expired(node));
        if let Some(lapsed_at) = lapsed.map(|node| node.last_contact).max() {
            let quiet = went_quiet_around(lapsed_at, &unexplained, informed_until);
            let threshold = settings.partition_threshold(presence.online + presence.absent.len());
            self.suspect_if_many(&quiet, threshold, "node", "went quiet", now);
        }

        let mut findings = Findings::default();
        let mut still_missing = 0;
        for node in &presence.absent {
            if self.hidden.contains(&node.node) {
                if node.last_contact <= self.last_suspected_at {
                    still_missing += 1;
                }
                continue;
            }
            if is_offline(node) {
                findings.offline.push(node.node);
            }
            if node.fell_silent {
                findings.silent.push(node.node);
            }
            if self.partition.is_none() && is_expired(node) {
                findings.expired.push(node.node);
            }
        }
        if self.partition.is_some() && still_missing < self.threshold && self.last_suspected_at + settings.grace <= now
        {
            *self = Self { healed_at: now, confirmed_at: self.confirmed_at, ..Self::default() };
        }
        findings
    }

    /// Brings back to `now` the times that were noted while the clock ran ahead.
    fn set_back_to(&mut self, now: Time) {
        if is_ahead(self.last_suspected_at, now) {
            // The nodes only seemed to have gone quiet. Any that really have are found again.
            self.hidden.clear();
        }
        let since = self.partition.as_mut().map(|partition| &mut partition.since);
        for at in [&mut self.last_suspected_at, &mut self.healed_at, &mut self.confirmed_at].into_iter().chain(since) {
            if is_ahead(*at, now) {
                *at = now;
            }
        }
    }

    /// Adds the nodes to a suspected partition, if there are at least `threshold` of them.
    ///
    /// `noun` and `verb` make up the partition's reason, as in "30 agents vanished together".
    fn suspect_if_many(&mut self, absent: &[&AbsentNode], threshold: usize, noun: &str, verb: &str, now: Time) {
        if absent.len() >= threshold {
            self.suspect(format!("{} {verb} together", count(absent.len(), noun)), now);
            self.threshold = if self.hidden.is_empty() { threshold } else { self.threshold.min(threshold) };
            self.hidden.extend(absent.iter().map(|node| node.node));
        }
    }
}

/// The nodes whose last contact was close to `moment`, and that should have been heard from again by now.
fn went_quiet_around<'a>(moment: Time, nodes: &[&'a AbsentNode], informed_until: Time) -> Vec<&'a AbsentNode> {
    let window = moment - CORRELATION_WINDOW..=moment + CORRELATION_WINDOW;
    // When a node with a short time to live expires, healthy nodes were last heard within the window too.
    let is_overdue = |node: &AbsentNode| {
        let allowed = node.time_to_live.map_or(CORRELATION_WINDOW, |length| CORRELATION_WINDOW.min(length / 2));
        node.last_contact + allowed <= informed_until
    };
    nodes.iter().copied().filter(|node| window.contains(&node.last_contact) && is_overdue(node)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const DAY: i64 = 86_400;

    fn at(seconds: i64) -> Time {
        Time::UNIX_EPOCH + TimeDelta::seconds(100 * DAY + seconds)
    }

    /// A fleet of 40 nodes with a time to live of one day. Each of `last_contacts` makes one of them absent.
    fn fleet(last_contacts: &[i64], had_agents: bool) -> FleetPresence {
        let absent_node = |(node, seconds): (i64, &i64)| AbsentNode {
            node: NodeId(node),
            last_contact: at(*seconds),
            left_at: had_agents.then(|| at(*seconds)),
            fell_silent: false,
            time_to_live: Some(TimeDelta::days(1)),
        };
        FleetPresence { absent: (0..).zip(last_contacts).map(absent_node).collect(), online: 40 - last_contacts.len() }
    }

    /// Returns how many nodes are offline, how many have expired, and whether a partition is suspected.
    fn review(detector: &mut AbsenceDetector, presence: &FleetPresence, now: i64) -> (usize, usize, bool) {
        let findings = detector.review(presence, &AbsenceSettings::default(), at(now), at(now));
        (findings.offline.len(), findings.expired.len(), detector.partition.is_some())
    }

    #[test]
    fn a_few_are_offline_after_the_grace_and_expire_after_their_time() {
        let mut detector = AbsenceDetector::default();
        let few = fleet(&[0; 9], true);
        assert_eq!(
            [59, 60, DAY].map(|now| review(&mut detector, &few, now)),
            [(0, 0, false), (9, 0, false), (9, 9, false)]
        );
    }

    #[test]
    fn many_absences_are_one_partition_and_nodes_that_stay_away_get_a_new_grace_period() {
        let mut detector = AbsenceDetector::default();
        let many = fleet(&[0; 30], true);
        let two = fleet(&[0; 2], true);
        assert_eq!([60, 2 * DAY].map(|now| review(&mut detector, &many, now)), [(0, 0, true); 2]);
        let after = [1, 60, 61, 7201].map(|later| review(&mut detector, &two, 2 * DAY + later));
        assert_eq!(after, [(0, 0, false), (0, 0, false), (2, 0, false), (2, 2, false)]);
    }

    #[test]
    fn nodes_that_stopped_reporting_together_expire_only_when_a_person_confirms_it() {
        let mut detector = AbsenceDetector::default();
        let quiet = fleet(&Vec::from_iter((0..30).map(|node| node * 60)), false);
        assert_eq!([DAY, 9 * DAY].map(|now| review(&mut detector, &quiet, now)), [(0, 0, true); 2]);
        detector.confirm_losses(at(9 * DAY));
        assert_eq!(review(&mut detector, &quiet, 9 * DAY), (0, 30, false));
    }

    #[test]
    fn agents_that_have_stopped_on_nodes_that_still_run_are_only_offline() {
        let mut running = fleet(&[0; 30], true);
        for node in &mut running.absent {
            node.last_contact = at(30);
        }
        assert_eq!(review(&mut AbsenceDetector::default(), &running, 60), (30, 0, false));
    }

    #[test]
    fn a_short_lived_node_expires_among_healthy_ones_with_no_agents() {
        let mut presence = fleet(&Vec::from_iter((0..30).map(|node| node * 60)), false);
        presence.absent[15].time_to_live = Some(TimeDelta::minutes(10));
        assert_eq!(review(&mut AbsenceDetector::default(), &presence, 1800), (0, 1, false));
    }

    #[test]
    fn after_the_server_was_down_no_node_expires_until_it_has_had_time_to_report() {
        let mut detector = AbsenceDetector::default();
        let one = fleet(&[0], false);
        detector.suspect("This server was down".into(), at(2 * DAY));
        let after = [0, 60, 3600, 7260].map(|later| review(&mut detector, &one, 2 * DAY + later));
        assert_eq!(after, [(0, 0, true), (0, 0, false), (0, 0, false), (0, 1, false)]);
    }
}
