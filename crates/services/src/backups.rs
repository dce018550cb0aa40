//! What making a backup and restoring one leave behind. The file itself is the command line's business.

use chrono::{DateTime, TimeDelta, Utc};
use thenward_model::core::event::{EventKind, NewEvent};
use thenward_model::core::rights::Permission;
use thenward_model::executions::execution::Control;

use crate::executions::Driver;
use crate::{Actor, Result, Services, automation};

pub const RESTORE: &str = "(restore)";
const LAST_BACKUP: &str = "last_backup_at";
const RESTORED_FROM: &str = "restored_from";
/// A node remembers a job for 30 days, and only that keeps one from running again.
const LONGEST_TO_RESUME: TimeDelta = TimeDelta::days(21);

pub struct Restored {
    /// Those that were under way.
    pub executions: usize,
    /// Whether they were paused, and not abandoned.
    pub can_resume: bool,
}

impl Services {
    pub async fn note_backup(&self, actor: &Actor, file: &str, made_at: DateTime<Utc>) -> Result<()> {
        let who = actor.require(Permission::Administer)?;
        let mut write = self.write_for(actor).await?;
        write.setting_put(LAST_BACKUP, &made_at).await?;
        write
            .events_append(
                Some(who),
                [NewEvent::new(EventKind::BackupMade, "A backup was made").changing(file, (), ())],
            )
            .await?;
        Ok(write.commit().await?)
    }

    pub async fn last_backup(&self) -> Result<Option<DateTime<Utc>>> {
        Ok(self.store.read().setting(LAST_BACKUP).await?)
    }

    /// When the backup was made that this database last came from.
    pub async fn restored_from(&self) -> Result<Option<DateTime<Utc>>> {
        Ok(self.store.read().setting(RESTORED_FROM).await?)
    }

    /// The fleet has moved on since `made_at`, so nothing goes on until a person has looked.
    pub async fn hold_after_restore(&self, actor: &Actor, file: &str, made_at: DateTime<Utc>) -> Result<Restored> {
        let who = actor.require(Permission::Administer)?;
        let services = self.acting_for(actor);
        let mut driver = Driver::begin(&services, Some(RESTORE)).await?;
        let write = &mut driver.write;
        let when = made_at.format("%F %T UTC");
        let event = NewEvent::new(
            EventKind::BackupRestored,
            format!("The backup of {when} was restored. Later revocations are lost"),
        );
        write.events_append(Some(who), [event.changing(file, (), made_at)]).await?;
        write.setting_put(RESTORED_FROM, &made_at).await?;
        write.sessions_clear().await?;
        crate::servers::dismiss_all(write).await?;
        automation::begin_pause(write, RESTORE).await?;
        // What had gathered has most likely been acted on since.
        automation::discard_gathered(write).await?;

        let open = write.executions_open().await?;
        let can_resume = write.now() - made_at < LONGEST_TO_RESUME;
        let control = if can_resume { Control::Pause } else { Control::Abandon };
        for (id, _) in &open {
            // One that is being cancelled refuses, and only cleans up.
            driver.input(*id, |machine| machine.handle_control(control, RESTORE)).await?.ok();
        }
        driver.commit().await?;
        Ok(Restored { executions: open.len(), can_resume })
    }
}
