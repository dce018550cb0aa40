//! The ways to sign in. Each gives a ticket, which a session keeps.

use std::net::IpAddr;

use serde::{Deserialize, Serialize};
use thenward_model::access::account::AccountId;
use thenward_model::core::audit::{ActorKind, Author, Change};
use thenward_model::core::rights::{Access, Identity, Permission, Rights};
use thenward_model::core::text::shorten;
use thenward_store::{UserRow, Write};

use super::{password, secret, user_name, users};
use crate::{Actor, Error, Result, Services};

const SETUP_DIGEST: &str = "setup_digest";
const MISMATCH: &str = "That name and password do not match";

/// Good until its user is removed or has a new password.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Ticket {
    user: i64,
    epoch: u32,
}

/// Someone whom the OIDC provider has signed in.
pub struct Vouched {
    /// With the provider's own name, since a subject means nothing without it.
    pub subject: String,
    pub name: String,
    /// None if no group of theirs has any.
    pub rights: Option<Rights>,
}

impl Services {
    /// While there is no user, a new secret that lets its holder create the first admin.
    pub async fn open_setup(&self, actor: &Actor) -> Result<Option<String>> {
        actor.require(Permission::Administer)?;
        if !self.needs_setup().await? {
            return Ok(None);
        }
        let secret = secret::generate();
        let mut write = self.store.write().await?;
        write.setting_put(SETUP_DIGEST, &secret::digest(&secret)).await?;
        write.commit().await?;
        Ok(Some(secret))
    }

    pub async fn needs_setup(&self) -> Result<bool> {
        Ok(self.store.read().users_count().await? == 0)
    }

    pub async fn create_first_admin(
        &self,
        address: IpAddr,
        setup_secret: &str,
        name: &str,
        password: String,
    ) -> Result<Ticket> {
        let spent = || {
            Error::Forbidden("This link has been used or replaced. The server prints a new one at each start until there is an admin".into())
        };
        if self.store.read().setting(SETUP_DIGEST).await? != Some(secret::digest(setup_secret)) {
            return Err(spent());
        }
        let name = user_name(name)?;
        let hash = password::choose(password).await?;
        let mut write = self.write_as(&name, ActorKind::User, address).await?;
        if write.users_count().await? > 0 {
            return Err(spent());
        }
        let user = users::create(&mut write, &name, &name, &Access::Admin.into()).await?;
        write.setting_put(SETUP_DIGEST, "").await?;
        admit(write, UserRow { password_hash: Some(hash), ..user }, "as the first admin").await
    }

    pub async fn sign_in(&self, address: IpAddr, name: &str, password: String) -> Result<Ticket> {
        let name = shorten(name.trim(), 100).to_lowercase();
        self.throttles.sign_in(address, &name)?;
        let seen = self.store.read().user_named(&name).await?;
        let hash = seen.as_ref().and_then(|user| user.password_hash.clone());
        if !password::verify(password, hash.clone()).await? {
            // A name that is nobody's may be a password in the wrong field.
            self.note_refusal_of(seen.as_ref().map_or("(no such user)", |user| &user.name), address, MISMATCH).await?;
            return Err(Error::Unauthenticated(MISMATCH));
        }
        let mut write = self.write_as(&name, ActorKind::User, address).await?;
        let user = write.user_named(&name).await?.filter(|user| user.password_hash == hash);
        admit(write, user.ok_or(Error::Unauthenticated(MISMATCH))?, "with a password").await
    }

    /// Counts against the same limit as signing in.
    pub fn throttle_oidc(&self, address: IpAddr) -> Result<()> {
        self.throttles.sign_in_from(address)
    }

    /// The user is made on the first sign-in, and has new rights on each. One who has lost them all is removed.
    pub async fn sign_in_vouched(&self, address: IpAddr, Vouched { subject, name, rights }: Vouched) -> Result<Ticket> {
        let known = self.store.read().user_of_subject(&subject).await?;
        let name = known.map_or_else(|| user_name(&name), |user| Ok(user.name))?;
        let mut write = self.write_as(&name, ActorKind::User, address).await?;
        let refusal = match (write.user_named(&name).await?, rights) {
            // A name at the provider may be anyone's to choose.
            (Some(user), _) if user.subject.as_ref() != Some(&subject) => format!("The name {name} is another user's"),
            (Some(mut user), Some(rights)) => {
                users::change_rights(&mut write, &name, &mut user, rights).await?;
                return admit(write, user, "through OIDC").await;
            }
            (None, Some(rights)) => {
                let user = users::create(&mut write, &name, &name, &rights).await?;
                return admit(write, UserRow { subject: Some(subject), ..user }, "through OIDC").await;
            }
            (user, None) => {
                if let Some(user) = user {
                    users::remove(&mut write, &name, &user).await?;
                }
                format!("No group of {name} has any access here")
            }
        };
        write.commit().await?;
        self.note_refusal_of(&name, address, &refusal).await?;
        Err(Error::Forbidden(refusal))
    }

