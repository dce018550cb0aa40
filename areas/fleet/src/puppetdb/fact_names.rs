//! Searches the names and paths of facts.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};
use thenward_core::Result;
use thenward_model::fleet::facts::Facts;
use thenward_model::fleet::node::NodeId;

use super::facts::visit_leaves;
use super::search::{NODES_PER_READ, Search};

/// The estimated memory that a name, or one part of a path, takes in a set beyond its text.
const ENTRY_BYTES: usize = 96;

impl Search<'_> {
    pub(super) async fn fact_names(&mut self) -> Result<()> {
        let mut nodes = self.ids_of_nodes_with_facts();
        // One node can stand for all that have the same fact names, unless it is Chef's, which this API does not show.
        let representatives: BTreeSet<_> = self.db.fact_shapes().await?.into_iter().map(|(_, node)| node).collect();
        nodes.sort_unstable();
        if representatives.iter().all(|node| nodes.binary_search(node).is_ok()) {
            nodes = representatives.into_iter().collect();
        }
        let mut names = BTreeSet::<String>::new();
        let mut held = self.hold(0)?;
        let add_names = |facts: &Facts<'_>| {
            for name in facts.names() {
                if !names.contains(name) {
                    held.grow(name.len() + ENTRY_BYTES)?;
                    names.insert(name.to_owned());
                }
            }
            Ok(())
        };
        self.visit_reported_facts(&nodes, add_names).await?;
        for name in names {
            self.row.set("name", || name);
            self.offer()?;
        }
        Ok(())
    }

    pub(super) async fn fact_paths(&mut self) -> Result<()> {
        let nodes = self.ids_of_nodes_with_facts();
        // Each path is listed once for each type of value that it has.
        let mut paths = BTreeMap::new();
        let mut held = self.hold(0)?;
        let add_paths = |facts: &Facts<'_>| {
            for (name, value) in facts.to_object() {
                visit_leaves(&mut vec![name.into()], &value, &mut |path, leaf| {
                    if let Entry::Vacant(entry) = paths.entry((json!(path).to_string(), type_name(leaf))) {
                        held.grow(2 * entry.key().0.len() + (path.len() + 1) * ENTRY_BYTES)?;
                        entry.insert(path.to_vec());
                    }
                    Ok(())
                })?;
            }
            Ok(())
        };
        self.visit_reported_facts(&nodes, add_paths).await?;
        for ((_, kind), path) in paths {
            self.row.set("name", || path[0].clone());
            self.row.set("type", || kind);
            self.row.set("depth", || path.len() - 1);
            self.row.set("path", || path);
            self.offer()?;
        }
        Ok(())
    }

    fn ids_of_nodes_with_facts(&self) -> Vec<NodeId> {
        self.nodes.iter().filter(|node| node.record.facts.is_some()).map(|node| node.node.id).collect()
    }

    async fn visit_reported_facts(
        &mut self,
        nodes: &[NodeId],
        mut visit: impl FnMut(&Facts<'_>) -> Result<()>,
    ) -> Result<()> {
        for nodes in nodes.chunks(NODES_PER_READ) {
            for (_, documents) in self.db.facts_of_each(nodes).await? {
                self.checkpoint()?;
                self.reader.read_facts(documents, &mut visit)??;
            }
        }
        Ok(())
    }
}

/// PuppetDB's name for the type of a leaf.
fn type_name(leaf: &Value) -> &'static str {
    match leaf {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(number) if number.is_f64() => "float",
        Value::Number(_) => "integer",
        _ => "string",
    }
}
