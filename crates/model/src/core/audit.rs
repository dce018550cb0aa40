//! The audit log: who did what, to what, from where, with before and after.

use std::net::IpAddr;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

words! {
    pub enum ActorKind { User, Token, Certificate, CommandLine, Stranger }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct AuditEntry {
    pub id: i64,
    pub at: DateTime<Utc>,
    pub actor: String,
    pub actor_kind: ActorKind,
    pub address: Option<String>,
    /// `SUBJECT.WHAT_HAPPENED`, as an event's type is.
    pub action: String,
    pub message: String,
    /// The name or the id of what it was done to.
    pub target: String,
    /// Null where there was nothing.
    pub before: Value,
    pub after: Value,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::IntoParams), into_params(parameter_in = Query))]
#[serde(default)]
pub struct AuditFilter {
    pub actor: Option<String>,
    /// One such as `role.saved`, or all of a subject’s as `role.*`.
    pub action: Option<String>,
    /// Part of the target, the message, the address, or what was there before or after.
    pub search: Option<String>,
    pub from: Option<DateTime<Utc>>,
    pub to: Option<DateTime<Utc>>,
}

/// Whom entries are recorded under.
#[derive(Debug, Clone)]
pub struct Author {
    pub name: String,
    pub kind: ActorKind,
    pub address: Option<IpAddr>,
}

/// It must hold no secret.
#[derive(Debug, Clone, PartialEq)]
pub struct Change {
    pub target: String,
    pub before: Value,
    pub after: Value,
}

impl Change {
    /// `()` stands for nothing.
    pub fn new(target: impl ToString, before: impl Serialize, after: impl Serialize) -> Self {
        Self { target: target.to_string(), before: json!(before), after: json!(after) }
    }
}
