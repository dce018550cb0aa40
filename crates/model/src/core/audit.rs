//! The audit log: who did what, to what, from where, with before and after.

use std::net::IpAddr;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

const SESSION_REFUSED: &str = "session.refused";
const PASSWORD_REFUSED: &str = "password.refused";
const REQUEST_REFUSED: &str = "request.refused";
/// The action of an entry that counts the refusals which got no entry of their own.
pub const REFUSALS_OMITTED: &str = "refusals.omitted";
/// The actions of the entries that record refusals.
pub const REFUSAL_ACTIONS: [&str; 4] = [SESSION_REFUSED, PASSWORD_REFUSED, REQUEST_REFUSED, REFUSALS_OMITTED];

words! {
    /// The kind of caller in an audit entry. A `stranger` was refused, and did not prove who they are.
    /// The `directory` is LDAP or OIDC, when a check of a user's groups changes something.
    pub enum ActorKind { User, Token, Certificate, CommandLine, Stranger, Directory }
}

/// One entry of the audit log.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct AuditEntry {
    pub id: i64,
    pub at: DateTime<Utc>,
    /// The name of whoever acted. For a failed sign-in it is the name that was tried, if that is or was a user's.
    pub actor: String,
    pub actor_kind: ActorKind,
    /// For a token, the user who owned it then, directly or through other tokens.
    #[serde(default)]
    pub owner: Option<String>,
    /// Whether the entry records a refusal, so that nothing was done.
    #[serde(default)]
    pub refused: bool,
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
    /// The name of whoever acted, or of the owner of the token that did, in any letter case.
    pub actor: Option<String>,
    /// If true, only refusals are listed. If false, refusals are left out.
    pub refused: Option<bool>,
    /// One action, such as `role.saved`, or all actions on one subject, such as `role.*`.
    pub action: Option<String>,
    /// Text to find in the target, the message, the address, or the values before and after.
    pub search: Option<String>,
    pub from: Option<DateTime<Utc>>,
    pub to: Option<DateTime<Utc>>,
}

/// The caller under whose name audit entries are recorded.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Author {
    pub name: String,
    pub kind: ActorKind,
    pub address: Option<IpAddr>,
    /// The token that the caller sent, whose owner the entries name.
    pub token: Option<TokenId>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum TokenId {
    Api(i64),
    Chef(i64),
}

/// What a caller was refused.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum RefusalKind {
    SignIn,
    /// A change of password, for which the current one was wrong.
    Password,
    Read,
    Change,
}

/// An entry that is yet to be stored.
#[derive(Debug, Clone)]
pub struct NewAuditEntry {
    pub at: DateTime<Utc>,
    pub author: Author,
    pub action: String,
    pub message: String,
    pub change: Change,
}

/// A change for the audit log: what was changed, and its values before and after. The values must hold no secret.
#[derive(Debug, Clone, PartialEq)]
pub struct Change {
    pub target: String,
    pub before: Value,
    pub after: Value,
}

impl Author {
    /// A caller of whom only the address is known.
    pub fn stranger(address: IpAddr) -> Self {
        Self { name: "(stranger)".into(), kind: ActorKind::Stranger, address: Some(address), token: None }
    }
}

impl RefusalKind {
    /// The action of the entry for such a refusal.
    pub fn action(self) -> &'static str {
        match self {
            Self::SignIn => SESSION_REFUSED,
            Self::Password => PASSWORD_REFUSED,
            Self::Read | Self::Change => REQUEST_REFUSED,
        }
    }

    /// What one such refusal is called in a sentence.
    pub fn noun(self) -> &'static str {
        match self {
            Self::SignIn => "failed sign-in",
            Self::Password => "wrong password",
            Self::Read => "refused read",
            Self::Change => "refused change",
        }
    }
}

impl Change {
    /// Describes a change. Pass `()` as `before` or `after` where there is no value.
    pub fn new(target: impl ToString, before: impl Serialize, after: impl Serialize) -> Self {
        Self { target: target.to_string(), before: json!(before), after: json!(after) }
    }
}
