//! The forms that rename, duplicate and delete a workflow.

use thenward_model::core::text::some_of;
use thenward_model::executions::workflow::WorkflowFile;
use thenward_services::Precondition;

use super::shown_version;
use crate::pages::prelude::*;

pub fn rename_form(file: &WorkflowFile) -> Markup {
    let question = "The workflow keeps its history, executions and triggers. Workflows and access limits that name \
                    it are updated, but scripts and files in Git are not.";
    let form = Form::simple("rename-workflow").about("name", &file.name).class("stack");
    form.confirm("Rename", question, name_fields(file, "New name", "Rename it"))
}

pub fn duplicate_form(file: &WorkflowFile) -> Markup {
    let form = Form::simple("duplicate-workflow").about("name", &file.name).class("stack");
    let question = "The copy gets the text and the layout, but no triggers.";
    form.confirm("Duplicate", question, name_fields(file, "Name of the copy", "Duplicate it"))
}

/// Renders the fields that ask for a name. The stylesheet swaps the button for advice while there are unsaved edits.
fn name_fields(file: &WorkflowFile, label: &str, button: &str) -> Markup {
    html! {
        (hidden("based_on", file.version))
        (Input::text(label, "to").required())
        p.notice.warning.when-unsaved { "Save your changes first." }
        button.primary.when-saved { (button) }
    }
}

pub fn delete_form(file: &WorkflowFile) -> Markup {
    let fields = html! {
        (hidden("based_on", file.version))
        (force_box("Delete it even if it is in use"))
        button.danger { "Delete it" }
    };
    let question = "The workflow and its triggers will be removed. Its versions and executions are kept.";
    Form::action("delete-workflow").about("name", &file.name).class("stack").confirm("Delete", question, fields)
}

pub async fn rename(visit: &Visit, form: Fields) -> Result<Answer> {
    let name = form.exact("name");
    let to = form.text("to");
    let renamed = visit.services.workflows.rename_workflow(&visit.actor, name, to, &shown_version(&form)?).await?;
    let message = match renamed.changed.is_empty() {
        true => format!("{name} is now {to}"),
        false => format!("{name} is now {to}, in {} too", some_of(&renamed.changed)),
    };
    Ok(Answer::done(message).then_go(workflow_path(to)))
}

pub async fn duplicate(visit: &Visit, form: Fields) -> Result<Answer> {
    let name = form.exact("name");
    let to = form.text("to");
    // A built-in workflow exists at the version 0.
    let expected = form.owned("based_on").map_or(Precondition::None, Precondition::Version);
    let copy = visit.services.workflows.duplicate_workflow(&visit.actor, name, to, &expected).await?;
    let without = if copy.has_left_triggers { ", without its triggers" } else { "" };
    Ok(Answer::done(format!("{to} is a copy of {name}{without}")).then_go(workflow_path(to)))
}

pub async fn delete(visit: &Visit, form: Fields) -> Result<Answer> {
    let name = form.exact("name");
    visit.services.workflows.delete_workflow(&visit.actor, name, form.flag("force"), &shown_version(&form)?).await?;
    Ok(Answer::done(format!("{name} is deleted")).then_go("/workflows"))
}
