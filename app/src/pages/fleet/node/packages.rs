//! A node's packages, and what was installed, upgraded or removed.

use thenward_model::core::list::DEFAULT_LIMIT;
use thenward_model::fleet::package::{Package, PackageChange};

use crate::pages::prelude::*;

/// One upgrade may change hundreds of packages, so a page has few of them.
const CHANGE_SETS_PER_PAGE: u32 = 10;

pub async fn tab(visit: &Visit, name: &str) -> Result<Markup> {
    let (search, paging) = (visit.query.text("search"), visit.query.paging(DEFAULT_LIMIT));
    let listed = visit.services.nodes.node_packages(&visit.actor, name, search, &paging).await?;
    let table = Table::paged(visit, &["Package", "Version", "From"], &listed.packages, package_row)
        .or_empty(empty("No packages", "Packages appear once the agent, SSH, Chef or Puppet lists them."));
    Ok(html! {
        @if let Some(problem) = &listed.problem {
            (warning(html! { "This node could not list its packages, so any below may be out of date. " (problem) }))
        }
        (search_box(visit, "Search this node’s packages", "openssl"))
        (card(table))
    })
}

pub async fn changes_tab(visit: &Visit, name: &str) -> Result<Markup> {
    let paging = visit.query.paging(CHANGE_SETS_PER_PAGE);
    let sets = visit.services.nodes.package_changes(&visit.actor, name, &paging).await?;
    let mut rows = Vec::new();
    for set in &sets.items {
        for (position, change) in set.changes.iter().enumerate() {
            let cells = html! { td { (visit.ago(set.at)) } (change_cells(change)) };
            rows.push(Row::new(format!("{} {position}", set.at), cells));
        }
    }
    let table =
        Table::new(&["Noticed", "Change", "Package", "Before", "After"], rows).footer(pager(visit, &sets)).or_empty(
            empty("No changes", "Packages that are installed, upgraded or removed after the first report appear here."),
        );
    Ok(card(table))
}

fn package_row(Package { name, version, provider }: &Package) -> Row {
    let cells = html! { (name_cell(name)) td.half.code { (version) } td.quiet { (provider) } };
    Row::new(format!("{name} {version} {provider}"), cells)
}

fn change_cells(change: &PackageChange) -> Markup {
    html! {
        td.capital { (change.action) }
        (name_cell(&change.name))
        td.code.value { (or_dash(change.before.as_ref())) }
        td.code.value { (or_dash(change.after.as_ref())) }
    }
}

fn name_cell(name: &str) -> Markup {
    html! { td.half.code { a href=(package_path(name)) { (name) } } }
}
