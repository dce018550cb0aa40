//! Says and does for a host what its agent would, for as long as one connection lasts.

use std::collections::HashMap;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use thenward_agent::actions::{self, Host, Job, Output, Stop};
use thenward_agent::{facts, tasks};
use thenward_model::executions::execution::JobId;
use thenward_model::executions::protocol::{Capabilities, Ending, FromAgent, Hello, Order, Outcome, PROBE_LIMIT};
use thenward_model::executions::ssh::AGENT_VERSION;
use thenward_model::executions::workflow::{Action, Check, NodeChange};
use tokio::sync::{Semaphore, mpsc, watch};
use tokio::task::JoinSet;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::runner::Request;
use crate::survey::{Survey, survey};
use crate::{Connection, Remote};

/// For the tasks and the disabled lock.
const GLANCE: Duration = Duration::from_secs(60);
/// Soon, since output may hold secrets, and not at once, which would compete with the next jobs.
const TIDY_AFTER: Duration = Duration::from_secs(10);
/// OpenSSH allows ten sessions on a connection, and a job needs two.
const PROBES_AT_ONCE: usize = 3;

type Outbox = mpsc::UnboundedSender<FromAgent>;

/// Dropping it leaves its jobs' programs running, for the next connection to take up.
pub struct Node {
    connection: Arc<Connection>,
    survey: watch::Receiver<Survey>,
    outbox: Outbox,
    chores: mpsc::UnboundedSender<Chore>,
    cancels: HashMap<JobId, CancellationToken>,
    probes: Arc<Semaphore>,
    tasks: JoinSet<()>,
}

pub struct Assignment {
    pub order: Order,
    /// How much output the server has, if it knows that the job has started.
    pub output_from: Option<u64>,
    /// What a `bootstrap` runs.
    pub bootstrap: Option<String>,
}

enum Chore {
    Glance,
    Survey,
    Tidy(JobId),
}

/// Passes a job's output on.
struct Relay {
    job: JobId,
    sent: u64,
    outbox: Outbox,
}

impl Node {
    /// Its first message is its `Hello`.
    pub async fn meet(
        connection: Arc<Connection>,
        name: &str,
    ) -> anyhow::Result<(Self, mpsc::UnboundedReceiver<FromAgent>)> {
        let (surveyed, survey) = watch::channel(survey(&connection, name).await?);
        let (outbox, messages) = mpsc::unbounded_channel();
        let (chores, asked) = mpsc::unbounded_channel();
        let mut tasks = JoinSet::new();
        tasks.spawn(keep_house(connection.clone(), name.to_owned(), surveyed, outbox.clone(), asked));
        let probes = Semaphore::new(PROBES_AT_ONCE).into();
        Ok((Self { connection, survey, outbox, chores, cancels: HashMap::new(), probes, tasks }, messages))
    }

    pub fn start(&mut self, assignment: Assignment) {
        let job = assignment.order.job;
        let spec = assignment.order.action.as_ref().ok().map(|action| action.kind().spec());
        let chore = spec.and_then(|spec| match spec.changes {
            NodeChange::Facts => Some(Chore::Survey),
            NodeChange::DisabledLock => Some(Chore::Glance),
            NodeChange::Nothing => None,
        });
        let remote = Remote {
            journal: spec
                .is_none_or(|spec| spec.needs_ssh_journal)
                .then(|| self.connection.login.data.join(folder_of(job))),
            puppet: self.survey.borrow().puppet.clone(),
            cancelled: self.cancels.entry(job).or_default().clone(),
            ..Remote::new(self.connection.clone(), assignment.order.finish_within)
        };
        let tools = self.survey.borrow().tools.clone();
        let outbox = self.outbox.clone();
        let chores = self.chores.clone();
        self.spawn(async move {
            let outcome = work(Arc::new(remote), tools, assignment, &outbox).await;
            outbox.send(FromAgent::Finished { job, outcome }).ok();
            chore.map(|chore| chores.send(chore));
        });
    }

    pub fn cancel(&mut self, job: JobId) {
        self.cancels.entry(job).or_default().cancel();
    }

    /// Its outcome is stored.
    pub fn forget(&mut self, job: JobId) {
        self.cancels.remove(&job);
        self.chores.send(Chore::Tidy(job)).ok();
    }

    pub fn probe(&mut self, name: String, check: Option<Check>) {
        let connection = self.connection.clone();
        let tools = self.survey.borrow().tools.clone();
        let outbox = self.outbox.clone();
        let probes = self.probes.clone();
        self.spawn(async move {
            let _turn = probes.acquire().await;
            let reading = actions::probe(Arc::new(Remote::new(connection, PROBE_LIMIT)), tools, check).await;
            outbox.send(FromAgent::Probed { name, reading }).ok();
        });
    }

    fn spawn(&mut self, task: impl Future<Output = ()> + Send + 'static) {
        while self.tasks.try_join_next().is_some() {}
        self.tasks.spawn(task);
    }
}

fn folder_of(job: JobId) -> String {
    format!("jobs/{job}")
}

