//! `/nodes/{name}`: one node's summary, and a tab for each thing that is known of it.

mod classification;
mod facts;
mod health;
mod notices;
mod packages;
mod pin;
mod resources;
mod runs;
mod summary;
mod updates;

use futures_util::future::try_join;
use thenward_model::fleet::node::{NodeDetail, Presence};
use thenward_model::fleet::timeline::NO_ROLE;

use super::converge_label;
use crate::pages::code::catalogs_tab;
use crate::pages::prelude::*;

const TABS: [(&str, &str); 10] = [
    ("", "Runs"),
    ("health", "Health"),
    ("facts", "Facts"),
    ("changes", "Fact changes"),
    ("resources", "Resources"),
    ("catalogs", "Catalogs"),
    ("exports", "Exports"),
    ("packages", "Packages"),
    ("package-changes", "Package changes"),
    ("updates", "Updates"),
];

pub fn add_routes(routes: &mut Routes) {
    routes.page("/nodes/{name}", page);
    routes.action("pin-node", pin::save);
    routes.action("compare-runs", runs::compare);
}

async fn page(visit: &Visit) -> Result<Page> {
    let summary = visit.services.nodes.node_summary(&visit.actor, visit.parts.exact("name")).await?;
    let detail = &summary.detail;
    let name = &detail.node.name;
    let current = TABS.iter().map(|(tab, _)| *tab).find(|tab| *tab == visit.query.exact("tab")).unwrap_or_default();
    let open_tab = async {
        let body = match current {
            "health" => health::tab(visit, name).await,
            "facts" => facts::tab(visit, name).await,
            "changes" => facts::changes_tab(visit, name).await,
            "resources" => resources::tab(visit, name).await,
            "catalogs" => catalogs_tab(visit, name).await,
            "exports" => resources::exports_tab(visit, name).await,
            "packages" => packages::tab(visit, name).await,
            "package-changes" => packages::changes_tab(visit, name).await,
            "updates" => updates::tab(visit, name).await,
            _ => runs::tab(visit, &summary).await,
        };
        Ok(visit.show(body, |body| body))
    };
    let (certificate, body) = try_join(summary::certificate_of(visit, &detail.node), open_tab).await?;
    let content = html! {
        (notices::render(visit, detail))
        (summary::render(visit, &summary, certificate.as_ref()))
        div.tabs {
            @for (tab, label) in TABS {
                a href=(link(&node_path(name), &[("tab", tab)])) data-noscroll
                    aria-current=[(tab == current).then_some("true")] { (label) }
            }
        }
        (body)
    };
    Ok(Page::new(name, content).within("Nodes", "/nodes").beside_heading(buttons(visit, detail)))
}

fn buttons(visit: &Visit, detail: &NodeDetail) -> Markup {
    let node = &detail.node;
    let selector = selector_for("name", Some(&node.name));
    let lane = node.role.as_deref().unwrap_or(NO_ROLE);
    let is_in_service = detail.tombstone.is_none();
    html! {
        div.actions {
            a.button href=(link("/timeline", &[("q", &selector), ("open", lane)])) { "Timeline" }
            a.button href=(link("/events", &[("node", &node.name)])) { "Events" }
            a.button href={ (node_path(&node.name)) "/compare" } { "Compare…" }
            @if visit.may(Permission::Administer) { (pin::form(detail)) }
            @if is_in_service && visit.services.departures.may_decommission(&visit.actor, &node.name) {
                a.button href={ (node_path(&node.name)) "/decommission" } { "Decommission…" }
            }
            @if is_in_service && node.presence != Presence::Unknown && visit.may(Permission::Run) {
                a.button href=(link("/run", &[("only", &selector)])) { "Run now…" }
            }
            @if is_in_service && node.presence != Presence::Unknown && may_run(visit, "converge") {
                a.button.primary href=(preview_path("converge", &selector)) {
                    (icon(icon::PLAY)) (converge_label(node.tool))
                }
            }
        }
    }
}

/// Shortens text to `limit` characters, and notes its full size if anything was cut.
fn cut_with_note(text: &str, limit: usize) -> String {
    let short = shorten(text, limit);
    if short == text { short } else { format!("{short} (truncated: {} bytes in all)", text.len()) }
}
