//! `/updates`: the updates that wait on nodes, by package, by role and by node.

use thenward_model::fleet::node::Node;
use thenward_model::fleet::updates::{PackageUpdates, RoleUpdates, UpdateCounts, UpdateSource, UpdateSummary};

use super::within_filter;
use crate::pages::prelude::*;

const ROWS_PER_PAGE: u32 = 100;
const VIEWS: [(&str, &str); 3] = [("", "By package"), ("role", "By role"), ("node", "By node")];
const WITH_UPDATES: &str = "updates > 0";
const WITH_SECURITY_UPDATES: &str = "security_updates > 0";
const NEEDING_REBOOT: &str = "needs_reboot = true";
const UNKNOWN: &str = "updates is null";

pub async fn page(visit: &Visit) -> Result<Page> {
    let view = visit.query.text("by");
    let paging = if view == "node" { Paging::first(1) } else { visit.query.paging(ROWS_PER_PAGE) };
    let updates = visit.services.nodes.updates(&visit.actor, visit.query.get("q"), &paging).await;
    let body = match &updates {
        Err(_) => html! {},
        Ok(updates) if view == "role" => roles(visit, &updates.roles),
        Ok(_) if view == "node" => visit.show(nodes(visit).await, |card| card),
        Ok(updates) => packages(visit, &updates.packages, updates.all),
    };
    let content = html! {
        (selector_box(visit).await)
        (visit.show(updates, |updates| html! {
            (tiles(visit, updates.all))
            div.tabs {
                @for (value, label) in VIEWS {
                    a href=(visit.here_with(&[("by", value), ("package", ""), ("state", "")])) data-noscroll
                        aria-current=[(value == view).then_some("true")] { (label) }
                }
            }
            (body)
        }))
    };
    Ok(Page::new("Updates", content).beside_heading(buttons(visit)).polled())
}

/// Renders a node's numbers of updates, and whether it needs a reboot.
pub fn counts(summary: &UpdateSummary) -> Markup {
    html! {
        @match summary.pending {
            None => span.badge.warning { "unknown" },
            Some(0) => "none",
            Some(pending) => { (pending) " pending" }
        }
        @if let Some(security @ 1..) = summary.security { " " span.badge.bad { (security) " for security" } }
        @if summary.needs_reboot == Some(true) { " " span.badge.warning { "needs a reboot" } }
    }
}

/// Says how old the knowledge of a node's updates is.
pub fn age(visit: &Visit, summary: &UpdateSummary) -> Markup {
    html! {
        @match (summary.refreshed_at, summary.source) {
            (Some(at), _) => { "package lists fetched " (visit.ago(at)) }
            (None, UpdateSource::Fact) => { "from a fact, reported " (visit.ago(summary.reported_at)) }
            (None, UpdateSource::Agent) => { "reported " (visit.ago(summary.reported_at)) }
        }
    }
}

