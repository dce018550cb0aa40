//! Resources, catalogs and edges.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use serde_json::{Value, json};
use thenward_model::fleet::catalog::{MAX_TITLE_CHARS, Resource};
use thenward_model::fleet::node::NodeId;
use thenward_query::{Entity, Row};
use thenward_store::{NodeRow, StoredCatalog};
use thenward_wire::catalog::Edge;

use super::exports::{Parsed, hash};
use super::{CHUNK, Search, by_id, describe_node, ids, nested};
use crate::{Error, Result};

/// Most resources are shared, so those already read are kept, up to this many.
const MAX_REMEMBERED: usize = 20_000;
const FROM_BODY: [&str; 6] = ["resource", "title", "file", "line", "tags", "parameters"];

/// None for a resource that the query cannot want.
type Remembered = HashMap<i64, Option<Arc<Parsed>>>;

impl Search<'_> {
    pub(super) async fn resources(&mut self) -> Result<()> {
        let query = self.query;
        let mut db = self.services.store.read();
        let sole = |name| if let [value] = query.filter.required(name)?[..] { Some(value) } else { None };
        let kind = sole("type").and_then(Value::as_str);
        let are_exports = sole("exported") == Some(&Value::Bool(true));
        let nodes = self.narrow(|record| record.catalog.as_ref());
        let known = by_id(&nodes);
        let mut remembered = Remembered::new();
        if are_exports {
            let mut exports = db.exports(kind, &self.node_set).await?;
            exports.retain(|catalog| known.contains_key(&catalog.node));
            exports.sort_by_key(|catalog| &known[&catalog.node].node.name);
            // The table of exports knows these two, unless the type was cut.
            let given = kind.filter(|kind| kind.len() < MAX_TITLE_CHARS && !query.uses(&FROM_BODY));
            for exports in exports.chunks(10 * CHUNK) {
                self.offer_resources(exports, &known, given.map(|kind| (kind, true)), &mut remembered).await?;
            }
            return Ok(());
        }
        let named: Option<HashSet<_>> = match kind.filter(|_| nodes.len() > CHUNK) {
            Some(kind) => {
                Some(db.resources_named(kind, sole("title").and_then(Value::as_str)).await?.into_iter().collect())
            }
            None => None,
        };
        let unread = (!query.uses(&FROM_BODY) && !query.uses(&["type", "exported"])).then_some(("", false));
        for nodes in nodes.chunks(CHUNK) {
            let mut catalogs = db.catalogs_of(&ids(nodes)).await?;
            if let Some(named) = &named {
                catalogs.iter_mut().for_each(|catalog| catalog.resources.retain(|id| named.contains(id)));
            }
            self.offer_resources(&catalogs, &known, unread, &mut remembered).await?;
        }
        Ok(())
    }

    pub(super) async fn catalogs(&mut self) -> Result<()> {
        let mut db = self.services.store.read();
        for node in self.narrow(|record| record.catalog.as_ref()) {
            let row = &mut self.row;
            let header = &node.record.catalog_header;
            let name = &node.node.name;
            row.clear();
            describe_node(row, &node, node.record.catalog.as_ref());
            row.set("hash", || node.record.catalog_hash.clone());
            row.set("version", || header.version.clone());
            row.set("transaction_uuid", || header.transaction_uuid.clone());
            row.set("catalog_uuid", || header.catalog_uuid.clone());
            row.set("code_id", || header.code_id.clone());
            row.set("job_id", || header.job_id.clone());
            if !self.may_hold() {
                continue;
            }
            if self.query.entity == Entity::Edges {
                for edge in self.edges(node.node.id).await? {
                    edge.as_object()
                        .into_iter()
                        .flatten()
                        .for_each(|(field, value)| self.row.set(field, || value.clone()));
                    self.offer()?;
                }
                continue;
            }
            if self.query.uses(&["edges"]) {
                let edges = self.edges(node.node.id).await?;
                self.row.set("edges", || nested(format!("catalogs/{name}/edges"), edges));
            }
            if self.query.uses(&["resources"]) {
                let ids: Vec<_> =
                    db.catalogs_of(&[node.node.id]).await?.into_iter().flat_map(|catalog| catalog.resources).collect();
                let resources = db
                    .resources(&ids)
                    .await?
                    .iter()
                    .map(|(_, packed)| Ok(in_catalog(&packed.unpack()?)))
                    .collect::<Result<_>>()?;
                self.row.set("resources", || nested(format!("catalogs/{name}/resources"), resources));
            }
            self.offer()?;
        }
        Ok(())
    }

    /// `given` is a type and whether they are exported, where the query needs no more of them than that.
    async fn offer_resources(
        &mut self,
        catalogs: &[StoredCatalog],
        nodes: &HashMap<NodeId, &NodeRow>,
        given: Option<(&str, bool)>,
        remembered: &mut Remembered,
    ) -> Result<()> {
        if let Some((kind, exported)) = given {
            self.row.set("type", || kind);
            self.row.set("exported", || exported);
        } else {
            self.remember(catalogs, remembered).await?;
        }
        for catalog in catalogs {
            let node = nodes[&catalog.node];
            describe_node(&mut self.row, node, node.record.catalog.as_ref());
            for id in &catalog.resources {
                match remembered.get(id) {
                    Some(Some(parsed)) => parsed.describe(&mut self.row),
                    _ if given.is_none() => continue,
                    _ => {}
                }
                self.offer()?;
            }
        }
        Ok(())
    }

    async fn remember(&mut self, catalogs: &[StoredCatalog], remembered: &mut Remembered) -> Result<()> {
        if remembered.len() > MAX_REMEMBERED {
            remembered.clear();
        }
        let unread: HashSet<_> = catalogs
            .iter()
            .flat_map(|catalog| &catalog.resources)
            .filter(|id| !remembered.contains_key(id))
            .copied()
            .collect();
        // Judged by the fields that the filter reads, before the costlier ones that are only shown.
        let mut row = Row::for_filter(&self.query.filter);
        let found =
            self.services.exports.read(&mut self.services.store.read(), unread.iter().copied().collect()).await?;
        // An answer that lacked a resource could empty a load balancer.
        if found.len() < unread.len() {
            return Err(Error::Conflict("A catalog was replaced while it was being read. Ask again".into()));
        }
        for (id, parsed) in found {
            parsed.describe(&mut row);
            remembered.insert(id, self.query.filter.may_hold(&row).then_some(parsed));
        }
        Ok(())
    }

    async fn edges(&self, node: NodeId) -> Result<Vec<Value>> {
        let json = self.services.store.read().catalog_edges(node).await?;
        let flat = |Edge { source, target, relationship }| json!({ "source_type": source.kind, "source_title": source.title, "target_type": target.kind, "target_title": target.title, "relationship": relationship });
        let mut seen = HashSet::new();
        let edges = serde_json::from_str::<Vec<Edge<'_>>>(&json).map_err(Error::internal)?.into_iter().map(flat);
        Ok(edges.filter(|edge| seen.insert(edge.clone())).collect())
    }
}

fn in_catalog(resource: &Resource) -> Value {
    let mut listed = json!(resource);
    listed["parameters"] = resource.parameters.clone().unwrap_or_default().into();
    listed["resource"] = hash(resource).into();
    listed
}
