//! Writes values as YAML, in the style that a person would.
//!
//! A `path` is the keys that lead to a value, with `-` for an item of a list.

use serde_json::Value;

use crate::JsonObject;

/// The longest that a list of single values may be, in characters, to be written on one line.
const MAX_INLINE_LIST: usize = 80;

/// Where in a YAML document a value is written.
#[derive(Clone, Copy, PartialEq)]
pub enum Context {
    /// Outside any brackets or braces.
    Block,
    /// Between brackets or braces, where more characters are special.
    Flow,
}

/// How new text is laid out in one kind of file.
#[derive(Clone, Copy)]
pub struct Conventions {
    /// Gives a key's position among the keys of the map at a path. A new key goes after those of its own rank.
    pub rank: fn(&[&str], &str) -> usize,
    /// Says whether the members of the list or map at a path get lines of their own.
    pub is_block: fn(&[&str], &Value) -> bool,
}

impl Conventions {
    /// New keys go last, and everything but a short list of single values gets lines of its own.
    pub const GENERAL: Self = Self { rank: |_, _| 0, is_block: |_, value| !is_short_list(value) };

    /// Returns the entries of the map at `path` in the conventional order.
    pub fn in_order<'a>(&self, map: &'a JsonObject, path: &[&str]) -> Vec<(&'a str, &'a Value)> {
        let mut entries: Vec<_> = map.iter().map(|(key, value)| (key.as_str(), value)).collect();
        entries.sort_by_key(|(key, _)| (self.rank)(path, key));
        entries
    }

    /// Writes a whole file, without its last line break.
    pub fn document(&self, content: &Value) -> String {
        let lines = self.members(content, &[], 0);
        if lines.is_empty() { self.inline(content, Context::Block) } else { lines.join("\n") }
    }

    /// Writes `key: value`. `path` leads to the value. `column` is the key's column, or `None` between braces.
    pub fn entry(&self, key: &str, content: &Value, path: &[&str], column: Option<usize>) -> String {
        format!("{}:{}", self.inline(&key.into(), Context::Flow), self.value(content, path, column))
    }

    /// Writes what follows a key's colon. `column` is the key's column, or `None` between braces.
    pub fn value(&self, content: &Value, path: &[&str], column: Option<usize>) -> String {
        let Some(column) = column else { return format!(" {}", self.inline(content, Context::Flow)) };
        let lines = if (self.is_block)(path, content) { self.members(content, path, column + 2) } else { Vec::new() };
        if lines.is_empty() {
            return format!(" {}", self.inline(content, Context::Block));
        }
        let line_break = format!("\n{}", " ".repeat(column + 2));
        format!("{line_break}{}", lines.join(&line_break))
    }

    /// Writes `- value`, for the list at `path` whose dashes are in `column`.
    pub fn item(&self, content: &Value, path: &[&str], column: usize) -> String {
        match content {
            Value::Object(map) if !map.is_empty() => {
                let lines = self.members(content, &[path, &["-"]].concat(), column + 2);
                format!("- {}", lines.join(&format!("\n{}", " ".repeat(column + 2))))
            }
            _ => format!("- {}", self.inline(content, Context::Block)),
        }
    }

    /// Writes each member of a list or a map, to start in `column`. Any other value has none.
    fn members(&self, content: &Value, path: &[&str], column: usize) -> Vec<String> {
        match content {
            Value::Object(map) => self
                .in_order(map, path)
                .into_iter()
                .map(|(key, inner)| self.entry(key, inner, &[path, &[key]].concat(), Some(column)))
                .collect(),
            Value::Array(list) => list.iter().map(|inner| self.item(inner, path, column)).collect(),
            _ => Vec::new(),
        }
    }

    /// Writes a value on one line, with quotes only where they are needed.
    pub fn inline(&self, content: &Value, context: Context) -> String {
        match content {
            Value::Array(list) => {
                let items: Vec<_> = list.iter().map(|inner| self.inline(inner, Context::Flow)).collect();
                format!("[{}]", items.join(", "))
            }
            Value::Object(map) if !map.is_empty() => {
                let entries = self.in_order(map, &[]).into_iter();
                let entries: Vec<_> = entries.map(|(key, inner)| self.entry(key, inner, &[], None)).collect();
                format!("{{ {} }}", entries.join(", "))
            }
            Value::String(text) if can_be_bare(text, context) => text.clone(),
            Value::String(text) if suits_single_quotes(text) => format!("'{text}'"),
            // JSON is valid YAML, apart from the characters that YAML allows only as escapes.
            other => other
                .to_string()
                .chars()
                .map(|c| if needs_escape(c) { format!("\\u{:04x}", u32::from(c)) } else { c.into() })
                .collect(),
        }
    }
}

fn is_short_list(value: &Value) -> bool {
    let is_single = |item: &Value| !item.is_object() && !item.is_array();
    value.as_array().is_some_and(|items| items.iter().all(is_single)) && value.to_string().len() <= MAX_INLINE_LIST
}

fn needs_escape(character: char) -> bool {
    character.is_control() || character == '\u{feff}'
}

/// Whether `text` would need escapes between double quotes, and needs none between single ones.
fn suits_single_quotes(text: &str) -> bool {
    text.contains(['"', '\\']) && !text.contains(|c: char| c == '\'' || needs_escape(c))
}

/// Whether `text` can be written without quotes, and still be read as the same string here and by YAML 1.1 parsers.
fn can_be_bare(text: &str, context: Context) -> bool {
    let is_another_type = text.parse::<f64>().is_ok()
        || ["true", "false", "null", "yes", "no", "on", "off"].contains(&text.to_ascii_lowercase().as_str());
    text.starts_with(|c: char| c.is_alphanumeric() || "/_(".contains(c))
        && !is_another_type
        && !text.ends_with([' ', ':'])
        && ![": ", " #"].iter().any(|mark| text.contains(mark))
        && !text.contains(|c: char| needs_escape(c) || (context == Context::Flow && ",[]{}:?".contains(c)))
}
