//! The task that ends the pauses which wait for no person: after a hand-over, and once an owner is confirmed.

use std::sync::Arc;
use std::time::Duration;

use thenward_core::tasks::{RoundErrors, Task};
use thenward_core::{Core, Result};
use thenward_store::{Actable, Acting, Db};

use super::{ends_by_itself, is_covered, members, pausing};
use crate::Executor;

const INTERVAL: Duration = Duration::from_secs(1);

pub(crate) struct OwnerPauses {
    core: Arc<Core>,
    executor: Arc<Executor>,
}

impl OwnerPauses {
    pub fn new(core: Arc<Core>, executor: Arc<Executor>) -> Self {
        Self { core, executor }
    }

    async fn release(&self, id: &Acting) -> Result<()> {
        let mut driver = self.executor.begin().await?;
        let Some(item) = driver.write.actable(id).await? else { return Ok(()) };
        if !may_go_on(&mut driver.write, &item).await? {
            return Ok(());
        }
        match id {
            Acting::Execution(execution) => driver.end_owner_pause(*execution).await?,
            _ => pausing::end_pause(&mut driver.write, &item).await?,
        }
        driver.commit_and_queue().await
    }

    /// Leaves a damaged execution parked like any other, so that it is not tried again in every round.
    async fn leave_parked(&self, id: &Acting) -> Result<()> {
        let mut write = self.core.write().await?;
        for member in members(&mut write, id).await? {
            write.actable_put_pause(&member, None).await?;
        }
        Ok(write.commit().await?)
    }
}

async fn may_go_on(db: &mut Db, item: &Actable) -> Result<bool> {
    Ok(item.paused.as_deref().is_some_and(ends_by_itself) && is_covered(db, item, item.owner).await?)
}

#[async_trait::async_trait]
impl Task for OwnerPauses {
    fn name(&self) -> String {
        "owners".into()
    }

    async fn run(&mut self) -> Result<Duration> {
        let mut errors = RoundErrors::default();
        for item in self.core.read().actables_paused().await? {
            if !may_go_on(&mut self.core.read(), &item).await? {
                continue;
            }
            let released = match self.release(&item.id).await {
                Err(error) if error.is_permanent_fault() && matches!(item.id, Acting::Execution(_)) => {
                    self.leave_parked(&item.id).await
                }
                other => other,
            };
            errors.record(released);
        }
        errors.into_result()?;
        Ok(INTERVAL)
    }
}
