//! A finished answer, and how its rows are written.

use serde_json::Value;

use crate::comparison::Key;
use crate::{Entity, Query};

/// A row's values as JSON text, each followed by [`END_OF_VALUE`]. Empty text stands for SQL's NULL.
pub(super) type Packed = Box<[u8]>;

/// No JSON text holds this byte.
const END_OF_VALUE: u8 = 0;

/// A finished answer.
#[derive(Debug)]
pub struct Rows {
    /// The number of rows before `offset` and `limit` were applied.
    pub total: usize,
    pub(super) layout: Layout,
    pub(super) rows: Vec<Packed>,
    /// For a streamed answer that has written some rows: its text that the caller has not taken yet.
    pub(super) begun: Option<Vec<u8>>,
}

/// The text around the values of a row.
#[derive(Debug)]
pub(super) struct Layout {
    /// What comes before each value, such as `,"name":`.
    prefixes: Vec<String>,
    suffix: &'static str,
}

impl Layout {
    pub fn of(query: &Query) -> Self {
        // A row of `fact_names` is written as its one value, and not as an object.
        if query.entity == Entity::FactNames && !query.summarizes() {
            return Self { prefixes: vec![String::new()], suffix: "" };
        }
        let labels = query.outputs.iter().map(|output| Value::from(output.label()));
        let prefix = |(position, label)| format!("{}{label}:", if position == 0 { '{' } else { ',' });
        let suffix = if query.outputs.is_empty() { "{}" } else { "}" };
        Self { prefixes: labels.enumerate().map(prefix).collect(), suffix }
    }

    /// Appends a row. `write` appends the value at each position in turn, or nothing for SQL's NULL.
    pub fn write_row(&self, output: &mut Vec<u8>, mut write: impl FnMut(usize, &mut Vec<u8>)) {
        for (position, prefix) in self.prefixes.iter().enumerate() {
            output.extend_from_slice(prefix.as_bytes());
            let start = output.len();
            write(position, output);
            if output.len() == start {
                output.extend_from_slice(b"null");
            }
        }
        output.extend_from_slice(self.suffix.as_bytes());
    }

    fn write_packed(&self, output: &mut Vec<u8>, row: &[u8]) {
        let mut values = unpack(row);
        self.write_row(output, |_, output| output.extend_from_slice(values.next().unwrap_or_default()));
    }
}

/// Packs a row of `width` values in `buffer`. `write` is as for [`Layout::write_row`].
pub(super) fn pack(width: usize, buffer: &mut Vec<u8>, write: impl Fn(usize, &mut Vec<u8>)) -> &[u8] {
    buffer.clear();
    for position in 0..width {
        write(position, buffer);
        buffer.push(END_OF_VALUE);
    }
    buffer
}

fn unpack(row: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut start = 0;
    memchr::memchr_iter(END_OF_VALUE, row).map(move |end| &row[std::mem::replace(&mut start, end + 1)..end])
}

impl Rows {
    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    /// The number of rows that are kept here, which leaves out those that were streamed.
    pub fn len(&self) -> usize {
        self.rows.len()
    }

    /// Passes the answer to `send` as a JSON array, in pieces. Of a streamed answer, it passes what is left.
    pub fn write_array<E>(self, mut send: impl FnMut(&[u8]) -> Result<(), E>) -> Result<(), E> {
        let mut has_begun = self.begun.is_some();
        let mut text = self.begun.unwrap_or_default();
        for row in self.rows {
            text.push(if has_begun { b',' } else { b'[' });
            has_begun = true;
            self.layout.write_packed(&mut text, &row);
            send(&text)?;
            text.clear();
        }
        text.extend_from_slice(if has_begun { b"]" } else { b"[]" });
        send(&text)
    }

    /// Returns each row as JSON text: an object, or a plain value for `fact_names`.
    pub fn into_objects(self) -> impl Iterator<Item = String> {
        self.rows.into_iter().map(move |row| {
            let mut object = Vec::with_capacity(row.len() + 24 * self.layout.prefixes.len());
            self.layout.write_packed(&mut object, &row);
            String::from_utf8(object).expect("the values were written as text")
        })
    }

    /// Returns each row as parsed JSON.
    pub fn into_values(self) -> impl Iterator<Item = Value> {
        self.into_objects().filter_map(|object| serde_json::from_str(&object).ok())
    }

    /// Returns each row's values without their labels, as a subquery needs them.
    pub(crate) fn into_tuples(self) -> impl Iterator<Item = Vec<Key>> {
        self.rows.into_iter().map(|row| unpack(&row).map(|value| Key(serde_json::from_slice(value).ok())).collect())
    }
}
