//! Deletes old data, in batches so small that nothing has to wait long for the writer lock.

use std::sync::Arc;
use std::time::{Duration, Instant};

use chrono::{DateTime, TimeDelta, Utc};
use thenward_core::tasks::Task;
use thenward_core::{Core, Result};
use thenward_model::core::clock::believed_time;

/// The wait between rounds, unless a retention period is shorter.
const MAX_INTERVAL: Duration = Duration::from_secs(3600);
const MAX_BACKOFF: Duration = Duration::from_secs(30);
/// Only this many of the newest rejected certificate requests are kept.
const MAX_REJECTED_REQUESTS: u32 = 20_000;
/// A cloud's notice about a machine is kept until no queue can deliver it again.
const NOTICE_RETENTION: TimeDelta = TimeDelta::days(15);
/// The setting that holds the time, in milliseconds, by which the last round judged ages.
const BELIEVED_TIME_KEY: &str = "retention_time";

/// How long each kind of data is kept.
#[derive(Clone, Copy)]
pub struct RetentionPeriods {
    /// The period for runs, and also for earlier catalogs, fact changes, code versions, impacts, deliveries and groups'
    /// samples.
    pub runs: TimeDelta,
    /// The period for events and executions.
    pub events: TimeDelta,
    /// The period for the audit log. `None` keeps it for ever.
    pub audit: Option<TimeDelta>,
}

/// The task that deletes whatever is older than its retention period.
#[derive(Clone)]
pub struct RetentionTask {
    core: Arc<Core>,
    periods: RetentionPeriods,
    /// When the believed time was last stored, by the monotonic clock.
    believed_at: Option<Instant>,
}

#[async_trait::async_trait]
impl Task for RetentionTask {
    fn name(&self) -> String {
        "retention".into()
    }

    async fn run(&mut self) -> Result<Duration> {
        let now = self.advance_believed_time().await?;
        self.prune_small_tables(now).await?;
        self.prune_history(now).await?;
        self.prune_events(now).await?;
        self.prune_executions(now).await?;

        let shortest_period = self.periods.runs.min(self.periods.events);
        Ok(shortest_period.to_std().map_or(MAX_INTERVAL, |period| period.min(MAX_INTERVAL)))
    }

    fn max_backoff(&self) -> Duration {
        MAX_BACKOFF
    }
}

impl RetentionTask {
    pub fn new(core: Arc<Core>, periods: RetentionPeriods) -> Self {
        Self { core, periods, believed_at: None }
    }

    /// Gives the time by which ages are judged. It does not follow a clock that leaps ahead.
    async fn advance_believed_time(&mut self) -> Result<DateTime<Utc>> {
        let mut write = self.core.write().await?;
        let instant = self.core.instant();
        let elapsed = TimeDelta::from_std(instant - self.believed_at.unwrap_or(instant)).unwrap_or_default();
        let earlier = write.setting(BELIEVED_TIME_KEY).await?.and_then(DateTime::from_timestamp_millis);
        let believed = earlier.map_or(write.now(), |earlier| believed_time(earlier, elapsed, write.now()));
        // A clock that is behind deletes nothing early, and the time that it shows must not be believed afterwards.
        write.setting_put(BELIEVED_TIME_KEY, &believed.max(earlier.unwrap_or(believed)).timestamp_millis()).await?;
        write.commit().await?;
        self.believed_at = Some(instant);
        Ok(believed)
    }

    /// Prunes the tables for which one transaction is enough.
    async fn prune_small_tables(&self, now: DateTime<Utc>) -> Result<()> {
        let mut write = self.core.write().await?;
        write.requests_forget(MAX_REJECTED_REQUESTS).await?;
        write.group_samples_forget(now - self.periods.runs).await?;
        write.notices_forget(now - NOTICE_RETENTION).await?;
        Ok(write.commit().await?)
    }

    /// Deletes runs and the rest of the fleet's history, and the audit log's old entries.
    async fn prune_history(&self, now: DateTime<Utc>) -> Result<()> {
        let before = now - self.periods.runs;
        loop {
            let runs = self.core.read().runs_expired(before).await?;
            let mut write = self.core.write().await?;
            write.runs_forget(&runs).await?;
            let mut other_rows = write.fact_changes_forget(before).await?;
            other_rows += write.package_changes_forget(before).await?;
            other_rows += write.catalogs_forget(before).await?;
            other_rows += write.impacts_forget(before).await?;
            other_rows += write.run_counts_forget(before).await?;
            other_rows += write.deliveries_forget(before).await?;
            if let Some(period) = self.periods.audit {
                other_rows += write.audit_forget(now - period).await?;
            }
            let had_code_version = write.code_version_forget(before).await?;
            write.commit().await?;
            if runs.is_empty() && other_rows == 0 && !had_code_version {
                return Ok(());
            }
        }
    }

    async fn prune_events(&self, now: DateTime<Utc>) -> Result<()> {
        loop {
            let mut write = self.core.write().await?;
            let had_events = write.events_forget(now - self.periods.events).await?;
            if !had_events {
                return Ok(());
            }
            write.commit().await?;
        }
    }

    /// Looks for each old execution under the lock, since a failed one can be resumed at any moment.
    async fn prune_executions(&self, now: DateTime<Utc>) -> Result<()> {
        let before = now - self.periods.events;
        let mut after = 0;
        loop {
            let mut write = self.core.write().await?;
            let Some(execution) = write.execution_expired(before, after).await? else { return Ok(()) };
            // A large execution takes several batches.
            let is_gone = write.execution_forget(execution).await?;
            if is_gone {
                after = execution.0;
            }
            write.commit().await?;
        }
    }
}
