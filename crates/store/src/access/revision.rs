//! The revision at which a credential was last ended or its rights last changed.
//!
//! An open stream checks its caller again when this has risen, and so need not do that for every event.

use crate::{Db, Result, Write};

const ACCESS_REVISION: &str = "access_revision";

/// The end of the event log and the revision of access, read at one moment.
#[derive(Debug, Clone, Copy, Default)]
pub struct LogEnd {
    pub last_event: i64,
    pub access_revision: i64,
}

impl Db {
    pub async fn event_log_end(&mut self) -> Result<LogEnd> {
        let sql = "SELECT last_event, (SELECT value FROM settings WHERE name = $1) AS access FROM writer";
        self.one(sql, params![ACCESS_REVISION], |row| {
            let access_revision = row.optional_json("access")?.unwrap_or(0);
            Ok(LogEnd { last_event: row.get("last_event")?, access_revision })
        })
        .await
    }
}

impl Write {
    /// Records that this transaction may end a credential or change its rights.
    pub(crate) async fn access_changed(&mut self) -> Result<()> {
        let revision = self.revision;
        self.setting_put(ACCESS_REVISION, &revision).await
    }
}
