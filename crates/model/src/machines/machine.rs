//! Machines that Thenward has asked a provider for.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use crate::executions::execution::ExecutionId;

/// Whom the tokens of bootstraps are recorded under. No user or token can have this name.
pub const BOOTSTRAP: &str = "(bootstrap)";
/// How every mark starts.
pub const MARK_PREFIX: &str = "thenward-";

words! {
    pub enum Phase {
        /// It is on record, and its provider has not been asked.
        Wanted,
        /// Its provider has been asked, and may have made it.
        Creating,
        Booting,
        /// Its agent has connected.
        Ready,
        /// It did not enrol in time, or its node was decommissioned. It is kept for a person to look at.
        Stranded,
        Destroying,
        Gone,
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Machine {
    /// Its node's too.
    pub name: String,
    pub provider: String,
    pub role: String,
    pub state: Phase,
    /// What its provider knows it for ours by: a tag, or its name there.
    pub mark: String,
    /// Its id at its provider.
    pub instance: Option<String>,
    pub address: Option<String>,
    /// What last went wrong, in its provider's words if it gave any.
    pub error: Option<String>,
    /// The one that asked for it.
    pub execution: ExecutionId,
    pub created_at: DateTime<Utc>,
    pub enrol_by: DateTime<Utc>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct ProviderStatus {
    pub name: String,
    pub kind: String,
    /// When its machines were last listed, and why the last try failed.
    pub read_at: Option<DateTime<Utc>>,
    pub error: Option<String>,
}

impl Phase {
    /// Whether it counts towards a total, or a group's size.
    pub fn is_alive(self) -> bool {
        self <= Self::Ready
    }
}

/// A role such as `role::web` is no start of a host's name.
pub fn prefix_for(role: &str) -> String {
    let words: Vec<_> = role.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    words.join("-").to_ascii_lowercase().chars().take(40).collect()
}
