//! A node's facts, and what changed in them.

use thenward_model::fleet::facts::{FactChange, FactChanges};

use crate::pages::prelude::*;

/// Returns a page of the facts whose path or value contains `search`.
#[cfg(feature = "ssr")]
pub fn search(facts: &thenward_model::JsonObject, search: &str, cursor: Option<String>) -> List<(String, String)> {
    const PAGE_SIZE: u32 = 300;
    const MAX_CHARS: usize = 500;
    let search = search.trim().to_lowercase();
    let mut found = Vec::new();
    thenward_model::fleet::facts::for_each_leaf(facts, &mut |path, value| {
        let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        if path.to_lowercase().contains(&search) || text.to_lowercase().contains(&search) {
            found.push((shorten(path, MAX_CHARS), super::resources::truncate_with_note(&text, MAX_CHARS)));
        }
    });
    List::slice(found, cursor.and_then(|cursor| cursor.parse().ok()).unwrap_or(0), PAGE_SIZE)
}

pub fn list(facts: List<(String, String)>) -> AnyView {
    let row = |(path, value): &(String, String)| {
        view! { <tr><td class="code value">{path_link(path)}</td><td class="code wide">{value.clone()}</td></tr> }
            .into_any()
    };
    let body = match facts.total {
        0 => empty("No facts", "Nothing that this node has reported has that in its name or its value.", None),
        _ => (table(&["Fact", "Value"], facts.items.iter().map(row).collect()), pager(&facts)).into_any(),
    };
    view! { {search_box("Search this node’s facts", "A name or a value")} <Card>{body}</Card> }.into_any()
}

pub fn changes(sets: List<FactChanges>) -> AnyView {
    let rows = sets.items.iter().flat_map(|set| set.changes.iter().map(|change| (set.at, change.clone())));
    let row = |(at, FactChange { path, before, after })| {
        view! { <tr><td class="code value">{path_link(&path)}</td><td class="code value quiet">{or_dash(before)}</td><td class="code wide">{or_dash(after)}</td><td class="end">{ago(at)}</td></tr> }.into_any()
    };
    let body = match sets.total {
        0 => empty("No changes", "Its facts have stayed as they were. Uptime, load and free space do not count.", None),
        _ => (table(&["Fact", "Was", "Became", ">When"], rows.map(row).collect()), pager(&sets)).into_any(),
    };
    view! { <Card>{body}</Card> }.into_any()
}

fn path_link(path: &str) -> AnyView {
    view! { <a href=link("/facts", &[("path", path)])>{path.to_owned()}</a> }.into_any()
}
