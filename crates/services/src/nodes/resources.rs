//! One node's resources, what it exports and to whom, and what it collects and from whom.

use std::collections::{BTreeSet, HashMap};

use serde_json::json;
use thenward_model::core::list::{List, Paging};
use thenward_model::core::rights::Permission;
use thenward_model::fleet::catalog::{Collection, Exchange, Export, Resource, reference};
use thenward_model::fleet::node::NodeId;
use thenward_query::{Collector, Entity, Query, Row};
use thenward_store::{NodeSet, StoredCatalog};

use crate::puppetdb::describe_resource;
use crate::{Actor, Result, Services, sliced_page};

const NAMES_SHOWN: usize = 12;
const MAX_EXPORTS: usize = 1000;

impl Services {
    /// By type and title, those whose `Type[title]` contains `search`.
    pub async fn node_resources(
        &self,
        actor: &Actor,
        name: &str,
        search: &str,
        paging: &Paging,
    ) -> Result<List<Resource>> {
        let node = self.find_node(actor, name).await?.node;
        let (start, size) = sliced_page(paging)?;
        let catalogs = self.store.read().catalogs_of(&[node.id]).await?;
        let mut resources = self.sorted_resources(catalogs).await?;
        let search = search.trim().to_lowercase();
        resources.retain(|resource| reference(&resource.kind, &resource.title).to_lowercase().contains(&search));
        Ok(List::slice(resources, start, size).map(|resource| as_seen_by(actor, resource)))
    }

    pub async fn node_exchange(&self, actor: &Actor, name: &str) -> Result<Exchange> {
        let row = self.find_node(actor, name).await?;
        let mut db = self.store.read();
        let mut exchange = Exchange { exports: Vec::new(), collections: Vec::new() };
        let exports = self.exports_with_collectors(vec![row.node.id]).await?;
        for (resource, mut wishing) in exports.into_iter().take(MAX_EXPORTS) {
            wishing.retain(|node| *node != row.node.id && row.record.deactivated_at.is_none());
            let mut collectors = List::default();
            if !wishing.is_empty() {
                let fleet = self.fleet_for(actor, &[]).await?;
                fleet
                    .active()
                    .filter(|row| wishing.contains(&row.node.id))
                    .for_each(|row| collectors.sample(NAMES_SHOWN, || row.node.name.clone()));
            }
            exchange.exports.push(Export { resource: as_seen_by(actor, resource), collectors });
        }
        for collector in db.collections_of(row.node.id).await? {
            exchange.collections.push(self.collection(actor, &collector).await?);
        }
        Ok(exchange)
    }

    /// What `nodes` export, each with the nodes whose queries match it.
    pub(crate) async fn exports_with_collectors(
        &self,
        nodes: Vec<NodeId>,
    ) -> Result<Vec<(Resource, BTreeSet<NodeId>)>> {
        let catalogs = self.store.read().exports(None, &NodeSet::Only(nodes)).await?;
        let mut wishes = HashMap::new();
        let mut exports = Vec::new();
        for resource in self.sorted_resources(catalogs).await? {
            if !wishes.contains_key(&resource.kind) {
                wishes.insert(resource.kind.clone(), self.wishes_for(&resource.kind).await?);
            }
            let fits = |query: &Query| {
                let mut row = Row::for_query(query);
                describe_resource(&mut row, &resource);
                query.filter.may_hold(&row)
            };
            let wishing = wishes[&resource.kind].iter().filter(|(query, _)| fits(query)).flat_map(|(_, nodes)| nodes);
            let wishing = wishing.copied().collect();
            exports.push((resource, wishing));
        }
        Ok(exports)
    }

    /// Each way in which a type is collected, and by whom.
    async fn wishes_for(&self, kind: &str) -> Result<Vec<(Query, Vec<NodeId>)>> {
        let read = |(condition, nodes)| {
            Some((Query::read(Some(Entity::Resources), Some(&json!(["extract", "type", condition]))).ok()?, nodes))
        };
        Ok(self.store.read().collections_of_type(kind).await?.into_iter().filter_map(read).collect())
    }

    async fn collection(&self, actor: &Actor, collector: &Collector) -> Result<Collection> {
        let ast = json!(["extract", ["certname", ["function", "count"]], collector.ast(), ["group_by", "certname"]]);
        let mut query = Query::read(Some(Entity::Resources), Some(&ast))?;
        query.default_to_active_nodes();
        let mut collection = Collection {
            kind: collector.kind.clone(),
            condition: collector.words(),
            resources: 0,
            exporters: List::default(),
        };
        let rows = self.answer(query, false).await?.into_values();
        let fleet = self.fleet_for(actor, &[]).await?;
        for row in
            rows.into_iter().filter(|row| row["certname"].as_str().is_some_and(|name| fleet.named(name).is_some()))
        {
            collection.resources += row["count"].as_u64().unwrap_or_default();
            collection.exporters.sample(NAMES_SHOWN, || row["certname"].as_str().unwrap_or_default().to_owned());
        }
        Ok(collection)
    }

    async fn sorted_resources(&self, catalogs: Vec<StoredCatalog>) -> Result<Vec<Resource>> {
        let ids: Vec<_> = catalogs.into_iter().flat_map(|catalog| catalog.resources).collect();
        let packed = self.store.read().resources(&ids).await?;
        let mut resources = packed.iter().map(|(_, resource)| resource.unpack()).collect::<Result<Vec<_>, _>>()?;
        resources.sort_by(|one, other| (&one.kind, &one.title).cmp(&(&other.kind, &other.title)));
        Ok(resources)
    }
}

fn as_seen_by(actor: &Actor, resource: Resource) -> Resource {
    Resource {
        parameters: actor.may(Permission::ReadOutput).then(|| resource.parameters.unwrap_or_default()),
        ..resource
    }
}
