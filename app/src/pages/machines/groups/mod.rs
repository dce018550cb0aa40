//! `/groups`: the scaling groups, each with its wanted and actual size.

pub mod actions;
mod chart;
mod form;
pub mod group;

use thenward_model::core::name::NameKind;
use thenward_model::machines::group::Group;
use thenward_services::Error;

use super::provisioned::no_providers;
use crate::pages::prelude::*;

const TITLE: &str = "Scaling groups";
const PATH: &str = "/groups";

pub async fn page(visit: &Visit) -> Result<Page> {
    if let Some(name) = visit.query.get("new") {
        NameKind::Group.check(name).map_err(Error::from)?;
        return Ok(Page::redirect(group_path(name)));
    }
    let groups = visit.services.groups.groups(&visit.actor).await?;
    let has_providers = !visit.services.machines.providers(&visit.actor)?.is_empty();
    let headings = ["Group", "Role", "Provider", ">Size", ">Wanted", ">Range", "Status"];
    let table = Table::new(&headings, groups.iter().map(row)).or_empty(empty(
        "No scaling groups yet",
        "A scaling group keeps a number of machines of one role and provider, set by a metric or a schedule.",
    ));
    let new_group = html! {
        input name="new" aria-label="Name of a new group" placeholder="web" required autocomplete="off";
        button.primary { "New group" }
    };
    let beside_heading = html! {
        @if has_providers && visit.may(Permission::Operate) {
            (Form::simple("new-group").class("actions new-group").around(new_group))
        }
    };
    let content = html! { (card(table)) @if !has_providers { (card(no_providers())) } };
    Ok(Page::new(TITLE, content).beside_heading(beside_heading).polled())
}

/// Goes to the page for a new group, if its name is valid and free. Nothing is stored until that page's form is saved.
pub async fn begin_new(visit: &Visit, form: Fields) -> Result<Answer> {
    visit.actor.require(Permission::Operate)?;
    let name = form.text("new");
    NameKind::Group.check(name).map_err(Error::from)?;
    if find(visit, name).await?.is_some() {
        return Err(Failure::conflict(format!("The group “{name}” exists already")));
    }
    Ok(Answer::go(group_path(name)))
}

async fn find(visit: &Visit, name: &str) -> Result<Option<Group>> {
    match visit.services.groups.group(&visit.actor, name).await {
        Err(Error::NotFound(_)) => Ok(None),
        found => Ok(Some(found?)),
    }
}

fn group_path(name: &str) -> String {
    format!("{PATH}/{}", encoded(name))
}

fn row(Group { name, definition, size, status, owner, owner_pause, .. }: &Group) -> Row {
    let cells = html! {
        td.capped { a.name href=(group_path(name)) { (name) } }
        td.capped { (role_link(Some(&definition.role))) }
        td.capped { span { (definition.provider) } }
        td.end { (size) }
        td.end { (or_dash(definition.wanted)) }
        td.end.quiet { (definition.min) "–" (definition.max) }
        td.wide.prose {
            @if owner_pause.is_some() { span.badge.warning { "paused" } " " }
            (status)
            @if let Some(owner) = owner { " " span.cause { "Owner: " (who(owner)) } }
        }
    };
    Row::new(name, cells)
}
