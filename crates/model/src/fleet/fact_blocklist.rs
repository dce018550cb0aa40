//! The facts that the config file says are never to be stored.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};
use wildmatch::WildMatch;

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

    /// Whether the fact at `path` is blocked, or may have a blocked fact beneath it.
    pub fn touches(&self, path: &str) -> bool {
        split(path).is_some_and(|keys| !self.beneath(&keys).is_empty())
    }

    /// Drops the changes of blocked facts, and hides each recorded map or list that may have a blocked fact in it.
    pub fn remove_from_history(&self, changes: &mut Vec<FactChange>) {
        changes.retain_mut(|change| {
            let beneath = split(&change.path).map(|keys| self.beneath(&keys)).unwrap_or_default();
            for value in [&mut change.before, &mut change.after].into_iter().flatten() {
                if !beneath.is_empty() && value.starts_with(['{', '[']) {
                    *value = HIDDEN.into();
                }
            }
            !is_blocked(&beneath)
        });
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
mod tests {
    use serde_json::json;

    use super::*;

    fn blocklist(paths: &[&str]) -> Result<FactBlocklist, InvalidBlocklist> {
        FactBlocklist::parse(&paths.iter().map(ToString::to_string).collect::<Vec<_>>())
    }

    #[test]
    fn a_path_removes_what_it_matches_and_never_the_trusted_facts() {
        let blocklist = blocklist(&["t*", "facts.ec2.iam", "users.*.hash", r#"mounts."/a.b""#, "list.0"]).unwrap();
        let facts = json!({
            "tier": 1, "trusted": 1, "ec2": { "iam": { "key": 1 }, "id": 1 }, "users": [{ "hash": 1, "name": 1 }],
            "mounts": { "/a.b": 1, "/a": 1 }, "list": [1, 2],
        });
        let kept = blocklist.remove_from(&facts.to_string()).unwrap().into_owned();
        let expected = json!({
            "trusted": 1, "ec2": { "id": 1 }, "users": [{ "name": 1 }], "mounts": { "/a": 1 }, "list": [null, 2],
        });
        assert_eq!(serde_json::from_str::<Value>(&kept).unwrap(), expected);
        assert!(matches!(blocklist.remove_from(&kept).unwrap(), Cow::Borrowed(_)));
    }

    #[test]
    fn history_loses_blocked_facts_and_the_maps_around_them() {
        let change =
            |path: &str, after: &str| FactChange { path: path.into(), before: None, after: Some(after.into()) };
        let mut changes = vec![change("ec2.iam.key", "a"), change("ec2", r#"{"iam":1}"#), change("ec2.id", "i-1")];
        blocklist(&["ec2.iam"]).unwrap().remove_from_history(&mut changes);
        assert_eq!(changes, [change("ec2", HIDDEN), change("ec2.id", "i-1")]);
    }

    #[test]
    fn a_bad_path_is_refused() {
        for path in ["", "a..b", "a.", "a b", "a.\"b"] {
            assert_eq!(blocklist(&[path]).unwrap_err(), InvalidBlocklist::NoPath(path.into()));
        }
        assert!(matches!(blocklist(&["trusted.certname"]), Err(InvalidBlocklist::Trusted(_))));
    }
}
