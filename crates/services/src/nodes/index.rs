//! The nodes in memory, with the facts that have lately been asked for.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use serde_json::Value;
use thenward_model::facts::Facts;
use thenward_model::node::{NodeId, NodeState};
use thenward_model::selector::{FactPath, Selector};
use thenward_model::text::shorten;
use thenward_store::{Cursor, NodeRow, NodeSet, Store};
use tokio::sync::{Mutex, MutexGuard};

use super::catalogue::Catalogue;
use crate::{Result, Services};

/// More than one request can name, and enough for the rules beside it.
const MAX_COLUMNS: usize = 128;
/// A selector sees only this much of a fact's text.
const MAX_TEXT_CHARS: usize = 1024;
/// A larger list or map is kept as the start of its text.
const MAX_STRUCTURE_BYTES: usize = 200;

pub type Values = HashMap<NodeId, Value>;

#[derive(Default)]
pub struct Index {
    state: Mutex<State>,
    pub(super) catalogue: Mutex<Catalogue>,
}

#[derive(Default)]
struct State {
    nodes: BTreeMap<String, Arc<NodeRow>>,
    cursor: Cursor,
    /// The most recently used is last.
    columns: Vec<Column>,
}

/// One fact of every node.
struct Column {
    path: FactPath,
    values: Values,
    cursor: Cursor,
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
        let mut state = self.index.state.lock().await;
        state.follow_nodes(&self.store).await?;
        catch_up(&self.store, bring_forward(&mut state.columns, paths)).await?;
        let silent_before = self.informed_until() - self.settings.silent_after;
        for row in state.nodes.values_mut() {
            if row.node.state != NodeState::of(row.record.last_run.map(|run| (run.state, run.heard_at)), silent_before)
            {
                Arc::make_mut(row).refresh_state(silent_before);
            }
        }
        Ok(Fleet { state, limit: None })
    }

    /// One fact of every node that has it.
    pub(crate) async fn fact_of_all(&self, path: &FactPath) -> Result<Values> {
        Ok(self.fleet(std::slice::from_ref(path)).await?.column(path).clone())
    }

    /// Follows what has changed, so that no page has to.
    pub async fn refresh_index(&self) -> Result<()> {
        let mut state = self.index.state.lock().await;
        state.follow_nodes(&self.store).await?;
        catch_up(&self.store, &mut state.columns).await?;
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
        &self.state.columns.iter().rfind(|column| column.path == *path).expect("the fact was asked for").values
    }

    /// For the database.
    pub fn set_of<'a>(&self, rows: impl IntoIterator<Item = &'a Arc<NodeRow>>) -> NodeSet {
        let mut inside: Vec<_> = rows.into_iter().map(|row| row.node.id).collect();
        if inside.len() * 2 <= self.state.nodes.len() {
            return NodeSet::Only(inside);
        }
        inside.sort_unstable();
        let everyone = self.state.nodes.values().map(|row| row.node.id);
        NodeSet::Except(everyone.filter(|id| inside.binary_search(id).is_err()).collect())
    }

    fn shows(&self, row: &NodeRow) -> bool {
        self.limit.as_ref().is_none_or(|inside| inside.contains(&row.node.id))
    }

    fn test<'a>(&'a self, selector: &'a Selector) -> impl Fn(&&Arc<NodeRow>) -> bool + 'a {
        let columns: Vec<_> = selector.fact_paths().iter().map(|path| self.column(path)).collect();
        move |row| selector.matches(&row.node, &|position| columns[position].get(&row.node.id))
    }
}

impl State {
    async fn follow_nodes(&mut self, store: &Store) -> Result<()> {
        loop {
            let changes = store.read().nodes_after(self.cursor).await?;
            let Some((last, _)) = changes.last() else { return Ok(()) };
            self.cursor = *last;
            self.nodes.extend(changes.into_iter().map(|(_, row)| (row.node.name.clone(), Arc::new(row))));
        }
    }
}

/// The columns for `paths`.
fn bring_forward<'a>(columns: &'a mut Vec<Column>, paths: &[FactPath]) -> &'a mut [Column] {
    for path in paths {
        let column = match columns.iter().position(|column| column.path == *path) {
            Some(position) => columns.remove(position),
            None => Column { path: path.clone(), values: Values::new(), cursor: Cursor::default() },
        };
        columns.push(column);
    }
    columns.drain(..columns.len().saturating_sub(MAX_COLUMNS));
    let first = columns.partition_point(|column| !paths.contains(&column.path));
    &mut columns[first..]
}

async fn catch_up(store: &Store, columns: &mut [Column]) -> Result<()> {
    let paths: Vec<_> = columns.iter().map(|column| column.path.clone()).collect();
    while let Some(cursor) = columns.iter().map(|column| column.cursor).min() {
        let changes = store.read().facts_after(cursor).await?;
        if changes.is_empty() {
            break;
        }
        for (cursor, node, documents) in changes {
            for (column, value) in columns.iter_mut().zip(documents.read(|facts| pick(&paths, facts))?) {
                column.cursor = column.cursor.max(cursor);
                match value {
                    Some(value) => column.values.insert(node, value),
                    None => column.values.remove(&node),
                };
            }
        }
    }
    Ok(())
}

/// The facts at `paths`, as the index keeps them.
pub fn pick(paths: &[FactPath], facts: &Facts<'_>) -> Vec<Option<Value>> {
    paths.iter().map(|path| path.pick(facts).map(bounded)).collect()
}

/// A list or a map stays a list, since a selector can ask only whether one is there.
fn bounded(value: Value) -> Value {
    match value {
        Value::String(text) if text.len() > MAX_TEXT_CHARS => shorten(&text, MAX_TEXT_CHARS).into(),
        Value::Array(_) | Value::Object(_) => match value.to_string() {
            json if json.len() > MAX_STRUCTURE_BYTES => vec![shorten(&json, MAX_STRUCTURE_BYTES)].into(),
            _ => value,
        },
        other => other,
    }
}
