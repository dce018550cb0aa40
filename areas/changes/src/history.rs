//! A node's catalogs over time, and what each code version changed in the fleet's.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use chrono::TimeDelta;
use thenward_core::paging::{numbered_page, sliced_page};
use thenward_core::{Actor, Core, Error, Result, pool};
use thenward_fleet::{NodeIndex, ResourceHashes, read_resources};
use thenward_model::changes::history::{CatalogDiff, CatalogVersion, VersionChange, VersionChanges};
use thenward_model::core::list::{List, Paging};
use thenward_model::core::rights::Permission;
use thenward_model::fleet::node::NodeId;
use thenward_model::fleet::timeline::CodeVersion;
use thenward_store::Db;
use thenward_store::catalogs::{Contents, Part};

use crate::catalog::by_name;
use crate::difference;

const MAX_FACT_CHANGE_SETS: u32 = 20;
/// A compiler's clock and a node's may be this far apart.
const MAX_CLOCK_SKEW: TimeDelta = TimeDelta::hours(1);

/// The use cases for earlier catalogs.
pub struct History {
    core: Arc<Core>,
    index: Arc<NodeIndex>,
}

impl History {
    pub(crate) fn new(core: Arc<Core>, index: Arc<NodeIndex>) -> Arc<Self> {
        Arc::new(Self { core, index })
    }

    /// Lists a node's catalogs, the newest first.
    pub async fn catalogs(&self, actor: &Actor, name: &str, paging: &Paging) -> Result<List<CatalogVersion>> {
        let node = self.index.find_node(actor, name).await?.node;
        Ok(self.core.read().catalog_versions(node.id, numbered_page(paging)?).await?)
    }

    /// Gives the catalog that the node had when a run ended, and whether that run was the first with it.
    pub async fn catalog_of_run(&self, actor: &Actor, name: &str, run: i64) -> Result<Option<(CatalogVersion, bool)>> {
        let node = self.index.find_node(actor, name).await?.node;
        let mut db = self.core.read();
        let run = db.run(run).await?.filter(|it| it.node == node.id).ok_or_else(|| Error::no_such("run", run))?;
        let began_at = run.produced_at - (run.report.finished_at - run.report.started_at) - TimeDelta::seconds(30);
        let catalog = db.catalog_at(node.id, run.produced_at).await?;
        // A trial's catalog is not stored, and the node's own would be no account of its run.
        let is_of_run = |catalog: &CatalogVersion| catalog.environment == run.report.environment;
        let is_new =
            |catalog: &CatalogVersion| catalog.produced_at >= began_at && catalog.version == run.report.code_version;
        Ok(catalog.filter(is_of_run).map(|catalog| (catalog.clone(), is_new(&catalog))))
    }

    /// Compares one of a node's catalogs with another, which by default is the one before it.
    pub async fn catalog_diff(&self, actor: &Actor, name: &str, id: i64, from: Option<i64>) -> Result<CatalogDiff> {
        actor.require(Permission::ReadOutput)?;
        let node = self.index.find_node(actor, name).await?.node;
        let mut db = self.core.read();
        let (to, after) = exact_catalog(&mut db, node.id, id).await?;
        let earlier = match from {
            Some(from) => Some(exact_catalog(&mut db, node.id, from).await?),
            None => db.catalog_up_to(node.id, id - 1).await?,
        };
        let Some((from, before)) = earlier else {
            return Ok(CatalogDiff { from: None, to, changes: Vec::new(), omitted_changes: 0, facts: Vec::new() });
        };
        let gone = read_resources(&mut db, &node.name, &only_in(&before, &after)).await?;
        let new = read_resources(&mut db, &node.name, &only_in(&after, &before)).await?;
        let mut changes = difference::changes(&by_name(gone), &by_name(new));
        let omitted_changes = difference::cut(&mut changes);
        let span = (from.produced_at.min(to.produced_at), from.produced_at.max(to.produced_at));
        let facts = db.fact_changes_between(node.id, span, MAX_FACT_CHANGE_SETS).await?;
        Ok(CatalogDiff { from: Some(from), to, changes, omitted_changes, facts })
    }

