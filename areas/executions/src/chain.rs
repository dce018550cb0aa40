//! Follows an execution back through the events and executions that led to it.

use thenward_core::Result;
use thenward_model::core::event::Link;
use thenward_model::executions::execution::ExecutionId;
use thenward_store::Db;

const MAX_LINKS: usize = 50;
/// How many of the events that an execution was started for are shown with it.
pub const CAUSES_SHOWN: u32 = 5;

/// The executions from `first` back to the one that began the chain, by the shortest way.
pub async fn causes(db: &mut Db, first: Option<ExecutionId>) -> Result<Vec<Link>> {
    let mut links = Vec::new();
    let mut next = first;
    while let Some(execution) = next.filter(|_| links.len() < MAX_LINKS) {
        let Some(link) = chain_link(db, execution, links.len() as u32 + 1).await? else { break };
        next = link.execution.parent.or_else(|| link.events.items.first()?.what.execution);
        links.push(link);
    }
    Ok(links)
}

/// An execution with the events that it was started for. It is `None` once retention has removed the execution.
pub async fn chain_link(db: &mut Db, id: ExecutionId, distance: u32) -> Result<Option<Link>> {
    let Some(execution) = db.execution(id).await? else { return Ok(None) };
    Ok(Some(Link { distance, execution, events: db.causes_of(id, CAUSES_SHOWN).await? }))
}
