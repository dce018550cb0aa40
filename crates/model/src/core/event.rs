//! Events: what happened, in one gapless order.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use super::event_kind::{EventKind, patterns};
use crate::JsonObject;
use crate::core::audit::Change;
use crate::core::list::List;
use crate::executions::execution::{Execution, ExecutionId};

/// Every key that some event's `details` has.
pub const DETAILS: [&str; 13] = [
    "check",
    "collected_by",
    "fact",
    "from",
    "group",
    "instance",
    "provider",
    "resource",
    "role",
    "to",
    "trigger",
    "type",
    "workflow",
];

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Event {
    pub id: i64,
    pub at: DateTime<Utc>,
    /// The user or token that caused it, if one did.
    pub actor: Option<String>,
    #[serde(flatten)]
    pub what: NewEvent,
}

/// An event before the log has given it a place.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct NewEvent {
    /// `SUBJECT.WHAT_HAPPENED`, such as `node.joined`.
    #[serde(rename = "type")]
    #[cfg_attr(feature = "openapi", schema(value_type = String))]
    pub kind: EventKind,
    pub node: Option<String>,
    /// The one that it happened in, or whose job was running on its node.
    pub execution: Option<ExecutionId>,
    pub message: String,
    /// What a trigger's `where` can test.
    #[serde(default)]
    #[cfg_attr(feature = "openapi", schema(value_type = Object))]
    pub details: JsonObject,
    /// For the audit log alone.
    #[serde(skip)]
    pub change: Option<Box<Change>>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::IntoParams), into_params(parameter_in = Query))]
#[serde(default)]
pub struct EventFilter {
    /// Types such as `node.joined` or `run.*`, with commas between them.
    #[serde(rename = "type")]
    pub kinds: Option<String>,
    pub node: Option<String>,
    pub execution: Option<ExecutionId>,
    /// Part of the message.
    pub search: Option<String>,
    /// One of `details`, as `group=web`.
    pub detail: Option<String>,
}

/// What led to an event, and what it led to.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Chain {
    #[serde(flatten)]
    pub event: Event,
    /// The nearest first.
    pub causes: Vec<Link>,
    /// Each is followed by those that it led to.
    pub effects: Vec<Link>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Link {
    /// From the event, starting at 1.
    pub distance: u32,
    pub execution: Execution,
    /// The first few of the events that it was started for.
    pub events: List<Event>,
}

impl NewEvent {
    pub fn new(kind: EventKind, message: impl Into<String>) -> Self {
        Self { kind, node: None, execution: None, message: message.into(), details: JsonObject::new(), change: None }
    }

    pub fn on_node(self, node: &str) -> Self {
        Self { node: Some(node.to_owned()), ..self }
    }

    pub fn in_execution(self, execution: ExecutionId) -> Self {
        Self { execution: Some(execution), ..self }
    }

    /// It is audited if a person or a token brings it about. `()` stands for nothing.
    pub fn changing(self, target: impl ToString, before: impl Serialize, after: impl Serialize) -> Self {
        Self { change: Some(Change::new(target, before, after).into()), ..self }
    }

    pub fn with(mut self, detail: &str, value: impl Into<Value>) -> Self {
        self.details.insert(detail.to_owned(), value.into());
        self
    }
}

impl EventFilter {
    pub fn patterns(&self) -> impl Iterator<Item = &str> {
        self.kinds.iter().flat_map(|kinds| kinds.split(',')).map(str::trim).filter(|pattern| !pattern.is_empty())
    }
}
