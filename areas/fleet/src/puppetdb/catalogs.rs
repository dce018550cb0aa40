//! Searches catalogs and their edges.

use std::collections::HashSet;

use serde_json::{Value, json};
use thenward_core::{Error, Result};
use thenward_model::fleet::node::NodeId;
use thenward_query::{Entity, Row};
use thenward_store::NodeRow;
use thenward_wire::catalog::Edge;

use super::export_cache::resource_hash;
use super::search::{Search, describe_node, nested_list};

impl Search<'_> {
    /// Searches `catalogs` or `edges`.
    pub(super) async fn catalogs(&mut self) -> Result<()> {
        for node in self.take_nodes_with(|record| record.catalog.as_ref()) {
            self.row.clear();
            describe_catalog(&mut self.row, &node);
            if !self.may_hold() {
                continue;
            }
            if self.query.entity == Entity::Edges {
                self.offer_edges(node.node.id).await?;
            } else {
                self.offer_catalog(&node).await?;
            }
        }
        Ok(())
    }

    async fn offer_edges(&mut self, node: NodeId) -> Result<()> {
        for edge in self.read_edges(node).await? {
            for (field, value) in edge.as_object().into_iter().flatten() {
                self.row.set(field, || value.clone());
            }
            self.offer()?;
        }
        Ok(())
    }

    /// Offers a catalog. Its edges and its resources are read only if the query uses them.
    async fn offer_catalog(&mut self, node: &NodeRow) -> Result<()> {
        let name = &node.node.name;
        if self.query.uses(&["edges"]) {
            let edges = self.read_edges(node.node.id).await?;
            self.row.set("edges", || nested_list(&format!("catalogs/{name}/edges"), edges));
        }
        if self.query.uses(&["resources"]) {
            let resources = self.read_catalog_resources(node.node.id).await?;
            self.row.set("resources", || nested_list(&format!("catalogs/{name}/resources"), resources));
        }
        self.offer()
    }

    /// The distinct edges of a node's catalog, in the form that PuppetDB lists them in.
    async fn read_edges(&mut self, node: NodeId) -> Result<Vec<Value>> {
        let json = self.db.catalog_edges(node).await?;
        let stored: Vec<Edge<'_>> = serde_json::from_str(&json).map_err(Error::internal)?;
        let mut seen = HashSet::new();
        let mut edges = Vec::new();
        for Edge { source, target, relationship } in stored {
            let edge = json!({
                "source_type": source.kind,
                "source_title": source.title,
                "target_type": target.kind,
                "target_title": target.title,
                "relationship": relationship,
            });
            if seen.insert(edge.clone()) {
                edges.push(edge);
            }
        }
        Ok(edges)
    }

    /// The resources of a node's catalog, in the form that PuppetDB lists them in.
    async fn read_catalog_resources(&mut self, node: NodeId) -> Result<Vec<Value>> {
        let catalogs = self.db.catalogs_of(&[node]).await?;
        let ids: Vec<_> = catalogs.into_iter().flat_map(|catalog| catalog.resources).collect();
        let mut resources = Vec::new();
        for (_, packed) in self.db.resources(&ids).await? {
            let resource = packed.unpack()?;
            let mut listed = json!(resource);
            listed["parameters"] = resource.parameters.clone().unwrap_or_default().into();
            listed["resource"] = resource_hash(&resource).into();
            resources.push(listed);
        }
        Ok(resources)
    }
}

/// Sets the fields of a catalog's row that are in its node's record.
fn describe_catalog(row: &mut Row, node: &NodeRow) {
    let header = &node.record.catalog_header;
    describe_node(row, node, node.record.catalog.as_ref());
    row.set("hash", || node.record.catalog_hash.clone());
    row.set("version", || header.version.clone());
    row.set("transaction_uuid", || header.transaction_uuid.clone());
    row.set("catalog_uuid", || header.catalog_uuid.clone());
    row.set("code_id", || header.code_id.clone());
    row.set("job_id", || header.job_id.clone());
}
