//! The facts that the config file says are never to be stored.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};
use wildmatch::WildMatch;

use crate::core::event::NewEvent;
use crate::core::text::shorten;
use crate::executions::workflow::HIDDEN;
use crate::fleet::facts::FactChange;

const MAX_PATTERNS: usize = 200;
const MAX_PATTERN_BYTES: usize = 500;
/// The fact in which a compiler says which certificate it saw. A node's name and role are checked against it.
const TRUSTED: &str = "trusted";

/// Paths of facts, such as `ec2_metadata.iam` or `users.*.password`. Each blocks all that is beneath it too.
#[derive(Debug, Clone, Default)]
pub struct FactBlocklist {
    written: Vec<String>,
    patterns: Vec<Vec<WildMatch>>,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum InvalidBlocklist {
    #[error("it may have at most {MAX_PATTERNS} paths, of {MAX_PATTERN_BYTES} bytes each")]
    TooLarge,
    #[error("“{0}” is not the path of a fact, such as ec2_metadata.iam or users.*.password")]
    NoPath(String),
    #[error("“{0}” cannot be blocked, since a node's name and role are checked against the trusted facts")]
    Trusted(String),
    #[error("“{0}” has only wildcards, so it would remove facts of every name. Name a key, as in *.password")]
    OnlyWildcards(String),
}

impl FactBlocklist {
    pub fn parse(paths: &[String]) -> Result<Self, InvalidBlocklist> {
        if paths.len() > MAX_PATTERNS || paths.iter().any(|path| path.len() > MAX_PATTERN_BYTES) {
            return Err(InvalidBlocklist::TooLarge);
        }
        let mut patterns = Vec::new();
        for path in paths {
            // A selector writes `facts.` before a path, and whoever copies one from there means the same fact.
            let keys = split(path.strip_prefix("facts.").unwrap_or(path));
            let keys = keys.ok_or_else(|| InvalidBlocklist::NoPath(shorten(path, 100)))?;
            if keys[0] == TRUSTED {
                return Err(InvalidBlocklist::Trusted(shorten(path, 100)));
            }
            if keys.iter().all(|key| key.trim_matches(['*', '?']).is_empty()) {
                return Err(InvalidBlocklist::OnlyWildcards(shorten(path, 100)));
            }
            patterns.push(keys.iter().map(|key| WildMatch::new(key)).collect());
        }
        Ok(Self { written: paths.to_vec(), patterns })
    }

    /// The paths as the config file has them.
    pub fn paths(&self) -> &[String] {
        &self.written
    }

