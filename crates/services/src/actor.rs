//! Who is asking.

use thenward_model::access::{Identity, Permission};

use crate::{Error, Result};

#[derive(Debug, Clone, PartialEq)]
pub enum Actor {
    Nobody,
    /// A signed-in user, or the holder of a token.
    Known(Identity),
    /// The holders of certificates, by name.
    Compiler(String),
    Reader(String),
    Node(String),
    /// Whoever can read the data folder, and so could do anything anyway.
    CommandLine,
}

impl Actor {
    pub fn may(&self, permission: Permission) -> bool {
        self.require(permission).is_ok()
    }

    /// Gives the name to record the action under.
    pub fn require(&self, permission: Permission) -> Result<&str> {
        match self {
            Self::Nobody => Err(Error::Unauthenticated("Sign in, or send a token as “Authorization: Bearer TOKEN”")),
            Self::Known(Identity { name, access }) if access.allows(permission) => Ok(name),
            Self::Known(Identity { access, .. }) => {
                Err(Error::Forbidden(format!("With {access} access you may not {permission}")))
            }
            Self::Compiler(name)
                if matches!(
                    permission,
                    Permission::Submit | Permission::Query | Permission::Classify | Permission::Sign
                ) =>
            {
                Ok(name)
            }
            Self::Reader(name) if permission == Permission::Query => Ok(name),
            Self::Compiler(name) | Self::Reader(name) | Self::Node(name) => {
                let flags = if permission == Permission::Query { "--compiler or --reader" } else { "--compiler" };
                Err(Error::Forbidden(format!(
                    "The certificate of {name} may not {permission}: the server's {flags} does not name it"
                )))
            }
            Self::CommandLine => Ok("command line"),
        }
    }
}
