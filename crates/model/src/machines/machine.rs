//! Machines that Thenward has asked a provider for.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use crate::executions::execution::ExecutionId;

/// The name that is recorded as the creator of bootstrap tokens. No user or token can have this name.
pub const BOOTSTRAP: &str = "(bootstrap)";
/// The start of every [`Machine::mark`].
pub const MARK_PREFIX: &str = "thenward-";

words! {
    /// The stage that a provisioned machine has reached. A `wanted` machine has not been requested from its provider
    /// yet. A `stranded` machine did not enrol in time, or its node was decommissioned, and it is kept for inspection.
    pub enum Phase {
        /// The machine is recorded, and its provider has not been asked for it yet.
        Wanted,
        /// The provider has been asked for the machine, and may have created it.
        Creating,
        /// The machine exists, and its agent has not connected yet.
        Booting,
        /// The machine's agent has connected.
        Ready,
        /// The machine did not enrol in time, or its node was decommissioned. It is kept for a person to inspect.
        Stranded,
        Destroying,
        Gone,
    }
}

/// A machine that Thenward has asked a provider for.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Machine {
    /// The name of the machine, and of its node.
    pub name: String,
    pub provider: String,
    pub role: String,
    pub state: Phase,
    /// A unique label by which Thenward recognises the machine in its provider's list. The provider keeps it as a tag,
    /// or as the machine's name.
    pub mark: String,
    /// The machine's id at its provider.
    pub instance: Option<String>,
    pub address: Option<String>,
    /// The last error, with the provider's own message if it gave one.
    pub error: Option<String>,
    /// The execution that asked for the machine.
    pub execution: ExecutionId,
    pub created_at: DateTime<Utc>,
    /// The deadline for the machine to enrol.
    pub enrol_by: DateTime<Utc>,
}

/// The status of a provider in the server's config file.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct ProviderStatus {
    pub name: String,
    /// The kind of provider, such as `ec2`.
    pub kind: String,
    /// When the provider's machines were last listed.
    pub read_at: Option<DateTime<Utc>>,
    /// Why the last attempt to list the machines failed.
    pub error: Option<String>,
}

impl Phase {
    /// Whether a machine in this phase counts towards a step's `total` and a group's size.
    pub fn is_alive(self) -> bool {
        self <= Self::Ready
    }
}

/// Turns a role's name into the start of a valid host name, so that `role::web` becomes `role-web`.
pub fn host_name_prefix(role: &str) -> String {
    let words: Vec<_> = role.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    words.join("-").to_ascii_lowercase().chars().take(40).collect()
}
