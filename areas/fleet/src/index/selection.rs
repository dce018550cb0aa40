//! The nodes that a selector matches, found outside the writer lock and confirmed under it.

use std::collections::HashSet;

use serde_json::Value;
use thenward_core::Result;
use thenward_model::fleet::node::{Node, NodeId};
use thenward_model::fleet::selector::{FactPath, Selector};
use thenward_model::fleet::silence::SilenceRule;
use thenward_store::{Cursor, Db, Write};

use super::changes::with_facts;
use super::contents::answers_for;
use super::{ChangedNode, Snapshot, nodes_changed_since};

const NODES_PER_BATCH: usize = 200;

/// The active nodes that a selector matched at one moment. A selection holds no lock.
#[derive(Debug, Clone)]
pub struct Selection {
    selector: Selector,
    /// The facts that each selected node carries.
    extra: Vec<FactPath>,
    nodes: Vec<SelectedNode>,
    /// The last change to a node's row that the selection includes.
    cursor: Cursor,
    /// The rule by which the selection counts a node as silent.
    silence: SilenceRule,
}

#[derive(Debug, Clone, PartialEq)]
pub struct SelectedNode {
    pub node: Node,
    /// The node's value at each of the extra paths, in the order in which they were asked for.
    pub facts: Vec<Option<Value>>,
}

impl Selection {
    pub(super) fn new(snapshot: &Snapshot<'_>, selector: Selector, extra: Vec<FactPath>) -> Self {
        let columns: Vec<_> = extra.iter().map(|path| snapshot.column(path)).collect();
        let mut nodes = Vec::new();
        for row in snapshot.matching(&selector) {
            let facts = columns.iter().map(|column| column.get(&row.node.id).cloned()).collect();
            nodes.push(SelectedNode { node: row.node.clone(), facts });
        }
        Self { selector, extra, nodes, cursor: snapshot.cursor(), silence: snapshot.silence() }
    }

    /// The nodes that matched when the selection was made, in order of name.
    pub fn nodes(&self) -> &[SelectedNode] {
        &self.nodes
    }

    /// The nodes that matched when the selection was made, in order of name.
    pub fn into_nodes(self) -> Vec<SelectedNode> {
        self.nodes
    }

    /// The nodes that the selector matches inside the transaction, in order of name.
    ///
    /// Only the nodes that have changed since the selection was made are read and tested again.
    pub async fn confirm(self, write: &mut Write) -> Result<Vec<SelectedNode>> {
        let Self { selector, extra, mut nodes, cursor, silence } = self;
        let paths = [selector.fact_paths(), &extra].concat();
        let changed = nodes_changed_since(write, cursor, &paths).await?;
        if changed.is_empty() {
            return Ok(nodes);
        }

        let changed_ids: HashSet<_> = changed.iter().map(|changed| changed.row.node.id).collect();
        nodes.retain(|selected| !changed_ids.contains(&selected.node.id));
        for ChangedNode { mut row, mut facts } in changed {
            row.refresh_state(silence);
            let extra_facts = facts.split_off(selector.fact_paths().len());
            let is_active = row.record.deactivated_at.is_none();
            let has = answers_for(write, row.node.id, selector.content_tests()).await?;
            if is_active && selector.matches(&row.node, &|position| facts[position].as_ref(), &|test| has[test]) {
                nodes.push(SelectedNode { node: row.node, facts: extra_facts });
            }
        }
        nodes.sort_by(|one, other| one.node.name.cmp(&other.node.name));
        Ok(nodes)
    }
}

/// Those of the nodes that `selector` matches. It reads only from the database, so a transaction can call it.
pub async fn matching_among(db: &mut Db, selector: &Selector, nodes: &[NodeId]) -> Result<Vec<NodeId>> {
    let mut matching = Vec::new();
    for batch in nodes.chunks(NODES_PER_BATCH) {
        let rows = db.nodes_with_ids(batch).await?;
        for ChangedNode { row, facts } in with_facts(db, rows, selector.fact_paths()).await? {
            let has = answers_for(db, row.node.id, selector.content_tests()).await?;
            if selector.matches(&row.node, &|position| facts[position].as_ref(), &|test| has[test]) {
                matching.push(row.node.id);
            }
        }
    }
    Ok(matching)
}
