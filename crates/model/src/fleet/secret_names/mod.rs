//! The one rule for which facts, attributes and parameters are secret by their names.

mod name;
mod shown;
#[cfg(test)]
mod tests;

use std::borrow::Cow;

use serde::Serialize;
use serde_json::Value;
use wildmatch::WildMatch;

use self::name::{has_added_part, names_software, says_secret, squash};
use crate::JsonObject;
use crate::core::own_secret;
use crate::core::text::shorten;
use crate::executions::workflow::HIDDEN;
use crate::fleet::selector::FactPath;

/// The most names, and the most paths, that the config file may add.
const MAX_CONFIGURED: usize = 200;
const MAX_CONFIGURED_CHARS: usize = 200;
/// The keys at these paths name a mount or a package, such as `/run/secrets` or `passwd`.
const ALWAYS_SHOWN: [&str; 2] = ["mountpoints.*", "packages.*.version"];

const OWN_SECRET_PREFIXES: [&str; 5] = [
    own_secret::API_TOKEN_PREFIX,
    own_secret::CHEF_TOKEN_PREFIX,
    own_secret::ENROLMENT_TOKEN_PREFIX,
    own_secret::LINK_PREFIX,
    own_secret::SIGNING_KEY_PREFIX,
];

/// Decides which values are hidden from someone who may not read output.
///
/// A value is secret if any key on the way to it has a secret name. The keys of an exempt path do not count.
#[derive(Debug, Clone, Serialize)]
pub struct SecretNames {
    /// The names that the config file adds, in lower case and without punctuation.
    added: Vec<String>,
    /// The exempt paths, as they were written.
    shown_paths: Vec<String>,
    /// The exempt paths, each with a pattern for each of its keys.
    #[serde(skip)]
    patterns: Vec<Vec<WildMatch>>,
}

impl Default for SecretNames {
    fn default() -> Self {
        Self::with(Vec::new(), &[])
    }
}

impl SecretNames {
    /// Adds `hidden_names` to the built-in names, and exempts `shown_paths`. The error is for the admin to read.
    pub fn new(hidden_names: &[String], shown_paths: &[String]) -> Result<Self, String> {
        for (key, list) in [("hidden_names", hidden_names), ("shown_paths", shown_paths)] {
            if list.len() > MAX_CONFIGURED || list.iter().any(|text| text.chars().count() > MAX_CONFIGURED_CHARS) {
                return Err(format!("“{key}” may have {MAX_CONFIGURED} entries of {MAX_CONFIGURED_CHARS} characters"));
            }
        }
        if let Some(name) = hidden_names.iter().find(|name| squash(name).is_empty() || name.contains(['*', '.'])) {
            let advice = "Give a part of one key, such as community, with no dot or wildcard";
            return Err(format!("“{}” in “hidden_names” is not a name. {advice}", shorten(name, 80)));
        }
        let is_malformed = |path: &&String| path.split('.').any(str::is_empty) || path.contains(['"', '\'']);
        if let Some(path) = shown_paths.iter().find(is_malformed) {
            let advice = "Write it as vault.token_ttl, with no quotes, and with ? for a dot inside a key";
            return Err(format!("“{}” in “shown_paths” is not a path. {advice}", shorten(path, 80)));
        }
        Ok(Self::with(hidden_names.iter().map(|name| squash(name)).collect(), shown_paths))
    }

    /// Whether the value at this path is secret. A value that is not may still hold secret ones.
    pub fn is_secret(&self, path: &FactPath) -> bool {
        self.is_secret_at(path.keys())
    }

    pub fn is_any_secret(&self, paths: &[FactPath]) -> bool {
        paths.iter().any(|path| self.is_secret(path))
    }

    /// Replaces each secret value, at any depth, with a placeholder. The answer is whether there was one.
    pub fn hide_in(&self, object: &mut JsonObject) -> bool {
        self.hide_in_each(&mut Vec::new(), false, entries_of(object))
    }

