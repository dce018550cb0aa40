//! Works out where each node belongs after an edit to the roles.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use thenward_core::{Result, version_of};
use thenward_model::core::list::List;
use thenward_model::core::text::{count, some_of};
use thenward_model::fleet::node::Tool;
use thenward_model::fleet::role::{BASE, Move, Placement, RoleChange};
use thenward_model::fleet::role_rules::RoleRules;
use thenward_store::{Cursor, NodeRow, Write};

use crate::Snapshot;
use crate::index::{ChangedNode, nodes_changed_since};

const MAX_MOVES_SHOWN: usize = 200;

/// The effect of an edit on every node. A plan is made from a snapshot, and then holds no lock.
pub(super) struct EditPlan {
    before: RoleRules,
    after: RoleRules,
    /// Every node, by name.
    nodes: BTreeMap<String, PlannedNode>,
    /// The last change to a node's row that the snapshot included.
    cursor: Cursor,
}

struct PlannedNode {
    row: Arc<NodeRow>,
    /// The node's placement after the edit, if that differs in any way from its present one.
    new_placement: Option<Placement>,
}

impl EditPlan {
    /// The snapshot must have the facts that the rules in `after` need.
    pub fn new(before: RoleRules, after: RoleRules, snapshot: &Snapshot<'_>) -> Self {
        let columns: Vec<_> = after.fact_paths().iter().map(|path| snapshot.column(path)).collect();
        let mut nodes = BTreeMap::new();
        for row in snapshot.all() {
            let fact = |position: usize| columns[position].get(&row.node.id);
            let placement = after.place(&row.node.name, &row.record.evidence, &fact);
            nodes.insert(row.node.name.clone(), PlannedNode::new(row.clone(), placement));
        }
        Self { before, after, nodes, cursor: snapshot.cursor() }
    }

    pub fn before(&self) -> &RoleRules {
        &self.before
    }

    pub fn after(&self) -> &RoleRules {
        &self.after
    }

    /// Places again the nodes that have changed since the snapshot, so that every row is current in the transaction.
    pub async fn catch_up(&mut self, write: &mut Write) -> Result<()> {
        for ChangedNode { row, facts } in nodes_changed_since(write, self.cursor, self.after.fact_paths()).await? {
            let fact = |position: usize| facts[position].as_ref();
            let placement = self.after.place(&row.node.name, &row.record.evidence, &fact);
            self.nodes.insert(row.node.name.clone(), PlannedNode::new(Arc::new(row), placement));
        }
        Ok(())
    }

    pub fn summary(&self) -> RoleChange {
        RoleChange {
            roles: changed_names(self.before.roles(), self.after.roles()),
            traits: changed_names(self.before.traits(), self.after.traits()),
            reclassified: self.count_reclassified(),
            moves: self.moves(),
            objections: self.objections(),
            warnings: Vec::new(),
            digest: self.digest(),
        }
    }

    /// Gives each distinct placement that Puppet's nodes have after the edit, with the environment that they run in.
    pub fn puppet_placements(&self) -> Vec<(Placement, &str)> {
        let mut distinct = BTreeSet::new();
        for PlannedNode { row, new_placement } in self.active_nodes() {
            let placement = new_placement.as_ref().unwrap_or(&row.record.placement);
            let environment = placement.environment.as_deref().or(row.node.environment.as_deref());
            if let Some(environment) = environment.filter(|_| row.record.tool != Some(Tool::Chef)) {
                distinct.insert((&placement.role, &placement.traits, environment));
            }
        }
        let to_placement = |(role, traits, environment): (&Option<String>, &Vec<String>, _)| {
            (Placement { role: role.clone(), traits: traits.clone(), ..Placement::default() }, environment)
        };
        distinct.into_iter().map(to_placement).collect()
    }

    /// The nodes whose placement changes, in order of name, each with its new placement.
    pub fn into_new_placements(self) -> Vec<(NodeRow, Placement)> {
        let changed = self.nodes.into_values().filter_map(|node| {
            let placement = node.new_placement?;
            Some((Arc::unwrap_or_clone(node.row), placement))
        });
        changed.collect()
    }

    /// Gives a sentence for each role that is deleted from under its nodes, and for each new conflict.
    fn objections(&self) -> Vec<String> {
        let is_deleted =
            |role: &&str| self.before.roles().contains_key(*role) && !self.after.roles().contains_key(*role);
        let mut members = BTreeMap::<&str, Vec<&str>>::new();
        let mut conflicts = BTreeMap::<&[String], Vec<&str>>::new();
        for PlannedNode { row, new_placement } in self.active_nodes() {
            let placement = &row.record.placement;
            for role in placement.role.as_deref().into_iter().chain([BASE]).filter(is_deleted) {
                members.entry(role).or_default().push(&row.node.name);
            }
            if let Some(new) = new_placement.as_ref().filter(|new| !new.conflict.is_empty())
                && placement.conflict.is_empty()
            {
                conflicts.entry(&new.conflict).or_default().push(&row.node.name);
            }
        }
        let nodes = |names: &[&str]| format!("{}: {}", count(names.len(), "node"), some_of(names));
        let deletions =
            members.iter().map(|(role, names)| format!("The role {role} would be removed from {}", nodes(names)));
        let conflicts = conflicts.iter().map(|(roles, names)| {
            format!("The rules of {} would conflict, and fail the compiles of {}", roles.join(" and "), nodes(names))
        });
        let of_traits = self.objections_about_traits();
        let of_traits = of_traits.iter().map(|(opening, names)| format!("{opening} {}", nodes(names)));
        deletions.chain(conflicts).chain(of_traits).collect()
    }

