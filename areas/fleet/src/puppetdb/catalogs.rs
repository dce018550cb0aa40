//! Searches catalogs and their edges.

use foldhash::HashMap;
use serde_json::Value;
use thenward_core::{Error, Result};
use thenward_model::JsonObject;
use thenward_query::{Entity, Row};
use thenward_store::NodeRow;
use thenward_store::catalogs::{BlockId, Entries, Section};

use super::read_bodies::ReadBodies;
use super::search::{Search, describe_node, href};
use crate::catalogs::{Block, Bodies, IndexedCatalog, IndexedPart, OwnNames};

/// A catalog's row is in memory about this many times over while it is written.
const COPIES_OF_ROW: usize = 3;

impl Search<'_> {
    /// Searches `catalogs` or `edges`.
    pub(super) async fn catalogs(&mut self) -> Result<()> {
        let nodes = self.take_nodes_with(|record| record.catalog.as_ref());
        let catalogs =
            self.catalogs.catalogs_of(&nodes, &[Section::Resources, Section::Exports, Section::Edges]).await?;
        let mut bodies = ReadBodies::new(self)?;
        let mut matching_edges = HashMap::default();
        for (node, catalog) in nodes.iter().zip(&catalogs) {
            self.checkpoint()?;
            if self.is_done() {
                break;
            }
            self.row.clear();
            describe_catalog(&mut self.row, node);
            if !self.may_hold() {
                continue;
            }
            if self.query.entity == Entity::Edges {
                self.offer_edges(catalog, &mut bodies, &mut matching_edges).await?;
            } else {
                self.offer_catalog(&node.node.name, catalog, &mut bodies).await?;
            }
        }
        Ok(())
    }

    /// `matching` has, for each block that has been read, the edges that the filter may hold for on any node.
    async fn offer_edges(
        &mut self,
        catalog: &IndexedCatalog,
        bodies: &mut ReadBodies,
        matching: &mut HashMap<BlockId, Entries>,
    ) -> Result<()> {
        let may_match = |part: &&IndexedPart| {
            matching.get(&part.block.id).is_none_or(|entries| !(*entries & part.entries).is_empty())
        };
        let parts: Vec<_> = catalog.edges.iter().filter(may_match).collect();
        bodies.read(self, parts.iter().map(|part| &*part.block).collect()).await?;
        let mut edge_row = Row::for_filter(&self.query.filter);
        for IndexedPart { block, entries } in parts {
            self.checkpoint()?;
            let bodies = bodies_of(bodies, block)?;
            let of_block = matching.entry(block.id).or_insert_with(|| {
                // An edge that cannot be read is left in, so that offering it fails.
                block.entries.filter(|position| {
                    describe_edge(&mut edge_row, bodies.line(position)).is_err()
                        || self.query.filter.may_hold(&edge_row)
                })
            });
            for position in (*of_block & *entries).positions() {
                describe_edge(&mut self.row, bodies.line(position))?;
                self.offer()?;
            }
        }
        Ok(())
    }

    /// Offers a catalog. Its edges and its resources are read only if the query uses them.
    async fn offer_catalog(&mut self, name: &str, catalog: &IndexedCatalog, bodies: &mut ReadBodies) -> Result<()> {
        let names = OwnNames::of(name);
        let mut held = self.hold(0)?;
        let resources = catalog.resources.iter().chain(&catalog.exports).collect();
        for (field, parts) in [("edges", Vec::from_iter(&catalog.edges)), ("resources", resources)] {
            if self.row.has(field) {
                bodies.read(self, parts.iter().map(|part| &*part.block).collect()).await?;
                let list = nested_entries(&format!("catalogs/{name}/{field}"), &parts, bodies, &names)?;
                held.grow(COPIES_OF_ROW * list.len())?;
                self.row.set_json(field, |json| *json = list);
            }
        }
        self.offer()
    }
}

/// Lists entries inside a catalog's row as PuppetDB does, with the address of their own route. An empty list is null.
fn nested_entries(route: &str, parts: &[&IndexedPart], bodies: &ReadBodies, names: &OwnNames<'_>) -> Result<String> {
    let mut json = format!(r#"{{"href":{},"data":"#, Value::from(href(route)));
    let mut separator = '[';
    for IndexedPart { block, entries } in parts {
        let bodies = bodies_of(bodies, block)?;
        for position in entries.positions() {
            json.push(std::mem::replace(&mut separator, ','));
            match block.section {
                Section::Edges => json.push_str(bodies.line(position)),
                Section::Resources | Section::Exports => write_resource(block, position, bodies, names, &mut json),
            }
        }
    }
    json.push_str(if parts.is_empty() { "null}" } else { "]}" });
    Ok(json)
}

fn write_resource(block: &Block, position: usize, bodies: &Bodies, names: &OwnNames<'_>, json: &mut String) {
    let (kind, title) = (block.kind(position), block.title(position));
    let body = bodies.resource(position);
    let exported = if block.section == Section::Exports { "true" } else { "false" };
    json.extend([r#"{"resource":""#, bodies.resource_hash(position, kind, title)]);
    json.extend([r#"","type":"#, &Value::from(kind).to_string(), r#","title":"#, &Value::from(title).to_string()]);
    json.extend([r#","exported":"#, exported, r#","file":"#, body.file, r#","line":"#, body.line]);
    json.extend([r#","parameters":"#, body.parameters, r#","tags":"#]);
    body.write_tags(names, json);
    json.push('}');
}

fn bodies_of<'a>(read: &'a ReadBodies, block: &'a Block) -> Result<&'a Bodies> {
    read.of(block).map(|bodies| &**bodies).ok_or_else(|| Error::internal("A block of a catalog has not been read"))
}

fn describe_edge(row: &mut Row, json: &str) -> Result<()> {
    for (field, value) in serde_json::from_str::<JsonObject>(json).map_err(Error::internal)? {
        row.set(&field, || value);
    }
    Ok(())
}

/// Sets the fields of a catalog's row that are in its node's record.
fn describe_catalog(row: &mut Row, node: &NodeRow) {
    let header = &node.record.catalog_header;
    describe_node(row, node, node.record.catalog.as_ref());
    row.set_optional_text("hash", node.record.catalog_hash.as_deref());
    row.set_optional_text("version", header.version.as_deref());
    row.set_optional_text("transaction_uuid", header.transaction_uuid.as_deref());
    row.set_optional_text("catalog_uuid", header.catalog_uuid.as_deref());
    row.set_optional_text("code_id", header.code_id.as_deref());
    row.set_optional_text("job_id", header.job_id.as_deref());
}
