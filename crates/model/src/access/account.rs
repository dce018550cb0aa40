//! Users, and tokens for the API.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use crate::core::rights::Rights;

words! {
    /// How a user signs in. One who is `invited` has a link for choosing a password.
    pub enum SignIn { Password, Oidc, Invited }
}

words! {
    pub enum ApiTokenState { Active, Expired, Revoked }
}

/// A row of either table. Neither ever uses an id again.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AccountId {
    User(i64),
    Token(i64),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct User {
    pub name: String,
    pub rights: Rights,
    pub sign_in: SignIn,
    pub created_at: DateTime<Utc>,
    pub signed_in_at: Option<DateTime<Utc>>,
    /// Where to choose a password. Only the answer that made it has it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub link: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct ApiToken {
    pub id: i64,
    pub name: String,
    pub rights: Rights,
    pub state: ApiTokenState,
    pub created_by: String,
    pub created_at: DateTime<Utc>,
    pub expires_at: DateTime<Utc>,
    /// To within an hour.
    pub used_at: Option<DateTime<Utc>>,
    /// Only the answer that made it has it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub token: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(deny_unknown_fields)]
pub struct ApiTokenRequest {
    /// What its actions are recorded under.
    pub name: String,
    pub rights: Rights,
    /// Such as `90d`. A year by default.
    pub expires_in: Option<String>,
}
