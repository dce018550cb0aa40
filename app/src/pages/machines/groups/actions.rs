//! The actions that save, resize and delete a group. Each asks before it would destroy a machine.

use thenward_model::executions::start::StepPreview;
use thenward_model::machines::group::{Group, GroupDefinition, GroupPreview, Resize};
use thenward_model::yaml;
use thenward_services::version_of;

use super::{PATH, find, form};
use crate::fields::VERSION_FIELD;
use crate::pages::machines::definition::{ask_first, changed_text};
use crate::pages::prelude::*;

pub async fn save_yaml(visit: &Visit, form: Fields) -> Result<Answer> {
    let stored = stored_group(visit, &form).await?;
    let text = form.exact("source");
    if stored.is_some() && yaml::read::<GroupDefinition>(text).is_ok_and(|group| group.wanted.is_some()) {
        return Err(Failure::invalid("Leave “wanted” out of the YAML. Set the size at the top of the page"));
    }
    preview_or_save(visit, &form, stored.as_ref(), text).await
}

pub async fn save_settings(visit: &Visit, form: Fields) -> Result<Answer> {
    let stored = stored_group(visit, &form).await?;
    let text = changed_text(stored.as_ref().map(|group| group.source.as_str()), |group| form::apply(&form, group))?;
    preview_or_save(visit, &form, stored.as_ref(), &text).await.map_err(form::with_labels)
}

pub async fn resize(visit: &Visit, form: Fields) -> Result<Answer> {
    visit.actor.require(Permission::Operate)?;
    let name = form.text("name");
    let resize = Resize { wanted: form.require("wanted")?, from: Some(form.require(VERSION_FIELD)?) };
    let preview = visit.services.groups.preview_resize(&visit.actor, name, resize).await?;
    if let Some(losses) = describe_losses(&preview)
        && let Some(question) = ask_first(&form, &identity(&preview), &losses, "Set the size, and destroy")
    {
        return Ok(question);
    }
    visit.services.groups.resize_group(&visit.actor, name, resize).await?;
    Ok(Answer::done(format!("The group {name} now wants {}.", count(resize.wanted, "machine"))))
}

pub async fn delete(visit: &Visit, form: Fields) -> Result<Answer> {
    let name = form.text("name");
    visit.services.groups.delete_group(&visit.actor, name, &form.precondition()).await?;
    Ok(Answer::done(format!("The group {name} is deleted. Its machines stay.")).then_go(PATH))
}

/// Gives the group that a form is for, if it exists. It fails unless the group's settings are as the form showed them.
async fn stored_group(visit: &Visit, form: &Fields) -> Result<Option<Group>> {
    visit.actor.require(Permission::Operate)?;
    let name = form.text("name");
    let group = find(visit, name).await?;
    form.precondition().check("group", name, group.as_ref().map(|group| group.version.as_str()))?;
    Ok(group)
}

async fn preview_or_save(visit: &Visit, form: &Fields, stored: Option<&Group>, text: &str) -> Result<Answer> {
    let name = form.text("name");
    let preview = visit.services.groups.preview_group(&visit.actor, name, text).await?;
    if form.flag("preview") {
        return Ok(show_preview(&preview));
    }
    let losses = describe_losses(&preview);
    let left_behind = describe_left_behind(stored, text);
    let button = match (&losses, &left_behind) {
        (Some(_), _) => "Save, and destroy",
        (None, Some(_)) => "Save, and leave them",
        (None, None) => "Save, and change the size",
    };
    let warnings: Vec<_> = [left_behind, describe_new_size(stored, &preview), losses].into_iter().flatten().collect();
    if !warnings.is_empty()
        && let Some(question) = ask_first(form, &identity(&preview), &warnings.join(" "), button)
    {
        return Ok(question);
    }
    visit.services.groups.put_group(&visit.actor, name, text, &form.precondition()).await?;
    Ok(Answer::done(format!("The group {name} is saved.")))
}

/// Says so if new settings are for another role or provider, which takes the present machines out of the group.
fn describe_left_behind(stored: Option<&Group>, text: &str) -> Option<String> {
    let Group { definition: old, size, .. } = stored.filter(|group| group.size > 0)?;
    let new: GroupDefinition = yaml::read(text).ok()?;
    (new.role != old.role || new.provider != old.provider).then(|| {
        format!(
            "This leaves {} of the role {} on {} running in no group, where nothing scales or destroys them.",
            count(*size, "machine"),
            old.role,
            old.provider
        )
    })
}

/// Says so if new settings cannot keep the wanted size, because of their range or because they are for other machines.
fn describe_new_size(stored: Option<&Group>, preview: &GroupPreview) -> Option<String> {
    let from = stored?.definition.wanted?;
    let to = preview.wanted;
    (from != to).then(|| format!("With these settings the group wants {} in place of {from}.", count(to, "machine")))
}

/// Says which machines a change would destroy, if any.
fn describe_losses(GroupPreview { size, wanted, leaving, .. }: &GroupPreview) -> Option<String> {
    let later = (size.saturating_sub(*wanted) as usize).saturating_sub(leaving.len());
    let now = format!("This destroys {}: {}.", count(leaving.len(), "machine"), leaving.join(", "));
    match (leaving.len(), later) {
        (0, 0) => None,
        (0, _) => Some(format!(
            "This destroys {} later, the newest first. Each is now starting, disabled or held by an execution.",
            count(later, "machine")
        )),
        (_, 0) => Some(now),
        _ => Some(format!("{now} The group destroys {later} more later, the newest first.")),
    }
}

/// Identifies what a question was about.
fn identity(GroupPreview { size, wanted, leaving, .. }: &GroupPreview) -> String {
    version_of(&(size, wanted, leaving))
}

fn show_preview(preview: &GroupPreview) -> Answer {
    if preview.steps.is_empty() {
        return Answer::preview(describe_losses(preview).unwrap_or("Saving this would start nothing.".into()));
    }
    let lines: String = preview.steps.iter().map(describe_step).collect();
    Answer::preview("Saving this would start:").with_listing("", &lines)
}

fn describe_step(step: &StepPreview) -> String {
    let note = step.warning.clone().unwrap_or_else(|| shorten(&step.names().concat().join(", "), 300));
    let separator = if note.is_empty() { "" } else { " · " };
    format!("{}: {}{separator}{note}\n", step.name, step.work)
}
