//! `/automation/subscriptions`: which roles collect which roles' exports, and whether they converge automatically.

use std::collections::BTreeSet;

use strum::VariantArray;
use thenward_model::executions::workflow::{Layout, Step};
use thenward_model::fleet::role::{BASE, Role, Subscriptions};
use thenward_model::fleet::subscription::{Flow, Subscriber, SubscriptionMap};
use thenward_services::{EditChecks, Precondition, RoleEdit, SaveOptions, version_of};

use super::trigger_tabs;
use crate::pages::prelude::*;

const NODES_NAMED: usize = 4;

pub async fn page(visit: &Visit) -> Result<Page> {
    let map = visit.services.triggers.subscription_map(&visit.actor).await?;
    let headings = ["Role", "When its exports change", "Nodes with outdated exports", ">Collectors"];
    let advice = "A role appears here once a compile for one of its nodes has collected exports from this server.";
    let table = Table::new(&headings, map.subscribers.iter().map(|subscriber| row(visit, subscriber)))
        .or_empty(empty("No role has collected exports yet", advice));
    let content = html! {
        (trigger_tabs(visit))
        @if !map.flows.is_empty() { (flow_card(visit, &map.flows)) }
        (card(table))
        @if map.is_blind || !map.uncollected.is_empty() { (unseen(visit, &map)) }
    };
    Ok(Page::new("Triggers", content))
}

/// Sets what happens to a role's nodes when the exports that they collect change.
pub async fn subscribe(visit: &Visit, form: Fields) -> Result<Answer> {
    visit.actor.require(Permission::Administer)?;
    let name = form.text("role");
    let mode: Subscriptions = form.require("subscriptions")?;
    let stored = visit.services.roles.role(&visit.actor, name).await?.definition;
    // The rest of the role is written back as it was read, so a save in between must not be undone.
    let as_read = stored.as_ref().map(version_of).map_or(Precondition::Absent, Precondition::Version);
    let definition = Role { subscriptions: Some(mode), ..stored.unwrap_or_default() };
    let edit = RoleEdit::Put([(name.to_owned(), definition)].into());
    visit.services.roles.edit_roles_if(&visit.actor, &edit, &EditChecks::for_role(name, as_read)).await?;
    let others = if name == BASE { ", and so of every role with no setting of its own" } else { "" };
    Ok(Answer::done(format!("“{mode}” is now the subscription setting of {name}{others}.")))
}

/// Saves and opens a new workflow that converges each role after those that it collects from.
pub async fn draft_workflow(visit: &Visit, form: Fields) -> Result<Answer> {
    visit.actor.require(Permission::Write)?;
    let source = visit.services.triggers.draft_from_flows(&visit.actor).await?;
    save_draft(visit, form.text("name"), &source).await
}

/// Saves and opens a new workflow that converges a role when the exports of a type change.
pub async fn draft_trigger(visit: &Visit, form: Fields) -> Result<Answer> {
    visit.actor.require(Permission::Write)?;
    let source = visit.services.triggers.draft_on_exports(&visit.actor, form.text("kind"), form.text("role"))?;
    save_draft(visit, form.text("name"), &source).await
}

async fn save_draft(visit: &Visit, name: &str, source: &str) -> Result<Answer> {
    let only_if_new = SaveOptions { expected: Precondition::Absent, ..SaveOptions::default() };
    visit.services.workflows.save_workflow(&visit.actor, name, source, &only_if_new).await?;
    Ok(Answer::done(format!("The workflow {name} is created.")).then_go(workflow_path(name)))
}

/// Renders links to the first few of a role's nodes that are behind on exports, and to the rest.
pub fn nodes_behind(Subscriber { behind, .. }: &Subscriber) -> Markup {
    let first = List { items: behind.items.iter().take(NODES_NAMED).cloned().collect(), ..behind.clone() };
    let all = (behind.items.len() as u64 == behind.total).then(|| selector_of(&behind.items));
    some_nodes(&first, all.as_deref())
}

/// Renders a link to the preview of a converge of a role's nodes that are behind on exports.
pub fn converge_link(visit: &Visit, Subscriber { behind, .. }: &Subscriber) -> Markup {
    html! {
        @if visit.may(Permission::Run) {
            a href=(preview_path("converge", &selector_of(&behind.items))) {
                "Converge " @if behind.total > behind.items.len() as u64 { "the first " }
                (count(behind.items.len(), "node")) "…"
            }
        }
    }
}

fn label(role: Option<&str>) -> &str {
    role.unwrap_or("no role")
}