    /// Gives the value of the fact at `path` as [`Self::hide_in`] leaves it. Nothing is found inside a secret.
    pub fn shown_fact<'a>(&self, path: &FactPath, value: &'a Value) -> Option<Cow<'a, Value>> {
        if self.first_hidden_prefix(path.keys()).is_some_and(|prefix| prefix.len() < path.keys().len()) {
            return None;
        }
        if !is_container(value) && !self.is_secret(path) {
            return Some(Cow::Borrowed(value));
        }
        let mut shown = value.clone();
        let was_hidden = self.hide_at(&mut path.keys().iter().map(Cow::from).collect(), &mut shown);
        Some(if was_hidden { Cow::Owned(shown) } else { Cow::Borrowed(value) })
    }

    /// Cuts a path after the key whose whole value is hidden, since the keys inside a secret are secret too.
    pub fn shown_path(&self, path: &FactPath) -> FactPath {
        let prefix = self.first_hidden_prefix(path.keys());
        prefix.and_then(|keys| FactPath::of(keys.iter().map(String::as_str))).unwrap_or_else(|| path.clone())
    }

    fn with(added: Vec<String>, shown_paths: &[String]) -> Self {
        let shown_paths: Vec<_> = shown_paths.iter().cloned().chain(ALWAYS_SHOWN.map(str::to_owned)).collect();
        let parse =
            |path: &String| path.strip_prefix("facts.").unwrap_or(path).split('.').map(WildMatch::new).collect();
        Self { added, patterns: shown_paths.iter().map(parse).collect(), shown_paths }
    }

    fn is_secret_name(&self, name: &str) -> bool {
        says_secret(name) || has_added_part(name, &self.added)
    }

    fn is_secret_at(&self, keys: &[impl AsRef<str>]) -> bool {
        let exempt = self.patterns.iter().filter(|pattern| pattern.len() <= keys.len() && agrees(pattern, keys));
        let exempt_length = exempt.map(Vec::len).max().unwrap_or(0);
        (exempt_length..keys.len()).any(|depth| {
            let name = keys[depth].as_ref();
            (says_secret(name) && !names_software(&keys[..depth], name)) || has_added_part(name, &self.added)
        })
    }

    /// Whether an exempt path goes on beneath these keys.
    fn has_exemption_beneath(&self, keys: &[impl AsRef<str>]) -> bool {
        self.patterns.iter().any(|pattern| pattern.len() > keys.len() && agrees(pattern, keys))
    }

    /// The shortest start of a path whose whole value is replaced.
    fn first_hidden_prefix<'a>(&self, keys: &'a [String]) -> Option<&'a [String]> {
        let mut prefixes = (1..=keys.len()).map(|length| &keys[..length]);
        prefixes.find(|prefix| self.is_secret_at(prefix) && !self.has_exemption_beneath(prefix))
    }

    /// Hides the value at `path` if it is secret, or else the secrets inside it.
    fn hide_at<'a>(&self, path: &mut Vec<Cow<'a, str>>, value: &'a mut Value) -> bool {
        let is_secret = self.is_secret_at(path);
        if is_secret && !value.is_null() && !(is_container(value) && self.has_exemption_beneath(path)) {
            *value = HIDDEN.into();
            return true;
        }
        match value {
            Value::Object(map) => self.hide_in_each(path, is_secret, entries_of(map)),
            Value::Array(items) => {
                let entries = items.iter_mut().enumerate().map(|(index, item)| (index.to_string().into(), item));
                self.hide_in_each(path, is_secret, entries)
            }
            _ => false,
        }
    }

    fn hide_in_each<'a>(
        &self,
        path: &mut Vec<Cow<'a, str>>,
        is_inside_secret: bool,
        entries: impl Iterator<Item = (Cow<'a, str>, &'a mut Value)>,
    ) -> bool {
        let mut was_hidden = false;
        for (key, value) in entries {
            // Most entries are plain values, which their own keys are enough to judge.
            if is_inside_secret || is_container(value) || self.is_secret_name(&key) {
                path.push(key);
                was_hidden |= self.hide_at(path, value);
                path.pop();
            }
        }
        was_hidden
    }
}

/// Whether a value is the placeholder for a secret, or holds it at any depth.
pub fn holds_placeholder(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(holds_placeholder),
        Value::Object(map) => map.values().any(holds_placeholder),
        Value::String(text) => {
            let is_masked = |prefix| text.contains(&format!("{prefix}{HIDDEN}"));
            text == HIDDEN || OWN_SECRET_PREFIXES.into_iter().any(is_masked)
        }
        _ => false,
    }
}

fn entries_of(map: &mut JsonObject) -> impl Iterator<Item = (Cow<'_, str>, &mut Value)> {
    map.iter_mut().map(|(key, value)| (key.into(), value))
}

fn is_container(value: &Value) -> bool {
    value.is_object() || value.is_array()
}

/// Whether each key matches its pattern, as far as both go.
fn agrees(pattern: &[WildMatch], keys: &[impl AsRef<str>]) -> bool {
    pattern.iter().zip(keys).all(|(pattern, key)| pattern.matches(key.as_ref()))
}
