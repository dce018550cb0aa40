//! `/timeline/resources`: where a resource fails and where it changed, and the resources that change in every run.

use std::collections::BTreeSet;

use thenward_model::core::list::{DEFAULT_LIMIT, MAX_LIMIT};
use thenward_model::fleet::report::{AlwaysChangingResource, ResourceHistory};
use thenward_model::fleet::timeline::{ResourceFailure, Window};

use super::{list_nodes_link, selector, timeline_tabs};
use crate::pages::prelude::*;

/// The number of failures that are shown above the changes. With `only=failures`, the page lists them all.
const FIRST_FAILURES: u32 = 25;

pub async fn page(visit: &Visit) -> Result<Page> {
    let found = match visit.query.get("search") {
        Some(resource) if visit.query.text("only") == "failures" => all_failures(visit, resource).await,
        Some(resource) => failures_and_changes(visit, resource).await,
        None => always_changing(visit).await,
    };
    let content = html! {
        (timeline_tabs(visit))
        div.columns.even {
            div { (search_box(visit, "A resource", "File[/etc/motd], or File[/etc/nginx/*]")) }
            div { (selector_box(visit).await) }
        }
        (visit.show(found, |markup| markup))
    };
    Ok(Page::new("Timeline", content))
}

/// Goes to the list of the nodes on which a resource changed, where they can be acted on.
pub async fn list_affected(visit: &Visit, form: Fields) -> Result<Answer> {
    let paging = Paging::first(MAX_LIMIT);
    let changes =
        visit.services.timeline.resource_history(&visit.actor, form.text("search"), &window(&form)?, &paging).await?;
    if changes.next.is_some() {
        return Err(Failure::invalid(format!("At most {MAX_LIMIT} nodes can be listed. Narrow the selector")));
    }
    let names: BTreeSet<_> = changes.items.iter().map(|change| &change.node).collect();
    Ok(Answer::go(nodes_path(&selector_of(names))))
}

fn window(fields: &Fields) -> Result<Window> {
    Ok(Window { q: selector(fields), from: fields.parse("from")?, to: fields.parse("to")?, ..Window::default() })
}

async fn read_failures(visit: &Visit, resource: &str, paging: Paging) -> Result<List<ResourceFailure>> {
    let among = selector(&visit.query);
    Ok(visit.services.timeline.resource_failures(&visit.actor, resource, among.as_deref(), &paging).await?)
}

async fn all_failures(visit: &Visit, resource: &str) -> Result<Markup> {
    let failures = read_failures(visit, resource, visit.query.paging(DEFAULT_LIMIT)).await?;
    Ok(html! {
        (failures_card(visit, &failures, pager(visit, &failures)))
        p { a href=(visit.here_with(&[("only", "")])) { "Show where it changed too" } }
    })
}

async fn failures_and_changes(visit: &Visit, resource: &str) -> Result<Markup> {
    let failures = read_failures(visit, resource, Paging::first(FIRST_FAILURES)).await?;
    let paging = visit.query.paging(DEFAULT_LIMIT);
    let changes =
        visit.services.timeline.resource_history(&visit.actor, resource, &window(&visit.query)?, &paging).await?;
    let note = cut_note(failures.items.len(), failures.total, &visit.here_with(&[("only", "failures")]));
    Ok(html! {
        @if failures.total > 0 { (failures_card(visit, &failures, note)) }
        (changes_card(visit, &changes))
    })
}

fn failures_card(visit: &Visit, failures: &List<ResourceFailure>, footer: Markup) -> Markup {
    let rows = failures.items.iter().map(|failure| failure_row(visit, failure));
    let table = Table::new(&["Node", "Result", "Resource", ">Last run"], rows)
        .or_empty(empty("No failures", "No node’s last run failed at this resource."))
        .footer(footer);
    let title = format!("Where it fails or is skipped ({})", failures.total);
    card_with(&title, list_nodes_link(failures, |failure| &failure.node), table)
}

fn failure_row(visit: &Visit, failure: &ResourceFailure) -> Row {
    let cells = html! {
        td { (node_link(&failure.node)) }
        td { (or_dash(failure.status.map(badge))) }
        td.code.wide { (shorten(&failure.resource, 200)) }
        td.end { a href=(run_path(&failure.node, failure.run)) { (visit.ago(failure.at)) } }
    };
    Row::new(format!("{} {}", failure.node, failure.resource), cells)
}

fn changes_card(visit: &Visit, changes: &List<ResourceHistory>) -> Markup {
    let headings = ["Node", "Resource", ">Times", ">Last change", ">Last good run before"];
    let advice = "No stored run changed this resource. A noop or a failure does not count.";
    let table = Table::paged(visit, &headings, changes, |change| change_row(visit, change))
        .or_empty(empty("No changes", advice));
    let mut form = Form::action("affected-nodes");
    for name in ["search", "q", "from", "to"] {
        form = form.about(name, visit.query.exact(name));
    }
    let list = html! { @if changes.total > 0 { (form.button("List these nodes")) } };
    card_with(&format!("Where it changed ({})", changes.total), list, table)
}

fn change_row(visit: &Visit, change: &ResourceHistory) -> Row {
    let run = run_path(&change.node, change.last_run);
    let compare = change.run_before.map(|before| html! { a href={ (run) "?beside=" (before) } { "Compare" } });
    let cells = html! {
        td { (node_link(&change.node)) }
        td.code.wide { (shorten(&change.resource, 200)) }
        td.end { (change.times) }
        td.end { a href=(run) { (visit.ago(change.last_at)) } }
        td.end { (or_dash(compare)) }
    };
    Row::new(format!("{} {}", change.node, change.resource), cells)
}

async fn always_changing(visit: &Visit) -> Result<Markup> {
    let among = selector(&visit.query);
    let paging = visit.query.paging(DEFAULT_LIMIT);
    let resources = visit.services.timeline.restless_resources(&visit.actor, among.as_deref(), &paging).await?;
    let row = |AlwaysChangingResource { resource, nodes, runs }: &AlwaysChangingResource| {
        let cells = html! {
            td.wide { a.code href=(visit.here_with(&[("search", resource)])) { (shorten(resource, 200)) } }
            td.end { (nodes) }
            td.end { (runs) }
        };
        Row::new(resource, cells)
    };
    let table = Table::paged(visit, &["Resource", ">Nodes", ">Runs in a row"], &resources, row)
        .or_empty(empty("No resource keeps changing", "No resource has changed in each of a node’s last three runs."));
    Ok(titled_card("Resources that change in every run", table))
}
