//! What the classifier gives a node, and the role or trait that each part comes from.

use thenward_model::fleet::facts::shown;
use thenward_model::fleet::node::NodeSummary;
use thenward_model::fleet::role::{GiftKind, RoleSetting};

use crate::pages::prelude::*;

pub fn render(summary: &NodeSummary) -> Markup {
    let node = &summary.detail.node;
    match &summary.settings {
        Ok(settings) => html! { dl.facts.classification { (labelled("Classes", classes(&node.name, settings))) } },
        // A conflict of roles has a notice of its own.
        Err(_) if !summary.detail.placement.conflict.is_empty() => html! {},
        Err(conflict) => html! { div.way { (warning(html! { "This node’s compiles fail. " (conflict) "." })) } },
    }
}

/// Renders the classes, with their parameters and origins folded away.
fn classes(node: &str, settings: &[RoleSetting]) -> Markup {
    let classes: Vec<_> = settings.iter().filter(|setting| setting.kind == GiftKind::Class).collect();
    let parameters = settings.len() - classes.len();
    html! {
        @if classes.is_empty() {
            span.quiet { "No role gives this node a class" }
        } @else {
            span.names { @for class in &classes { a.code href=(class_path(&class.name)) { (class.name) } " " } }
        }
        @if !settings.is_empty() {
            details data-key={ "parameters " (node) } {
                summary { @if parameters > 0 { (count(parameters, "parameter")) ", and where" } @else { "Where" }
                    " each part comes from" }
                (Table::new(&["Class or parameter", "Value", "From"], settings.iter().map(row)))
            }
        }
    }
}

fn row(setting: &RoleSetting) -> Row {
    let from = &setting.from;
    let (noun, path) = if setting.is_from_trait { ("trait", trait_path(from)) } else { ("role", role_path(from)) };
    let cells = html! {
        td.code { (setting.name) }
        td.code.wide {
            @if setting.kind == GiftKind::Class { span.quiet { "class" } } @else { (shown(&setting.value)) }
        }
        td {
            (noun) " " a href=(path) { (from) }
            @if !setting.overrides.is_empty() { small.cause { "overrides " (setting.overrides.join(", ")) } }
        }
    };
    Row::new(format!("{} {}", setting.kind, setting.name), cells)
}
