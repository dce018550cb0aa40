//! Starting a workflow, and its executions.

mod execution;
mod list;
mod run;

pub use self::list::list;
pub use self::run::now::is_run_now;
use crate::pages::prelude::*;

pub fn add_routes(routes: &mut Routes) {
    routes.page("/executions", list::page);
    execution::add_routes(routes);
    run::add_routes(routes);
}
