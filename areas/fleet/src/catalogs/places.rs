//! Finds, by its hash, where an entry of any present catalog is stored.

use std::sync::{Arc, Weak};

use foldhash::HashMap;
use thenward_store::catalogs::{BlockId, ENTRIES_PER_BLOCK};

use super::Block;

/// The blocks that are in memory, and their entries. A block leaves memory with the last catalog that uses it.
#[derive(Default)]
pub(super) struct Places {
    blocks: HashMap<BlockId, Weak<Block>>,
    by_hash: HashMap<u64, Place>,
}

/// A block's id and a position in it, as one number, since there are millions.
#[derive(Clone, Copy)]
pub(super) struct Place(i64);

impl Places {
    pub fn block(&self, id: BlockId) -> Option<Arc<Block>> {
        self.blocks.get(&id)?.upgrade()
    }

    pub fn find(&self, hash: u64) -> Option<Place> {
        let place = *self.by_hash.get(&hash)?;
        self.blocks.get(&place.block()).is_some_and(|block| block.strong_count() > 0).then_some(place)
    }

    /// Adds a block, given the hashes of its entries.
    ///
    /// Catalogs that arrive together may each store the same entry. Later catalogs all get the copy that came first.
    pub fn add(&mut self, block: &Arc<Block>, hashes: &[u64]) {
        let has_room = self.by_hash.len() + hashes.len() <= self.by_hash.capacity();
        if !has_room || self.blocks.len() == self.blocks.capacity() {
            self.remove_unused();
        }
        self.blocks.insert(block.id, Arc::downgrade(block));
        for (position, hash) in hashes.iter().enumerate() {
            if self.find(*hash).is_none() {
                self.by_hash.insert(*hash, Place(block.id.0 * ENTRIES_PER_BLOCK as i64 + position as i64));
            }
        }
    }

    /// Forgets the blocks that have left memory. That visits every entry, so it leaves room for many more.
    fn remove_unused(&mut self) {
        self.blocks.retain(|_, block| block.strong_count() > 0);
        self.by_hash.retain(|_, place| self.blocks.contains_key(&place.block()));
        self.blocks.reserve(self.blocks.len() / 4);
        self.by_hash.reserve(self.by_hash.len() / 4);
    }
}

impl Place {
    pub fn block(self) -> BlockId {
        BlockId(self.0 / ENTRIES_PER_BLOCK as i64)
    }

    pub fn position(self) -> usize {
        self.0 as usize % ENTRIES_PER_BLOCK
    }
}
