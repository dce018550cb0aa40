//! Certificate requests, certificates, enrolment and the signing policy.

mod decisions;
mod due;
mod expiry;
mod history;
mod images;
mod policy;
mod queue;
mod requests;
mod tokens;

use thenward_model::fleet::role::Choice;

pub use self::due::due;
use crate::pages::prelude::*;

const TABS: [(&str, &str); 5] = [
    ("/certificates", "Requests and certificates"),
    ("/certificates/tokens", "Tokens"),
    ("/certificates/images", "Images"),
    ("/certificates/policy", "Policy"),
    ("/certificates/expiry", "Expiry"),
];

pub fn add_routes(routes: &mut Routes) {
    routes.page("/certificates", requests::page);
    routes.action("approve-request", decisions::approve);
    routes.action("reject-request", decisions::reject);
    routes.action("approve-requests", decisions::approve_listed);
    routes.action("decide-certificates", decisions::decide_ticked);
    routes.action("reject-source", decisions::reject_source);
    routes.action("revoke-certificate", history::revoke);

    routes.page("/certificates/tokens", tokens::page);
    routes.action("make-enrolment-token", tokens::make);
    routes.action("revoke-enrolment-token", tokens::revoke);

    routes.page("/certificates/images", images::page);
    routes.action("declare-image", images::declare);
    routes.action("end-image-sharing", images::end_sharing);
    routes.action("remove-image", images::remove);

    routes.page("/certificates/policy", policy::page);
    routes.action("save-policy", policy::save_yaml);
    routes.action("save-policy-rules", policy::save_rules);

    routes.page("/certificates/expiry", expiry::page);
    routes.action("extend-ca", expiry::extend_ca);
    routes.action("update-parent-crls", expiry::update_parent_crls);
}

fn tab_page(visit: &Visit, content: Markup) -> Page {
    Page::new("Certificates", html! { (section_tabs(visit, "Certificates", &TABS)) (content) })
}

fn history_link(name: &str) -> Markup {
    html! { a.name href=(certificate_history_path(name)) { (shorten(name, 100)) } }
}

/// Describes a granted role and environment, such as "web in staging".
fn grant_words(grant: &Choice) -> Option<String> {
    match (&grant.role, &grant.environment) {
        (Some(role), Some(environment)) => Some(format!("{role} in {environment}")),
        (Some(role), None) => Some(role.clone()),
        (None, Some(environment)) => Some(format!("in {environment}")),
        (None, None) => None,
    }
}
