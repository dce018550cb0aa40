//! Authentication. Each way to sign in gives a [`Ticket`], which the user's session keeps.
//!
//! The ways are the [`setup`] link for the first admin, [`passwords`] and the links for choosing them, and an
//! [`external`] directory or provider. [`group_checks`] asks those again later.

mod external;
mod group_checks;
mod names;
mod passwords;
mod restore_link;
mod setup;
mod sources;
mod throttle;

use std::net::IpAddr;
use std::sync::Arc;

use chrono::TimeDelta;
use serde::{Deserialize, Serialize};
use thenward_core::owners::present_identity;
use thenward_core::{Actor, Core, Error, Result, secret};
use thenward_model::access::account::{AccountId, ApiTokenState, User};
use thenward_model::core::audit::{ActorKind, Author, Change, RefusalKind};
use thenward_model::core::rights::{Identity, Permission};
use thenward_store::{UserRow, Write};

pub use self::group_checks::{GroupCheckTask, SESSION_LIFETIME};
pub use self::restore_link::{RestoreLink, new_restore_link};
pub(crate) use self::setup::end_setup_link;
pub use self::sources::{Directory, DirectoryRefusal, ExternalIdentity, OidcProvider, SignInSettings, Standing};
use self::throttle::SignInThrottle;
use crate::Ownership;

/// A token's last use is stored at most this often.
const TOKEN_USE_INTERVAL: TimeDelta = TimeDelta::hours(1);
const TOKEN_IS_SUSPENDED: &str = "That token is suspended since a backup was restored, until an admin confirms it";

/// The proof that a user has signed in. It is good until the user is removed or has a new password.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Ticket {
    user: i64,
    /// The user's epoch when they signed in. Raising a user's epoch ends all their sessions.
    epoch: u32,
}

/// The use cases for signing in and out, and for learning who is asking.
pub struct Sessions {
    core: Arc<Core>,
    ownership: Arc<Ownership>,
    settings: SignInSettings,
    throttle: SignInThrottle,
}

impl Sessions {
    pub fn new(core: Arc<Core>, ownership: Arc<Ownership>, settings: SignInSettings) -> Arc<Self> {
        Arc::new(Self { core, ownership, settings, throttle: SignInThrottle::new() })
    }

    /// Gives the actor for a session's ticket, with the user's present rights. A ticket that is void gives nobody.
    pub async fn actor_of_ticket(&self, ticket: Ticket, address: IpAddr) -> Result<Actor> {
        match self.core.read().user(ticket.user).await? {
            Some(user) if user.epoch == ticket.epoch => {
                let identity = Identity { name: user.name, rights: user.rights };
                Ok(Actor::Known { account: AccountId::User(user.id), identity, address })
            }
            _ => Ok(Actor::Nobody),
        }
    }

    /// Authenticates the holder of an API token.
    pub async fn actor_of_token(&self, token: &str, address: IpAddr) -> Result<Actor> {
        let found = self.core.read().token_with_digest(&secret::digest(token.trim())).await?;
        let token = found.ok_or(Error::Unauthenticated("That token is not known"))?;
        match token.state {
            ApiTokenState::Expired => return Err(Error::Unauthenticated("That token has expired")),
            ApiTokenState::Revoked => return Err(Error::Unauthenticated("That token has been revoked")),
            ApiTokenState::Suspended => return Err(Error::Unauthenticated(TOKEN_IS_SUSPENDED)),
            ApiTokenState::Active => {}
        }
        let identity = present_identity(&mut self.core.read(), AccountId::Token(token.id)).await?;
        let identity = identity.ok_or(Error::Unauthenticated("That token's owner is removed, revoked or suspended"))?;
        if token.used_at.is_none_or(|used_at| self.core.now() - used_at > TOKEN_USE_INTERVAL) {
            // The request must neither wait for the writer lock nor fail with a full disk. If this write fails, the
            // token's next use tries again.
            tokio::spawn(record_token_use(self.core.clone(), token.id));
        }
        Ok(Actor::Known { account: AccountId::Token(token.id), identity, address })
    }

