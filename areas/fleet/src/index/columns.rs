//! A cache of the facts that have lately been asked for. A column holds one fact's value on every node.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use serde_json::Value;
use thenward_core::{Core, Result};
use thenward_model::JsonObject;
use thenward_model::fleet::facts::Facts;
use thenward_model::fleet::node::NodeId;
use thenward_model::fleet::secret_names::SecretNames;
use thenward_model::fleet::selector::FactPath;
use thenward_store::{Cursor, FactDocuments};

/// This is more columns than one request can name, with room for those of the roles' rules beside them.
const MAX_COLUMNS: usize = 128;
/// Only the first entries of a larger map are kept.
const MAX_MAP_BYTES: usize = 200;
/// Reading this many nodes' facts takes several milliseconds.
const LARGE_BATCH: usize = 100;

/// One fact's value on each node that has it.
pub type FactValues = HashMap<NodeId, Value>;

/// Which of a node's facts a column is read from.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum FactSource {
    /// What Puppet or Chef reported, with the gaps filled in by our agent.
    Any,
    /// Only what Puppet or Chef reported, which is all that PuppetDB's API knows.
    Reported,
}

/// The columns, with the most recently used last. A column that a snapshot shares is copied before it is changed.
#[derive(Default)]
pub(super) struct Columns(Vec<Arc<Column>>);

#[derive(Clone)]
pub(super) struct Column {
    path: FactPath,
    source: FactSource,
    pub values: FactValues,
    /// The values with their secrets hidden. This copy exists only once some value has held a secret.
    without_secrets: Option<FactValues>,
    /// The nodes whose value was too large to be kept whole.
    pub truncated: HashSet<NodeId>,
    /// The last change to any node's facts that the column includes.
    cursor: Cursor,
}

impl Columns {
    pub fn get(&self, path: &FactPath, source: FactSource) -> Option<&Column> {
        self.0.iter().rfind(|column| column.is_for(path, source)).map(Arc::as_ref)
    }

    /// Shares the columns for `paths`, as they are now.
    pub fn share(&self, paths: &[FactPath], source: FactSource) -> Self {
        let wanted = self.0.iter().filter(|column| paths.iter().any(|path| column.is_for(path, source)));
        Self(wanted.cloned().collect())
    }

    /// Makes an empty column for each of `paths` that has none here.
    pub fn missing(&self, paths: &[FactPath], source: FactSource) -> Self {
        let mut missing = Self::default();
        for path in paths {
            if self.get(path, source).is_none() {
                missing.mark_used(path, source);
            }
        }
        missing
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Adds those of the new columns that are not here already.
    pub fn add(&mut self, mut new: Self) {
        new.0.retain(|column| self.get(&column.path, column.source).is_none());
        self.0.append(&mut new.0);
    }

    /// Brings every column up to date.
    pub async fn catch_up_all(&mut self, core: &Core) -> Result<()> {
        catch_up(core, &mut self.0).await
    }

    /// Brings the columns for `paths` up to date, and evicts the least recently used columns to make room for them.
    pub async fn catch_up(&mut self, core: &Core, paths: &[FactPath], source: FactSource) -> Result<()> {
        for path in paths {
            self.mark_used(path, source);
        }
        let excess = self.0.len().saturating_sub(MAX_COLUMNS);
        self.0.drain(..excess);
        let first_wanted = self.0.partition_point(|column| !paths.iter().any(|path| column.is_for(path, source)));
        catch_up(core, &mut self.0[first_wanted..]).await
    }

    /// Moves a column to the end, or adds an empty one there.
    fn mark_used(&mut self, path: &FactPath, source: FactSource) {
        let column = match self.0.iter().position(|column| column.is_for(path, source)) {
            Some(position) => self.0.remove(position),
            None => Arc::new(Column::empty(path.clone(), source)),
        };
        self.0.push(column);
    }
}

impl Column {
    fn empty(path: FactPath, source: FactSource) -> Self {
        let values = FactValues::new();
        Self { path, source, values, without_secrets: None, truncated: HashSet::new(), cursor: Cursor::default() }
    }

    /// The values as someone who may not read secrets sees them.
    pub fn without_secrets(&self) -> &FactValues {
        self.without_secrets.as_ref().unwrap_or(&self.values)
    }

    fn is_for(&self, path: &FactPath, source: FactSource) -> bool {
        self.source == source && self.path == *path
    }