    /// Removes the blocked facts from a JSON object. Only the facts that a path leads into are parsed.
    pub fn remove_from<'a>(&self, json: &'a str) -> serde_json::Result<Cow<'a, str>> {
        if self.patterns.is_empty() {
            return Ok(json.into());
        }
        let mut kept = BTreeMap::new();
        let mut has_removed = false;
        for (name, raw) in serde_json::from_str::<BTreeMap<String, &RawValue>>(json)? {
            let beneath = self.beneath(std::slice::from_ref(&name));
            if is_blocked(&beneath) {
                has_removed = true;
                continue;
            }
            let mut fact = Cow::Borrowed(raw);
            if !beneath.is_empty() {
                let mut value = serde_json::from_str(raw.get())?;
                if remove_beneath(&mut value, &beneath) {
                    has_removed = true;
                    fact = Cow::Owned(to_raw_value(&value)?);
                }
            }
            kept.insert(name, fact);
        }
        Ok(if has_removed { serde_json::to_string(&kept)?.into() } else { json.into() })
    }

    /// Whether the fact at `path` is blocked, itself or as a part of another.
    pub fn blocks(&self, path: &str) -> bool {
        !self.patterns.is_empty() && split(path).is_some_and(|keys| is_blocked(&self.beneath(&keys)))
    }

    /// Drops the changes of blocked facts, and hides each recorded map or list that may have a blocked fact in it.
    pub fn remove_from_history(&self, changes: &mut Vec<FactChange>) {
        changes.retain(|change| !self.blocks(&change.path));
        for FactChange { path, before, after } in changes {
            for text in before.iter_mut().chain(after).filter(|text| self.is_in_recorded(path, text)) {
                *text = HIDDEN.into();
            }
        }
    }

    /// Hides the values of a `fact.changed` event that are or may hold a blocked fact, and says whether it had any.
    pub fn hide_in_event(&self, event: &mut NewEvent) -> bool {
        let Some(path) = event.details.get("fact").and_then(Value::as_str).map(str::to_owned) else { return false };
        let mut was_hidden = false;
        for detail in ["from", "to"] {
            let text = event.details.get(detail).and_then(Value::as_str).unwrap_or_default();
            // An empty text stands for a fact that is absent.
            if !["", HIDDEN].contains(&text) && self.is_in_recorded(&path, text) {
                event.details.insert(detail.into(), HIDDEN.into());
                event.message = format!("On {}, {path} changed", event.node.as_deref().unwrap_or("a node"));
                was_hidden = true;
            }
        }
        was_hidden
    }

    /// Whether a fact's value, which has been written as text and perhaps cut, is or may hold a blocked fact.
    fn is_in_recorded(&self, path: &str, text: &str) -> bool {
        let beneath = split(path).map(|keys| self.beneath(&keys)).unwrap_or_default();
        if is_blocked(&beneath) {
            return true;
        }
        let may_hold_one = !beneath.is_empty() && text.starts_with(['{', '[']);
        may_hold_one && serde_json::from_str(text).map_or(true, |mut value| remove_beneath(&mut value, &beneath))
    }

    /// What is left of each pattern that matches these keys. Nothing is left of one that blocks them.
    fn beneath(&self, keys: &[String]) -> Vec<&[WildMatch]> {
        if keys[0] == TRUSTED {
            return Vec::new();
        }
        let matching = self.patterns.iter().filter(|pattern| pattern.iter().zip(keys).all(|(a, b)| a.matches(b)));
        matching.map(|pattern| pattern.get(keys.len()..).unwrap_or_default()).collect()
    }
}

fn is_blocked(beneath: &[&[WildMatch]]) -> bool {
    beneath.iter().any(|rest| rest.is_empty())
}

/// Removes what the patterns match in a map or a list, and says whether there was any. An item's key is its position.
fn remove_beneath(value: &mut Value, patterns: &[&[WildMatch]]) -> bool {
    let mut has_removed = false;
    let mut keep = |key: &str, inner: &mut Value| {
        let matching = patterns.iter().filter(|pattern| pattern[0].matches(key));
        let beneath: Vec<_> = matching.map(|pattern| &pattern[1..]).collect();
        has_removed |= is_blocked(&beneath) || (!beneath.is_empty() && remove_beneath(inner, &beneath));
        !is_blocked(&beneath)
    };
    match value {
        Value::Object(map) => map.retain(|key, inner| keep(key, inner)),
        Value::Array(items) => {
            for (position, item) in items.iter_mut().enumerate() {
                // The item leaves a null, so that the others keep their positions.
                if !item.is_null() && !keep(&position.to_string(), item) {
                    item.take();
                }
            }
        }
        _ => {}
    }
    has_removed
}

/// Splits a path at its dots. A key with a dot or a space in it is in double quotes, as in a selector.
fn split(path: &str) -> Option<Vec<String>> {
    let mut keys = Vec::new();
    let mut key = String::new();
    let mut is_quoted = false;
    let mut characters = path.chars();
    while let Some(character) = characters.next() {
        match character {
            '"' => is_quoted = !is_quoted,
            '\\' if is_quoted => key.push(characters.next()?),
            '.' if !is_quoted => keys.push(std::mem::take(&mut key)),
            ' ' if !is_quoted => return None,
            other => key.push(other),
        }
    }
    keys.push(key);
    (!is_quoted && keys.iter().all(|key| !key.is_empty())).then_some(keys)
}

#[cfg(test)]
mod tests;
