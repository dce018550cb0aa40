//! Splits a catalog into resources and hashes them, before the writer lock is taken.

use std::collections::HashSet;
use std::sync::OnceLock;

use ring::digest::{Context, SHA256};
use thenward_core::Result;
use thenward_model::fleet::catalog::CatalogHeader;
use thenward_store::{NewResource, Packed};
use thenward_wire::catalog::{Catalog, Graph};

use super::bounds::bounded_text;

/// A catalog that is ready to be stored.
pub(crate) struct PreparedCatalog {
    pub(super) header: CatalogHeader,
    pub(super) hash: String,
    /// The importer leaves out the graph if its hash is the stored one.
    pub(super) graph: Option<LazyGraph>,
}

/// A catalog's resources and edges, which are parsed only if they differ from the stored ones.
///
/// A graph that equals the stored one is kept all the same, since another catalog may yet be stored before it.
pub(super) struct LazyGraph {
    graph: Graph,
    resource_key: String,
    parsed: OnceLock<ParsedGraph>,
}

pub(super) struct ParsedGraph {
    pub resources: Vec<NewResource>,
    pub edges: Packed<()>,
}

impl PreparedCatalog {
    /// `stored_hash` is that of the node's present catalog, and `resource_key` goes into each resource's id.
    pub fn new(catalog: Catalog, stored_hash: Option<&str>, resource_key: &str) -> Result<Self> {
        let Catalog { header, hash, graph } = catalog;
        let graph =
            graph.map(|graph| LazyGraph { graph, resource_key: resource_key.to_owned(), parsed: OnceLock::new() });
        if let Some(graph) = &graph
            && stored_hash != Some(&hash)
        {
            graph.parse()?;
        }
        let header = CatalogHeader {
            version: bounded_text(header.version),
            transaction_uuid: bounded_text(header.transaction_uuid),
            catalog_uuid: bounded_text(header.catalog_uuid),
            code_id: bounded_text(header.code_id),
            job_id: bounded_text(header.job_id),
        };
        Ok(Self { header, hash, graph })
    }
}

impl LazyGraph {
    /// Gives the graph in the form that is stored. Only the first call does the work.
    pub fn parse(&self) -> Result<&ParsedGraph> {
        if let Some(parsed) = self.parsed.get() {
            return Ok(parsed);
        }
        let resources = self.distinct_resources()?;
        Ok(self.parsed.get_or_init(|| ParsedGraph { resources, edges: Packed::from_json(&self.graph.edges) }))
    }

    fn distinct_resources(&self) -> Result<Vec<NewResource>> {
        let mut resources = Vec::new();
        let mut seen = HashSet::new();
        for part in self.graph.parts()? {
            let id = resource_id(&self.resource_key, part.json);
            if seen.insert(id) {
                let json = part.json.into();
                resources.push(NewResource { id, kind: part.kind, title: part.title, exported: part.exported, json });
            }
        }
        Ok(resources)
    }
}

/// A keyed hash of a resource, as a number that is not negative.
fn resource_id(key: &str, json: &str) -> i64 {
    let mut context = Context::new(&SHA256);
    context.update(key.as_bytes());
    context.update(json.as_bytes());
    let first_bytes = context.finish().as_ref().as_chunks().0[0];
    i64::from_le_bytes(first_bytes) & i64::MAX
}
