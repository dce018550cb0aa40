//! The interface between a connection and the code that does the node's jobs.

use std::sync::Arc;
use std::time::Duration;

use thenward_model::executions::execution::JobId;
use thenward_model::executions::protocol::{FromAgent, Order, PackageList};
use thenward_model::executions::workflow::{Check, NodeChange};
use thenward_model::machines::health::Reading;
use tokio::sync::mpsc;

use crate::follower::Follower;
use crate::hello::{HelloUpdater, Refresh};
use crate::journal::Journal;
use crate::local::Local;
use crate::supervisor::JobSettings;

/// The queue of messages to the server.
pub type Outbox = mpsc::Sender<FromAgent>;

/// Does a node's jobs and probes. A benchmark has its own worker, to fit thousands of connections into one process.
pub trait Worker: Clone + Send + Sync + 'static {
    /// Starts the job unless it has already started, and reports on it until it ends.
    fn run(self, order: Order, outbox: Outbox) -> impl Future<Output = anyhow::Result<()>> + Send;

    /// Reports on a job that the server knows to have started.
    fn follow(self, job: JobId, output_from: u64, outbox: Outbox) -> impl Future<Output = anyhow::Result<()>> + Send;

    /// Runs a check once, or with no check reads the node's load.
    fn probe(self, check: Option<Check>) -> impl Future<Output = Reading> + Send;

    /// Lists the node's packages, if it has a package manager.
    fn packages(self) -> impl Future<Output = Option<PackageList>> + Send {
        std::future::ready(None)
    }

    fn cancel(&self, job: JobId) -> anyhow::Result<()>;

    /// Notes that the server has stored the job's outcome, so that its output is no longer needed.
    fn recorded(&self, job: JobId);

    /// Removes old records. It is called before each connection.
    fn tidy(&self);

    /// Hears that the server was restored from a backup, whose time is counted from 1970.
    fn on_restored_server(&self, _backup_time: Duration) {}
}

/// The agent's worker, which runs each job under a supervisor and records it in the journal.
#[derive(Clone)]
pub(crate) struct JournalWorker {
    pub journal: Journal,
    pub settings: Arc<JobSettings>,
    pub updater: HelloUpdater,
}

impl JournalWorker {
    fn follower(&self, job: JobId, outbox: Outbox) -> Follower {
        Follower { job, entry: self.journal.entry(job), outbox }
    }
}

impl Worker for JournalWorker {
    async fn run(self, order: Order, outbox: Outbox) -> anyhow::Result<()> {
        let changes_facts = order.action.as_ref().is_ok_and(|action| action.kind().spec().changes == NodeChange::Facts);
        self.follower(order.job, outbox).run(order, &self.settings).await?;
        self.updater.request(if changes_facts { Refresh::FilesAndFacts } else { Refresh::Files });
        Ok(())
    }

    async fn follow(self, job: JobId, output_from: u64, outbox: Outbox) -> anyhow::Result<()> {
        self.follower(job, outbox).follow(output_from).await
    }

    async fn probe(self, check: Option<Check>) -> Reading {
        crate::actions::probe(Arc::new(Local::default()), self.settings.tools.clone(), check).await
    }

    async fn packages(self) -> Option<PackageList> {
        crate::packages::list_local().await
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

    fn on_restored_server(&self, backup_time: Duration) {
        let settings = self.settings.clone();
        tokio::spawn(async move {
            if let Err(error) = settings.credentials.offer_crl(backup_time).await {
                tracing::warn!("Cannot offer Puppet's CRL to the restored server: {error:#}");
            }
        });
    }
}
