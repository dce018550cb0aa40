//! Search, help, applied files, sources and servers.

mod applied;
mod help;
mod search;
mod servers;
mod sources;

use crate::Routes;

pub fn add_routes(routes: &mut Routes) {
    routes.page("/search", search::page);
    routes.call("suggest", search::suggest);
    routes.call("complete", search::complete);

    routes.page("/help", help::page);
    routes.page("/help/{topic}", help::page);

    routes.page("/applied", applied::page);

    routes.page("/servers", servers::page);
    routes.action("drain-server", servers::drain);
    routes.action("resume-server", servers::resume);

    routes.page("/sources", sources::page);
    routes.action("check-cut-over", sources::check_cut_over);
    routes.action("make-connection-token", sources::make_connection_token);
    routes.action("make-chef-token", sources::make_chef_token);
    routes.action("delete-chef-token", sources::delete_chef_token);
}
