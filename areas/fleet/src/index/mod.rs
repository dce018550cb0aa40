//! The committed nodes in memory, with the facts that have lately been asked for.

mod advice;
mod changes;
mod columns;
mod content_advice;
mod contents;
mod fact_paths;
mod selection;
mod snapshot;
mod task;

use std::collections::BTreeMap;
use std::sync::Arc;

use chrono::{DateTime, TimeDelta, Utc};
use serde_json::Value;
use thenward_core::{Actor, Core, Error, Result};
use thenward_model::core::rights::Permission;
use thenward_model::fleet::node::NodeId;
use thenward_model::fleet::selector::{FactPath, Needs, Selector, advice_on_words, from_filter};
use thenward_model::fleet::silence::SilenceRule;
use thenward_store::{Cursor, Db, NodeRow, Visibility};
use tokio::sync::{Mutex, MutexGuard};

pub use self::advice::SelectorAdvisor;
pub(crate) use self::changes::{ChangedNode, nodes_changed_since};
pub use self::columns::pick;
use self::columns::{Column, Columns, FactSource, FactValues};
pub(crate) use self::columns::{pick_shown, truncate};
pub(crate) use self::fact_paths::FactPaths;
pub use self::selection::{SelectedNode, Selection, matching_among};
pub use self::snapshot::Snapshot;
pub(crate) use self::task::IndexTask;
use crate::catalogs::CatalogIndex;
use crate::following::FollowedPuppetDb;
use crate::packages::PackageIndex;

/// One node's value at each of some paths, in the order of the paths.
pub(crate) type PickedFacts = Vec<Option<Value>>;

/// Answers questions about many nodes from memory. Each call first catches up with what has been committed.
///
/// The index cannot see a transaction's own writes, so code that holds the writer lock must not call it. Such code
/// takes a [`Selection`] beforehand.
pub struct NodeIndex {
    core: Arc<Core>,
    catalogs: Arc<CatalogIndex>,
    pub(crate) packages: Arc<PackageIndex>,
    followed: Arc<FollowedPuppetDb>,
    silent_after: Option<TimeDelta>,
    state: Mutex<State>,
    /// This lock is held while new columns are filled, so that several requests for one fact read the fleet once.
    filling: Mutex<()>,
}

#[derive(Default)]
struct State {
    /// The nodes by name. The map is copied before a change if a snapshot shares it.
    nodes: Arc<BTreeMap<Arc<str>, Arc<NodeRow>>>,
    /// The last change to a node's row that `nodes` includes.
    cursor: Cursor,
    /// The rule by which the states in `nodes` were worked out.
    silence: SilenceRule,
    columns: Columns,
}

impl NodeIndex {
    pub(crate) fn new(
        core: Arc<Core>,
        catalogs: Arc<CatalogIndex>,
        followed: Arc<FollowedPuppetDb>,
        silent_after: Option<TimeDelta>,
    ) -> Arc<Self> {
        let packages = PackageIndex::new(core.clone());
        let (state, filling) = Default::default();
        Arc::new(Self { core, catalogs, packages, followed, silent_after, state, filling })
    }

