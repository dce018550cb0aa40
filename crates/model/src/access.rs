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
    /// Apart from `Read` because job output can hold what a manifest or a task printed.
    #[strum(to_string = "read job output")]
    ReadOutput,
    #[strum(to_string = "write and run workflows")]
    Operate,
    #[strum(to_string = "sign, reject and revoke certificates")]
    Sign,
    #[strum(to_string = "manage users and tokens")]
    Administer,
}

impl Access {
    pub fn allows(self, permission: Permission) -> bool {
        match permission {
            Permission::Read => true,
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
