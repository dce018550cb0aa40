//! The facts that have lately been asked for, each for every node.

use std::collections::{HashMap, HashSet};

use serde_json::Value;
use thenward_model::core::text::shorten;
use thenward_model::fleet::facts::Facts;
use thenward_model::fleet::node::NodeId;
use thenward_model::fleet::selector::FactPath;
use thenward_store::{Cursor, FactDocuments, Store};

use crate::Result;

/// More than one request can name, and enough for the rules beside it.
const MAX_COLUMNS: usize = 128;
/// A selector sees only this much of a fact's text.
const MAX_TEXT_CHARS: usize = 1024;
/// A larger list or map is kept as the start of its text.
const MAX_STRUCTURE_BYTES: usize = 200;

pub type Values = HashMap<NodeId, Value>;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Source {
    /// What Puppet or Chef reported, filled in by our agent.
    Any,
    /// Only what was reported, which is all that PuppetDB's API knows.
    Reported,
}

/// The most recently used is last.
#[derive(Default)]
pub struct Columns(Vec<Column>);

pub struct Column {
    path: FactPath,
    source: Source,
    pub values: Values,
    /// The nodes whose value was too large to be kept whole.
    pub cut: HashSet<NodeId>,
    cursor: Cursor,
}

impl Columns {
    pub fn get(&self, path: &FactPath, source: Source) -> Option<&Column> {
        self.0.iter().rfind(|column| column.is(path, source))
    }

    /// Empty ones, for those of `paths` that have none.
    pub fn lacking(&self, paths: &[FactPath], source: Source) -> Self {
        let mut lacking = Self::default();
        paths.iter().filter(|path| self.get(path, source).is_none()).for_each(|path| lacking.put_last(path, source));
        lacking
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn adopt(&mut self, mut fresh: Self) {
        fresh.0.retain(|column| self.get(&column.path, column.source).is_none());
        self.0.append(&mut fresh.0);
    }

    pub async fn follow_all(&mut self, store: &Store) -> Result<()> {
        follow(store, &mut self.0).await
    }

    /// Brings those for `paths` up to date, and makes room for them.
    pub async fn follow(&mut self, store: &Store, paths: &[FactPath], source: Source) -> Result<()> {
        paths.iter().for_each(|path| self.put_last(path, source));
        self.0.drain(..self.0.len().saturating_sub(MAX_COLUMNS));
        let first = self.0.partition_point(|column| !paths.iter().any(|path| column.is(path, source)));
        follow(store, &mut self.0[first..]).await
    }

    fn put_last(&mut self, path: &FactPath, source: Source) {
        let column = match self.0.iter().position(|column| column.is(path, source)) {
            Some(position) => self.0.remove(position),
            None => {
                let (values, cut, cursor) = Default::default();
                Column { path: path.clone(), source, values, cut, cursor }
            }
        };
        self.0.push(column);
    }
}

impl Column {
    fn is(&self, path: &FactPath, source: Source) -> bool {
        self.source == source && self.path == *path
    }

    fn update(&mut self, node: NodeId, facts: &Facts<'_>) {
        self.cut.remove(&node);
        let Some(value) = self.path.pick(facts) else { return drop(self.values.remove(&node)) };
        let start = start_of_large(&value);
        self.cut.extend(start.is_some().then_some(node));
        self.values.insert(node, start.unwrap_or(value));
    }
}

async fn follow(store: &Store, columns: &mut [Column]) -> Result<()> {
    while let Some(cursor) = columns.iter().map(|column| column.cursor).min() {
        let changes = store.read().facts_after(cursor).await?;
        let Some(&(last, ..)) = changes.last() else { break };
        for (_, node, documents) in changes {
            update(columns, Source::Any, node, &documents)?;
            update(columns, Source::Reported, node, &documents.without_agent())?;
        }
        columns.iter_mut().for_each(|column| column.cursor = column.cursor.max(last));
    }
    Ok(())
}

fn update(columns: &mut [Column], source: Source, node: NodeId, documents: &FactDocuments) -> Result<()> {
    let mut columns = columns.iter_mut().filter(|column| column.source == source).peekable();
    if columns.peek().is_some() {
        documents.read(|facts| columns.for_each(|column| column.update(node, facts)))?;
    }
    Ok(())
}

/// The facts at `paths`, as a column keeps them.
pub fn pick(paths: &[FactPath], facts: &Facts<'_>) -> Vec<Option<Value>> {
    paths.iter().map(|path| path.pick(facts).map(|value| start_of_large(&value).unwrap_or(value))).collect()
}

/// A list or a map stays a list, since a selector can ask only whether one is there.
fn start_of_large(value: &Value) -> Option<Value> {
    match value {
        Value::String(text) if text.len() > MAX_TEXT_CHARS => Some(shorten(text, MAX_TEXT_CHARS).into()),
        Value::Array(_) | Value::Object(_) => {
            let json = value.to_string();
            (json.len() > MAX_STRUCTURE_BYTES).then(|| vec![shorten(&json, MAX_STRUCTURE_BYTES)].into())
        }
        _ => None,
    }
}
