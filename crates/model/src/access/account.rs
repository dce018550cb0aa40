//! Users, and tokens for the API.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use crate::core::rights::Rights;

words! {
    /// How a user signs in. An `invited` user has been given a link for choosing a password.
    /// A `service` account cannot sign in, and exists to own things.
    pub enum SignIn { Password, Oidc, Ldap, Invited, Service }
}

/// What the stored id of an LDAP user starts with. That of an OIDC user starts with the provider's URL.
pub const LDAP_SUBJECT_PREFIX: &str = "ldap ";

impl SignIn {
    /// How the user signs in whom a directory or a provider knows by this id.
    pub fn of_subject(subject: &str) -> Self {
        if subject.starts_with(LDAP_SUBJECT_PREFIX) { Self::Ldap } else { Self::Oidc }
    }

    /// Whether a directory or a provider has the user's password, and its groups give their rights.
    pub fn is_external(self) -> bool {
        matches!(self, Self::Oidc | Self::Ldap)
    }
}

words! {
    /// Whether an API token can still be used. After a restore it is `suspended` until an admin confirms it.
    pub enum ApiTokenState { Active, Suspended, Expired, Revoked }
}

/// The id of a user or of an API token. Neither kind of id is ever reused.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AccountId {
    User(i64),
    Token(i64),
}

/// A person who can sign in, or a service account.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct User {
    pub name: String,
    pub rights: Rights,
    pub sign_in: SignIn,
    /// Whether the user is suspended after a restore, until an admin confirms them.
    #[serde(default)]
    pub suspended: bool,
    pub created_at: DateTime<Utc>,
    /// When the user last signed in.
    pub signed_in_at: Option<DateTime<Utc>>,
    /// The link at which the user chooses a password. Only the response that created the link includes it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub link: Option<String>,
    /// When the link of an `invited` user stops working. It is left out if the user has no link.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub link_expires_at: Option<DateTime<Utc>>,
    /// What is probably a mistake in the user's limits. Only the response to a save includes it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

impl User {
    /// The part that the user's version is made from. It tells a new user from a removed one with the same name.
    pub fn edited_part(&self) -> impl Serialize {
        (self.created_at, &self.rights)
    }
}

/// A token with which a script calls the API.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct ApiToken {
    pub id: i64,
    pub name: String,
    pub rights: Rights,
    pub state: ApiTokenState,
    /// The name of the user, service account or token that owns it. Null for the command line or the server itself.
    pub owner: Option<String>,
    #[serde(skip)]
    pub owner_id: Option<AccountId>,
    /// The user who made it, directly or through other tokens, and has therefore seen its secret.
    #[serde(skip)]
    pub maker: Option<AccountId>,
    /// Whether an admin has chosen that it outlasts its maker.
    #[serde(skip)]
    pub is_handed_over: bool,
    pub created_by: String,
    pub created_at: DateTime<Utc>,
    pub expires_at: DateTime<Utc>,
    /// When the token was last used, to within an hour.
    pub used_at: Option<DateTime<Utc>>,
    /// The secret itself. Only the response that created the token includes it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub token: Option<String>,
    /// Probable mistakes in a new token's limits, or the rights that a listed token lacks because its owner lacks them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

/// The settings for a new API token.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(deny_unknown_fields)]
pub struct ApiTokenRequest {
    /// The name under which the token's actions are recorded.
    pub name: String,
    pub rights: Rights,
    /// How long the token is valid, such as `90d`. The default is one year.
    pub expires_in: Option<String>,
    /// The service account that is to own the token. By default the caller owns it, and it stops working when the
    /// caller is removed.
    pub owner: Option<String>,
}
