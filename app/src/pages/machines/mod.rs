//! Machines, SSH hosts, scaling groups and health checks.

mod checks;
mod definition;
mod groups;
mod health;
mod hosts;
mod provisioned;

pub use self::health::health_table;
use crate::pages::prelude::*;

const ROWS_ON_A_PAGE: u32 = 100;

pub fn add_routes(routes: &mut Routes) {
    routes.page("/machines", provisioned::page);
    routes.action("destroy-machine", provisioned::destroy);

    routes.page("/machines/hosts", hosts::page);
    routes.action("save-host", hosts::save);
    routes.action("delete-host", hosts::delete);
    routes.action("forget-host-key", hosts::forget_key);

    routes.page("/machines/checks", checks::page);
    routes.action("save-check", checks::actions::save_yaml);
    routes.action("save-check-settings", checks::actions::save_settings);
    routes.action("delete-check", checks::actions::delete);
    routes.action("resume-healing", checks::actions::resume);

    routes.page("/groups", groups::page);
    routes.page("/groups/{name}", groups::group::page);
    routes.action("new-group", groups::begin_new);
    routes.action("save-group", groups::actions::save_yaml);
    routes.action("save-group-settings", groups::actions::save_settings);
    routes.action("resize-group", groups::actions::resize);
    routes.action("delete-group", groups::actions::delete);
}

fn machine_tabs(visit: &Visit) -> Markup {
    section_tabs(visit, "Machines", &[("/machines", "Provisioned"), ("/machines/hosts", "SSH hosts")])
}

fn paging(visit: &Visit) -> Paging {
    visit.query.paging(ROWS_ON_A_PAGE)
}
