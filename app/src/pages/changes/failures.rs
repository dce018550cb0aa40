//! `/failures`: the failing nodes, grouped by cause. The overview shows the first few causes.

use thenward_model::fleet::run::RunState;
use thenward_model::overview::Cause;

use crate::pages::prelude::*;

const CAUSES_ON_A_PAGE: u32 = 50;
/// A node keeps its cause when it goes silent, but is then no longer counted as failing.
const FAILING: &str = r#"state in ["failed", "stale_catalog"]"#;

pub async fn page(visit: &Visit) -> Result<Page> {
    let causes = visit.services.overview.failure_causes(&visit.actor, &visit.query.paging(CAUSES_ON_A_PAGE)).await?;
    let content = match causes.total {
        0 => card(empty("No node is failing", "Failed runs appear here, grouped by their messages.")),
        _ => causes_card(visit, &causes, pager(visit, &causes)),
    };
    Ok(Page::new("Failures", content).within("Overview", "/"))
}

pub fn first_causes(visit: &Visit, causes: &List<Cause>) -> Markup {
    causes_card(visit, causes, cut_note(causes.items.len(), causes.total, "/failures"))
}

fn causes_card(visit: &Visit, causes: &List<Cause>, footer: Markup) -> Markup {
    let title = format!("Failures, by {}", count(causes.total, "cause"));
    let rows = html! { ul.rows data-rows { @for cause in &causes.items { (item(visit, cause)) } } (footer) };
    card_with(&title, html! { a href=(nodes_path(FAILING)) { "All failing nodes" } }, rows)
}

fn item(visit: &Visit, cause: &Cause) -> Markup {
    let selector = format!("{} and {FAILING}", selector_for("cause", Some(&cause.id)));
    let predicate = if cause.state == RunState::Failed { "failing" } else { "on a cached catalog" };
    html! {
        li data-key=(cause.id) {
            (mark(cause.state))
            p {
                a.name href=(nodes_path(&selector)) { (count(cause.nodes.total, "node")) " " (predicate) }
                span.quiet {
                    ", first " (visit.ago(cause.first_seen_at))
                    @if let Some(version) = &cause.code_version {
                        " with " code title=(version) { (short_version(version)) }
                    }
                    @if let Some(compiler) = &cause.compiler { ", all through " (compiler) }
                }
                " " span.message { (shorten(&cause.message, 300)) } " "
                (some_nodes(&cause.nodes, Some(&selector)))
            }
        }
    }
}
