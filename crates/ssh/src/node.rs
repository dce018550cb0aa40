//! Acts as a host's agent, for as long as one connection lasts.

use std::collections::HashMap;
use std::sync::Arc;

use thenward_agent::actions;
use thenward_model::executions::execution::JobId;
use thenward_model::executions::protocol::{FromAgent, PROBE_TIMEOUT};
use thenward_model::executions::workflow::{Check, NodeChange};
use tokio::sync::{Semaphore, mpsc, watch};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::maintenance::{Maintenance, MaintenanceRequest};
use crate::survey::{Survey, list_packages, survey};
use crate::{Assignment, Connection, Remote, job};

/// OpenSSH allows ten sessions on a connection, and a job needs two of them.
const MAX_CONCURRENT_PROBES: usize = 3;

/// The queue of messages that an agent would send to the server.
pub(crate) type Outbox = mpsc::UnboundedSender<FromAgent>;

/// Stands in for the agent of a host that is reached over SSH.
///
/// Dropping it leaves its jobs' programs running on the host, for the next connection to resume.
pub struct Node {
    connection: Arc<Connection>,
    survey: watch::Receiver<Survey>,
    outbox: Outbox,
    maintenance: mpsc::UnboundedSender<MaintenanceRequest>,
    cancellations: HashMap<JobId, CancellationToken>,
    probe_slots: Arc<Semaphore>,
    tasks: JoinSet<()>,
}

impl Node {
    /// Surveys the host, and returns the node with the receiver of its messages. The first message is its `Hello`.
    pub async fn meet(
        connection: Arc<Connection>,
        name: &str,
    ) -> anyhow::Result<(Self, mpsc::UnboundedReceiver<FromAgent>)> {
        let (survey_sender, survey) = watch::channel(survey(&connection, name).await?);
        let (outbox, messages) = mpsc::unbounded_channel();
        let (maintenance, requests) = mpsc::unbounded_channel();
        let mut tasks = JoinSet::new();
        tasks.spawn(Maintenance::new(connection.clone(), name, survey_sender, outbox.clone()).run(requests));
        let probe_slots = Arc::new(Semaphore::new(MAX_CONCURRENT_PROBES));
        let node = Self { connection, survey, outbox, maintenance, cancellations: HashMap::new(), probe_slots, tasks };
        Ok((node, messages))
    }

    /// Starts or resumes a job in the background.
    pub fn start(&mut self, assignment: Assignment) {
        let job = assignment.order.job;
        let spec = assignment.order.action.as_ref().ok().map(|action| action.kind().spec());
        // An order to fail also needs the journal, which says whether the job has already started.
        let needs_journal = spec.is_none_or(|spec| spec.needs_ssh_journal);
        let follow_up = spec.and_then(|spec| match spec.changes {
            NodeChange::Facts => Some(MaintenanceRequest::Survey),
            NodeChange::DisabledLock => Some(MaintenanceRequest::RefreshHello),
            NodeChange::Nothing => None,
        });
        let remote = Remote {
            journal: needs_journal.then(|| self.connection.login.data.join(job::journal_folder(job))),
            puppet: self.survey.borrow().puppet.clone(),
            cancelled: self.cancellations.entry(job).or_default().clone(),
            ..Remote::new(self.connection.clone(), assignment.order.finish_within)
        };
        let tools = self.survey.borrow().tools.clone();
        let outbox = self.outbox.clone();
        let maintenance = self.maintenance.clone();
        self.spawn(async move {
            let outcome = job::run(Arc::new(remote), tools, assignment, &outbox).await;
            outbox.send(FromAgent::Finished { job, outcome }).ok();
            if let Some(request) = follow_up {
                maintenance.send(request).ok();
            }
        });
    }

    pub fn cancel(&mut self, job: JobId) {
        self.cancellations.entry(job).or_default().cancel();
    }

    /// Notes that the server has stored the job's outcome, so that its output can be removed from the host.
    pub fn forget(&mut self, job: JobId) {
        self.cancellations.remove(&job);
        self.maintenance.send(MaintenanceRequest::CleanUp(job)).ok();
    }

    /// Runs a check once in the background, or with no check reads the host's load.
    pub fn probe(&mut self, name: String, check: Option<Check>) {
        let connection = self.connection.clone();
        let tools = self.survey.borrow().tools.clone();
        let outbox = self.outbox.clone();
        let probe_slots = self.probe_slots.clone();
        self.spawn(async move {
            let _slot = probe_slots.acquire().await;
            let reading = actions::probe(Arc::new(Remote::new(connection, PROBE_TIMEOUT)), tools, check).await;
            outbox.send(FromAgent::Probed { name, reading }).ok();
        });
    }

    /// Lists the host's packages in the background.
    pub fn send_packages(&mut self) {
        let connection = self.connection.clone();
        let outbox = self.outbox.clone();
        let probe_slots = self.probe_slots.clone();
        self.spawn(async move {
            let _slot = probe_slots.acquire().await;
            if let Some(list) = list_packages(connection).await {
                outbox.send(FromAgent::Packages(list)).ok();
            }
        });
    }

    fn spawn(&mut self, task: impl Future<Output = ()> + Send + 'static) {
        // Tasks that have ended are collected first, so that the set does not grow.
        while self.tasks.try_join_next().is_some() {}
        self.tasks.spawn(task);
    }
}
