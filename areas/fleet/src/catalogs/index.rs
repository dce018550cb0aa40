//! The nodes' present catalogs in memory, without the bodies of their entries.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use foldhash::HashMap;
use thenward_core::{Core, Error, Result, lock, pool};
use thenward_model::fleet::catalog::Resource;
use thenward_model::fleet::node::NodeId;
use thenward_store::catalogs::{BlockId, CatalogChange, Contents, Entries, Part, Section};
use thenward_store::{Cursor, Db, NodeRow};
use tokio::sync::{OnceCell, Semaphore};

use super::block::read_bodies;
use super::places::Places;
use super::selecting::Answers;
use super::{Block, Bodies, OwnNames, Splitter};

/// Every compile collects much the same exports, so their bodies are kept in memory, up to this size in all.
const MAX_KEPT_EXPORT_BYTES: usize = 64 << 20;

/// Follows what has been committed. Code that holds the writer lock must not call it.
pub(crate) struct CatalogIndex {
    core: Arc<Core>,
    /// The last change that `catalogs` includes. Its lock is held while the index catches up.
    cursor: tokio::sync::Mutex<Cursor>,
    catalogs: Mutex<HashMap<NodeId, Arc<IndexedCatalog>>>,
    places: Arc<Mutex<Places>>,
    free_export_bytes: Arc<Semaphore>,
    splitter: OnceCell<Splitter>,
}

#[derive(Default)]
pub(crate) struct IndexedCatalog {
    /// The resources that are not exported.
    pub resources: Box<[IndexedPart]>,
    pub exports: Box<[IndexedPart]>,
    pub edges: Box<[IndexedPart]>,
    /// The sections that lack something, because it cannot be read.
    damaged: Vec<Section>,
    pub(super) answers: Answers,
}

/// The entries of one block that a catalog has.
pub(crate) struct IndexedPart {
    pub block: Arc<Block>,
    pub entries: Entries,
}

impl CatalogIndex {
    pub fn new(core: Arc<Core>) -> Arc<Self> {
        Arc::new(Self {
            core,
            cursor: Default::default(),
            catalogs: Mutex::default(),
            places: Arc::default(),
            free_export_bytes: Arc::new(Semaphore::new(MAX_KEPT_EXPORT_BYTES)),
            splitter: OnceCell::new(),
        })
    }

    /// The present catalog of each node in turn. That of a node which has none is empty.
    ///
    /// This fails if one of `sections` is damaged in any of them, since an answer must not lack anything silently.
    pub async fn catalogs_of(
        self: &Arc<Self>,
        nodes: &[Arc<NodeRow>],
        sections: &[Section],
    ) -> Result<Vec<Arc<IndexedCatalog>>> {
        let index = self.clone();
        let ids: Vec<_> = nodes.iter().map(|row| row.node.id).collect();
        let look_up = async move {
            index.refresh().await?;
            let catalogs = lock(&index.catalogs);
            Ok(Vec::from_iter(ids.iter().map(|id| catalogs.get(id).cloned().unwrap_or_default())))
        };
        // Ingest waits for the same locks, so a thread of low priority must not hold them.
        let catalogs = pool::at_normal_priority(look_up).await?;
        let is_damaged = |catalog: &Arc<IndexedCatalog>| catalog.damaged.iter().any(|it| sections.contains(it));
        if let Some(position) = catalogs.iter().position(is_damaged) {
            let node = &nodes[position].node.name;
            return Err(Error::internal(format!("The stored catalog of {node} is damaged. Its next run replaces it")));
        }
        Ok(catalogs)
    }

    /// Whether the node's catalog was damaged when the index last caught up.
    pub fn is_damaged(&self, node: NodeId) -> bool {
        lock(&self.catalogs).get(&node).is_some_and(|catalog| !catalog.damaged.is_empty())
    }

    /// The types of which any node exports a resource.
    pub async fn export_types(&self) -> Result<BTreeSet<String>> {
        self.refresh().await?;
        let catalogs: Vec<_> = lock(&self.catalogs).values().cloned().collect();
        let mut kinds = BTreeSet::new();
        for part in catalogs.iter().flat_map(|catalog| &catalog.exports) {
            let is_in_part = |(_, entries): &(&str, Entries)| !(*entries & part.entries).is_empty();
            kinds.extend(part.block.kinds().filter(is_in_part).map(|(kind, _)| kind));
        }
        Ok(kinds.into_iter().map(str::to_owned).collect())
    }

