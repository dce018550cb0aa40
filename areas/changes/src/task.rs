//! The one task that has Puppet Server compile, so that impacts and merges together keep to the cap on compiles.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use thenward_core::Result;
use thenward_core::tasks::Task;
use thenward_executions::StepRef;
use tokio::sync::Notify;

use crate::comparing::Comparer;
use crate::merges::MergeWatch;
use crate::{Compiler, Dependencies, impacts};

/// Another server may have started an impact, and does not wake this task.
const IDLE_WAIT: Duration = Duration::from_secs(1);
const MERGE_INTERVAL: Duration = Duration::from_secs(30);

pub(crate) struct CompileTask {
    area: Arc<Dependencies>,
    compiler: Arc<dyn Compiler>,
    max_compiles: u32,
    has_new_impact: Arc<Notify>,
    /// The comparer of each running impact, by its id.
    comparers: HashMap<i64, Comparer>,
    /// The id of the impact that had the last turn.
    last_impact: i64,
    /// Each step that waits for a merge, with when that was last checked.
    merges: HashMap<StepRef, (MergeWatch, Instant)>,
}

impl CompileTask {
    pub fn new(area: Arc<Dependencies>, compiler: Arc<dyn Compiler>, max_compiles: u32, wake_up: Arc<Notify>) -> Self {
        let (comparers, merges) = Default::default();
        Self { area, compiler, max_compiles, has_new_impact: wake_up, comparers, last_impact: 0, merges }
    }

    /// Gives one running impact its turn, so that a large one holds up no other. Says whether there was one.
    async fn advance_an_impact(&mut self) -> Result<bool> {
        let running = self.area.core.read().impacts_running().await?;
        self.comparers.retain(|id, _| running.iter().any(|impact| impact.id == *id));
        let next = running.iter().find(|impact| impact.id > self.last_impact).or(running.first());
        let Some(impact) = next else { return Ok(false) };
        self.last_impact = impact.id;
        let comparer = self.comparers.entry(impact.id).or_insert_with(|| Comparer::new(self.compiler.clone()));
        impacts::advance(&self.area, comparer, impact, self.max_compiles).await?;
        Ok(true)
    }

    async fn check_merges(&mut self) -> Result<()> {
        let core = &self.area.core;
        let waiting = core.read().steps_awaiting_merge().await?;
        self.merges.retain(|step, _| waiting.contains(step));
        for step @ (execution, position) in waiting {
            if self.merges.get(&step).is_some_and(|(_, checked_at)| core.instant() - *checked_at < MERGE_INTERVAL) {
                continue;
            }
            let mut watch = match self.merges.remove(&step) {
                Some((watch, _)) => watch,
                None => MergeWatch::new(&self.area, execution).await?,
            };
            let status = watch.check(&self.area, &self.compiler).await?;
            let mut driver = self.area.executor.begin().await?;
            driver.input(execution, |engine| engine.handle_merge(position, status)).await?;
            driver.commit().await?;
            self.merges.insert(step, (watch, core.instant()));
        }
        Ok(())
    }
}

#[async_trait::async_trait]
impl Task for CompileTask {
    fn name(&self) -> String {
        "compiles".into()
    }

    async fn run(&mut self) -> Result<Duration> {
        let has_impact = self.advance_an_impact().await?;
        self.check_merges().await?;
        Ok(if has_impact { Duration::ZERO } else { IDLE_WAIT })
    }

    async fn wake_up(&mut self) {
        self.has_new_impact.notified().await;
    }
}
