//! Inventory, factsets, facts, and their contents, names and paths.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde_json::{Value, json};
use thenward_model::JsonObject;
use thenward_model::fleet::facts::Facts;
use thenward_model::fleet::selector::FactPath;
use thenward_query::Entity;
use thenward_store::NodeRow;
use thenward_wire::puppetdb_hash;

use super::{CHUNK, Search, describe_node, ids, nested};
use crate::Result;

/// A query that names more facts than this reads each node's document.
const MAX_PATHS_IN_MEMORY: usize = 8;

impl Search<'_> {
    pub(super) async fn facts(&mut self) -> Result<()> {
        let is_a_row_a_node = matches!(self.query.entity, Entity::Inventory | Entity::Factsets);
        let needs_documents = !is_a_row_a_node || self.query.uses(&["facts", "trusted", "hash"]);
        let nodes = self.narrow(|record| record.facts.as_ref());
        // The documents of a few nodes are quicker to read than a new column of the whole fleet.
        let is_wide = nodes.len() > CHUNK || matches!(self.node_set, thenward_store::NodeSet::Except(_));
        let paths = self.query.fact_paths().filter(|paths| is_wide && paths.len() <= MAX_PATHS_IN_MEMORY);
        let mut excerpts = match &paths {
            Some(paths) => self.services.reported_facts(paths, &ids(&nodes)).await?,
            None => vec![None; nodes.len()],
        };
        for (nodes, excerpts) in nodes.chunks(CHUNK).zip(excerpts.chunks_mut(CHUNK)) {
            let unread = nodes.iter().zip(&*excerpts).filter(|(_, excerpt)| needs_documents && excerpt.is_none());
            let unread = Vec::from_iter(unread.map(|(row, _)| row.node.id));
            let mut documents = HashMap::new();
            if !unread.is_empty() {
                documents.extend(self.services.store.read().facts_of_each(&unread).await?);
            }
            for (node, excerpt) in nodes.iter().zip(excerpts) {
                describe_node(&mut self.row, node, node.record.facts.as_ref());
                match paths.as_ref().zip(excerpt.take()) {
                    Some((paths, values)) => self.offer_excerpt(paths, values)?,
                    None => {
                        let reported = documents.remove(&node.node.id).unwrap_or_default().without_agent();
                        reported.read(|facts| self.offer_facts(node, facts))??;
                    }
                }
            }
        }
        Ok(())
    }

    pub(super) async fn fact_names(&mut self) -> Result<()> {
        let mut db = self.services.store.read();
        let mut nodes: Vec<_> =
            self.nodes.iter().filter(|node| node.record.facts.is_some()).map(|node| node.node.id).collect();
        if self.query.entity == Entity::FactNames {
            // One node can stand for all with the same names, unless it is Chef's.
            let standing: BTreeSet<_> = db.fact_shapes().await?.into_iter().map(|(_, node)| node).collect();
            if standing.iter().all(|node| nodes.contains(node)) {
                nodes = standing.into_iter().collect();
            }
        }
        let mut names = BTreeSet::new();
        let mut paths = BTreeMap::new();
        for nodes in nodes.chunks(CHUNK) {
            for (_, documents) in db.facts_of_each(nodes).await? {
                documents.without_agent().read(|facts| match self.query.entity {
                    Entity::FactNames => names.extend(facts.names().map(str::to_owned)),
                    _ => facts.to_object().into_iter().for_each(|(name, value)| {
                        walk(&mut vec![name.into()], &value, &mut |path, leaf| {
                            paths.entry((json!(path).to_string(), type_of(leaf))).or_insert_with(|| path.to_vec());
                        });
                    }),
                })?;
            }
        }
        for name in names {
            self.row.set("name", || name);
            self.offer()?;
        }
        for ((_, kind), path) in paths {
            self.row.set("name", || path[0].clone());
            self.row.set("type", || kind);
            self.row.set("depth", || path.len() - 1);
            self.row.set("path", || path);
            self.offer()?;
        }
        Ok(())
    }

    /// `values` are one node's, at all of the paths that the query reads.
    fn offer_excerpt(&mut self, paths: &[FactPath], values: Vec<Option<Value>>) -> Result<()> {
        let mut found = paths.iter().zip(values).filter_map(|(path, value)| Some((path.keys(), value?)));
        if self.query.entity == Entity::Facts {
            return found.try_for_each(|(keys, value)| {
                self.row.set("name", || keys[0].as_str());
                self.row.set("value", || value);
                self.offer()
            });
        }
        let mut facts = json!({});
        found.for_each(|(keys, value)| *keys.iter().fold(&mut facts, |place, key| &mut place[key]) = value);
        self.row.set("trusted", || facts.get("trusted").cloned());
        self.row.set("facts", || facts);
        self.offer()
    }

    fn offer_facts(&mut self, node: &NodeRow, facts: &Facts<'_>) -> Result<()> {
        match self.query.entity {
            Entity::Inventory => {
                let only = |keys: Vec<&str>| {
                    keys.into_iter().filter_map(|key| Some((key.to_owned(), facts.get(key)?))).collect::<JsonObject>()
                };
                self.row.set("facts", || self.query.keys_of("facts").map_or_else(|| facts.to_object(), only));
                self.row.set("trusted", || facts.get("trusted"));
                self.offer()
            }
            Entity::Factsets => {
                let pairs = || {
                    facts.to_object().into_iter().map(|(name, value)| json!({ "name": name, "value": value })).collect()
                };
                self.row.set("facts", || nested(format!("factsets/{}/facts", node.node.name), pairs()));
                self.row.set("hash", || puppetdb_hash(&json!([node.node.name, facts.to_object()])));
                self.offer()
            }
            _ => {
                let wanted = self.query.filter.required("name");
                let mut names = facts
                    .names()
                    .filter(|name| wanted.as_ref().is_none_or(|wanted| wanted.iter().any(|wanted| *wanted == name)));
                names.try_for_each(|name| self.offer_fact(name, facts))
            }
        }
    }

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
        let mut outcome = Ok(());
        walk(&mut vec![name.into()], &facts.get(name).unwrap_or_default(), &mut |path, leaf| {
            if outcome.is_ok() {
                self.row.set("path", || path);
                self.row.set("value", || leaf.clone());
                outcome = self.offer();
            }
        });
        outcome
    }
}

/// Visits each value that is neither a list nor a map.
fn walk(path: &mut Vec<Value>, value: &Value, visit: &mut impl FnMut(&[Value], &Value)) {
    let mut descend = |part: Value, inner| {
        path.push(part);
        walk(path, inner, visit);
        path.pop();
    };
    match value {
        Value::Object(map) => map.iter().for_each(|(key, inner)| descend(key.as_str().into(), inner)),
        Value::Array(items) => items.iter().enumerate().for_each(|(index, inner)| descend(index.into(), inner)),
        leaf => visit(path, leaf),
    }
}

fn type_of(leaf: &Value) -> &'static str {
    match leaf {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(number) if number.is_f64() => "float",
        Value::Number(_) => "integer",
        _ => "string",
    }
}
