//! What making a backup and restoring one record in the database. The command line handles the file itself.

use std::sync::Arc;

use chrono::{DateTime, TimeDelta, Utc};
use thenward_access::{RestoreLink, new_restore_link};
use thenward_automation::{begin_pause, discard_gathered};
use thenward_ca::{RESTORE, note_restore};
use thenward_core::servers::dismiss_all;
use thenward_core::{Actor, Core, Result};
use thenward_executions::Executor;
use thenward_fleet::NodeWriter;
use thenward_model::core::event::{EventKind, NewEvent};
use thenward_model::core::rights::Permission;
use thenward_model::executions::execution::{Control, ExecutionId};
use thenward_store::{Db, Write};

use crate::areas::Areas;

const LAST_BACKUP_KEY: &str = "last_backup_at";
/// The executions in an older backup are abandoned. A node remembers a job for 30 days, and only that keeps the job
/// from running again.
const MAX_RESUMABLE_AGE: TimeDelta = TimeDelta::days(21);

/// The use cases for backups.
pub struct Backups {
    core: Arc<Core>,
    executor: Arc<Executor>,
    node_writer: Arc<NodeWriter>,
}

/// What a restore has stopped, and how an admin gets back in.
pub struct Restored {
    /// The number of users and tokens that are suspended.
    pub suspended: u64,
    pub link: RestoreLink,
    /// The number of executions that were under way when the backup was made.
    pub executions: usize,
    /// Whether the executions were paused. Otherwise they were abandoned.
    pub can_resume: bool,
    /// The number of those executions that had pinned nodes, and so were abandoned in any case.
    pub rollouts: usize,
}

impl Backups {
    pub(crate) fn new(areas: &Areas) -> Self {
        Self {
            core: areas.core.clone(),
            executor: areas.executions.executor.clone(),
            node_writer: areas.node_writer.clone(),
        }
    }

    /// Records that a backup has been written to `file`.
    pub async fn note_backup(&self, actor: &Actor, file: &str, made_at: DateTime<Utc>) -> Result<()> {
        let who = actor.require(Permission::Administer)?;
        let mut write = self.core.write_for(actor).await?;
        write.setting_put(LAST_BACKUP_KEY, &made_at).await?;
        let event = NewEvent::new(EventKind::BackupMade, "A backup was made").changing(file, (), ());
        write.events_append(Some(who), [event]).await?;
        Ok(write.commit().await?)
    }

    /// Suspends every user and token of a restored database, and stops its automation and executions.
    ///
    /// The fleet has moved on since `made_at`, so nothing may go on until a person has looked.
    pub async fn hold_after_restore(&self, actor: &Actor, file: &str, made_at: DateTime<Utc>) -> Result<Restored> {
        let who = actor.require(Permission::Administer)?;
        let mut driver = self.executor.begin_for(actor, RESTORE).await?;
        let write = &mut driver.write;
        let message = format!("The backup of {} was restored", made_at.format("%F %T UTC"));
        let event = NewEvent::new(EventKind::BackupRestored, message).changing(file, (), made_at);
        write.events_append(Some(who), [event]).await?;
        note_restore(write, made_at).await?;
        write.setting_put(LAST_BACKUP_KEY, &made_at).await?;
        write.sessions_clear().await?;
        let link = new_restore_link(write).await?;
        dismiss_all(write).await?;
        begin_pause(write, RESTORE).await?;
        // The events that triggers had gathered have most likely been acted on since.
        discard_gathered(write).await?;

        let open = write.executions_open().await?;
        let can_resume = write.now() - made_at < MAX_RESUMABLE_AGE;
        let mut rollouts = 0;
        for (id, _) in &open {
            let had_pins = self.remove_pins(&mut driver.write, *id).await?;
            rollouts += usize::from(had_pins);
            let control = if can_resume && !had_pins { Control::Pause } else { Control::Abandon };
            // An execution that is being cancelled refuses. That is harmless, since it only cleans up.
            driver.control(*id, control, RESTORE).await?.ok();
        }
        // This comes last, since an execution whose owner is suspended takes no control, and would miss its pause.
        driver.write.suspensions_begin().await?;
        let suspended = driver.write.suspensions_count().await?;
        driver.commit().await?;
        Ok(Restored { suspended, link, executions: open.len(), can_resume, rollouts })
    }

    /// Removes an execution's pins, and returns whether it had any.
    ///
    /// The branch may have been rolled back or deleted since the backup, and nodes follow a pin without being asked.
    async fn remove_pins(&self, write: &mut Write, execution: ExecutionId) -> Result<bool> {
        let pinned = write.nodes_pinned_by(execution).await?;
        let had_pins = !pinned.is_empty();
        for row in pinned {
            let mut update = self.node_writer.edit(write, row);
            update.unpin_for(execution);
            let events = update.save().await?;
            write.events_append(None, events).await?;
        }
        Ok(had_pins)
    }
}

pub async fn last_backup(db: &mut Db) -> Result<Option<DateTime<Utc>>> {
    Ok(db.setting(LAST_BACKUP_KEY).await?)
}
