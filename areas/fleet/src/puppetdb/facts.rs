//! Searches the inventory, factsets, facts, and the contents of facts.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use serde_json::{Value, json};
use thenward_core::{Result, pool};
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
/// The estimated memory that a value from the index takes.
const INDEXED_VALUE_BYTES: usize = 128;

impl Search<'_> {
    /// Searches `inventory`, `factsets`, `facts` or `fact_contents`.
    pub(super) async fn facts(&mut self) -> Result<()> {
        let nodes = self.take_nodes_with(|record| record.facts.as_ref());
        // The documents of a few nodes are quicker to read than a new column of the whole fleet.
        let is_wide = nodes.len() > NODES_PER_READ || matches!(self.node_set, NodeSet::Except(_));
        let may_use_index = is_wide && !self.reader.has_hidden_facts();
        let paths = self.query.fact_paths().filter(|paths| may_use_index && paths.len() <= MAX_INDEXED_PATHS);
        let _held = self.hold(paths.as_ref().map_or(0, Vec::len) * nodes.len() * INDEXED_VALUE_BYTES)?;
        let mut indexed = match &paths {
            Some(paths) => self.read_indexed(paths.clone(), ids_of(&nodes)).await?,
            None => vec![None; nodes.len()],
        };
        for (nodes, indexed) in nodes.chunks(NODES_PER_READ).zip(indexed.chunks_mut(NODES_PER_READ)) {
            let mut documents = self.read_documents(nodes, indexed).await?;
            for (node, values) in nodes.iter().zip(indexed) {
                if self.is_done() {
                    return Ok(());
                }
                describe_node(&mut self.row, node, node.record.facts.as_ref());
                if let (Some(paths), Some(values)) = (&paths, values.take()) {
                    self.offer_indexed_facts(paths, values)?;
                } else {
                    self.checkpoint()?;
                    let documents = documents.remove(&node.node.id).unwrap_or_default();
                    self.reader.read_facts(documents, |facts| self.offer_document(node, facts))??;
                }
            }
        }
        Ok(())
    }

    async fn read_indexed(&mut self, paths: Vec<FactPath>, nodes: Vec<NodeId>) -> Result<Vec<Option<PickedFacts>>> {
        let index = self.index.clone();
        pool::at_normal_priority(async move { index.reported_facts(&paths, &nodes).await }).await
    }

    /// Reads the facts of those nodes for which the index gave no values, if the query uses any facts.
    async fn read_documents(
        &mut self,
        nodes: &[Arc<NodeRow>],
        indexed: &[Option<PickedFacts>],
    ) -> Result<HashMap<NodeId, FactDocuments>> {
        let unread: Vec<_> =
            nodes.iter().zip(indexed).filter(|(_, values)| values.is_none()).map(|(row, _)| row.node.id).collect();
        let has_one_row_per_node = matches!(self.query.entity, Entity::Inventory | Entity::Factsets);
        let uses_facts = !has_one_row_per_node || ["facts", "trusted", "hash"].iter().any(|name| self.row.has(name));
        if !uses_facts || unread.is_empty() || self.is_done() {
            return Ok(HashMap::new());
        }
        Ok(self.db.facts_of_each(&unread).await?.into_iter().collect())
    }

    /// Offers one node's rows from its values at `paths`, which are all the paths that the query reads.
    fn offer_indexed_facts(&mut self, paths: &[FactPath], values: PickedFacts) -> Result<()> {
        let has_all = values.iter().all(Option::is_some);
        let present = paths.iter().zip(values).filter_map(|(path, value)| Some((path.keys(), value?)));
        if self.query.entity == Entity::Facts {
            for (keys, value) in present {
                self.row.set_text("name", &keys[0]);
                self.row.set("value", || value);
                self.offer()?;
            }
            return Ok(());
        }
        // The row keeps the last node's maps, unless some value in them would not be written over.
        for name in ["facts", "trusted"] {
            self.row.set_in_place(name, |top| {
                if !has_all {
                    *top = Value::Null;
                }
            });
        }
        for (keys, value) in present {
            if keys[0] == "trusted" {
                self.row.set_in_place("trusted", |top| put(top, &keys[1..], value.clone()));
            }
            self.row.set_in_place("facts", |top| put(top, keys, value));
        }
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
        self.row.set_json("facts", |json| match self.query.keys_of("facts") {
            Some(names) => write_facts(json, facts, BTreeSet::from_iter(names).into_iter()),
            None => write_facts(json, facts, facts.names()),
        });
        self.row.set_json("trusted", |json| json.push_str(facts.raw("trusted").unwrap_or("null")));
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
        self.row.set_text("name", name);
        self.row.forget("value");
        self.row.forget("path");
        if !self.may_hold() {
            return Ok(());
        }
        if self.query.entity == Entity::Facts {
            self.row.set_json("value", |json| json.push_str(facts.raw(name).unwrap_or("null")));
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

/// Puts a value at the end of `keys`, and makes any map on the way that is missing.
fn put(place: &mut Value, keys: &[String], value: Value) {
    let [key, rest @ ..] = keys else { return *place = value };
    if !place.is_object() {
        *place = json!({});
    }
    match place.get_mut(key) {
        Some(inner) => put(inner, rest, value),
        None => put(&mut place[key], rest, value),
    }
}

/// Appends the named facts as a JSON object, without parsing their values.
fn write_facts<'a>(json: &mut String, facts: &Facts<'_>, names: impl Iterator<Item = &'a str>) {
    json.push('{');
    for (position, (name, value)) in names.filter_map(|name| Some((name, facts.raw(name)?))).enumerate() {
        let separator = if position == 0 { "" } else { "," };
        json.extend([separator, &Value::from(name).to_string(), ":", value]);
    }
    json.push('}');
}

/// Visits each value inside `value` that is neither a list nor a map. `path` leads to `value`.
pub(super) fn visit_leaves(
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
