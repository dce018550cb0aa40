//! Events: what happened, in one gapless order.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use crate::execution::ExecutionId;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Event {
    pub id: i64,
    pub at: DateTime<Utc>,
    /// The user or token that caused it, if one did.
    pub actor: Option<String>,
    #[serde(flatten)]
    pub what: Happening,
}

/// An event before the log has given it a place.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Happening {
    /// `SUBJECT.WHAT_HAPPENED`, such as `node.joined`.
    #[serde(rename = "type")]
    pub kind: String,
    pub node: Option<String>,
    pub execution: Option<ExecutionId>,
    pub message: String,
}

words! {
    pub enum Subject { Approval, Ca, Certificate, Execution, Image, Job, Node, Policy, Role, Run, Source, Step, Token, User, View, Workflow }
}

impl Happening {
    pub fn new(subject: Subject, what: impl std::fmt::Display, message: impl Into<String>) -> Self {
        Self { kind: format!("{subject}.{what}"), node: None, execution: None, message: message.into() }
    }

    pub fn on_node(self, node: &str) -> Self {
        Self { node: Some(node.to_owned()), ..self }
    }

    pub fn in_execution(self, execution: ExecutionId) -> Self {
        Self { execution: Some(execution), ..self }
    }
}
