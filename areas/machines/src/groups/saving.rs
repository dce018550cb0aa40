//! The use cases that change a group's definition or its wanted size, and their previews.

use chrono::{DateTime, Utc};
use thenward_core::{Actor, Error, Precondition, Result};
use thenward_executions::acting;
use thenward_executions::require_for_commands;
use thenward_model::core::audit::Change;
use thenward_model::core::event::EventKind;
use thenward_model::core::name::NameKind;
use thenward_model::core::rights::Permission;
use thenward_model::executions::workflow::SensitiveInputs;
use thenward_model::executions::workflow::Workflow;
use thenward_model::fleet::role::Choice;
use thenward_model::machines::group::{Group, GroupDefinition, GroupPreview, Resize};
use thenward_model::machines::source;
use thenward_pki::policy::check_grant;
use thenward_store::{Acting, Db, GroupRow, ScalingState, Write};

use super::{Groups, Members, audited, event, source_of, validation, version};
use crate::plans::{Drain, Plan};

const MAX_GROUPS: usize = 200;

/// A group's definition that has been checked, and is not stored yet.
pub struct GroupDraft {
    name: String,
    definition: GroupDefinition,
    source: Option<String>,
    known: SensitiveInputs,
}

impl GroupDraft {
    /// Whether the text says how many machines are wanted now.
    pub fn has_wanted_size(&self) -> bool {
        self.definition.wanted.is_some()
    }

    /// Whether the stored group has this definition and this text.
    pub async fn is_stored(&self, db: &mut Db) -> Result<bool> {
        Ok(db
            .group(&self.name)
            .await?
            .is_some_and(|row| row.definition == self.definition && row.source == self.source))
    }

    /// Stores the group, and makes the actor its owner.
    pub async fn store(self, write: &mut Write, actor: &Actor, expected: &Precondition) -> Result<Change> {
        let who = actor.require(Permission::Operate)?;
        let Self { name, definition, source, known } = self;
        let stored = write.groups().await?;
        let earlier = stored.iter().find(|row| row.name == name);
        expected.check("group", &name, earlier.map(version).as_deref())?;
        let others: Vec<_> = stored.iter().filter(|row| row.name != name).collect();
        if let Some(other) = others.iter().find(|row| has_same_machines(&row.definition, &definition)) {
            return Err(Error::Conflict(format!("The group {} already has that role from that provider", other.name)));
        }
        if others.len() >= MAX_GROUPS {
            return Err(Error::Conflict(format!("There may be at most {MAX_GROUPS} groups")));
        }

        let size = write.machines_alive(&definition.provider, &definition.role).await?.len() as u32;
        let scaling = scaling_after_save(earlier, &definition, size, write.now());
        let saved =
            event(EventKind::GroupSaved, &name, &format!("was saved, with a wanted size of {}", scaling.wanted));
        let definition = GroupDefinition { wanted: None, ..definition };
        let row = GroupRow { name: name.clone(), definition, source, scaling };
        write.group_put(&row).await?;
        let change = Change::new(&name, earlier.map(|row| audited(row, &known)), audited(&row, &known));
        acting::record_saver(write, &Acting::Group(name), actor, who).await?;
        write.events_append(Some(who), [saved.with_change(&change)]).await?;
        Ok(change)
    }
}

impl Groups {
    /// Adds or changes a group, and makes the actor its owner. `text` is its definition, in YAML or JSON.
    pub async fn put_group(&self, actor: &Actor, name: &str, text: &str, expected: &Precondition) -> Result<Group> {
        let draft = self.draft_group(actor, name, text).await?;
        let mut write = self.core.write_for(actor).await?;
        draft.store(&mut write, actor, expected).await?;
        write.commit().await?;
        self.group(actor, name).await
    }

    /// Checks a group's text, for a caller that stores it in a transaction of its own.
    pub async fn draft_group(&self, actor: &Actor, name: &str, text: &str) -> Result<GroupDraft> {
        actor.require(Permission::Operate)?;
        let (definition, every_step) = self.parse(name, text).await?;
        require_for_commands(actor, &every_step)?;
        let stored_text = self.core.read().group(name).await?.as_ref().map(source_of);
        let source = Some(source::to_store(text, stored_text.as_deref())?);
        let known = self.core.read().sensitive_inputs().await?;
        Ok(GroupDraft { name: name.to_owned(), definition, source, known })
    }

