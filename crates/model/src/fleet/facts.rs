//! A node's facts, which are parsed only as far as they are needed, and the changes between two sets of facts.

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
/// The prefixes of the facts that differ in every run, and are therefore not reported as changes.
const VOLATILE_FACT_PREFIXES: [&str; 10] = [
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
/// The nested keys that say how full a disk or the memory is. They differ in every run, so their changes are not
/// reported.
const VOLATILE_KEYS: [&str; 13] = [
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
/// The paths of Chef's attributes that differ in every run: the free pages of memory, and a file name that contains
/// the time of the run.
const VOLATILE_PATHS: [&[&str]; 2] = [&["sysconf", "_AVPHYS_PAGES"], &["audit", "json_file", "location"]];

/// A node's facts, of which only the top level is parsed. Each value stays JSON text until it is asked for.
#[derive(Debug, Default, Deserialize)]
pub struct Facts<'a>(#[serde(borrow)] BTreeMap<Name<'a>, &'a RawValue>);

/// The name of a fact. It borrows from the JSON text unless it contains escapes.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
struct Name<'a>(#[serde(borrow)] Cow<'a, str>);

/// One fact whose value changed.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct FactChange {
    /// The fact's path, as a selector writes it after `facts.`.
    pub path: String,
    /// The old value as text, shortened if it is long. Null if the fact is new.
    pub before: Option<String>,
    /// The new value as text, shortened if it is long. Null if the fact is gone.
    pub after: Option<String>,
}

/// The differences between one set of a node's facts and the previous set.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct FactChanges {
    pub at: DateTime<Utc>,
    /// The facts that changed, up to 100 of them.
    pub changes: Vec<FactChange>,
}

impl Borrow<str> for Name<'_> {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl<'a> Facts<'a> {
    /// Parses the top level of a JSON object of facts.
    pub fn parse_top_level(json: &'a str) -> serde_json::Result<Self> {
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

    /// Parses and returns the value of one top-level fact.
    pub fn get(&self, name: &str) -> Option<Value> {
        // Parsing fails only for a number that is too large for any type. Such a value is returned as text.
        self.raw(name).map(|json| serde_json::from_str(json).unwrap_or_else(|_| json.into()))
    }

    /// Returns a fact's text, trimmed and shortened to 200 characters, or `None` if it is blank or is not text.
    pub fn word(&self, name: &str) -> Option<String> {
        let value = self.get(name)?;
        let text = shorten(value.as_str()?.trim(), 200);
        (!text.is_empty()).then_some(text)
    }

    /// Returns the name and the release of the operating system, as Facter, Ohai or Facter's legacy facts give them.
    pub fn operating_system(&self) -> Option<String> {
        let os = self.get("os").unwrap_or_default();
        let structured = || Some((os.get("name")?.clone(), os.pointer("/release/full").cloned()));
        let flat = |name, release| Some((self.get(name)?, self.get(release)));
        let (name, release) = structured()
            .or_else(|| flat("platform", "platform_version"))
            .or_else(|| flat("operatingsystem", "operatingsystemrelease"))?;
        let name = name.as_str()?;
        let text = match release.filter(|release| !release.is_null()) {
            Some(release) => format!("{name} {}", shown(&release)),
            None => name.to_owned(),
        };
        Some(shorten(&text, 200))
    }

    /// Returns the primary IP address, as Facter or Ohai gives it.
    pub fn address(&self) -> Option<String> {
        let networking = self.get("networking").unwrap_or_default();
        let structured = ["ip", "ip6"].into_iter().find_map(|key| networking.get(key)?.as_str());
        structured.map(|address| shorten(address, 200)).or_else(|| self.word("ipaddress"))
    }

    /// Parses all of the facts.
    pub fn to_object(&self) -> JsonObject {
        self.names().filter_map(|name| Some((name.to_owned(), self.get(name)?))).collect()
    }

    /// Lists how these facts differ from `earlier`, ignoring those that differ in every run, such as uptime.
    pub fn changes_since(&self, earlier: &Facts<'_>) -> Vec<FactChange> {
        let mut changes = Vec::new();
        let removed = earlier.names().filter(|name| self.raw(name).is_none());
        for name in self.names().chain(removed).filter(|name| self.raw(name) != earlier.raw(name)) {
            if name == "memory" {
                add_changes(&[name], earlier.total_memory().as_ref(), self.total_memory().as_ref(), &mut changes);
            } else if !VOLATILE_FACT_PREFIXES.iter().any(|prefix| name.starts_with(prefix)) {
                add_changes(&[name], earlier.get(name).as_ref(), self.get(name).as_ref(), &mut changes);
            }
        }
        changes
    }

    /// Returns the size of the memory, which is the only part of the `memory` fact whose changes are reported.
    fn total_memory(&self) -> Option<Value> {
        let memory = self.get("memory")?;
        memory.pointer("/system/total").or(memory.get("total")).cloned()
    }

    /// Returns the JSON text of one top-level fact.
    pub fn raw(&self, name: &str) -> Option<&'a str> {
        self.0.get(name).map(|value| value.get())
    }
}

