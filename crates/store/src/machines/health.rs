//! Health checks, and the health of each node under each check.

use chrono::{DateTime, Utc};
use thenward_engine::healing::{CheckState, HealingState};
use thenward_model::executions::execution::ExecutionId;
use thenward_model::executions::workflow::Check;
use thenward_model::machines::health::{CheckDefinition, Health};

use crate::database::db::{Filter, on_conflict_update};
use crate::database::value::{Json, Row};
use crate::{Db, Result, Write};

/// A health check as stored.
#[derive(Debug, Clone, PartialEq)]
pub struct CheckRow {
    pub name: String,
    pub definition: CheckDefinition,
    /// The YAML that the definition was read from. A row from before schema 4 has none.
    pub source: Option<String>,
    /// The definition's `check`, as parsed by the workflow checker.
    pub probe: Check,
    /// How much of its healing budget the check has used. It is stored in the column `healer`.
    pub healing: HealingState,
    /// The last execution that the check started to heal a node.
    pub last_execution: Option<ExecutionId>,
}

/// The health of one node under one check.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct HealthRow {
    pub check: String,
    pub node: String,
    /// When the node's health last changed.
    pub since: DateTime<Utc>,
    pub message: Option<String>,
    /// The engine's state for this node and check. It is stored in the column `patient`.
    pub state: CheckState,
}

impl Db {
    /// All health checks, sorted by name.
    pub async fn checks(&mut self) -> Result<Vec<CheckRow>> {
        self.all("SELECT * FROM health_checks ORDER BY name", params![], read_check).await
    }

    pub async fn check(&mut self, name: &str) -> Result<Option<CheckRow>> {
        self.optional("SELECT * FROM health_checks WHERE name = $1", params![name], read_check).await
    }

    /// The health of nodes under checks, optionally for only one check or only one node.
    pub async fn health(&mut self, check: Option<&str>, node: Option<&str>) -> Result<Vec<HealthRow>> {
        let filter = Filter::default().and("check_name = ?", check).and("node = ?", node);
        let read = |row: &Row| {
            let check = row.get("check_name")?;
            let node = row.get("node")?;
            let since = row.get("since")?;
            Ok(HealthRow { check, node, since, message: row.get("message")?, state: row.json("patient")? })
        };
        self.all(format!("SELECT * FROM health {}", filter.sql()), filter.params, read).await
    }

    /// How many nodes have each health under each check, by the check's name.
    pub async fn health_counts(&mut self) -> Result<Vec<(String, Health, u64)>> {
        let sql = "SELECT check_name, state, count(*) AS nodes FROM health GROUP BY check_name, state";
        self.all(sql, params![], |row| Ok((row.get("check_name")?, row.get("state")?, row.get("nodes")?))).await
    }
}

impl Write {
    pub async fn check_put(
        &mut self,
        CheckRow { name, definition, source, probe, healing, last_execution }: &CheckRow,
    ) -> Result<()> {
        let row = params![name, Json(definition), source, Json(probe), Json(healing), last_execution];
        let tail = on_conflict_update("name", "definition, source, probe, healer, execution_id");
        let head = "INSERT INTO health_checks (name, definition, source, probe, healer, execution_id)";
        self.insert_many(head, vec![row], &tail).await
    }

    /// Deletes a check with the health of its nodes, and returns whether it existed.
    pub async fn check_delete(&mut self, name: &str) -> Result<bool> {
        self.execute("DELETE FROM health WHERE check_name = $1", params![name]).await?;
        Ok(self.execute("DELETE FROM health_checks WHERE name = $1", params![name]).await? > 0)
    }

    pub async fn health_put(&mut self, rows: &[HealthRow]) -> Result<()> {
        let values =
            |row: &HealthRow| params![row.check, row.node, row.state.health, row.since, row.message, Json(&row.state)];
        let head = "INSERT INTO health (check_name, node, state, since, message, patient)";
        let tail = on_conflict_update("check_name, node", "state, since, message, patient");
        self.insert_many(head, rows.iter().map(values).collect(), &tail).await
    }

    pub async fn health_delete(&mut self, check: &str, node: &str) -> Result<()> {
        self.execute("DELETE FROM health WHERE check_name = $1 AND node = $2", params![check, node]).await?;
        Ok(())
    }
}

fn read_check(row: &Row) -> Result<CheckRow> {
    Ok(CheckRow {
        name: row.get("name")?,
        definition: row.json("definition")?,
        source: row.get("source")?,
        probe: row.json("probe")?,
        healing: row.json("healer")?,
        last_execution: row.get("execution_id")?,
    })
}
