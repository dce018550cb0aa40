//! One node's resources, what it exports and to whom, and what it collects and from whom.

use std::collections::BTreeSet;

use thenward_core::paging::sliced_page;
use thenward_core::{Actor, Result};
use thenward_model::core::list::{List, Paging};
use thenward_model::core::rights::Permission;
use thenward_model::fleet::catalog::{Collection, Export, NodeExports, Resource, reference};
use thenward_model::fleet::node::NodeId;
use thenward_query::Collector;
use thenward_store::NodeRow;

use super::Nodes;
use crate::collections::sorted_resources;

const MAX_NAMES_SHOWN: usize = 12;
const MAX_EXPORTS_SHOWN: usize = 1000;

impl Nodes {
    /// Lists the resources in a node's catalog whose `Type[title]` contains `search`, in order of type and title.
    pub async fn node_resources(
        &self,
        actor: &Actor,
        name: &str,
        search: &str,
        paging: &Paging,
    ) -> Result<List<Resource>> {
        let node = self.index.find_node(actor, name).await?.node;
        let (start, size) = sliced_page(paging)?;
        let mut db = self.core.read();
        let catalogs = db.catalogs_of(&[node.id]).await?;
        let mut resources = sorted_resources(&mut db, catalogs).await?;
        let search = search.trim().to_lowercase();
        resources.retain(|resource| reference(&resource.kind, &resource.title).to_lowercase().contains(&search));
        Ok(List::slice(resources, start, size).map(|resource| redact_for(actor, resource)))
    }

    /// Describes what a node exports and collects. Only the other nodes that the actor may see are named or counted.
    pub async fn node_exchange(&self, actor: &Actor, name: &str) -> Result<NodeExports> {
        let row = self.index.find_node(actor, name).await?;
        let exports = self.describe_exports(actor, &row).await?;
        let mut collections = Vec::new();
        for collector in self.core.read().collections_of(row.node.id).await? {
            collections.push(self.describe_collection(actor, &collector).await?);
        }
        Ok(NodeExports { exports, collections })
    }

    async fn describe_exports(&self, actor: &Actor, exporter: &NodeRow) -> Result<Vec<Export>> {
        let mut found = self.collections.exports_with_collectors(vec![exporter.node.id]).await?;
        found.truncate(MAX_EXPORTS_SHOWN);
        let mut exports = Vec::new();
        for (resource, mut collectors) in found {
            collectors.remove(&exporter.node.id);
            // Nothing is collected from a deactivated node.
            if exporter.record.deactivated_at.is_some() {
                collectors.clear();
            }
            let collectors = self.sample_names(actor, &collectors).await?;
            exports.push(Export { resource: redact_for(actor, resource), collectors });
        }
        Ok(exports)
    }

    /// Counts those of the nodes that are active and that the actor may see, and names the first few.
    async fn sample_names(&self, actor: &Actor, nodes: &BTreeSet<NodeId>) -> Result<List<String>> {
        let mut names = List::default();
        if !nodes.is_empty() {
            let snapshot = self.index.snapshot_for(actor, &[]).await?;
            for row in snapshot.active().filter(|row| nodes.contains(&row.node.id)) {
                names.sample(MAX_NAMES_SHOWN, || row.node.name.clone());
            }
        }
        Ok(names)
    }

    async fn describe_collection(&self, actor: &Actor, collector: &Collector) -> Result<Collection> {
        let exporters = self.collections.exporters_for(collector).await?;
        let mut collection = Collection {
            kind: collector.kind.clone(),
            condition: collector.words(),
            resources: 0,
            exporters: List::default(),
        };
        let snapshot = self.index.snapshot_for(actor, &[]).await?;
        for exporter in exporters {
            if snapshot.named(&exporter.name).is_some() {
                collection.resources += exporter.resources;
                collection.exporters.sample(MAX_NAMES_SHOWN, || exporter.name);
            }
        }
        Ok(collection)
    }
}

/// Removes a resource's parameters, which may hold secrets, unless the actor may read output.
fn redact_for(actor: &Actor, resource: Resource) -> Resource {
    let parameters = actor.may(Permission::ReadOutput).then(|| resource.parameters.unwrap_or_default());
    Resource { parameters, ..resource }
}
