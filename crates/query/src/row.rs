//! A row of data, which holds only the fields that a query uses.

use std::sync::OnceLock;

use chrono::{DateTime, Datelike, SecondsFormat, Timelike, Utc};
use serde_json::Value;

use crate::entity::Kind;
use crate::{Field, Filter, Query};

/// The name and value of each field that a query uses. A field is unknown until it is set, which differs from being
/// null.
#[derive(Debug, Clone)]
pub struct Row(Vec<Slot>);

/// One field of a row. It keeps its buffers from one value to the next.
#[derive(Debug, Clone, Default)]
struct Slot {
    name: &'static str,
    form: Form,
    value: Value,
    json: String,
    /// The value of `json`, once something has needed it.
    parsed: OnceLock<Value>,
}

/// Which part of a slot holds the field's value.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
enum Form {
    #[default]
    Unknown,
    Value,
    Json,
}

impl Row {
    /// Returns a row with every field that the query uses, all unknown.
    pub fn for_query(query: &Query) -> Self {
        Self::with_fields(query.fields())
    }

    /// Returns a row with every field that the filter uses, all unknown.
    pub fn for_filter(filter: &Filter) -> Self {
        let mut fields = Vec::new();
        filter.add_fields(&mut fields);
        Self::with_fields(fields)
    }

    /// Returns a row without the fields that only the filter uses, for rows that are known to match.
    pub fn for_answer(query: &Query) -> Self {
        Self::with_fields(query.answer_fields())
    }

    fn with_fields(fields: Vec<&Field>) -> Self {
        let mut names: Vec<_> = fields.iter().map(|field| field.name).collect();
        names.sort_unstable();
        names.dedup();
        Self(names.into_iter().map(|name| Slot { name, ..Slot::default() }).collect())
    }

    /// Whether the row has a place for the field.
    #[inline]
    pub fn has(&self, name: &str) -> bool {
        self.0.iter().any(|slot| slot.name == name)
    }

    /// Sets a field. `value` is called only if the query uses the field.
    #[inline]
    pub fn set<T: Into<Value>>(&mut self, name: &str, value: impl FnOnce() -> T) {
        self.set_in_place(name, |place| *place = value().into());
    }

    /// Sets a field by changing the value that it last had, which spares building a similar one again.
    #[inline]
    pub fn set_in_place(&mut self, name: &str, change: impl FnOnce(&mut Value)) {
        if let Some(slot) = self.slot_mut(name) {
            slot.form = Form::Value;
            change(&mut slot.value);
        }
    }

    /// Sets a field to a text, in the buffer of its last one.
    #[inline]
    pub fn set_text(&mut self, name: &str, text: &str) {
        self.set_in_place(name, |place| empty_text(place).push_str(text));
    }

    /// Sets a field to a text, or to null.
    #[inline]
    pub fn set_optional_text(&mut self, name: &str, text: Option<&str>) {
        match text {
            Some(text) => self.set_text(name, text),
            None => self.set(name, || ()),
        }
    }

    /// Sets a field to the JSON that `write` appends to an empty text. It is called only if the query uses the field.
    ///
    /// The JSON must be valid, since an answer copies it as it is. It is parsed only if the query looks inside it.
    #[inline]
    pub fn set_json(&mut self, name: &str, write: impl FnOnce(&mut String)) {
        if let Some(slot) = self.slot_mut(name) {
            slot.form = Form::Json;
            slot.parsed.take();
            slot.json.clear();
            write(&mut slot.json);
        }
    }

    /// Sets a field to a time, or to null.
    #[inline]
    pub fn set_time(&mut self, name: &str, at: Option<DateTime<Utc>>) {
        self.set_in_place(name, |place| match at {
            Some(at) => push_time(empty_text(place), at),
            None => *place = Value::Null,
        });
    }

