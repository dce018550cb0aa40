//! The CRLs that a restore has lost, and whether a person has yet to present one of them.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use thenward_core::Result;
use thenward_model::ca::recovery::CrlAge;
use thenward_store::{Db, Write};

const SETTING: &str = "crl_gap";

/// The numbers between which lie those of the CRLs that were signed after the backup, and before the restore.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct CrlGap {
    pub backup_made_at: DateTime<Utc>,
    pub last_before_backup: i64,
    pub first_after_restore: i64,
    /// Whether nobody has yet presented such a CRL, or said that they have none.
    pub is_open: bool,
}

impl CrlGap {
    /// The gap that the last restore left, if there has been a restore.
    pub async fn read(db: &mut Db) -> Result<Option<Self>> {
        Ok(db.setting(SETTING).await?)
    }

    pub async fn save(&self, write: &mut Write) -> Result<()> {
        Ok(write.setting_put(SETTING, self).await?)
    }

    /// Closes the gap, and says whether it was open.
    pub async fn close(write: &mut Write) -> Result<bool> {
        let Some(gap) = Self::read(write).await?.filter(|gap| gap.is_open) else { return Ok(false) };
        Self { is_open: false, ..gap }.save(write).await?;
        Ok(true)
    }

    /// Dates a CRL by its number. One that has news is not this server's own, however high its number is.
    pub fn age_of(&self, number: i64, has_news: bool) -> CrlAge {
        if number <= self.last_before_backup {
            CrlAge::BeforeBackup
        } else if number < self.first_after_restore || has_news {
            CrlAge::AfterBackup
        } else {
            CrlAge::AfterRestore
        }
    }
}