    /// Every node, with no facts.
    pub async fn snapshot(&self) -> Result<Snapshot<'_>> {
        self.snapshot_with(&Needs::default()).await
    }

    /// Every node, with what some selectors need.
    pub async fn snapshot_with(&self, needs: &Needs) -> Result<Snapshot<'_>> {
        let state = {
            let mut state = self.current_state(&needs.facts, FactSource::Any).await?;
            state.update_silence(self.silence());
            state.share(&needs.facts, FactSource::Any)
        };
        if needs.contents.is_empty() {
            return Ok(Snapshot::new(state, Default::default()));
        }
        // The contents come after the nodes, so that they are no older than the cursor of a `Selection`.
        let nodes: Vec<_> = state.nodes.values().cloned().collect();
        Ok(Snapshot::new(state, self.holders_of(&needs.contents, &nodes).await?))
    }

    /// The nodes that the actor may see, with no facts.
    pub async fn snapshot_for(&self, actor: &Actor) -> Result<Snapshot<'_>> {
        self.snapshot_for_with(actor, Needs::default()).await
    }

    /// The nodes that the actor may see, with what some selectors need, as the actor may read that.
    pub async fn snapshot_for_with(&self, actor: &Actor, needs: Needs) -> Result<Snapshot<'_>> {
        actor.require(Permission::ReadWithinLimit)?;
        let snapshot = match actor.own_nodes() {
            Some(limit) => {
                let limit = parse_selector(Some(limit))?;
                self.snapshot_with(&needs.and(limit.needs())).await?.within(&limit)
            }
            None => self.snapshot_with(&needs).await?,
        };
        // An admin wrote the limit, so it has been tried on the real values.
        Ok(if self.core.hidden_from(actor).is_some() { snapshot.without_secrets() } else { snapshot })
    }

    /// Like [`Self::snapshot_for_with`], for facts that the actor has chosen to select, count or sort by.
    ///
    /// A fact that is hidden from the actor is refused, since an answer about its placeholder would mislead.
    pub(crate) async fn snapshot_asked_by(&self, actor: &Actor, needs: Needs) -> Result<Snapshot<'_>> {
        actor.require(Permission::ReadWithinLimit)?;
        self.core.require_facts(actor, &needs.facts)?;
        self.snapshot_for_with(actor, needs).await
    }

    /// The active nodes that `selector` matches, each with its facts at `extra`.
    pub async fn select(&self, selector: Selector, extra: Vec<FactPath>) -> Result<Selection> {
        let snapshot = self.snapshot_with(&selector.needs().and_facts(&extra)).await?;
        Ok(Selection::new(&snapshot, selector, extra))
    }

    /// The actor's limit, with the nodes that it now covers. The answer is `None` for an actor with no limit.
    pub async fn visibility(&self, actor: &Actor) -> Result<Option<Visibility>> {
        actor.require(Permission::ReadWithinLimit)?;
        let Some(rights) = actor.limit().cloned() else { return Ok(None) };
        let snapshot = self.snapshot_for(actor).await?;
        let nodes = snapshot.all().map(|row| row.node.id).collect();
        Ok(Some(Visibility { rights, nodes }))
    }

    /// Whether the node is inside the actor's limit. An actor with no limit on nodes sees any name.
    pub async fn sees_node(&self, actor: &Actor, name: &str) -> Result<bool> {
        if actor.own_nodes().is_none() {
            return Ok(true);
        }
        Ok(self.snapshot_for(actor).await?.named(name).is_some())
    }

    /// Finds a node by its exact name, or else in lower case. A node outside the actor's limit is not found.
    pub async fn find_node(&self, actor: &Actor, name: &str) -> Result<NodeRow> {
        actor.require(Permission::ReadWithinLimit)?;
        for spelling in [name, &name.to_ascii_lowercase()] {
            if let Some(mut row) = self.core.read().node_named(spelling).await?
                && self.sees_node(actor, spelling).await?
            {
                row.refresh_state(self.silence());
                return Ok(row);
            }
        }
        Err(Error::no_such("node", name))
    }

    /// One fact's value on every node that has it.
    pub async fn fact_of_all(&self, path: &FactPath) -> Result<FactValues> {
        let snapshot = self.snapshot_with(&Needs::of_facts(std::slice::from_ref(path))).await?;
        Ok(snapshot.column(path).clone())
    }

    /// The active nodes on which Puppet is disabled, by name, each with a sentence that says why.
    pub async fn disabled_nodes(&self) -> Result<BTreeMap<String, String>> {
        let snapshot = self.snapshot().await?;
        let disabled = snapshot.active().filter_map(|row| {
            let reason = row.node.disabled.as_ref()?;
            Some((row.node.name.clone(), format!("The node is disabled: {reason}")))
        });
        Ok(disabled.collect())
    }

    /// The time up to which this server would have heard of any run. It lags while a followed PuppetDB is down.
    pub fn informed_until(&self) -> DateTime<Utc> {
        self.followed.informed_until()
    }

    /// The rule by which a node is silent now.
    pub fn silence(&self) -> SilenceRule {
        SilenceRule { informed_until: self.informed_until(), configured: self.silent_after }
    }

    /// What Puppet or Chef reported at `paths`, for each of `nodes` in turn.
    ///
    /// A node's entry is `None` if one of its values is too large for the index to keep whole.
    pub(crate) async fn reported_facts(
        &self,
        paths: &[FactPath],
        nodes: &[NodeId],
    ) -> Result<Vec<Option<PickedFacts>>> {
        let state = self.current_state(paths, FactSource::Reported).await?.share(paths, FactSource::Reported);
        let columns: Vec<_> = paths.iter().map(|path| state.column(path, FactSource::Reported)).collect();
        let whole_values = |node: &NodeId| {
            if columns.iter().any(|column| column.truncated.contains(node)) {
                return None;
            }
            Some(columns.iter().map(|column| column.values.get(node).cloned()).collect())
        };
        Ok(nodes.iter().map(whole_values).collect())
    }

    /// Brings the nodes and every column up to date.
    async fn refresh(&self) -> Result<()> {
        let mut state = self.state.lock().await;
        state.catch_up_nodes(&mut self.core.store().read_promptly()).await?;
        state.columns.catch_up_all(&self.core).await
    }

    /// Locks the state, with the nodes and the columns for `paths` up to date.
    async fn current_state(&self, paths: &[FactPath], source: FactSource) -> Result<MutexGuard<'_, State>> {
        let mut state = self.state.lock().await;
        if !state.columns.missing(paths, source).is_empty() {
            // Filling a new column takes seconds in a large fleet, and no other request should wait for that.
            drop(state);
            let _filling = self.filling.lock().await;
            let mut new_columns = self.state.lock().await.columns.missing(paths, source);
            new_columns.catch_up_all(&self.core).await?;
            state = self.state.lock().await;
            state.columns.add(new_columns);
        }
        // The nodes come first, so that no column is older than the cursor that a `Selection` is confirmed from.
        state.catch_up_nodes(&mut self.core.store().read_promptly()).await?;
        state.columns.catch_up(&self.core, paths, source).await?;
        Ok(state)
    }
}