fn flow_card(visit: &Visit, flows: &[Flow]) -> Markup {
    let roles: BTreeSet<_> = flows.iter().flat_map(|flow| [flow.from.as_deref(), flow.to.as_deref()]).collect();
    let roles = Vec::from_iter(roles);
    let steps: Vec<_> = roles.iter().map(|role| as_step(*role, &roles, flows)).collect();
    let description = "Roles, with an arrow to each that collects from them";
    let picture = graph::picture(description, &steps, &Layout::new(), |position| role_box(roles[position], flows));
    let question = "The workflow converges each role after those that it collects from. It has no trigger.";
    let fields = html! {
        div.actions {
            input name="name" aria-label="Name of the workflow" value="in-order" required autocomplete="off";
            button.primary { "Create" }
        }
    };
    let form = html! {
        @if visit.may(Permission::Write) {
            (Form::create("draft-workflow").confirm("Turn into a workflow", question, fields))
        }
    };
    card_with("Exports between roles", form, picture)
}

/// Makes a step that comes after those of `roles` that `role` collects from.
fn as_step(role: Option<&str>, roles: &[Option<&str>], flows: &[Flow]) -> Step {
    let feeds_it = |other: Option<&str>| {
        other != role && flows.iter().any(|flow| flow.from.as_deref() == other && flow.to.as_deref() == role)
    };
    let after = (0..roles.len()).filter(|position| feeds_it(roles[*position])).collect();
    Step { name: label(role).to_owned(), after, ..Step::default() }
}

fn role_box(role: Option<&str>, flows: &[Flow]) -> Markup {
    html! {
        a.step href=(nodes_path(&selector_for("role", role))) {
            b { span { (label(role)) } }
            (types_line("exports", flows.iter().filter(|flow| flow.from.as_deref() == role)))
            (types_line("collects", flows.iter().filter(|flow| flow.to.as_deref() == role)))
        }
    }
}

/// Only the last part of a type's name is shown, because it says the most and a box has little room.
fn types_line<'a>(verb: &str, flows: impl Iterator<Item = &'a Flow>) -> Markup {
    let kinds = Vec::from_iter(flows.map(|flow| flow.kind.as_str()).collect::<BTreeSet<_>>());
    let short: Vec<_> = kinds.iter().filter_map(|kind| kind.rsplit("::").next()).collect();
    html! { @if !kinds.is_empty() { " " span title=(kinds.join(", ")) { (verb) " " (short.join(", ")) } } }
}

fn row(visit: &Visit, subscriber: &Subscriber) -> Row {
    let role = subscriber.role.as_deref();
    let cells = html! {
        td.label { (role_link(role)) }
        td { @if visit.may(Permission::Administer) { (switch(subscriber)) } @else { (subscriber.subscriptions) } }
        td.wide {
            @if subscriber.behind.total > 0 {
                (nodes_behind(subscriber)) " " span.cause { (converge_link(visit, subscriber)) }
            } @else {
                span.quiet { "–" }
            }
        }
        td.end { (subscriber.collectors) }
    };
    Row::new(role.unwrap_or_default(), cells)
}

fn switch(subscriber: &Subscriber) -> Markup {
    let role = subscriber.role.as_deref();
    let buttons = html! {
        div.switch {
            @for mode in Subscriptions::VARIANTS {
                button name="subscriptions" value=(mode) aria-pressed=(*mode == subscriber.subscriptions) { (mode) }
            }
        }
    };
    let form = Form::action("subscribe-role").about("role", role.unwrap_or(BASE));
    form.label(format!("Subscriptions of {}", label(role))).around(buttons)
}

/// Explains why some collectors cannot be seen, and offers to create a trigger for them.
fn unseen(visit: &Visit, map: &SubscriptionMap) -> Markup {
    let kind = Input::text("Exported resource type", "kind").list("kinds").required();
    let fields = html! {
        (kind.optional_value(map.uncollected.first()))
        (datalist("kinds", &map.uncollected))
        (Input::text("Converge the role", "role").placeholder("lb").required())
        (Input::text("Workflow name", "name").value("follow-exports").required())
        button.primary { "Create the trigger" }
    };
    let content = html! {
        p.lead.quiet {
            @if map.is_blind {
                "Compiles ask another PuppetDB for exports, so this server cannot see who collects them."
            } @else {
                "No compile has asked this server for " (shorten(&map.uncollected.join(", "), 200))
                ", so their collectors may be asking another PuppetDB."
            }
            " A trigger on export changes can converge the collectors instead."
        }
        @if visit.may(Permission::Write) { (Form::create("draft-trigger").class("fields").around(fields)) }
    };
    titled_card("Collectors that cannot be seen", content)
}
