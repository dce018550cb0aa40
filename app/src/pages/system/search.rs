//! `/search`, and the suggestions for what is being typed into a search box or a selector.

use serde::Deserialize;
use thenward_model::search::{FindKind, SearchResult};

use crate::pages::prelude::*;

const MAX_SUGGESTIONS: u32 = 8;

/// The text that is in an input.
#[derive(Deserialize)]
pub struct Typed {
    text: String,
}

pub async fn page(visit: &Visit) -> Result<Page> {
    let text = visit.query.text("text");
    let results = visit.services.search.search(&visit.actor, text, &visit.query.paging(50)).await?;
    if let Some(only) = obvious_result(&results) {
        return Ok(Page::redirect(path(only)));
    }
    let title = if text.is_empty() { "Search".to_owned() } else { format!("Search for “{}”", shorten(text, 100)) };
    let advice = "Search finds nodes, roles, traits, workflows, classes, packages and resources by part of a name, \
        and executions by number.";
    let list = html! {
        @if results.total == 0 {
            (empty("Nothing has that name", advice))
        } @else {
            div.finds { (entries(&results.items)) }
            (pager(visit, &results))
        }
    };
    Ok(Page::new(title, titled_card(&format!("{} found", results.total), list)).still())
}

/// Gives the links to show below the search box, as HTML.
pub async fn suggest(visit: &Visit, typed: Typed) -> Result<String> {
    let results = visit.services.search.search(&visit.actor, &typed.text, &Paging::first(MAX_SUGGESTIONS)).await?;
    Ok(entries(&results.items).into_string())
}

/// Gives the completions of a partly typed selector.
pub async fn complete(visit: &Visit, typed: Typed) -> Result<Vec<String>> {
    Ok(visit.services.nodes.complete_selector(&visit.actor, &typed.text).await?)
}

/// Returns the only result, or else the only one whose name is exactly what was typed.
fn obvious_result(results: &List<SearchResult>) -> Option<&SearchResult> {
    let exact: Vec<_> = results.items.iter().filter(|result| result.is_exact).collect();
    match exact[..] {
        [only] => Some(only),
        _ => results.items.first().filter(|_| results.total == 1),
    }
}

fn entries(results: &[SearchResult]) -> Markup {
    html! {
        @for result in results {
            a href=(path(result)) {
                (icon(icon_of(result.kind)))
                b { @if result.kind == FindKind::Execution { "#" } (result.name) } " "
                span.quiet.clip {
                    (result.kind)
                    @if let Some(about) = &result.about { " · " (shorten(about, 120)) }
                }
            }
        }
    }
}

fn icon_of(kind: FindKind) -> icon::Icon {
    match kind {
        FindKind::Node => icon::NODES,
        FindKind::Role | FindKind::Trait => icon::ROLES,
        FindKind::Class | FindKind::Resource => icon::CODE,
        FindKind::Package => icon::PACKAGES,
        FindKind::Workflow => icon::WORKFLOWS,
        FindKind::Execution => icon::PLAY,
    }
}

fn path(result: &SearchResult) -> String {
    match result.kind {
        FindKind::Class => class_path(&result.name),
        FindKind::Resource => resource_path(&result.name),
        FindKind::Package => package_path(&result.name),
        kind => format!("/{kind}s/{}", encoded(&result.name)),
    }
}
