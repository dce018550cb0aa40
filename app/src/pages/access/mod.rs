//! Users, tokens, the audit log, the API reference, and signing in.

mod account;
mod audit;
mod confirmation;
mod gate;
mod owners;
mod reference;
mod restore;
mod rights;
mod succession;
mod tokens;
mod users;

pub use self::confirmation::{ask_about, warning_list};
pub use self::gate::own_page;
use crate::pages::prelude::*;

const TABS: [(&str, &str); 4] =
    [("/access", "Users"), ("/access/tokens", "Tokens"), ("/access/owners", "Owners"), ("/access/audit", "Audit log")];

pub fn add_routes(routes: &mut Routes) {
    routes.public_page("/sign-in", gate::sign_in_page);
    routes.public_action("sign-in", gate::sign_in);
    routes.public_action("sign-out", gate::sign_out);
    routes.public_page("/setup", gate::setup_page);
    routes.public_action("create-first-admin", gate::create_first_admin);
    routes.public_page("/welcome", gate::welcome_page);
    routes.public_action("choose-password", gate::choose_password);

    routes.page("/account", account::page);
    routes.action("change-password", account::change_password);

    routes.page("/access", users::page);
    routes.action("save-user", users::save);
    routes.action("reset-user", users::reset);
    routes.action("remove-user", users::remove);

    routes.page("/access/tokens", tokens::page);
    routes.action("make-token", tokens::make);
    routes.action("revoke-token", tokens::revoke);

    routes.page("/access/owners", owners::page);
    routes.action("hand-over", owners::hand_over);

    routes.public_page("/restore", restore::link_page);
    routes.public_action("use-restore-link", restore::use_link);
    routes.page("/access/suspended", restore::page);
    routes.action("decide-suspended", restore::decide);
    routes.action("present-crl", restore::present_crl);
    routes.action("declare-no-crl", restore::declare_no_crl);

    routes.page("/access/audit", audit::page);
    routes.page("/reference", reference::page);
}

fn tab_page(visit: &Visit, content: Markup) -> Page {
    Page::new("Access", html! { (section_tabs(visit, "Access", &TABS)) (content) })
}

/// Renders a user's or a token's name, as a link to what it has done.
fn actor_link(name: &str) -> Markup {
    html! { a.name href=(link("/access/audit", &[("actor", name)])) { (name) } }
}