fn buttons(visit: &Visit) -> Markup {
    let address = |pairs: &[(&str, &str)]| link(&preview_path("patch", ""), pairs);
    let online = within_filter(visit, r#"presence = "online""#);
    let package = visit.query.text("package");
    let outdated = within_filter(visit, &format!("{WITH_UPDATES} or {NEEDING_REBOOT}"));
    html! {
        @if may_run(visit, "patch") {
            div.actions {
                a.button href=(address(&[("only", &online), ("noop", "true"), ("p.tolerate", "100%")])) {
                    "Check for updates…"
                }
                a.button.primary href=(address(&[("only", &outdated), ("p.packages", package)])) {
                    (icon(icon::PLAY)) "Patch" @if !package.is_empty() { " " (shorten(package, 40)) } "…"
                }
            }
        }
    }
}

fn tiles(visit: &Visit, all: UpdateCounts) -> Markup {
    let tiles = [
        (WITH_SECURITY_UPDATES, all.with_security_updates, "with security updates"),
        (WITH_UPDATES, all.with_updates, "with updates"),
        (NEEDING_REBOOT, all.needing_reboot, "to reboot"),
        (UNKNOWN, all.unknown, "not known"),
    ];
    html! {
        div.tiles {
            @for (selector, nodes, label) in tiles {
                a.tile.zero[nodes == 0] href=(by_node(visit, selector)) data-key=(selector) {
                    b { (nodes) } " " (label)
                }
            }
        }
    }
}

/// Returns the address that lists those of the filter's nodes which `selector` matches.
fn by_node(visit: &Visit, selector: &str) -> String {
    link("/updates", &[("by", "node"), ("q", &within_filter(visit, selector))])
}

fn number_cell(nodes: u64, address: &str) -> Markup {
    html! { td.end { @if nodes > 0 { a.number href=(address) { (nodes) } } @else { span.quiet { "0" } } } }
}

fn packages(visit: &Visit, packages: &List<PackageUpdates>, all: UpdateCounts) -> Markup {
    let row = |package: &PackageUpdates| {
        let address = |state| visit.here_with(&[("by", "node"), ("package", &package.name), ("state", state)]);
        let versions = Vec::from_iter(package.versions.iter().map(String::as_str)).join(", ");
        let cells = html! {
            td.code { (package.name) }
            td.wide.code { (or_dash((!versions.is_empty()).then(|| shorten(&versions, 200)))) }
            (number_cell(package.nodes, &address("")))
            (number_cell(package.security, &address("security")))
            (number_cell(package.held, &address("held")))
        };
        Row::new(&package.name, cells)
    };
    let when_empty = match all.unknown == all.nodes {
        true => empty("No updates are known", "The agent, SSH or the os_patching fact reports apt and dnf updates."),
        false => empty("No updates", "No node reports an update. “Check for updates” refreshes the package lists."),
    };
    let headings = ["Package", "New version", ">Nodes", ">For security", ">Held on"];
    card(Table::paged(visit, &headings, packages, row).or_empty(when_empty))
}

fn roles(visit: &Visit, roles: &[RoleUpdates]) -> Markup {
    let row = |RoleUpdates { role, counts }: &RoleUpdates| {
        let of_role = selector_for("role", role.as_deref());
        let cell = |nodes, selector: &str| number_cell(nodes, &by_node(visit, &format!("{of_role} and {selector}")));
        let cells = html! {
            td.wide { (role_link(role.as_deref())) }
            (number_cell(counts.nodes, &by_node(visit, &of_role)))
            (cell(counts.with_security_updates, WITH_SECURITY_UPDATES))
            (cell(counts.with_updates, WITH_UPDATES))
            (cell(counts.needing_reboot, NEEDING_REBOOT))
            (cell(counts.unknown, UNKNOWN))
        };
        Row::new(&of_role, cells)
    };
    let headings = ["Role", ">Nodes", ">With security updates", ">With updates", ">To reboot", ">Not known"];
    card(Table::new(&headings, roles.iter().map(row)).or_empty(no_match()))
}

async fn nodes(visit: &Visit) -> Result<Markup> {
    let state = visit.query.parse("state")?.unwrap_or_default();
    let package = visit.query.get("package").map(|name| (name, state));
    let paging = visit.query.paging(ROWS_PER_PAGE);
    let nodes = visit.services.nodes.nodes_by_updates(&visit.actor, visit.query.get("q"), package, &paging).await?;
    let row = |node: &Node| {
        let summary = node.updates.as_ref();
        let cells = html! {
            td { a.name href=(link(&node_path(&node.name), &[("tab", "updates")])) { (node.name) } }
            td { (role_link(node.role.as_deref())) }
            td { (or_dash(summary.map(counts))) }
            td.wide.prose {
                @if let Some(summary) = summary {
                    span.quiet { (age(visit, summary)) }
                    @if let Some(problem) = &summary.problem { small.cause { (problem) } }
                }
            }
        };
        Row::new(&node.name, cells)
    };
    let subject = package.map(|(name, state)| format!(" with {}: {state}", shorten(name, 80))).unwrap_or_default();
    let table = Table::paged(visit, &["Node", "Role", "Updates", "Source"], &nodes, row).or_empty(no_match());
    Ok(titled_card(&format!("{}{subject}", count(nodes.total, "node")), table))
}

fn no_match() -> Markup {
    empty("No node matches", "Change or clear the filter.")
}
