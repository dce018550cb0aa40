//! Changes YAML text to match a wanted document by the smallest patches, so that comments and order survive.
//!
//! The text is patched once, parsed again, and patched again until it matches. If this module misjudges a layout, the
//! edit is therefore refused, and never produces a wrong file.

use std::ops::Range;

use serde_json::Value;

use super::lines::Lines;
use super::{Content, Context, Conventions, Limits, Place, Style, Yaml, matching, parse};
use crate::JsonObject;
use crate::executions::workflow::Problem;

/// The most patches that one edit may take. Removing every step of the largest workflow takes about this many.
const MAX_PATCHES: usize = 1500;
/// The most text that one edit may parse, over all of its patches.
const MAX_PARSED_BYTES: usize = MAX_PATCHES * (256 << 10);

/// A range of bytes in the text, and the text that replaces it.
type Patch = (Range<usize>, String);

/// Patches `text` until it parses to `wanted`. New text is laid out by `conventions`.
pub fn patch_to_match(
    mut text: String,
    wanted: &Value,
    conventions: Conventions,
    limits: Limits,
) -> Result<String, Problem> {
    if parse(&text, limits)?.is_none() {
        let comments = text.lines().filter(|line| line.trim_start().starts_with('#'));
        text = comments.chain([conventions.document(wanted).as_str()]).collect::<Vec<_>>().join("\n");
    }
    if !text.ends_with('\n') {
        text.push('\n');
    }
    for _ in 0..MAX_PATCHES.min(MAX_PARSED_BYTES / text.len()) {
        let Ok(root) = parse(&text, limits) else { break };
        let root = root.unwrap_or(Yaml::null(Place::TOP));
        if root.to_json() == *wanted {
            return Ok(text);
        }
        let patcher = Patcher { lines: Lines { text: &text, root: &root }, conventions };
        let (range, replacement) = patcher.patch_inside(&root, wanted, &[]).unwrap_or_else(|| patcher.rewrite(wanted));
        if text.get(range.clone()).is_none_or(|old| old == replacement) {
            break;
        }
        text.replace_range(range, &replacement);
    }
    let message = "That change cannot be made, because of how the YAML is written (an anchor, perhaps) or its size";
    Err(Place::TOP.problem(message).suggesting("Make it in the YAML."))
}

/// Works out the next patch for one version of the text.
struct Patcher<'a> {
    lines: Lines<'a>,
    conventions: Conventions,
}

