//! An event that is written as JSON once, and the filter that each stream tries on it.

use std::sync::OnceLock;

use serde_json::json;
use thenward_core::{Error, Result};
use thenward_model::core::event::{Event, EventFilter};

/// An event with its JSON, which all streams share.
pub struct SharedEvent {
    pub event: Event,
    pub json: String,
    /// The JSON of the event's details. It is written when a filter first asks for a detail.
    details: OnceLock<String>,
}

impl SharedEvent {
    pub(super) fn new(event: Event) -> Result<Self> {
        let json = serde_json::to_string(&event).map_err(Error::internal)?;
        Ok(Self { event, json, details: OnceLock::new() })
    }

    /// Whether the event meets a filter, by the rules that the store follows in SQL.
    pub(super) fn matches(&self, filter: &EventFilter) -> bool {
        let what = &self.event.what;
        let node = what.node.as_deref();
        (filter.patterns().next().is_none() || filter.patterns().any(|pattern| what.kind.matches(pattern)))
            && filter.node.as_deref().is_none_or(|wanted| node == Some(wanted))
            && filter.execution.is_none_or(|wanted| what.execution == Some(wanted))
            && filter.node_search.as_deref().is_none_or(|text| contains(node.unwrap_or_default(), text))
            && filter.search.as_deref().is_none_or(|text| contains(&what.message, text))
            && filter.detail.as_deref().is_none_or(|detail| self.has_detail(detail))
    }

    /// Whether the details have a `KEY=VALUE`.
    fn has_detail(&self, detail: &str) -> bool {
        let (key, value) = detail.split_once('=').unwrap_or((detail, ""));
        let details = self.details.get_or_init(|| json!(self.event.what.details).to_string());
        details.contains(&format!("{}:{}", json!(key), json!(value)))
    }
}

/// Whether `text` contains `part`, in either case. An empty part is found nowhere.
fn contains(text: &str, part: &str) -> bool {
    !part.is_empty() && text.as_bytes().windows(part.len()).any(|window| window.eq_ignore_ascii_case(part.as_bytes()))
}
