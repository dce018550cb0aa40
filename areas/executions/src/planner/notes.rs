//! Says in a preview what a step would not do, or not on all of its nodes.

use thenward_core::{Error, Result};
use thenward_fleet::NodeIndex;
use thenward_model::core::text::{count, some_of};
use thenward_model::executions::workflow::{Action, Converge, INPUT_PREFIX, Rollout, Workflow};
use thenward_model::fleet::node::{Node, Presence};
use thenward_model::fleet::role_rules::RoleRules;
use thenward_model::fleet::selector::Selector;
use thenward_model::fleet::selector_text::SelectorText;
use thenward_store::Db;

use crate::claims::{self, Doubt};

/// The most names in a selector that is offered in place of a claim.
const MAX_NAMES_OFFERED: usize = 10;

/// Gives a sentence for the nodes that cannot be reached, those that allow no commands, and what a noop would not try.
pub(super) async fn for_rollout(
    db: &mut Db,
    index: &NodeIndex,
    workflow: &Workflow,
    rollout: &Rollout,
    nodes: &[&Node],
) -> Result<Vec<String>> {
    let for_agent: Vec<_> = rollout.actions.iter().filter(|action| !action.kind().spec().is_done_by_server).collect();
    let are_plain_runs = for_agent.iter().all(|action| **action == Action::Converge(Converge::default()));
    let mut notes = Vec::new();
    if !for_agent.is_empty() {
        notes.extend(describe_unreachable(db, nodes, are_plain_runs && workflow.awaits_own_runs()).await?);
    }
    notes.extend(rollout.describe_not_tried());
    if rollout.actions.iter().any(|action| action.command().is_some()) {
        notes.extend(describe_without_commands(index, nodes).await?);
    }
    Ok(notes)
}

/// Names the nodes that only their own word would get the step's secret, and offers a selector that needs no claim.
pub(super) async fn for_secrets(
    db: &mut Db,
    index: &NodeIndex,
    workflow: &Workflow,
    rollout: &Rollout,
    selector: &Selector,
    nodes: &[&Node],
) -> Result<Vec<String>> {
    let names: Vec<_> = nodes.iter().map(|node| node.name.as_str()).collect();
    let mut of_role = Vec::new();
    let mut of_match = Vec::new();
    for (name, doubt) in claims::doubts(index, selector, &names).await? {
        match doubt {
            Doubt::ClaimedRole(_) => of_role.push(name),
            Doubt::ClaimedMatch | Doubt::NoMatch => of_match.push(name),
        }
    }
    // A preview of Run now is given no secrets, so it does not know whether the start will have one.
    let is_optional = workflow.secrets_used(rollout).iter().any(|name| name.starts_with(INPUT_PREFIX));
    let (opening, effect) = match (is_optional, rollout.trust_claims) {
        (true, true) => ("If you give a secret", "“trust_claims” sends it to"),
        (true, false) => ("If you give a secret", "the step fails on"),
        (false, true) => ("This step uses a secret", "and “trust_claims” sends it to"),
        (false, false) => ("This step uses a secret", "so it would fail on"),
    };
    let describe = |names: &[&str], which: &str| {
        format!("{opening}, {effect} {} {which}: {}", count(names.len(), "node"), some_of(names))
    };
    let mut notes = Vec::new();
    if !of_role.is_empty() {
        let named = describe(&of_role, "whose role rests only on the node's own claim");
        notes.push(format!("{named}. Pin the role, or give it a rule that matches node names"));
    }
    if !of_match.is_empty() {
        let named = describe(&of_match, "selected only by the node's own claim");
        let by_name = SelectorText::one_of("name", &of_match[..of_match.len().min(MAX_NAMES_OFFERED)]);
        notes.push(format!("{named}. If you know them, select them by name, as in: {by_name}"));
    }
    if !notes.is_empty() || rollout.trust_claims {
        let roles = RoleRules::with_traits(db.roles().await?, db.traits().await?).map_err(Error::internal)?;
        let claims = selector.describe_claims(&roles);
        notes.extend(claims.map(|claims| format!("The step's selector {}", claims.trim_end_matches('.'))));
    }
    Ok(notes)
}

async fn describe_without_commands(index: &NodeIndex, nodes: &[&Node]) -> Result<Option<String>> {
    let snapshot = index.snapshot().await?;
    let refuses = |name: &&str| snapshot.named(name).is_some_and(|row| !row.record.allows_commands);
    let reachable = nodes.iter().filter(|node| node.presence != Presence::Unknown);
    let names: Vec<_> = reachable.map(|node| node.name.as_str()).filter(refuses).collect();
    Ok((!names.is_empty()).then(|| {
        let subject = count(names.len(), "node");
        format!("Commands are not allowed on {subject}, where an agent needs --allow-commands: {}", some_of(&names))
    }))
}

async fn describe_unreachable(db: &mut Db, nodes: &[&Node], awaits_own_runs: bool) -> Result<Option<String>> {
    let mut names: Vec<_> =
        nodes.iter().filter(|node| node.presence == Presence::Unknown).map(|node| node.name.as_str()).collect();
    if !names.is_empty() {
        let hosts = db.host_names().await?;
        names.retain(|name| !hosts.contains(*name));
    }
    Ok((!names.is_empty()).then(|| {
        let subject = count(names.len(), "node");
        let fate = if awaits_own_runs {
            "would take part through the next scheduled Puppet run"
        } else {
            "would fail at once"
        };
        format!("{subject} with no agent and no SSH host {fate}: {}", some_of(&names))
    }))
}