impl Patcher<'_> {
    /// Returns a patch that replaces the whole document.
    fn rewrite(&self, wanted: &Value) -> Patch {
        let span = self.lines.root.span.clone();
        self.keeping_comments(span.start, (span, self.conventions.document(wanted)))
    }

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
        let present = node.to_json();
        let position = |name: &str| pairs.iter().position(|(key, _)| key.text() == Some(name));
        let spans: Vec<_> = pairs.iter().map(|(key, value)| key.span.start..self.lines.end_of(key, value)).collect();

        // Entries are removed last, so that the map is never empty between two patches.
        let mut entries = self.conventions.in_order(wanted, path).into_iter();
        let Some((name, value)) = entries.find(|(name, value)| present.get(name) != Some(value)) else {
            let unwanted = position(present.as_object()?.keys().find(|name| !wanted.contains_key(*name))?)?;
            // A comment on a single setting is often about the map around it, so it stays.
            let owns_comments = !path.is_empty() && !pairs[unwanted].1.pairs().is_empty();
            return Some(self.remove(node, &spans, unwanted, owns_comments));
        };
        let inner_path = [path, &[name]].concat();
        if let Some(index) = position(name) {
            let (key, old) = &pairs[index];
            let inside = self.patch_inside(old, value, &inner_path);
            return inside.or_else(|| self.replace_value(node, key, old, value, &inner_path));
        }
        let rank = |key: &str| (self.conventions.rank)(path, key);
        let before = pairs.iter().position(|(key, _)| rank(key.text().unwrap_or_default()) > rank(name));
        let column = (node.style != Style::Flow).then(|| self.lines.column(spans[0].start));
        Some(self.insert(node, &spans, before, self.conventions.entry(name, value, &inner_path, column)))
    }

    /// Returns a patch that removes, moves, inserts or changes one item of a list.
    fn patch_list(&self, node: &Yaml, items: &[Yaml], wanted: &[Value], path: &[&str]) -> Option<Patch> {
        let is_flow = node.style == Style::Flow;
        let start = |item: &Yaml| if is_flow { Some(item.span.start) } else { self.lines.dash_before(item.span.start) };
        let spans: Vec<_> = items.iter().map(|item| Some(start(item)?..item.span.end)).collect::<Option<_>>()?;
        let present: Vec<_> = items.iter().map(Yaml::to_json).collect();
        let origins = matching::origins(&present, wanted);

        if let Some(unwanted) = (0..items.len()).find(|index| !origins.contains(&Some(*index))) {
            // Of two equal neighbours, either may be the one that was meant, so the comments of both stay.
            let has_twin = unwanted > 0 && present[unwanted - 1] == present[unwanted];
            return Some(self.remove(node, &spans, unwanted, !has_twin));
        }
        let at = (0..wanted.len()).find(|index| present.get(*index) != Some(&wanted[*index]))?;
        let written = match is_flow {
            true => self.conventions.inline(&wanted[at], Context::Flow),
            false => self.conventions.item(&wanted[at], path, self.lines.column(spans[0].start)),
        };
        match origins[at] {
            None => Some(self.insert(node, &spans, Some(at).filter(|at| *at < items.len()), written)),
            Some(origin) if origin > at => Some(self.swap(node, &spans[at], &spans[origin])),
            Some(_) => {
                let inside = self.patch_inside(items.get(at)?, &wanted[at], &[path, &["-"]].concat());
                inside.or_else(|| Some(self.keeping_comments(spans[at].start, (spans[at].clone(), written))))
            }
        }
    }

    /// Returns a patch that replaces the whole value of one entry of `map`.
    fn replace_value(&self, map: &Yaml, key: &Yaml, old: &Yaml, new: &Value, path: &[&str]) -> Option<Patch> {
        let column = (map.style != Style::Flow).then(|| self.lines.column(key.span.start));
        let rendered = self.conventions.value(new, path, column);
        let range = self.lines.after_colon(key)?..self.lines.end_of(key, old);
        let line_end = self.lines.line_end(range.end);
        if rendered.starts_with('\n') && line_end == self.lines.line_end(range.start) {
            // The new value starts on the next line, so a trailing comment moves ahead of it to stay beside the key.
            return Some((range.start..line_end, format!("{}{rendered}", &self.lines.text[range.end..line_end])));
        }
        Some(self.keeping_comments(key.span.start, (range, rendered)))
    }

    /// Returns a patch that inserts a member into a list or a map, ahead of the member at index `before` or else last.
    /// `members` holds the spans of the present members.
    fn insert(&self, node: &Yaml, members: &[Range<usize>], before: Option<usize>, new: String) -> Patch {
        let first = &members[0];
        let indent = " ".repeat(self.lines.column(first.start));
        let (at, text) = match (node.style, before) {
            (Style::Flow, Some(next)) => (members[next].start, format!("{new}, ")),
            (Style::Flow, None) => (members[members.len() - 1].end, format!(", {new}")),
            (_, Some(0)) if !self.lines.starts_line(first.start) => (first.start, format!("{new}\n{indent}")),
            (_, Some(0)) => (self.lines.with_comments(first).start, format!("{indent}{new}\n")),
            (_, before) => {
                let previous = &members[before.unwrap_or(members.len()) - 1];
                (self.lines.with_comments(previous).end, format!("\n{indent}{new}"))
            }
        };
        (at..at, text)
    }

    /// Returns a patch that exchanges two items of a list, each with its comments.
    fn swap(&self, list: &Yaml, first: &Range<usize>, second: &Range<usize>) -> Patch {
        let (first, second) = match list.style != Style::Flow && self.lines.starts_line(first.start) {
            true => (self.lines.with_comments(first), self.lines.with_comments(second)),
            false => (first.clone(), second.clone()),
        };
        let parts = [second.clone(), first.end..second.start, first.clone()];
        (first.start..second.end, parts.map(|part| self.lines.text.get(part).unwrap_or_default()).concat())
    }

    /// Returns a patch that removes the member at index `at`. Its comments go too only if it `owns_comments`.
    fn remove(&self, node: &Yaml, members: &[Range<usize>], at: usize, owns_comments: bool) -> Patch {
        let member = &members[at];
        if node.style == Style::Flow || !self.lines.starts_line(member.start) {
            let range = match members.get(at + 1) {
                Some(next) => member.start..next.start,
                None => members[at.saturating_sub(1)].end..member.end,
            };
            return self.keeping_comments(range.start, (range, String::new()));
        }
        let with_line_break = |lines: Range<usize>| lines.start..self.lines.text.len().min(lines.end + 1);
        if owns_comments {
            return (with_line_break(self.lines.with_comments(member)), String::new());
        }
        let range = with_line_break(self.lines.line_start(member.start)..self.lines.line_end(member.end));
        self.keeping_comments(member.start, (range, String::new()))
    }

    /// Extends a patch so that the comments that it would delete get lines of their own, above the line at `anchor`.
    fn keeping_comments(&self, anchor: usize, (range, replacement): Patch) -> Patch {
        let start = self.lines.line_start(anchor);
        let line = &self.lines.text[start..];
        let indent = &line[..line.len() - line.trim_start_matches(' ').len()];
        let comments = self.lines.comments_in(&range);
        let kept: String = comments.into_iter().map(|comment| format!("{indent}{comment}\n")).collect();
        (start..range.end, format!("{kept}{}{replacement}", &self.lines.text[start..range.start]))
    }
}
