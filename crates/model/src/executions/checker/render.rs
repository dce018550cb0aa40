//! Writes values as YAML, in the style that a person would write a workflow in.

use std::sync::LazyLock;

use serde_json::Value;

use super::{actions, checks, parameters, step};
use crate::JsonObject;
use crate::executions::workflow::{ActionKind, CheckKind};

#[derive(Clone, Copy, PartialEq)]
pub enum Context {
    Block,
    /// Between brackets or braces, where more characters are special.
    Flow,
}

/// Each kind of map's keys, in their best order.
static ORDER: LazyLock<Vec<&str>> = LazyLock::new(|| {
    let action_keys = ActionKind::all().map(|kind| kind.spec().keys);
    let keys = action_keys.chain(CheckKind::all().map(|kind| kind.spec().keys));
    let leading = keys.clone().map(|keys| keys[0]).filter(|key| *key != "ready").collect();
    let trailing = keys.flat_map(|keys| &keys[1..]).copied().collect();
    let top = [&super::KEYS[..1], &parameters::KEYS, &super::KEYS[1..]].concat();
    let on = vec!["event", "cron", "zone"];
    let pace = super::triggers::keys();
    [top, on, leading, step::keys(), pace, trailing, actions::CONVERGE_KEYS.into(), checks::COMMON.into()].concat()
});

pub fn rank(key: &str) -> usize {
    ORDER.iter().position(|known| *known == key).unwrap_or(usize::MAX)
}

pub fn in_order(map: &JsonObject) -> Vec<(&str, &Value)> {
    let mut entries: Vec<_> = map.iter().map(|(key, value)| (key.as_str(), value)).collect();
    entries.sort_by_key(|(key, _)| rank(key));
    entries
}

/// `key: value`, for a key in `column`, or with none for one between braces.
pub fn entry(key: &str, content: &Value, path: &[&str], column: Option<usize>) -> String {
    format!("{}:{}", inline(&key.into(), Context::Flow), value(content, path, column))
}

/// What follows a key's colon. Steps and sequences of actions take lines of their own, and the rest is inline.
pub fn value(content: &Value, path: &[&str], column: Option<usize>) -> String {
    let Some(column) = column else { return format!(" {}", inline(content, Context::Flow)) };
    let below = |line: String| format!("\n{}{line}", " ".repeat(column + 2));
    match (content, path) {
        (Value::Object(map), ["steps" | "parameters"] | ["steps", _]) if !map.is_empty() => in_order(map)
            .into_iter()
            .map(|(key, inner)| below(entry(key, inner, &[path, &[key]].concat(), Some(column + 2))))
            .collect(),
        (Value::Array(list), [.., "do" | "stop"] | ["triggers"]) if !list.is_empty() => {
            list.iter().map(|action| below(item(action, column + 2))).collect()
        }
        _ => format!(" {}", inline(content, Context::Block)),
    }
}

/// `- value`, for a dash in `column`.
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

pub fn inline(content: &Value, context: Context) -> String {
    match content {
        Value::Array(list) => {
            format!("[{}]", list.iter().map(|inner| inline(inner, Context::Flow)).collect::<Vec<_>>().join(", "))
        }
        Value::Object(map) if !map.is_empty() => {
            format!(
                "{{ {} }}",
                in_order(map)
                    .into_iter()
                    .map(|(key, inner)| entry(key, inner, &[], None))
                    .collect::<Vec<_>>()
                    .join(", ")
            )
        }
        Value::String(text) if can_be_bare(text, context) => text.clone(),
        Value::String(text) if text.contains(['"', '\\']) && !text.contains(|c: char| c == '\'' || c.is_control()) => {
            format!("'{text}'")
        }
        // JSON is YAML, apart from the characters that YAML allows only as escapes.
        other => other
            .to_string()
            .chars()
            .map(|c| if c.is_control() || c == '\u{feff}' { format!("\\u{:04x}", u32::from(c)) } else { c.into() })
            .collect(),
    }
}

/// Whether this reader, and those of YAML 1.1, take it for the same text without quotes.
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
