//! The task that ends the `converge` jobs of nodes with no agent, by the runs that those nodes make by themselves.

use std::sync::Arc;
use std::time::Duration;

use thenward_core::tasks::Task;
use thenward_core::{Core, Result};
use thenward_model::executions::protocol::JobEnding;
use thenward_model::fleet::run::Report;
use thenward_store::TurnId;

use crate::environments::why_pin_was_missed;
use crate::{Driver, Executor};

const INTERVAL: Duration = Duration::from_secs(2);

pub struct OwnRuns {
    core: Arc<Core>,
    executor: Arc<Executor>,
}

impl OwnRuns {
    pub fn new(core: Arc<Core>, executor: Arc<Executor>) -> Self {
        Self { core, executor }
    }

    /// The runs that began after a job started to wait for them, each with that job's turn.
    async fn awaited_runs(&self) -> Result<Vec<(TurnId, Report)>> {
        let mut db = self.core.read();
        let mut awaited = Vec::new();
        for (place, waits_since, id) in db.own_runs_received().await? {
            let Some(run) = db.run(id).await? else { continue };
            // The start is worked out from our own clock. A run that was under way has the environment from before.
            if run.received_at - (run.report.finished_at - run.report.started_at) > waits_since {
                awaited.push((place, run.report));
            }
        }
        Ok(awaited)
    }
}

#[async_trait::async_trait]
impl Task for OwnRuns {
    fn name(&self) -> String {
        "own-runs".into()
    }

    async fn run(&mut self) -> Result<Duration> {
        let awaited = self.awaited_runs().await?;
        if !awaited.is_empty() {
            let mut driver = self.executor.begin().await?;
            let mut judged = Vec::new();
            for (place, report) in awaited {
                // A turn's next action may be another converge, for which the same node's later runs come too early.
                if !judged.contains(&place) {
                    judged.push(place);
                    judge(&mut driver, place, report).await?;
                }
            }
            driver.commit_and_queue().await?;
        }
        Ok(INTERVAL)
    }
}

async fn judge(driver: &mut Driver<'_>, place: TurnId, report: Report) -> Result<()> {
    let waiting = driver.turn(place).await?.filter(|turn| turn.job.as_ref().is_some_and(|job| job.awaits_own_run()));
    let Some(turn) = waiting else { return Ok(()) };
    let failure = if report.state.is_good() {
        let row = driver.write.node_named(&turn.node.name).await?;
        row.and_then(|row| why_pin_was_missed(&row.record, turn.execution, &report))
    } else {
        Some(report.message.unwrap_or_else(|| "The node’s own run failed".into()))
    };
    let ending = if failure.is_some() { JobEnding::Failed } else { JobEnding::Succeeded };
    driver.input_turn(turn, |engine, turn| engine.handle_finished(turn, ending, failure)).await?;
    Ok(())
}
