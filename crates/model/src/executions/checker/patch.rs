//! Brings YAML text to a wanted document by the smallest patches, so that comments and order survive.
//!
//! It makes one patch, reads the text again, and repeats until the text says what is wanted. So a
//! layout that it misjudges gives a refusal, and never a wrong file.

use std::ops::Range;

use serde_json::Value;

use super::reader::Reader;
use super::render::{self, Context};
use super::yaml::{self, Content, Style, Yaml};
use crate::JsonObject;

/// Removing every step of the largest file takes about this many.
const MAX_PATCHES: usize = 1500;

type Patch = (Range<usize>, String);

pub fn bring_to(mut text: String, wanted: &Value) -> Result<String, String> {
    if !text.ends_with('\n') {
        text.push('\n');
    }
    for _ in 0..MAX_PATCHES {
        let Ok(root) = yaml::parse(&text) else { break };
        if meaning(&root) == *wanted {
            return Ok(text);
        }
        match (Patcher { text: &text }).within(&root, wanted, &[]) {
            Some((range, with)) if text.get(range.clone()).is_some_and(|old| old != with) => {
                text.replace_range(range, &with)
            }
            _ => break,
        }
    }
    Err("That cannot be changed from the graph, because of how the file is written (an anchor, perhaps) or its size. Change the YAML".into())
}

/// Changes only the key, so that the step keeps its place and its comments.
pub fn rename_step(mut text: String, from: &str, to: &str) -> String {
    let root = yaml::parse(&text).ok();
    let key =
        root.as_ref().and_then(|root| root.get("steps")?.pairs().iter().find(|(key, _)| key.text() == Some(from)));
    if let Some((key, _)) = key {
        text.replace_range(key.span.clone(), &render::inline(&to.into(), Context::Flow));
    }
    text
}

fn meaning(yaml: &Yaml) -> Value {
    Reader::default().json(yaml)
}

struct Patcher<'a> {
    text: &'a str,
}

impl Patcher<'_> {
    /// A patch inside a list or a map, or none if it has to be replaced whole.
    fn within(&self, node: &Yaml, wanted: &Value, path: &[&str]) -> Option<Patch> {
        match (&node.content, wanted) {
            _ if node.style == Style::Alias => None,
            (Content::Map(pairs), Value::Object(map)) if !pairs.is_empty() && !map.is_empty() => {
                self.in_map(node, map, path)
            }
            (Content::List(items), Value::Array(list)) if !items.is_empty() && !list.is_empty() => {
                self.in_list(node, items, list, path)
            }
            _ => None,
        }
    }

    fn in_map(&self, node: &Yaml, wanted: &JsonObject, path: &[&str]) -> Option<Patch> {
        let pairs = node.pairs();
        let present = meaning(node);
        let position = |name: &str| pairs.iter().position(|(key, _)| key.text() == Some(name));
        let spans: Vec<_> = pairs.iter().map(|(key, value)| key.span.start..self.end_of(key, value)).collect();
        // Additions before removals, so that a map is never left empty on the way.
        if let Some((name, value)) =
            render::in_order(wanted).into_iter().find(|(name, value)| present.get(name) != Some(value))
        {
            let path = [path, &[name]].concat();
            return Some(match position(name).map(|at| &pairs[at]) {
                Some((key, old)) => {
                    self.within(old, value, &path).or_else(|| self.replace_value(node, key, old, value, &path))?
                }
                None => {
                    let is_named_freely = matches!(path[..], ["steps" | "parameters", _]);
                    let later = pairs.iter().position(|(key, _)| {
                        !is_named_freely && render::rank(key.text().unwrap_or_default()) > render::rank(name)
                    });
                    let entry = |column| render::entry(name, value, &path, column);
                    self.insert(node, &spans, later, entry(Some(self.column(spans[0].start))), entry(None))
                }
            });
        }
        let unwanted = present.as_object()?.keys().find(|name| !wanted.contains_key(*name))?;
        Some(self.remove(node, &spans, position(unwanted)?))
    }

    fn in_list(&self, node: &Yaml, items: &[Yaml], wanted: &[Value], path: &[&str]) -> Option<Patch> {
        let present: Vec<_> = items.iter().map(meaning).collect();
        let first = present.iter().zip(wanted).take_while(|(old, new)| old == new).count();
        let dash = |item: &Yaml| {
            if node.style == Style::Flow { Some(item.span.start) } else { self.dash_before(item.span.start) }
        };
        let spans: Vec<_> = items.iter().map(|item| Some(dash(item)?..item.span.end)).collect::<Option<_>>()?;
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
                self.within(old, new, &[path, &["-"]].concat()).or(Some((spans[first].clone(), whole)))
            }
        }
    }

    fn replace_value(&self, map: &Yaml, key: &Yaml, old: &Yaml, new: &Value, path: &[&str]) -> Option<Patch> {
        let column = (map.style != Style::Flow).then(|| self.column(key.span.start));
        let rendered = render::value(new, path, column);
        let range = self.after_colon(key)?..self.end_of(key, old);
        let line_end = self.line_end(range.end);
        if rendered.starts_with('\n') && line_end == self.line_end(range.start) {
            // A comment stays on the key's line.
            return Some((range.start..line_end, format!("{}{rendered}", &self.text[range.end..line_end])));
        }
        Some((range, rendered))
    }

    /// Puts a member before the one at `before`, or else last.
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
            (_, Some(0)) => (self.with_comments_above(members[0].start), format!("{indent}{block}\n")),
            (_, before) => {
                (self.line_end(members[before.unwrap_or(members.len()) - 1].end), format!("\n{indent}{block}"))
            }
        };
        (at..at, text)
    }

    /// A member goes with the comments above it and beside it.
    fn remove(&self, node: &Yaml, members: &[Range<usize>], at: usize) -> Patch {
        let member = &members[at];
        let range = match members.get(at + 1) {
            _ if node.style != Style::Flow && self.starts_line(member.start) => {
                self.with_comments_above(member.start)..self.text.len().min(self.line_end(member.end) + 1)
            }
            Some(next) => member.start..next.start,
            None => members[at.saturating_sub(1)].end..member.end,
        };
        (range, String::new())
    }

    /// Not the one in a block scalar's `>-`.
    fn dash_before(&self, at: usize) -> Option<usize> {
        self.text[..at].rmatch_indices('-').map(|(dash, _)| dash).find(|dash| self.text[..*dash].ends_with([' ', '\n']))
    }

    fn after_colon(&self, key: &Yaml) -> Option<usize> {
        Some(key.span.end + self.text[key.span.end..].find(':')? + 1)
    }

    /// A missing value has no place of its own.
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

    fn starts_line(&self, at: usize) -> bool {
        self.text[self.line_start(at)..at].trim().is_empty()
    }

    /// The start of the line, or of the comments directly above it. Those at the top are the file's own.
    fn with_comments_above(&self, at: usize) -> usize {
        let mut start = self.line_start(at);
        let column = self.column(at);
        while column > 0 && start > 0 && self.text[self.line_start(start - 1)..start].trim_start().starts_with('#') {
            start = self.line_start(start - 1);
        }
        start
    }
}
