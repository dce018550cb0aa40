//! Shortens the values of facts for a table.

use serde_json::Value;
use thenward_model::core::text::shorten;

const MAX_TEXT_CHARS: usize = 1024;
const MAX_STRUCTURE_BYTES: usize = 200;

/// Gives the start of a value that is too large for a cell, or `None` if the value fits.
pub(super) fn cut_for_cell(value: &Value) -> Option<Value> {
    match value {
        Value::String(text) if text.chars().count() > MAX_TEXT_CHARS => Some(shorten(text, MAX_TEXT_CHARS).into()),
        Value::Array(_) | Value::Object(_) => {
            let json = value.to_string();
            (json.len() > MAX_STRUCTURE_BYTES).then(|| vec![shorten(&json, MAX_STRUCTURE_BYTES)].into())
        }
        _ => None,
    }
}
