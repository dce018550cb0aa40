//! The two conditions under which nothing destructive happens automatically: a pause and a suspected partition.
//!
//! The areas above set them. They are stored here because steps, triggers, scaling and healing all obey them.

use thenward_core::Result;
use thenward_model::automation::trigger::Pause;
use thenward_model::departure::Partition;
use thenward_store::{Db, Write};

/// The reason that a step gives while the pause holds it back.
pub const HELD_BY_PAUSE: &str = "Held while automation is paused";
const PAUSE_SETTING: &str = "automation_paused";
const PARTITION_SETTING: &str = "partition";

/// Who paused all automation, and when, if it is paused.
pub async fn pause(db: &mut Db) -> Result<Option<Pause>> {
    Ok(db.setting(PAUSE_SETTING).await?.flatten())
}

/// Whether the pause is the one that a restore began, which also holds webhooks.
pub async fn is_paused_by_restore(db: &mut Db) -> Result<bool> {
    Ok(pause(db).await?.is_some_and(|pause| pause.by == thenward_ca::RESTORE))
}

pub async fn set_pause(write: &mut Write, pause: Option<&Pause>) -> Result<()> {
    Ok(write.setting_put(PAUSE_SETTING, &pause).await?)
}

/// The network partition that is suspected, if one is.
pub async fn partition(db: &mut Db) -> Result<Option<Partition>> {
    Ok(db.setting(PARTITION_SETTING).await?.flatten())
}

pub async fn set_partition(write: &mut Write, partition: Option<&Partition>) -> Result<()> {
    Ok(write.setting_put(PARTITION_SETTING, &partition).await?)
}

/// Why nothing destructive may happen automatically now, if that is so.
pub async fn reason(db: &mut Db) -> Result<Option<&'static str>> {
    if partition(db).await?.is_some() {
        return Ok(Some("Held while a network partition is suspected"));
    }
    Ok(pause(db).await?.map(|_| HELD_BY_PAUSE))
}
