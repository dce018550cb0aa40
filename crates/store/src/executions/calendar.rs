//! Blackouts, the executions that ignore them, and the executions that begin at a later time.

use thenward_model::executions::blackout::{Blackout, BlackoutOverride, NamedBlackout};
use thenward_model::executions::execution::ExecutionId;

use crate::database::value::{Json, Row};
use crate::{Db, Result, Write};

impl Db {
    /// Every blackout, sorted by name.
    ///
    /// One whose row is damaged has no dates and no selector, so it holds back every change until it is saved again.
    pub async fn blackouts(&mut self) -> Result<Vec<NamedBlackout>> {
        let damaged =
            |_| Blackout { reason: "The blackout's stored definition cannot be read".into(), ..Blackout::default() };
        let read = |row: &Row| {
            Ok(NamedBlackout { name: row.get("name")?, blackout: row.json("definition").unwrap_or_else(damaged) })
        };
        self.all("SELECT * FROM blackouts ORDER BY name", params![], read).await
    }

    /// Whether an admin has overridden blackouts for the execution, or for one that ran it.
    pub async fn execution_ignores_blackouts(&mut self, id: ExecutionId) -> Result<bool> {
        let sql = "WITH RECURSIVE callers (parent_id, blackout_override) AS (
                       SELECT parent_id, blackout_override FROM executions WHERE id = $1
                       UNION SELECT e.parent_id, e.blackout_override
                       FROM callers c JOIN executions e ON e.id = c.parent_id
                   ) SELECT count(blackout_override) AS value FROM callers";
        Ok(self.value::<u64>(sql, params![id]).await? > 0)
    }

    /// The executions that have a node which waits for a blackout.
    pub async fn executions_blocked(&mut self) -> Result<Vec<ExecutionId>> {
        let sql = "SELECT DISTINCT execution_id FROM turns WHERE wake_at IS NOT NULL AND state = 'blocked'";
        self.all(sql, params![], |row| row.get("execution_id")).await
    }

    /// The executions that have yet to begin at their time, earliest first.
    pub async fn executions_scheduled(&mut self) -> Result<Vec<ExecutionId>> {
        let sql = "SELECT id FROM executions WHERE state IN ('running', 'paused') AND is_scheduled = 1
                   ORDER BY starts_at, id";
        self.all(sql, params![], |row| row.get("id")).await
    }
}

impl Write {
    /// Stores a blackout, or deletes it with `None`. Returns whether a row was affected.
    pub async fn blackout_put(&mut self, name: &str, blackout: Option<&Blackout>) -> Result<bool> {
        self.turns_wake_blocked().await?;
        self.definition_put("blackouts", name, blackout).await
    }

    pub async fn execution_override_blackouts(&mut self, id: ExecutionId, decision: &BlackoutOverride) -> Result<()> {
        self.execute("UPDATE executions SET blackout_override = $2 WHERE id = $1", params![id, Json(decision)]).await?;
        self.turns_wake_blocked().await
    }

    /// Makes every turn that waits for a blackout ask again.
    async fn turns_wake_blocked(&mut self) -> Result<()> {
        self.execute("UPDATE turns SET wake_at = $1 WHERE wake_at > $1 AND state = 'blocked'", params![self.now()])
            .await?;
        Ok(())
    }
}
