//! `/workflows`: the saved workflows, and a way to start a new one.

use thenward_model::core::name::NameKind;
use thenward_model::executions::workflow::WorkflowSummary;
use thenward_services::{Error, NamedWorkflow};

use super::new_workflow_path;
use crate::pages::prelude::*;

const PAGE_SIZE: u32 = 100;

pub async fn page(visit: &Visit) -> Result<Page> {
    let workflows = visit.services.workflows.workflows(&visit.actor, &visit.query.paging(PAGE_SIZE)).await?;
    let broken = visit.services.workflows.broken_workflows(&visit.actor).await?;
    let may_write = visit.may(Permission::Write);
    let advice = match may_write {
        true => "A workflow runs actions on nodes in a set order. Type a name above to create one.",
        false => "A workflow runs actions on nodes in a set order.",
    };
    let headings = ["Workflow", ">Steps", "Last execution", "Saved"];
    let table = Table::paged(visit, &headings, &workflows, |workflow| row(visit, workflow, &broken));
    let page = Page::new("Workflows", card(table.or_empty(empty("No workflows yet", advice))));
    Ok(page.beside_heading(html! { @if may_write { (new_workflow_form()) } }))
}

fn new_workflow_form() -> Markup {
    Form::simple("name-workflow").class("actions").around(html! {
        input name="name" aria-label="Name of a new workflow" placeholder="web-stack" required spellcheck="false";
        button.primary { "New workflow" }
    })
}

fn row(visit: &Visit, workflow: &WorkflowSummary, broken: &[String]) -> Row {
    let cells = html! {
        td.wide.prose {
            a.name href=(workflow_path(&workflow.name)) { (workflow.name) }
            @if broken.contains(&workflow.name) { " " span.badge.bad { "cannot run" } }
            @if let Some(description) = &workflow.description { span.cause { (description) } }
        }
        td.end { (workflow.steps) }
        td { (or_dash(last_execution(workflow))) }
        td { (visit.ago(workflow.saved_at)) span.quiet { " by " (workflow.saved_by) " · v" (workflow.version) } }
    };
    Row::new(&workflow.name, cells)
}

fn last_execution(workflow: &WorkflowSummary) -> Option<Markup> {
    Some(html! {
        (execution_badge(workflow.last_state?, workflow.last_failed_nodes)) " "
        (execution_link(workflow.last_execution?))
        span.quiet { (workflow.last_mode.describe()) }
    })
}

/// Checks a new workflow's name, and goes to the editor. Nothing is stored until the workflow's first save.
pub async fn name_workflow(visit: &Visit, form: Fields) -> Result<Answer> {
    let workflows = &visit.services.workflows;
    let name = form.text("name");
    visit.actor.require(Permission::Write)?;
    NameKind::Workflow.check(name).map_err(Error::from)?;
    if visit.actor.limit().is_some_and(|rights| !rights.covers_workflow(name)) {
        return Err(Failure::new(403, format!("With limited access you may not write a workflow named “{name}”")));
    }
    let kind = match workflows.workflow_named(&visit.actor, name).await? {
        NamedWorkflow::Unused | NamedWorkflow::Deleted => return Ok(Answer::go(new_workflow_path(name))),
        NamedWorkflow::Saved(_) => "workflow",
        NamedWorkflow::BuiltIn(_) | NamedWorkflow::Generated => "built-in workflow",
    };
    Err(Failure::conflict(format!("There is already a {kind} named “{name}”. Choose another name")))
}
