//! A node's pending updates and held packages.

use thenward_model::fleet::updates::{NodeUpdates, PendingUpdate};

use crate::pages::fleet::updates::age;
use crate::pages::prelude::*;

pub async fn tab(visit: &Visit, name: &str) -> Result<Markup> {
    let NodeUpdates { summary, list } = visit.services.nodes.node_updates(&visit.actor, name).await?;
    let Some(summary) = summary else {
        let advice = "Updates come from apt or dnf, through the agent or SSH, or from the os_patching fact.";
        return Ok(card(empty("This node’s updates are not known", advice)));
    };
    let row = |PendingUpdate { name, version, is_security }: &PendingUpdate| {
        let cells = html! {
            td.code { (name) }
            td.wide.code { (or_dash(version.as_ref())) }
            td.end { @if *is_security { span.badge.bad { "security" } } }
        };
        Row::new(name, cells)
    };
    let held = html! { @if !list.held.is_empty() { footer.pager { span { "Held: " (list.held.join(", ")) } } } };
    let table = Table::new(&["Package", "New version", ">Kind"], list.pending.iter().map(row)).footer(held);
    let beside_title = html! {
        span.quiet { (age(visit, &summary)) }
        @if may_run(visit, "patch") {
            a.button href=(preview_path("patch", &selector_for("name", Some(name)))) { "Patch…" }
        }
    };
    let title = summary.pending.map_or("Updates".into(), |pending| count(pending, "update"));
    Ok(html! {
        @if let Some(problem) = &summary.problem { (warning(problem)) }
        (card_with(&title, beside_title, table))
    })
}
