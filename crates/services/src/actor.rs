//! Who is asking.

use thenward_model::access::{Identity, Permission};

use crate::{Error, Result};

#[derive(Debug, Clone, PartialEq)]
pub enum Actor {
    Nobody,
    /// A signed-in user, or the holder of a token.
    Known(Identity),
    /// Whoever can read the data folder, and so could do anything anyway.
    CommandLine,
}

impl Actor {
    /// Gives the name to record the action under.
    pub fn require(&self, permission: Permission) -> Result<&str> {
        match self {
            Self::Nobody => Err(Error::Unauthenticated("Sign in, or send a token as “Authorization: Bearer TOKEN”")),
            Self::Known(Identity { name, access }) if access.allows(permission) => Ok(name),
            Self::Known(Identity { access, .. }) => {
                Err(Error::Forbidden(format!("With {access} access you may not {permission}")))
            }
            Self::CommandLine => Ok("command line"),
        }
    }
}
