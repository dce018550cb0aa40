//! What higher areas may read of stored catalogs.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::BuildHasher;
use std::sync::Arc;

use foldhash::HashMap;
use foldhash::quality::FixedState;
use thenward_core::Result;
use thenward_model::fleet::catalog::reference;
use thenward_store::catalogs::{BlockId, Part, Section};
use thenward_store::{Db, NodeRow};

use super::block::read_bodies;
use super::{Block, CatalogIndex};

/// Tells which nodes' present catalogs are alike.
pub struct CatalogClasses(pub(crate) Arc<CatalogIndex>);

/// Reads the names of resources with a hash of their parameters. Each block is read only once.
#[derive(Default)]
pub struct ResourceHashes(HashMap<BlockId, Vec<(String, u64)>>);

impl CatalogClasses {
    /// A hash of the classes in each node's present catalog, or `None` for a node that has no catalog.
    pub async fn hashes(&self, nodes: &[Arc<NodeRow>]) -> Result<Vec<Option<u64>>> {
        let mut hashes = Vec::new();
        for catalog in self.0.catalogs_of(nodes, &[]).await? {
            let mut classes = BTreeSet::new();
            for part in &catalog.resources {
                let of_classes = part.block.kinds().filter(|(kind, _)| *kind == "Class");
                let positions = of_classes.flat_map(|(_, entries)| (entries & part.entries).positions());
                classes.extend(positions.map(|position| part.block.title(position)));
            }
            hashes.push((!catalog.resources.is_empty()).then(|| FixedState::default().hash_one(classes)));
        }
        Ok(hashes)
    }
}

impl ResourceHashes {
    /// Gives the resources in `parts`, as `Type[title]` with `@@` before an exported one.
    pub async fn read(&mut self, db: &mut Db, parts: &[Part]) -> Result<BTreeMap<String, u64>> {
        let unread: Vec<_> = parts.iter().map(|part| part.0).filter(|id| !self.0.contains_key(id)).collect();
        let bodies = read_bodies(db, &unread).await?;
        for (id, summary) in db.block_summaries(&unread).await? {
            let block = Block::new(id, &summary.unpack()?);
            let sign = if block.section == Section::Exports { "@@" } else { "" };
            let describe = |position| {
                let name = format!("{sign}{}", reference(block.kind(position), block.title(position)));
                (name, FixedState::default().hash_one(bodies[&id].resource(position).parameters))
            };
            self.0.insert(id, block.entries.positions().map(describe).collect());
        }
        let entries =
            parts.iter().flat_map(|Part(id, entries)| entries.positions().map(move |position| (id, position)));
        Ok(entries.filter_map(|(id, position)| self.0.get(id)?.get(position).cloned()).collect())
    }
}