async fn work(remote: Arc<Remote>, tools: actions::Tools, assignment: Assignment, outbox: &Outbox) -> Outcome {
    let Assignment { order, output_from, bootstrap } = assignment;
    let ask = async |verb| match &remote.journal {
        Some(folder) => Some(Request::new(verb, folder).ask(&remote.connection).await.is_ok()),
        None => None,
    };
    let refusal = match &order.action {
        _ if remote.is_cancelled() => Some(Outcome::because(Ending::Cancelled, "Cancelled before it started")),
        Err(why) => Some(Outcome::failed(why)),
        _ if order.start_within.is_zero() && output_from.is_none() => Some(Outcome::failed(Order::TOO_LATE)),
        _ => None,
    };
    // A converge may be waiting for Puppet's own run, and has then started with nothing in the journal.
    let starts_at_once =
        remote.journal.is_none() || order.action.as_ref().is_ok_and(|action| action.kind().spec().waits_for_puppet);
    let is_resumed = match refusal {
        Some(outcome) if ask("decline").await != Some(false) => return outcome,
        Some(_) if order.action.is_err() => return Stop::Lost.into(),
        Some(_) => true,
        // Running a task attaches to it if it has started, so only the others need ask.
        None if output_from.is_none() && matches!(order.action, Ok(Action::Task(_))) => false,
        None => ask("started").await == Some(true),
    };
    if output_from.is_some() && !is_resumed && !starts_at_once {
        return Outcome::because(Ending::Unknown, "The job started, and the node's journal has lost it");
    }
    if starts_at_once {
        remote.started.cancel();
    }

    let job = order.job;
    let sent = output_from.unwrap_or(0);
    let boot_id_file = tools.boot_id_file.clone();
    let mut output = Output::after(Relay { job, sent, outbox: outbox.clone() }, sent);
    if is_resumed && sent > 0 {
        output.say("\n[The connection was lost. This is the output again, from its start.]");
    }
    let mut doing = Job::new(remote.clone(), tools, output, remote.deadline);
    doing.is_resumed = is_resumed;
    doing.bootstrap = bootstrap;
    let announcing = async {
        remote.started.cancelled().await;
        outbox.send(FromAgent::Started { job }).ok();
        std::future::pending().await
    };
    let performing = async {
        match doing.perform(order).await {
            Some(outcome) => outcome,
            None => await_boot(&remote, boot_id_file).await,
        }
    };
    tokio::select! {
        biased;
        outcome = announcing => outcome,
        outcome = performing => outcome,
    }
}

async fn await_boot(remote: &Remote, boot_id_file: PathBuf) -> Outcome {
    let Ok(before) = remote.read(&remote.scratch("boot")).await else { return Stop::Lost.into() };
    while remote.read(&boot_id_file).await.ok().is_none_or(|now| now.is_empty() || now == before) {
        if remote.is_cancelled() {
            return Outcome::because(Ending::Cancelled, "Cancelled, though the node has been told to reboot");
        } else if Instant::now() >= remote.deadline {
            return Outcome::failed("The node was told to reboot, and has not");
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    Outcome::succeeded()
}

/// Keeps the `Hello` fresh, and the journal small.
async fn keep_house(
    connection: Arc<Connection>,
    name: String,
    surveyed: watch::Sender<Survey>,
    outbox: Outbox,
    mut asked: mpsc::UnboundedReceiver<Chore>,
) {
    let remote = Remote::new(connection.clone(), GLANCE);
    let mut told = None;
    let mut survey_at = Instant::now() + facts::REFRESH;
    let mut recorded = Vec::new();
    loop {
        if Instant::now() >= survey_at {
            survey_at = Instant::now() + facts::REFRESH;
            match survey(&connection, &name).await {
                Ok(fresh) => drop(surveyed.send_replace(fresh)),
                Err(error) => tracing::warn!(node = name, "{error:#}"),
            }
        }
        let tools = surveyed.borrow().tools.clone();
        let facts = surveyed.borrow().facts.clone();
        let disabled = tools.switch.read(&remote).await.map(Into::into);
        let hello = Hello {
            version: AGENT_VERSION.into(),
            facts,
            tasks: tasks::list(&tools.tasks),
            disabled,
            capabilities: Capabilities::current(),
        };
        if told.replace(hello.clone()).as_ref() != Some(&hello) {
            outbox.send(FromAgent::Hello(hello)).ok();
        }
        if !recorded.is_empty() {
            let request = recorded
                .drain(..)
                .fold(Request::new("tidy", &connection.login.data), |request, job| request.and(folder_of(job)));
            request.and("end").ask(&connection).await.ok();
        }
        let mut glance_at = Instant::now() + GLANCE;
        while let Ok(Some(chore)) = tokio::time::timeout_at(glance_at, asked.recv()).await {
            match chore {
                Chore::Tidy(job) => {
                    recorded.push(job);
                    glance_at = glance_at.min(Instant::now() + TIDY_AFTER);
                }
                Chore::Glance => break,
                Chore::Survey => {
                    survey_at = Instant::now();
                    break;
                }
            }
        }
    }
}

impl io::Write for Relay {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let from = self.sent;
        let text = String::from_utf8_lossy(bytes).into_owned();
        self.sent += bytes.len() as u64;
        self.outbox.send(FromAgent::Output { job: self.job, from, to: self.sent, text }).ok();
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
