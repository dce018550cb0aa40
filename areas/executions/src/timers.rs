//! The task that wakes the steps and turns whose time has come.

use std::sync::Arc;
use std::time::Duration;

use thenward_core::tasks::Task;
use thenward_core::{Core, Result};
use thenward_engine::{Engine, JOB_REPORT_GRACE};
use thenward_model::core::clock::{self, ClockWatch};
use tokio::time::Instant;

use crate::Executor;

const INTERVAL: Duration = Duration::from_millis(250);
const MAX_TURNS_PER_ROUND: u32 = 1024;
/// If no round has begun for this long, the process was frozen.
const FROZEN_AFTER: Duration = Duration::from_secs(10);

pub struct Timers {
    core: Arc<Core>,
    executor: Arc<Executor>,
    /// This is real time and not the store's clock, since it measures how long the process stood still.
    last_round: Instant,
    /// Whether this server or its database has been away, so that agents could not report.
    was_away: bool,
    clock: ClockWatch,
}

impl Timers {
    pub fn new(core: Arc<Core>, executor: Arc<Executor>) -> Self {
        Self { core, executor, last_round: Instant::now(), was_away: false, clock: ClockWatch::default() }
    }

    async fn wake_due(&mut self) -> Result<()> {
        if self.was_away {
            // Agents need a moment to come back and report what happened meanwhile.
            let mut write = self.core.write().await?;
            write.turns_postpone(write.now() + JOB_REPORT_GRACE).await?;
            write.commit().await?;
            self.was_away = false;
        }
        let now = self.core.now();
        if self.clock.may_have_gone_back(now) {
            self.set_timers_back().await?;
        }
        self.clock.note(now);
        let turns = self.core.read().turns_due(now, MAX_TURNS_PER_ROUND).await?;
        let executions = self.core.read().executions_due(now).await?;
        if turns.is_empty() && executions.is_empty() && self.executor.context().damaged.is_empty() {
            return Ok(());
        }
        let mut driver = self.executor.begin().await?;
        for execution in executions {
            driver.input(execution, |_| ()).await?;
        }
        for place in turns {
            // Each turn is read just before it is woken, because waking one can end the others of its step.
            if let Some(turn) = driver.turn(place).await? {
                driver.input_turn(turn, |engine, turn| engine.handle_wake(turn)).await?;
            }
        }
        driver.commit_and_queue().await
    }

    /// Corrects the timers that were set while the clock ran ahead.
    async fn set_timers_back(&self) -> Result<()> {
        let far_ahead = self.core.now() + clock::TOLERANCE;
        let executions = self.core.read().executions_due_after(far_ahead).await?;
        let turns = self.core.read().turns_changed_after(far_ahead).await?;
        if executions.is_empty() && turns.is_empty() {
            return Ok(());
        }
        let mut driver = self.executor.begin().await?;
        for execution in executions {
            driver.input(execution, Engine::handle_clock_set_back).await?;
        }
        for place in turns {
            if let Some(turn) = driver.turn(place).await? {
                driver.input_turn(turn, Engine::handle_turn_ahead).await?;
            }
        }
        driver.commit_and_queue().await
    }
}

#[async_trait::async_trait]
impl Task for Timers {
    fn name(&self) -> String {
        "timers".into()
    }

    async fn run(&mut self) -> Result<Duration> {
        self.was_away |= self.last_round.elapsed() > FROZEN_AFTER;
        self.last_round = Instant::now();
        match self.wake_due().await {
            Ok(()) => Ok(INTERVAL),
            // The next round parks the damaged execution, and wakes the others.
            Err(error) if error.is_permanent_fault() && !self.executor.context().damaged.is_empty() => {
                Ok(Duration::ZERO)
            }
            Err(error) => {
                self.was_away |= error.is_transient();
                Err(error)
            }
        }
    }

    fn max_backoff(&self) -> Duration {
        Duration::from_secs(1)
    }
}
