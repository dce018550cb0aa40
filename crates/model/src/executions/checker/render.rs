//! Writes values as YAML, in the style that a person would write a workflow in.

use std::sync::LazyLock;

use serde_json::Value;

use super::{actions, checks, parameters, step};
use crate::JsonObject;
use crate::executions::workflow::{ActionKind, CheckKind};

/// Where in a YAML document a value is written.
#[derive(Clone, Copy, PartialEq)]
pub enum Context {
    /// Outside any brackets or braces.
    Block,
    /// Between brackets or braces, where more characters are special.
    Flow,
}

/// The keys of every kind of map in a workflow file, in the order in which they are conventionally written.
static KEY_ORDER: LazyLock<Vec<&str>> = LazyLock::new(|| {
    let action_keys = ActionKind::all().map(|kind| kind.spec().keys);
    let key_lists = action_keys.chain(CheckKind::all().map(|kind| kind.spec().keys));
    // `ready` is also a key of a step, and takes its position from there.
    let action_and_check_names = key_lists.clone().map(|keys| keys[0]).filter(|key| *key != "ready").collect();
    let action_and_check_options = key_lists.flat_map(|keys| &keys[1..]).copied().collect();
    let workflow_and_parameter_keys = [&super::KEYS[..1], &parameters::KEYS, &super::KEYS[1..]].concat();
    let leading_trigger_keys = vec!["event", "cron", "zone"];
    [
        workflow_and_parameter_keys,
        leading_trigger_keys,
        action_and_check_names,
        step::keys(),
        super::triggers::keys(),
        action_and_check_options,
        actions::CONVERGE_KEYS.into(),
        checks::COMMON.into(),
    ]
    .concat()
});

/// Returns a key's position in the conventional order. Unknown keys come last.
pub fn rank(key: &str) -> usize {
    KEY_ORDER.iter().position(|known| *known == key).unwrap_or(usize::MAX)
}

/// Returns a map's entries in the conventional order.
pub fn in_order(map: &JsonObject) -> Vec<(&str, &Value)> {
    let mut entries: Vec<_> = map.iter().map(|(key, value)| (key.as_str(), value)).collect();
    entries.sort_by_key(|(key, _)| rank(key));
    entries
}

/// Writes `key: value`. `path` leads to the value. `column` is the key's column, or `None` between braces.
pub fn entry(key: &str, content: &Value, path: &[&str], column: Option<usize>) -> String {
    format!("{}:{}", inline(&key.into(), Context::Flow), value(content, path, column))
}

/// Writes what follows a key's colon. `path` leads to the value. `column` is the key's column, or `None` between
/// braces. Steps, parameters, triggers and lists of actions get lines of their own, and all else is inline.
pub fn value(content: &Value, path: &[&str], column: Option<usize>) -> String {
    let Some(column) = column else { return format!(" {}", inline(content, Context::Flow)) };
    let indented_line = |line: String| format!("\n{}{line}", " ".repeat(column + 2));
    match (content, path) {
        (Value::Object(map), ["steps" | "parameters"] | ["steps", _]) if !map.is_empty() => in_order(map)
            .into_iter()
            .map(|(key, inner)| indented_line(entry(key, inner, &[path, &[key]].concat(), Some(column + 2))))
            .collect(),
        (Value::Array(list), [.., "do" | "stop"] | ["triggers"]) if !list.is_empty() => {
            list.iter().map(|action| indented_line(item(action, column + 2))).collect()
        }
        _ => format!(" {}", inline(content, Context::Block)),
    }
}

/// Writes `- value`, for a list whose dashes are in `column`.
pub fn item(content: &Value, column: usize) -> String {
    match content {
        Value::Object(map) if !map.is_empty() => {
            let lines: Vec<_> =
                in_order(map).into_iter().map(|(key, inner)| entry(key, inner, &[], Some(column + 2))).collect();
            format!("- {}", lines.join(&format!("\n{}", " ".repeat(column + 2))))
        }
        _ => format!("- {}", inline(content, Context::Block)),
    }
}

/// Writes a value on one line, with quotes only where they are needed.
pub fn inline(content: &Value, context: Context) -> String {
    match content {
        Value::Array(list) => {
            let items: Vec<_> = list.iter().map(|inner| inline(inner, Context::Flow)).collect();
            format!("[{}]", items.join(", "))
        }
        Value::Object(map) if !map.is_empty() => {
            let entries: Vec<_> = in_order(map).into_iter().map(|(key, inner)| entry(key, inner, &[], None)).collect();
            format!("{{ {} }}", entries.join(", "))
        }
        Value::String(text) if can_be_bare(text, context) => text.clone(),
        Value::String(text) if text.contains(['"', '\\']) && !text.contains(|c: char| c == '\'' || c.is_control()) => {
            format!("'{text}'")
        }
        // JSON is valid YAML, apart from the characters that YAML allows only as escapes.
        other => other
            .to_string()
            .chars()
            .map(|c| if c.is_control() || c == '\u{feff}' { format!("\\u{:04x}", u32::from(c)) } else { c.into() })
            .collect(),
    }
}

/// Whether `text` can be written without quotes, and still be read as the same string here and by YAML 1.1 parsers.
fn can_be_bare(text: &str, context: Context) -> bool {
    let is_another_type = text.parse::<f64>().is_ok()
        || ["true", "false", "null", "yes", "no", "on", "off"].contains(&text.to_ascii_lowercase().as_str());
    text.starts_with(|c: char| c.is_alphanumeric() || "/_(".contains(c))
        && !is_another_type
        && !text.ends_with([' ', ':'])
        && ![": ", " #"].iter().any(|mark| text.contains(mark))
        && !text.contains(|c: char| {
            c.is_control() || c == '\u{feff}' || (context == Context::Flow && ",[]{}:?".contains(c))
        })
}
