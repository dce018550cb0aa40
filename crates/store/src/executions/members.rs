//! The nodes that count towards a step's `min_healthy`, and whether each is healthy.

use std::collections::HashMap;

use thenward_engine::{Member, Peers};
use thenward_model::executions::execution::ExecutionId;
use thenward_model::fleet::node::NodeId;

use super::turns::INDEXED_EXECUTION_ID;
use crate::database::value::{Json, Row};
use crate::{Db, Result};

/// The column `is_healthy`, for the node `n`.
///
/// A healthy node is online, is not held, and did not fail its last run. Also, the turn that last offered it a job
/// outside a noop must have succeeded, since otherwise that turn may have left the node out of service.
const IS_HEALTHY: &str = "CASE WHEN n.presence = 'online' AND coalesce(n.last_run_state, '') <> 'failed'
    AND NOT EXISTS (SELECT 1 FROM turns WHERE holds = n.id)
    AND 'succeeded' = coalesce((
      SELECT last.state FROM jobs j JOIN executions e ON e.id = j.execution_id JOIN turns last
      ON last.node_id = j.node_id AND last.execution_id = j.execution_id AND last.step = j.step
      WHERE j.node_id = n.id AND j.offered = 1 AND e.noop = 0 ORDER BY j.number DESC LIMIT 1
    ), 'succeeded') THEN CAST(1 AS BIGINT) ELSE 0 END AS is_healthy";

impl Db {
    /// The nodes that a step acts on.
    pub async fn step_members(&mut self, execution: ExecutionId, step: usize) -> Result<Vec<Member>> {
        let sql = format!(
            "SELECT t.node_id, t.per, {IS_HEALTHY}
             FROM turns t JOIN nodes n ON n.id = t.node_id WHERE {INDEXED_EXECUTION_ID} = $1 AND t.step = $2"
        );
        let read = |row: &Row| {
            Ok(Member { node: row.get("node_id")?, group: row.get("per")?, is_healthy: row.get("is_healthy")? })
        };
        self.all(sql, params![execution, step], read).await
    }

    /// A step's peers. One that no longer exists counts as unhealthy.
    pub async fn peer_members(&mut self, peers: &Peers) -> Result<Vec<Member>> {
        if peers.is_empty() {
            return Ok(Vec::new());
        }
        let ids: Vec<_> = peers.values().flatten().collect();
        let sql = format!("SELECT n.id, {IS_HEALTHY} FROM nodes n WHERE n.id IN {}", self.integer_list_sql("$1"));
        let read = |row: &Row| Ok((row.get("id")?, row.get("is_healthy")?));
        let health: HashMap<NodeId, bool> = self.all(sql, params![Json(ids)], read).await?.into_iter().collect();
        let mut members = Vec::new();
        for (group, nodes) in peers {
            for node in nodes {
                members.push(Member { node: *node, group: group.clone(), is_healthy: health.get(node) == Some(&true) });
            }
        }
        Ok(members)
    }
}
