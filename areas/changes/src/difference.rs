//! Compares the resources of two catalogs.

use std::collections::BTreeSet;
use std::time::Duration;

use serde_json::Value;
use similar::TextDiff;
use thenward_model::JsonObject;
use thenward_model::changes::difference::{ChangeKind, ParameterChange, ResourceChange};
use thenward_model::core::own_secret;
use thenward_model::core::text::shorten;

use crate::catalog::{Resources, is_sensitive, parameters};

/// The most changes of one catalog that are listed.
const MAX_CHANGES: usize = 1000;
/// Once the listed changes hold this much text, the others are listed without their parameters.
const MAX_TEXT_BYTES: usize = 1 << 20;
const MAX_DIFF_CHARS: usize = 32 << 10;
/// A longer value is shown as a diff.
const MAX_VALUE_BYTES: usize = 200;
/// After this long, a diff is finished with fewer matching lines than it could have.
const DIFF_TIMEOUT: Duration = Duration::from_millis(200);

/// Lists what differs, with classes first and then by name. Tags, files and line numbers do not count.
pub(crate) fn changes(before: &Resources, after: &Resources) -> Vec<ResourceChange> {
    let names: BTreeSet<_> = before.keys().chain(after.keys()).collect();
    let none = JsonObject::new();
    let mut changes = Vec::new();
    for name in names {
        let (change, old, new) = match (before.get(name).map(parameters), after.get(name).map(parameters)) {
            (Some(old), Some(new)) if old != new => (ChangeKind::Changed, old, new),
            (Some(old), None) => (ChangeKind::Removed, old, &none),
            (None, Some(new)) => (ChangeKind::Added, &none, new),
            _ => continue,
        };
        let keys: BTreeSet<_> = old.keys().chain(new.keys()).filter(|key| old.get(*key) != new.get(*key)).collect();
        let hides_content =
            [old, new].iter().any(|it| it.get("show_diff").is_some_and(|it| it == false || it == "false"));
        let describe = |key: &String| match hides_content && key == "content" {
            true => ParameterChange { name: key.clone(), sensitive: true, ..ParameterChange::default() },
            false => parameter_change(key, old.get(key), new.get(key)),
        };
        let parameters = keys.into_iter().map(describe).collect();
        changes.push(ResourceChange { resource: name.clone(), change, parameters, noise: None });
    }
    changes.sort_by_key(|change| !change.resource.starts_with("Class["));
    changes
}

/// Cuts a list of changes to what may be stored and shown, and gives how many are left out. Noise is cut first.
pub(crate) fn cut(changes: &mut Vec<ResourceChange>) -> u64 {
    changes.sort_by_key(|change| change.noise.is_some());
    let omitted = changes.iter().skip(MAX_CHANGES).filter(|change| change.noise.is_none()).count();
    changes.truncate(MAX_CHANGES);
    let mut bytes = 0;
    for change in changes {
        let texts = change.parameters.iter().flat_map(|it| [&it.before, &it.after, &it.diff]).flatten();
        bytes += texts.map(String::len).sum::<usize>();
        if bytes > MAX_TEXT_BYTES {
            change.parameters.clear();
        }
    }
    omitted as u64
}

fn parameter_change(name: &str, old: Option<&Value>, new: Option<&Value>) -> ParameterChange {
    let name = shorten(name, MAX_VALUE_BYTES);
    if old.into_iter().chain(new).any(is_sensitive) {
        return ParameterChange { name, sensitive: true, ..ParameterChange::default() };
    }
    let mut texts = [old, new].map(|value| value.map(text_of));
    // The number 1 and the text "1" differ only in JSON.
    if texts[0] == texts[1] {
        texts = [old, new].map(|value| value.map(Value::to_string));
    }
    let [before, after] = texts.map(|text| text.map(|text| own_secret::mask(&text).into_owned()));
    let is_long = |text: &String| text.len() > MAX_VALUE_BYTES || text.contains('\n');
    if !before.iter().chain(&after).any(is_long) {
        return ParameterChange { name, before, after, ..ParameterChange::default() };
    }
    let [before, after] = [before, after].map(Option::unwrap_or_default);
    let diff = TextDiff::configure().timeout(DIFF_TIMEOUT).diff_lines(&before, &after).unified_diff().to_string();
    ParameterChange { name, diff: Some(shorten(&diff, MAX_DIFF_CHARS)), ..ParameterChange::default() }
}

/// A large hash or list gets a line for each item, so that its diff shows only the items that differ.
fn text_of(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        other => Some(other.to_string())
            .filter(|json| json.len() <= MAX_VALUE_BYTES)
            .unwrap_or_else(|| format!("{other:#}\n")),
    }
}
