//! A node's earlier catalogs, and `/nodes/{name}/catalogs/{id}`, which compares two of them.

use thenward_model::changes::history::{CatalogDiff, CatalogVersion};
use thenward_model::fleet::facts::FactChanges;
use thenward_model::fleet::run::Run;

use super::{changes, commit_link};
use crate::pages::prelude::*;

const CATALOGS_PER_PAGE: u32 = 50;
const CATALOGS_OFFERED: u32 = 200;

pub async fn tab(visit: &Visit, name: &str) -> Result<Markup> {
    let catalogs = visit.services.history.catalogs(&visit.actor, name, &visit.query.paging(CATALOGS_PER_PAGE)).await?;
    let row = |catalog: &CatalogVersion| {
        let cells = html! {
            td.wide { (visit.exact(catalog.produced_at)) @if catalog.replaced_at.is_none() { (tag("current")) } }
            td { (or_dash(catalog.environment.as_deref())) }
            td { (or_dash(catalog.version.as_deref().map(|version| commit_link(visit, version)))) }
            td.end {
                @if visit.may(Permission::ReadOutput) { a href=(catalog_path(name, catalog.id)) { "What changed" } }
            }
        };
        Row::new(catalog.id, cells)
    };
    let table = Table::paged(visit, &["First compiled", "Environment", "Code", ">Diff"], &catalogs, row);
    Ok(card(
        table.or_empty(empty("No catalogs", "A catalog is kept here whenever its resources differ from the last.")),
    ))
}

/// Says on a run's page whether the run had a new catalog, and links to what changed in it.
pub async fn catalog_of_run(visit: &Visit, run: &Run) -> Result<Markup> {
    let found = visit.services.history.catalog_of_run(&visit.actor, &run.node, run.id).await?;
    Ok(html! {
        @if let Some((catalog, is_new)) = found.filter(|_| visit.may(Permission::ReadOutput)) {
            p.quiet {
                @if is_new { "This run had a new catalog. " }
                @else { "Its catalog was the same as on " (visit.exact(catalog.produced_at)) ". " }
                a href=(catalog_path(&run.node, catalog.id)) {
                    @if is_new { "See what changed in it" } @else { "See what changed then" }
                }
            }
        }
    })
}

pub async fn page(visit: &Visit) -> Result<Page> {
    let history = &visit.services.history;
    let name = visit.parts.exact("name");
    let id = visit.parts.require("id").map_err(|_| Failure::not_found("There is no such catalog"))?;
    let diff = history.catalog_diff(&visit.actor, name, id, visit.query.parse("from")?).await?;
    let offered = history.catalogs(&visit.actor, name, &Paging::first(CATALOGS_OFFERED)).await?.items;
    let none = match diff.from {
        Some(_) => empty("No resource differs", "Only tags, relationships, or manifest locations have changed."),
        None => empty("No earlier catalog is stored", "Catalogs are kept for as long as runs are."),
    };
    let title = count(diff.changes.len() as u64 + diff.omitted_changes, "change");
    let content = html! {
        @if offered.len() > 1 { (chooser(visit, &diff, &offered)) }
        (card(html! {
            dl.facts {
                @if let Some(from) = &diff.from { (labelled("From", describe(visit, from))) }
                (labelled("To", describe(visit, &diff.to)))
            }
        }))
        (titled_card(&title, changes::table(&diff.changes, diff.omitted_changes).or_empty(none)))
        @if !diff.facts.is_empty() { (changed_facts(visit, &diff.facts)) }
    };
    Ok(Page::new("Catalog", content).within(name, link(&node_path(name), &[("tab", "catalogs")])).still())
}

fn describe(visit: &Visit, catalog: &CatalogVersion) -> Markup {
    html! {
        (visit.exact(catalog.produced_at))
        @if let Some(environment) = &catalog.environment { ", " (environment) }
        @if let Some(version) = &catalog.version { " at " (commit_link(visit, version)) }
    }
}

fn chooser(visit: &Visit, diff: &CatalogDiff, offered: &[CatalogVersion]) -> Markup {
    let chosen = diff.from.as_ref().map(|from| from.id);
    let fields = html! {
        select name="from" aria-label="The catalog to compare with" {
            @for catalog in offered.iter().filter(|catalog| catalog.id != diff.to.id) {
                option value=(catalog.id) selected[chosen == Some(catalog.id)] {
                    (visit.exact(catalog.produced_at))
                    @if let Some(version) = &catalog.version { ": " (short_version(version)) }
                }
            }
        }
        button { "Compare" }
    };
    html! { div.toolbar.comparing { (filter_form(visit, &["from"], fields)) } }
}

fn changed_facts(visit: &Visit, sets: &[FactChanges]) -> Markup {
    let rows =
        sets.iter().flat_map(|set| set.changes.iter().map(move |change| (set.at, change))).map(|(at, change)| {
            let cells = html! {
                td.code.value { (change.path) }
                td.code.value.quiet { (or_dash(change.before.as_deref())) }
                td.code.wide { (or_dash(change.after.as_deref())) }
                td.end { (visit.ago(at)) }
            };
            Row::new(format!("{} {}", at.timestamp_millis(), change.path), cells)
        });
    titled_card("Facts that changed meanwhile", Table::new(&["Fact", "Was", "Became", ">When"], rows))
}
