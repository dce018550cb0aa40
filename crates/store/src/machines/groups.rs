//! Scaling groups, and the history of their sizes and metrics.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use thenward_model::executions::execution::ExecutionId;
use thenward_model::machines::group::{GroupDefinition, Sample};

use crate::database::db::on_conflict_update;
use crate::database::value::{Json, Row};
use crate::{Db, Result, Write};

/// A scaling group as stored.
#[derive(Debug, Clone, PartialEq)]
pub struct GroupRow {
    pub name: String,
    pub definition: GroupDefinition,
    /// The YAML that the definition was read from. A row from before schema 4 has none.
    pub source: Option<String>,
    pub scaling: ScalingState,
}

/// The size that a group should have, and how that was chosen. It is stored as JSON, in the column `course`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ScalingState {
    /// The number of machines that the group should have.
    pub wanted: u32,
    /// The size that the group's schedule last asked for.
    pub floor: u32,
    /// The time up to which the schedule has been applied.
    pub scheduled_until: DateTime<Utc>,
    /// When a scaling rule chose `wanted`, if one did. A size that a rule chose is given up if it cannot be reached.
    pub ruled_at: Option<DateTime<Utc>>,
    /// The last execution that was started to change the group.
    pub last_execution: Option<ExecutionId>,
    /// The last execution that was started to destroy new machines which had failed `ready`.
    pub last_removal: Option<ExecutionId>,
    /// When a person last saved the group. Saving lets a change that failed be tried again at once.
    pub saved_at: DateTime<Utc>,
}

impl Db {
    /// All scaling groups, sorted by name.
    pub async fn groups(&mut self) -> Result<Vec<GroupRow>> {
        self.all("SELECT * FROM machine_groups ORDER BY name", params![], read_group).await
    }

    pub async fn group(&mut self, name: &str) -> Result<Option<GroupRow>> {
        self.optional("SELECT * FROM machine_groups WHERE name = $1", params![name], read_group).await
    }

    /// A group's samples since `from`, oldest first, thinned to the last one in each period of `slot` milliseconds.
    pub async fn group_samples(&mut self, name: &str, from: DateTime<Utc>, slot: i64) -> Result<Vec<Sample>> {
        let sql = "SELECT sample FROM group_samples WHERE group_name = $1
                   AND at IN (SELECT max(at) FROM group_samples WHERE group_name = $1 AND at >= $2
                   GROUP BY at / $3) ORDER BY at";
        self.all(sql, params![name, from, slot], |row| row.json("sample")).await
    }
}

impl Write {
    pub async fn group_put(&mut self, GroupRow { name, definition, source, scaling }: &GroupRow) -> Result<()> {
        let row = params![name, Json(definition), source, Json(scaling)];
        let tail = on_conflict_update("name", "definition, source, course");
        self.insert_many("INSERT INTO machine_groups (name, definition, source, course)", vec![row], &tail).await
    }

    /// Deletes a group with its samples, and returns whether it existed.
    pub async fn group_delete(&mut self, name: &str) -> Result<bool> {
        self.execute("DELETE FROM group_samples WHERE group_name = $1", params![name]).await?;
        Ok(self.execute("DELETE FROM machine_groups WHERE name = $1", params![name]).await? > 0)
    }

    pub async fn group_sample_add(&mut self, name: &str, sample: &Sample) -> Result<()> {
        let row = params![name, sample.at, Json(sample)];
        let head = "INSERT INTO group_samples (group_name, at, sample)";
        self.insert_many(head, vec![row], "ON CONFLICT DO NOTHING").await
    }

    pub async fn group_samples_forget(&mut self, before: DateTime<Utc>) -> Result<()> {
        let sql = "DELETE FROM group_samples WHERE group_name IN (SELECT name FROM machine_groups) AND at < $1";
        self.execute(sql, params![before]).await?;
        Ok(())
    }
}

fn read_group(row: &Row) -> Result<GroupRow> {
    Ok(GroupRow {
        name: row.get("name")?,
        definition: row.json("definition")?,
        source: row.get("source")?,
        scaling: row.json("course")?,
    })
}
