//! The users and tokens that a restore has suspended, until an admin confirms or removes each.

use std::fmt;
use std::str::FromStr;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use crate::access::account::{AccountId, SignIn};
use crate::core::text::shorten;

words! {
    /// A kind of thing that a restore suspends. A service account is a `user`.
    pub enum SuspendedKind { User, ApiToken, EnrolmentToken, ChefToken }
}

/// Names one user or token. Its text is `KIND:ID`, such as `api_token:3`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct SuspendedId {
    pub kind: SuspendedKind,
    pub number: i64,
}

/// A user or a token that is refused until an admin confirms it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Suspended {
    /// The kind and a number, such as `api_token:3`.
    #[cfg_attr(feature = "openapi", schema(value_type = String))]
    pub id: SuspendedId,
    pub kind: SuspendedKind,
    /// The name of a user or an API token, or the number of another token.
    pub name: String,
    /// How a user signs in. It is null for a token.
    pub sign_in: Option<SignIn>,
    /// What the user or the token may do once it is confirmed.
    pub allows: String,
    /// The name of a token's owner. It is null for a user, and for a token that the command line made.
    pub owner: Option<String>,
    pub created_at: DateTime<Utc>,
}

/// The users and tokens to confirm, or to remove.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(deny_unknown_fields)]
pub struct SuspendedIds {
    /// The `id` of each user or token, such as `api_token:3`.
    #[cfg_attr(feature = "openapi", schema(value_type = Vec<String>))]
    pub items: Vec<SuspendedId>,
}

impl SuspendedKind {
    /// What people call one such thing.
    pub fn noun(self) -> &'static str {
        match self {
            Self::User => "user",
            Self::ApiToken => "API token",
            Self::EnrolmentToken => "enrolment token",
            Self::ChefToken => "Chef token",
        }
    }
}

impl From<AccountId> for SuspendedId {
    fn from(account: AccountId) -> Self {
        match account {
            AccountId::User(number) => Self { kind: SuspendedKind::User, number },
            AccountId::Token(number) => Self { kind: SuspendedKind::ApiToken, number },
        }
    }
}

impl fmt::Display for SuspendedId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}:{}", self.kind, self.number)
    }
}

impl FromStr for SuspendedId {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parsed = text
            .split_once(':')
            .and_then(|(kind, number)| Some(Self { kind: kind.parse().ok()?, number: number.parse().ok()? }));
        parsed.ok_or_else(|| format!("“{}” is not an id such as user:2 or api_token:3", shorten(text, 80)))
    }
}

impl TryFrom<String> for SuspendedId {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<SuspendedId> for String {
    fn from(id: SuspendedId) -> Self {
        id.to_string()
    }
}
