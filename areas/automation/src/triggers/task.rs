//! The background task that dispatches new events, and then starts what is due.

use std::sync::Arc;
use std::time::Duration;

use thenward_core::tasks::{RoundErrors, Task};
use thenward_core::{Core, Result};
use thenward_model::core::clock::ClockWatch;
use tokio::sync::watch;

use super::starter::Starter;
use super::table;
use crate::dispatch::Dispatcher;

/// Schedules, and events that other processes write, are noticed this often.
const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// The wait after a new event, which lets a flood of events be read in batches.
const BATCH_DELAY: Duration = Duration::from_millis(25);

pub(crate) struct TriggerTask {
    core: Arc<Core>,
    dispatcher: Arc<Dispatcher>,
    starter: Arc<Starter>,
    new_events: watch::Receiver<i64>,
    /// The id of the last event that this task has read. It is ahead of the stored cursor after unwanted events.
    last_read: i64,
    clock: ClockWatch,
}

impl TriggerTask {
    pub fn new(core: Arc<Core>, dispatcher: Arc<Dispatcher>, starter: Arc<Starter>) -> Self {
        Self {
            new_events: core.store().watch_events(),
            core,
            dispatcher,
            starter,
            last_read: 0,
            clock: ClockWatch::default(),
        }
    }

    /// Corrects every trigger's times, if the clock may have been set back since they were noted.
    async fn follow_clock(&mut self) -> Result<()> {
        if self.clock.may_have_gone_back(self.core.now()) {
            let mut write = self.core.write().await?;
            for stored in write.triggers_readable().await? {
                let mut row = stored.clone();
                table::set_back_to(&mut row, write.now());
                if row != stored {
                    write.trigger_put(&row).await?;
                }
            }
            write.commit().await?;
        }
        self.clock.note(self.core.now());
        Ok(())
    }

    /// Advances every pending trigger, and says how long it is until the next is due.
    async fn advance_triggers(&self) -> Result<Duration> {
        let mut errors = RoundErrors::default();
        let mut due_times = Vec::new();
        for row in self.core.read().triggers_pending(self.core.now()).await? {
            let due_at = errors.record(self.starter.advance(&row).await);
            due_times.extend(due_at.flatten());
        }
        errors.into_result()?;
        let Some(next) = due_times.into_iter().min() else { return Ok(POLL_INTERVAL) };
        Ok((next - self.core.now()).to_std().unwrap_or_default().min(POLL_INTERVAL))
    }
}

#[async_trait::async_trait]
impl Task for TriggerTask {
    fn name(&self) -> String {
        "triggers".into()
    }

    async fn run(&mut self) -> Result<Duration> {
        self.follow_clock().await?;
        let progress = self.dispatcher.dispatch_after(self.last_read).await?;
        self.last_read = progress.last_event;
        let advanced = self.advance_triggers().await;
        if !progress.has_more {
            return advanced;
        }
        // A failed round is followed by a backoff, and one bad trigger must not slow the reading of a backlog.
        if let Err(error) = advanced {
            error.log_always();
        }
        Ok(Duration::ZERO)
    }

    async fn wake_up(&mut self) {
        self.new_events.changed().await.ok();
        tokio::time::sleep(BATCH_DELAY).await;
    }

    fn max_backoff(&self) -> Duration {
        POLL_INTERVAL
    }
}
