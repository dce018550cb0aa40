//! Listing what accounts own, and handing it to others.

use std::collections::{BTreeMap, HashMap};

use thenward_core::owners::{Possession, owner_name};
use thenward_core::{Actor, Error, Result};
use thenward_model::access::account::AccountId;
use thenward_model::access::ownership::{Effect, Handover, Owned, OwnedList};
use thenward_model::core::rights::{Permission, Rights};
use thenward_store::Db;

use super::Accounts;
use super::users::find_user;
use crate::check_rights;
use crate::ownership::{find_successor, version_of_list};

const MAX_HANDOVER_ITEMS: usize = 1000;
/// The setting with the id of the service account that a migration gave everything whose maker it could not find.
const FORMER_USERS_SETTING: &str = "former_users_account";

/// How many things each account owns, directly or through its tokens. An account that owns none is left out.
#[derive(Default)]
pub struct OwnedCounts {
    pub users: BTreeMap<String, usize>,
    pub tokens: BTreeMap<i64, usize>,
    /// The name of the service account that an upgrade added, for as long as it owns anything.
    pub former_users: Option<String>,
}

impl Accounts {
    /// Lists everything that has an owner, with what would happen to it if that owner were gone.
    pub async fn all_owned(&self, actor: &Actor) -> Result<Vec<Owned>> {
        actor.require(Permission::Administer)?;
        let mut db = self.core.read();
        let inventory = self.ownership.inventory(&mut db).await?;
        let mut things: Vec<_> = inventory.things().map(|thing| (thing, true)).collect();
        things.sort_by_key(|(thing, _)| (!thing.is_paused, thing.kind, &thing.name, &thing.id));
        describe(&mut db, things).await
    }

    /// Lists what a user owns, with what would happen to it if they had `rights`, or else if they were removed.
    pub async fn owned_by_user(&self, actor: &Actor, name: &str, rights: Option<&Rights>) -> Result<OwnedList> {
        actor.require(Permission::Administer)?;
        rights.map(check_rights).transpose()?;
        let user = find_user(&mut self.core.read(), name).await?;
        self.owned_by(AccountId::User(user.id), rights).await
    }

    /// Lists what an API token owns, with what would happen to it if the token were revoked.
    pub async fn owned_by_token(&self, actor: &Actor, id: i64) -> Result<OwnedList> {
        self.token(actor, id).await?;
        self.owned_by(AccountId::Token(id), None).await
    }

    pub async fn owned_counts(&self, actor: &Actor) -> Result<OwnedCounts> {
        actor.require(Permission::Administer)?;
        let mut db = self.core.read();
        let inventory = self.ownership.inventory(&mut db).await?;
        let names: HashMap<_, _> = db.users().await?.into_iter().map(|user| (user.id, user.name)).collect();
        let mut counts = OwnedCounts::default();
        for owner in inventory.owners() {
            match (owner, inventory.under(owner, None).len()) {
                (_, 0) => {}
                (AccountId::User(id), count) => counts.users.extend(names.get(&id).map(|name| (name.clone(), count))),
                (AccountId::Token(id), count) => counts.tokens.extend([(id, count)]),
            }
        }
        let former_users = db.setting::<i64>(FORMER_USERS_SETTING).await?.and_then(|id| names.get(&id));
        counts.former_users = former_users.filter(|name| counts.users.contains_key(*name)).cloned();
        Ok(counts)
    }

    /// Gives things to a user or a service account who has the right for all of them. What was paused goes on.
    pub async fn hand_over(&self, actor: &Actor, handover: &Handover) -> Result<()> {
        let who = actor.require(Permission::Administer)?;
        if handover.items.is_empty() {
            return Err(Error::Invalid("Choose at least one item to hand over".into()));
        }
        if handover.items.len() > MAX_HANDOVER_ITEMS {
            return Err(Error::Invalid(format!("Hand over at most {MAX_HANDOVER_ITEMS} items at a time")));
        }
        let mut write = self.core.write_for(actor).await?;
        let successor = find_successor(&mut write, &handover.to).await?;
        let inventory = self.ownership.inventory(&mut write).await?;
        let known: HashMap<_, _> = inventory.things().map(|thing| ((thing.kind, &thing.id), thing)).collect();
        let mut chosen = BTreeMap::new();
        for item in &handover.items {
            let key = (item.kind, &item.id);
            let missing = || Error::no_such(&format!("usable {}", item.kind.noun()), &item.id);
            chosen.insert(key, *known.get(&key).ok_or_else(missing)?);
        }
        let things: Vec<_> = chosen.into_values().collect();
        self.ownership.hand_over(&mut write, who, &things, &successor).await?;
        Ok(write.commit().await?)
    }

    async fn owned_by(&self, account: AccountId, rights: Option<&Rights>) -> Result<OwnedList> {
        let mut db = self.core.read();
        let inventory = self.ownership.inventory(&mut db).await?;
        let entries = inventory.under(account, rights);
        let things = entries.iter().map(|entry| (entry.thing, entry.is_lost)).collect();
        let mut items = describe(&mut db, things).await?;
        for (item, entry) in items.iter_mut().zip(&entries) {
            item.is_automatic = entry.is_automatic;
        }
        Ok(OwnedList { items, version: version_of_list(&entries) })
    }
}

/// Describes things for the API. Each comes with whether its owner would lose the right for it.
async fn describe(db: &mut Db, things: Vec<(&Possession, bool)>) -> Result<Vec<Owned>> {
    let mut names: HashMap<_, String> = HashMap::new();
    let mut described = Vec::new();
    for (thing, is_lost) in things {
        let owner = match names.get(&thing.owner) {
            Some(name) => name.clone(),
            None => owner_name(db, thing.owner).await?,
        };
        names.insert(thing.owner, owner.clone());
        described.push(Owned {
            kind: thing.kind,
            id: thing.id.clone(),
            name: thing.name.clone(),
            owner,
            paused: thing.is_paused,
            effect: if is_lost { thing.kind.effect_of_loss() } else { Effect::Stays },
            is_automatic: false,
        });
    }
    Ok(described)
}
