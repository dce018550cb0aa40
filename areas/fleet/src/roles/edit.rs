//! Changing roles and traits, and seeing beforehand which nodes that would move.

use std::collections::BTreeMap;

use thenward_core::{Actor, Error, Precondition, Result, version_of};
use thenward_model::core::rights::Permission;
use thenward_model::core::text::shorten;
use thenward_model::fleet::role::{Role, RoleChange, Roles as Definitions};
use thenward_model::fleet::role_rules::RoleRules;
use thenward_model::fleet::selector::Needs;
use thenward_model::fleet::traits::{Trait, Traits};
use thenward_model::yaml;

use super::plan::EditPlan;
use super::{RoleDraft, Roles, as_yaml, missing_classes};
use crate::parse_selector;

const MAX_OBJECTION_CHARS: usize = 2000;
/// Only the first rules of a large import are reviewed for mistakes, since each takes several passes over the nodes.
const MAX_RULES_REVIEWED: usize = 50;

/// A change to the definitions of roles or traits.
pub enum RoleEdit {
    /// Adds or replaces these roles, and keeps the others.
    Put(Definitions),
    /// Makes these the only roles.
    ReplaceAll(Definitions),
    Delete(String),
    PutTrait(String, Trait),
    DeleteTrait(String),
    /// Saves each role and trait that has a definition, and deletes each that has none.
    Several(BTreeMap<String, Option<Role>>, BTreeMap<String, Option<Trait>>),
}

/// What must hold for an edit to be made.
#[derive(Default)]
pub struct EditChecks {
    /// Whether the edit may delete a role that nodes have, or put nodes in conflict.
    pub force: bool,
    /// The name of one role, and what is expected of its definition.
    pub role: Option<(String, Precondition)>,
    /// The name of one trait, and what is expected of its definition.
    pub of_trait: Option<(String, Precondition)>,
    /// What is expected of all the roles together.
    pub all_roles: Precondition,
    /// The digest of the preview that the edit must still agree with.
    pub digest: Option<String>,
}

impl EditChecks {
    /// Expects something of one role's definition, and nothing else.
    pub fn for_role(name: &str, expected: Precondition) -> Self {
        Self { role: Some((name.to_owned(), expected)), ..Self::default() }
    }

    /// Expects something of one trait's definition, and nothing else.
    pub fn for_trait(name: &str, expected: Precondition) -> Self {
        Self { of_trait: Some((name.to_owned(), expected)), ..Self::default() }
    }

    /// Fails unless the stored roles and traits are at the expected versions.
    fn check_versions(&self, stored: &Definitions, traits: &Traits) -> Result<()> {
        if let Some((name, expected)) = &self.of_trait {
            expected.check("trait", name, traits.get(name).map(version_of).as_deref())?;
        }
        if let Some((name, expected)) = &self.role {
            expected.check("role", name, stored.get(name).map(version_of).as_deref())?;
        }
        if self.all_roles != Precondition::None {
            self.all_roles.check("file", "roles.yaml", Some(&version_of(&as_yaml(stored))))?;
        }
        Ok(())
    }

    /// Fails if the change is not the one that was previewed, or has objections and is not forced.
    fn check_change(&self, change: &RoleChange) -> Result<()> {
        if self.digest.as_ref().is_some_and(|digest| *digest != change.digest) {
            let why = "The roles or the nodes have changed since the preview, so nothing was changed. Preview it again";
            return Err(Error::Conflict(why.into()));
        }
        if !self.force && !change.objections.is_empty() {
            let objections = shorten(&change.objections.join(". "), MAX_OBJECTION_CHARS);
            let advice = "To do it anyway, use the force option";
            return Err(Error::Conflict(format!("{objections}. Nothing was changed. {advice}")));
        }
        Ok(())
    }
}

impl RoleEdit {
    /// Reads a map of names to roles, in YAML or JSON.
    pub fn read_all(actor: &Actor, text: &str) -> Result<Definitions> {
        actor.require(Permission::Read)?;
        let Some(roles) = yaml::read::<Option<BTreeMap<String, Option<Role>>>>(text)? else {
            return Err(Error::Invalid("The file is empty. It must be a map of names to roles".into()));
        };
        Ok(roles.into_iter().map(|(name, role)| (name, role.unwrap_or_default())).collect())
    }

    /// Reads one role, in YAML or JSON.
    pub fn read_one(actor: &Actor, text: &str) -> Result<Role> {
        actor.require(Permission::Read)?;
        let role: Option<Role> = yaml::read(text)?;
        Ok(role.unwrap_or_default())
    }

    /// Reads one trait, in YAML or JSON.
    pub fn read_trait(actor: &Actor, text: &str) -> Result<Trait> {
        actor.require(Permission::Administer)?;
        Ok(yaml::read(text)?)
    }

    /// The rules that the edit leaves, if those are valid.
    fn apply_to(&self, mut roles: Definitions, mut traits: Traits) -> Result<RoleRules> {
        match self {
            Self::PutTrait(name, definition) => _ = traits.insert(name.clone(), definition.clone()),
            Self::DeleteTrait(name) => _ = traits.remove(name).ok_or_else(|| Error::no_such("trait", name))?,
            Self::Several(some_roles, some_traits) => {
                put_or_remove(&mut roles, some_roles);
                put_or_remove(&mut traits, some_traits);
            }
            Self::Put(some) => roles.extend(some.clone()),
            Self::ReplaceAll(all) => roles = all.clone(),
            Self::Delete(name) => {
                if roles.remove(name).is_none() {
                    return Err(Error::no_such("role", name));
                }
            }
        }
        RoleRules::with_traits(roles, traits).map_err(Error::Invalid)
    }
}

