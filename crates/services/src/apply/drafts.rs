//! Has each area check its files, before the writer lock is taken.

use std::collections::BTreeMap;

use thenward_automation::{DestinationDraft, remove_destination};
use thenward_ca::PolicyDraft;
use thenward_core::{Actor, Error, Precondition, Result};
use thenward_executions::{Driver, WorkflowDraft};
use thenward_fleet::{EditChecks, RoleDraft, RoleEdit};
use thenward_machines::{CheckDraft, GroupDraft, remove_check, remove_group};
use thenward_model::core::apply::Kind;
use thenward_model::core::audit::Change;
use thenward_model::core::rights::Permission;
use thenward_model::core::text::{count, some_of};
use thenward_model::executions::workflow::SensitiveInputs;
use thenward_model::yaml;

use super::files::File;
use super::{Definitions, Id, Problems};

/// Every change, checked.
pub(super) struct Drafts {
    /// The changes in the order in which they are stored. Deletions come first, since they make room.
    pub changes: Vec<(Id, Draft)>,
    /// Roles and traits are one edit, because they place nodes together.
    pub roles: RoleDraft,
    pub effects: Vec<String>,
    pub objections: Vec<String>,
}

pub(super) enum Draft {
    Destination(Box<DestinationDraft>),
    Policy(PolicyDraft),
    Workflow(Box<WorkflowDraft>),
    Check(Box<CheckDraft>),
    Group(Box<GroupDraft>),
    DeleteDestination,
    DeleteCheck,
    DeleteGroup,
}

impl Draft {
    /// Stores the change. The caller has checked the versions of all definitions already.
    pub async fn store(
        self,
        driver: &mut Driver<'_>,
        actor: &Actor,
        name: &str,
        known: &SensitiveInputs,
    ) -> Result<Change> {
        let who = actor.require(Permission::Administer)?;
        let any = &Precondition::None;
        match self {
            Self::Destination(draft) => Ok(draft.store(&mut driver.write, actor, any).await?.1),
            Self::Policy(draft) => draft.store(&mut driver.write, actor, any).await,
            Self::Workflow(draft) => draft.store(&mut driver.write, actor).await,
            Self::Check(draft) => draft.store(&mut driver.write, actor, any).await,
            Self::Group(draft) => draft.store(&mut driver.write, actor, any).await,
            Self::DeleteDestination => remove_destination(&mut driver.write, who, name, any).await,
            Self::DeleteCheck => remove_check(driver, who, name, any, known).await,
            Self::DeleteGroup => remove_group(driver, who, name, any, known).await,
        }
    }
}

impl Definitions {
    /// Checks every file, and fails with the problems of them all.
    pub(super) async fn draft(&self, actor: &Actor, files: &BTreeMap<Id, File>, deleted: &[Id]) -> Result<Drafts> {
        let mut problems = Problems::default();
        let (mut changes, mut effects) = (Vec::new(), Vec::new());
        let (mut workflows, mut roles, mut traits) = (BTreeMap::new(), BTreeMap::new(), BTreeMap::new());
        for id in deleted {
            match id.kind {
                Kind::Destination => changes.push((id.clone(), Draft::DeleteDestination)),
                Kind::Check => changes.push((id.clone(), Draft::DeleteCheck)),
                Kind::Group => changes.push((id.clone(), Draft::DeleteGroup)),
                Kind::Workflow => _ = workflows.insert(id.name.clone(), None),
                Kind::Role => _ = roles.insert(id.name.clone(), None),
                Kind::Trait => _ = traits.insert(id.name.clone(), None),
                Kind::Policy => {}
            }
        }
        for (id, File { path, text }) in files {
            let name = id.name.clone();
            let draft = match id.kind {
                Kind::Destination => self.draft_destination(actor, &name, text).await,
                Kind::Policy => self.draft_policy(actor, text).await,
                Kind::Check => self.draft_check(actor, &name, text, &mut effects).await,
                Kind::Group => self.draft_group(actor, &name, text, &mut effects).await,
                Kind::Workflow => {
                    workflows.insert(name, Some(text.clone()));
                    continue;
                }
                Kind::Role => {
                    roles.insert(name, problems.note(path, RoleEdit::read_one(actor, text))?);
                    continue;
                }
                Kind::Trait => {
                    traits.insert(name, problems.note(path, RoleEdit::read_trait(actor, text))?);
                    continue;
                }
            };
            changes.extend(problems.note(path, draft)?.flatten().map(|draft| (id.clone(), draft)));
        }
        let workflows = self.workflows.draft_workflows(actor, workflows).await?;
        for (name, draft) in workflows.drafts {
            let id = Id { kind: Kind::Workflow, name };
            let draft = problems.note(files.get(&id).map_or(&id.name, |file| &file.path), draft)?;
            changes.extend(draft.map(|draft| (id, Draft::Workflow(draft.into()))));
        }
        problems.refuse()?;
        let roles = self.roles.draft_roles(actor, &RoleEdit::Several(roles, traits), &EditChecks::default()).await?;
        Ok(Drafts { changes, roles, effects, objections: workflows.objections })
    }

    async fn draft_destination(&self, actor: &Actor, name: &str, text: &str) -> Result<Option<Draft>> {
        let draft = self.destinations.draft_destination(actor, name, yaml::read(text)?)?;
        Ok((!draft.is_stored(&mut self.core.read()).await?).then(|| Draft::Destination(draft.into())))
    }

    async fn draft_policy(&self, actor: &Actor, text: &str) -> Result<Option<Draft>> {
        let draft = self.policy.draft_policy(actor, text)?;
        Ok((!draft.is_stored(&mut self.core.read()).await?).then_some(Draft::Policy(draft)))
    }

    async fn draft_check(
        &self,
        actor: &Actor,
        name: &str,
        text: &str,
        effects: &mut Vec<String>,
    ) -> Result<Option<Draft>> {
        let draft = self.checks.draft_health_check(actor, name, text).await?;
        if draft.is_stored(&mut self.core.read()).await? {
            return Ok(None);
        }
        let machines = self.checks.replaceable_machines(actor, name, text).await?;
        if !machines.is_empty() {
            effects.push(format!("The check {name} may destroy and replace {}", some_of(&machines)));
        }
        Ok(Some(Draft::Check(draft.into())))
    }

    async fn draft_group(
        &self,
        actor: &Actor,
        name: &str,
        text: &str,
        effects: &mut Vec<String>,
    ) -> Result<Option<Draft>> {
        let draft = self.groups.draft_group(actor, name, text).await?;
        if draft.has_wanted_size() {
            let why = "“wanted” cannot be set in an applied file, because scaling rules and users change it. \
                       Use “min” and “max”";
            return Err(Error::Invalid(why.into()));
        }
        if draft.is_stored(&mut self.core.read()).await? {
            return Ok(None);
        }
        let preview = self.groups.preview_group(actor, name, text).await?;
        if preview.wanted != preview.size {
            effects.push(format!(
                "The group {name} goes from {} to {}",
                count(preview.size, "machine"),
                preview.wanted
            ));
        }
        if !preview.leaving.is_empty() {
            effects.push(format!("The group {name} destroys {}", some_of(&preview.leaving)));
        }
        Ok(Some(Draft::Group(draft.into())))
    }
}
