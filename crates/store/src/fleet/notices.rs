//! Notices: the last state that a cloud has reported for each of its instances.

use chrono::{DateTime, Utc};
use thenward_model::departure::MachineState;

use crate::database::db::on_conflict_update;
use crate::database::value::Row;
use crate::{Db, Result, Write};

/// The last notice about one instance.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct NoticeRow {
    pub state: MachineState,
    /// When the notice was issued, by the cloud's clock.
    pub said_at: DateTime<Utc>,
    /// When the notice was received, by the server's clock.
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
        let tail = on_conflict_update("instance", "state, said_at, heard_at");
        self.insert_many("INSERT INTO notices (instance, state, said_at, heard_at)", vec![row], &tail).await
    }

    pub async fn notices_forget(&mut self, before: DateTime<Utc>) -> Result<()> {
        self.execute("DELETE FROM notices WHERE heard_at < $1", params![before]).await?;
        Ok(())
    }
}
