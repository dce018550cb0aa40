//! A row of data, which holds only the fields that a query uses.

use chrono::{DateTime, SecondsFormat, Utc};
use serde_json::Value;

use crate::{Field, Filter, Query};

/// The name and value of each field that a query uses. A field is unknown until it is set, which differs from being
/// null.
#[derive(Debug, Clone)]
pub struct Row(Vec<(&'static str, Option<Value>)>);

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

    fn with_fields(fields: Vec<&Field>) -> Self {
        let mut names: Vec<_> = fields.iter().map(|field| field.name).collect();
        names.sort_unstable();
        names.dedup();
        Self(names.into_iter().map(|name| (name, None)).collect())
    }

    /// Sets a field. `value` is called only if the query uses the field.
    pub fn set<T: Into<Value>>(&mut self, name: &str, value: impl FnOnce() -> T) {
        if let Some((_, slot)) = self.0.iter_mut().find(|(known, _)| *known == name) {
            *slot = Some(value().into());
        }
    }

    /// Sets a field to a time, or to null.
    pub fn set_time(&mut self, name: &str, at: Option<DateTime<Utc>>) {
        self.set(name, || at.map(time_text));
    }

    /// Makes a field unknown again.
    pub fn forget(&mut self, name: &str) {
        if let Some((_, slot)) = self.0.iter_mut().find(|(known, _)| *known == name) {
            *slot = None;
        }
    }

    /// Makes every field unknown again, so that the row can be reused.
    pub fn clear(&mut self) {
        for (_, slot) in &mut self.0 {
            *slot = None;
        }
    }

    /// Returns a field's value, or `None` if it is unknown.
    pub(crate) fn get(&self, name: &str) -> Option<&Value> {
        self.0.iter().find(|(known, _)| *known == name)?.1.as_ref()
    }
}

/// Formats a time for a row. Times in this form can be compared as text.
pub(crate) fn time_text(at: DateTime<Utc>) -> String {
    at.to_rfc3339_opts(SecondsFormat::Millis, true)
}