    /// Sets a group's wanted size, and leaves its definition as it is.
    pub async fn resize_group(&self, actor: &Actor, name: &str, resize: Resize) -> Result<Group> {
        let who = actor.require(Permission::Operate)?;
        let known = self.core.read().sensitive_inputs().await?;
        let mut write = self.core.write_for(actor).await?;
        let earlier = write.group(name).await?.ok_or_else(|| Error::no_such("group", name))?;
        let definition = resized_definition(&earlier, resize)?;
        let from = earlier.scaling.wanted;
        let to = resize.wanted;
        let scaling = scaling_after_save(Some(&earlier), &definition, from, write.now());
        let row = GroupRow { scaling, ..earlier.clone() };
        write.group_put(&row).await?;
        let resized = event(
            EventKind::GroupResized,
            name,
            &format!("has a wanted size of {to} in place of {from}: {who} set it"),
        );
        let resized = resized.with("from", from).with("to", to);
        let resized = resized.changing(name, audited(&earlier, &known), audited(&row, &known));
        write.events_append(Some(who), [resized]).await?;
        write.commit().await?;
        self.group(actor, name).await
    }

    /// Says what saving a definition would start. Nothing changes.
    pub async fn preview_group(&self, actor: &Actor, name: &str, text: &str) -> Result<GroupPreview> {
        actor.require(Permission::Read)?;
        let (definition, _) = self.parse(name, text).await?;
        self.core.require_selector(actor, definition.dependants.as_deref())?;
        self.preview(name, definition).await
    }

    /// Says what a new wanted size would start. Nothing changes.
    pub async fn preview_resize(&self, actor: &Actor, name: &str, resize: Resize) -> Result<GroupPreview> {
        let row = self.find(actor, name).await?;
        self.preview(name, resized_definition(&row, resize)?).await
    }

    async fn preview(&self, name: &str, definition: GroupDefinition) -> Result<GroupPreview> {
        let mut db = self.core.read();
        let now = self.core.now();
        let earlier = db.group(name).await?;
        let alive = db.machines_alive(&definition.provider, &definition.role).await?.len() as u32;
        let scaling = scaling_after_save(earlier.as_ref(), &definition, alive, now);
        let wanted = scaling.wanted;
        let unsaved = GroupRow { name: name.to_owned(), definition, source: None, scaling };
        let members = Members::read(&mut db, &unsaved, now).await?;
        let mut preview = GroupPreview { size: members.size(), wanted, leaving: Vec::new(), steps: Vec::new() };
        if let Some(change) = self.resizer.plan_change(name, &unsaved.definition, &members, wanted).await? {
            preview.steps = self.plans.preview(&change.workflow).await?;
            preview.leaving = change.leaving;
        }
        Ok(preview)
    }

    /// Parses and checks a definition.
    async fn parse(&self, name: &str, text: &str) -> Result<(GroupDefinition, Workflow)> {
        NameKind::Group.check(name)?;
        crate::source::check_size(text)?;
        let group: GroupDefinition = thenward_model::yaml::read(text)?;
        NameKind::Provider.check(&group.provider)?;
        check_grant(&Choice { role: Some(group.role.clone()), environment: None }).map_err(Error::Invalid)?;
        self.provisioner.provider_settings(&group.provider).map_err(Error::Invalid)?;
        validation::check_definition(&group, self.core.now())?;
        // The workflow checker judges the rest, in a plan that has every step that the group could run.
        let every_step = Plan::default()
            .remove_machines(&group, &["sample".into()], Drain::MustSucceed)
            .add_machines(&group, 1, &[])
            .converge_dependants(group.dependants.clone());
        Ok((group, self.plans.check(name, every_step).await?))
    }
}

/// Gives a group's definition with a new wanted size. It fails if the group no longer wants what the request expects.
fn resized_definition(row: &GroupRow, Resize { wanted, from }: Resize) -> Result<GroupDefinition> {
    let current = row.scaling.wanted;
    if let Some(from) = from.filter(|from| *from != current) {
        let why = format!("The wanted size of “{}” has changed from {from} to {current} since you read it", row.name);
        return Err(Error::Outdated(why));
    }
    let definition = GroupDefinition { wanted: Some(wanted), ..row.definition.clone() };
    validation::check_sizes(&definition)?;
    Ok(definition)
}

/// The state of a group that is being saved, and has `size` machines.
///
/// The earlier state carries over only if the role and the provider stay, and its floor only if the schedule does too.
fn scaling_after_save(
    earlier: Option<&GroupRow>,
    definition: &GroupDefinition,
    size: u32,
    now: DateTime<Utc>,
) -> ScalingState {
    let earlier = earlier.filter(|row| has_same_machines(&row.definition, definition));
    let floor = earlier.filter(|row| row.definition.schedule == definition.schedule).map_or(0, |row| row.scaling.floor);
    let wanted = definition.wanted.or(earlier.map(|row| row.scaling.wanted)).unwrap_or(size);
    let wanted = wanted.clamp(definition.min, definition.max);
    ScalingState {
        wanted,
        floor: floor.min(wanted),
        scheduled_until: now,
        saved_at: now,
        ruled_at: None,
        last_execution: earlier.and_then(|row| row.scaling.last_execution),
        last_removal: earlier.and_then(|row| row.scaling.last_removal),
    }
}

fn has_same_machines(one: &GroupDefinition, other: &GroupDefinition) -> bool {
    one.role == other.role && one.provider == other.provider
}
