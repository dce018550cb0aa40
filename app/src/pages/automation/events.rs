//! `/events`: the event log.

use thenward_model::core::event::{self, Event, EventFilter};
use thenward_model::core::list::DEFAULT_LIMIT;

use crate::pages::prelude::*;

/// The tabs, as event type patterns and labels. Steps and jobs have their own tab, since they would crowd out the rest.
const GROUPS: [(&str, &str); 7] = [
    ("", "all"),
    ("node.*,host.*,partition.*,fact.*", "nodes"),
    ("machine.*,group.*,check.*,healing.*", "machines and health"),
    ("run.*,resource.*,exports.*", "runs and exports"),
    ("certificate.*,ca.*", "certificates"),
    ("execution.*,approval.*,trigger.*,automation.*", "executions"),
    ("step.*,job.*", "steps and jobs"),
];

pub async fn page(visit: &Visit) -> Result<Page> {
    let filter = read_filter(visit).await?;
    let events = visit.services.events.newest_events(&visit.actor, &filter, &visit.query.paging(DEFAULT_LIMIT)).await;
    let inputs = html! {
        input name="type" value=(visit.query.exact("type")) aria-label="Type" placeholder="Type" list="types"
            autocomplete="off" spellcheck="false";
        (filter_input(visit, "node", "Node", "Node"))
        (filter_input(visit, "search", "Words", "Words"))
        (types_list())
        button { "Filter" }
    };
    let content = html! {
        (filter_form(visit, &["type", "node", "search"], inputs))
        div.toolbar { (group_tabs(visit)) (other_filters(visit, &filter)) }
        (visit.show(events, |events| card(table(visit, &events))))
    };
    Ok(Page::new("Events", content))
}

/// Renders a list of events, each with its execution and its time.
pub fn event_rows(visit: &Visit, events: &[Event]) -> Markup {
    html! {
        ul.rows data-rows {
            @for event in events {
                li data-key=(event.id) {
                    p { (event_link(event)) @if let Some(id) = event.what.execution { " " (execution_link(id)) } }
                    (visit.ago(event.at))
                }
            }
        }
    }
}

/// Renders a `datalist` of event type patterns, with the id `types`.
pub fn types_list() -> Markup {
    datalist("types", event::patterns())
}

/// Reads the page's filter. The text in Node is one node's name if any event has that name, and otherwise part of one.
async fn read_filter(visit: &Visit) -> Result<EventFilter> {
    let mut filter = EventFilter {
        kinds: visit.query.owned("type"),
        execution: visit.query.parse("execution")?,
        search: visit.query.owned("search"),
        detail: visit.query.owned("detail"),
        ..EventFilter::default()
    };
    let Some(text) = visit.query.get("node") else { return Ok(filter) };
    for name in [text.to_owned(), text.to_lowercase()] {
        let named = EventFilter { node: Some(name), ..EventFilter::default() };
        if visit.services.events.newest_events(&visit.actor, &named, &Paging::first(1)).await?.total > 0 {
            return Ok(EventFilter { node: named.node, ..filter });
        }
    }
    filter.node_search = Some(text.to_owned());
    Ok(filter)
}

/// A tab drops the filter on a detail, which only some types of event have.
fn group_tabs(visit: &Visit) -> Markup {
    html! {
        div.tabs {
            @for (kinds, label) in GROUPS {
                a href=(visit.here_with(&[("type", kinds), ("detail", "")])) data-noscroll
                    aria-current=[(kinds == visit.query.text("type")).then_some("true")] { (label) }
            }
        }
    }
}

/// Renders the filters that no input shows, each with a link that removes it.
fn other_filters(visit: &Visit, filter: &EventFilter) -> Markup {
    let removal = |name: &str| html! { " · " a href=(visit.here_with(&[(name, "")])) data-noscroll { "any" } };
    html! {
        @if let Some(id) = filter.execution {
            span.quiet.narrowing { "In execution " (execution_link(id)) (removal("execution")) }
        }
        @if let Some(detail) = &filter.detail {
            span.quiet.narrowing { "With " code { (shorten(detail, 100)) } (removal("detail")) }
        }
        @if let Some(text) = &filter.node_search {
            span.quiet.narrowing { "On nodes whose names contain “" (shorten(text, 100)) "”" (removal("node")) }
        }
    }
}

fn table(visit: &Visit, events: &List<Event>) -> Table {
    let advice = "Events appear here as they happen. To follow them from a shell:";
    Table::paged(visit, &["When", "Type", "What happened", "Execution"], events, |event| row(visit, event))
        .class("folding")
        .or_empty(empty_with_example("No such events", advice, "thenward events --follow"))
}

fn row(visit: &Visit, event: &Event) -> Row {
    let kind = event.what.kind;
    let tone = match kind.verb() {
        "failed" | "failing" | "abandoned" | "stopped" | "unknown" | "expired" | "lost" | "refused" => "bad",
        "flapping" | "overdue" | "offline" | "silent" | "suspected" | "skipped" | "expiring" | "paused" => "warning",
        _ => "",
    };
    let cells = html! {
        td { (visit.ago(event.at)) }
        td { a.tag.(tone) href=(visit.here_with(&[("type", kind.as_str())])) { (kind.as_str()) } }
        td.wide.prose {
            (event_link(event))
            @if let Some(actor) = &event.actor { span.quiet { " · " (who(actor)) } }
        }
        td { @if let Some(id) = event.what.execution { (execution_link(id)) } }
    };
    Row::new(event.id, cells)
}
