//! `/timeline/code/changes`: what one code version changed in the fleet's catalogs.

use thenward_model::changes::history::VersionChange;

use super::{commit_link, node_list};
use crate::pages::prelude::*;

const RESOURCES_PER_PAGE: u32 = 200;

pub async fn page(visit: &Visit) -> Result<Page> {
    let code @ (environment, version) = (visit.query.exact("environment"), visit.query.exact("version"));
    let paging = visit.query.paging(RESOURCES_PER_PAGE);
    let changes =
        visit.services.history.version_changes(&visit.actor, code, visit.query.parse("arrival")?, &paging).await?;
    let row = |change: &VersionChange| {
        let number = |number: u64| or_dash((number > 0).then_some(number));
        let cells = html! {
            td.code.wide { (shorten(&change.resource, 500)) }
            td.end { (number(change.changed)) }
            td.end { (number(change.added)) }
            td.end { (number(change.removed)) }
            td.end {
                @if visit.may(Permission::ReadOutput) {
                    a href=(catalog_path(&change.node, change.catalog)) { "Diff on " (shorten(&change.node, 60)) }
                } @else {
                    (node_link(&change.node))
                }
            }
        };
        Row::new(&change.resource, cells)
    };
    let headings = ["Resource", ">Changed on", ">Added to", ">Removed from", ">Example"];
    let none = empty("No catalog changed", "A file with a source, or a Sensitive value, may still have changed.");
    let content = html! {
        (card(html! {
            dl.facts {
                (labelled("Code", commit_link(visit, version)))
                (labelled("Environment", environment))
                (labelled("Changed catalogs", changes.nodes.len()))
            }
            @if !changes.nodes.is_empty() { div.group-nodes { (node_list(&changes.nodes)) } }
        }))
        (card(Table::paged(visit, &headings, &changes.resources, row).or_empty(none)))
    };
    let pairs = [("environment", environment), ("version", version), ("arrival", visit.query.exact("arrival"))];
    let title = format!("What {} changed", short_version(version));
    Ok(Page::new(title, content).within("Code versions", link("/timeline/code", &pairs)).still())
}
