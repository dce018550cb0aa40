//! The paths that the fleet's facts have, learned from one node for each set of fact names.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use thenward_core::{Actor, Core, Result};
use thenward_model::JsonObject;
use thenward_model::fleet::fact_blocklist::FactBlocklist;
use thenward_model::fleet::facts::for_each_leaf;
use thenward_model::fleet::node::NodeId;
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
    /// A blocked fact is still stored until the scrub reaches it, and must not be learned meanwhile.
    blocklist: Arc<FactBlocklist>,
    known: Mutex<KnownPaths>,
}

#[derive(Default)]
struct KnownPaths {
    /// The hashes of the sets of fact names for which a node has been read.
    shapes: HashSet<[i64; 2]>,
    paths: BTreeSet<String>,
    /// The paths for someone who may not read secrets, which have no keys from inside a secret.
    paths_without_secrets: BTreeSet<String>,
}

impl FactPaths {
    pub fn new(core: Arc<Core>, index: Arc<NodeIndex>, blocklist: Arc<FactBlocklist>) -> Arc<Self> {
        Arc::new(Self { core, index, blocklist, known: Mutex::default() })
    }

    /// The paths that contain `search`, in order.
    ///
    /// A path may name a user or a package, so a limited user's paths come from a few of that user's own nodes.
    pub async fn containing(&self, actor: &Actor, search: &str) -> Result<Vec<String>> {
        let hides_secrets = self.core.hidden_from(actor).is_some();
        let Some(visibility) = self.index.visibility(actor).await? else {
            return Ok(self.current().await?.containing(search, hides_secrets));
        };
        let stride = visibility.nodes.len().div_ceil(MAX_SAMPLED_NODES).max(1);
        let sample: Vec<_> = visibility.nodes.into_iter().step_by(stride).collect();
        let mut own = KnownPaths::default();
        own.learn(&self.core, &self.blocklist, &sample).await?;
        Ok(own.containing(search, hides_secrets))
    }

    /// Learns the paths of some nodes whose set of fact names is new.
    pub(super) async fn refresh(&self) -> Result<()> {
        let _known = self.current().await?;
        Ok(())
    }

    async fn current(&self) -> Result<MutexGuard<'_, KnownPaths>> {
        let mut known = self.known.lock().await;
        let all_shapes = self.core.read().fact_shapes().await?;
        let unseen = all_shapes.into_iter().filter(|(shape, _)| !known.shapes.contains(shape));
        let (shapes, nodes): (Vec<_>, Vec<_>) = unseen.take(MAX_SAMPLED_NODES).unzip();
        if !nodes.is_empty() && known.paths.len() < MAX_PATHS {
            known.learn(&self.core, &self.blocklist, &nodes).await?;
            known.shapes.extend(shapes);
        }
        Ok(known)
    }
}

impl KnownPaths {
    fn containing(&self, search: &str, hides_secrets: bool) -> Vec<String> {
        let search = search.to_lowercase();
        let paths = if hides_secrets { &self.paths_without_secrets } else { &self.paths };
        paths.iter().filter(|path| path.to_lowercase().contains(&search)).cloned().collect()
    }

    async fn learn(&mut self, core: &Core, blocklist: &FactBlocklist, nodes: &[NodeId]) -> Result<()> {
        for (_, documents) in core.read().facts_of_each(nodes).await? {
            for fact in documents.read(|facts| facts.to_object())? {
                let mut fact = JsonObject::from_iter([fact]);
                add_paths(&mut self.paths, &fact, blocklist);
                core.secret_names().hide_in(&mut fact);
                add_paths(&mut self.paths_without_secrets, &fact, blocklist);
            }
        }
        Ok(())
    }
}

/// Adds the first paths of one fact.
fn add_paths(paths: &mut BTreeSet<String>, fact: &JsonObject, blocklist: &FactBlocklist) {
    let mut room = MAX_PATHS_PER_FACT;
    for_each_leaf(fact, &mut |path, _| {
        if room > 0 && path.len() <= MAX_PATH_BYTES && paths.len() < MAX_PATHS && !blocklist.blocks(path) {
            room -= 1;
            paths.insert(path.to_owned());
        }
    });
}
