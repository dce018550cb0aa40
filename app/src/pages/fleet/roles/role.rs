//! `/roles/{name}`: who gets one role, what it gives them, and the form that changes it.

use thenward_model::core::name::NameKind;
use thenward_model::executions::workflow::HIDDEN;
use thenward_model::fleet::facts::shown;
use thenward_model::fleet::node::NodeState;
use thenward_model::fleet::role::{BASE, GiftKind, Role, RoleSetting, RoleStatus};
use thenward_model::fleet::selector_text::SelectorText;
use thenward_services::{EditChecks, Error, RoleEdit};

use super::{change, conflicts_path, form, member_count, members};
use crate::pages::prelude::*;

pub async fn page(visit: &Visit) -> Result<Page> {
    let status = status_of(visit, visit.parts.exact("name")).await?;
    let name = &status.name;
    let stored = status.definition.as_ref();
    let may_edit = visit.may(Permission::Administer);
    let mut role = stored.cloned().unwrap_or_default();
    let mut trial = html! {};
    if is_trying_rule(visit) {
        role.rule = visit.query.owned("match");
        role.protected = visit.query.flag("protected");
        trial = trial_card(visit, name, &role).await;
    }
    let content = html! {
        @if status.conflicts > 0 { (conflict_notice(&status)) }
        (summary(&status))
        (trial)
        @if may_edit {
            @let title = if stored.is_some() { "Edit" } else { "Define it" };
            div.columns.even {
                div { (titled_card(title, form::render(name, stored, &role))) }
                div { (settings(visit, &status)) }
            }
        } @else {
            @if name != BASE && visit.may(Permission::Read) { (trial_form(visit, &role)) }
            (settings(visit, &status))
        }
    };
    let buttons = html! {
        @if let Some(stored) = stored.filter(|_| may_edit) { div.actions { (form::delete_form(name, stored)) } }
    };
    Ok(Page::new(name, content).within("Roles", "/roles").beside_heading(buttons))
}

/// Finds a role that is defined or that nodes have. Any other name is found only by someone who is about to define it.
async fn status_of(visit: &Visit, name: &str) -> Result<RoleStatus> {
    let is_new = visit.query.get("new").is_some() && visit.may(Permission::Administer);
    match visit.services.roles.role(&visit.actor, name).await {
        Err(Error::NotFound(_)) if (is_new || is_trying_rule(visit)) && NameKind::Role.check(name).is_ok() => {
            Ok(RoleStatus { name: name.to_owned(), ..RoleStatus::default() })
        }
        found => Ok(found?),
    }
}

fn is_trying_rule(visit: &Visit) -> bool {
    visit.query.get("try").is_some() && visit.may(Permission::Read)
}

/// Shows which nodes would move under the rule in the page's address.
async fn trial_card(visit: &Visit, name: &str, role: &Role) -> Markup {
    let edit = RoleEdit::Put([(name.to_owned(), role.clone())].into());
    let change = visit.services.roles.preview_roles(&visit.actor, &edit, &EditChecks::default()).await;
    visit.show(change, |change| {
        html! {
            section.card.asking {
                header { h2 { "This rule would move " (count(change.moves.total, "node")) } }
                div.choices {
                    p { "The rule is not saved: " code { (role.rule.as_deref().unwrap_or("no rule")) } }
                    (change::details(&change))
                }
            }
        }
    })
}

/// Renders the form with which someone who may not save a rule can still see what it would do.
fn trial_form(visit: &Visit, role: &Role) -> Markup {
    let rule = role.rule.as_ref().filter(|rule| *rule != HIDDEN);
    let form = html! {
        form.choices action=(visit.path) data-key="trial" data-noscroll {
            (hidden("try", 1))
            (Input::selector("Rule", "match").optional_value(rule).placeholder(form::RULE_EXAMPLE))
            (checkbox("Protected", "protected", role.protected, form::PROTECTION_HINT))
            div.actions { button { "Preview" } span.quiet { "Only an admin can save a rule." } }
        }
    };
    titled_card("Try a rule", form)
}

fn conflict_notice(status: &RoleStatus) -> Markup {
    warning(html! {
        "This role’s rule shares " a href=(conflicts_path(&status.name)) { (count(status.conflicts, "node")) }
        " with another role’s rule. Those nodes get neither role, and their compiles fail."
    })
}

fn summary(status: &RoleStatus) -> Markup {
    let sources: Vec<_> = status.sources.iter().map(|(source, nodes)| format!("{nodes} by {source}")).collect();
    card(html! {
        dl.facts {
            (labelled("Nodes", member_count(status)))
            @if !status.states.is_empty() {
                (labelled("Last runs", html! {
                    span.names {
                        @for (state, nodes) in &status.states {
                            span { a.number href=(state_path(&status.name, *state)) { (nodes) } " " (badge(*state)) }
                        }
                    }
                }))
            }
            @if !sources.is_empty() && status.name != BASE { (labelled("Assigned", sources.join(", "))) }
            @if let Some(role) = &status.definition {
                @if let Some(rule) = &role.rule {
                    (labelled("Rule", html! {
                        code { (shorten(rule, 300)) } @if role.protected { (tag("protected")) }
                    }))
                }
                @if !role.environments.is_empty() { (labelled("Nodes may choose", role.environments.join(", "))) }
            }
            @if let Some(about) = about(status) { (labelled("About", about)) }
        }
    })
}

fn about(status: &RoleStatus) -> Option<&str> {
    match &status.definition {
        Some(Role { description: Some(description), .. }) => Some(description),
        _ if status.name == BASE => Some("The base role applies to every node. The node’s own role overrides it."),
        Some(_) => None,
        None => Some("This role is not defined, so its nodes get only the base role."),
    }
}

/// Returns the address of a role's nodes that are in one state.
fn state_path(role: &str, state: NodeState) -> String {
    let in_state = SelectorText::equals("state", state.into());
    let selector = match members(role) {
        Some(members) => members.and(in_state),
        None => in_state,
    };
    nodes_path(&selector.to_string())
}

/// Lists the environment, classes and parameters that a role gives its nodes.
fn settings(visit: &Visit, status: &RoleStatus) -> Markup {
    let advice = "Puppet gets a role’s classes, parameters and environment through thenward enc.";
    let table = Table::new(&["Kind", "What", "From"], status.gives.iter().map(|setting| setting_row(visit, setting)));
    titled_card("What this role gives", table.or_empty(empty("Nothing yet", advice)))
}

fn setting_row(visit: &Visit, setting: &RoleSetting) -> Row {
    let cells = html! {
        td.quiet { (setting.kind) }
        td.code.wide {
            @match setting.kind {
                GiftKind::Environment => (shown(&setting.value)),
                GiftKind::Class => (setting.name),
                GiftKind::Parameter => { (setting.name) " = " (shown(&setting.value)) }
            }
        }
        td.role-name {
            // A limited user can open only the roles of their own nodes.
            @if visit.may(Permission::Read) { (role_link(Some(&setting.from))) } @else { (setting.from) }
            @if !setting.overrides.is_empty() { small.cause { "overrides " (setting.overrides.join(", ")) } }
        }
    };
    Row::new(format!("{} {}", setting.kind, setting.name), cells)
}
