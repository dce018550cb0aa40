//! Builds a timeline's lanes, one for each role.

use std::collections::BTreeMap;
use std::sync::Arc;

use thenward_core::{Actor, Error, Result};
use thenward_model::core::list::List;
use thenward_model::fleet::selector::Selector;
use thenward_model::fleet::timeline::{Lane, NO_ROLE, NodeLane, Window};
use thenward_store::{Db, NodeRow, NodeSet, Slots};

use super::slots::SlotCounts;
use crate::Snapshot;

/// The limit on nodes times hours where single runs must be counted. It comes to about half a million runs.
const MAX_NODE_HOURS: u64 = 250_000;

/// The lanes of a timeline while they are being built. The nodes that have no role go under the empty name.
pub(super) struct RoleLanes {
    lanes: BTreeMap<String, RoleLane>,
    run_source: RunSource,
    /// The role whose lane is opened into its nodes.
    opened_role: Option<String>,
    /// The selected nodes of the opened role, in order of name.
    members: Vec<Arc<NodeRow>>,
}

#[derive(Default)]
struct RoleLane {
    active_nodes: u64,
    selected_nodes: u64,
    counts: SlotCounts,
}

/// Where the numbers of runs come from.
enum RunSource {
    /// The counters that are kept by role, including those of roles that no node has any more.
    AllCounters,
    /// The counters of the selected roles only.
    SelectedCounters,
    /// The single runs of these nodes, which are far slower to count.
    Nodes(NodeSet),
}

impl RoleLanes {
    /// Makes a lane for each role that has selected nodes, with the times at which those nodes joined.
    ///
    /// `roles_have_changed` says whether any node has changed its role since the start of `slots`.
    pub fn select(
        snapshot: &Snapshot<'_>,
        actor: &Actor,
        selector: &Selector,
        window: &Window,
        slots: Slots,
        roles_have_changed: bool,
    ) -> Result<Self> {
        let opened_role = window.open.as_deref().map(|role| if role == NO_ROLE { "" } else { role });
        let is_selected = snapshot.test(selector);
        let mut by_role = BTreeMap::<&str, RoleLane>::new();
        let mut selected = Vec::new();
        let mut members = Vec::new();
        for row in snapshot.active() {
            let role = row.node.role.as_deref().unwrap_or_default();
            let lane = by_role.entry(role).or_default();
            lane.active_nodes += 1;
            if !is_selected(&row) {
                continue;
            }
            lane.selected_nodes += 1;
            selected.push(row.node.id);
            if let Some(joined_at) = row.record.joined_at.filter(|at| (slots.from..slots.to).contains(at)) {
                lane.counts.add_join((joined_at.timestamp() - slots.from.timestamp()) / slots.length.num_seconds());
            }
            if opened_role == Some(role) {
                members.push(row.clone());
            }
        }

        // The counters are by role, so they serve unless the selector splits a role. They also count other people's
        // nodes, so they never serve a limited user.
        let has_selector = window.q.as_deref().is_some_and(|text| !text.trim().is_empty());
        let splits_a_role = by_role.values().any(|lane| (1..lane.active_nodes).contains(&lane.selected_nodes));
        let selects_whole_roles = !has_selector || (!splits_a_role && selected.len() > 1);
        // A node that has moved has runs under its earlier role. Only beyond the limit are those left out.
        let follows_moves = has_selector && roles_have_changed && check_node_hours(selected.len(), slots).is_ok();
        let run_source = if !selects_whole_roles || follows_moves || actor.own_nodes().is_some() {
            check_node_hours(selected.len(), slots)?;
            RunSource::Nodes(snapshot.set_of(selected))
        } else if by_role.values().any(|lane| lane.selected_nodes == 0) {
            RunSource::SelectedCounters
        } else {
            RunSource::AllCounters
        };

        by_role.retain(|_, lane| lane.selected_nodes > 0);
        let lanes = by_role.into_iter().map(|(role, lane)| (role.to_owned(), lane)).collect();
        Ok(Self { lanes, run_source, opened_role: opened_role.map(str::to_owned), members })
    }

    /// Counts the runs into the lanes. A run counts under the role that its node had then, which may add a lane.
    pub async fn count_runs(&mut self, db: &mut Db, slots: Slots) -> Result<()> {
        let counted = match &self.run_source {
            RunSource::AllCounters | RunSource::SelectedCounters => db.runs_by_role(slots, &NodeSet::ALL).await?,
            RunSource::Nodes(nodes) => db.runs_by_role(slots, nodes).await?,
        };
        let may_add_lanes = !matches!(self.run_source, RunSource::SelectedCounters);
        for (role, index, state, runs) in counted {
            if runs > 0 && (may_add_lanes || self.lanes.contains_key(&role)) {
                self.lanes.entry(role).or_default().counts.add_runs(index, state, runs);
            }
        }
        Ok(())
    }

    pub fn count(&self) -> usize {
        self.lanes.len()
    }

    /// The selected nodes of the opened role, in order of name.
    pub fn members(&self) -> &[Arc<NodeRow>] {
        &self.members
    }

    /// Gives the first `limit` lanes, with `members` inside the opened one.
    pub fn finish(self, members: List<NodeLane>, limit: usize) -> Vec<Lane> {
        let mut members = Some(members);
        let mut lanes = Vec::new();
        for (role, lane) in self.lanes.into_iter().take(limit) {
            let is_opened = self.opened_role.as_ref() == Some(&role);
            lanes.push(Lane {
                members: if is_opened { members.take() } else { None },
                role: (!role.is_empty()).then_some(role),
                nodes: lane.selected_nodes,
                slots: lane.counts.into_slots(),
            });
        }
        lanes
    }
}

fn check_node_hours(nodes: usize, slots: Slots) -> Result<()> {
    let hours = (slots.to - slots.from).num_hours().unsigned_abs();
    if nodes as u64 * hours > MAX_NODE_HOURS {
        return Err(Error::Invalid(format!(
            "A selector that matches only part of a role may cover at most {MAX_NODE_HOURS} node-hours. Narrow the \
             selector or the period"
        )));
    }
    Ok(())
}
