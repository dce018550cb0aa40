//! Searches the inventory, factsets, facts, and the contents, names and paths of facts.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use serde_json::{Value, json};
use thenward_core::Result;
use thenward_model::JsonObject;
use thenward_model::fleet::facts::Facts;
use thenward_model::fleet::node::NodeId;
use thenward_model::fleet::selector::FactPath;
use thenward_query::Entity;
use thenward_store::{FactDocuments, NodeRow, NodeSet};
use thenward_wire::puppetdb_hash;

use super::search::{NODES_PER_READ, Search, describe_node, ids_of, nested_list};
use crate::index::PickedFacts;

/// A query that names more facts than this reads each node's document, and does not use the index's columns.
const MAX_INDEXED_PATHS: usize = 8;

impl Search<'_> {
    /// Searches `inventory`, `factsets`, `facts` or `fact_contents`.
    pub(super) async fn facts(&mut self) -> Result<()> {
        let nodes = self.take_nodes_with(|record| record.facts.as_ref());
        // The documents of a few nodes are quicker to read than a new column of the whole fleet.
        let is_wide = nodes.len() > NODES_PER_READ || matches!(self.node_set, NodeSet::Except(_));
        let paths = self.query.fact_paths().filter(|paths| is_wide && paths.len() <= MAX_INDEXED_PATHS);
        let mut indexed = match &paths {
            Some(paths) => self.index.reported_facts(paths, &ids_of(&nodes)).await?,
            None => vec![None; nodes.len()],
        };
        for (nodes, indexed) in nodes.chunks(NODES_PER_READ).zip(indexed.chunks_mut(NODES_PER_READ)) {
            let mut documents = self.read_documents(nodes, indexed).await?;
            for (node, values) in nodes.iter().zip(indexed) {
                describe_node(&mut self.row, node, node.record.facts.as_ref());
                if let (Some(paths), Some(values)) = (&paths, values.take()) {
                    self.offer_indexed_facts(paths, values)?;
                } else {
                    let reported = documents.remove(&node.node.id).unwrap_or_default().without_agent();
                    reported.read(|facts| self.offer_document(node, facts))??;
                }
            }
        }
        Ok(())
    }

    pub(super) async fn fact_names(&mut self) -> Result<()> {
        let mut nodes = self.ids_of_nodes_with_facts();
        // One node can stand for all that have the same fact names, unless it is Chef's, which this API does not show.
        let representatives: BTreeSet<_> = self.db.fact_shapes().await?.into_iter().map(|(_, node)| node).collect();
        if representatives.iter().all(|node| nodes.contains(node)) {
            nodes = representatives.into_iter().collect();
        }
        let mut names = BTreeSet::new();
        let add_names = |facts: &Facts<'_>| {
            names.extend(facts.names().map(str::to_owned));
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
        let add_paths = |facts: &Facts<'_>| {
            for (name, value) in facts.to_object() {
                visit_leaves(&mut vec![name.into()], &value, &mut |path, leaf| {
                    paths.entry((json!(path).to_string(), type_name(leaf))).or_insert_with(|| path.to_vec());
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
                documents.without_agent().read(&mut visit)??;
            }
        }
        Ok(())
    }

    /// Reads the facts of those nodes for which the index gave no values, if the query uses any facts.
    async fn read_documents(
        &mut self,
        nodes: &[Arc<NodeRow>],
        indexed: &[Option<PickedFacts>],
    ) -> Result<HashMap<NodeId, FactDocuments>> {
        let has_one_row_per_node = matches!(self.query.entity, Entity::Inventory | Entity::Factsets);
        let uses_facts = !has_one_row_per_node || self.query.uses(&["facts", "trusted", "hash"]);
        let unread: Vec<_> =
            nodes.iter().zip(indexed).filter(|(_, values)| values.is_none()).map(|(row, _)| row.node.id).collect();
        if !uses_facts || unread.is_empty() {
            return Ok(HashMap::new());
        }
        Ok(self.db.facts_of_each(&unread).await?.into_iter().collect())
    }

    /// Offers one node's rows from its values at `paths`, which are all the paths that the query reads.
    fn offer_indexed_facts(&mut self, paths: &[FactPath], values: PickedFacts) -> Result<()> {
        let present = paths.iter().zip(values).filter_map(|(path, value)| Some((path.keys(), value?)));
        if self.query.entity == Entity::Facts {
            for (keys, value) in present {
                self.row.set("name", || keys[0].as_str());
                self.row.set("value", || value);
                self.offer()?;
            }
            return Ok(());
        }
        let mut facts = json!({});
        for (keys, value) in present {
            let place = keys.iter().fold(&mut facts, |parent, key| &mut parent[key]);
            *place = value;
        }
        self.row.set("trusted", || facts.get("trusted").cloned());
        self.row.set("facts", || facts);
        self.offer()
    }

    /// Offers one node's rows from all of its facts.
    fn offer_document(&mut self, node: &NodeRow, facts: &Facts<'_>) -> Result<()> {
        match self.query.entity {
            Entity::Inventory => self.offer_inventory(facts),
            Entity::Factsets => self.offer_factset(&node.node.name, facts),
            _ => {
                let wanted = self.query.filter.required("name");
                for name in facts.names() {
                    if wanted.as_ref().is_none_or(|wanted| wanted.iter().any(|wanted| *wanted == name)) {
                        self.offer_fact(name, facts)?;
                    }
                }
                Ok(())
            }
        }
    }

    fn offer_inventory(&mut self, facts: &Facts<'_>) -> Result<()> {
        self.row.set("facts", || -> JsonObject {
            match self.query.keys_of("facts") {
                Some(names) => names.into_iter().filter_map(|name| Some((name.to_owned(), facts.get(name)?))).collect(),
                None => facts.to_object(),
            }
        });
        self.row.set("trusted", || facts.get("trusted"));
        self.offer()
    }

    fn offer_factset(&mut self, node: &str, facts: &Facts<'_>) -> Result<()> {
        self.row.set("facts", || {
            let pairs = facts.to_object().into_iter().map(|(name, value)| json!({ "name": name, "value": value }));
            nested_list(&format!("factsets/{node}/facts"), pairs.collect())
        });
        self.row.set("hash", || puppetdb_hash(&json!([node, facts.to_object()])));
        self.offer()
    }

    /// Offers a fact as one row of `facts`, or as a row of `fact_contents` for each of its leaves.
    fn offer_fact(&mut self, name: &str, facts: &Facts<'_>) -> Result<()> {
        self.row.set("name", || name);
        self.row.forget("value");
        self.row.forget("path");
        if !self.may_hold() {
            return Ok(());
        }
        if self.query.entity == Entity::Facts {
            self.row.set("value", || facts.get(name));
            return self.offer();
        }
        let value = facts.get(name).unwrap_or_default();
        visit_leaves(&mut vec![name.into()], &value, &mut |path, leaf| {
            self.row.set("path", || path);
            self.row.set("value", || leaf.clone());
            self.offer()
        })
    }
}

/// Visits each value inside `value` that is neither a list nor a map. `path` leads to `value`.
fn visit_leaves(
    path: &mut Vec<Value>,
    value: &Value,
    visit: &mut impl FnMut(&[Value], &Value) -> Result<()>,
) -> Result<()> {
    match value {
        Value::Object(map) => {
            for (key, inner) in map {
                path.push(key.as_str().into());
                visit_leaves(path, inner, visit)?;
                path.pop();
            }
        }
        Value::Array(items) => {
            for (position, inner) in items.iter().enumerate() {
                path.push(position.into());
                visit_leaves(path, inner, visit)?;
                path.pop();
            }
        }
        leaf => visit(path, leaf)?,
    }
    Ok(())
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
