//! Forgets what is older than the retention, in batches small enough that nothing waits for it.

use std::collections::HashSet;

use thenward_store::{Cursor, Db};

use crate::{Result, Services};

const REJECTIONS_KEPT: u32 = 20_000;
/// After this, no repeat of a machine's notice can come.
const LONGEST_IN_A_QUEUE: chrono::TimeDelta = chrono::TimeDelta::days(15);

impl Services {
    pub async fn forget_old_data(&self) -> Result<()> {
        let before = thenward_store::now() - self.settings.retention;
        let mut write = self.store.write().await?;
        write.requests_forget(REJECTIONS_KEPT).await?;
        write.group_samples_forget(thenward_store::now() - self.settings.retention).await?;
        write.notices_forget(thenward_store::now() - LONGEST_IN_A_QUEUE).await?;
        write.commit().await?;
        loop {
            let runs = self.store.read().runs_expired(before).await?;
            let mut write = self.store.write().await?;
            write.runs_forget(&runs).await?;
            let others = write.fact_changes_forget(before).await?
                + write.run_counts_forget(before).await?
                + write.deliveries_forget(before).await?
                + write
                    .audit_forget(
                        self.settings
                            .audit_retention
                            .map_or_else(Default::default, |kept| thenward_store::now() - kept),
                    )
                    .await?;
            let was_version = write.code_version_forget(before).await?;
            write.commit().await?;
            if runs.is_empty() && others == 0 && !was_version {
                break;
            }
        }
        self.forget_old_events().await?;
        self.forget_old_executions().await?;
        self.forget_unused_resources().await
    }

    async fn forget_old_events(&self) -> Result<()> {
        loop {
            let mut write = self.store.write().await?;
            if !write.events_forget(thenward_store::now() - self.settings.event_retention).await? {
                return Ok(());
            }
            write.commit().await?;
        }
    }

    /// Each is looked for under the lock, since a failed one can be resumed at any moment.
    async fn forget_old_executions(&self) -> Result<()> {
        let before = thenward_store::now() - self.settings.event_retention;
        let mut after = 0;
        loop {
            let mut write = self.store.write().await?;
            let Some(execution) = write.execution_expired(before, after).await? else { return Ok(()) };
            if write.execution_forget(execution).await? {
                after = execution.0;
            }
            write.commit().await?;
        }
    }

    /// Marks and sweeps. Catalogs that arrive meanwhile are marked under the lock, before each deletion.
    async fn forget_unused_resources(&self) -> Result<()> {
        let mut used = HashSet::new();
        let mut cursor = Cursor::default();
        let mut after = i64::MIN;
        mark(&mut self.store.read(), &mut cursor, &mut used).await?;
        loop {
            let mut ids = self.store.read().resource_ids_after(after).await?;
            let Some(last) = ids.last() else { return Ok(()) };
            after = *last;
            if ids.iter().any(|id| !used.contains(id)) {
                let mut write = self.store.write().await?;
                mark(&mut write, &mut cursor, &mut used).await?;
                ids.retain(|id| !used.contains(id));
                write.resources_forget(&ids).await?;
                write.commit().await?;
            }
        }
    }
}

async fn mark(db: &mut Db, cursor: &mut Cursor, used: &mut HashSet<i64>) -> Result<()> {
    loop {
        let catalogs = db.catalogs_after(*cursor).await?;
        let Some((last, _)) = catalogs.last() else { return Ok(()) };
        *cursor = *last;
        used.extend(catalogs.into_iter().flat_map(|(_, catalog)| catalog.resources));
    }
}