    /// The name of the user whom a link is for.
    pub async fn invitee(&self, link_secret: &str) -> Result<String> {
        let user = self.store.read().user_with_link(&secret::digest(link_secret), thenward_store::now()).await?;
        user.map(|user| user.name).ok_or_else(spent_link)
    }

    pub async fn choose_password(&self, address: IpAddr, link_secret: &str, password: String) -> Result<Ticket> {
        let name = self.invitee(link_secret).await?;
        let hash = password::choose(password).await?;
        let mut write = self.write_as(&name, ActorKind::User, address).await?;
        let user =
            write.user_with_link(&secret::digest(link_secret), thenward_store::now()).await?.ok_or_else(spent_link)?;
        admit(write, UserRow { password_hash: Some(hash), link: None, ..user }, "by a link, and chose a password").await
    }

    /// Ends the user's sessions, and gives the ticket for a new one.
    pub async fn change_password(&self, actor: &Actor, current: String, password: String) -> Result<Ticket> {
        let name = actor.require(Permission::ReadOwn)?;
        let Actor::Known { account: AccountId::User(id), address, .. } = *actor else {
            return Err(Error::Conflict("A token has no password".into()));
        };
        self.throttles.sign_in(address, name)?;
        let old = self.store.read().user(id).await?.and_then(|user| user.password_hash);
        let wrong = || Error::Invalid("That is not your current password".into());
        password::verify(current, old.clone()).await?.then_some(()).ok_or_else(wrong)?;
        let hash = password::choose(password).await?;
        let mut write = self.write_for(actor).await?;
        let user = write.user(id).await?.filter(|user| user.password_hash == old).ok_or_else(wrong)?;
        admit(write, UserRow { password_hash: Some(hash), epoch: user.epoch + 1, ..user }, "with a new password").await
    }

    pub async fn note_sign_out(&self, actor: &Actor) -> Result<()> {
        let Actor::Known { account: AccountId::User(_), identity: Identity { name, .. }, .. } = actor else {
            return Ok(());
        };
        let mut write = self.write_for(actor).await?;
        write.audit_append("session.ended", &format!("{name} signed out"), &Change::new(name, (), ())).await?;
        Ok(write.commit().await?)
    }

    /// For the demo's link.
    pub async fn ticket_of(&self, actor: &Actor, name: &str) -> Result<Ticket> {
        actor.require(Permission::Administer)?;
        let user = self.store.read().user_named(name).await?.ok_or_else(|| Error::no_such("user", name))?;
        Ok(Ticket { user: user.id, epoch: user.epoch })
    }

    pub async fn actor_of_ticket(&self, ticket: Ticket, address: IpAddr) -> Result<Actor> {
        let user = self.store.read().user(ticket.user).await?.filter(|user| user.epoch == ticket.epoch);
        Ok(user.map_or(Actor::Nobody, |UserRow { id, name, rights, .. }| Actor::Known {
            account: AccountId::User(id),
            identity: Identity { name, rights },
            address,
        }))
    }

    async fn note_refusal_of(&self, name: &str, address: IpAddr, why: &str) -> Result<()> {
        let mut write = self.write_as("(stranger)", ActorKind::Stranger, address).await?;
        write.audit_append("session.refused", why, &Change::new(name, (), ())).await?;
        Ok(write.commit().await?)
    }

    async fn write_as(&self, name: &str, kind: ActorKind, address: IpAddr) -> Result<Write> {
        Ok(self.store.acting_for(Some(Author { name: name.to_owned(), kind, address: Some(address) })).write().await?)
    }
}

/// Saves the user, and commits.
async fn admit(mut write: Write, mut user: UserRow, how: &str) -> Result<Ticket> {
    user.signed_in_at = Some(write.now());
    write.user_save(&user).await?;
    write
        .audit_append("session.started", &format!("{} signed in {how}", user.name), &Change::new(&user.name, (), ()))
        .await?;
    write.commit().await?;
    Ok(Ticket { user: user.id, epoch: user.epoch })
}

fn spent_link() -> Error {
    Error::Forbidden("This link has been used, or has expired. Ask an admin for another".into())
}
