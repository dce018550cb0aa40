//! Changes to Puppet code: environments, impacts, pins, and the diffs of catalogs.

mod catalogs;
mod changes;
mod environments;
mod impact;
mod pins;
mod version;

pub use self::catalogs::{catalog_of_run, tab as catalogs_tab};
pub use self::pins::{left_pins_warning, node_notice as pin_notice};
use crate::pages::prelude::*;

/// A list of more nodes than this would make an address too long.
const MAX_NODES_IN_ADDRESS: usize = 200;
const NODES_NAMED: u32 = 8;

pub fn add_routes(routes: &mut Routes) {
    routes.page("/code", environments::page);
    routes.page("/code/impacts/{id}", impact::page);
    routes.page("/nodes/{name}/catalogs/{id}", catalogs::page);
    routes.page("/timeline/code/changes", version::page);
    routes.action("start-impact", impact::start);
    routes.action("cancel-impact", impact::cancel);
}

/// Renders a code version, as a link to its commit if the config file says where that is.
pub fn commit_link(visit: &Visit, version: &str) -> Markup {
    let label = html! { code title=(version) { (short_version(version)) } };
    match visit.services.git.commit_url(version) {
        Some(url) => html! { a href=(url) rel="external noreferrer" { (label) } },
        None => label,
    }
}

/// Renders links to the first few nodes, and a way to all of them.
fn node_list(nodes: &[String]) -> Markup {
    let first = List::slice(nodes.to_vec(), 0, NODES_NAMED);
    html! {
        @if nodes.len() <= MAX_NODES_IN_ADDRESS {
            (some_nodes(&first, Some(&selector_of(nodes))))
        } @else {
            details.all-nodes {
                summary { "All " (count(nodes.len(), "node")) }
                span.names { @for name in nodes { (node_link(name)) " " } }
            }
        }
    }
}

/// Returns the address of the preview of a rollout. `only` may be empty.
fn rollout_path(environment: &str, only: &str) -> String {
    link("/workflows/rollout/run", &[("only", only), ("p.environment", environment)])
}
