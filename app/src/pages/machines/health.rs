//! The table of each node's health under each check.

use thenward_model::machines::health::NodeHealth;

use crate::pages::prelude::*;

pub fn health_table(visit: &Visit, health: &[NodeHealth]) -> Markup {
    let rows = health.iter().map(|health| row(visit, health));
    html! { (Table::new(&["Node", "Health", "Check"], rows)) }
}

pub fn check_path(name: &str) -> String {
    link("/machines/checks", &[("check", name)])
}

fn row(visit: &Visit, NodeHealth { check, node, state, since, message, is_given_up }: &NodeHealth) -> Row {
    let cells = html! {
        td.capped { a.name href=(link(&node_path(node), &[("tab", "health")])) { (node) } }
        td { (badge(*state)) " " span.cause { (visit.ago(*since)) } }
        td.wide {
            @if visit.may(Permission::Read) { a href=(check_path(check)) { (check) } } @else { (check) }
            @if let Some(message) = message { " " span.cause { (message) } }
            @if *is_given_up { " " span.cause { b { "Every repair has been tried." } } }
        }
    };
    Row::new(format!("{check} {node}"), cells)
}
