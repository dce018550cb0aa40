//! The doctor's list of the stored selectors that test a list, a dotted version or a fact that no node has.

use thenward_model::core::text::count;
use thenward_services::{Actor, ReviewedSelector, Services};

use super::Findings;

/// Lists each such selector with all of its nodes, for a person to confirm that they are the ones that were meant.
pub async fn list_with_nodes(services: &Services, findings: &mut Findings) -> anyhow::Result<()> {
    for ReviewedSelector { owner, facts, nodes } in
        services.selector_review.lists_and_versions(&Actor::CommandLine).await?
    {
        let names = if nodes.is_empty() { String::new() } else { format!(": {}", nodes.join(", ")) };
        let matched = count(nodes.len(), "node");
        let facts = facts.join(", ");
        findings.ok("selectors", format!("{owner} tests a list or a version ({facts}), and matches {matched}{names}"));
    }
    for warning in services.selector_review.unknown_facts(&Actor::CommandLine).await? {
        findings.warning("selectors", warning, "Correct the selector. “!=” on a missing fact matches every node");
    }
    Ok(())
}
