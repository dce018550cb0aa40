//! Exported resources, and the nodes that collect them.

mod condition;
mod export_index;
mod flows;
mod marking;
mod terms;
#[cfg(test)]
mod tests;

use std::collections::HashSet;
use std::sync::Arc;

use serde_json::json;
use thenward_core::{Core, Result};
use thenward_model::fleet::catalog::Resource;
use thenward_model::fleet::node::NodeId;
use thenward_query::{Collector, Entity, Query};
use thenward_store::catalogs::Section;

use self::export_index::ExportIndex;
pub(crate) use self::marking::{outdate_collections, record_collection};
use crate::catalogs::{CatalogIndex, IndexedPart};
use crate::following::FollowedPuppetDb;
use crate::puppetdb::QueryEngine;
use crate::{NodeIndex, NodeWriter};

/// Works out who collects whose exports, from what has been committed. Call it outside the writer lock.
pub struct Collections {
    core: Arc<Core>,
    index: Arc<NodeIndex>,
    catalogs: Arc<CatalogIndex>,
    node_writer: Arc<NodeWriter>,
    engine: Arc<QueryEngine>,
    followed: Arc<FollowedPuppetDb>,
    /// Whether compiles are known to ask another PuppetDB for exports.
    is_beside_puppetdb: bool,
}

/// A node that exports what some collector asks for.
pub(crate) struct Exporter {
    pub name: String,
    /// How many of the node's exports the collector gets.
    pub resources: u64,
}

/// Some exports, and who collects them.
pub(crate) struct CollectedExports {
    /// Each export, with the positions in `groups` of those that collect it.
    pub exports: Vec<(Resource, Vec<u32>)>,
    /// Each group is the nodes that collect one type with one condition.
    pub groups: Vec<Vec<NodeId>>,
}

impl Collections {
    pub(crate) fn new(
        core: Arc<Core>,
        index: Arc<NodeIndex>,
        catalogs: Arc<CatalogIndex>,
        node_writer: Arc<NodeWriter>,
        engine: Arc<QueryEngine>,
        followed: Arc<FollowedPuppetDb>,
        is_beside_puppetdb: bool,
    ) -> Arc<Self> {
        Arc::new(Self { core, index, catalogs, node_writer, engine, followed, is_beside_puppetdb })
    }

    /// How many resources `nodes` export, and the nodes that collect any of them.
    pub async fn count_exports_and_find_collectors(&self, nodes: Vec<NodeId>) -> Result<(u64, HashSet<NodeId>)> {
        let exports = self.sorted_exports(&nodes).await?;
        Ok((exports.len() as u64, self.collectors_of(Vec::from_iter(&exports)).await?))
    }

    /// The nodes whose last compile would collect any of these resources, whether those are stored or not.
    pub async fn collectors_of(&self, mut exports: Vec<&Resource>) -> Result<HashSet<NodeId>> {
        let mut db = self.core.read();
        let mut collectors = HashSet::new();
        exports.sort_by_key(|export| &export.kind);
        for of_type in exports.chunk_by(|one, next| one.kind == next.kind) {
            let groups = db.collections_of_type(&of_type[0].kind).await?;
            let index = ExportIndex::new(&of_type[0].kind, of_type);
            for (condition, nodes) in groups {
                if index.has_match(&condition) {
                    collectors.extend(nodes);
                }
            }
        }
        Ok(collectors)
    }

    /// The first resources that a node exports, in order of type and title, with the nodes that collect them.
    pub(crate) async fn exports_with_collectors(&self, node: NodeId, limit: usize) -> Result<CollectedExports> {
        let mut db = self.core.read();
        let mut exports = self.sorted_exports(&[node]).await?;
        exports.truncate(limit);
        let mut groups = Vec::new();
        let mut groups_by_export = Vec::new();
        for of_type in Vec::from_iter(&exports).chunk_by(|one, next| one.kind == next.kind) {
            let groups_of_type = db.collections_of_type(&of_type[0].kind).await?;
            let index = ExportIndex::new(&of_type[0].kind, of_type);
            let mut collected_by = vec![Vec::new(); of_type.len()];
            for (condition, nodes) in groups_of_type {
                for position in index.matches(&condition) {
                    collected_by[position].push(groups.len() as u32);
                }
                groups.push(nodes);
            }
            groups_by_export.extend(collected_by);
        }
        Ok(CollectedExports { exports: exports.into_iter().zip(groups_by_export).collect(), groups })
    }

    /// The active nodes that export something which `collector` asks for.
    pub(crate) async fn exporters_for(&self, collector: &Collector) -> Result<Vec<Exporter>> {
        let ast = json!(["extract", ["certname", ["function", "count"]], collector.ast(), ["group_by", "certname"]]);
        let mut query = Query::read(Some(Entity::Resources), Some(&ast))?;
        query.default_to_active_nodes();
        let exporters = self.engine.answer(query).await?.into_values().filter_map(|row| {
            let name = row["certname"].as_str()?.to_owned();
            Some(Exporter { name, resources: row["count"].as_u64().unwrap_or_default() })
        });
        Ok(exporters.collect())
    }

    /// Reads the resources that some nodes export, in order of type and title.
    async fn sorted_exports(&self, nodes: &[NodeId]) -> Result<Vec<Resource>> {
        let ids: HashSet<_> = nodes.iter().collect();
        let snapshot = self.index.snapshot().await?;
        let rows: Vec<_> = snapshot.all().filter(|row| ids.contains(&row.node.id)).cloned().collect();
        drop(snapshot);
        let mut exports = Vec::new();
        for (row, catalog) in rows.iter().zip(self.catalogs.catalogs_of(&rows, &[Section::Exports]).await?) {
            let entries: Vec<_> = catalog.exports.iter().flat_map(IndexedPart::each).collect();
            exports.extend(self.catalogs.resources(&row.node.name, &entries).await?);
        }
        exports.sort_by(|one, other| (&one.kind, &one.title).cmp(&(&other.kind, &other.title)));
        Ok(exports)
    }
}
