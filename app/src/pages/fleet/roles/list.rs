//! `/roles`: the list of roles, with what each gives, its nodes and their states.

use thenward_model::core::name::NameKind;
use thenward_model::executions::workflow::as_text;
use thenward_model::fleet::role::{BASE, GiftKind, RoleStatus};
use thenward_services::Error;

use super::{conflicts_path, import, member_count};
use crate::pages::prelude::*;

const CLASSES_SHOWN: usize = 4;

pub async fn page(visit: &Visit) -> Result<Page> {
    let mut roles = visit.services.roles.roles(&visit.actor).await?;
    roles.sort_by_key(|role| role.name != BASE);
    let may_edit = visit.may(Permission::Administer);
    let buttons = html! {
        div.actions {
            @if visit.may(Permission::Read) { a.button href="/api/v1/roles.yaml" rel="external" { "Export YAML" } }
            @if may_edit {
                (Form::simple("name-role").class("actions").around(html! {
                    input name="name" aria-label="Name of a new role" placeholder="web" autocomplete="off" required;
                    button.primary { "New role" }
                }))
            }
        }
    };
    let headings = ["Role", "Rule", "Own classes", "Environment", "Last runs", ">Nodes"];
    let table = Table::new(&headings, roles.iter().map(row))
        .class("role-list")
        .or_empty(empty("No roles", "You see the roles of your own nodes, and there are none now."));
    let content = html! { (super::tabs(visit)) (card(table)) @if may_edit { (import::form()) } };
    Ok(Page::new("Roles", content).beside_heading(buttons))
}

/// Checks a new role's name, and leads to its empty form. Nothing is stored until the role is saved.
pub async fn name_new_role(visit: &Visit, form: Fields) -> Result<Answer> {
    visit.actor.require(Permission::Administer)?;
    let name = form.text("name");
    NameKind::Role.check(name).map_err(Error::from)?;
    let roles = visit.services.roles.roles(&visit.actor).await?;
    if roles.iter().any(|role| role.name == name && role.definition.is_some()) {
        return Err(Failure::conflict(format!("The role “{name}” exists already. Choose another name")));
    }
    Ok(Answer::go(link(&role_path(name), &[("new", "1")])))
}

fn row(role: &RoleStatus) -> Row {
    let definition = role.definition.as_ref();
    let rule = definition.and_then(|definition| definition.rule.as_deref());
    let classes: Vec<_> = definition.into_iter().flat_map(|it| it.classes.keys()).map(String::as_str).collect();
    let environment = role.gives.iter().find(|setting| setting.kind == GiftKind::Environment);
    let cells = html! {
        td.role-name {
            a.name href=(role_path(&role.name)) { (role.name) }
            @if definition.is_some_and(|definition| definition.protected) { (tag("protected")) }
            @if let Some(note) = note(role) { small.cause { (note) } }
        }
        td.value {
            (or_dash(rule.map(|rule| html! { code { (shorten(rule, 120)) } })))
            @if role.conflicts > 0 {
                " " a.badge.bad href=(conflicts_path(&role.name)) { (count(role.conflicts, "conflict")) }
            }
        }
        td.value.code {
            (or_dash((!classes.is_empty()).then(|| classes[..classes.len().min(CLASSES_SHOWN)].join(", "))))
            @if classes.len() > CLASSES_SHOWN {
                " " a href=(role_path(&role.name)) { "and " (classes.len() - CLASSES_SHOWN) " more" }
            }
        }
        td { (or_dash(environment.map(|setting| as_text(&setting.value)))) }
        td.health { (share_bar(role.states.clone().into_iter().rev())) }
        td.end { (member_count(role)) }
    };
    Row::new(&role.name, cells)
}

fn note(role: &RoleStatus) -> Option<String> {
    match &role.definition {
        _ if role.name == BASE => Some("applies to every node".to_owned()),
        None => Some("not defined".to_owned()),
        Some(definition) => definition.inherits.as_ref().map(|parent| format!("inherits {parent}")),
    }
}
