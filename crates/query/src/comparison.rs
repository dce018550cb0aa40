//! Compares JSON values as PostgreSQL does, and so as PuppetDB does.

use std::cmp::Ordering;

use serde_json::Value;

/// Orders two values as `jsonb` does. Different types are in the order null, string, number, boolean, array, object.
pub fn compare(left: &Value, right: &Value) -> Ordering {
    match (left, right) {
        (Value::String(left), Value::String(right)) => left.cmp(right),
        (Value::Number(left), Value::Number(right)) => match left.as_i128().zip(right.as_i128()) {
            Some((left, right)) => left.cmp(&right),
            None => left.as_f64().partial_cmp(&right.as_f64()).unwrap_or(Ordering::Equal),
        },
        (Value::Bool(left), Value::Bool(right)) => left.cmp(right),
        (Value::Array(left), Value::Array(right)) => {
            let items = left.iter().zip(right).map(|(left, right)| compare(left, right));
            left.len().cmp(&right.len()).then_with(|| first_difference(items))
        }
        (Value::Object(left), Value::Object(right)) => {
            let entries = left.iter().zip(right).map(|((left_key, left), (right_key, right))| {
                left_key.cmp(right_key).then_with(|| compare(left, right))
            });
            left.len().cmp(&right.len()).then_with(|| first_difference(entries))
        }
        _ => type_rank(left).cmp(&type_rank(right)),
    }
}

/// Returns the first outcome that is not `Equal`, or `Equal` if there is none.
pub fn first_difference(mut outcomes: impl Iterator<Item = Ordering>) -> Ordering {
    outcomes.find(|outcome| outcome.is_ne()).unwrap_or(Ordering::Equal)
}

fn type_rank(value: &Value) -> u8 {
    match value {
        Value::Null => 0,
        Value::String(_) => 1,
        Value::Number(_) => 2,
        Value::Bool(_) => 3,
        Value::Array(_) => 4,
        Value::Object(_) => 5,
    }
}

/// Whether `whole` contains `part`, by the rules that the `@>` operator of `jsonb` uses below the top level.
pub fn contains(whole: &Value, part: &Value) -> bool {
    match (whole, part) {
        (Value::Array(whole), Value::Array(part)) => {
            part.iter().all(|part| whole.iter().any(|item| contains(item, part)))
        }
        (Value::Object(whole), Value::Object(part)) => {
            part.iter().all(|(key, part)| whole.get(key).is_some_and(|item| contains(item, part)))
        }
        _ => compare(whole, part).is_eq(),
    }
}

/// Returns the text of a value that a regular expression is matched against.
///
/// The text is as PostgreSQL writes it, with spaces after separators and with an object's shorter keys first.
pub fn as_text(value: &Value) -> String {
    let inner = |value: &Value| if value.is_string() { value.to_string() } else { as_text(value) };
    match value {
        Value::String(text) => text.clone(),
        Value::Array(items) => format!("[{}]", items.iter().map(inner).collect::<Vec<_>>().join(", ")),
        Value::Object(map) => {
            let mut entries: Vec<_> = map.iter().collect();
            entries.sort_by_key(|(key, _)| key.len());
            let entries =
                entries.into_iter().map(|(key, value)| format!("{}: {}", Value::from(key.as_str()), inner(value)));
            format!("{{{}}}", entries.collect::<Vec<_>>().join(", "))
        }
        other => other.to_string(),
    }
}

/// A value that sorts and groups by [`compare`]. `None` is SQL's NULL, which sorts last.
#[derive(Debug, Clone)]
pub struct Key(pub Option<Value>);

impl Key {
    /// Makes the key a copy of `value`. One text is written over another with no allocation.
    pub fn assign(&mut self, value: Option<&Value>) {
        match (&mut self.0, value) {
            (Some(Value::String(own)), Some(Value::String(text))) => own.clone_from(text),
            (own, value) => *own = value.cloned(),
        }
    }

    /// Estimates the memory that the key takes.
    pub fn bytes(&self) -> usize {
        self.0.as_ref().map_or(size_of::<Self>(), bytes_of)
    }
}

/// Estimates the memory that a parsed value takes.
fn bytes_of(value: &Value) -> usize {
    /// A map's smallest block has room for eleven entries.
    const MAP_BYTES: usize = 640;
    const BLOCK_BYTES: usize = 24;
    let entry = |(key, value): (&String, &Value)| 3 * BLOCK_BYTES + key.len() + bytes_of(value);
    let contents = match value {
        Value::String(text) => BLOCK_BYTES + text.len(),
        Value::Array(items) => BLOCK_BYTES + items.iter().map(bytes_of).sum::<usize>(),
        Value::Object(map) => MAP_BYTES + map.iter().map(entry).sum::<usize>(),
        _ => 0,
    };
    size_of::<Value>() + contents
}

/// Orders two values as a [`Key`] does.
pub fn compare_nullable(left: Option<&Value>, right: Option<&Value>) -> Ordering {
    match (left, right) {
        (Some(left), Some(right)) => compare(left, right),
        (left, right) => left.is_none().cmp(&right.is_none()),
    }
}

impl Ord for Key {
    fn cmp(&self, other: &Self) -> Ordering {
        compare_nullable(self.0.as_ref(), other.0.as_ref())
    }
}

impl PartialOrd for Key {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Key {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Key {}