    /// Reads the bodies of blocks, in one statement. A block may be named several times.
    pub async fn bodies_of(&self, db: &mut Db, blocks: &[&Block]) -> Result<HashMap<BlockId, Arc<Bodies>>> {
        let unread: HashMap<_, _> =
            blocks.iter().filter(|block| block.kept_bodies().is_none()).map(|block| (block.id, block)).collect();
        let mut found = read_bodies(db, &Vec::from_iter(unread.keys().copied())).await?;
        for block in unread.values().filter(|block| block.section == Section::Exports) {
            block.keep_bodies(&found[&block.id], &self.free_export_bytes);
        }
        found.extend(blocks.iter().filter_map(|block| Some((block.id, block.kept_bodies()?.clone()))));
        Ok(found)
    }

    /// Reads some resources of one node, each given by its block and its position in that.
    pub async fn resources(&self, node: &str, entries: &[(&Block, usize)]) -> Result<Vec<Resource>> {
        let blocks: Vec<_> = entries.iter().map(|(block, _)| *block).collect();
        let bodies = self.bodies_of(&mut self.core.read(), &blocks).await?;
        let names = OwnNames::of(node);
        entries.iter().map(|(block, position)| block.resource(*position, &bodies[&block.id], &names)).collect()
    }

    /// Gives a splitter that knows the entries of every present catalog.
    pub async fn splitter(&self) -> Result<Splitter> {
        let splitter = self.splitter.get_or_try_init(|| Splitter::open(&self.core, self.places.clone())).await?;
        self.refresh().await?;
        Ok(splitter.clone())
    }

    /// Catches up with what has been committed.
    pub async fn refresh(&self) -> Result<()> {
        let mut cursor = self.cursor.lock().await;
        let mut db = self.core.store().read_promptly();
        loop {
            let changes = db.catalog_changes_after(*cursor).await?;
            let Some(last) = changes.last().map(|change| change.cursor) else { return Ok(()) };
            for change in changes {
                self.apply(&mut db, change).await?;
            }
            *cursor = last;
            // The first round reads the whole fleet, and SQLite answers without ever making it wait.
            tokio::task::yield_now().await;
        }
    }

    async fn apply(&self, db: &mut Db, CatalogChange { node, contents, .. }: CatalogChange) -> Result<()> {
        let Some(packed) = contents else {
            lock(&self.catalogs).remove(&node);
            return Ok(());
        };
        let catalog = match packed.unpack() {
            Ok(contents) => self.load(db, &contents).await?,
            Err(_) => IndexedCatalog::unreadable(),
        };
        lock(&self.catalogs).insert(node, Arc::new(catalog));
        Ok(())
    }

    /// Reads the summaries of a catalog's blocks, unless they are in memory.
    async fn load(&self, db: &mut Db, contents: &Contents) -> Result<IndexedCatalog> {
        let mut ids = contents.blocks();
        let mut blocks: HashMap<_, _> = {
            let places = lock(&self.places);
            ids.iter().filter_map(|id| Some((*id, places.block(*id)?))).collect()
        };
        ids.retain(|id| !blocks.contains_key(id));
        for (id, packed) in db.block_summaries(&ids).await? {
            let Ok(summary) = packed.unpack() else { continue };
            let block = Arc::new(Block::new(id, &summary));
            lock(&self.places).add(&block, &summary.hashes);
            blocks.insert(id, block);
        }
        Ok(IndexedCatalog::new(contents, &blocks))
    }
}

impl IndexedCatalog {
    fn new(contents: &Contents, blocks: &HashMap<BlockId, Arc<Block>>) -> Self {
        let part = |&Part(id, entries): &Part| Some(IndexedPart { block: blocks.get(&id)?.clone(), entries });
        let mut damaged = Vec::new();
        let mut parts = |section, stored: &[Part]| {
            let found: Box<_> = stored.iter().filter_map(part).collect();
            damaged.extend((found.len() < stored.len()).then_some(section));
            found
        };
        Self {
            resources: parts(Section::Resources, &contents.resources),
            exports: parts(Section::Exports, &contents.exports),
            edges: parts(Section::Edges, &contents.edges),
            damaged,
            answers: Answers::default(),
        }
    }

    fn unreadable() -> Self {
        Self { damaged: vec![Section::Resources, Section::Exports, Section::Edges], ..Self::default() }
    }

    pub fn parts(&self, section: Section) -> &[IndexedPart] {
        match section {
            Section::Resources => &self.resources,
            Section::Exports => &self.exports,
            Section::Edges => &self.edges,
        }
    }

    /// Every resource, exported or not, as its block and its position in that.
    pub fn all_resources(&self) -> impl Iterator<Item = (&Block, usize)> {
        self.resources.iter().chain(&self.exports).flat_map(IndexedPart::each)
    }
}

impl IndexedPart {
    /// Every entry, as its block and its position in that.
    pub fn each(&self) -> impl Iterator<Item = (&Block, usize)> {
        self.entries.positions().map(|position| (&*self.block, position))
    }
}
