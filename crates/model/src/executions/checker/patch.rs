//! Changes YAML text to match a wanted document by the smallest patches, so that comments and order survive.
//!
//! The text is patched once, parsed again, and patched again until it matches. If this module misjudges a layout, the
//! edit is therefore refused, and never produces a wrong file.

use std::ops::Range;

use serde_json::Value;

use super::reader::Reader;
use super::render::{self, Context};
use crate::JsonObject;
use crate::yaml::{Content, Style, Yaml};

/// The most patches that one edit may take. Removing every step of the largest file takes about this many.
const MAX_PATCHES: usize = 1500;

/// A range of bytes in the text, and the text that replaces it.
type Patch = (Range<usize>, String);

/// Patches `text` until it parses to `wanted`.
pub fn patch_to_match(mut text: String, wanted: &Value) -> Result<String, String> {
    if !text.ends_with('\n') {
        text.push('\n');
    }
    for _ in 0..MAX_PATCHES {
        let Ok(root) = super::parse(&text) else { break };
        if json_of(&root) == *wanted {
            return Ok(text);
        }
        match (Patcher { text: &text }).patch_inside(&root, wanted, &[]) {
            Some((range, replacement)) if text.get(range.clone()).is_some_and(|old| old != replacement) => {
                text.replace_range(range, &replacement)
            }
            _ => break,
        }
    }
    let message = "That cannot be changed from the graph, because of how the file is written (an anchor, perhaps) \
                   or its size. Change the YAML";
    Err(message.into())
}

/// Renames a step by changing only its key, so that the step keeps its position and its comments.
pub fn rename_step(mut text: String, from: &str, to: &str) -> String {
    let root = super::parse(&text).ok();
    let key =
        root.as_ref().and_then(|root| root.get("steps")?.pairs().iter().find(|(key, _)| key.text() == Some(from)));
    if let Some((key, _)) = key {
        text.replace_range(key.span.clone(), &render::inline(&to.into(), Context::Flow));
    }
    text
}

fn json_of(yaml: &Yaml) -> Value {
    Reader::default().json(yaml)
}

/// Works out the next patch for one version of the text. Every position is a byte offset into `text`.
struct Patcher<'a> {
    text: &'a str,
}

