//! What scaling and healing would do if automation were resumed, and how to keep them from doing it.

use chrono::{DateTime, Utc};
use thenward_core::Result;
use thenward_executions::acting;
use thenward_model::core::text::some_of;
use thenward_model::machines::health::Health;
use thenward_store::{Acting, Db, GroupRow, HealthRow, ScalingState, Write};

use crate::groups::{Members, due_size};

/// Gives a sentence for each group that would change its size, and for each check that would heal nodes.
pub async fn describe(db: &mut Db, now: DateTime<Utc>) -> Result<Vec<String>> {
    let mut held = Vec::new();
    for row in db.groups().await? {
        let size = Members::read(db, &row, now).await?.size();
        let wanted = due_size(&row, now).map_or(row.scaling.wanted, |due| due.wanted);
        if wanted != size && acting::status(db, &Acting::Group(row.name.clone())).await?.pause.is_none() {
            let is_within_bounds = (row.definition.min..=row.definition.max).contains(&size);
            let remark = if is_within_bounds { "" } else { ". Its min and max apply even if this change is discarded" };
            held.push(format!("The group {} will go from {size} machines to {wanted}{remark}", row.name));
        }
    }
    for rows in awaiting_repair(db).await?.chunk_by(|one, next| one.check == next.check) {
        let nodes: Vec<_> = rows.iter().map(|row| &row.node).collect();
        held.push(format!("The check {} will heal {}", rows[0].check, some_of(&nodes)));
    }
    Ok(held)
}

/// Makes each group want the size that it has, and has healing leave the failing nodes alone until they have passed.
pub async fn forget(write: &mut Write) -> Result<()> {
    let now = write.now();
    for row in write.groups().await? {
        let mut scaling = ScalingState { scheduled_until: now, ..row.scaling.clone() };
        // A change that was under way before the pause was not held, and goes on.
        if !is_changing(write, &row).await? {
            scaling.wanted =
                Members::read(write, &row, now).await?.size().clamp(row.definition.min, row.definition.max);
            scaling.floor = scaling.floor.min(scaling.wanted);
            scaling.ruled_at = None;
        }
        write.group_put(&GroupRow { scaling, ..row }).await?;
    }
    let mut rows = awaiting_repair(write).await?;
    for row in &mut rows {
        row.state.is_given_up = true;
    }
    write.health_put(&rows).await?;
    // The health task keeps these rows in memory until the definitions change.
    Ok(write.definitions_changed().await?)
}

async fn is_changing(db: &mut Db, row: &GroupRow) -> Result<bool> {
    let Some(id) = row.scaling.last_execution else { return Ok(false) };
    Ok(db.execution_status(id).await?.is_some_and(|status| !status.state.has_ended()))
}

/// The rows of the nodes that fail a check which would heal them, by check.
async fn awaiting_repair(db: &mut Db) -> Result<Vec<HealthRow>> {
    let mut rows = Vec::new();
    for check in db.checks().await? {
        if check.definition.heal.is_some() && !check.healing.is_stopped {
            rows.extend(db.health(Some(&check.name), None).await?);
        }
    }
    rows.retain(|row| matches!(row.state.health, Health::Failing | Health::Flapping) && !row.state.is_given_up);
    Ok(rows)
}
