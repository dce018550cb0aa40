//! Stores the state of the absence detector, and announces when a partition begins or ends.

use thenward_core::Result;
use thenward_engine::absence::AbsenceDetector;
use thenward_executions::restraint;
use thenward_model::core::event::{EventKind, NewEvent};
use thenward_store::{Db, Write};

/// The setting that holds the detector's state.
const DETECTOR_KEY: &str = "vigil";

pub async fn load(db: &mut Db) -> Result<AbsenceDetector> {
    Ok(db.setting(DETECTOR_KEY).await?.unwrap_or_default())
}

/// Stores the detector if it has changed. `confirmed_by` is the person who says that the missing nodes are gone.
pub async fn save(
    write: &mut Write,
    before: &AbsenceDetector,
    after: &AbsenceDetector,
    confirmed_by: Option<&str>,
) -> Result<()> {
    if before == after {
        return Ok(());
    }
    write.setting_put(DETECTOR_KEY, after).await?;
    // The suspected partition is also stored on its own, because every page reads it.
    restraint::set_partition(write, after.partition.as_ref()).await?;

    let event = match (&before.partition, &after.partition) {
        (None, Some(partition)) => NewEvent::new(
            EventKind::PartitionSuspected,
            format!("A network partition is suspected. {}", partition.reason),
        ),
        (Some(_), None) if confirmed_by.is_some() => {
            NewEvent::new(EventKind::PartitionEnded, "The missing nodes were confirmed to be gone")
        }
        (Some(_), None) => NewEvent::new(EventKind::PartitionEnded, "A network partition is no longer suspected"),
        (None, None) | (Some(_), Some(_)) => return Ok(()),
    };
    let event = event.changing("partition", &before.partition, &after.partition);
    Ok(write.events_append(confirmed_by, [event]).await?)
}
