//! Splits a catalog into blocks, before the writer lock is taken.

use thenward_core::Result;
use thenward_model::fleet::catalog::CatalogHeader;
use thenward_store::catalogs::NewContents;
use thenward_store::record::Stamp;
use thenward_wire::catalog::{Catalog, Graph};

use super::NodeUpdate;
use super::bounds::bounded_text;
use crate::catalogs::Splitter;

/// A catalog that is ready to be stored.
pub(crate) struct PreparedCatalog {
    pub(super) header: CatalogHeader,
    pub(super) hash: String,
    /// The importer leaves out the graph if its hash is the stored one.
    graph: Option<Graph>,
    /// `None` if the catalog was found to equal the stored one.
    contents: Option<NewContents>,
    splitter: Splitter,
}

impl PreparedCatalog {
    /// `stored_hash` is that of the node's present catalog, unless that is damaged.
    pub fn new(node: &str, catalog: Catalog, stored_hash: Option<&str>, splitter: Splitter) -> Result<Self> {
        let Catalog { header, hash, graph } = catalog;
        let changed_graph = graph.as_ref().filter(|_| stored_hash != Some(&hash));
        let contents = changed_graph.map(|graph| splitter.split(node, graph)).transpose()?;
        let header = CatalogHeader {
            version: bounded_text(header.version),
            transaction_uuid: bounded_text(header.transaction_uuid),
            catalog_uuid: bounded_text(header.catalog_uuid),
            code_id: bounded_text(header.code_id),
            job_id: bounded_text(header.job_id),
        };
        Ok(Self { header, hash, graph, contents, splitter })
    }

    /// Whether this only tells an agent to ask again in another environment. A compiler sends that like a catalog.
    ///
    /// A compiled catalog has a version, and at least its main stage.
    pub(super) fn is_redirection(&self) -> bool {
        self.header.version.as_deref() == Some("") && self.graph.as_ref().is_some_and(|graph| graph.resources == "[]")
    }

    /// Whether the resources and edges need no storing, given the hash of the node's catalog under the writer lock.
    pub(super) fn is_stored(&self, stored_hash: Option<&str>) -> bool {
        self.contents.is_none() && stored_hash == Some(&self.hash)
    }
}

impl NodeUpdate<'_> {
    /// Replaces the node's resources and edges. The answer is false if the catalog came without any.
    pub(super) async fn put_catalog_contents(&mut self, stamp: &Stamp, catalog: &PreparedCatalog) -> Result<bool> {
        let Some(graph) = &catalog.graph else { return Ok(false) };
        let split_again;
        let contents = match &catalog.contents {
            Some(contents) if self.write.blocks_exist(&contents.shared.blocks()).await? => contents,
            // Since the catalog was prepared, another has been stored for the node, or a block has been deleted.
            _ => {
                split_again = catalog.splitter.sharing_nothing().split(&self.node.name, graph)?;
                &split_again
            }
        };
        self.remember_exports().await?;
        self.write.catalog_put(self.node.id, stamp, &catalog.header, contents).await?;
        Ok(true)
    }
}
