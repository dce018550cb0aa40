//! The nodes in memory, with the facts that selectors have lately asked for.

use std::collections::{BTreeMap, HashMap};

use chrono::Utc;
use serde_json::Value;
use thenward_model::node::{Node, NodeId};
use thenward_model::selector::{FactPath, MAX_FACT_PATHS, Selector};
use thenward_model::text::shorten;
use thenward_store::{FactsCursor, NodeRow, Store};
use tokio::sync::Mutex;

use crate::Result;

const MAX_COLUMNS: usize = 2 * MAX_FACT_PATHS;
/// A selector sees only this much of a fact's text.
const MAX_TEXT_CHARS: usize = 4096;

#[derive(Default)]
pub struct Index(Mutex<State>);

#[derive(Default)]
struct State {
    nodes: BTreeMap<String, NodeRow>,
    changed: i64,
    /// The most recently used is last.
    columns: Vec<Column>,
}

/// One fact of every node.
struct Column {
    path: FactPath,
    values: HashMap<NodeId, Value>,
    cursor: FactsCursor,
}

impl Index {
    /// Visits the matching nodes by name, as of the last commit.
    pub async fn each(&self, store: &Store, selector: &Selector, mut visit: impl FnMut(&Node)) -> Result<()> {
        let mut state = self.0.lock().await;
        let State { nodes, changed, columns } = &mut *state;
        for row in store.read().nodes_changed_since(*changed).await? {
            *changed = row.changed.max(*changed);
            nodes.insert(row.node.name.clone(), row);
        }
        let columns = bring_forward(columns, selector.fact_paths());
        catch_up(store, columns).await?;

        let now = Utc::now();
        for row in nodes.values_mut() {
            row.refresh_state(now);
            if selector.matches(&row.node, &|position| columns[position].values.get(&row.node.id)) {
                visit(&row.node);
            }
        }
        Ok(())
    }

    /// One fact of every node that has it.
    pub async fn column(&self, store: &Store, path: &FactPath) -> Result<HashMap<NodeId, Value>> {
        let mut state = self.0.lock().await;
        let columns = bring_forward(&mut state.columns, std::slice::from_ref(path));
        catch_up(store, columns).await?;
        Ok(columns[0].values.clone())
    }
}

/// The columns for `paths`, in that order.
fn bring_forward<'a>(columns: &'a mut Vec<Column>, paths: &[FactPath]) -> &'a mut [Column] {
    for path in paths {
        let column = match columns.iter().position(|column| column.path == *path) {
            Some(position) => columns.remove(position),
            None => Column { path: path.clone(), values: HashMap::new(), cursor: FactsCursor::default() },
        };
        columns.push(column);
    }
    columns.drain(..columns.len().saturating_sub(MAX_COLUMNS));
    let first = columns.len() - paths.len();
    &mut columns[first..]
}

async fn catch_up(store: &Store, columns: &mut [Column]) -> Result<()> {
    let paths: Vec<_> = columns.iter().map(|column| column.path.clone()).collect();
    while let Some(cursor) = columns.iter().map(|column| column.cursor).min() {
        let pick = |facts: &_| paths.iter().map(|path| path.find(facts).map(bounded)).collect::<Vec<_>>();
        let changes = store.read().node_facts_after(cursor, pick).await?;
        if changes.is_empty() {
            break;
        }
        for (cursor, node, values) in changes {
            for (column, value) in columns.iter_mut().zip(values) {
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

/// A selector can only ask whether a list or a map is there.
fn bounded(value: &Value) -> Value {
    match value {
        Value::Array(_) | Value::Object(_) => Value::Array(Vec::new()),
        Value::String(text) => shorten(text, MAX_TEXT_CHARS).into(),
        other => other.clone(),
    }
}
