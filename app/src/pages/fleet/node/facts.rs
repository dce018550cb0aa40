//! A node's facts, and what changed in them.

use thenward_model::executions::workflow::as_text;
use thenward_model::fleet::facts::{FactChange, FactChanges, for_each_leaf};

use super::cut_with_note;
use crate::pages::prelude::*;

const FACTS_PER_PAGE: u32 = 300;
const CHANGE_SETS_PER_PAGE: u32 = 20;
const MAX_CHARS: usize = 500;

/// Lists the facts whose path or value contains what is searched for.
pub async fn tab(visit: &Visit, name: &str) -> Result<Markup> {
    let facts = visit.services.nodes.node(&visit.actor, name).await?.facts;
    let search = visit.query.text("search").to_lowercase();
    let mut found = Vec::new();
    for_each_leaf(&facts, &mut |path, value| {
        let text = as_text(value);
        if path.to_lowercase().contains(&search) || text.to_lowercase().contains(&search) {
            found.push((shorten(path, MAX_CHARS), cut_with_note(&text, MAX_CHARS)));
        }
    });
    let found = List::slice(found, visit.query.parse("cursor")?.unwrap_or(0), FACTS_PER_PAGE);
    let table = Table::paged(visit, &["Fact", "Value"], &found, |(path, value)| {
        Row::new(path, html! { td.code.value { (path_link(visit, path)) } td.code.wide { (value) } })
    });
    let none = empty("No facts", "No fact of this node contains that text in its name or its value.");
    Ok(html! { (search_box(visit, "Search this node’s facts", "A name or a value")) (card(table.or_empty(none))) })
}

pub async fn changes_tab(visit: &Visit, name: &str) -> Result<Markup> {
    let sets = visit.services.nodes.fact_changes(&visit.actor, name, &visit.query.paging(CHANGE_SETS_PER_PAGE)).await?;
    let rows = sets.items.iter().flat_map(|set| set.changes.iter().map(|change| change_row(visit, set, change)));
    let none = empty("No changes", "This node’s facts have not changed. Uptime, load and free space are ignored.");
    Ok(card(Table::new(&["Fact", "Was", "Became", ">When"], rows).footer(pager(visit, &sets)).or_empty(none)))
}

fn change_row(visit: &Visit, set: &FactChanges, change: &FactChange) -> Row {
    let cells = html! {
        td.code.value { (path_link(visit, &change.path)) }
        td.code.value.quiet { (or_dash(change.before.as_deref())) }
        td.code.wide { (or_dash(change.after.as_deref())) }
        td.end { (visit.ago(set.at)) }
    };
    Row::new(format!("{} {}", set.at.timestamp_millis(), change.path), cells)
}

/// Links a path to the fact's values over the fleet, unless those are hidden from the visitor.
fn path_link(visit: &Visit, path: &str) -> Markup {
    if visit.services.nodes.is_fact_hidden(&visit.actor, path) {
        return html! { (path) };
    }
    html! { a href=(link("/facts", &[("path", path)])) { (path) } }
}
