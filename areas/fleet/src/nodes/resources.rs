//! One node's resources, what it exports and to whom, and what it collects and from whom.

use std::collections::HashMap;
use std::sync::Arc;

use thenward_core::paging::sliced_page;
use thenward_core::{Actor, Result};
use thenward_model::core::list::{List, Paging};
use thenward_model::core::rights::Permission;
use thenward_model::fleet::catalog::{Collection, Export, NodeExports, Resource, reference};
use thenward_model::fleet::node::NodeId;
use thenward_query::Collector;
use thenward_store::NodeRow;
use thenward_store::catalogs::Section;

use super::Nodes;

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
        let row = Arc::new(self.index.find_node(actor, name).await?);
        let (start, size) = sliced_page(paging)?;
        let catalogs =
            self.catalogs.catalogs_of(std::slice::from_ref(&row), &[Section::Resources, Section::Exports]).await?;
        let search = search.trim().to_lowercase();
        let mut found: Vec<_> = catalogs.iter().flat_map(|catalog| catalog.all_resources()).collect();
        found.retain(|(block, at)| reference(block.kind(*at), block.title(*at)).to_lowercase().contains(&search));
        found.sort_by_key(|(block, at)| (block.kind(*at), block.title(*at)));

        let List { items, total, next } = List::slice(found, start, size);
        let items = self.catalogs.resources(&row.node.name, &items).await?;
        Ok(List { items, total, next }.map(|resource| redact_for(actor, resource)))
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
        let found = self.collections.exports_with_collectors(exporter.node.id, MAX_EXPORTS_SHOWN).await?;
        let mut visible = Vec::new();
        // Nothing is collected from a deactivated node.
        if exporter.record.deactivated_at.is_none() && !found.groups.is_empty() {
            let snapshot = self.index.snapshot_for(actor).await?;
            visible.extend(snapshot.active().filter(|row| row.node.id != exporter.node.id).cloned());
        }
        let positions: HashMap<_, _> = visible.iter().map(|row| row.node.id).zip(0..).collect();
        let visible_among = |nodes: &Vec<NodeId>| -> Vec<usize> {
            let mut members: Vec<_> = nodes.iter().filter_map(|node| positions.get(node).copied()).collect();
            members.sort_unstable();
            members
        };
        let members_by_group: Vec<_> = found.groups.iter().map(visible_among).collect();

        let mut exports = Vec::new();
        let mut names_by_groups = HashMap::new();
        for (resource, groups) in found.exports {
            let names = names_by_groups.entry(groups).or_insert_with_key(|groups| {
                let members = groups.iter().flat_map(|group| &members_by_group[*group as usize]);
                sample_names(&visible, members.copied().collect())
            });
            exports.push(Export { resource: redact_for(actor, resource), collectors: names.clone() });
        }
        Ok(exports)
    }

    async fn describe_collection(&self, actor: &Actor, collector: &Collector) -> Result<Collection> {
        let exporters = self.collections.exporters_for(collector).await?;
        let mut collection = Collection {
            kind: collector.kind.clone(),
            condition: collector.words(),
            resources: 0,
            exporters: List::default(),
        };
        let snapshot = self.index.snapshot_for(actor).await?;
        for exporter in exporters {
            if snapshot.named(&exporter.name).is_some() {
                collection.resources += exporter.resources;
                collection.exporters.sample(MAX_NAMES_SHOWN, || exporter.name);
            }
        }
        Ok(collection)
    }
}

/// Counts the distinct nodes at these positions, and names the first few.
fn sample_names(nodes: &[Arc<NodeRow>], mut positions: Vec<usize>) -> List<String> {
    // The stable sort is quick on runs that are in order already.
    positions.sort();
    positions.dedup();
    let mut names = List::default();
    for position in positions {
        names.sample(MAX_NAMES_SHOWN, || nodes[position].node.name.clone());
    }
    names
}

/// Removes a resource's parameters, which may hold secrets, unless the actor may read output.
fn redact_for(actor: &Actor, resource: Resource) -> Resource {
    let parameters = actor.may(Permission::ReadOutput).then(|| resource.parameters.unwrap_or_default());
    Resource { parameters, ..resource }
}
