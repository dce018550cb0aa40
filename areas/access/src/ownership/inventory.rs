//! Everything that has an owner, arranged by owner.

use std::collections::{HashMap, HashSet};

use thenward_core::owners::{MAX_TOKEN_CHAIN, Need, Possession};
use thenward_core::version_of;
use thenward_model::access::account::AccountId;
use thenward_model::core::rights::Rights;

pub(crate) struct Inventory {
    by_owner: HashMap<Option<AccountId>, Vec<Possession>>,
}

/// One thing of an account, and what a change to that account would do to it.
pub(crate) struct Entry<'a> {
    pub thing: &'a Possession,
    /// Whether its owner would no longer have the right for it.
    pub is_lost: bool,
    /// Whether its owner is a token that would itself be lost.
    pub is_under_lost_token: bool,
    /// Whether it is an execution that a trigger, a group or a check in the same list has started.
    pub is_automatic: bool,
}

impl Inventory {
    pub fn new(things: Vec<Possession>) -> Self {
        let mut by_owner: HashMap<_, Vec<_>> = HashMap::new();
        for thing in things {
            by_owner.entry(thing.owner).or_default().push(thing);
        }
        Self { by_owner }
    }

    /// Everything, in no particular order.
    pub fn things(&self) -> impl Iterator<Item = &Possession> {
        self.by_owner.values().flatten().filter(|thing| self.matters(thing, 0))
    }

    /// The accounts that own something, or have made a token that ends with them.
    pub fn owners(&self) -> HashSet<AccountId> {
        let makers = self.by_owner.values().flatten().filter_map(|thing| thing.maker);
        self.by_owner.keys().flatten().copied().chain(makers).collect()
    }

    /// What an account owns, directly or through its tokens, judged as if it had `rights`, or were gone.
    ///
    /// Each token is followed by what it owns. The tokens that a user has made for service accounts come last.
    pub fn under(&self, account: AccountId, rights: Option<&Rights>) -> Vec<Entry<'_>> {
        let mut entries = Vec::new();
        self.collect(account, rights, 0, &mut entries);
        self.collect_made(account, rights, &mut entries);
        let listed: HashSet<_> = entries.iter().map(|entry| (entry.thing.kind, entry.thing.id.clone())).collect();
        for entry in &mut entries {
            entry.is_automatic = entry.thing.starter.as_ref().is_some_and(|starter| listed.contains(starter));
        }
        entries
    }

    /// A maker knows the secret of a token, and so must keep the right for it. Their limit does not apply to its use.
    fn collect_made<'a>(&'a self, maker: AccountId, rights: Option<&Rights>, entries: &mut Vec<Entry<'a>>) {
        let made = self.by_owner.values().flatten().filter(|thing| thing.maker == Some(maker));
        let mut made: Vec<_> = made.filter(|thing| self.matters(thing, 0)).collect();
        made.sort_by_key(|thing| &thing.id);
        for thing in made {
            let Need::Token { id, rights: own, .. } = &thing.need else { continue };
            let is_lost = !rights.is_some_and(|rights| own.is_within(rights));
            entries.push(Entry { thing, is_lost, is_under_lost_token: false, is_automatic: false });
            self.collect(AccountId::Token(*id), (!is_lost).then_some(own), 1, entries);
        }
    }

    fn collect<'a>(&'a self, owner: AccountId, rights: Option<&Rights>, depth: usize, entries: &mut Vec<Entry<'a>>) {
        for thing in self.owned_by(owner, depth).filter(|thing| self.matters(thing, depth)) {
            let covering = rights.filter(|rights| thing.need.is_met_by(rights));
            let is_under_lost_token = depth > 0 && rights.is_none();
            entries.push(Entry { thing, is_lost: covering.is_none(), is_under_lost_token, is_automatic: false });
            if let Need::Token { id, rights: own, .. } = &thing.need {
                let cut = covering.map(|owners| own.cut_to(owners));
                self.collect(AccountId::Token(*id), cut.as_ref(), depth + 1, entries);
            }
        }
    }

    /// A token that has expired matters only for what it still owns.
    fn matters(&self, thing: &Possession, depth: usize) -> bool {
        let Need::Token { id, has_expired: true, .. } = thing.need else { return true };
        self.owned_by(AccountId::Token(id), depth + 1).any(|owned| self.matters(owned, depth + 1))
    }

    /// `depth` is the number of tokens that have been followed. Nothing acts through more than the longest chain.
    fn owned_by(&self, owner: AccountId, depth: usize) -> impl Iterator<Item = &Possession> {
        self.by_owner.get(&Some(owner)).filter(|_| depth <= MAX_TOKEN_CHAIN).into_iter().flatten()
    }
}

/// The version of the list of an account that owns nothing.
pub fn version_of_nothing() -> String {
    version_of_list(&[])
}

/// Identifies which things a list has, whatever is to happen to them.
///
/// Automatic executions come and go too quickly for anyone to confirm, and what started them stands for them.
pub(crate) fn version_of_list(entries: &[Entry<'_>]) -> String {
    let lasting = entries.iter().filter(|entry| !entry.is_automatic);
    let mut ids: Vec<_> = lasting.map(|entry| (entry.thing.kind, &entry.thing.id)).collect();
    ids.sort();
    version_of(&ids)
}
