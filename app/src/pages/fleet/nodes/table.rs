//! The table of nodes, whose headings sort it.

use thenward_model::fleet::inventory::{ListedNode, View};
use thenward_model::fleet::node::Presence;
use thenward_model::fleet::selector::FactPath;

use super::{address, columns, selection};
use crate::pages::fleet::fact_text;
use crate::pages::prelude::*;

/// The columns before the facts, as heading and field.
const PROPERTIES: [(&str, &str); 5] =
    [("Node", "name"), ("State", "state"), ("Role", "role"), ("Environment", "environment"), ("Agent", "presence")];
const MAX_CELL_CHARS: usize = 60;

pub fn render(visit: &Visit, view: &View, nodes: &List<ListedNode>) -> Markup {
    let paths = columns::paths(view);
    let head = html! {
        @if visit.may(Permission::Run) { td.tick {} }
        @for (label, field) in PROPERTIES { (heading(view, label, field, html! {})) }
        @for path in &paths { (heading(view, &path.to_string(), &format!("facts.{path}"), remove_link(view, path))) }
        (heading(view, "Last run", "last_run", html! {}))
    };
    let rows = nodes.items.iter().map(|listed| row(visit, listed, &paths));
    html! { (Table::with_head(head, rows).class("sortable").footer(pager(visit, nodes))) }
}

/// Renders a heading that sorts by `field`, or reverses the order if the table is already sorted by it.
fn heading(view: &View, label: &str, field: &str, after_label: Markup) -> Markup {
    let sort = view.sort.as_deref().unwrap_or("name");
    let is_sorted = match columns::sorted_fact(view) {
        Some(path) => format!("facts.{path}") == field,
        None => sort.trim_start_matches('-') == field,
    };
    let is_ascending = is_sorted && !sort.starts_with('-');
    let order = is_sorted.then_some(if is_ascending { "ascending" } else { "descending" });
    let next = if is_ascending { format!("-{field}") } else { field.to_owned() };
    html! {
        th aria-sort=[order] {
            a href=(address("/nodes", &View { sort: Some(next), ..view.clone() })) data-noscroll { (label) }
            (after_label)
        }
    }
}

fn remove_link(view: &View, path: &FactPath) -> Markup {
    html! {
        a.remove href=(address("/nodes", &columns::without(view, path))) data-noscroll
            aria-label={ "Remove the column " (path) } { (icon(icon::CROSS)) }
    }
}

fn row(visit: &Visit, listed: &ListedNode, paths: &[FactPath]) -> Row {
    let node = &listed.node;
    let cells = html! {
        @if visit.may(Permission::Run) { td.tick { (tick(selection::FORM_ID, &node.name, &node.name)) } }
        td.node-name { (node_link(&node.name)) }
        td {
            (badge(node.state))
            @if let Some(lock) = &node.disabled {
                " " span.badge.warning { "disabled" }
                span.cause { (shorten(&lock.to_string(), MAX_CELL_CHARS)) }
            }
        }
        td {
            @if node.conflict.is_empty() {
                (role_link(node.role.as_deref()))
            } @else {
                span.badge.bad title=(node.conflict.join(" and ")) { "conflict" }
            }
        }
        td { (or_dash(node.environment.as_deref())) }
        td { (or_dash((node.presence != Presence::Unknown).then(|| badge(node.presence)))) }
        @for path in paths {
            @let value = listed.columns.get(&path.to_string());
            td.code { (or_dash(value.map(|value| shorten(&fact_text(value), MAX_CELL_CHARS)))) }
        }
        td { (or_dash(node.last_run_at.map(|at| visit.ago(at)))) }
    };
    Row::new(&node.name, cells)
}
