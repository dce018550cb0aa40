//! Reads and rewrites what nodes and other systems have sent, so that secrets and blocked facts can be taken out of it.

use thenward_model::core::event::Event;

use crate::core::events::read_event;
use crate::database::value::{Bind, Row};
use crate::{Db, Packed, Param, Result, Write};

/// A column that holds text from outside. Definitions that people have typed are not among these.
#[derive(Debug, Clone, Copy)]
pub struct ScrubbedColumn {
    table: &'static str,
    /// An indexed column by which the table is read in order. It need not be unique.
    key: Key,
    column: &'static str,
    pub content: ColumnContent,
}

#[derive(Debug, Clone, Copy)]
enum Key {
    Integer(&'static str),
    Text(&'static str),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum ColumnContent {
    Text,
    Json,
    /// Any compressed JSON but the two kinds below.
    Packed,
    Facts,
    FactChanges,
}

/// One value of a [`ScrubbedColumn`].
pub struct StoredText {
    /// The value, decompressed if it was compressed.
    pub text: String,
    key: Param,
    stored: Param,
}

/// Some values of a column, and the key after which the next ones come.
pub struct ScrubBatch {
    pub values: Vec<StoredText>,
    pub last_key: Param,
}

const fn by(key: &'static str, table: &'static str, column: &'static str, content: ColumnContent) -> ScrubbedColumn {
    ScrubbedColumn { table, key: Key::Integer(key), column, content }
}

/// The columns, with those that a viewer can read first.
pub const SCRUBBED_COLUMNS: [ScrubbedColumn; 26] = {
    use ColumnContent::{FactChanges, Facts, Json, Packed, Text};
    [
        by("node_id", "node_facts", "reported", Facts),
        by("node_id", "node_facts", "agent", Facts),
        by("id", "fact_changes", "changes", FactChanges),
        by("node_id", "node_facts", "tasks", Json),
        by("id", "nodes", "record", Json),
        by("id", "certificates", "claims", Json),
        by("id", "certificates", "verdict", Json),
        by("id", "certificates", "circumstances", Json),
        by("id", "machines", "record", Json),
        ScrubbedColumn { table: "health", key: Key::Text("node"), column: "message", content: Text },
        by("id", "events", "message", Text),
        by("id", "events", "details", Json),
        by("id", "runs", "message", Text),
        by("id", "executions", "reason", Text),
        by("id", "executions", "parameters", Json),
        by("execution_id", "steps", "reason", Text),
        // The primary key of `turns` starts with `node_id`.
        by("node_id", "turns", "reason", Text),
        by("node_id", "turns", "note", Text),
        by("number", "jobs", "reason", Text),
        by("list_id", "resource_events", "title", Text),
        by("number", "jobs", "result", Json),
        by("id", "audit", "message", Text),
        by("id", "audit", "became", Json),
        by("id", "deliveries", "request", Json),
        ScrubbedColumn { table: "job_output", key: Key::Text("job_id"), column: "text", content: Packed },
        by("run_id", "run_details", "body", Packed),
    ]
};

impl ScrubbedColumn {
    /// The column's name, as `TABLE.COLUMN`.
    pub fn name(&self) -> String {
        format!("{}.{}", self.table, self.column)
    }

    fn is_packed(&self) -> bool {
        !matches!(self.content, ColumnContent::Text | ColumnContent::Json)
    }

    fn read(&self, row: &Row) -> Result<StoredText> {
        let (text, stored) = if self.is_packed() {
            let packed: Packed<()> = row.get("value")?;
            (packed.json()?, packed.param())
        } else {
            let text: String = row.get("value")?;
            (text.clone(), text.param())
        };
        Ok(StoredText { text, key: self.key.read(row)?, stored })
    }
}

impl Key {
    fn name(self) -> &'static str {
        let (Self::Integer(name) | Self::Text(name)) = self;
        name
    }

    fn before_all(self) -> Param {
        match self {
            Self::Integer(_) => i64::MIN.param(),
            Self::Text(_) => "".param(),
        }
    }

    fn read(self, row: &Row) -> Result<Param> {
        match self {
            Self::Integer(_) => row.get("row_key").map(Param::Integer),
            Self::Text(_) => row.get("row_key").map(Param::Text),
        }
    }
}

impl Db {
    /// The next values of a column, or `None` at its end. Values that cannot be read are left out.
    pub async fn scrub_batch(&mut self, wanted: &ScrubbedColumn, after: Option<Param>) -> Result<Option<ScrubBatch>> {
        let ScrubbedColumn { table, column, .. } = wanted;
        let key = wanted.key.name();
        let after = after.unwrap_or_else(|| wanted.key.before_all());
        let size = if wanted.is_packed() { 50 } else { 1000 };
        let sql = format!("SELECT {key} AS row_key FROM {table} WHERE {key} > $1 ORDER BY {key} LIMIT {size}");
        let mut keys = self.all(sql, vec![after.clone()], |row| wanted.key.read(row)).await?;
        let Some(last_key) = keys.pop() else { return Ok(None) };
        let sql = format!(
            "SELECT {key} AS row_key, {column} AS value FROM {table}
             WHERE {key} > $1 AND {key} <= $2 AND {column} IS NOT NULL"
        );
        let values = self.all_readable(sql, vec![after, last_key.clone()], |row| wanted.read(row)).await?;
        Ok(Some(ScrubBatch { values, last_key }))
    }

    /// The next `fact.changed` events with ids above `after`, oldest first.
    pub async fn fact_events_after(&mut self, after: i64) -> Result<Vec<Event>> {
        let sql = "SELECT * FROM events WHERE type = 'fact.changed' AND id > $1 ORDER BY id LIMIT 200";
        self.all_readable(sql, params![after], read_event).await
    }
}

impl Write {
    /// Replaces a value, or with `None` deletes its row. The answer is false if it has changed since it was read.
    pub async fn scrub_put(&mut self, place: &ScrubbedColumn, old: &StoredText, new: Option<&str>) -> Result<bool> {
        let ScrubbedColumn { table, column, .. } = place;
        let condition = format!("{} = $1 AND {column} = $2", place.key.name());
        let mut params = vec![old.key.clone(), old.stored.clone()];
        let sql = match new {
            Some(new) => {
                params.push(if place.is_packed() { Packed::<()>::from_json(new).param() } else { new.param() });
                format!("UPDATE {table} SET {column} = $3 WHERE {condition}")
            }
            None => format!("DELETE FROM {table} WHERE {condition}"),
        };
        let was_unchanged = self.execute(sql, params).await? > 0;
        // The index in memory reads a node again when its change numbers have moved.
        if matches!(*table, "nodes" | "node_facts") {
            let params = vec![old.key.clone(), self.revision.param()];
            self.execute("UPDATE nodes SET changed = $2 WHERE id = $1", params.clone()).await?;
            self.execute("UPDATE node_facts SET changed = $2 WHERE node_id = $1", params).await?;
        }
        Ok(was_unchanged)
    }
}
