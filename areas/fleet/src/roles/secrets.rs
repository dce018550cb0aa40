//! Keeps an edit to the roles from storing a placeholder, and its preview from telling of a secret.

use std::collections::BTreeMap;

use thenward_core::{Actor, Error, Result, refuse_placeholders};
use thenward_model::executions::workflow::HIDDEN;
use thenward_model::fleet::role::{Role, RoleChange};
use thenward_model::fleet::selector::Selector;

use super::plan::EditPlan;
use super::{RoleEdit, Roles};

impl Roles {
    /// Fails if the edit would store a placeholder, or has a rule on a fact that is hidden from the actor.
    pub(super) fn check_secrets(&self, actor: &Actor, edit: &RoleEdit) -> Result<()> {
        let (roles, traits): (Vec<_>, Vec<_>) = match edit {
            RoleEdit::Put(roles) | RoleEdit::ReplaceAll(roles) => (roles.iter().collect(), Vec::new()),
            RoleEdit::PutTrait(name, definition) => (Vec::new(), vec![(name, definition)]),
            RoleEdit::Several(roles, traits) => (saved(roles), saved(traits)),
            RoleEdit::Delete(_) | RoleEdit::DeleteTrait(_) => return Ok(()),
        };
        for (name, it) in traits {
            let checked = it.classes.values().chain([&it.parameters]).try_for_each(refuse_placeholders);
            checked.map_err(|why| Error::Invalid(format!("In the trait “{name}”: {why}")))?;
        }
        for (name, role) in roles {
            if self.core.hidden_from(actor).is_none() {
                check_no_placeholder(role).map_err(|why| Error::Invalid(format!("In the role “{name}”: {why}")))?;
            } else if let Some(Ok(selector)) = role.rule.as_deref().map(Selector::parse) {
                // This actor can only preview, and has nothing but placeholders to send.
                self.core.require_facts(actor, selector.fact_paths())?;
            }
        }
        Ok(())
    }

    /// Empties a digest that covers a rule which is hidden from the actor, since guesses could be tried against it.
    pub(super) fn hide_digest_of_secret_rule(&self, actor: &Actor, plan: &EditPlan, change: &mut RoleChange) {
        let Some(names) = self.core.hidden_from(actor) else { return };
        if change.roles.iter().any(|name| names.is_any_secret(plan.before().facts_tested_by(name))) {
            change.digest.clear();
        }
    }
}

/// The definitions that are saved, of those that are saved or deleted.
fn saved<T>(changes: &BTreeMap<String, Option<T>>) -> Vec<(&String, &T)> {
    changes.iter().filter_map(|(name, definition)| Some((name, definition.as_ref()?))).collect()
}

fn check_no_placeholder(role: &Role) -> Result<()> {
    if role.rule.as_deref() == Some(HIDDEN) {
        return Err(Error::Invalid(format!(
            "“match” is “{HIDDEN}”, which is the placeholder for a hidden secret. Give the real rule"
        )));
    }
    role.classes.values().chain([&role.parameters]).try_for_each(refuse_placeholders)
}
