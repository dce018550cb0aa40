//! Decides, on a snapshot of the index, which nodes have gone and whether a partition is suspected.
//!
//! A review changes nothing. Each finding follows from the node's row and the time, and the detector keeps no record
//! of it, so a finding that is not acted on comes up again in the next review if it still holds.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use chrono::{DateTime, TimeDelta, Utc};
use thenward_core::{Core, Result};
use thenward_engine::absence::{AbsenceDetector, AbsenceSettings, AbsentNode, FleetPresence};
use thenward_executions::restraint;
use thenward_fleet::{NodeIndex, NodeWriter, Snapshot};
use thenward_model::core::text::duration;
use thenward_model::departure::MachineState;
use thenward_model::fleet::node::{NodeId, NodeState, Presence};
use thenward_model::fleet::role_rules::RoleRules;
use thenward_store::{NodeRow, Write};

use super::detector;
use crate::areas::Areas;

/// The setting that holds the time of the last stored review. A long gap since then shows that Thenward was down.
const ALIVE_AT_KEY: &str = "alive_at";
/// A review that finds nothing is still stored this often, or more often if the grace period is short.
const ALIVE_INTERVAL: TimeDelta = TimeDelta::seconds(15);
/// One review gives at most this many nodes of each kind. The rest are found again in the next.
const MAX_NODES_PER_KIND: usize = 200;

/// Reviews the fleet for absences, outside the writer lock.
#[derive(Clone)]
pub struct Reviewer {
    core: Arc<Core>,
    index: Arc<NodeIndex>,
    node_writer: Arc<NodeWriter>,
    settings: AbsenceSettings,
    /// Whether a node is decommissioned once its cloud has terminated its machine.
    decommissions_terminated: bool,
}

/// What one review found, and the stored state that it was based on.
pub struct Review {
    reviewed_at: DateTime<Utc>,
    was_paused: bool,
    /// The revision of the definitions, among which the roles give each node its time to live.
    definitions_revision: i64,
    stored_detector: AbsenceDetector,
    updated_detector: AbsenceDetector,
    /// Whether the stored time of the last review is due to be renewed.
    is_alive_at_due: bool,
    absences: Absences,
}

/// The nodes to act on, by name, as the review saw them. A node may be in several lists.
pub struct Absences {
    /// The nodes whose agents have been away for the grace period.
    pub offline: Vec<Arc<NodeRow>>,
    /// The nodes that have had no run for too long.
    pub silent: Vec<Arc<NodeRow>>,
    /// The nodes that have been out of contact for their role's time to live.
    pub expired: Vec<Arc<NodeRow>>,
    /// The nodes whose machines their cloud has terminated.
    pub terminated: Vec<Arc<NodeRow>>,
}

/// The names of the nodes whose decommissioning the pause of automation holds back.
pub struct HeldDepartures {
    pub expired: Vec<String>,
    pub terminated: Vec<String>,
}

impl Reviewer {
    pub fn new(areas: &Areas, settings: AbsenceSettings, decommissions_terminated: bool) -> Self {
        Self {
            core: areas.core.clone(),
            index: areas.fleet.index.clone(),
            node_writer: areas.node_writer.clone(),
            settings,
            decommissions_terminated,
        }
    }