    /// Gives the start of a sentence for each trait that loses all its nodes and each new disagreement, with the
    /// nodes concerned.
    fn objections_about_traits(&self) -> BTreeMap<String, Vec<&str>> {
        let mut by_traits = BTreeMap::<_, Vec<&str>>::new();
        for PlannedNode { row, new_placement } in self.active_nodes() {
            let placement = &row.record.placement;
            let traits = (&placement.traits, &new_placement.as_ref().unwrap_or(placement).traits);
            by_traits.entry(traits).or_default().push(&row.node.name);
        }
        let still_given: BTreeSet<_> = by_traits.keys().flat_map(|(_, after)| *after).collect();
        let mut objections = BTreeMap::<String, Vec<&str>>::new();
        for ((before, after), nodes) in by_traits {
            for name in before.iter().filter(|name| !still_given.contains(name)) {
                objections.entry(format!("The trait {name} would be removed from")).or_default().extend(&nodes);
            }
            if let Some(why) = self.after.disagreement_among(after)
                && self.before.disagreement_among(before).is_none()
            {
                objections.entry(format!("{why}, which would fail the compiles of")).or_default().extend(&nodes);
            }
        }
        objections
    }

    /// Counts the active nodes whose present role and traits give another classification after the edit.
    fn count_reclassified(&self) -> u64 {
        let mut counts = HashMap::<_, u64>::new();
        for node in self.active_nodes() {
            *counts.entry((&node.row.node.role, &node.row.node.traits)).or_default() += 1;
        }
        let mut count = 0;
        for ((role, traits), nodes) in counts {
            let placement = Placement { role: role.clone(), traits: traits.clone(), ..Placement::default() };
            if self.before.classify(&placement) != self.after.classify(&placement) {
                count += nodes;
            }
        }
        count
    }

    /// Counts the active nodes that the edit moves elsewhere, and lists the first of them.
    fn moves(&self) -> List<Move> {
        let mut moves = List::default();
        for one in self.active_nodes().filter_map(PlannedNode::as_move) {
            moves.sample(MAX_MOVES_SHOWN, || one);
        }
        moves
    }

    /// Identifies what a preview tells a person: the definitions that are replaced, the moves and the objections.
    fn digest(&self) -> String {
        let describe = |one: Move| format!("{}: {} to {}", one.node, one.from, one.to);
        let moves: Vec<_> = self.active_nodes().filter_map(PlannedNode::as_move).map(describe).collect();
        let (roles, traits) = (self.before.roles(), self.before.traits());
        let roles: Vec<_> = changed_names(roles, self.after.roles()).iter().map(|name| roles.get(name)).collect();
        let traits: Vec<_> = changed_names(traits, self.after.traits()).iter().map(|name| traits.get(name)).collect();
        version_of(&(roles, traits, moves, self.objections()))
    }

    fn active_nodes(&self) -> impl Iterator<Item = &PlannedNode> {
        self.nodes.values().filter(|node| node.row.record.deactivated_at.is_none())
    }
}

impl PlannedNode {
    fn new(row: Arc<NodeRow>, placement: Placement) -> Self {
        let new_placement = (placement != row.record.placement).then_some(placement);
        Self { row, new_placement }
    }

    /// Describes the node's move, if the edit changes its role, traits, environment or conflict.
    fn as_move(&self) -> Option<Move> {
        let to = self.in_effect(self.new_placement.as_ref()?);
        let from = self.in_effect(&self.row.record.placement);
        to.is_elsewhere(&from).then(|| Move { node: self.row.node.name.clone(), from, to })
    }

    /// Returns a placement as it takes effect on the node. A role does not decide a Chef node's environment.
    fn in_effect(&self, placement: &Placement) -> Placement {
        let record = &self.row.record;
        let mut in_effect = placement.clone();
        if record.tool == Some(Tool::Chef) {
            in_effect.environment = record.environment_under(placement).map(str::to_owned);
        }
        in_effect
    }
}

/// The names of the definitions that are added, changed or deleted.
fn changed_names<T: PartialEq>(before: &BTreeMap<String, T>, after: &BTreeMap<String, T>) -> Vec<String> {
    let names: BTreeSet<_> = before.keys().chain(after.keys()).collect();
    names.into_iter().filter(|name| before.get(*name) != after.get(*name)).cloned().collect()
}
