//! The nodes in memory, with the facts that have lately been asked for.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use chrono::{DateTime, TimeDelta, Utc};
use serde_json::Value;
use thenward_model::fleet::node::{NodeId, NodeState};
use thenward_model::fleet::selector::{FactPath, Selector};
use thenward_store::{Cursor, NodeRow, NodeSet, Store};
use tokio::sync::{Mutex, MutexGuard};

use super::catalogue::Catalogue;
use super::columns::{Column, Columns, Source, Values};
use crate::{Result, Services};

#[derive(Default)]
pub struct Index {
    state: Mutex<State>,
    /// Held while new columns are filled, so that several requests for one fact read the fleet once.
    filling: Mutex<()>,
    pub(super) catalogue: Mutex<Catalogue>,
}

#[derive(Default)]
struct State {
    nodes: BTreeMap<String, Arc<NodeRow>>,
    cursor: Cursor,
    /// What the nodes' states were last judged by.
    silent_before: DateTime<Utc>,
    columns: Columns,
}

/// Every node, as of the last commit. Others wait while this is held, so hold it across no slow work.
pub struct Fleet<'a> {
    state: MutexGuard<'a, State>,
    /// The only nodes that it shows, for a limited user.
    limit: Option<HashSet<NodeId>>,
}

impl Services {
    /// With the facts at `paths`.
    pub(crate) async fn fleet(&self, paths: &[FactPath]) -> Result<Fleet<'_>> {
        let mut state = self.index_with(paths, Source::Any).await?;
        state.note_silence(self.informed_until() - self.settings.silent_after);
        Ok(Fleet { state, limit: None })
    }

    /// One fact of every node that has it.
    pub(crate) async fn fact_of_all(&self, path: &FactPath) -> Result<Values> {
        Ok(self.fleet(std::slice::from_ref(path)).await?.column(path).clone())
    }

    /// What each of `nodes` reported at `paths`. None for a node with a value that is too large to be in memory.
    pub(crate) async fn reported_facts(
        &self,
        paths: &[FactPath],
        nodes: &[NodeId],
    ) -> Result<Vec<Option<Vec<Option<Value>>>>> {
        let state = self.index_with(paths, Source::Reported).await?;
        let columns: Vec<_> = paths.iter().map(|path| state.column(path, Source::Reported)).collect();
        let whole = |column: &Column, node| (!column.cut.contains(node)).then(|| column.values.get(node).cloned());
        Ok(nodes.iter().map(|node| columns.iter().map(|column| whole(column, node)).collect()).collect())
    }

    async fn index_with(&self, paths: &[FactPath], source: Source) -> Result<MutexGuard<'_, State>> {
        let mut state = self.index.state.lock().await;
        // A new column takes seconds in a large fleet, for which no other request should wait.
        if !state.columns.lacking(paths, source).is_empty() {
            drop(state);
            let _alone = self.index.filling.lock().await;
            let mut fresh = self.index.state.lock().await.columns.lacking(paths, source);
            fresh.follow_all(&self.store).await?;
            state = self.index.state.lock().await;
            state.columns.adopt(fresh);
        }
        state.follow_nodes(&self.store).await?;
        state.columns.follow(&self.store, paths, source).await?;
        Ok(state)
    }

    /// Follows what has changed, so that no page has to.
    pub async fn refresh_index(&self) -> Result<()> {
        let mut state = self.index.state.lock().await;
        state.follow_nodes(&self.store).await?;
        state.columns.follow_all(&self.store).await?;
        drop(state);
        self.learn_fact_paths().await.map(drop)
    }
}

impl Fleet<'_> {
    /// Without the nodes that `selector` does not match. Its facts must be among those asked for.
    pub fn within(self, selector: &Selector) -> Self {
        let inside = self.all().filter(self.test(selector)).map(|row| row.node.id).collect();
        Self { limit: Some(inside), ..self }
    }

    /// By name, with the deactivated ones.
    pub fn all(&self) -> impl Iterator<Item = &Arc<NodeRow>> {
        self.state.nodes.values().filter(|row| self.shows(row))
    }

    pub fn active(&self) -> impl Iterator<Item = &Arc<NodeRow>> {
        self.all().filter(|row| row.record.deactivated_at.is_none())
    }

    pub fn named(&self, name: &str) -> Option<&Arc<NodeRow>> {
        self.state.nodes.get(name).filter(|row| self.shows(row))
    }

    /// The selector's facts must be among those asked for.
    pub fn matching<'a>(&'a self, selector: &'a Selector) -> impl Iterator<Item = &'a Arc<NodeRow>> {
        self.active().filter(self.test(selector))
    }

    /// Deactivated or not. A name that is no node's yet has nothing but that name.
    pub fn matches_named(&self, selector: &Selector, name: &str) -> bool {
        match self.named(name) {
            Some(row) => self.test(selector)(&row),
            None => self.limit.is_none() && selector.matches_named(name, &|_| None),
        }
    }

    pub fn column(&self, path: &FactPath) -> &Values {
        &self.state.column(path, Source::Any).values
    }

    /// For the database.
    pub fn set_of(&self, mut inside: Vec<NodeId>) -> NodeSet {
        if inside.len() * 2 <= self.state.nodes.len() {
            return NodeSet::Only(inside);
        }
        if inside.len() == self.state.nodes.len() {
            return NodeSet::ALL;
        }
        inside.sort_unstable();
        let everyone = self.state.nodes.values().map(|row| row.node.id);
        NodeSet::Except(everyone.filter(|id| inside.binary_search(id).is_err()).collect())
    }

    fn shows(&self, row: &NodeRow) -> bool {
        self.limit.as_ref().is_none_or(|inside| inside.contains(&row.node.id))
    }

    /// The selector's facts must be among those asked for.
    pub fn test<'a>(&'a self, selector: &'a Selector) -> impl Fn(&&Arc<NodeRow>) -> bool + 'a {
        let columns: Vec<_> = selector.fact_paths().iter().map(|path| self.column(path)).collect();
        move |row| selector.matches(&row.node, &|position| columns[position].get(&row.node.id))
    }
}

impl State {
    fn column(&self, path: &FactPath, source: Source) -> &Column {
        self.columns.get(path, source).expect("the fact was asked for")
    }

    /// At most once a second, since it visits every node.
    fn note_silence(&mut self, silent_before: DateTime<Utc>) {
        if (silent_before - self.silent_before).abs() < TimeDelta::seconds(1) {
            return;
        }
        self.silent_before = silent_before;
        for row in self.nodes.values_mut() {
            let last_run = row.record.last_run.map(|run| (run.state, run.heard_at));
            if row.node.state != NodeState::of(last_run, silent_before) {
                Arc::make_mut(row).refresh_state(silent_before);
            }
        }
    }

    async fn follow_nodes(&mut self, store: &Store) -> Result<()> {
        loop {
            let changes = store.read().nodes_after(self.cursor).await?;
            let Some((last, _)) = changes.last() else { return Ok(()) };
            self.cursor = *last;
            for (_, mut row) in changes {
                row.refresh_state(self.silent_before);
                self.nodes.insert(row.node.name.clone(), Arc::new(row));
            }
        }
    }
}
