//! A node's facts, read no further than they are asked for.

use std::borrow::{Borrow, Cow};
use std::collections::{BTreeMap, BTreeSet};

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::JsonObject;
use crate::core::text::shorten;

const MAX_CHANGES: usize = 100;
const MAX_SHOWN_CHARS: usize = 300;
/// Facts that differ in every run, by the start of their names.
const RESTLESS_FACTS: [&str; 10] = [
    "uptime",
    "system_uptime",
    "memoryfree",
    "swapfree",
    "load_averages",
    "idletime",
    "ohai_time",
    "counters",
    "current_time",
    "_timestamp",
];
/// Likewise, the keys that say how full a disk or the memory is.
const RESTLESS_KEYS: [&str; 13] = [
    "available",
    "available_bytes",
    "used",
    "used_bytes",
    "capacity",
    "kb_used",
    "kb_available",
    "percent_used",
    "inodes_used",
    "inodes_available",
    "inodes_percent_used",
    "free",
    "cached",
];

/// The top level of a document, with each value still in JSON.
#[derive(Debug, Default, Deserialize)]
pub struct Facts<'a>(#[serde(borrow)] BTreeMap<Name<'a>, &'a RawValue>);

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
struct Name<'a>(#[serde(borrow)] Cow<'a, str>);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct FactChange {
    /// As a selector writes it after `facts.`.
    pub path: String,
    pub before: Option<String>,
    pub after: Option<String>,
}

/// What differed in one of a node's sets of facts from the set before.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct FactChanges {
    pub at: DateTime<Utc>,
    /// At most 100.
    pub changes: Vec<FactChange>,
}

impl Borrow<str> for Name<'_> {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl<'a> Facts<'a> {
    pub fn skim(json: &'a str) -> serde_json::Result<Self> {
        serde_json::from_str(json)
    }

    /// Adds the facts of `other` that these lack.
    pub fn or(mut self, other: Self) -> Self {
        for (name, value) in other.0 {
            self.0.entry(name).or_insert(value);
        }
        self
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(Name::borrow)
    }

    pub fn get(&self, name: &str) -> Option<Value> {
        // Only a number too large for any type fails here.
        self.raw(name).map(|json| serde_json::from_str(json).unwrap_or_else(|_| json.into()))
    }

    /// A fact that is text and not blank.
    pub fn word(&self, name: &str) -> Option<String> {
        Some(shorten(self.get(name)?.as_str()?.trim(), 200)).filter(|word| !word.is_empty())
    }

    pub fn to_object(&self) -> JsonObject {
        self.names().filter_map(|name| Some((name.to_owned(), self.get(name)?))).collect()
    }

    /// Apart from uptime, load and free space.
    pub fn changes_since(&self, earlier: &Facts<'_>) -> Vec<FactChange> {
        let mut changes = Vec::new();
        let gone = earlier.names().filter(|name| self.raw(name).is_none());
        for name in self.names().chain(gone).filter(|name| self.raw(name) != earlier.raw(name)) {
            if !RESTLESS_FACTS.iter().any(|start| name.starts_with(start)) && name != "memory" {
                compare(&[name], earlier.get(name).as_ref(), self.get(name).as_ref(), &mut changes);
            } else if name == "memory" {
                let total = |facts: &Facts<'_>| {
                    let memory = facts.get(name)?;
                    memory.pointer("/system/total").or(memory.get("total")).cloned()
                };
                compare(&[name], total(earlier).as_ref(), total(self).as_ref(), &mut changes);
            }
        }
        changes
    }

    fn raw(&self, name: &str) -> Option<&'a str> {
        self.0.get(name).map(|value| value.get())
    }
}

fn compare(path: &[&str], before: Option<&Value>, after: Option<&Value>, changes: &mut Vec<FactChange>) {
    match (before, after) {
        _ if before == after || changes.len() == MAX_CHANGES => {}
        (Some(Value::Object(before)), Some(Value::Object(after))) => {
            let keys: BTreeSet<_> = before.keys().chain(after.keys()).map(String::as_str).collect();
            for key in keys.into_iter().filter(|key| !RESTLESS_KEYS.contains(key)) {
                compare(&[path, &[key]].concat(), before.get(key), after.get(key), changes);
            }
        }
        _ => changes.push(FactChange {
            path: shorten(&path.iter().map(|key| segment(key)).collect::<Vec<_>>().join("."), MAX_SHOWN_CHARS),
            before: before.map(shown),
            after: after.map(shown),
        }),
    }
}

/// Text as it is and anything else as JSON, cut to fit a table's cell.
pub fn shown(value: &Value) -> String {
    match value {
        Value::String(text) => shorten(text, MAX_SHOWN_CHARS),
        other => shorten(&other.to_string(), MAX_SHOWN_CHARS),
    }
}

/// A key as a selector writes it.
pub fn segment(key: &str) -> Cow<'_, str> {
    let is_bare = !key.is_empty() && key.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if is_bare { key.into() } else { crate::core::text::quoted(key).into() }
}

/// Visits each value that is not a map, with the path that a selector would name it by.
pub fn each_leaf(facts: &JsonObject, visit: &mut impl FnMut(&str, &Value)) {
    fn descend(path: &mut String, map: &JsonObject, visit: &mut impl FnMut(&str, &Value)) {
        let length = path.len();
        for (key, value) in map {
            path.push_str(&segment(key));
            match value {
                Value::Object(inner) if !inner.is_empty() => {
                    path.push('.');
                    descend(path, inner, visit);
                }
                leaf => visit(path, leaf),
            }
            path.truncate(length);
        }
    }
    descend(&mut String::new(), facts, visit);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn changes_leave_out_what_differs_in_every_run() {
        let before = r#"{"uptime_days": 1, "gone": 1, "os": {"a.b": "x", "same": 1}, "mounts": {"/": {"used": 1}},
                         "memory": {"system": {"total": "4 GiB", "used": 1}}}"#;
        let after = r#"{"uptime_days": 2, "os": {"same": 1, "a.b": "y"}, "mounts": {"/": {"used": 2}},
                        "memory": {"system": {"total": "8 GiB", "used": 2}}}"#;
        let changes = Facts::skim(after).unwrap().changes_since(&Facts::skim(before).unwrap());
        let found: Vec<_> = changes.iter().map(|change| (change.path.as_str(), change.after.as_deref())).collect();
        assert_eq!(found, [("memory", Some("8 GiB")), ("os.\"a.b\"", Some("y")), ("gone", None)]);
    }
}
