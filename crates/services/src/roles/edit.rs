//! Changing roles, and seeing beforehand which nodes that would move.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use serde_json::Value;
use thenward_model::core::event::{NewEvent, Subject};
use thenward_model::core::list::List;
use thenward_model::core::rights::Permission;
use thenward_model::fleet::role::{Move, Placement, Role, RoleChange, Roles};
use thenward_model::fleet::role_rules::RoleRules;
use thenward_store::NodeRow;
use thenward_wire::{json, yaml};

use crate::ingest::Entry;
use crate::{Actor, Error, Result, Services};

const MOVES_SHOWN: usize = 200;

pub enum RoleEdit {
    /// Adds or replaces these, and keeps the others.
    Put(Roles),
    /// Makes these the only ones.
    ReplaceAll(Roles),
    Delete(String),
}

impl RoleEdit {
    /// Reads a map of names to roles, in YAML or JSON.
    pub fn read_all(actor: &Actor, text: &str) -> Result<Roles> {
        actor.require(Permission::Read)?;
        let roles: std::collections::BTreeMap<String, Option<Role>> = match yaml::read(text)? {
            Value::Null => return Err(Error::Invalid("The file is empty. It must be a map of names to roles".into())),
            value => json::convert(value, "")?,
        };
        Ok(roles.into_iter().map(|(name, role)| (name, role.unwrap_or_default())).collect())
    }

    /// Reads one role, in YAML or JSON.
    pub fn read_one(actor: &Actor, text: &str) -> Result<Role> {
        actor.require(Permission::Read)?;
        Ok(json::convert::<Option<_>>(yaml::read(text)?, "")?.unwrap_or_default())
    }

    fn applied_to(&self, mut roles: Roles) -> Result<RoleRules> {
        match self {
            Self::Put(some) => roles.extend(some.clone()),
            Self::ReplaceAll(all) => roles = all.clone(),
            Self::Delete(name) => drop(roles.remove(name).ok_or_else(|| Error::no_such("role", name))?),
        }
        RoleRules::new(roles).map_err(Error::Invalid)
    }
}

impl Services {
    pub async fn preview_roles(&self, actor: &Actor, edit: &RoleEdit) -> Result<RoleChange> {
        actor.require(Permission::Read)?;
        let before = self.store.read().roles().await?;
        let book = edit.applied_to(before.clone())?;
        self.summary(before, &book, &self.replaced(&book).await?).await
    }

    pub async fn edit_roles(&self, actor: &Actor, edit: &RoleEdit) -> Result<RoleChange> {
        let who = actor.require(Permission::Administer)?;
        // This also reads the facts that the rules need, which must not first happen under the writer lock.
        self.preview_roles(actor, edit).await?;
        let mut write = self.write_for(actor).await?;
        let before = write.roles().await?;
        let book = edit.applied_to(before.clone())?;
        let replaced = self.replaced(&book).await?;
        let change = self.summary(before.clone(), &book, &replaced).await?;
        let mut events = Vec::new();
        for name in &change.roles {
            let role = book.roles().get(name);
            let what = if role.is_some() { "saved" } else { "deleted" };
            write.role_put(name, role).await?;
            events.push(NewEvent::of(Subject::Role, what, format!("The role {name} was {what}")).changing(
                name,
                before.get(name),
                role,
            ));
        }
        for (row, placement) in replaced {
            let mut entry = Entry::of(self, &mut write, Arc::unwrap_or_clone(row));
            entry.set_placement(placement);
            events.extend(entry.save().await?);
        }
        write.events_append(Some(who), events).await?;
        write.commit().await?;
        Ok(change)
    }

    /// The nodes that `book` places in any way differently.
    async fn replaced(&self, book: &RoleRules) -> Result<Vec<(Arc<NodeRow>, Placement)>> {
        let fleet = self.fleet(book.fact_paths()).await?;
        let columns: Vec<_> = book.fact_paths().iter().map(|path| fleet.column(path)).collect();
        let place = |row: &NodeRow| {
            book.place(&row.node.name, &row.record.evidence, &|position| columns[position].get(&row.node.id))
        };
        Ok(fleet
            .all()
            .map(|row| (row.clone(), place(row)))
            .filter(|(row, placement)| row.record.placement != *placement)
            .collect())
    }

    async fn summary(
        &self,
        before: Roles,
        book: &RoleRules,
        replaced: &[(Arc<NodeRow>, Placement)],
    ) -> Result<RoleChange> {
        let names: BTreeSet<_> = before.keys().chain(book.roles().keys()).collect();
        let roles = names.into_iter().filter(|name| before.get(*name) != book.roles().get(*name)).cloned().collect();
        let mut moves = List::default();
        for (row, to) in replaced
            .iter()
            .filter(|(row, to)| row.record.deactivated_at.is_none() && to.is_elsewhere(&row.record.placement))
        {
            moves.sample(MOVES_SHOWN, || Move {
                node: row.node.name.clone(),
                from: row.record.placement.clone(),
                to: to.clone(),
            });
        }
        let earlier = RoleRules::new(before).map_err(Error::internal)?;
        let fleet = self.fleet(&[]).await?;
        let mut differs = HashMap::new();
        let is_reclassified = |row: &&Arc<NodeRow>| {
            let compare = |role: &Option<String>| {
                let placement = Placement { role: role.clone(), ..Placement::default() };
                earlier.classify(&placement) != book.classify(&placement)
            };
            *differs.entry(row.node.role.clone()).or_insert_with_key(compare)
        };
        Ok(RoleChange { roles, reclassified: fleet.active().filter(is_reclassified).count() as u64, moves })
    }
}
