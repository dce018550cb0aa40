//! The event log.

use thenward_model::event::{Event, Happening, Subject};

use crate::value::Row;
use crate::{Db, Result, Write};

impl Db {
    /// Oldest first.
    pub async fn events_after(&mut self, after: i64, limit: u32) -> Result<Vec<Event>> {
        self.all("SELECT * FROM events WHERE id > $1 ORDER BY id LIMIT $2", params![after, limit], read).await
    }

    /// Newest first, without those of single jobs, which would crowd out the rest.
    pub async fn events_recent(&mut self, limit: u32) -> Result<Vec<Event>> {
        let sql = "SELECT * FROM events WHERE type NOT LIKE 'job.%' ORDER BY id DESC LIMIT $1";
        self.all(sql, params![limit], read).await
    }

    pub async fn event_last_id(&mut self) -> Result<i64> {
        self.value("SELECT last_event AS value FROM writer", params![]).await
    }

    /// The nodes of the events of one subject from `after` up to `last`.
    pub async fn event_nodes(&mut self, subject: Subject, after: i64, last: i64) -> Result<Vec<String>> {
        let sql = "SELECT DISTINCT node FROM events WHERE id > $1 AND id <= $2 AND type LIKE $3 AND node IS NOT NULL";
        self.all(sql, params![after, last, format!("{subject}.%")], |row| row.get("node")).await
    }
}

impl Write {
    pub async fn events_append(
        &mut self,
        actor: Option<&str>,
        events: impl IntoIterator<Item = Happening>,
    ) -> Result<()> {
        let (now, first) = (self.now(), self.last_event + 1);
        let row = |(id, event): (i64, Happening)| {
            params![id, now, event.kind, event.node, event.execution, actor, event.message]
        };
        let rows: Vec<_> = (first..).zip(events).map(row).collect();
        if rows.is_empty() {
            return Ok(());
        }
        self.last_event += rows.len() as i64;
        self.insert_many("INSERT INTO events (id, at, type, node, execution_id, actor, message)", rows, "").await?;
        self.execute("UPDATE writer SET last_event = $1", params![self.last_event]).await.map(drop)
    }
}

fn read(row: &Row) -> Result<Event> {
    let what = Happening {
        kind: row.get("type")?,
        node: row.get("node")?,
        execution: row.get("execution_id")?,
        message: row.get("message")?,
    };
    Ok(Event { id: row.get("id")?, at: row.get("at")?, actor: row.get("actor")?, what })
}
