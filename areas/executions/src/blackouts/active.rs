//! Finds the nodes that are in a blackout. It reads only from the database, so a transaction can call it.

use std::collections::HashSet;

use chrono::{DateTime, Utc};
use thenward_core::Result;
use thenward_fleet::matching_among;
use thenward_model::executions::blackout::NamedBlackout;
use thenward_model::executions::execution::ExecutionId;
use thenward_model::fleet::node::NodeId;
use thenward_model::fleet::selector::Selector;
use thenward_store::Db;

/// A blackout, with some of the nodes that it covers.
pub struct Coverage {
    pub blackout: NamedBlackout,
    pub nodes: HashSet<NodeId>,
}

/// The blackouts that are active `at` a time on any of the nodes. Each node is listed under only the first.
///
/// The answer is empty for an `execution` for which an admin has overridden blackouts.
pub async fn on_nodes(
    db: &mut Db,
    at: DateTime<Utc>,
    mut nodes: Vec<NodeId>,
    execution: Option<ExecutionId>,
) -> Result<Vec<Coverage>> {
    let mut active = if nodes.is_empty() { Vec::new() } else { db.blackouts().await? };
    active.retain(|it| it.blackout.is_active(at));
    if let Some(execution) = execution.filter(|_| !active.is_empty())
        && db.execution_ignores_blackouts(execution).await?
    {
        return Ok(Vec::new());
    }
    let mut found = Vec::new();
    for blackout in active {
        let covered = match selector_of(&blackout) {
            Some(selector) => HashSet::from_iter(matching_among(db, &selector, &nodes).await?),
            None => HashSet::from_iter(nodes.iter().copied()),
        };
        nodes.retain(|node| !covered.contains(node));
        if !covered.is_empty() {
            found.push(Coverage { blackout, nodes: covered });
        }
    }
    Ok(found)
}

/// Describes the blackout that any of the named nodes is in, if one is.
pub async fn describe_first(
    db: &mut Db,
    at: DateTime<Utc>,
    names: &[String],
    execution: Option<ExecutionId>,
) -> Result<Option<String>> {
    let mut nodes = Vec::new();
    for name in names {
        nodes.extend(db.node_named(name).await?.map(|row| row.node.id));
    }
    Ok(on_nodes(db, at, nodes, execution).await?.first().map(|first| first.blackout.describe(at)))
}

/// A blackout's selector, or `None` if it is for every node. One that cannot be read is taken to be so too.
pub fn selector_of(blackout: &NamedBlackout) -> Option<Selector> {
    Selector::parse(blackout.blackout.nodes.as_deref()?).ok()
}
