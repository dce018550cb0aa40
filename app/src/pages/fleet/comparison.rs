//! `/nodes/{name}/compare`: what differs between this node and another.

use thenward_model::core::text::quoted;
use thenward_model::fleet::comparison::{NodeComparison, NodeDifference};
use thenward_model::fleet::selector::split_reference;

use crate::pages::prelude::*;

pub async fn page(visit: &Visit) -> Result<Page> {
    let nodes = &visit.services.nodes;
    let name = nodes.node_summary(&visit.actor, visit.parts.exact("name")).await?.detail.node.name;
    let result = match visit.query.get("with") {
        Some(other) => visit.show(nodes.compare(&visit.actor, &name, other).await, |it| cards(visit, &it)),
        None => {
            card(empty("Name another node", "Only the facts, classes, resources and packages that differ are shown."))
        }
    };
    let fields = html! { (filter_input(visit, "with", "The other node", "Another node’s name")) button { "Compare" } };
    let content = html! { (filter_form(visit, &["with"], fields)) (result) };
    Ok(Page::new("Compare", content).within(&name, node_path(&name)).still())
}

fn cards(visit: &Visit, comparison: &NodeComparison) -> Markup {
    let card = |title, noun, list, path| differences_card(comparison, title, noun, list, path);
    html! {
        (card("Classes", "Class", &comparison.classes, class_path))
        (card("Packages", "Package", &comparison.packages, package_path))
        (card("Resources", "Resource", &comparison.resources, resource_address))
        @if !visit.may(Permission::ReadOutput) { p.quiet { "Only operators and admins compare parameters." } }
        (card("Facts", "Fact", &comparison.facts, |path| link("/facts", &[("path", path)])))
    }
}

fn differences_card(
    comparison: &NodeComparison,
    title: &str,
    noun: &str,
    differences: &List<NodeDifference>,
    path_of: fn(&str) -> String,
) -> Markup {
    let value = |value: &Option<String>| {
        html! { td.code.compared { @if let Some(text) = value { (text) } @else { span.quiet { "absent" } } } }
    };
    let row = |NodeDifference { name, parameter, node, other }: &NodeDifference| {
        let cells = html! {
            td.code.compared {
                a href=(path_of(name)) { (shorten(name, 300)) }
                @if let Some(parameter) = parameter { small.cause { (shorten(parameter, 200)) } }
            }
            (value(node))
            (value(other))
        };
        Row::new(format!("{name} {}", parameter.as_deref().unwrap_or_default()), cells)
    };
    let head = html! { th { (noun) } th { (node_link(&comparison.node)) } th { (node_link(&comparison.other)) } };
    let shown = differences.items.len();
    let footer = html! {
        @if differences.total > shown as u64 {
            footer.pager { "The first " (shown) " of " (differences.total) " are shown. Each node’s page lists all." }
        }
    };
    let table = Table::with_head(head, differences.items.iter().map(row)).footer(footer);
    titled_card(&format!("{title}: {}", count(differences.total, "difference")), table)
}

/// An exported resource is in no catalog that is applied, so it leads to a query.
fn resource_address(reference: &str) -> String {
    let Some((kind, title)) = reference.strip_prefix("@@").and_then(split_reference) else {
        return resource_path(reference);
    };
    let condition = format!("exported = true and type = {} and title = {}", quoted(kind), quoted(title));
    link("/query", &[("query", &format!("resources[certname, type, title] {{ {condition} }}"))])
}
