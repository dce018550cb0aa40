//! Applying a folder of definitions, which a site keeps in Git.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use strum::VariantArray;

/// The file that holds the signing policy.
pub const POLICY_FILE: &str = "signing-policy.yaml";
/// The file that holds many roles, as the Roles page exports them.
pub const ROLES_FILE: &str = "roles.yaml";
pub const MAX_FILES: usize = 2000;

words! {
    /// What a file defines.
    pub enum Kind {
        Destination,
        Policy,
        Workflow,
        Check,
        Group,
        Role,
        Trait,
    }
}

words! {
    pub enum Operation {
        Create,
        Update,
        Delete,
    }
}

words! {
    /// How a stored definition compares with what was last applied.
    pub enum AppliedState {
        AsApplied,
        Edited,
        Deleted,
    }
}

impl Kind {
    /// The folder that has a file for each definition of this kind. The policy has none.
    pub fn folder(self) -> Option<String> {
        (self != Self::Policy).then(|| format!("{self}s"))
    }

    pub fn of_folder(name: &str) -> Option<Self> {
        Self::VARIANTS.iter().copied().find(|kind| kind.folder().as_deref() == Some(name))
    }
}

/// The files to apply.
// This type is not `Debug`, because a destination's file may hold a secret.
#[derive(Clone, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default, deny_unknown_fields)]
pub struct Apply {
    /// The text of each file, by its path in the folder, such as `workflows/deploy.yaml`.
    pub files: BTreeMap<String, String>,
    /// Delete the definitions that were applied before, and no longer have a file.
    pub prune: bool,
    /// Whether to apply the plan in spite of its objections.
    pub force: bool,
    /// Whether to return the plan without applying it.
    pub preview: bool,
    /// The digest of a plan. Nothing is changed unless the plan is still the same.
    pub digest: Option<String>,
}

/// What applying the files does.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct ApplyPlan {
    pub changes: Vec<PlannedChange>,
    /// The number of definitions that are already as their files say.
    pub unchanged: u64,
    /// A sentence for each effect on nodes and machines.
    pub effects: Vec<String>,
    /// A sentence for each probable mistake.
    pub warnings: Vec<String>,
    /// A sentence for each reason why the plan needs `force`.
    pub objections: Vec<String>,
    pub digest: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct PlannedChange {
    pub kind: Kind,
    pub name: String,
    pub operation: Operation,
    /// The change in the unified format, without secrets.
    pub diff: String,
}

/// A definition that is kept in a file.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Applied {
    pub kind: Kind,
    pub name: String,
    pub state: AppliedState,
    pub applied_at: DateTime<Utc>,
    pub applied_by: String,
}
