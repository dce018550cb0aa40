//! Finds the nodes that have a class or a resource, and the classes and resources that nodes have.

use std::collections::{BTreeSet, VecDeque};
use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, LazyLock, Mutex};

use foldhash::HashMap;
use regex::RegexBuilder;
use thenward_core::{Error, Result, lock, pool};
use thenward_model::fleet::catalog::MAX_TITLE_CHARS;
use thenward_model::fleet::node::NodeId;
use thenward_model::fleet::selector::{ContentTest, class_name, is_class_type};
use thenward_store::catalogs::{BlockId, Entries, Part, Section};
use thenward_store::{Db, NodeRow};

use super::{Block, CatalogIndex, IndexedCatalog};
use crate::packages::NodeIds;

/// The number of answers that each catalog remembers.
const MAX_ANSWERS: usize = 64;
/// Other tasks get the thread after this many catalogs have been searched.
const CATALOGS_PER_TURN: usize = 200;

/// The keys are random, so nobody can write two tests that share their answers.
static TEST_HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);

/// Whether each of the latest tests held for one catalog, by the test's hash. A catalog never changes.
#[derive(Default)]
pub(super) struct Answers(Mutex<VecDeque<(u64, bool)>>);

impl CatalogIndex {
    /// Those of the nodes for which a test of classes or resources holds. What a node exports does not count.
    pub async fn nodes_passing(self: &Arc<Self>, nodes: &[Arc<NodeRow>], test: &ContentTest) -> Result<NodeIds> {
        let catalogs = self.catalogs_of(nodes, &[Section::Resources]).await?;
        let hash = TEST_HASHER.hash_one(test.identity());
        let mut by_block = HashMap::default();
        let mut passing = NodeIds::default();
        let mut searched = 0;
        for (row, catalog) in nodes.iter().zip(&catalogs) {
            let known = catalog.answers.get(hash);
            let holds = known.unwrap_or_else(|| catalog.has_passing_entry(test, &mut by_block));
            if holds {
                passing.insert(row.node.id);
            }
            if known.is_none() {
                catalog.answers.add(hash, holds);
                searched += 1;
                if searched % CATALOGS_PER_TURN == 0 {
                    pool::checkpoint()?;
                    tokio::task::yield_now().await;
                }
            }
        }
        Ok(passing)
    }

    /// The names of the classes that any of the nodes has.
    pub async fn class_names(self: &Arc<Self>, nodes: &[Arc<NodeRow>]) -> Result<BTreeSet<String>> {
        let catalogs = self.catalogs_of(nodes, &[]).await?;
        let mut titles = BTreeSet::new();
        for (block, entries) in entries_by_block(&catalogs) {
            for (_, of_type) in block.kinds().filter(|(kind, _)| is_class_type(kind)) {
                titles.extend((of_type & entries).positions().map(|position| block.title(position)));
            }
        }
        Ok(titles.into_iter().map(class_name).collect())
    }

    /// Finds up to `limit` resources of the nodes, as `Type[title]`, whose title contains `text` in any case.
    ///
    /// A text that starts with `Type[` finds only that type.
    pub async fn find_resources(
        self: &Arc<Self>,
        nodes: &[Arc<NodeRow>],
        text: &str,
        limit: usize,
    ) -> Result<BTreeSet<String>> {
        let typed = text.split_once('[').map(|(kind, title)| (kind, title.strip_suffix(']').unwrap_or(title)));
        let title = typed.map_or(text, |(_, title)| title);
        let pattern = RegexBuilder::new(&regex::escape(title)).case_insensitive(true).build();
        let pattern = pattern.map_err(|_| Error::Invalid("That text is too long to search for".into()))?;
        let is_wanted_type = |kind: &str| typed.map_or(!is_class_type(kind), |it| it.0.eq_ignore_ascii_case(kind));

        let catalogs = self.catalogs_of(nodes, &[]).await?;
        let mut found = BTreeSet::new();
        for (block, entries) in entries_by_block(&catalogs).filter(|(block, _)| pattern.is_match(block.all_titles())) {
            pool::checkpoint()?;
            for (kind, of_type) in block.kinds().filter(|(kind, _)| is_wanted_type(kind)) {
                let titles = (of_type & entries).positions().map(|position| block.title(position));
                for title in titles.filter(|title| title.len() <= MAX_TITLE_CHARS && pattern.is_match(title)) {
                    found.insert((title.len(), kind, title));
                }
            }
            // The shortest titles are the nearest to what was typed.
            while found.len() > limit {
                found.pop_last();
            }
        }
        Ok(found.into_iter().map(|(_, kind, title)| format!("{kind}[{title}]")).collect())
    }
}

impl IndexedCatalog {
    /// `by_block` remembers which entries of each block pass the test.
    fn has_passing_entry(&self, test: &ContentTest, by_block: &mut HashMap<BlockId, Entries>) -> bool {
        self.resources.iter().any(|part| {
            let passing = by_block.entry(part.block.id).or_insert_with(|| passing_entries(&part.block, test));
            !(*passing & part.entries).is_empty()
        })
    }
}

impl Answers {
    fn get(&self, hash: u64) -> Option<bool> {
        lock(&self.0).iter().find(|(known, _)| *known == hash).map(|(_, holds)| *holds)
    }

    fn add(&self, hash: u64, holds: bool) {
        let mut answers = lock(&self.0);
        answers.truncate(MAX_ANSWERS - 1);
        answers.push_front((hash, holds));
    }
}

/// Reads the types and titles of one node's resources from the database alone, so a transaction can call this.
pub(crate) async fn read_blocks(db: &mut Db, node: NodeId) -> Result<Vec<(Block, Entries)>> {
    let parts = db.catalog_contents(node).await?.unwrap_or_default().resources;
    let ids: Vec<_> = parts.iter().map(|part| part.0).collect();
    let summaries: HashMap<_, _> = db.block_summaries(&ids).await?.into_iter().collect();
    let unpack = |Part(id, entries)| Some((Block::new(id, &summaries.get(&id)?.unpack().ok()?), entries));
    Ok(parts.into_iter().filter_map(unpack).collect())
}

pub(crate) fn passing_entries(block: &Block, test: &ContentTest) -> Entries {
    let of_types = block.kinds().filter(|(kind, _)| test.may_accept_type(kind));
    let passing = of_types.map(|(kind, entries)| entries.filter(|at| test.accepts_resource(kind, block.title(at))));
    passing.fold(Entries::NONE, |all, entries| all | entries)
}

/// Each block of resources that the catalogs use, once, with the entries that any of them has.
fn entries_by_block(catalogs: &[Arc<IndexedCatalog>]) -> impl Iterator<Item = (&Block, Entries)> {
    let mut blocks = HashMap::default();
    for part in catalogs.iter().flat_map(|catalog| &catalog.resources) {
        let (_, entries) = blocks.entry(part.block.id).or_insert((&*part.block, Entries::NONE));
        *entries = *entries | part.entries;
    }
    blocks.into_values()
}
