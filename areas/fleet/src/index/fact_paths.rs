//! The paths that the fleet's facts have, learned from one node for each set of fact names.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use thenward_core::{Actor, Core, Result};
use thenward_model::JsonObject;
use thenward_model::fleet::facts::for_each_leaf;
use thenward_model::fleet::node::NodeId;
use thenward_store::Db;
use tokio::sync::{Mutex, MutexGuard};

use super::NodeIndex;

const MAX_PATHS: usize = 20_000;
/// A fact can be a map with a key for each user or package, so only this many paths are taken from one fact.
const MAX_PATHS_PER_FACT: usize = 300;
const MAX_PATH_BYTES: usize = 200;
/// The most nodes whose facts one call reads.
const MAX_SAMPLED_NODES: usize = 40;

/// Lists the paths of facts, for searching and for completing selectors.
pub(crate) struct FactPaths {
    core: Arc<Core>,
    index: Arc<NodeIndex>,
    known: Mutex<KnownPaths>,
}

#[derive(Default)]
struct KnownPaths {
    /// The hashes of the sets of fact names for which a node has been read.
    shapes: HashSet<[i64; 2]>,
    paths: BTreeSet<String>,
}

impl FactPaths {
    pub fn new(core: Arc<Core>, index: Arc<NodeIndex>) -> Arc<Self> {
        Arc::new(Self { core, index, known: Mutex::default() })
    }

    /// The paths that contain `search`, in order.
    ///
    /// A path may name a user or a package, so a limited user's paths come from a few of that user's own nodes.
    pub async fn containing(&self, actor: &Actor, search: &str) -> Result<Vec<String>> {
        let Some(visibility) = self.index.visibility(actor).await? else {
            return Ok(self.current().await?.containing(search));
        };
        let stride = visibility.nodes.len().div_ceil(MAX_SAMPLED_NODES).max(1);
        let sample: Vec<_> = visibility.nodes.into_iter().step_by(stride).collect();
        let mut own = KnownPaths::default();
        own.learn(&mut self.core.read(), &sample).await?;
        Ok(own.containing(search))
    }

    /// Learns the paths of some nodes whose set of fact names is new.
    pub(super) async fn refresh(&self) -> Result<()> {
        let _known = self.current().await?;
        Ok(())
    }

    async fn current(&self) -> Result<MutexGuard<'_, KnownPaths>> {
        let mut known = self.known.lock().await;
        let mut db = self.core.read();
        let unseen = db.fact_shapes().await?.into_iter().filter(|(shape, _)| !known.shapes.contains(shape));
        let (shapes, nodes): (Vec<_>, Vec<_>) = unseen.take(MAX_SAMPLED_NODES).unzip();
        if !nodes.is_empty() && known.paths.len() < MAX_PATHS {
            known.learn(&mut db, &nodes).await?;
            known.shapes.extend(shapes);
        }
        Ok(known)
    }
}

impl KnownPaths {
    fn containing(&self, search: &str) -> Vec<String> {
        let search = search.to_lowercase();
        self.paths.iter().filter(|path| path.to_lowercase().contains(&search)).cloned().collect()
    }

    async fn learn(&mut self, db: &mut Db, nodes: &[NodeId]) -> Result<()> {
        for (_, documents) in db.facts_of_each(nodes).await? {
            for fact in documents.read(|facts| facts.to_object())? {
                let mut room = MAX_PATHS_PER_FACT;
                for_each_leaf(&JsonObject::from_iter([fact]), &mut |path, _| {
                    if room > 0 && path.len() <= MAX_PATH_BYTES && self.paths.len() < MAX_PATHS {
                        room -= 1;
                        self.paths.insert(path.to_owned());
                    }
                });
            }
        }
        Ok(())
    }
}
