//! The owners of things that can act. Nothing acts with more right than its owner has now.
//!
//! An owner is an `Option<AccountId>`. `None` stands for the command line or the server itself, which may do anything.

use thenward_model::access::account::AccountId;
use thenward_model::access::ownership::OwnedKind;
use thenward_model::core::rights::{Access, Identity, Permission, Rights};
use thenward_store::{Db, Write};

use crate::{Actor, Result};

/// The most tokens that can stand between a thing and the person who owns it.
pub const MAX_TOKEN_CHAIN: usize = 50;

/// Something that can still act, or that is paused and could act again.
#[derive(Debug, Clone, PartialEq)]
pub struct Possession {
    pub kind: OwnedKind,
    /// The number of a token or an execution, or the name of a user, a workflow, a group or a check.
    pub id: String,
    /// What people know it by.
    pub name: String,
    pub owner: Option<AccountId>,
}

/// One or more kinds of owned things. Every method works inside the caller's transaction.
#[async_trait::async_trait]
pub trait Possessions: Send + Sync {
    fn kinds(&self) -> &'static [OwnedKind];

    /// Lists what this very account owns, without what its tokens own.
    async fn owned_by(&self, db: &mut Db, owner: AccountId) -> Result<Vec<Possession>>;

    async fn find(&self, db: &mut Db, kind: OwnedKind, id: &str) -> Result<Option<Possession>>;

    /// Whether an owner with these rights may have the thing act.
    async fn is_covered(&self, db: &mut Db, thing: &Possession, rights: &Rights) -> Result<bool>;

    /// Ends or pauses the thing, with an event. `why` is a clause such as "its owner ann was removed".
    async fn stop(&self, write: &mut Write, who: &str, thing: &Possession, why: &str) -> Result<()>;

    /// Gives the thing to an owner whose `rights` cover it. If it was paused for its former owner, it goes on.
    async fn hand_over(
        &self,
        write: &mut Write,
        who: &str,
        thing: &Possession,
        to: AccountId,
        rights: &Rights,
    ) -> Result<()>;
}

/// Gives an account's present name and rights, or `None` if it is removed or revoked, or if an owner of it is.
///
/// A token's rights are cut to those of its owner, through any chain of tokens. A token that has merely expired still
/// counts, so that tokens can be rotated.
pub async fn present_identity(db: &mut Db, account: AccountId) -> Result<Option<Identity>> {
    let mut present: Option<Identity> = None;
    let mut next = account;
    for _ in 0..=MAX_TOKEN_CHAIN {
        let Some(row) = db.account(next).await?.filter(|row| !row.is_revoked) else { return Ok(None) };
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
