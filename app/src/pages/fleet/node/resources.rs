//! A node's catalog, its exports and its collections.

use thenward_model::core::list::DEFAULT_LIMIT;
use thenward_model::executions::workflow::as_text;
use thenward_model::fleet::catalog::{Collection, Export, MAX_TITLE_CHARS, Resource, reference};
use thenward_model::fleet::selector::{class_name, is_class_type};

use super::cut_with_note;
use crate::pages::prelude::*;

const MAX_PARAMETERS: usize = 200;
const MAX_VALUE_CHARS: usize = 2000;

pub async fn tab(visit: &Visit, name: &str) -> Result<Markup> {
    let paging = visit.query.paging(DEFAULT_LIMIT);
    let resources =
        visit.services.nodes.node_resources(&visit.actor, name, visit.query.text("search"), &paging).await?;
    let table = Table::paged(visit, &["Resource", "Declared in", ">Others with it"], &resources, resource_row);
    let none = empty("No resources", "Resources appear once a Puppet Server sends a catalog, or Chef reports a run.");
    Ok(html! { (search_box(visit, "Search this node’s resources", "File[/etc/")) (card(table.or_empty(none))) })
}

pub async fn exports_tab(visit: &Visit, name: &str) -> Result<Markup> {
    let exchange = visit.services.nodes.node_exchange(&visit.actor, name).await?;
    let exports = Table::new(&["Resource", "Collected by"], exchange.exports.iter().map(export_row))
        .or_empty(empty("This node exports nothing", "A resource declared with @@ would be listed here."));
    let advice = "Collections are seen only if Puppet Server queries this server as its PuppetDB.";
    let collections = Table::new(&["Collector", "From", ">Resources"], exchange.collections.iter().map(collection_row))
        .or_empty(empty("No collections seen", advice));
    Ok(html! { (titled_card("Exports", exports)) (titled_card("Collects", collections)) })
}

fn resource_row(resource: &Resource) -> Row {
    let cells = html! {
        td.half { (described(resource)) }
        td.half.code.quiet {
            @if let Some(file) = &resource.file {
                (shorten(file.rsplit_once("/modules/").map_or(file.as_str(), |(_, rest)| rest), 300))
                @if let Some(line) = resource.line { ":" (line) }
            }
        }
        td.end { @if let Some(path) = nodes_with(resource) { a href=(path) { "Nodes" } } }
    };
    Row::new(label(resource), cells)
}

/// The address of the nodes that have the resource, if a selector can name it.
fn nodes_with(resource: &Resource) -> Option<String> {
    if resource.exported || resource.title.chars().count() > MAX_TITLE_CHARS {
        return None;
    }
    let is_class = is_class_type(&resource.kind);
    let name = if is_class { class_name(&resource.title) } else { reference(&resource.kind, &resource.title) };
    Some(if is_class { class_path(&name) } else { resource_path(&name) })
}

fn export_row(export: &Export) -> Row {
    let cells = html! { td.half { (described(&export.resource)) } td.half { (whom(&export.collectors)) } };
    Row::new(label(&export.resource), cells)
}

fn collection_row(collection: &Collection) -> Row {
    let collector = format!("{} <<| {} |>>", collection.kind, collection.condition);
    let cells = html! {
        td.code.half { (collector) }
        td.half { (whom(&collection.exporters)) }
        td.end { (collection.resources) }
    };
    Row::new(collector, cells)
}

fn whom(nodes: &List<String>) -> Markup {
    html! { @if nodes.total == 0 { span.quiet { "no nodes" } } @else { (some_nodes(nodes, None)) } }
}

fn label(resource: &Resource) -> String {
    let sign = if resource.exported { "@@" } else { "" };
    format!("{sign}{}", reference(&shorten(&resource.kind, 200), &cut_with_note(&resource.title, 300)))
}

/// Renders a resource's name, which unfolds to its parameters if the visitor may see any.
fn described(resource: &Resource) -> Markup {
    html! {
        @if let Some(parameters) = resource.parameters.as_ref().filter(|parameters| !parameters.is_empty()) {
            details.code data-key="parameters" {
                summary { (label(resource)) }
                dl.pairs {
                    @for (name, value) in parameters.iter().take(MAX_PARAMETERS) {
                        dt { (shorten(name, 200)) } dd { (cut_with_note(&as_text(value), MAX_VALUE_CHARS)) }
                    }
                }
                @if parameters.len() > MAX_PARAMETERS {
                    p.quiet { (MAX_PARAMETERS) " of " (parameters.len()) " are shown. The API has them all." }
                }
            }
        } @else {
            span.code.unfolding { (label(resource)) }
        }
    }
}
