//! What clouds have said of their machines.

use chrono::{DateTime, Utc};
use thenward_model::departure::MachineState;

use crate::database::db::or_update;
use crate::database::value::Row;
use crate::{Db, Result, Write};

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct NoticeRow {
    pub state: MachineState,
    /// By the cloud's clock, and by ours.
    pub said_at: DateTime<Utc>,
    pub heard_at: DateTime<Utc>,
}

impl Db {
    pub async fn notice(&mut self, instance: &str) -> Result<Option<NoticeRow>> {
        let read = |row: &Row| {
            Ok(NoticeRow { state: row.get("state")?, said_at: row.get("said_at")?, heard_at: row.get("heard_at")? })
        };
        self.optional("SELECT * FROM notices WHERE instance = $1", params![instance], read).await
    }
}

impl Write {
    pub async fn notice_put(&mut self, instance: &str, state: MachineState, said_at: DateTime<Utc>) -> Result<()> {
        let row = params![instance, state, said_at, self.now()];
        let tail = or_update("instance", "state, said_at, heard_at");
        self.insert_many("INSERT INTO notices (instance, state, said_at, heard_at)", vec![row], &tail).await
    }

    pub async fn notices_forget(&mut self, before: DateTime<Utc>) -> Result<()> {
        self.execute("DELETE FROM notices WHERE heard_at < $1", params![before]).await.map(drop)
    }
}