impl State {
    /// The nodes and the columns for `paths` as they are now, to be read without the lock. Nothing is copied.
    fn share(&self, paths: &[FactPath], source: FactSource) -> Self {
        let columns = self.columns.share(paths, source);
        Self { nodes: self.nodes.clone(), cursor: self.cursor, silence: self.silence, columns }
    }

    fn column(&self, path: &FactPath, source: FactSource) -> &Column {
        self.columns.get(path, source).expect("the fact was asked for")
    }

    /// Works out again which nodes are silent. That visits every node, so it is done at most once a second.
    fn update_silence(&mut self, silence: SilenceRule) {
        if (silence.informed_until - self.silence.informed_until).abs() < TimeDelta::seconds(1) {
            return;
        }
        self.silence = silence;
        if self.nodes.values().all(|row| row.node.state == row.state_by(silence)) {
            return;
        }
        for row in Arc::make_mut(&mut self.nodes).values_mut() {
            if row.node.state != row.state_by(silence) {
                Arc::make_mut(row).refresh_state(silence);
            }
        }
    }

    async fn catch_up_nodes(&mut self, db: &mut Db) -> Result<()> {
        loop {
            let changes = db.nodes_changed_after(self.cursor).await?;
            let Some((last, _)) = changes.last() else { return Ok(()) };
            self.cursor = *last;
            for (_, mut row) in changes {
                row.refresh_state(self.silence);
                Arc::make_mut(&mut self.nodes).insert(row.node.name.as_str().into(), Arc::new(row));
            }
        }
    }
}

/// Parses a selector that a person has given. A missing or blank selector matches every node.
pub fn parse_selector(text: Option<&str>) -> Result<Selector> {
    match text {
        Some(text) if !text.trim().is_empty() => Ok(Selector::parse(text)?),
        _ => Ok(Selector::everything()),
    }
}

/// Like [`parse_selector`], for the filter of a list, where a bare word searches names.
pub fn parse_filter(text: Option<&str>) -> Result<Selector> {
    parse_selector(text.map(from_filter).as_deref())
        .map_err(|error| text.and_then(advice_on_words).map_or(error, Error::Invalid))
}
