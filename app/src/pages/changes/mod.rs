//! The overview, the timeline and code versions.

mod code;
mod failures;
mod first_steps;
mod flags;
mod lanes;
mod overview;
mod resources;
mod timeline;

use std::collections::BTreeSet;

use thenward_model::fleet::selector::from_filter;

use crate::pages::prelude::*;

const TABS: [(&str, &str); 3] =
    [("/timeline", "Runs"), ("/timeline/code", "Code versions"), ("/timeline/resources", "Resources")];

pub fn add_routes(routes: &mut Routes) {
    routes.page("/", overview::page);
    routes.page("/failures", failures::page);
    routes.page("/timeline", timeline::page);
    routes.page("/timeline/code", code::page);
    routes.page("/timeline/resources", resources::page);
    routes.action("affected-nodes", resources::list_affected);
}

fn timeline_tabs(visit: &Visit) -> Markup {
    section_tabs(visit, "Timeline", &TABS)
}

/// Gives the selector for the filter in `q`.
fn selector(fields: &Fields) -> Option<String> {
    fields.get("q").map(from_filter)
}

/// Renders a link to the Nodes page for the nodes of one page of a list, where they can be acted on.
fn list_nodes_link<T>(list: &List<T>, name: impl Fn(&T) -> &String) -> Markup {
    let names: BTreeSet<_> = list.items.iter().map(name).collect();
    let is_whole = list.items.len() as u64 == list.total;
    html! {
        @if !names.is_empty() {
            a href=(nodes_path(&selector_of(&names))) {
                @if is_whole { "List these nodes" } @else { "List the " (count(names.len(), "node")) " shown" }
            }
        }
    }
}
