//! Lays the JSON results of an execution's nodes out as a table.

use std::cmp::{Ordering, Reverse};
use std::collections::BTreeMap;

use serde_json::Value;
use thenward_core::paging::sliced_page;
use thenward_core::{Actor, Result, pool};
use thenward_model::JsonObject;
use thenward_model::core::list::{List, Paging};
use thenward_model::core::text::shorten;
use thenward_model::executions::execution::ExecutionId;
use thenward_model::executions::outcome::{ResultOrder, ResultRow, ResultTable};
use thenward_model::executions::workflow::as_text;

use super::output::{BATCH, plain};
use super::{OutcomeFilter, has_data, job_with_result};
use crate::Executions;

const MAX_COLUMNS: usize = 20;
/// How many values are read of one result. A result such as that of the task `facts` has hundreds.
const MAX_CELLS: usize = 60;
const MAX_DEPTH: usize = 3;
const MAX_CELL_CHARS: usize = 200;

type Cells = BTreeMap<String, Value>;

impl Executions {
    /// Gives a row for each node that has a JSON result. The columns are the keys that the most results have.
    pub async fn result_table(
        &self,
        actor: &Actor,
        id: ExecutionId,
        filter: OutcomeFilter<'_>,
        order: ResultOrder<'_>,
        paging: &Paging,
    ) -> Result<ResultTable> {
        let (start, size) = sliced_page(paging)?;
        let mut rows: Vec<(ResultRow, Cells)> = Vec::new();
        for step in self.step_outcomes(actor, id, filter).await? {
            for batch in step.turns.chunks(BATCH) {
                pool::checkpoint()?;
                let numbers: Vec<_> = batch.iter().filter_map(job_with_result).map(|job| job.number).collect();
                let mut results = self.core.read().results_of_jobs(&numbers).await?;
                for turn in batch {
                    let result = job_with_result(turn).and_then(|job| results.remove(&job.number));
                    let Some(result) = result.filter(has_data) else { continue };
                    let row = ResultRow {
                        step: step.name.clone(),
                        node: turn.node.clone(),
                        state: turn.state,
                        cells: Vec::new(),
                    };
                    rows.push((row, flatten(&result)));
                }
            }
        }
        rows.sort_by(|(one, one_cells), (other, other_cells)| {
            let by_cell = order.column.map_or(Ordering::Equal, |key| compare(one_cells.get(key), other_cells.get(key)));
            let ascending = by_cell.then_with(|| one.node.cmp(&other.node));
            if order.descending { ascending.reverse() } else { ascending }
        });
        let (columns, columns_left_out) = choose_columns(rows.iter().map(|(_, cells)| cells));
        let rows = List::slice(rows, start, size).map(|(row, mut cells)| ResultRow {
            cells: columns.iter().map(|key| cells.remove(key).unwrap_or_default()).collect(),
            ..row
        });
        Ok(ResultTable { columns, columns_left_out, rows })
    }
}

/// Maps the path of each value to that value, the shallowest first. A list, or a map that is too deep, is one value.
fn flatten(result: &JsonObject) -> Cells {
    let mut cells = Cells::new();
    let mut level: Vec<_> = result.iter().map(|(key, value)| (key.clone(), value)).collect();
    for depth in 1..=MAX_DEPTH {
        for (path, value) in std::mem::take(&mut level) {
            match value {
                Value::Object(map) if depth < MAX_DEPTH => {
                    level.extend(map.iter().map(|(key, value)| (format!("{path}.{key}"), value)));
                }
                _ if cells.len() == MAX_CELLS => return cells,
                Value::Null | Value::Bool(_) | Value::Number(_) => _ = cells.insert(cut(&path), value.clone()),
                Value::String(text) => _ = cells.insert(cut(&path), cut(text).into()),
                _ => _ = cells.insert(cut(&path), cut(&value.to_string()).into()),
            }
        }
    }
    cells
}

fn cut(text: &str) -> String {
    plain(&shorten(text, MAX_CELL_CHARS))
}

/// Returns the commonest keys in the order of the alphabet, and how many others there are.
fn choose_columns<'a>(rows: impl Iterator<Item = &'a Cells>) -> (Vec<String>, usize) {
    let mut counts: BTreeMap<&String, usize> = BTreeMap::new();
    for key in rows.flat_map(Cells::keys) {
        *counts.entry(key).or_default() += 1;
    }
    let mut keys: Vec<_> = counts.keys().copied().collect();
    keys.sort_by_key(|key| (Reverse(counts[key]), key.matches('.').count()));
    let mut columns: Vec<_> = keys.into_iter().take(MAX_COLUMNS).cloned().collect();
    columns.sort();
    (columns, counts.len().saturating_sub(MAX_COLUMNS))
}

/// Sorts missing values first, then numbers by their size, and then text. Text such as `"12"` counts as a number.
fn compare(one: Option<&Value>, other: Option<&Value>) -> Ordering {
    let text = |value: Option<&Value>| value.map(as_text).unwrap_or_default();
    let (one, other) = (text(one), text(other));
    match (one.parse::<f64>(), other.parse::<f64>()) {
        _ if one.is_empty() || other.is_empty() => one.cmp(&other),
        (Ok(one), Ok(other)) => one.total_cmp(&other),
        (Ok(_), Err(_)) => Ordering::Less,
        (Err(_), Ok(_)) => Ordering::Greater,
        (Err(_), Err(_)) => one.cmp(&other),
    }
}
