//! A node's catalog, its exports and its collections.

use thenward_model::executions::workflow::as_text;
use thenward_model::fleet::catalog::{Collection, Export, NodeExports, Resource};

use crate::pages::prelude::*;

/// Shortens text to `limit`, noting its full size if anything was cut.
#[cfg(feature = "ssr")]
pub fn truncate_with_note(text: &str, limit: usize) -> String {
    let short = shorten(text, limit);
    if short == text { short } else { format!("{short} (cut: {} bytes in all)", text.len()) }
}

/// Trims a resource to a size that suits a page. The API returns it whole.
#[cfg(feature = "ssr")]
pub fn cut(resource: Resource) -> Resource {
    const MAX_PARAMETERS: usize = 200;
    let parameter = |(name, value): (String, serde_json::Value)| {
        (
            shorten(&name, 200),
            truncate_with_note(&value.as_str().map_or_else(|| value.to_string(), str::to_owned), 2000).into(),
        )
    };
    Resource {
        kind: shorten(&resource.kind, 200),
        title: truncate_with_note(&resource.title, 300),
        tags: Vec::new(),
        file: resource.file.map(|file| shorten(&file, 300)),
        parameters: resource
            .parameters
            .map(|parameters| parameters.into_iter().take(MAX_PARAMETERS).map(parameter).collect()),
        ..resource
    }
}

#[cfg(feature = "ssr")]
pub fn cut_all(NodeExports { exports, collections }: NodeExports) -> NodeExports {
    NodeExports {
        exports: exports.into_iter().map(|export| Export { resource: cut(export.resource), ..export }).collect(),
        collections,
    }
}

pub fn list(resources: List<Resource>) -> AnyView {
    let row = |resource: &Resource| {
        let place = resource.file.as_ref().map(|file| {
            let short = file.rsplit_once("/modules/").map_or(file.as_str(), |(_, rest)| rest);
            format!("{short}{}", resource.line.map(|line| format!(":{line}")).unwrap_or_default())
        });
        view! { <tr><td class="wide">{described(resource)}</td><td class="code quiet">{place}</td></tr> }.into_any()
    };
    let body = match resources.total {
        0 => empty("No resources", "A node has them once a Puppet Server sends its catalog here.", None),
        _ => (table(&["Resource", "Declared in"], resources.items.iter().map(row).collect()), pager(&resources))
            .into_any(),
    };
    view! { {search_box("Search this node’s resources", "File[/etc/")} <Card>{body}</Card> }.into_any()
}

pub fn exchange(NodeExports { exports, collections }: NodeExports) -> AnyView {
    let whom = |nodes: &List<String>| {
        if nodes.total == 0 { view! { <span class="quiet">"nobody"</span> }.into_any() } else { some_nodes(nodes) }
    };
    let export = |Export { resource, collectors }| {
        view! { <tr><td class="half">{described(&resource)}</td><td class="half">{whom(&collectors)}</td></tr> }
            .into_any()
    };
    let collection = |Collection { kind, condition, resources, exporters }| {
        view! { <tr><td class="code half">{format!("{kind} <<| {condition} |>>")}</td><td class="half">{whom(&exporters)}</td><td class="end">{resources}</td></tr> }.into_any()
    };
    let exports = match exports.is_empty() {
        true => empty("It exports nothing", "A resource declared with @@ would be listed here.", None),
        false => table(&["Resource", "Collected by"], exports.into_iter().map(export).collect()),
    };
    let collections = match collections.is_empty() {
        true => empty(
            "No collections seen",
            "They are seen only when this server is the PuppetDB that its compiles ask.",
            None,
        ),
        false => table(&["Collector", "From", ">Resources"], collections.into_iter().map(collection).collect()),
    };
    view! { <Card title="Exports">{exports}</Card> <Card title="Collects">{collections}</Card> }.into_any()
}

fn described(Resource { kind, title, exported, parameters, .. }: &Resource) -> AnyView {
    let name = format!("{}{kind}[{title}]", if *exported { "@@" } else { "" });
    let pair = |(name, value): (&String, _)| view! { <dt>{name.clone()}</dt><dd>{as_text(value)}</dd> };
    match parameters.as_ref().filter(|parameters| !parameters.is_empty()) {
        Some(parameters) => view! { <details class="code"><summary>{name}</summary><dl class="pairs">{parameters.iter().map(pair).collect_view()}</dl></details> }.into_any(),
        None => view! { <span class="code unfolding">{name}</span> }.into_any(),
    }
}
