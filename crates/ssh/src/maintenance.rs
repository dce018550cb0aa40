//! The background task of an SSH node, which keeps its `Hello` up to date and its journal small.

use std::sync::Arc;
use std::time::Duration;

use thenward_agent::{facts, updates};
use thenward_model::executions::execution::JobId;
use thenward_model::executions::protocol::{Capabilities, FromAgent, Hello};
use thenward_model::executions::ssh::AGENT_VERSION;
use thenward_model::fleet::updates::UpdateReport;
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, timeout_at};

use crate::job::journal_folder;
use crate::node::Outbox;
use crate::runner::Request;
use crate::survey::{Survey, survey};
use crate::{Connection, Remote};

/// How often the tasks and the disabled lock are read again.
const HELLO_REFRESH_INTERVAL: Duration = Duration::from_secs(60);
/// How long a recorded job's files stay. Output may hold secrets, but removing it at once would slow the next jobs.
const CLEAN_UP_DELAY: Duration = Duration::from_secs(10);

pub(crate) enum MaintenanceRequest {
    /// Read the tasks and the disabled lock again now.
    RefreshHello,
    /// Survey the host again now, which gathers its facts too.
    Survey,
    /// Remove this job's output from the host soon.
    CleanUp(JobId),
}

/// The state of the background task.
pub(crate) struct Maintenance {
    connection: Arc<Connection>,
    name: String,
    survey: watch::Sender<Survey>,
    outbox: Outbox,
    last_hello: Option<Hello>,
    updates: Option<Box<UpdateReport>>,
    /// Whether the host has been surveyed since its updates were last listed.
    are_updates_due: bool,
    next_survey_at: Instant,
    jobs_to_clean_up: Vec<JobId>,
}

impl Maintenance {
    pub fn new(connection: Arc<Connection>, name: &str, survey: watch::Sender<Survey>, outbox: Outbox) -> Self {
        Self {
            connection,
            name: name.to_owned(),
            survey,
            outbox,
            last_hello: None,
            updates: None,
            are_updates_due: true,
            next_survey_at: Instant::now() + facts::REFRESH_INTERVAL,
            jobs_to_clean_up: Vec::new(),
        }
    }

    /// Does rounds of maintenance until the task is aborted.
    pub async fn run(mut self, mut requests: mpsc::UnboundedReceiver<MaintenanceRequest>) {
        loop {
            self.survey_if_due().await;
            self.send_hello_if_changed().await;
            self.list_updates_if_due().await;
            self.clean_up_jobs().await;
            self.wait_for_next_round(&mut requests).await;
        }
    }

    async fn survey_if_due(&mut self) {
        if Instant::now() < self.next_survey_at {
            return;
        }
        self.next_survey_at = Instant::now() + facts::REFRESH_INTERVAL;
        self.are_updates_due = true;
        match survey(&self.connection, &self.name).await {
            Ok(fresh) => {
                self.survey.send_replace(fresh);
            }
            Err(error) => tracing::warn!(node = self.name, "{error:#}"),
        }
    }

    /// The package manager may be slow, so the updates follow in a second hello.
    async fn list_updates_if_due(&mut self) {
        let patching = self.survey.borrow().tools.patching.clone();
        if std::mem::take(&mut self.are_updates_due) && patching.is_allowed {
            self.updates = patching.survey(&Remote::new(self.connection.clone(), updates::SURVEY_TIMEOUT)).await;
            self.send_hello_if_changed().await;
        }
    }

    async fn send_hello_if_changed(&mut self) {
        let tools = self.survey.borrow().tools.clone();
        let facts = self.survey.borrow().facts.clone();
        let remote = Remote::new(self.connection.clone(), HELLO_REFRESH_INTERVAL);
        let disabled = tools.disabled_lock.read(&remote).await.map(Into::into);
        let hello = Hello {
            version: AGENT_VERSION.into(),
            facts,
            tasks: tools.tasks.list(),
            allows_commands: tools.allows_commands,
            disabled,
            capabilities: Capabilities::current(),
            packages_digest: self.survey.borrow().packages_digest.clone(),
            updates: self.updates.clone(),
        };
        if self.last_hello.as_ref() != Some(&hello) {
            self.last_hello = Some(hello.clone());
            self.outbox.send(FromAgent::Hello(hello)).ok();
        }
    }

    async fn clean_up_jobs(&mut self) {
        if self.jobs_to_clean_up.is_empty() {
            return;
        }
        let mut request = Request::new("tidy", &self.connection.login.data);
        for job in self.jobs_to_clean_up.drain(..) {
            request = request.field(journal_folder(job));
        }
        request.field("end").call(&self.connection).await.ok();
    }

    async fn wait_for_next_round(&mut self, requests: &mut mpsc::UnboundedReceiver<MaintenanceRequest>) {
        let mut next_round_at = Instant::now() + HELLO_REFRESH_INTERVAL;
        while let Ok(Some(request)) = timeout_at(next_round_at, requests.recv()).await {
            match request {
                MaintenanceRequest::CleanUp(job) => {
                    self.jobs_to_clean_up.push(job);
                    next_round_at = next_round_at.min(Instant::now() + CLEAN_UP_DELAY);
                }
                MaintenanceRequest::RefreshHello => return,
                MaintenanceRequest::Survey => {
                    self.next_survey_at = Instant::now();
                    return;
                }
            }
        }
    }
}
