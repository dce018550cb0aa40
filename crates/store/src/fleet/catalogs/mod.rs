//! Each node's present and earlier catalogs. A catalog names entries of blocks, which many catalogs share.

mod blocks;
mod contents;
mod unconverted;

use chrono::{DateTime, Utc};
use thenward_model::fleet::catalog::CatalogHeader;
use thenward_model::fleet::node::NodeId;

pub use self::blocks::{NewBlock, Summary};
pub use self::contents::{BlockId, Contents, ENTRIES_PER_BLOCK, Entries, Part, Section};
pub use self::unconverted::UnconvertedCatalog;
use crate::database::db::on_conflict_update;
use crate::database::value::{Json, Row};
use crate::record::Stamp;
use crate::{Cursor, Db, Packed, Result, Write};

/// How many catalogs are read, or deleted, at once.
const BATCH_SIZE: u32 = 20;

/// The resources and edges of a catalog that is to be stored.
#[derive(Default)]
pub struct NewContents {
    /// The entries that are in stored blocks.
    pub shared: Contents,
    /// The other entries.
    pub blocks: Vec<NewBlock>,
}

/// A node's catalog at some time.
#[derive(Debug)]
pub struct CatalogRow {
    pub id: i64,
    /// When these resources and edges were first compiled. The environment and the header are that compile's.
    pub produced_at: DateTime<Utc>,
    pub replaced_at: Option<DateTime<Utc>>,
    pub environment: Option<String>,
    pub header: CatalogHeader,
    pub contents: Packed<Contents>,
}

/// A change of a node's present catalog.
pub struct CatalogChange {
    pub cursor: Cursor,
    pub node: NodeId,
    /// `None` if the node no longer has a catalog.
    pub contents: Option<Packed<Contents>>,
}

impl Db {
    /// The contents of a node's present catalog. Damaged ones count as none, so that they can be replaced.
    pub async fn catalog_contents(&mut self, node: NodeId) -> Result<Option<Contents>> {
        let sql =
            "SELECT contents FROM catalogs WHERE id = (SELECT catalog_id FROM current_catalogs WHERE node_id = $1)";
        Ok(self.all_readable(sql, params![node], |row| row.unpack("contents")).await?.pop())
    }

    /// A node's newest catalogs, newest first.
    pub async fn catalogs_of(&mut self, node: NodeId, limit: u32) -> Result<Vec<CatalogRow>> {
        let sql = "SELECT * FROM catalogs WHERE node_id = $1 ORDER BY id DESC LIMIT $2";
        self.all(sql, params![node, limit], read_catalog).await
    }

    /// The next batch of nodes whose present catalog changed after `cursor`.
    pub async fn catalog_changes_after(&mut self, cursor: Cursor) -> Result<Vec<CatalogChange>> {
        let sql = "SELECT n.node_id, n.changed, c.contents FROM current_catalogs n
                   LEFT JOIN catalogs c ON c.id = n.catalog_id
                   WHERE (n.changed, n.node_id) > ($1, $2) ORDER BY n.changed, n.node_id LIMIT $3";
        let read = |row: &Row| {
            let cursor = Cursor::at_row(row, "node_id")?;
            Ok(CatalogChange { cursor, node: row.get("node_id")?, contents: row.get("contents")? })
        };
        self.all(sql, params![cursor.changed, cursor.node, BATCH_SIZE], read).await
    }
}

impl Write {
    /// Stores a node's catalog, unless it equals the present one. The blocks of `new.shared` must exist.
    pub async fn catalog_put(
        &mut self,
        node: NodeId,
        stamp: &Stamp,
        header: &CatalogHeader,
        new: &NewContents,
    ) -> Result<()> {
        if new.blocks.is_empty() && self.catalog_contents(node).await?.as_ref() == Some(&new.shared) {
            return Ok(());
        }
        let mut contents = new.shared.clone();
        for block in &new.blocks {
            // A new block has the highest id, so the list stays in order.
            contents.section_mut(block.section).push(Part(self.block_add(block).await?, block.entries));
        }
        self.block_uses_add(&contents.blocks(), 1).await?;
        let sql = "INSERT INTO catalogs (node_id, produced_at, environment, header, contents)
                   VALUES ($1, $2, $3, $4, $5) RETURNING id AS value";
        let params = params![node, stamp.produced_at, stamp.environment, Json(header), Packed::new(&contents)];
        let id = self.value(sql, params).await?;
        self.current_catalog_put(node, Some(id)).await
    }

    /// Leaves a node with no present catalog. Its last one stays among the earlier ones.
    pub async fn catalog_withdraw(&mut self, node: NodeId) -> Result<()> {
        self.current_catalog_put(node, None).await
    }

    /// Deletes a batch of the catalogs that were replaced before `before`, and returns how many it deleted.
    pub async fn catalogs_forget(&mut self, before: DateTime<Utc>) -> Result<u64> {
        let sql = "DELETE FROM catalogs WHERE id IN (SELECT id FROM catalogs WHERE replaced_at < $1 LIMIT $2)
                   RETURNING contents";
        let read = |row: &Row| row.get::<Packed<Contents>>("contents");
        let deleted = self.all(sql, params![before, BATCH_SIZE], read).await?;
        // The blocks of a damaged catalog stay, which does less harm than stopping retention.
        for contents in deleted.iter().filter_map(|packed| packed.unpack().ok()) {
            let blocks = contents.blocks();
            self.block_uses_add(&blocks, -1).await?;
            self.blocks_forget(&blocks).await?;
        }
        Ok(deleted.len() as u64)
    }

    async fn current_catalog_put(&mut self, node: NodeId, catalog: Option<i64>) -> Result<()> {
        let sql = "UPDATE catalogs SET replaced_at = $2
                   WHERE id = (SELECT catalog_id FROM current_catalogs WHERE node_id = $1)";
        self.execute(sql, params![node, self.now]).await?;
        let row = params![node, self.revision, catalog];
        let tail = on_conflict_update("node_id", "changed, catalog_id");
        self.insert_many("INSERT INTO current_catalogs (node_id, changed, catalog_id)", vec![row], &tail).await
    }
}

fn read_catalog(row: &Row) -> Result<CatalogRow> {
    Ok(CatalogRow {
        id: row.get("id")?,
        produced_at: row.get("produced_at")?,
        replaced_at: row.get("replaced_at")?,
        environment: row.get("environment")?,
        header: row.json("header")?,
        contents: row.get("contents")?,
    })
}
