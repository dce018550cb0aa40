//! Converts the catalogs that schema 8 and earlier stored into blocks.
//!
//! Each catalog is converted in a transaction of its own, so a process that is stopped loses no work, and several
//! processes can convert at once.

use std::time::{Duration, Instant};

use thenward_core::{Core, Error, Result, run_blocking};
use thenward_store::catalogs::{NewContents, UnconvertedCatalog};
use thenward_wire::catalog::Graph;
use thenward_wire::mask;

use super::CatalogIndex;

const PROGRESS_INTERVAL: Duration = Duration::from_secs(5);

/// Converts whatever is left to convert, and logs the progress. Nothing else may read catalogs before this returns.
pub(crate) async fn convert_catalogs(core: &Core, index: &CatalogIndex) -> Result<()> {
    let Some(nodes) = core.read().unconverted_nodes().await? else { return Ok(()) };
    let total = nodes.len();
    tracing::info!("Converting {total} stored catalogs. If this is stopped, the next start goes on with the rest");
    let mut reported_at = Instant::now();
    for (done, node) in nodes.iter().enumerate() {
        if reported_at.elapsed() >= PROGRESS_INTERVAL {
            tracing::info!("Converted {done} of {total} catalogs");
            reported_at = Instant::now();
        }
        convert(core, index, node).await?;
    }
    let mut write = core.write().await?;
    write.unconverted_resources_delete().await?;
    write.commit().await?;
    tracing::info!("Converted {total} of {total} catalogs");
    Ok(())
}

async fn convert(core: &Core, index: &CatalogIndex, node: &str) -> Result<()> {
    let Some(catalog) = core.read().unconverted_catalog(node).await? else { return Ok(()) };
    let is_damaged = catalog.is_damaged;
    let contents = split(index, node, catalog).await?;

    let mut write = core.write().await?;
    let mut row = write.node_named(node).await?.ok_or_else(|| Error::no_such("node", node))?;
    if !write.unconverted_catalog_delete(row.node.id).await? {
        return Ok(());
    }
    if let Some(stamp) = &row.record.catalog {
        write.catalog_put(row.node.id, stamp, &row.record.catalog_header, &contents).await?;
    }
    if is_damaged {
        tracing::error!(
            "The stored catalog of {node} is damaged. The unreadable parts are missing until the node's next run"
        );
        // Without a hash, the next catalog is stored even if it is the same.
        row.record.catalog_hash = None;
        write.node_save(row.node.id, &row.record).await?;
    }
    Ok(write.commit().await?)
}

async fn split(index: &CatalogIndex, node: &str, catalog: UnconvertedCatalog) -> Result<NewContents> {
    let splitter = index.splitter().await?;
    let node = node.to_owned();
    let mask_and_split = move || {
        // These catalogs may be from before our own secrets were masked at ingest.
        let [resources, edges] = [catalog.resources, catalog.edges].map(|json| mask::catalog(&json).into_owned());
        let unreadable = |cause| Error::internal(format!("The stored catalog of {node} cannot be converted. {cause}"));
        splitter.split(&node, &Graph { resources, edges }).map_err(unreadable)
    };
    run_blocking(mask_and_split).await?
}
