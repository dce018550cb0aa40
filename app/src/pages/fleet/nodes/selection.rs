//! Leads from the ticked nodes, or from all that a filter matches, to a workflow's preview. Nothing starts here.

use std::collections::BTreeSet;

use thenward_model::core::list::MAX_LIMIT;
use thenward_model::fleet::inventory::{ListedNode, View};
use thenward_model::fleet::selector::from_filter;

use crate::pages::fleet::converge_label;
use crate::pages::prelude::*;

pub const FORM_ID: &str = "selection";
/// The built-in workflows other than `converge`, as name and label.
const BUILT_IN: [(&str, &str); 7] = [
    ("command", "Run a command"),
    ("task", "Run a task"),
    ("service", "Start or stop a service"),
    ("disable", "Disable Puppet"),
    ("enable", "Enable Puppet"),
    ("renew", "Renew certificates"),
    ("decommission", "Decommission"),
];
const EVERY_NODE: &str = r#"name ~ ".""#;

/// Lists the names of the saved workflows that the visitor may run.
pub async fn saved_workflows(visit: &Visit) -> Result<Vec<String>> {
    if !visit.may(Permission::Run) {
        return Ok(Vec::new());
    }
    let workflows = visit.services.workflows.workflows(&visit.actor, &Paging::first(MAX_LIMIT)).await?;
    Ok(workflows.items.into_iter().map(|workflow| workflow.name).collect())
}

pub fn form(visit: &Visit, view: &View, nodes: &List<ListedNode>, saved: &[String]) -> Markup {
    let buttons = html! {
        button name="on" value="ticked" { "Preview on the ticked nodes" }
        button name="on" value="all" { "Preview on all " (nodes.total) }
        (tick_count())
    };
    let converge = converge_label(nodes.items.iter().filter_map(|listed| listed.node.tool));
    workflow_form(visit, view.q.as_deref().unwrap_or_default(), converge, saved, buttons)
}

/// Renders a link to the named nodes, and the form that leads to a workflow's preview on them.
pub fn form_for_named(visit: &Visit, names: &BTreeSet<&str>, saved: &[String]) -> Markup {
    let selector = selector_of(names);
    let nodes = count(names.len(), "node");
    let button = html! { button name="on" value="all" { "Preview on " (nodes) } };
    html! {
        div.actions {
            a.button href=(nodes_path(&selector)) { "List " (nodes) }
            (workflow_form(visit, &selector, converge_label([]), saved, button))
        }
    }
}

/// `converge` is the label of the workflow of that name.
fn workflow_form(visit: &Visit, filter: &str, converge: &str, saved: &[String], buttons: Markup) -> Markup {
    let mut choices = vec![("converge", converge)];
    choices.extend(BUILT_IN);
    for name in saved {
        if choices.iter().all(|(known, _)| known != name) {
            choices.push((name, name));
        }
    }
    choices.retain(|(name, _)| may_run(visit, name));
    if choices.is_empty() {
        return html! {};
    }
    let form = Form::action("act-on-nodes").about("q", filter).id(FORM_ID).class("actions").around(buttons);
    html! {
        div.actions.selection-actions {
            // Another filter makes another form. The choice is outside it, so that the choice stays.
            select name="workflow" form=(FORM_ID) aria-label="Workflow" {
                @for (name, label) in choices { option value=(name) { (label) } }
            }
            (form)
        }
    }
}

pub async fn preview(_: &Visit, form: Fields) -> Result<Answer> {
    let only = if form.exact("on") == "all" {
        form.get("q").map_or_else(|| EVERY_NODE.to_owned(), from_filter)
    } else {
        let ticked: BTreeSet<_> = form.all("ticked").collect();
        if ticked.is_empty() {
            return Err(Failure::invalid("No node is ticked. Tick some, or preview on all of them"));
        }
        selector_of(ticked)
    };
    let path = preview_path(&form.require::<String>("workflow")?, &only);
    if path.len() > MAX_ADDRESS_BYTES {
        return Err(Failure::invalid("Too many nodes are ticked. Find the nodes with a selector, and preview on all"));
    }
    Ok(Answer::go(path))
}
