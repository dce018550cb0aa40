//! Stores a planned edit of roles and traits, inside a transaction that the caller commits.

use std::sync::Arc;

use thenward_core::Result;
use thenward_model::core::audit::Change;
use thenward_model::core::event::{EventKind, NewEvent};
use thenward_model::fleet::role::RoleChange;
use thenward_model::fleet::role_rules::RoleRules;
use thenward_model::fleet::secret_names::SecretNames;
use thenward_store::Write;

use super::plan::EditPlan;
use crate::NodeWriter;

/// An edit that has been planned, and is not stored yet.
pub struct RoleDraft {
    pub(super) plan: EditPlan,
    pub(super) warnings: Vec<String>,
    pub(super) node_writer: Arc<NodeWriter>,
}

impl RoleDraft {
    /// Brings the plan up to date with the transaction's nodes, and says what it changes.
    ///
    /// The answer is `None` if another edit has been committed since the plan was made.
    pub async fn confirm(&mut self, write: &mut Write) -> Result<Option<RoleChange>> {
        let before = self.plan.before();
        if write.roles().await? != *before.roles() || write.traits().await? != *before.traits() {
            return Ok(None);
        }
        self.plan.catch_up(write).await?;
        Ok(Some(RoleChange { warnings: self.warnings.clone(), ..self.plan.summary() }))
    }

    /// Gives a role before and after the edit, without the parameters whose names say that they are secret.
    pub fn shown_role_change(&self, name: &str, names: &SecretNames) -> Change {
        let shown = |rules: &RoleRules| {
            let mut role = rules.roles().get(name)?.clone();
            names.hide_in_role(&mut role, rules.facts_tested_by(name));
            Some(role)
        };
        Change::new(name, shown(self.plan.before()), shown(self.plan.after()))
    }

    /// Like [`Self::shown_role_change`], for a trait.
    pub fn shown_trait_change(&self, name: &str, names: &SecretNames) -> Change {
        let shown = |rules: &RoleRules| {
            let mut definition = rules.traits().get(name)?.clone();
            names.hide_in_trait(&mut definition, rules.facts_tested_by_trait(name));
            Some(definition)
        };
        Change::new(name, shown(self.plan.before()), shown(self.plan.after()))
    }

    /// Stores the change that [`Self::confirm`] gave, and moves the nodes that it affects.
    pub async fn store(self, write: &mut Write, who: &str, change: &RoleChange) -> Result<()> {
        let mut events = store_definitions(write, &self.plan, &change.roles).await?;
        events.extend(store_traits(write, &self.plan, &change.traits).await?);
        for (row, placement) in self.plan.into_new_placements() {
            let mut update = self.node_writer.edit(write, row);
            update.set_placement(placement);
            events.extend(update.save().await?);
        }
        Ok(write.events_append(Some(who), events).await?)
    }
}

/// Saves or deletes each of the named roles as the plan has it, and gives an event for each.
async fn store_definitions(write: &mut Write, plan: &EditPlan, names: &[String]) -> Result<Vec<NewEvent>> {
    let mut events = Vec::new();
    for name in names {
        let role = plan.after().roles().get(name);
        write.role_put(name, role).await?;
        let event = match role {
            Some(_) => NewEvent::new(EventKind::RoleSaved, format!("The role {name} was saved")),
            None => NewEvent::new(EventKind::RoleDeleted, format!("The role {name} was deleted")),
        };
        events.push(event.changing(name, plan.before().roles().get(name), role));
    }
    Ok(events)
}

/// Saves or deletes each of the named traits as the plan has it, and gives an event for each.
async fn store_traits(write: &mut Write, plan: &EditPlan, names: &[String]) -> Result<Vec<NewEvent>> {
    let mut events = Vec::new();
    for name in names {
        let definition = plan.after().traits().get(name);
        write.trait_put(name, definition).await?;
        let event = match definition {
            Some(_) => NewEvent::new(EventKind::TraitSaved, format!("The trait {name} was saved")),
            None => NewEvent::new(EventKind::TraitDeleted, format!("The trait {name} was deleted")),
        };
        events.push(event.changing(name, plan.before().traits().get(name), definition));
    }
    Ok(events)
}
