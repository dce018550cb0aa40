//! Shortens the values of facts for a table.

use serde_json::Value;
use thenward_model::core::text::shorten;
use thenward_model::executions::workflow::as_text;

const MAX_TEXT_CHARS: usize = 1024;
const MAX_STRUCTURE_BYTES: usize = 200;

/// Gives the start of a value that is too large for a cell, or `None` if the value fits.
///
/// A list keeps its first elements and ends with `…`. A map becomes the start of its JSON text.
pub(super) fn cut_for_cell(value: &Value) -> Option<Value> {
    match value {
        Value::String(text) if text.chars().count() > MAX_TEXT_CHARS => Some(shorten(text, MAX_TEXT_CHARS).into()),
        Value::Array(items) => cut_list(items).map(Value::Array),
        Value::Object(_) => {
            let json = value.to_string();
            (json.len() > MAX_STRUCTURE_BYTES).then(|| shorten(&json, MAX_STRUCTURE_BYTES).into())
        }
        _ => None,
    }
}

fn cut_list(items: &[Value]) -> Option<Vec<Value>> {
    let mut bytes = 0;
    let first_left_out = items.iter().position(|item| {
        bytes += item.to_string().len() + 1;
        bytes > MAX_STRUCTURE_BYTES
    })?;
    let mut kept = items[..first_left_out].to_vec();
    if kept.is_empty() {
        kept.push(shorten(&as_text(&items[0]), MAX_STRUCTURE_BYTES).into());
    }
    if kept.len() < items.len() {
        kept.push("…".into());
    }
    Some(kept)
}