impl Roles {
    /// Says what an edit would change, without making it. Of the checks, only the versions count.
    pub async fn preview_roles(&self, actor: &Actor, edit: &RoleEdit, checks: &EditChecks) -> Result<RoleChange> {
        actor.require(Permission::Read)?;
        let plan = self.plan(actor, edit, checks).await?;
        let mut change = RoleChange { warnings: self.warnings(actor, &plan).await?, ..plan.summary() };
        self.hide_digest_of_secret_rule(actor, &plan, &mut change);
        Ok(change)
    }

    /// Makes an edit, and moves the nodes that it affects in the same transaction.
    ///
    /// Without `force`, an edit that deletes a role which nodes have, or puts nodes in conflict, is refused.
    pub async fn edit_roles(&self, actor: &Actor, edit: &RoleEdit, force: bool) -> Result<RoleChange> {
        self.edit_roles_if(actor, edit, &EditChecks { force, ..EditChecks::default() }).await
    }

    /// Like [`Self::edit_roles`], if the roles and the edit's effect are as the caller expects.
    pub async fn edit_roles_if(&self, actor: &Actor, edit: &RoleEdit, checks: &EditChecks) -> Result<RoleChange> {
        let who = actor.require(Permission::Administer)?;
        // The answer names nodes from the whole fleet, as a preview does.
        actor.require(Permission::Read)?;
        loop {
            // Placing every node is slow and needs the index, so it is done before the writer lock is taken.
            let mut draft = self.draft_roles(actor, edit, checks).await?;
            let mut write = self.core.write_for(actor).await?;
            // If another edit was committed meanwhile, this one is checked and planned again on top of it.
            let Some(change) = draft.confirm(&mut write).await? else { continue };
            checks.check_change(&change)?;
            draft.store(&mut write, who, &change).await?;
            write.commit().await?;
            return Ok(change);
        }
    }

    /// Plans an edit, for a caller that stores it in a transaction of its own.
    pub async fn draft_roles(&self, actor: &Actor, edit: &RoleEdit, checks: &EditChecks) -> Result<RoleDraft> {
        actor.require(Permission::Administer)?;
        let plan = self.plan(actor, edit, checks).await?;
        let warnings = self.warnings(actor, &plan).await?;
        Ok(RoleDraft { plan, warnings, node_writer: self.node_writer.clone() })
    }

    /// Gives the warnings for the rules and the classes that an edit changes.
    async fn warnings(&self, actor: &Actor, plan: &EditPlan) -> Result<Vec<String>> {
        let mut warnings = Vec::new();
        let earlier_rule = |name: &str| plan.before().roles().get(name).and_then(|role| role.rule.as_ref());
        let changed = plan.after().roles().iter().filter(|(name, role)| role.rule.as_ref() != earlier_rule(name));
        for (name, role) in changed.take(MAX_RULES_REVIEWED) {
            let found = self.advisor.warnings(actor, &parse_selector(role.rule.as_deref())?).await?;
            warnings.extend(found.into_iter().map(|warning| format!("In the role “{name}”: {warning}")));
        }
        let earlier_rule = |name: &str| plan.before().traits().get(name).map(|it| &it.rule);
        let changed = plan.after().traits().iter().filter(|(name, it)| Some(&it.rule) != earlier_rule(name));
        for (name, it) in changed.take(MAX_RULES_REVIEWED) {
            let found = self.advisor.warnings(actor, &parse_selector(Some(&it.rule))?).await?;
            warnings.extend(found.into_iter().map(|warning| format!("In the trait “{name}”: {warning}")));
        }
        // Only an admin's edit makes this server ask another.
        if let Some(server) = self.puppet_server.as_deref().filter(|_| actor.may(Permission::Administer)) {
            warnings.extend(missing_classes::warnings(server, plan).await);
        }
        Ok(warnings)
    }

    /// Works out an edit's effect on the committed roles and nodes.
    async fn plan(&self, actor: &Actor, edit: &RoleEdit, checks: &EditChecks) -> Result<EditPlan> {
        if matches!(edit, RoleEdit::PutTrait(..) | RoleEdit::DeleteTrait(_) | RoleEdit::Several(..)) {
            actor.require(Permission::Administer)?;
        }
        let mut db = self.core.read();
        let (mut stored, mut traits) = (db.roles().await?, db.traits().await?);
        if let Some(names) = self.core.hidden_from(actor) {
            // Otherwise a preview would tell whether a guess equals a stored secret.
            stored.values_mut().for_each(|role| names.hide_role_parameters(role));
            traits.values_mut().for_each(|it| names.hide_in_trait(it, &[]));
        }
        let before = RoleRules::with_traits(stored.clone(), traits.clone()).map_err(Error::internal)?;
        checks.check_versions(&self.as_seen_by(actor, &before), &traits)?;
        self.check_secrets(actor, edit)?;
        let after = edit.apply_to(stored, traits)?;
        let snapshot = self.index.snapshot_with(&Needs::of_facts(after.fact_paths())).await?;
        Ok(EditPlan::new(before, after, &snapshot))
    }
}

fn put_or_remove<T: Clone>(all: &mut BTreeMap<String, T>, changes: &BTreeMap<String, Option<T>>) {
    for (name, definition) in changes {
        match definition {
            Some(definition) => all.insert(name.clone(), definition.clone()),
            None => all.remove(name),
        };
    }
}
