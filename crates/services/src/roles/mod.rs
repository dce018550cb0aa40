//! Roles: reading them, classifying by them, and pinning a node to one.

mod edit;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use thenward_model::ca::certificate::CertificateState;
use thenward_model::core::audit::Change;
use thenward_model::core::rights::Permission;

use thenward_model::fleet::node::NodeDetail;
use thenward_model::fleet::role::{BASE, Choice, Classification, Evidence, RoleStatus};
use thenward_model::fleet::role_rules::RoleRules;
use thenward_store::Db;

pub use self::edit::RoleEdit;
use crate::ingest::{Entry, choice_in};
use crate::{Actor, Error, Result, Services, lock};

/// The rulebook of one revision.
#[derive(Default)]
pub struct Cache(Mutex<Option<(i64, Arc<RoleRules>)>>);

impl Services {
    /// By name, with those that nodes have and nobody has defined. The base counts every node.
    pub async fn roles(&self, actor: &Actor) -> Result<Vec<RoleStatus>> {
        let book = self.rulebook().await?;
        let fleet = self.fleet_for(actor, &[]).await?;
        let mut found: BTreeMap<_, _> =
            book.roles().keys().map(String::as_str).chain([BASE]).map(|name| (name, RoleStatus::default())).collect();
        for row in fleet.active() {
            let placement = &row.record.placement;
            for role in placement.role.as_deref().into_iter().chain([BASE]) {
                let status = found.entry(role).or_default();
                *status.states.entry(row.node.state).or_default() += 1;
                placement.source.into_iter().for_each(|source| *status.sources.entry(source).or_default() += 1);
            }
            placement.conflict.iter().for_each(|role| found.entry(role).or_default().conflicts += 1);
        }
        if actor.own_nodes().is_some() {
            found.retain(|_, status| !status.states.is_empty());
        }
        let complete = |(name, status): (&str, _)| RoleStatus {
            name: name.to_owned(),
            definition: book.roles().get(name).cloned(),
            gives: book.gifts(name),
            ..status
        };
        Ok(found.into_iter().map(complete).collect())
    }

    pub async fn role(&self, actor: &Actor, name: &str) -> Result<RoleStatus> {
        self.roles(actor).await?.into_iter().find(|role| role.name == name).ok_or_else(|| Error::no_such("role", name))
    }

    pub async fn export_roles(&self, actor: &Actor) -> Result<String> {
        actor.require(Permission::Read)?;
        Ok(thenward_wire::yaml::write(&serde_json::json!(self.rulebook().await?.roles())))
    }

    /// Puppet asks before a node has sent anything, so a name that is not known has an answer too.
    pub async fn classification(&self, actor: &Actor, name: &str) -> Result<Classification> {
        match actor.limit() {
            Some(_) => drop(self.find_node(actor, name).await?),
            None => drop(actor.require(Permission::Classify)?),
        }
        let mut db = self.store.read();
        if matches!(actor, Actor::Compiler(..)) {
            self.check_not_revoked(&mut db, name).await?;
        }
        let (book, placement) = loop {
            let book = self.rulebook().await?;
            let row = db.node_named(name).await?;
            // An edit between the two reads would give one role's name another's classes.
            if Arc::ptr_eq(&book, &self.rulebook().await?) {
                break (book, row.map(|row| row.record.placement));
            }
        };
        let placement = match placement {
            Some(placement) => placement,
            None => {
                let signed = db.certificate_named(name, CertificateState::Signed).await?;
                let is_name_claimed = signed.is_none() && self.may_be_shared(&mut db, name).await?;
                let extensions = signed.map(|certificate| certificate.claims.extensions).unwrap_or_default();
                let issued = choice_in(|name| extensions.get(name).map(String::as_str));
                book.place(name, &Evidence { issued, is_name_claimed, ..Evidence::default() }, &|_| None)
            }
        };
        book.classify(&placement).map_err(Error::Conflict)
    }

    /// An empty choice removes the pin.
    pub async fn pin_node(&self, actor: &Actor, name: &str, pin: Choice) -> Result<NodeDetail> {
        let who = actor.require(Permission::Administer)?;
        thenward_pki::policy::check_grant(&pin).map_err(Error::Invalid)?;
        let name = self.find_node(actor, name).await?.node.name;
        let mut write = self.write_for(actor).await?;
        let mut entry = Entry::open(self, &mut write, &name).await?;
        match pin.role.iter().chain(&pin.environment).cloned().collect::<Vec<_>>().join(" in ") {
            words if words.is_empty() => entry.tell("unpinned", "is no longer pinned"),
            words => entry.tell("pinned", &format!("is pinned to {words}")),
        }
        let change = Change::new(&name, &entry.record.evidence.pin, &pin);
        entry.pin(pin);
        let mut events = entry.save().await?;
        events.iter_mut().take(1).for_each(|pinning| pinning.change = Some(change.clone().into()));
        write.events_append(Some(who), events).await?;
        write.commit().await?;
        self.node(actor, &name).await
    }

    pub(crate) async fn rulebook(&self) -> Result<Arc<RoleRules>> {
        let mut db = self.store.read();
        let revision = db.definitions_revision().await?;
        self.rulebook_at(&mut db, revision).await
    }

    pub(crate) async fn rulebook_at(&self, db: &mut Db, revision: i64) -> Result<Arc<RoleRules>> {
        if let Some((_, book)) = lock(&self.rulebooks.0).as_ref().filter(|(cached, _)| *cached == revision) {
            return Ok(book.clone());
        }
        let book = Arc::new(RoleRules::new(db.roles().await?).map_err(Error::internal)?);
        *lock(&self.rulebooks.0) = Some((revision, book.clone()));
        Ok(book)
    }
}
