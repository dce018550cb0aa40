//! What happens to an account's things when the account is removed, revoked or given fewer rights.
//!
//! Each area also checks an owner's rights when a thing acts. The changes here make that visible at once.

mod credentials;
mod inventory;

use std::sync::Arc;

use thenward_core::owners::{Possession, Possessions, owner_name};
use thenward_core::{Error, Result};
use thenward_model::access::account::AccountId;
use thenward_model::access::ownership::{OwnedKind, Succession};
use thenward_model::core::rights::Rights;
use thenward_store::{Db, UserRow, Write};

use self::credentials::Credentials;
pub use self::inventory::version_of_nothing;
pub(crate) use self::inventory::{Inventory, version_of_list};

/// Every kind of thing that has an owner. It works inside the caller's transaction, and authorizes no one.
pub struct Ownership {
    areas: Vec<Arc<dyn Possessions>>,
}

impl Ownership {
    /// `others` has the kinds of the other areas. API tokens and invitations are this area's own.
    pub fn new(others: Vec<Arc<dyn Possessions>>) -> Arc<Self> {
        let mut areas: Vec<Arc<dyn Possessions>> = vec![Arc::new(Credentials)];
        areas.extend(others);
        Arc::new(Self { areas })
    }

    pub(crate) async fn inventory(&self, db: &mut Db) -> Result<Inventory> {
        let mut things = Vec::new();
        for area in &self.areas {
            things.extend(area.list(db).await?);
        }
        Ok(Inventory::new(things))
    }

    /// Does what an admin asked for, before an account is changed to have `rights`, or none.
    pub(crate) async fn apply_succession(
        &self,
        write: &mut Write,
        who: &str,
        (account, rights): (AccountId, Option<&Rights>),
        succession: &Succession,
    ) -> Result<()> {
        if *succession == Succession::default() {
            return Ok(());
        }
        let inventory = self.inventory(write).await?;
        let entries = inventory.under(account, rights);
        if succession.owned.as_ref().is_some_and(|seen| *seen != version_of_list(&entries)) {
            return Err(Error::Outdated("What the account owns has changed since you read the list".into()));
        }
        let Some(name) = &succession.hand_to else { return Ok(()) };
        let successor = find_successor(write, name).await?;
        if AccountId::User(successor.id) == account {
            return Err(Error::Conflict(format!(
                "{} cannot be the new owner of what they already own. Choose another account",
                successor.name
            )));
        }
        // What a token owns goes with that token.
        let outermost = entries.iter().filter(|entry| entry.is_lost && !entry.is_under_lost_token);
        let (made, things): (Vec<_>, Vec<_>) =
            outermost.map(|entry| entry.thing).partition(|thing| thing.maker == Some(account));
        for thing in made {
            keep_with_owner(write, who, thing).await?;
        }
        self.hand_over(write, who, &things, &successor).await
    }

    /// Ends or pauses what `rights` do not cover. The account must already be stored with those rights, or as gone.
    pub(crate) async fn stop_uncovered(
        &self,
        write: &mut Write,
        who: &str,
        (account, rights): (AccountId, Option<&Rights>),
        why: &str,
    ) -> Result<()> {
        let inventory = self.inventory(write).await?;
        let entries = inventory.under(account, rights);
        let lost: Vec<_> = entries.iter().filter(|entry| entry.is_lost).map(|entry| entry.thing).collect();
        for area in &self.areas {
            area.stop(write, who, &of_area(area.as_ref(), &lost), why).await?;
        }
        Ok(())
    }

    /// Gives all of the things to a user, or fails if that user lacks the right for one.
    pub(crate) async fn hand_over(
        &self,
        write: &mut Write,
        who: &str,
        things: &[&Possession],
        to: &UserRow,
    ) -> Result<()> {
        if let Some(thing) = things.iter().find(|thing| !thing.need.is_met_by(&to.rights)) {
            let UserRow { name, rights, .. } = to;
            let rights = rights.as_noun();
            return Err(Error::Conflict(format!("{name} is {rights}, which is not enough to own {thing}")));
        }
        if things.iter().any(|thing| thing.kind == OwnedKind::Invitation && thing.id == to.name) {
            return Err(Error::Conflict(format!("{} cannot own their own invitation. Choose another admin", to.name)));
        }
        for area in &self.areas {
            area.hand_over(write, who, &of_area(area.as_ref(), things), (AccountId::User(to.id), &to.name)).await?;
        }
        Ok(())
    }
}

/// Lets a token outlast its maker, under the service account that it was made for.
async fn keep_with_owner(write: &mut Write, who: &str, token: &Possession) -> Result<()> {
    let Some(owner) = token.owner else { return Ok(()) };
    let name = owner_name(write, token.owner).await?;
    Credentials.hand_over(write, who, &[token], (owner, &name)).await
}

/// Finds the user or the service account that is to own something.
pub(crate) async fn find_successor(db: &mut Db, name: &str) -> Result<UserRow> {
    let found = db.user_named(&name.trim().to_lowercase()).await?;
    found.ok_or_else(|| Error::no_such("user or service account", name))
}

fn of_area<'a>(area: &dyn Possessions, things: &[&'a Possession]) -> Vec<&'a Possession> {
    things.iter().copied().filter(|thing| area.kinds().contains(&thing.kind)).collect()
}
