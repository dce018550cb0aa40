//! Nodes, queries, facts, packages, updates and roles.

mod comparison;
mod decommission;
mod facts;
mod impact;
mod node;
mod nodes;
mod packages;
mod query;
mod roles;
mod run;
mod updates;

use std::collections::BTreeSet;

use serde_json::Value;
use thenward_model::executions::execution::ExecutionId;
use thenward_model::fleet::facts::shown;
use thenward_model::fleet::node::Tool;
use thenward_model::fleet::selector::from_filter;
use thenward_model::fleet::selector_text::SelectorText;

pub use self::impact::consequences;
use crate::pages::prelude::*;

pub fn add_routes(routes: &mut Routes) {
    nodes::add_routes(routes);
    node::add_routes(routes);
    roles::add_routes(routes);
    routes.page("/nodes/{name}/runs/{id}", run::page);
    routes.page("/nodes/{name}/decommission", decommission::page);
    routes.action("decommission-node", decommission::decommission);
    routes.page("/nodes/{name}/compare", comparison::page);
    routes.page("/facts", facts::page);
    routes.page("/packages", packages::page);
    routes.page("/updates", updates::page);
    query::add_routes(routes);
}

/// Returns what the workflow `converge` is called, for nodes that have these tools.
fn converge_label(tools: impl IntoIterator<Item = Tool>) -> &'static str {
    let tools: BTreeSet<_> = tools.into_iter().collect();
    match (tools.contains(&Tool::Puppet), tools.contains(&Tool::Chef)) {
        (true, true) => "Run Puppet or Chef",
        (false, true) => "Run Chef",
        (_, false) => "Run Puppet",
    }
}

/// Writes a fact's value for a cell. A list's elements are separated by commas.
fn fact_text(value: &Value) -> String {
    match value {
        Value::Array(items) if !items.is_empty() => items.iter().map(shown).collect::<Vec<_>>().join(", "),
        other => shown(other),
    }
}

fn code_version(version: &str) -> Markup {
    html! { code title=(version) { (short_version(version)) } }
}

/// Names the execution that asked for a run. A limited user gets no link, since it may be outside their limit.
fn execution_of_run(visit: &Visit, id: ExecutionId) -> Markup {
    html! { @if visit.may(Permission::Read) { (execution_link(id)) } @else { "#" (id) } }
}

/// Narrows a selector to the nodes that the page's filter matches.
fn within_filter(visit: &Visit, selector: &str) -> String {
    match visit.query.get("q") {
        Some(filter) => SelectorText::written(&from_filter(filter)).and(SelectorText::written(selector)).to_string(),
        None => selector.to_owned(),
    }
}
