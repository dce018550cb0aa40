//! Groups, and the history of their sizes and metrics.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use thenward_model::executions::execution::ExecutionId;
use thenward_model::machines::group::{GroupDefinition, Sample};

use crate::database::db::or_update;
use crate::database::value::{Json, Row};
use crate::{Db, Result, Write};

#[derive(Debug, Clone, PartialEq)]
pub struct GroupRow {
    pub name: String,
    pub definition: GroupDefinition,
    pub scaling: ScalingState,
}

/// Where a group is heading. It is stored as JSON.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ScalingState {
    pub wanted: u32,
    /// What its schedule last asked for, and up to when that has been followed.
    pub floor: u32,
    pub scheduled_until: DateTime<Utc>,
    /// When a rule chose `wanted`, if one did. Such a wish lapses if it cannot be met.
    pub ruled_at: Option<DateTime<Utc>>,
    pub last_execution: Option<ExecutionId>,
    /// When a person last saved it, which lets a change that failed be tried again at once.
    pub saved_at: DateTime<Utc>,
}

impl Db {
    /// By name.
    pub async fn groups(&mut self) -> Result<Vec<GroupRow>> {
        self.all("SELECT * FROM machine_groups ORDER BY name", params![], read).await
    }

    pub async fn group(&mut self, name: &str) -> Result<Option<GroupRow>> {
        self.optional("SELECT * FROM machine_groups WHERE name = $1", params![name], read).await
    }

    /// The last of each `slot` milliseconds, oldest first.
    pub async fn group_samples(&mut self, name: &str, from: DateTime<Utc>, slot: i64) -> Result<Vec<Sample>> {
        let sql = "SELECT sample FROM group_samples WHERE group_name = $1
                   AND at IN (SELECT max(at) FROM group_samples WHERE group_name = $1 AND at >= $2 GROUP BY at / $3) ORDER BY at";
        self.all(sql, params![name, from, slot], |row| row.json("sample")).await
    }
}

impl Write {
    pub async fn group_put(&mut self, GroupRow { name, definition, scaling }: &GroupRow) -> Result<()> {
        let row = params![name, Json(definition), Json(scaling)];
        let tail = or_update("name", "definition, course");
        self.insert_many("INSERT INTO machine_groups (name, definition, course)", vec![row], &tail).await
    }

    pub async fn group_delete(&mut self, name: &str) -> Result<bool> {
        self.execute("DELETE FROM group_samples WHERE group_name = $1", params![name]).await?;
        Ok(self.execute("DELETE FROM machine_groups WHERE name = $1", params![name]).await? > 0)
    }

    pub async fn group_sample_add(&mut self, name: &str, sample: &Sample) -> Result<()> {
        let row = params![name, sample.at, Json(sample)];
        self.insert_many("INSERT INTO group_samples (group_name, at, sample)", vec![row], "ON CONFLICT DO NOTHING")
            .await
    }

    pub async fn group_samples_forget(&mut self, before: DateTime<Utc>) -> Result<()> {
        let sql = "DELETE FROM group_samples WHERE group_name IN (SELECT name FROM machine_groups) AND at < $1";
        self.execute(sql, params![before]).await.map(drop)
    }
}

fn read(row: &Row) -> Result<GroupRow> {
    Ok(GroupRow { name: row.get("name")?, definition: row.json("definition")?, scaling: row.json("course")? })
}