impl Patcher<'_> {
    /// Returns the next patch inside a list or a map, or `None` if the node has to be replaced as a whole.
    fn patch_inside(&self, node: &Yaml, wanted: &Value, path: &[&str]) -> Option<Patch> {
        match (&node.content, wanted) {
            _ if node.style == Style::Alias => None,
            (Content::Map(pairs), Value::Object(map)) if !pairs.is_empty() && !map.is_empty() => {
                self.patch_map(node, map, path)
            }
            (Content::List(items), Value::Array(list)) if !items.is_empty() && !list.is_empty() => {
                self.patch_list(node, items, list, path)
            }
            _ => None,
        }
    }

    /// Returns a patch that changes, adds or removes one entry of a map.
    fn patch_map(&self, node: &Yaml, wanted: &JsonObject, path: &[&str]) -> Option<Patch> {
        let pairs = node.pairs();
        let present = json_of(node);
        let position = |name: &str| pairs.iter().position(|(key, _)| key.text() == Some(name));
        let spans: Vec<_> = pairs.iter().map(|(key, value)| key.span.start..self.end_of(key, value)).collect();

        // Entries are removed last, so that the map is never empty between two patches.
        let first_difference =
            render::in_order(wanted).into_iter().find(|(name, value)| present.get(name) != Some(value));
        let Some((name, value)) = first_difference else {
            let unwanted = present.as_object()?.keys().find(|name| !wanted.contains_key(*name))?;
            return Some(self.remove(node, &spans, position(unwanted)?));
        };
        let path = [path, &[name]].concat();
        if let Some(index) = position(name) {
            let (key, old) = &pairs[index];
            return self.patch_inside(old, value, &path).or_else(|| self.replace_value(node, key, old, value, &path));
        }
        // A new step or parameter goes last. Any other new key goes to its usual position.
        let before = match path[..] {
            ["steps" | "parameters", _] => None,
            _ => pairs.iter().position(|(key, _)| render::rank(key.text().unwrap_or_default()) > render::rank(name)),
        };
        let block = render::entry(name, value, &path, Some(self.column(spans[0].start)));
        let flow = render::entry(name, value, &path, None);
        Some(self.insert(node, &spans, before, block, flow))
    }

    /// Returns a patch that removes, inserts or changes the first item in which a list differs from `wanted`.
    fn patch_list(&self, node: &Yaml, items: &[Yaml], wanted: &[Value], path: &[&str]) -> Option<Patch> {
        let present: Vec<_> = items.iter().map(json_of).collect();
        let first = present.iter().zip(wanted).take_while(|(old, new)| old == new).count();
        let item_start = |item: &Yaml| {
            if node.style == Style::Flow { Some(item.span.start) } else { self.dash_before(item.span.start) }
        };
        let spans: Vec<_> = items.iter().map(|item| Some(item_start(item)?..item.span.end)).collect::<Option<_>>()?;
        let column = self.column(spans[0].start);
        match present.len().cmp(&wanted.len()) {
            std::cmp::Ordering::Greater => Some(self.remove(node, &spans, first)),
            std::cmp::Ordering::Less => {
                let block = render::item(&wanted[first], column);
                let flow = render::inline(&wanted[first], Context::Flow);
                Some(self.insert(node, &spans, Some(first).filter(|at| *at < items.len()), block, flow))
            }
            std::cmp::Ordering::Equal => {
                let old = items.get(first)?;
                let new = &wanted[first];
                let whole = if node.style == Style::Flow {
                    render::inline(new, Context::Flow)
                } else {
                    render::item(new, column)
                };
                self.patch_inside(old, new, &[path, &["-"]].concat()).or(Some((spans[first].clone(), whole)))
            }
        }
    }

    /// Returns a patch that replaces the whole value of one entry of `map`.
    fn replace_value(&self, map: &Yaml, key: &Yaml, old: &Yaml, new: &Value, path: &[&str]) -> Option<Patch> {
        let column = (map.style != Style::Flow).then(|| self.column(key.span.start));
        let rendered = render::value(new, path, column);
        let range = self.after_colon(key)?..self.end_of(key, old);
        let line_end = self.line_end(range.end);
        if rendered.starts_with('\n') && line_end == self.line_end(range.start) {
            // The new value starts on the next line, so a trailing comment moves ahead of it to stay beside the key.
            return Some((range.start..line_end, format!("{}{rendered}", &self.text[range.end..line_end])));
        }
        Some((range, rendered))
    }

    /// Returns a patch that inserts a member into a list or a map, ahead of the member at index `before` or else last.
    /// `members` holds the spans of the present members. `block` and `flow` are the new member's text in each style.
    fn insert(
        &self,
        node: &Yaml,
        members: &[Range<usize>],
        before: Option<usize>,
        block: String,
        flow: String,
    ) -> Patch {
        let indent = " ".repeat(self.column(members[0].start));
        let (at, text) = match (node.style, before) {
            (Style::Flow, Some(next)) => (members[next].start, format!("{flow}, ")),
            (Style::Flow, None) => (members[members.len() - 1].end, format!(", {flow}")),
            (_, Some(0)) if !self.starts_line(members[0].start) => (members[0].start, format!("{block}\n{indent}")),
            (_, Some(0)) => (self.start_with_comments(members[0].start), format!("{indent}{block}\n")),
            (_, before) => {
                let previous = &members[before.unwrap_or(members.len()) - 1];
                (self.line_end(previous.end), format!("\n{indent}{block}"))
            }
        };
        (at..at, text)
    }

    /// Returns a patch that removes the member at index `at`, together with the comments above it and beside it.
    fn remove(&self, node: &Yaml, members: &[Range<usize>], at: usize) -> Patch {
        let member = &members[at];
        let range = match members.get(at + 1) {
            _ if node.style != Style::Flow && self.starts_line(member.start) => {
                self.start_with_comments(member.start)..self.text.len().min(self.line_end(member.end) + 1)
            }
            Some(next) => member.start..next.start,
            None => members[at.saturating_sub(1)].end..member.end,
        };
        (range, String::new())
    }

    /// Finds the dash of the list item whose value starts at `at`. The dash in a block scalar's `>-` does not count.
    fn dash_before(&self, at: usize) -> Option<usize> {
        self.text[..at].rmatch_indices('-').map(|(dash, _)| dash).find(|dash| self.text[..*dash].ends_with([' ', '\n']))
    }

    /// Returns the position just after the colon that follows `key`.
    fn after_colon(&self, key: &Yaml) -> Option<usize> {
        Some(key.span.end + self.text[key.span.end..].find(':')? + 1)
    }

    /// Returns where a map's entry ends. An omitted value has no position, so such an entry ends at its colon.
    fn end_of(&self, key: &Yaml, value: &Yaml) -> usize {
        if value.span.is_empty() { self.after_colon(key).unwrap_or(key.span.end) } else { value.span.end }
    }

    fn line_start(&self, at: usize) -> usize {
        self.text[..at].rfind('\n').map_or(0, |newline| newline + 1)
    }

    fn line_end(&self, at: usize) -> usize {
        self.text[at..].find('\n').map_or(self.text.len(), |length| at + length)
    }

    fn column(&self, at: usize) -> usize {
        self.text[self.line_start(at)..at].chars().count()
    }

    /// Whether only whitespace comes before `at` on its line.
    fn starts_line(&self, at: usize) -> bool {
        self.text[self.line_start(at)..at].trim().is_empty()
    }

    /// Returns the start of the line at `at`, or of the comment lines directly above it. Comments above a line that is
    /// not indented belong to the whole file, and are not included.
    fn start_with_comments(&self, at: usize) -> usize {
        let mut start = self.line_start(at);
        let column = self.column(at);
        while column > 0 && start > 0 && self.text[self.line_start(start - 1)..start].trim_start().starts_with('#') {
            start = self.line_start(start - 1);
        }
        start
    }
}