/// Adds the differences between two values at `path` to `changes`, descending into maps.
fn add_changes(path: &[&str], before: Option<&Value>, after: Option<&Value>, changes: &mut Vec<FactChange>) {
    if before == after || changes.len() == MAX_CHANGES || VOLATILE_PATHS.contains(&path) {
        return;
    }
    if let (Some(Value::Object(before)), Some(Value::Object(after))) = (before, after) {
        let keys: BTreeSet<_> = before.keys().chain(after.keys()).map(String::as_str).collect();
        for key in keys.into_iter().filter(|key| !VOLATILE_KEYS.contains(key)) {
            add_changes(&[path, &[key]].concat(), before.get(key), after.get(key), changes);
        }
    } else {
        let segments: Vec<_> = path.iter().map(|key| segment(key)).collect();
        let path = shorten(&segments.join("."), MAX_SHOWN_CHARS);
        changes.push(FactChange { path, before: before.map(shown), after: after.map(shown) });
    }
}

/// Writes a value for a table's cell: a string without quotes, and anything else as JSON. A long value is shortened.
pub fn shown(value: &Value) -> String {
    match value {
        Value::String(text) => shorten(text, MAX_SHOWN_CHARS),
        other => shorten(&other.to_string(), MAX_SHOWN_CHARS),
    }
}

/// Writes one key of a fact's path as a selector does, in quotes if it needs them.
pub fn segment(key: &str) -> Cow<'_, str> {
    let is_bare = !key.is_empty() && key.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if is_bare { key.into() } else { crate::core::text::quoted(key).into() }
}

/// Calls `visit` for each value that has no keys beneath it, with the path by which a selector would name the value.
pub fn for_each_leaf(facts: &JsonObject, visit: &mut impl FnMut(&str, &Value)) {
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
        let changes = Facts::parse_top_level(after).unwrap().changes_since(&Facts::parse_top_level(before).unwrap());
        let found: Vec<_> = changes.iter().map(|change| (change.path.as_str(), change.after.as_deref())).collect();
        assert_eq!(found, [("memory", Some("8 GiB")), ("os.\"a.b\"", Some("y")), ("gone", None)]);
    }

    #[test]
    fn changes_leave_out_what_differs_in_every_chef_run() {
        let before = r#"{"sysconf": {"_AVPHYS_PAGES": 1, "_PHYS_PAGES": 8}, "site": {"location": "a"},
                         "audit": {"json_file": {"location": "compliance-20260302090000.json"}}}"#;
        let after = r#"{"sysconf": {"_AVPHYS_PAGES": 2, "_PHYS_PAGES": 9}, "site": {"location": "b"},
                        "audit": {"json_file": {"location": "compliance-20260302093000.json"}}}"#;
        let changes = Facts::parse_top_level(after).unwrap().changes_since(&Facts::parse_top_level(before).unwrap());
        let paths: Vec<_> = changes.iter().map(|change| change.path.as_str()).collect();
        assert_eq!(paths, ["site.location", "sysconf._PHYS_PAGES"]);
    }
}
