//! What a connection needs of its node: something that does the jobs.

use std::sync::Arc;

use thenward_model::executions::execution::JobId;
use thenward_model::executions::protocol::{FromAgent, Order};
use thenward_model::executions::workflow::{Check, NodeChange};
use thenward_model::machines::health::Reading;
use tokio::sync::mpsc;

use crate::facts::Gatherer;
use crate::follower::Follower;
use crate::journal::Journal;
use crate::local::Local;
use crate::supervisor::Kit;

pub type Outbox = mpsc::Sender<FromAgent>;

/// A benchmark has its own, to fit thousands of connections into one process.
pub trait Worker: Clone + Send + Sync + 'static {
    /// Starts the job unless it has been, and reports on it until it ends.
    fn run(self, order: Order, outbox: Outbox) -> impl Future<Output = anyhow::Result<()>> + Send;

    /// Reports on a job that the server knows to have started.
    fn follow(self, job: JobId, output_from: u64, outbox: Outbox) -> impl Future<Output = anyhow::Result<()>> + Send;

    fn probe(self, check: Option<Check>) -> impl Future<Output = Reading> + Send;

    fn cancel(&self, job: JobId) -> anyhow::Result<()>;

    /// The server has stored the job's outcome.
    fn recorded(&self, job: JobId);

    /// Called before each connection.
    fn tidy(&self);
}

/// Runs each job under a supervisor, by the journal.
#[derive(Clone)]
pub(crate) struct Journalled {
    pub journal: Journal,
    pub kit: Arc<Kit>,
    pub facts: Gatherer,
}

impl Journalled {
    fn follower(&self, job: JobId, outbox: Outbox) -> Follower {
        Follower { job, entry: self.journal.entry(job), outbox }
    }
}

impl Worker for Journalled {
    async fn run(self, order: Order, outbox: Outbox) -> anyhow::Result<()> {
        let changes_facts = order.action.as_ref().is_ok_and(|action| action.kind().spec().changes == NodeChange::Facts);
        self.follower(order.job, outbox).run(order, &self.kit).await.inspect(|()| self.facts.job_ended(changes_facts))
    }

    async fn follow(self, job: JobId, output_from: u64, outbox: Outbox) -> anyhow::Result<()> {
        self.follower(job, outbox).follow(output_from).await
    }

    async fn probe(self, check: Option<Check>) -> Reading {
        crate::actions::probe(Arc::new(Local::default()), self.kit.tools.clone(), check).await
    }

    fn cancel(&self, job: JobId) -> anyhow::Result<()> {
        Ok(self.journal.entry(job).cancel()?)
    }

    fn recorded(&self, job: JobId) {
        self.journal.entry(job).shrink();
    }

    fn tidy(&self) {
        self.journal.prune();
    }
}