    pub async fn review(&self) -> Result<Review> {
        let mut db = self.core.read();
        let stored_detector = detector::load(&mut db).await?;
        let alive_at = db.setting::<DateTime<Utc>>(ALIVE_AT_KEY).await?;
        let is_paused = restraint::pause(&mut db).await?.is_some();
        // The revision is read before the rules, so that an edit between the two reads counts as a change.
        let definitions_revision = db.definitions_revision().await?;
        let rules = self.node_writer.role_rules().await?;
        let snapshot = self.index.snapshot().await?;
        let now = self.core.now();

        let grace = self.settings.grace;
        let since_last_review = alive_at.map(|at| now - at);
        let mut detector = stored_detector.clone();
        if let Some(downtime) = since_last_review
            && downtime > grace + ALIVE_INTERVAL.min(grace)
            && snapshot.active().next().is_some()
        {
            detector.suspect(format!("Thenward was down for {}", describe_length(downtime)), now);
        }
        let presence = self.presence(&snapshot, Some(&*rules).filter(|_| !is_paused));
        let mut findings = detector.review(&presence, &self.settings, now, self.index.informed_until().min(now));

        // A node whose agent is connected is certainly there, and only Puppet has stopped.
        let online = snapshot.active().filter(|row| row.node.presence == Presence::Online);
        findings.silent.extend(online.filter(|row| is_newly_silent(row)).map(|row| row.node.id));

        let may_decommission = self.decommissions_terminated && !is_paused && detector.partition.is_none();
        let absences = Absences {
            offline: first_rows(&snapshot, findings.offline),
            silent: first_rows(&snapshot, findings.silent),
            expired: first_rows(&snapshot, findings.expired),
            terminated: if may_decommission {
                self.terminated(&snapshot, now).take(MAX_NODES_PER_KIND).cloned().collect()
            } else {
                Vec::new()
            },
        };
        Ok(Review {
            reviewed_at: now,
            was_paused: is_paused,
            definitions_revision,
            stored_detector,
            updated_detector: detector,
            is_alive_at_due: since_last_review.is_none_or(|gap| gap.abs() >= ALIVE_INTERVAL.min(grace / 2)),
            absences,
        })
    }

    /// Counts the nodes that are online and describes the others. With no `expiry_rules`, no node can expire.
    fn presence(&self, snapshot: &Snapshot<'_>, expiry_rules: Option<&RoleRules>) -> FleetPresence {
        let mut presence = FleetPresence::default();
        let mut time_to_live_by_role = HashMap::new();
        for row in snapshot.active() {
            // A node that its cloud has stopped is no sign of a partition, and is not missing.
            if row.record.machine_state.is_some_and(|state| state != MachineState::Launched) {
                continue;
            }
            if row.node.presence == Presence::Online {
                presence.online += 1;
                continue;
            }
            let role = row.node.role.as_deref();
            let of_role = *time_to_live_by_role.entry(role).or_insert_with(|| expiry_rules?.time_to_live(role));
            let time_to_live = of_role.filter(|_| row.record.may_expire() && !self.core.is_server_name(&row.node.name));
            presence.absent.push(absent_node(row, time_to_live.and_then(|time| TimeDelta::from_std(time).ok())));
        }
        presence
    }

    /// Finds the nodes whose machines have been terminated. A server is left out, since it needs an admin's decision.
    ///
    /// A machine that is only terminating can still be drained, until its agent has been away for the grace period.
    fn terminated<'a>(
        &'a self,
        snapshot: &'a Snapshot<'_>,
        now: DateTime<Utc>,
    ) -> impl Iterator<Item = &'a Arc<NodeRow>> {
        let is_gone = move |row: &&Arc<NodeRow>| match (row.record.machine_state, row.node.presence) {
            (Some(MachineState::Terminated), _) | (Some(MachineState::Terminating), Presence::Unknown) => true,
            (Some(MachineState::Terminating), Presence::Offline) => {
                row.node.presence_since + self.settings.grace <= now
            }
            _ => false,
        };
        snapshot.active().filter(is_gone).filter(|row| !self.core.is_server_name(&row.node.name))
    }

    /// Names the nodes that would be decommissioned, were automation not paused.
    pub async fn held_departures(&self) -> Result<HeldDepartures> {
        let rules = self.node_writer.role_rules().await?;
        let snapshot = self.index.snapshot().await?;
        let now = self.core.now();
        let has_expired = |node: &&AbsentNode| node.time_to_live.is_some_and(|time| node.last_contact + time <= now);
        let absent = self.presence(&snapshot, Some(&rules)).absent;
        let expired: HashSet<_> = absent.iter().filter(has_expired).map(|node| node.node).collect();
        let name = |row: &Arc<NodeRow>| row.node.name.clone();
        // A machine that is only terminating is included, because its node is decommissioned as soon as it has gone.
        let is_ending = |row: &&Arc<NodeRow>| {
            matches!(row.record.machine_state, Some(MachineState::Terminating | MachineState::Terminated))
                && self.decommissions_terminated
                && !self.core.is_server_name(&row.node.name)
        };
        Ok(HeldDepartures {
            expired: snapshot.active().filter(|row| expired.contains(&row.node.id)).map(name).collect(),
            terminated: snapshot.active().filter(is_ending).map(name).collect(),
        })
    }
}

