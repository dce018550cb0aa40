//! Who is asking, and what they may do.

use std::net::IpAddr;

use thenward_model::access::account::AccountId;
use thenward_model::core::audit::{ActorKind, Author, TokenId};
use thenward_model::core::rights::{Identity, Permission, Rights};

use crate::{Error, Result};

pub(crate) const COMMAND_LINE: &str = "command line";

#[derive(Debug, Clone, PartialEq)]
pub enum Actor {
    /// A caller who has not signed in.
    Nobody,
    /// A signed-in user, or the holder of a token.
    Known { account: AccountId, identity: Identity, address: IpAddr },
    /// A Puppet Server, by the name in its certificate.
    Compiler(String, IpAddr),
    /// A program that may only query, by the name in its certificate.
    Reader(String),
    /// Any other holder of a certificate, by the name in it.
    Node(String),
    /// Whoever can read the data folder, and so could do anything anyway.
    CommandLine,
}

impl Actor {
    pub fn may(&self, permission: Permission) -> bool {
        self.require(permission).is_ok()
    }

    /// Fails unless the actor has the permission. The answer is the name to record the action under.
    pub fn require(&self, permission: Permission) -> Result<&str> {
        use Permission::{Classify, Query, Sign, Submit};
        match self {
            Self::Nobody => Err(Error::Unauthenticated("Sign in, or send a token as “Authorization: Bearer TOKEN”")),
            Self::Known { identity, .. } if identity.rights.allow(permission) => Ok(&identity.name),
            Self::Known { identity: Identity { rights, .. }, .. } => {
                let limited = if Rights::from(rights.access).allow(permission) { "limited " } else { "" };
                Err(Error::Forbidden(format!("With {limited}{} access you may not {permission}", rights.access)))
            }
            Self::Compiler(name, _) if matches!(permission, Submit | Query | Classify | Sign) => Ok(name),
            Self::Reader(name) if permission == Query => Ok(name),
            Self::Compiler(name, _) | Self::Reader(name) | Self::Node(name) => {
                let flags = if permission == Query { "--compiler or --reader" } else { "--compiler" };
                Err(Error::Forbidden(format!(
                    "The certificate of {name} may not {permission}: the server's {flags} does not name it"
                )))
            }
            Self::CommandLine => Ok(COMMAND_LINE),
        }
    }

    /// Like [`Self::require`], for one workflow. A workflow outside the actor's limit is reported as not found.
    pub fn require_for(&self, permission: Permission, workflow: &str) -> Result<&str> {
        let who = self.require(permission)?;
        match self.limit().is_none_or(|rights| rights.covers_workflow(workflow)) {
            true => Ok(who),
            false => Err(Error::no_such("workflow", workflow)),
        }
    }

    /// The account and its rights, if the actor is a user or a token.
    pub fn account(&self) -> Option<(AccountId, &Rights)> {
        if let Self::Known { account, identity, .. } = self { Some((*account, &identity.rights)) } else { None }
    }

    /// The actor's rights, if they are limited to some nodes or workflows.
    pub fn limit(&self) -> Option<&Rights> {
        Some(self.account()?.1).filter(|rights| rights.is_limited())
    }

    /// The selector that the actor is limited to, if there is one.
    pub fn own_nodes(&self) -> Option<&str> {
        self.limit()?.nodes.as_deref()
    }

    /// Whom the audit log names for the actor's changes. It is `None` for actors who can change nothing.
    pub fn author(&self) -> Option<Author> {
        let (name, kind, address) = match self {
            Self::Known { account: AccountId::User(_), identity, address } => {
                (&*identity.name, ActorKind::User, Some(*address))
            }
            Self::Known { identity, address, .. } => (&*identity.name, ActorKind::Token, Some(*address)),
            Self::Compiler(name, address) => (&**name, ActorKind::Certificate, Some(*address)),
            Self::CommandLine => (COMMAND_LINE, ActorKind::CommandLine, None),
            Self::Nobody | Self::Reader(_) | Self::Node(_) => return None,
        };
        let token = match self {
            Self::Known { account: AccountId::Token(id), .. } => Some(TokenId::Api(*id)),
            _ => None,
        };
        Some(Author { name: name.to_owned(), kind, address, token })
    }
}
