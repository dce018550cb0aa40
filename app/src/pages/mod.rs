//! The pages, by area. A page's module also holds the actions behind its forms.

mod access;
mod automation;
mod calendar;
mod certificates;
mod changes;
mod code;
mod executions;
mod fleet;
mod machines;
mod system;
mod workflows;

pub use self::access::own_page;
pub use self::executions::is_run_now;
use self::prelude::*;

/// The longest address that a page may link to. Servers and proxies refuse much longer ones.
pub(crate) const MAX_ADDRESS_BYTES: usize = 60_000;

pub fn add_routes(routes: &mut Routes) {
    access::add_routes(routes);
    automation::add_routes(routes);
    calendar::add_routes(routes);
    certificates::add_routes(routes);
    changes::add_routes(routes);
    code::add_routes(routes);
    executions::add_routes(routes);
    fleet::add_routes(routes);
    machines::add_routes(routes);
    system::add_routes(routes);
    workflows::add_routes(routes);
}

/// Returns the page for an address that no route has.
pub fn not_found(visit: &Visit) -> Page {
    Page::failed(visit, Failure::not_found("There is no page at this address"))
}

/// Returns whether to offer this workflow to the visitor.
pub(crate) fn may_run(visit: &Visit, workflow: &str) -> bool {
    let permission = if workflow == "command" { Permission::RunCommands } else { Permission::Run };
    visit.actor.require_for(permission, workflow).is_ok()
}

/// The imports that nearly every page uses.
mod prelude {
    pub use maud::{Markup, html};
    pub use thenward_model::core::list::{List, Paging};
    pub use thenward_model::core::rights::Permission;
    pub use thenward_model::core::text::{count, shorten};
    pub use thenward_ui::icon;

    pub(crate) use super::{MAX_ADDRESS_BYTES, may_run};
    pub use crate::failure::Result;
    pub use crate::ui::*;
    pub use crate::{Answer, Failure, Fields, Page, Routes, Visit};
}
