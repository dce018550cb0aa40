//! Blocks of resources and edges. A block is deleted together with the last catalog that uses it.

use serde::{Deserialize, Serialize};

use super::{BlockId, Entries, Section};
use crate::database::value::Json;
use crate::{Db, Packed, Result, Write};

/// What each server keeps in memory of a block, in order to share its entries and to rule it out of a query.
#[derive(Debug, Serialize, Deserialize)]
pub struct Summary {
    pub section: Section,
    /// The size of the bodies once they are decompressed.
    pub body_bytes: usize,
    /// A keyed hash of each entry.
    pub hashes: Vec<u64>,
    /// Each type of resource in the block, with the entries of that type.
    pub kinds: Vec<(String, Entries)>,
    /// Each resource's title.
    pub titles: Vec<String>,
    /// Short hashes of the resources' tags and parameters, in ascending order.
    pub terms: Vec<u16>,
}

/// A block that is to be stored.
pub struct NewBlock {
    pub section: Section,
    pub entries: Entries,
    pub summary: Packed<Summary>,
    /// A line of text for each entry.
    pub bodies: Packed<()>,
}

impl Summary {
    pub fn empty(section: Section) -> Self {
        Self { section, body_bytes: 0, hashes: Vec::new(), kinds: Vec::new(), titles: Vec::new(), terms: Vec::new() }
    }
}

impl Db {
    /// The summaries of those of the blocks that exist.
    pub async fn block_summaries(&mut self, ids: &[BlockId]) -> Result<Vec<(BlockId, Packed<Summary>)>> {
        self.block_column("summary", ids).await
    }

    /// The bodies of those of the blocks that exist.
    pub async fn block_bodies(&mut self, ids: &[BlockId]) -> Result<Vec<(BlockId, Packed<()>)>> {
        self.block_column("bodies", ids).await
    }

    /// Whether all of these distinct blocks exist.
    pub async fn blocks_exist(&mut self, ids: &[BlockId]) -> Result<bool> {
        let id_list = self.integer_list_sql("$1");
        let sql = format!("SELECT count(*) AS value FROM catalog_block_uses WHERE block_id IN {id_list}");
        Ok(self.value::<usize>(sql, params![Json(ids)]).await? == ids.len())
    }

    async fn block_column<T>(&mut self, column: &str, ids: &[BlockId]) -> Result<Vec<(BlockId, Packed<T>)>> {
        if ids.is_empty() {
            return Ok(Vec::new());
        }
        let sql = format!("SELECT id, {column} FROM catalog_blocks WHERE id IN {}", self.integer_list_sql("$1"));
        self.all(sql, params![Json(ids)], |row| Ok((BlockId(row.get("id")?), row.get(column)?))).await
    }
}

impl Write {
    /// Stores a block that no catalog uses yet.
    pub(super) async fn block_add(&mut self, block: &NewBlock) -> Result<BlockId> {
        let sql = "INSERT INTO catalog_blocks (summary, bodies) VALUES ($1, $2) RETURNING id AS value";
        let id: i64 = self.value(sql, params![block.summary, block.bodies]).await?;
        self.execute("INSERT INTO catalog_block_uses (block_id, catalogs) VALUES ($1, 0)", params![id]).await?;
        Ok(BlockId(id))
    }

    /// Adds `change` to the number of catalogs that use each block.
    pub(super) async fn block_uses_add(&mut self, ids: &[BlockId], change: i64) -> Result<()> {
        let id_list = self.integer_list_sql("$1");
        let sql = format!("UPDATE catalog_block_uses SET catalogs = catalogs + $2 WHERE block_id IN {id_list}");
        self.execute(sql, params![Json(ids), change]).await?;
        Ok(())
    }

    /// Deletes those of the blocks that no catalog uses.
    pub(super) async fn blocks_forget(&mut self, ids: &[BlockId]) -> Result<()> {
        let id_list = self.integer_list_sql("$1");
        let sql =
            format!("DELETE FROM catalog_block_uses WHERE block_id IN {id_list} AND catalogs = 0 RETURNING block_id");
        let unused: Vec<i64> = self.all(sql, params![Json(ids)], |row| row.get("block_id")).await?;
        self.execute(format!("DELETE FROM catalog_blocks WHERE id IN {id_list}"), params![Json(unused)]).await?;
        Ok(())
    }
}
