//! Builds addresses, and renders links to the things that many pages name.

use maud::{Markup, html};
use thenward_model::core::event::Event;
use thenward_model::core::list::List;
use thenward_model::core::text::{quoted, shorten};
use thenward_model::executions::execution::ExecutionId;
use thenward_model::fleet::timeline::CodeVersion;

use super::or_dash;

/// Returns `path` with a query string, leaving out empty values.
pub fn link(path: &str, pairs: &[(&str, &str)]) -> String {
    let given = pairs.iter().filter(|(_, value)| !value.is_empty());
    match form_urlencoded::Serializer::new(String::new()).extend_pairs(given).finish() {
        query if query.is_empty() => path.to_owned(),
        query => format!("{path}?{query}"),
    }
}

/// Percent-encodes any text as one segment of a path.
pub fn encoded(text: &str) -> String {
    form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>().replace('+', "%20")
}

/// Returns a selector that matches one value of a field.
pub fn selector_for(field: &str, value: Option<&str>) -> String {
    value.map_or_else(|| format!("{field} is null"), |value| format!("{field} = {}", quoted(value)))
}

/// Returns a selector that matches the named nodes.
pub fn selector_of(names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let names: Vec<_> = names.into_iter().map(|name| quoted(name.as_ref())).collect();
    format!("name in [{}]", names.join(", "))
}

pub fn nodes_path(selector: &str) -> String {
    link("/nodes", &[("q", selector)])
}

pub fn node_path(name: &str) -> String {
    format!("/nodes/{}", encoded(name))
}

pub fn run_path(node: &str, id: i64) -> String {
    format!("{}/runs/{id}", node_path(node))
}

pub fn catalog_path(node: &str, id: i64) -> String {
    format!("{}/catalogs/{id}", node_path(node))
}

pub fn role_path(name: &str) -> String {
    format!("/roles/{}", encoded(name))
}

pub fn trait_path(name: &str) -> String {
    format!("/traits/{}", encoded(name))
}

pub fn package_path(name: &str) -> String {
    link("/packages", &[("name", name)])
}

/// Returns the address of the nodes that have a class.
pub fn class_path(name: &str) -> String {
    nodes_path(&selector_for("class", Some(name)))
}

/// Returns the address of the nodes that have a resource, which is written as `Type[title]`.
pub fn resource_path(reference: &str) -> String {
    nodes_path(&selector_for("resource", Some(reference)))
}

pub fn workflow_path(name: &str) -> String {
    format!("/workflows/{}", encoded(name))
}

/// Returns the address of a workflow's preview on the nodes that `only` matches.
pub fn preview_path(workflow: &str, only: &str) -> String {
    link(&format!("{}/run", workflow_path(workflow)), &[("only", only)])
}

pub fn certificate_history_path(name: &str) -> String {
    link("/certificates", &[("name", name)])
}

pub fn code_path(code: &CodeVersion) -> String {
    let arrival = code.arrival.to_string();
    link("/timeline/code", &[("environment", &code.environment), ("version", &code.version), ("arrival", &arrival)])
}

pub fn node_link(name: &str) -> Markup {
    html! { a.name href=(node_path(name)) { (shorten(name, 100)) } }
}

/// Renders links to the first few nodes, and a count of the rest. The count links to `all`, a selector, if given.
pub fn some_nodes(nodes: &List<String>, all: Option<&str>) -> Markup {
    let more = nodes.total - nodes.items.len() as u64;
    html! {
        span.names {
            @for name in &nodes.items { (node_link(name)) " " }
            @if more > 0 {
                @match all {
                    Some(selector) => a.number href=(nodes_path(selector)) { "and " (more) " more" },
                    None => span.quiet { "and " (more) " more" },
                }
            }
        }
    }
}

pub fn role_link(role: Option<&str>) -> Markup {
    or_dash(role.map(|role| html! { a href=(role_path(role)) { (role) } }))
}

/// Renders a link to the list of nodes on which a resource changed or failed.
pub fn resource_link(reference: &str) -> Markup {
    html! { a.code href=(link("/timeline/resources", &[("search", reference)])) { (shorten(reference, 200)) } }
}

pub fn execution_link(id: ExecutionId) -> Markup {
    html! { a.number href={ "/executions/" (id) } { "#" (id) } }
}

pub fn event_link(event: &Event) -> Markup {
    html! { a.event href={ "/events/" (event.id) } { (shorten(&event.what.message, 300)) } }
}

/// Renders links to the first few events, and a count of the rest.
pub fn some_events(events: &List<Event>) -> Markup {
    let more = events.total - events.items.len() as u64;
    html! {
        ul.causes {
            @for event in &events.items { li { (event_link(event)) } }
            @if more > 0 { li.quiet { "and " (more) " more" } }
        }
    }
}

/// Returns an actor's name without the brackets that distinguish Thenward's own actors from people.
pub fn who(actor: &str) -> &str {
    actor.strip_prefix('(').and_then(|rest| rest.strip_suffix(')')).unwrap_or(actor)
}

/// Shortens a code version for display. A commit hash is cut to its first characters, which identify it.
pub fn short_version(version: &str) -> String {
    if version.len() > 12 && version.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        version[..8].to_owned()
    } else {
        shorten(version, 40)
    }
}
