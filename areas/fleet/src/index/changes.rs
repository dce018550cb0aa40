//! Reads what a snapshot has missed, so that work done outside the writer lock can be corrected under it.

use std::collections::HashMap;

use thenward_core::Result;
use thenward_model::fleet::selector::FactPath;
use thenward_store::{Cursor, Db, NodeRow, Write};

use super::{PickedFacts, pick};

/// A node as a transaction sees it, with its facts at the paths that were asked for.
pub(crate) struct ChangedNode {
    pub row: NodeRow,
    pub facts: PickedFacts,
}

/// Every node whose row has changed since `cursor`, whether in this transaction or in an earlier one.
///
/// A node's row is saved whenever its facts are, so this also finds every node whose facts have changed.
pub(crate) async fn nodes_changed_since(
    write: &mut Write,
    mut cursor: Cursor,
    paths: &[FactPath],
) -> Result<Vec<ChangedNode>> {
    let mut changed = Vec::new();
    loop {
        let rows = write.nodes_changed_after(cursor).await?;
        let Some((last, _)) = rows.last() else { return Ok(changed) };
        cursor = *last;
        changed.extend(with_facts(write, rows.into_iter().map(|(_, row)| row).collect(), paths).await?);
    }
}

/// Gives each row with its node's facts at `paths`.
pub(super) async fn with_facts(db: &mut Db, rows: Vec<NodeRow>, paths: &[FactPath]) -> Result<Vec<ChangedNode>> {
    let mut documents = HashMap::new();
    if !paths.is_empty() {
        let ids: Vec<_> = rows.iter().map(|row| row.node.id).collect();
        documents.extend(db.facts_of_each(&ids).await?);
    }
    let mut nodes = Vec::new();
    for row in rows {
        let facts = match documents.remove(&row.node.id) {
            Some(documents) => documents.read(|facts| pick(paths, facts))?,
            None => vec![None; paths.len()],
        };
        nodes.push(ChangedNode { row, facts });
    }
    Ok(nodes)
}
