//! The list of workflows, the editor and its history.

mod calls;
mod history;
mod list;
mod manage;
mod workflow;

use thenward_services::{Precondition, SaveOptions};
use thenward_ui::editor::{Call, MatchNodes, Revise, Store, TryTriggers};

use crate::pages::prelude::*;

pub fn add_routes(routes: &mut Routes) {
    routes.page("/workflows", list::page);
    routes.page("/workflows/{name}", workflow::page);
    routes.page("/workflows/{name}/history", history::page);
    routes.action("name-workflow", list::name_workflow);
    routes.action("save-workflow", workflow::save);
    routes.action("rename-workflow", manage::rename);
    routes.action("duplicate-workflow", manage::duplicate);
    routes.action("delete-workflow", manage::delete);
    routes.action("restore-workflow", history::restore);
    routes.call(Revise::NAME, calls::revise);
    routes.call(Store::NAME, calls::store);
    routes.call(MatchNodes::NAME, calls::match_nodes);
    routes.call(TryTriggers::NAME, calls::try_triggers);
}

fn history_path(name: &str) -> String {
    format!("{}/history", workflow_path(name))
}

fn executions_path(name: &str) -> String {
    link("/executions", &[("workflow", name)])
}

/// Returns the address of an empty editor, even if a deleted workflow had the name.
fn new_workflow_path(name: &str) -> String {
    link(&workflow_path(name), &[("new", "true")])
}

/// Returns what a form expects of its workflow: the version `based_on` that was on screen, or none if that is 0.
fn shown_version(form: &Fields) -> Result<Precondition> {
    Ok(form.parse("based_on")?.map_or(Precondition::None, |version| SaveOptions::over(version).expected))
}
