//! The event log, which records what happened in one order, with no gaps between ids.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use super::event_kind::{EventKind, patterns};
use crate::JsonObject;
use crate::core::audit::Change;
use crate::core::list::List;
use crate::executions::execution::{Execution, ExecutionId};

/// Every key that can appear in an event's `details`.
pub const DETAILS: [&str; 19] = [
    "branch",
    "check",
    "collected_by",
    "commit",
    "environment",
    "fact",
    "failed_nodes",
    "from",
    "group",
    "instance",
    "provider",
    "repository",
    "resource",
    "role",
    "run",
    "to",
    "trigger",
    "type",
    "workflow",
];

/// An entry of the event log.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Event {
    /// The event's position in the log. Ids have no gaps.
    pub id: i64,
    pub at: DateTime<Utc>,
    /// The user or token that caused the event, if one did.
    pub actor: Option<String>,
    #[serde(flatten)]
    pub what: NewEvent,
}

/// The content of an event, without the id and the time that the log gives it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct NewEvent {
    /// The event's type, in the form `SUBJECT.WHAT_HAPPENED`, such as `node.joined`.
    #[serde(rename = "type")]
    #[cfg_attr(feature = "openapi", schema(value_type = String))]
    pub kind: EventKind,
    /// The name of the node that the event is about.
    pub node: Option<String>,
    /// The execution that the event happened in, or whose job was running on the event's node. It is null for a user
    /// who may not see that execution.
    pub execution: Option<ExecutionId>,
    pub message: String,
    /// Further values that depend on the event's type. A trigger's `where` can test them.
    #[serde(default)]
    #[cfg_attr(feature = "openapi", schema(value_type = Object))]
    pub details: JsonObject,
    /// The change to record in the audit log. It is not stored with the event.
    #[serde(skip)]
    pub change: Option<Box<Change>>,
}

/// The conditions that listed events must meet.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::IntoParams), into_params(parameter_in = Query))]
#[serde(default)]
pub struct EventFilter {
    /// Event types or patterns, such as `node.joined` or `run.*`, separated by commas.
    #[serde(rename = "type")]
    pub kinds: Option<String>,
    pub node: Option<String>,
    /// Text to find in the node's name, in either case.
    pub node_search: Option<String>,
    pub execution: Option<ExecutionId>,
    /// Text to find in the message.
    pub search: Option<String>,
    /// A key and a value that the event's `details` must have, such as `group=web`.
    pub detail: Option<String>,
}

/// An event, with the executions that led to it and those that it led to.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Chain {
    #[serde(flatten)]
    pub event: Event,
    /// The executions that led to the event, nearest first.
    pub causes: Vec<Link>,
    /// The executions that the event led to. Each one is followed by those that it led to in turn.
    pub effects: Vec<Link>,
}

/// One execution in an event's chain of causes or effects.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Link {
    /// How many links away from the event the execution is, starting at 1.
    pub distance: u32,
    pub execution: Execution,
    /// The first few of the events that the execution was started for.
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

    /// Attaches a change, which goes into the audit log if a person or a token caused the event. Pass `()` as `before`
    /// or `after` where there is no value.
    pub fn changing(self, target: impl ToString, before: impl Serialize, after: impl Serialize) -> Self {
        Self { change: Some(Change::new(target, before, after).into()), ..self }
    }

    /// Attaches a change that has been made already, as [`Self::changing`] does.
    pub fn with_change(self, change: &Change) -> Self {
        Self { change: Some(change.clone().into()), ..self }
    }

    /// Adds one key to the event's `details`.
    pub fn with(mut self, detail: &str, value: impl Into<Value>) -> Self {
        self.details.insert(detail.to_owned(), value.into());
        self
    }
}

impl EventFilter {
    /// Returns each type or pattern in `kinds`.
    pub fn patterns(&self) -> impl Iterator<Item = &str> {
        self.kinds.iter().flat_map(|kinds| kinds.split(',')).map(str::trim).filter(|pattern| !pattern.is_empty())
    }
}
