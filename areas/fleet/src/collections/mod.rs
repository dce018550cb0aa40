//! Exported resources, and the nodes that collect them.

mod condition;
mod flows;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use serde_json::json;
use thenward_core::{Core, Result};
use thenward_model::fleet::catalog::Resource;
use thenward_model::fleet::node::NodeId;
use thenward_query::{Collector, Entity, Query};
use thenward_store::{Db, NodeSet, StoredCatalog};

pub(crate) use self::condition::CollectorCondition;
use crate::following::FollowedPuppetDb;
use crate::puppetdb::QueryEngine;
use crate::{NodeIndex, NodeWriter};

/// Works out who collects whose exports, from what has been committed. Call it outside the writer lock.
pub struct Collections {
    core: Arc<Core>,
    index: Arc<NodeIndex>,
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

/// The nodes that collect one type with one condition.
struct CollectorGroup {
    condition: CollectorCondition,
    nodes: Vec<NodeId>,
}

impl Collections {
    pub(crate) fn new(
        core: Arc<Core>,
        index: Arc<NodeIndex>,
        node_writer: Arc<NodeWriter>,
        engine: Arc<QueryEngine>,
        followed: Arc<FollowedPuppetDb>,
        is_beside_puppetdb: bool,
    ) -> Arc<Self> {
        Arc::new(Self { core, index, node_writer, engine, followed, is_beside_puppetdb })
    }

    /// The resources that `nodes` export, in order of type and title, each with the nodes whose collectors match it.
    pub async fn exports_with_collectors(&self, nodes: Vec<NodeId>) -> Result<Vec<(Resource, BTreeSet<NodeId>)>> {
        let mut db = self.core.read();
        let catalogs = db.exports(None, &NodeSet::Only(nodes)).await?;
        let mut groups_by_type = HashMap::new();
        let mut exports = Vec::new();
        for resource in sorted_resources(&mut db, catalogs).await? {
            if !groups_by_type.contains_key(&resource.kind) {
                groups_by_type.insert(resource.kind.clone(), collector_groups(&mut db, &resource.kind).await?);
            }
            let mut collectors = BTreeSet::new();
            for group in &groups_by_type[&resource.kind] {
                if group.condition.matches_any(&[&resource]) {
                    collectors.extend(&group.nodes);
                }
            }
            exports.push((resource, collectors));
        }
        Ok(exports)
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
}

/// Reads the resources of some catalogs, in order of type and title.
pub(crate) async fn sorted_resources(db: &mut Db, catalogs: Vec<StoredCatalog>) -> Result<Vec<Resource>> {
    let ids: Vec<_> = catalogs.into_iter().flat_map(|catalog| catalog.resources).collect();
    let mut resources = Vec::new();
    for (_, packed) in db.resources(&ids).await? {
        resources.push(packed.unpack()?);
    }
    resources.sort_by(|one, other| (&one.kind, &one.title).cmp(&(&other.kind, &other.title)));
    Ok(resources)
}

/// Each condition with which a type is collected, and the nodes that use it.
async fn collector_groups(db: &mut Db, kind: &str) -> Result<Vec<CollectorGroup>> {
    let mut groups = Vec::new();
    for (condition, nodes) in db.collections_of_type(kind).await? {
        if let Some(condition) = CollectorCondition::parse(&condition) {
            groups.push(CollectorGroup { condition, nodes });
        }
    }
    Ok(groups)
}
