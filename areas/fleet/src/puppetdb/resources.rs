//! Searches resources, which is how compiles collect exports.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use serde_json::Value;
use thenward_core::{Error, Result};
use thenward_model::fleet::catalog::MAX_TITLE_CHARS;
use thenward_model::fleet::node::NodeId;
use thenward_query::{Query, Row};
use thenward_store::{NodeRow, StoredCatalog};

use super::export_cache::ParsedResource;
use super::search::{NODES_PER_READ, Search, by_id, describe_node, ids_of};

/// Most resources are shared between nodes, so a search keeps those that it has read, up to about this many.
const MAX_LOADED_RESOURCES: usize = 20_000;
/// A node's exports are few, so those of many nodes are read at once.
const EXPORTERS_PER_READ: usize = 10 * NODES_PER_READ;
/// The fields that are known only once a resource's body has been read.
const FIELDS_IN_BODY: [&str; 6] = ["resource", "title", "file", "line", "tags", "parameters"];

/// The resources that a search has read, by id. A resource that the query cannot match is kept as `None`.
type LoadedResources = HashMap<i64, Option<Arc<ParsedResource>>>;

impl Search<'_> {
    pub(super) async fn resources(&mut self) -> Result<()> {
        let kind = required_value(self.query, "type").and_then(Value::as_str);
        let nodes = self.take_nodes_with(|record| record.catalog.as_ref());
        if required_value(self.query, "exported") == Some(&Value::Bool(true)) {
            self.exported_resources(&nodes, kind).await
        } else {
            self.any_resources(&nodes, kind).await
        }
    }

    /// Searches the table of exports, which spares reading whole catalogs.
    async fn exported_resources(&mut self, nodes: &[Arc<NodeRow>], kind: Option<&str>) -> Result<()> {
        let nodes = by_id(nodes);
        let mut exports = self.db.exports(kind, &self.node_set).await?;
        exports.retain(|catalog| nodes.contains_key(&catalog.node));
        exports.sort_by_key(|catalog| &nodes[&catalog.node].node.name);

        // The table shows that these resources are exported and of this type, unless the type's name was shortened.
        if let Some(kind) = kind.filter(|kind| kind.len() < MAX_TITLE_CHARS)
            && !self.query.uses(&FIELDS_IN_BODY)
        {
            self.row.set("type", || kind);
            self.row.set("exported", || true);
            return self.offer_without_bodies(&exports, &nodes);
        }
        let mut loaded = LoadedResources::new();
        for exports in exports.chunks(EXPORTERS_PER_READ) {
            self.offer_with_bodies(exports, &nodes, &mut loaded).await?;
        }
        Ok(())
    }

    /// Searches the nodes' whole catalogs.
    async fn any_resources(&mut self, nodes: &[Arc<NodeRow>], kind: Option<&str>) -> Result<()> {
        // For many nodes, it pays to ask the database first which resources have the wanted type and title.
        let mut candidates = None;
        if let Some(kind) = kind
            && nodes.len() > NODES_PER_READ
        {
            let title = required_value(self.query, "title").and_then(Value::as_str);
            candidates = Some(HashSet::<i64>::from_iter(self.db.resources_named(kind, title).await?));
        }
        let needs_bodies = self.query.uses(&FIELDS_IN_BODY) || self.query.uses(&["type", "exported"]);
        let nodes_by_id = by_id(nodes);
        let mut loaded = LoadedResources::new();
        for nodes in nodes.chunks(NODES_PER_READ) {
            let mut catalogs = self.db.catalogs_of(&ids_of(nodes)).await?;
            if let Some(candidates) = &candidates {
                for catalog in &mut catalogs {
                    catalog.resources.retain(|id| candidates.contains(id));
                }
            }
            if needs_bodies {
                self.offer_with_bodies(&catalogs, &nodes_by_id, &mut loaded).await?;
            } else {
                self.offer_without_bodies(&catalogs, &nodes_by_id)?;
            }
        }
        Ok(())
    }

    /// Offers a row for each resource, for a query that uses nothing from the resources' bodies.
    fn offer_without_bodies(&mut self, catalogs: &[StoredCatalog], nodes: &HashMap<NodeId, &NodeRow>) -> Result<()> {
        for catalog in catalogs {
            let node = nodes[&catalog.node];
            describe_node(&mut self.row, node, node.record.catalog.as_ref());
            for _ in &catalog.resources {
                self.offer()?;
            }
        }
        Ok(())
    }

    async fn offer_with_bodies(
        &mut self,
        catalogs: &[StoredCatalog],
        nodes: &HashMap<NodeId, &NodeRow>,
        loaded: &mut LoadedResources,
    ) -> Result<()> {
        self.load_resources(catalogs, loaded).await?;
        for catalog in catalogs {
            let node = nodes[&catalog.node];
            describe_node(&mut self.row, node, node.record.catalog.as_ref());
            for id in &catalog.resources {
                if let Some(Some(resource)) = loaded.get(id) {
                    resource.describe(&mut self.row);
                    self.offer()?;
                }
            }
        }
        Ok(())
    }

    /// Makes sure that `loaded` has every resource of these catalogs.
    async fn load_resources(&mut self, catalogs: &[StoredCatalog], loaded: &mut LoadedResources) -> Result<()> {
        if loaded.len() > MAX_LOADED_RESOURCES {
            loaded.clear();
        }
        let ids = catalogs.iter().flat_map(|catalog| &catalog.resources);
        let unread: HashSet<_> = ids.filter(|id| !loaded.contains_key(id)).copied().collect();
        let unread = Vec::from_iter(unread);
        let found = self.export_cache.read(&mut self.db, &unread).await?;
        // An answer that lacked a resource could empty a load balancer.
        if found.len() < unread.len() {
            return Err(Error::Conflict("A catalog was replaced while it was being read. Ask again".into()));
        }
        // Each resource is tested on the fields that the filter reads, without the costlier ones that are only shown.
        let mut row = Row::for_filter(&self.query.filter);
        for (id, resource) in found {
            resource.describe(&mut row);
            loaded.insert(id, self.query.filter.may_hold(&row).then_some(resource));
        }
        Ok(())
    }
}

/// The one value that a field must have for the query to match, if the query allows only one.
fn required_value<'a>(query: &'a Query, field: &str) -> Option<&'a Value> {
    match query.filter.required(field)?[..] {
        [value] => Some(value),
        _ => None,
    }
}
