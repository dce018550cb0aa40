//! One row, holding only the fields that a query uses.

use chrono::{DateTime, SecondsFormat, Utc};
use serde_json::Value;

use crate::{Field, Filter, Query};

/// A field is unknown until it is set.
#[derive(Debug, Clone)]
pub struct Row(Vec<(&'static str, Option<Value>)>);

impl Row {
    pub fn for_query(query: &Query) -> Self {
        Self::with(query.fields())
    }

    pub fn for_filter(filter: &Filter) -> Self {
        let mut fields = Vec::new();
        filter.add_fields(&mut fields);
        Self::with(fields)
    }

    fn with(fields: Vec<&Field>) -> Self {
        let mut names: Vec<_> = fields.iter().map(|field| field.name).collect();
        names.sort_unstable();
        names.dedup();
        Self(names.into_iter().map(|name| (name, None)).collect())
    }

    /// Calls `value` only if the query uses the field.
    pub fn set<T: Into<Value>>(&mut self, name: &str, value: impl FnOnce() -> T) {
        if let Some((_, slot)) = self.0.iter_mut().find(|(known, _)| *known == name) {
            *slot = Some(value().into());
        }
    }

    pub fn set_time(&mut self, name: &str, at: Option<DateTime<Utc>>) {
        self.set(name, || at.map(time_text));
    }

    pub fn forget(&mut self, name: &str) {
        self.0.iter_mut().filter(|(known, _)| *known == name).for_each(|(_, slot)| *slot = None);
    }

    pub fn clear(&mut self) {
        self.0.iter_mut().for_each(|(_, slot)| *slot = None);
    }

    pub(crate) fn get(&self, name: &str) -> Option<&Value> {
        self.0.iter().find(|(known, _)| *known == name)?.1.as_ref()
    }
}

/// Times in this form sort as their texts do.
pub(crate) fn time_text(at: DateTime<Utc>) -> String {
    at.to_rfc3339_opts(SecondsFormat::Millis, true)
}