    /// Makes a field unknown again.
    #[inline]
    pub fn forget(&mut self, name: &str) {
        if let Some(slot) = self.slot_mut(name) {
            slot.form = Form::Unknown;
        }
    }

    /// Makes every field unknown again, so that the row can be reused.
    pub fn clear(&mut self) {
        for slot in &mut self.0 {
            slot.form = Form::Unknown;
        }
    }

    /// Returns a field's value, or `None` if it is unknown.
    pub(crate) fn get(&self, name: &str) -> Option<&Value> {
        self.slot(name)?.value()
    }

    /// Returns the part of a field's value that `field` names, or `None` for SQL's NULL.
    pub(crate) fn value_of(&self, field: &Field) -> Option<&Value> {
        field.value_in(self.get(field.name)?)
    }

    /// Appends [`Self::value_of`] as JSON. It appends nothing for SQL's NULL.
    pub(crate) fn write(&self, field: &Field, output: &mut Vec<u8>) {
        let Some(slot) = self.slot(field.name) else { return };
        if slot.form != Form::Json || !field.path.is_empty() {
            write_value(slot.value().and_then(|top| field.value_in(top)), output);
        } else if field.kind == Kind::Value || slot.json != "null" {
            output.extend_from_slice(slot.json.as_bytes());
        }
    }

    fn slot(&self, name: &str) -> Option<&Slot> {
        // Both names come from the entity's table of fields, so they are nearly always at one address.
        let same_address = self.0.iter().find(|slot| std::ptr::eq(slot.name, name));
        same_address.or_else(|| self.0.iter().find(|slot| slot.name == name))
    }

    #[inline]
    fn slot_mut(&mut self, name: &str) -> Option<&mut Slot> {
        self.0.iter_mut().find(|slot| slot.name == name)
    }
}

impl Slot {
    fn value(&self) -> Option<&Value> {
        // Parsing fails only for a number that is too large for any type. Such a value is taken as text.
        let parse = || serde_json::from_str(&self.json).unwrap_or_else(|_| self.json.as_str().into());
        match self.form {
            Form::Unknown => None,
            Form::Value => Some(&self.value),
            Form::Json => Some(self.parsed.get_or_init(parse)),
        }
    }
}

/// Appends a value as JSON. It appends nothing for SQL's NULL.
pub(crate) fn write_value(value: Option<&Value>, output: &mut Vec<u8>) {
    if let Some(value) = value {
        serde_json::to_writer(output, value).expect("a value can be written to memory");
    }
}

/// Makes the value an empty text, which keeps the buffer of the text that it was.
fn empty_text(place: &mut Value) -> &mut String {
    if !place.is_string() {
        *place = Value::String(String::new());
    }
    let Value::String(text) = place else { unreachable!("the value has been made a text") };
    text.clear();
    text
}

/// Formats a time for a row. Times in this form can be compared as text.
pub(crate) fn time_text(at: DateTime<Utc>) -> String {
    at.to_rfc3339_opts(SecondsFormat::Millis, true)
}

/// Appends [`time_text`], with no allocation unless the time is a leap second or its year lacks four digits.
fn push_time(text: &mut String, at: DateTime<Utc>) {
    let time = at.naive_utc();
    let millisecond = time.nanosecond() / 1_000_000;
    let (Ok(year @ ..=9999), ..=999) = (u32::try_from(time.year()), millisecond) else {
        return text.push_str(&time_text(at));
    };
    let mut push = |number: u32, places: &[u32], separator: char| {
        text.extend(places.iter().map(|place| char::from(b'0' + (number / place % 10) as u8)));
        text.push(separator);
    };
    push(year, &[1000, 100, 10, 1], '-');
    push(time.month(), &[10, 1], '-');
    push(time.day(), &[10, 1], 'T');
    push(time.hour(), &[10, 1], ':');
    push(time.minute(), &[10, 1], ':');
    push(time.second(), &[10, 1], '.');
    push(millisecond, &[100, 10, 1], 'Z');
}
