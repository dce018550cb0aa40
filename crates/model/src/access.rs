//! Who may do what.

use serde::{Deserialize, Serialize};

words! {
    /// What a user or a token is trusted with.
    pub enum Access { Viewer, Operator, Signer, Admin }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display)]
pub enum Permission {
    #[strum(to_string = "read the fleet")]
    Read,
    /// Apart from `Read` because these can hold whatever a manifest or a task wrote.
    #[strum(to_string = "read job output, resource parameters and diffs")]
    ReadOutput,
    #[strum(to_string = "write and run workflows")]
    Operate,
    #[strum(to_string = "sign, reject and revoke certificates, or make enrolment tokens")]
    Sign,
    #[strum(to_string = "manage roles, the signing policy, the CA, sources, users and tokens")]
    Administer,
    #[strum(to_string = "classify nodes")]
    Classify,
    #[strum(to_string = "query as PuppetDB is queried")]
    Query,
    #[strum(to_string = "send commands and reports")]
    Submit,
}

impl Access {
    pub fn allows(self, permission: Permission) -> bool {
        match permission {
            Permission::Read | Permission::Classify => true,
            Permission::Query | Permission::Submit => false,
            Permission::ReadOutput | Permission::Operate => matches!(self, Self::Operator | Self::Admin),
            Permission::Sign => matches!(self, Self::Signer | Self::Admin),
            Permission::Administer => self == Self::Admin,
        }
    }
}

/// A signed-in user, or the holder of a token.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Identity {
    pub name: String,
    pub access: Access,
}