    /// Sums up by resource what the first compile of a code version changed in each node's catalog.
    pub async fn version_changes(
        &self,
        actor: &Actor,
        (environment, version): (&str, &str),
        arrival: Option<u32>,
        paging: &Paging,
    ) -> Result<VersionChanges> {
        actor.require(Permission::ReadWithinLimit)?;
        let (start, size) = sliced_page(paging)?;
        let mut db = self.core.read();
        let mut arrivals = db.code_arrivals(environment, version).await?.into_iter();
        let code = arrivals.find(|code| arrival.is_none_or(|wanted| wanted == code.arrival));
        let catalogs = self.first_catalogs(&code.ok_or_else(|| Error::no_such("code version", version))?).await?;
        let snapshot = self.index.snapshot_for(actor).await?;
        let visible =
            snapshot.all().filter_map(|row| Some((row.node.name.clone(), row.node.id, *catalogs.get(&row.node.id)?)));
        let visible: Vec<_> = visible.collect();
        drop(snapshot);

        let mut hashes = ResourceHashes::default();
        let mut nodes = Vec::new();
        let mut resources = BTreeMap::<String, VersionChange>::new();
        for (name, node, catalog) in visible {
            pool::checkpoint()?;
            let Some((_, before)) = db.catalog_up_to(node, catalog - 1).await? else { continue };
            let (_, after) = exact_catalog(&mut db, node, catalog).await?;
            let gone = hashes.read(&mut db, &only_in(&before, &after)).await?;
            let new = hashes.read(&mut db, &only_in(&after, &before)).await?;
            let differing: BTreeSet<_> =
                gone.keys().chain(new.keys()).filter(|it| gone.get(*it) != new.get(*it)).collect();
            for resource in &differing {
                let first = || VersionChange {
                    resource: (*resource).clone(),
                    node: name.clone(),
                    catalog,
                    ..Default::default()
                };
                let change = resources.entry((*resource).clone()).or_insert_with(first);
                match (gone.contains_key(*resource), new.contains_key(*resource)) {
                    (true, true) => change.changed += 1,
                    (true, false) => change.removed += 1,
                    (false, _) => change.added += 1,
                }
            }
            nodes.extend((!differing.is_empty()).then_some(name));
        }
        let mut resources: Vec<_> = resources.into_values().collect();
        resources.sort_by_key(|change| Reverse(change.added + change.removed + change.changed));
        Ok(VersionChanges { nodes, resources: List::slice(resources, start, size) })
    }

    /// The id of the catalog with which each node first ran a code version, if that was a new catalog.
    async fn first_catalogs(&self, code: &CodeVersion) -> Result<HashMap<NodeId, i64>> {
        let mut db = self.core.read();
        let now = self.core.now();
        let results = db.code_results(code).await?.into_iter();
        let reached_by: HashMap<_, _> =
            results.map(|(node, result)| (node, result.reached_at.unwrap_or(now))).collect();
        let span =
            (code.first_seen_at - MAX_CLOCK_SKEW, reached_by.values().copied().max().unwrap_or(now) + MAX_CLOCK_SKEW);
        let mut first = HashMap::new();
        for (node, catalog) in db.catalogs_compiled_in(&code.environment, span).await? {
            // A catalog that changed only after the node had run the version did so for its facts or its data.
            let is_in_time = reached_by.get(&node).is_some_and(|at| catalog.produced_at <= *at + TimeDelta::minutes(1));
            if is_in_time && catalog.version.as_ref() == Some(&code.version) {
                first.entry(node).or_insert(catalog.id);
            }
        }
        Ok(first)
    }
}

async fn exact_catalog(db: &mut Db, node: NodeId, id: i64) -> Result<(CatalogVersion, Contents)> {
    let found = db.catalog_up_to(node, id).await?.filter(|(catalog, _)| catalog.id == id);
    found.ok_or_else(|| Error::no_such("catalog", id))
}

/// The resources and exports of one catalog that are not the same in another.
fn only_in(one: &Contents, other: &Contents) -> Vec<Part> {
    [Part::difference(&one.resources, &other.resources), Part::difference(&one.exports, &other.exports)].concat()
}