    /// Gives the user who is asking, or `None` if that is a token or the command line.
    pub async fn own_user(&self, actor: &Actor) -> Result<Option<User>> {
        actor.require(Permission::ReadWithinLimit)?;
        let Actor::Known { account: AccountId::User(id), .. } = *actor else { return Ok(None) };
        Ok(self.core.read().user(id).await?.map(User::from))
    }

    /// Gives an admin a ticket for any user. The demo's link signs its visitor in with one.
    pub async fn ticket_of(&self, actor: &Actor, name: &str) -> Result<Ticket> {
        actor.require(Permission::Administer)?;
        let user = self.core.read().user_named(name).await?.ok_or_else(|| Error::no_such("user", name))?;
        Ok(Ticket { user: user.id, epoch: user.epoch })
    }

    /// Records in the audit log that a user has signed out. For any other actor it does nothing.
    pub async fn note_sign_out(&self, actor: &Actor) -> Result<()> {
        let Actor::Known { account: AccountId::User(_), identity, .. } = actor else { return Ok(()) };
        let name = &identity.name;
        let mut write = self.core.write_for(actor).await?;
        write.audit_append("session.ended", &format!("{name} signed out"), &Change::new(name, (), ())).await?;
        Ok(write.commit().await?)
    }

    /// Records a refused sign-in of someone whose name a provider or a directory has vouched for.
    async fn audit_refusal(&self, name: &str, address: IpAddr, why: &str) -> Result<()> {
        let author = self.stranger_named(name, address).await?.unwrap_or_else(|| Author::stranger(address));
        self.core.note_refusal(author, RefusalKind::SignIn, name, why);
        Ok(())
    }

    /// Records a refused sign-in by the form. A name that was never a user's is left out, since it may be a password.
    async fn audit_typed_refusal(&self, name: &str, address: IpAddr, why: &str) -> Result<()> {
        let (author, target) = match self.stranger_named(name, address).await? {
            Some(author) => (author, name),
            None => (Author::stranger(address), "(no such user)"),
        };
        self.core.note_refusal(author, RefusalKind::SignIn, target, why);
        Ok(())
    }

    /// Gives the author for a stranger who tried `name`, if that is or was a user's.
    async fn stranger_named(&self, name: &str, address: IpAddr) -> Result<Option<Author>> {
        let is_known = self.core.read().user_ever_named(name).await?;
        Ok(is_known.then(|| Author { name: name.to_owned(), ..Author::stranger(address) }))
    }

    /// Takes the writer lock, for a change that the audit log attributes to someone who is not yet an actor.
    async fn write_as(&self, name: &str, kind: ActorKind, address: IpAddr) -> Result<Write> {
        let author = Author { name: name.to_owned(), kind, address: Some(address), token: None };
        Ok(self.core.store().acting_for(Some(author)).write().await?)
    }
}

/// Saves the user as signed in, audits that, and commits. `how` ends the audit entry's sentence.
async fn commit_sign_in(mut write: Write, mut user: UserRow, how: &str) -> Result<Ticket> {
    if let Some(why) = why_suspended(&user) {
        return Err(Error::Forbidden(why));
    }
    user.signed_in_at = Some(write.now());
    write.user_save(&user).await?;
    let message = format!("{} signed in {how}", user.name);
    write.audit_append("session.started", &message, &Change::new(&user.name, (), ())).await?;
    write.commit().await?;
    Ok(Ticket { user: user.id, epoch: user.epoch })
}

/// The refusal for a user whom a restore has suspended.
fn why_suspended(user: &UserRow) -> Option<String> {
    let why = || format!("{} is suspended since a backup was restored, until an admin confirms them", user.name);
    user.is_suspended.then(why)
}

async fn record_token_use(core: Arc<Core>, token: i64) -> Result<()> {
    let mut write = core.write().await?;
    write.token_note_use(token).await?;
    Ok(write.commit().await?)
}
