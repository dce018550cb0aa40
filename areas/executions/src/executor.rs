//! Opens the transactions in which executions move, and chooses steps' nodes between them.
//!
//! The index of nodes shows only what has been committed, so a [`Driver`] cannot use it. When a step needs its nodes,
//! the driver commits a [`TargetRequest`] instead. The executor answers that from the index, outside the writer lock,
//! and gives the answer to a new driver, which checks it against whatever has changed since.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use thenward_core::tasks::Task;
use thenward_core::{Actor, Result, lock};
use thenward_fleet::NodeIndex;
use thenward_model::executions::execution::ExecutionId;
use tokio::sync::Notify;

use crate::driver::{Driver, DriverContext};
use crate::targets::TargetRequest;

/// The wait of a task that is woken whenever it has work.
pub(crate) const IDLE_WAIT: Duration = Duration::from_secs(10);

pub struct Executor {
    context: DriverContext,
    /// This is private to the module, so that a driver has no way to it.
    index: Arc<NodeIndex>,
    /// The requests that the task `step-targets` has yet to answer.
    queued: Mutex<Vec<TargetRequest>>,
    has_queued: Notify,
}

impl Executor {
    pub(crate) fn new(context: DriverContext, index: Arc<NodeIndex>) -> Arc<Self> {
        Arc::new(Self { context, index, queued: Mutex::default(), has_queued: Notify::new() })
    }

    /// Takes the writer lock, for work that no one asked for.
    pub async fn begin(&self) -> Result<Driver<'_>> {
        Driver::begin(self, &Actor::Nobody, None).await
    }

    /// Takes the writer lock. The events are recorded under the name `who`.
    pub async fn begin_as<'a>(&'a self, who: &'a str) -> Result<Driver<'a>> {
        Driver::begin(self, &Actor::Nobody, Some(who)).await
    }

    /// Takes the writer lock. The events are recorded under the name `who`, and the audit log names `actor`.
    pub async fn begin_for<'a>(&'a self, actor: &Actor, who: &'a str) -> Result<Driver<'a>> {
        Driver::begin(self, actor, Some(who)).await
    }

    /// Waits until an `http` step has queued a delivery.
    pub async fn wait_for_http_step(&self) {
        self.context.has_http_request.notified().await;
    }

    pub(crate) fn context(&self) -> &DriverContext {
        &self.context
    }

    /// Leaves requests to the task `step-targets`, for a caller that must not wait for the index.
    pub(crate) fn queue_requests(&self, requests: Vec<TargetRequest>) {
        if !requests.is_empty() {
            lock(&self.queued).extend(requests);
            self.has_queued.notify_one();
        }
    }

    /// Answers the requests, and those that follow from the answers. The first events are recorded under `who`.
    ///
    /// If one execution's requests fail, the others' are still answered, and its steps ask again at their `wake_at`.
    pub(crate) async fn answer_requests(&self, requests: Vec<TargetRequest>, who: Option<&str>) -> Result<()> {
        let mut outcome = Ok(());
        let mut requests = requests;
        let mut who = who;
        while !requests.is_empty() {
            let mut by_execution = BTreeMap::<ExecutionId, Vec<_>>::new();
            for request in std::mem::take(&mut requests) {
                by_execution.entry(request.execution).or_default().push(request);
            }
            for (execution, own_requests) in by_execution {
                match self.answer_execution(execution, own_requests, who).await {
                    Ok(further) => requests.extend(further),
                    Err(error) => outcome = outcome.and(Err(error)),
                }
            }
            who = None;
        }
        outcome
    }

    async fn answer_execution(
        &self,
        execution: ExecutionId,
        requests: Vec<TargetRequest>,
        who: Option<&str>,
    ) -> Result<Vec<TargetRequest>> {
        let mut answers = Vec::new();
        for request in requests {
            answers.push(request.answer(&self.index).await?);
        }
        let mut driver = Driver::begin(self, &Actor::Nobody, who).await?;
        driver.give_targets(execution, answers).await?;
        driver.commit_transaction().await
    }
}

/// The task that answers the requests which agents' messages and timers have queued.
///
/// It is a task of its own because the first use of a fact makes the index read every node, which can take seconds.
pub(crate) struct TargetSelection(Arc<Executor>);

impl TargetSelection {
    pub fn new(executor: Arc<Executor>) -> Self {
        Self(executor)
    }
}

#[async_trait::async_trait]
impl Task for TargetSelection {
    fn name(&self) -> String {
        "step-targets".into()
    }

    async fn run(&mut self) -> Result<Duration> {
        let requests = std::mem::take(&mut *lock(&self.0.queued));
        self.0.answer_requests(requests, None).await?;
        Ok(IDLE_WAIT)
    }

    async fn wake_up(&mut self) {
        self.0.has_queued.notified().await;
    }

    fn max_backoff(&self) -> Duration {
        Duration::from_secs(1)
    }
}
