//! The owners of things that can act. Nothing acts with more right than its owner has now.
//!
//! An owner is an `Option<AccountId>`. `None` stands for the command line or the server itself, which may do anything.

use std::fmt;

use serde_json::json;
use thenward_model::access::account::AccountId;
use thenward_model::access::ownership::OwnedKind;
use thenward_model::core::event::{EventKind, NewEvent};
use thenward_model::core::rights::{Access, Identity, Permission, Rights};
use thenward_store::{Db, Write};

use crate::actor::COMMAND_LINE;
use crate::{Actor, Error, Result};

/// The most tokens that can stand between a thing and the person who owns it.
pub const MAX_TOKEN_CHAIN: usize = 50;

/// Something that can still act, or that is paused and could act again.
pub struct Possession {
    pub kind: OwnedKind,
    /// The number of a token or an execution, or the name of a user, a workflow, a group or a check.
    pub id: String,
    /// The name that is shown for it.
    pub name: String,
    pub owner: Option<AccountId>,
    /// Whether it is paused because its owner has lost the right for it.
    pub is_paused: bool,
    pub need: Need,
    /// The user who made this token for a service account, and with whom it ends unless it is handed over.
    pub maker: Option<AccountId>,
    /// The kind and the id of the triggers, the group or the check that started this execution.
    pub starter: Option<(OwnedKind, String)>,
}

/// The rights that the owner of a thing must have.
pub enum Need {
    Permission(Permission),
    /// The thing is an API token with these rights, and can own things itself.
    Token {
        id: i64,
        rights: Rights,
        has_expired: bool,
    },
    Other(Box<dyn Fn(&Rights) -> bool + Send + Sync>),
}

/// An area's kinds of owned things. Every method works inside the caller's transaction.
#[async_trait::async_trait]
pub trait Possessions: Send + Sync {
    fn kinds(&self) -> &'static [OwnedKind];

    /// Lists every such thing, whoever owns it.
    async fn list(&self, db: &mut Db) -> Result<Vec<Possession>>;

    /// Ends or pauses things whose owner has just lost the right for them. `why` is a clause such as "ann was removed".
    async fn stop(&self, write: &mut Write, who: &str, things: &[&Possession], why: &str) -> Result<()>;

    /// Gives things to an owner who has the right for them, and who comes with their name. What was paused goes on.
    async fn hand_over(
        &self,
        write: &mut Write,
        who: &str,
        things: &[&Possession],
        to: (AccountId, &str),
    ) -> Result<()>;
}

impl Possession {
    /// Describes a thing that is not paused.
    pub fn new(kind: OwnedKind, id: impl ToString, name: String, owner: Option<AccountId>, need: Need) -> Self {
        Self { kind, id: id.to_string(), name, owner, is_paused: false, need, maker: None, starter: None }
    }

    /// The id of a thing that is known by a number.
    pub fn number(&self) -> Result<i64> {
        self.id.parse().map_err(Error::internal)
    }

    /// Makes the event which says that the thing has ended with its owner's rights.
    pub fn ended(&self, kind: EventKind, why: &str) -> NewEvent {
        NewEvent::new(kind, format!("Nobody can use {self} any more, because {why}")).changing(self.target(), (), ())
    }

    /// Writes the event which says that the thing has a new owner.
    pub async fn record_handover(&self, write: &mut Write, who: &str, to: &str) -> Result<()> {
        let from = owner_name(write, self.owner).await?;
        let event = NewEvent::new(EventKind::OwnerChanged, format!("{to} now owns {self}"));
        let event = event.changing(self.target(), json!({ "owner": from }), json!({ "owner": to }));
        Ok(write.events_append(Some(who), [event]).await?)
    }

    /// The audit log names an API token by its name, and everything else by its id.
    fn target(&self) -> &str {
        if self.kind == OwnedKind::ApiToken { &self.name } else { &self.id }
    }
}

impl fmt::Display for Possession {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "the {}", self.kind.label(&self.id, &self.name))
    }
}

impl Need {
    pub fn is_met_by(&self, owner: &Rights) -> bool {
        match self {
            Self::Permission(permission) => owner.allow(*permission),
            Self::Token { rights, .. } => covers_token(owner, rights),
            Self::Other(is_met) => is_met(owner),
        }
    }
}

/// Whether an account with the rights `owner` may own a token with the rights `token`.
///
/// Two selectors cannot be compared. Both apply at each use, so it is enough that a limited owner's token has one.
pub fn covers_token(owner: &Rights, token: &Rights) -> bool {
    let cut = token.cut_to(owner);
    cut.nodes.is_some() == token.nodes.is_some() && Rights { nodes: token.nodes.clone(), ..cut } == *token
}

/// Gives an owner's name, for people to read.
pub async fn owner_name(db: &mut Db, owner: Option<AccountId>) -> Result<String> {
    let Some(account) = owner else { return Ok(COMMAND_LINE.into()) };
    if let Some(row) = db.account(account).await? {
        return Ok(row.identity.name);
    }
    Ok(db.person_behind(account).await?.map_or_else(|| "(removed user)".into(), |name| format!("{name} (removed)")))
}

/// Gives an account's present name and rights, or `None` if it or an owner of it is removed, revoked or suspended.
///
/// A token's rights are cut to those of its owner, through any chain of tokens. A token that has merely expired still
/// counts, so that tokens can be rotated.
pub async fn present_identity(db: &mut Db, account: AccountId) -> Result<Option<Identity>> {
    let mut present: Option<Identity> = None;
    let mut next = account;
    for _ in 0..=MAX_TOKEN_CHAIN {
        let row = db.account(next).await?.filter(|row| !row.is_revoked && !row.is_suspended);
        let Some(row) = row else { return Ok(None) };
        present = Some(match present {
            Some(Identity { name, rights }) => Identity { name, rights: rights.cut_to(&row.identity.rights) },
            None => row.identity,
        });
        match row.owner {
            Some(owner) => next = owner,
            None => return Ok(present),
        }
    }
    Ok(None)
}

/// Gives an owner's present rights, or `None` if the owner is gone.
pub async fn present_rights(db: &mut Db, owner: Option<AccountId>) -> Result<Option<Rights>> {
    let Some(account) = owner else { return Ok(Some(Access::Admin.into())) };
    Ok(present_identity(db, account).await?.map(|identity| identity.rights))
}

/// Whether the owner is still there, and has the permission now.
pub async fn owner_may(db: &mut Db, owner: Option<AccountId>, permission: Permission) -> Result<bool> {
    Ok(present_rights(db, owner).await?.is_some_and(|rights| rights.allow(permission)))
}

/// Whether the owner is a service account, whose things stay its own when an admin edits them.
pub async fn is_service_account(db: &mut Db, owner: Option<AccountId>) -> Result<bool> {
    let Some(account) = owner else { return Ok(false) };
    Ok(db.account(account).await?.is_some_and(|row| row.is_service))
}

impl Actor {
    /// The owner of what this actor makes.
    pub fn as_owner(&self) -> Option<AccountId> {
        self.account().map(|(account, _)| account)
    }
}
