//! `/packages`: the installed packages, and each one's versions across the fleet.

use thenward_model::fleet::package::{FleetPackage, VersionCount};
use thenward_model::fleet::selector::Content;

use super::within_filter;
use crate::pages::prelude::*;

const PACKAGES_PER_PAGE: u32 = 200;

pub async fn page(visit: &Visit) -> Result<Page> {
    let (nodes, among) = (&visit.services.nodes, visit.query.get("q"));
    let paging = visit.query.paging(PACKAGES_PER_PAGE);
    let packages = nodes.packages(&visit.actor, visit.query.text("search"), among, &paging).await;
    let versions = match visit.query.get("name") {
        // The list already shows why the filter is refused.
        _ if packages.is_err() => html! {},
        Some(name) => visit.show(nodes.package(&visit.actor, name, among).await, |it| versions_card(visit, &it)),
        None => card(empty(
            "Choose a package",
            "Its versions are counted over all nodes, or over those that a filter matches.",
        )),
    };
    let content = html! {
        div.columns.narrow-first.explorer {
            div {
                (search_box(visit, "Search the packages", "Part of a package’s name"))
                (visit.show(packages, |packages| picker(visit, &packages)))
            }
            div { (selector_box(visit).await) (versions) }
        }
    };
    Ok(Page::new("Packages", content))
}

fn picker(visit: &Visit, packages: &List<FleetPackage>) -> Markup {
    let chosen = visit.query.text("name");
    let content = html! {
        @if packages.total == 0 {
            (empty("No such package", "Packages appear here as the agent, SSH, Chef or Puppet lists them."))
        } @else {
            div.picker {
                @for package in &packages.items {
                    @let name = package.name.as_str();
                    a href=(visit.same_page_with(&[("name", name)])) data-key=(name) data-noscroll
                        aria-current=[(name == chosen).then_some("true")]
                    {
                        (name)
                        @if package.versions.len() > 1 { span.quiet { (count(package.versions.len(), "version")) } }
                    }
                }
            }
        }
        (pager(visit, packages))
    };
    titled_card(&count(packages.total, "package"), content)
}

fn versions_card(visit: &Visit, package: &FleetPackage) -> Markup {
    let field = Content::Package(package.name.clone()).to_string();
    let address = |selector: &str| nodes_path(&within_filter(visit, selector));
    let most = package.versions.iter().map(|counted| counted.nodes).max().unwrap_or(0);
    let row = |VersionCount { version, providers, nodes }: &VersionCount| {
        let cells = html! {
            td.code.value { (version) }
            td.quiet { (Vec::from_iter(providers.iter().map(String::as_str)).join(", ")) }
            td.wide { (meter(*nodes as f64, most as f64)) }
            td.end { a.number href=(address(&selector_for(&field, Some(version)))) { (nodes) } }
        };
        Row::new(version, cells)
    };
    let table = Table::new(&["Version", "From", "Spread", ">Nodes"], package.versions.iter().map(row));
    let all = html! { a href=(address(&format!("{field} is not null"))) { (count(package.nodes, "node")) } };
    card_with(&format!("{}: {}", package.name, count(package.versions.len(), "version")), all, table)
}
