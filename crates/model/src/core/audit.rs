//! The audit log: who did what, to what, from where, with before and after.

use std::net::IpAddr;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

words! {
    /// The kind of caller in an audit entry. A `stranger` is someone whose attempt to sign in was refused.
    pub enum ActorKind { User, Token, Certificate, CommandLine, Stranger }
}

/// One entry of the audit log.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct AuditEntry {
    pub id: i64,
    pub at: DateTime<Utc>,
    /// The name of whoever acted.
    pub actor: String,
    pub actor_kind: ActorKind,
    /// The IP address that the request came from.
    pub address: Option<String>,
    /// What was done, in the form of an event's type, such as `role.saved`.
    pub action: String,
    pub message: String,
    /// The name or the id of the thing that was acted on.
    pub target: String,
    /// The target before the action. Null if there was nothing.
    pub before: Value,
    /// The target after the action. Null if nothing is left.
    pub after: Value,
}

/// The conditions that listed audit entries must meet.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::IntoParams), into_params(parameter_in = Query))]
#[serde(default)]
pub struct AuditFilter {
    /// The name of whoever acted.
    pub actor: Option<String>,
    /// One action, such as `role.saved`, or all actions on one subject, such as `role.*`.
    pub action: Option<String>,
    /// Text to find in the target, the message, the address, or the values before and after.
    pub search: Option<String>,
    pub from: Option<DateTime<Utc>>,
    pub to: Option<DateTime<Utc>>,
}

/// The caller under whose name audit entries are recorded.
#[derive(Debug, Clone)]
pub struct Author {
    pub name: String,
    pub kind: ActorKind,
    pub address: Option<IpAddr>,
}

/// A change for the audit log: what was changed, and its values before and after. The values must hold no secret.
#[derive(Debug, Clone, PartialEq)]
pub struct Change {
    pub target: String,
    pub before: Value,
    pub after: Value,
}

impl Change {
    /// Describes a change. Pass `()` as `before` or `after` where there is no value.
    pub fn new(target: impl ToString, before: impl Serialize, after: impl Serialize) -> Self {
        Self { target: target.to_string(), before: json!(before), after: json!(after) }
    }
}