    fn update(&mut self, node: NodeId, facts: &Facts<'_>, names: &SecretNames) {
        self.truncated.remove(&node);
        self.values.remove(&node);
        if let Some(copy) = &mut self.without_secrets {
            copy.remove(&node);
        }
        let Some(value) = self.path.pick(facts) else { return };
        // Only compilers and readers are answered from the reported facts, and nothing is hidden from them.
        if self.source == FactSource::Any {
            self.add_without_secrets(node, &value, names);
        }
        let kept = self.truncate_for(node, value);
        self.values.insert(node, kept);
    }

    /// Secrets are hidden before a map is truncated, so that the cut does not tell how long they are.
    fn add_without_secrets(&mut self, node: NodeId, value: &Value, names: &SecretNames) {
        let shown = names.shown_fact(&self.path, value);
        if self.without_secrets.is_none() && matches!(shown, Some(Cow::Borrowed(_))) {
            return;
        }
        let kept = shown.map(|shown| (node, self.truncate_for(node, shown.into_owned())));
        self.without_secrets.get_or_insert_with(|| self.values.clone()).extend(kept);
    }

    fn truncate_for(&mut self, node: NodeId, value: Value) -> Value {
        let Some(truncated) = truncate(&value) else { return value };
        self.truncated.insert(node);
        truncated
    }
}

/// Applies every change to facts since the oldest column's cursor.
async fn catch_up(core: &Core, columns: &mut [Arc<Column>]) -> Result<()> {
    let mut db = core.store().read_promptly();
    let names = core.secret_names();
    while let Some(cursor) = columns.iter().map(|column| column.cursor).min() {
        let changes = db.facts_after(cursor).await?;
        let Some(&(last, ..)) = changes.last() else { break };
        let is_large_batch = changes.len() >= LARGE_BATCH;
        for (_, node, documents) in changes {
            update_columns(columns, FactSource::Any, node, &documents, names)?;
            update_columns(columns, FactSource::Reported, node, &documents.without_agent(), names)?;
        }
        for column in columns.iter_mut().filter(|column| column.cursor < last) {
            Arc::make_mut(column).cursor = last;
        }
        if is_large_batch {
            // A new column takes many batches, and other tasks must have this thread between them.
            tokio::task::yield_now().await;
        }
    }
    Ok(())
}

/// Updates one node's value in the columns of one source. The documents are parsed only if there is such a column.
fn update_columns(
    columns: &mut [Arc<Column>],
    source: FactSource,
    node: NodeId,
    documents: &FactDocuments,
    names: &SecretNames,
) -> Result<()> {
    if columns.iter().all(|column| column.source != source) {
        return Ok(());
    }
    documents.read(|facts| {
        for column in columns.iter_mut().filter(|column| column.source == source) {
            Arc::make_mut(column).update(node, facts, names);
        }
    })?;
    Ok(())
}

/// The facts at `paths`, truncated as the index truncates them, so that a selector gives the same answer for either.
pub fn pick(paths: &[FactPath], facts: &Facts<'_>) -> Vec<Option<Value>> {
    let value_at = |path: &FactPath| {
        let value = path.pick(facts)?;
        Some(truncate(&value).unwrap_or(value))
    };
    paths.iter().map(value_at).collect()
}

/// The whole fact at `path`, with its secrets hidden if there is a rule for the reader.
pub(crate) fn pick_shown(path: &FactPath, facts: &Facts<'_>, names: Option<&SecretNames>) -> Option<Value> {
    let value = path.pick(facts)?;
    let Some(names) = names else { return Some(value) };
    names.shown_fact(path, &value).map(Cow::into_owned)
}

/// A value without the bulk of its large maps, or `None` if it has none.
///
/// A selector can ask only whether a map is there. It tests every character of a text and every element of a list, so
/// those are kept whole.
pub(crate) fn truncate(value: &Value) -> Option<Value> {
    match value {
        Value::Object(map) => truncate_map(map).map(Value::Object),
        Value::Array(items) => {
            let truncated: Vec<_> = items.iter().map(truncate).collect();
            let keep = |(truncated, item): (Option<Value>, &Value)| truncated.unwrap_or_else(|| item.clone());
            truncated.iter().any(Option::is_some).then(|| truncated.into_iter().zip(items).map(keep).collect())
        }
        _ => None,
    }
}

fn truncate_map(map: &JsonObject) -> Option<JsonObject> {
    let mut kept = JsonObject::new();
    let mut bytes = 0;
    for (key, value) in map {
        bytes += key.len() + value.to_string().len();
        if bytes > MAX_MAP_BYTES {
            kept.insert("…".into(), format!("{} more", map.len() - kept.len()).into());
            return Some(kept);
        }
        kept.insert(key.clone(), value.clone());
    }
    None
}
