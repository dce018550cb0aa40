//! Health checks, and how each node stands with them.

use chrono::{DateTime, Utc};
use thenward_engine::healing::{CheckState, HealingState};
use thenward_model::executions::execution::ExecutionId;
use thenward_model::executions::workflow::Check;
use thenward_model::machines::health::{CheckDefinition, Health};

use crate::database::db::{Filter, or_update};
use crate::database::value::{Json, Row};
use crate::{Db, Result, Write};

#[derive(Debug, Clone, PartialEq)]
pub struct CheckRow {
    pub name: String,
    pub definition: CheckDefinition,
    /// The definition's `check`, as the checker read it.
    pub probe: Check,
    pub healing: HealingState,
    pub last_execution: Option<ExecutionId>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct HealthRow {
    pub check: String,
    pub node: String,
    pub since: DateTime<Utc>,
    pub message: Option<String>,
    pub state: CheckState,
}

impl Db {
    /// By name.
    pub async fn checks(&mut self) -> Result<Vec<CheckRow>> {
        self.all("SELECT * FROM health_checks ORDER BY name", params![], read_check).await
    }

    pub async fn check(&mut self, name: &str) -> Result<Option<CheckRow>> {
        self.optional("SELECT * FROM health_checks WHERE name = $1", params![name], read_check).await
    }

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

    pub async fn health_counts(&mut self) -> Result<Vec<(String, Health, u64)>> {
        let sql = "SELECT check_name, state, count(*) AS nodes FROM health GROUP BY check_name, state";
        self.all(sql, params![], |row| Ok((row.get("check_name")?, row.get("state")?, row.get("nodes")?))).await
    }
}

impl Write {
    pub async fn check_put(
        &mut self,
        CheckRow { name, definition, probe, healing, last_execution }: &CheckRow,
    ) -> Result<()> {
        let row = params![name, Json(definition), Json(probe), Json(healing), last_execution];
        let tail = or_update("name", "definition, probe, healer, execution_id");
        self.insert_many("INSERT INTO health_checks (name, definition, probe, healer, execution_id)", vec![row], &tail)
            .await
    }

    pub async fn check_delete(&mut self, name: &str) -> Result<bool> {
        self.execute("DELETE FROM health WHERE check_name = $1", params![name]).await?;
        Ok(self.execute("DELETE FROM health_checks WHERE name = $1", params![name]).await? > 0)
    }

    pub async fn health_put(&mut self, rows: &[HealthRow]) -> Result<()> {
        let values =
            |it: &HealthRow| params![it.check, it.node, it.state.health, it.since, it.message, Json(&it.state)];
        let tail = or_update("check_name, node", "state, since, message, patient");
        self.insert_many(
            "INSERT INTO health (check_name, node, state, since, message, patient)",
            rows.iter().map(values).collect(),
            &tail,
        )
        .await
    }

    pub async fn health_delete(&mut self, check: &str, node: &str) -> Result<()> {
        self.execute("DELETE FROM health WHERE check_name = $1 AND node = $2", params![check, node]).await.map(drop)
    }
}

fn read_check(row: &Row) -> Result<CheckRow> {
    let name = row.get("name")?;
    let definition = row.json("definition")?;
    let probe = row.json("probe")?;
    Ok(CheckRow { name, definition, probe, healing: row.json("healer")?, last_execution: row.get("execution_id")? })
}