impl Review {
    /// Whether the review has anything to store or to act on.
    pub fn needs_write(&self) -> bool {
        let Absences { offline, silent, expired, terminated } = &self.absences;
        let has_absences = [offline, silent, expired, terminated].iter().any(|rows| !rows.is_empty());
        has_absences || self.is_alive_at_due || self.stored_detector != self.updated_detector
    }

    /// Stores the review under the lock, and gives those of its absences that still hold in this transaction.
    ///
    /// If the detector or the pause has changed since the review, nothing is stored and the answer is `None`.
    pub async fn confirm_and_store(self, write: &mut Write) -> Result<Option<Absences>> {
        let is_paused = restraint::pause(write).await?.is_some();
        if is_paused != self.was_paused || detector::load(write).await? != self.stored_detector {
            return Ok(None);
        }
        // This is the review's own time, so that the next review notices an outage that began before the lock was won.
        write.setting_put(ALIVE_AT_KEY, &self.reviewed_at).await?;
        detector::save(write, &self.stored_detector, &self.updated_detector, None).await?;

        let Absences { offline, silent, mut expired, terminated } = self.absences;
        if write.definitions_revision_at_start() != self.definitions_revision {
            // A role may have been given a longer time to live.
            expired.clear();
        }
        Ok(Some(Absences {
            offline: unchanged_rows(write, offline).await?,
            silent: unchanged_rows(write, silent).await?,
            expired: unchanged_rows(write, expired).await?,
            terminated: unchanged_rows(write, terminated).await?,
        }))
    }
}

/// Leaves out each node whose row has changed since the review, as it has if the node has reconnected or reported.
async fn unchanged_rows(write: &mut Write, reviewed: Vec<Arc<NodeRow>>) -> Result<Vec<Arc<NodeRow>>> {
    let mut unchanged = Vec::new();
    for row in reviewed {
        let Some(mut current) = write.node_named(&row.node.name).await? else { continue };
        // The state is not stored. It follows from the record and a threshold for silence that only the index knows.
        current.node.state = row.node.state;
        if current == *row {
            unchanged.push(row);
        }
    }
    Ok(unchanged)
}

/// Gives the rows of the first [`MAX_NODES_PER_KIND`] of `ids`, by name.
fn first_rows(snapshot: &Snapshot<'_>, mut ids: Vec<NodeId>) -> Vec<Arc<NodeRow>> {
    if ids.is_empty() {
        return Vec::new();
    }
    ids.truncate(MAX_NODES_PER_KIND);
    snapshot.active().filter(|row| ids.contains(&row.node.id)).cloned().collect()
}

/// Describes, for the detector, a node that has no agent connected.
fn absent_node(row: &NodeRow, time_to_live: Option<TimeDelta>) -> AbsentNode {
    let NodeRow { node, record } = row;
    let left_at = (node.presence == Presence::Offline).then_some(node.presence_since);
    let contacts = record.stamps().map(|stamp| stamp.received_at).chain(node.last_run_at).chain(left_at);
    // A node that has been rebuilt, or whose machine has started again, gets its whole time to live afresh.
    let fresh_starts = record.rebuilt_at.into_iter().chain(record.machine_state_at);
    AbsentNode {
        node: node.id,
        last_contact: contacts.chain(fresh_starts).max().unwrap_or(node.first_seen_at),
        left_at: left_at.filter(|_| record.is_told_online),
        fell_silent: is_newly_silent(row),
        time_to_live,
    }
}

/// Whether the node is silent, and no event has said so yet.
fn is_newly_silent(row: &NodeRow) -> bool {
    row.node.state == NodeState::Silent && !row.record.is_told_silent
}

/// Writes a length of time for a message.
pub fn describe_length(length: TimeDelta) -> String {
    duration(length.to_std().unwrap_or_default())
}
