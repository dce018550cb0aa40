//! The paths that facts have, learned from one node for each set of fact names, and completions from them.

use std::collections::{BTreeSet, HashSet};

use strum::VariantArray;
use thenward_model::core::list::{List, Paging};
use thenward_model::core::rights::Permission;
use thenward_model::fleet::facts::each_leaf;
use thenward_model::fleet::node::NodeId;
use thenward_model::fleet::selector::{self, Attribute, Property, Wanted};
use tokio::sync::MutexGuard;

use thenward_store::Db;

use crate::{Actor, Result, Services, sliced_page};

const MAX_PATHS: usize = 20_000;
/// A map with a key for each user or package is listed only so far.
const MAX_PATHS_OF_A_FACT: usize = 300;
const MAX_PATH_BYTES: usize = 200;
const NODES_AT_ONCE: usize = 40;
const COMPLETIONS: usize = 20;

#[derive(Default)]
pub struct Catalogue {
    shapes: HashSet<[i64; 2]>,
    paths: BTreeSet<String>,
}

impl Services {
    /// Those that contain `search`, in order.
    pub async fn fact_paths(&self, actor: &Actor, search: &str, paging: &Paging) -> Result<List<String>> {
        let found = self.paths_with(actor, search.trim()).await?;
        let (start, size) = sliced_page(paging)?;
        Ok(List::slice(found, start, size))
    }

    /// Ways to go on from `typed`, each as a whole selector.
    pub async fn complete_selector(&self, actor: &Actor, typed: &str) -> Result<Vec<String>> {
        actor.require(Permission::ReadOwn)?;
        let (start, candidates) = match selector::wanted(typed).filter(|_| typed.len() <= selector::MAX_BYTES) {
            None => return Ok(Vec::new()),
            Some(Wanted::Field { start }) => {
                let own = Property::VARIANTS.iter().map(|property| format!("{} = ", <&str>::from(property)));
                (
                    start,
                    own.chain(self.paths_with(actor, "").await?.iter().map(|path| format!("facts.{path} = ")))
                        .collect(),
                )
            }
            Some(Wanted::Value { start, of }) => (start, self.literals(actor, &of).await?),
        };
        let (before, begun) = typed.split_at(start);
        let begun = begun.trim_start_matches(['"', '\'']).to_lowercase();
        let place = |candidate: &str| candidate.to_lowercase().find(&begun);
        let mut found: Vec<_> =
            candidates.iter().filter_map(|candidate| Some((place(candidate)?, candidate))).collect();
        found.sort_by_key(|(place, _)| *place);
        let space = if before.ends_with('=') { " " } else { "" };
        Ok(found.into_iter().take(COMPLETIONS).map(|(_, candidate)| format!("{before}{space}{candidate}")).collect())
    }

    /// A path may name a user or a package, so a limited user's come from a few of their own nodes.
    async fn paths_with(&self, actor: &Actor, search: &str) -> Result<Vec<String>> {
        let search = search.to_lowercase();
        let found = |catalogue: &Catalogue| {
            catalogue.paths.iter().filter(|path| path.to_lowercase().contains(&search)).cloned().collect()
        };
        let Some(visibility) = self.visibility(actor).await? else {
            return Ok(found(&*self.learn_fact_paths().await?));
        };
        let mut own = Catalogue::default();
        let stride = visibility.nodes.len().div_ceil(NODES_AT_ONCE).max(1);
        own.learn(&mut self.store.read(), &visibility.nodes.into_iter().step_by(stride).collect::<Vec<_>>()).await?;
        Ok(found(&own))
    }

    async fn literals(&self, actor: &Actor, attribute: &Attribute) -> Result<Vec<String>> {
        if let Attribute::Own(property) = attribute
            && let Some(words) = property.words()
        {
            return Ok(words.into_iter().map(thenward_model::core::text::quoted).collect());
        }
        let (counts, _) = self.count_values(actor, attribute, &selector::Selector::everything()).await?;
        Ok(counts
            .iter()
            .filter(|(value, _)| !value.is_array() && !value.is_object())
            .map(|(value, _)| selector::literal(value))
            .collect())
    }

    pub(super) async fn learn_fact_paths(&self) -> Result<MutexGuard<'_, Catalogue>> {
        let mut catalogue = self.index.catalogue.lock().await;
        let mut db = self.store.read();
        let unseen = db.fact_shapes().await?.into_iter().filter(|(shape, _)| !catalogue.shapes.contains(shape));
        let (shapes, nodes): (Vec<_>, Vec<_>) = unseen.take(NODES_AT_ONCE).unzip();
        if nodes.is_empty() || catalogue.paths.len() >= MAX_PATHS {
            return Ok(catalogue);
        }
        catalogue.learn(&mut db, &nodes).await?;
        catalogue.shapes.extend(shapes);
        Ok(catalogue)
    }
}

impl Catalogue {
    async fn learn(&mut self, db: &mut Db, nodes: &[NodeId]) -> Result<()> {
        for (_, documents) in db.facts_of_each(nodes).await? {
            for fact in documents.read(|facts| facts.to_object())? {
                let mut room = MAX_PATHS_OF_A_FACT;
                each_leaf(&[fact].into_iter().collect(), &mut |path, _| {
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
