//! Roles and traits: their lists, the page of each, and the forms that change them.

mod change;
mod form;
mod import;
mod list;
mod role;
mod traits;

use thenward_model::fleet::role::{BASE, RoleStatus};
use thenward_model::fleet::selector_text::SelectorText;

use crate::pages::prelude::*;

pub fn add_routes(routes: &mut Routes) {
    routes.page("/roles", list::page);
    routes.page("/roles/{name}", role::page);
    routes.action("name-role", list::name_new_role);
    routes.action("import-roles", import::import);
    routes.action("save-role", form::save);
    routes.action("delete-role", form::delete);
    routes.page("/traits", traits::list_page);
    routes.page("/traits/{name}", traits::page);
    routes.action("name-trait", traits::name_new_trait);
    routes.action("save-trait", traits::save);
    routes.action("delete-trait", traits::delete);
}

fn tabs(visit: &Visit) -> Markup {
    section_tabs(visit, "Roles and traits", &[("/roles", "Roles"), ("/traits", "Traits")])
}

/// Returns the selector for a role's nodes, or `None` for the base role, which every node has.
fn members(role: &str) -> Option<SelectorText> {
    (role != BASE).then(|| SelectorText::equals("role", role))
}

/// Renders the number of a role's nodes, as a link to them.
fn member_count(role: &RoleStatus) -> Markup {
    let selector = members(&role.name).map(|selector| selector.to_string()).unwrap_or_default();
    html! { a.number href=(nodes_path(&selector)) { (role.states.values().sum::<u64>()) } }
}

/// Returns the address of the nodes that match both this role's rule and another's.
fn conflicts_path(role: &str) -> String {
    nodes_path(&selector_for("conflict", Some(role)))
}
