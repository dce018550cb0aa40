//! Questions about an execution's *family*: the execution, those that its steps ran, and theirs in turn.

use std::collections::HashMap;

use thenward_model::executions::execution::ExecutionId;

use crate::database::db::Filter;
use crate::database::value::{Json, Row};
use crate::{Db, NodeSet, Result};

/// A step of a family that has turns on some nodes.
pub struct StepOnNodes {
    pub execution: ExecutionId,
    pub step: usize,
    /// Whether the step has not succeeded on one of those nodes.
    pub is_unfinished: bool,
}

impl Db {
    /// Counts the nodes on which a step of each execution's family stands as failed. A count of 0 is left out.
    pub async fn failed_node_counts(&mut self, ids: &[ExecutionId]) -> Result<HashMap<ExecutionId, u32>> {
        if ids.is_empty() {
            return Ok(HashMap::new());
        }
        let sql = format!(
            "{} SELECT root, count(DISTINCT t.node_id) AS nodes FROM family JOIN steps s ON s.execution_id = family.id
             JOIN turns t ON t.wave >= 0 AND t.execution_id = s.execution_id AND t.step = s.step AND t.state = 'failed'
             GROUP BY root",
            self.family_sql("$1")
        );
        let counts = self.all(sql, params![Json(ids)], |row| Ok((row.get("root")?, row.get("nodes")?))).await?;
        Ok(counts.into_iter().collect())
    }

    /// The steps of an execution's family that have a turn on one of `nodes`.
    pub async fn steps_on_nodes(&mut self, id: ExecutionId, nodes: &NodeSet) -> Result<Vec<StepOnNodes>> {
        let in_family = format!("wave >= 0 AND execution_id IN ({} SELECT id FROM family)", self.family_sql("?"));
        let filter = self.filter_by_nodes(Filter::default().and(&in_family, Some(Json([id]))), "node_id", nodes);
        let sql = format!(
            "SELECT execution_id, step, count(CASE WHEN state <> 'succeeded' THEN 1 END) AS unfinished
             FROM turns {} GROUP BY execution_id, step",
            filter.sql()
        );
        let read = |row: &Row| {
            let is_unfinished = row.get::<u64>("unfinished")? > 0;
            Ok(StepOnNodes { execution: row.get("execution_id")?, step: row.get("step")?, is_unfinished })
        };
        self.all(sql, filter.params, read).await
    }

    /// The names of the nodes that an execution's family has turns on.
    pub async fn family_node_names(&mut self, id: ExecutionId) -> Result<Vec<String>> {
        let sql = format!(
            "{} SELECT DISTINCT n.name FROM family JOIN turns t ON t.wave >= 0 AND t.execution_id = family.id
             JOIN nodes n ON n.id = t.node_id",
            self.family_sql("$1")
        );
        self.all(sql, params![Json([id])], |row| row.get("name")).await
    }

    /// The name of an execution's workflow, and that of the outermost execution which ran it.
    pub async fn execution_workflow_names(&mut self, id: ExecutionId) -> Result<Vec<String>> {
        let sql = "SELECT workflow, root_workflow FROM executions WHERE id = $1";
        let read = |row: &Row| Ok(vec![row.get("workflow")?, row.get("root_workflow")?]);
        Ok(self.optional(sql, params![id], read).await?.unwrap_or_default())
    }

    /// A `WITH` clause for the table `family (root, id)`. The parameter `roots` is a list of executions' ids.
    fn family_sql(&self, roots: &str) -> String {
        format!(
            "WITH RECURSIVE family (root, id) AS (
                 SELECT id, id FROM executions WHERE id IN {}
                 UNION SELECT family.root, s.child FROM family JOIN steps s ON s.execution_id = family.id
                 WHERE s.child IS NOT NULL
             )",
            self.integer_list_sql(roots)
        )
    }
}
