//! The bodies that one search has read.

use std::sync::Arc;

use foldhash::HashMap;
use thenward_core::Result;
use thenward_core::pool::Held;
use thenward_store::catalogs::BlockId;

use super::search::Search;
use crate::catalogs::{Block, Bodies};

/// Most blocks are shared between nodes, so a search keeps those that it has read, up to about this size.
const MAX_KEPT_BYTES: usize = 8 << 20;
/// One statement reads this many blocks at most.
const BLOCKS_PER_READ: usize = 64;

pub(super) struct ReadBodies {
    by_block: HashMap<BlockId, Arc<Bodies>>,
    held: Held,
}

impl ReadBodies {
    pub fn new(search: &Search<'_>) -> Result<Self> {
        Ok(Self { by_block: HashMap::default(), held: search.hold(0)? })
    }

    /// Makes sure that [`Self::of`] has the bodies of these blocks. It may lose those of any others.
    pub async fn read(&mut self, search: &mut Search<'_>, mut blocks: Vec<&Block>) -> Result<()> {
        blocks.retain(|block| block.kept_bodies().is_none());
        blocks.sort_unstable_by_key(|block| block.id);
        blocks.dedup_by_key(|block| block.id);
        if self.held.bytes() > MAX_KEPT_BYTES {
            self.by_block.retain(|id, _| blocks.binary_search_by_key(id, |block| block.id).is_ok());
            let kept = blocks.iter().filter(|block| self.by_block.contains_key(&block.id));
            self.held.resize(kept.map(|block| block.body_bytes).sum())?;
        }
        blocks.retain(|block| !self.by_block.contains_key(&block.id));
        for blocks in blocks.chunks(BLOCKS_PER_READ) {
            search.checkpoint()?;
            self.held.grow(blocks.iter().map(|block| block.body_bytes).sum())?;
            self.by_block.extend(search.catalogs.bodies_of(&mut search.db, blocks).await?);
        }
        Ok(())
    }

    pub fn of<'a>(&'a self, block: &'a Block) -> Option<&'a Arc<Bodies>> {
        block.kept_bodies().or_else(|| self.by_block.get(&block.id))
    }
}
