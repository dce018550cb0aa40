//! `/facts`: the known facts, and the distribution of each one's values over the fleet.

use thenward_model::fleet::inventory::Distribution;

use super::{fact_text, within_filter};
use crate::pages::prelude::*;

const PATHS_PER_PAGE: u32 = 200;

pub async fn page(visit: &Visit) -> Result<Page> {
    let nodes = &visit.services.nodes;
    let paths = nodes.fact_paths(&visit.actor, visit.query.text("search"), &visit.query.paging(PATHS_PER_PAGE)).await;
    let values = match visit.query.get("path") {
        Some(path) => {
            let distribution = nodes.distribution(&visit.actor, path, visit.query.get("q")).await;
            visit.show(distribution, |distribution| values_card(visit, &distribution))
        }
        None => {
            card(empty("Choose a fact", "Its values are counted over all nodes, or over those that a filter matches."))
        }
    };
    let content = html! {
        div.columns.narrow-first.explorer {
            div { (search_box(visit, "Search the facts", "kernel")) (visit.show(paths, |paths| picker(visit, &paths))) }
            div { (selector_box(visit).await) (values) }
        }
    };
    Ok(Page::new("Facts", content))
}

fn picker(visit: &Visit, paths: &List<String>) -> Markup {
    let chosen = visit.query.text("path");
    let content = html! {
        @if paths.total == 0 {
            (empty("No such fact", "Facts appear here as Puppet, Chef or the agent reports them."))
        } @else {
            div.picker {
                @for path in &paths.items {
                    @if visit.services.nodes.is_fact_hidden(&visit.actor, path) {
                        a data-key=(path) title="Only operators and admins read this fact" {
                            (path) span.quiet { "hidden" }
                        }
                    } @else {
                        a href=(visit.same_page_with(&[("path", path)])) data-key=(path) data-noscroll
                            aria-current=[(path == chosen).then_some("true")] { (path) }
                    }
                }
            }
        }
        (pager(visit, paths))
    };
    titled_card(&count(paths.total, "fact"), content)
}

fn values_card(visit: &Visit, distribution: &Distribution) -> Markup {
    let Distribution { path, nodes, missing, distinct, values } = distribution;
    let mut rows = Vec::new();
    for counted in values {
        let cells = count_cells(visit, distribution, counted.nodes, counted.selector.as_deref());
        rows.push(Row::new(&counted.value, html! { td.code.value { (fact_text(&counted.value)) } (cells) }));
    }
    if *missing > 0 {
        let cells = count_cells(visit, distribution, *missing, Some(&format!("facts.{path} is null")));
        rows.push(Row::new("not set", html! { td.code.value.quiet { "not set" } (cells) }));
    }
    let has_lists = values.iter().map(|value| value.nodes).sum::<u64>() + missing > *nodes;
    let as_column = link("/nodes", &[("q", visit.query.text("q")), ("columns", path)]);
    let footer = html! {
        @if *distinct > values.len() as u64 {
            footer.pager {
                span { "The " (values.len()) " commonest of " (distinct) " values are shown." }
                a.button href=(as_column) { "List every node" }
            }
        }
        @if has_lists { footer.pager { "A node counts under each element of its list." } }
    };
    let table = Table::new(&["Value", "Spread", ">Nodes", ">Share"], rows)
        .footer(footer)
        .or_empty(empty("No node matches", "Values are counted over the nodes that the filter matches."));
    let title = format!("{path}: {}", count(*distinct, "value"));
    card_with(&title, html! { a href=(as_column) { "Show as a column" } }, table)
}

/// Renders the cells that say how many nodes have one value. `selector` matches those that do, if one can.
fn count_cells(visit: &Visit, distribution: &Distribution, number: u64, selector: Option<&str>) -> Markup {
    let most = distribution.values.first().map_or(0, |value| value.nodes).max(distribution.missing);
    html! {
        td.wide { (meter(number as f64, most as f64)) }
        td.end {
            @if let Some(selector) = selector {
                @let counted = within_filter(visit, selector);
                a.number href=(link("/nodes", &[("q", &counted), ("columns", &distribution.path)])) { (number) }
            } @else {
                (number)
            }
        }
        td.end.quiet { (format!("{:.1}%", number as f64 / distribution.nodes as f64 * 100.0)) }
    }
}
