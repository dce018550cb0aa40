//! An agent that keeps its journal in memory, and whose jobs end when the test says so.

use futures_util::FutureExt;
use thenward_model::executions::execution::JobId;
use thenward_model::executions::protocol::{FromAgent, FromServer, Hello, JobEnding, Order, Outcome, PackageList};
use thenward_model::executions::workflow::Action;
use thenward_model::fleet::run::{Report, RunState};
use thenward_pki::Peer;
use thenward_services::{AgentSession, Services};
use thenward_store::Clock;

pub struct FakeAgent {
    /// What it says when it connects.
    pub hello: Hello,
    /// Every job that it has been sent, oldest first.
    pub journal: Vec<JournalEntry>,
    /// The name of every probe that it has been sent.
    pub probes: Vec<String>,
    /// What it answers when it is asked for its packages, and how often it has been asked.
    pub packages: Option<PackageList>,
    pub times_listed: u32,
    /// Why the server last hung up on it, if it has.
    pub hang_up_reason: Option<String>,
    peer: Peer,
    clock: Clock,
    session: Option<AgentSession>,
}

pub struct JournalEntry {
    pub job: JobId,
    /// The job's action, or the server's reason not to start it.
    pub action: Result<Action, String>,
    pub outcome: Option<Outcome>,
    /// Whether the server has confirmed that it stored the outcome.
    pub is_recorded: bool,
}

impl FakeAgent {
    pub fn new(peer: Peer, clock: Clock) -> Self {
        let hello = Hello { version: "test".into(), ..Hello::default() };
        Self {
            hello,
            journal: Vec::new(),
            probes: Vec::new(),
            packages: None,
            times_listed: 0,
            hang_up_reason: None,
            peer,
            clock,
            session: None,
        }
    }

    pub fn is_connected(&self) -> bool {
        self.session.is_some()
    }

    pub fn is_busy(&self) -> bool {
        self.journal.iter().any(|entry| entry.outcome.is_none())
    }

    /// Connects and says hello. A refusal is kept as the reason of a hang-up.
    pub async fn connect(&mut self, services: &Services) {
        self.session = None;
        match services.agents.admit_agent(Some(self.peer.clone()), &self.peer.name).await {
            Ok(session) => self.session = Some(session),
            Err(refusal) => self.hang_up_reason = Some(refusal.to_string()),
        }
        self.send(FromAgent::Hello(self.hello.clone())).await;
    }

    pub async fn disconnect(&mut self) {
        if let Some(session) = self.session.take() {
            session.end().await;
        }
    }

    /// Sends a message, which is lost if the agent is not connected.
    pub async fn send(&mut self, message: FromAgent) {
        if let Some(session) = &mut self.session {
            session.hear(message).await.unwrap();
        }
    }

    /// Ends the oldest job that is running. A converge also reports a run.
    pub async fn finish(&mut self, ending: JobEnding) {
        let position = self.journal.iter().position(|entry| entry.outcome.is_none()).expect("a job is running");
        let is_converge = matches!(self.journal[position].action, Ok(Action::Converge(_)));
        let report = match ending {
            JobEnding::Succeeded if is_converge => Some(self.report(RunState::Unchanged)),
            JobEnding::Failed if is_converge => Some(self.report(RunState::Failed)),
            _ => None,
        };
        let reason = (ending != JobEnding::Succeeded).then(|| "As the test said".to_owned());
        self.journal[position].outcome = Some(Outcome { ending, reason, report, ..Outcome::succeeded() });
        self.report_on(position).await;
    }

    /// Tells the server how the job at a position in the journal stands. Doing that again is a repeated message.
    pub async fn report_on(&mut self, position: usize) {
        let JournalEntry { job, action, outcome, .. } = &self.journal[position];
        let started = action.is_ok().then_some(FromAgent::Started { job: *job });
        let finished = outcome.clone().map(|outcome| FromAgent::Finished { job: *job, outcome });
        for message in started.into_iter().chain(finished) {
            self.send(message).await;
        }
    }

    /// Acts on all that the server has for it. The result is whether there was anything.
    pub async fn answer_server(&mut self) -> bool {
        let mut was_prompted = false;
        while let Some(session) = &mut self.session
            && let Some(prompt) = tokio::task::unconstrained(session.next_prompt()).now_or_never()
        {
            was_prompted = true;
            match session.answer(prompt).await {
                Ok(messages) => {
                    for message in messages {
                        self.obey(message).await;
                    }
                }
                Err(reason) => {
                    self.hang_up_reason = Some(reason.to_string());
                    self.disconnect().await;
                }
            }
        }
        was_prompted
    }

    async fn obey(&mut self, message: FromServer) {
        match message {
            FromServer::Run(order) => {
                let Order { job, action, .. } = *order;
                self.add_job(job, action).await;
            }
            FromServer::Follow { job, .. } => self.report_on(self.position_of(job).unwrap()).await,
            FromServer::Cancel { job } => {
                let Some(position) = self.position_of(job) else { return };
                self.journal[position].outcome.get_or_insert(Outcome::because(JobEnding::Cancelled, "It was stopped"));
                self.report_on(position).await;
            }
            FromServer::Recorded { job } => {
                let position = self.position_of(job).unwrap();
                self.journal[position].is_recorded = true;
            }
            FromServer::Probe { name, .. } => self.probes.push(name),
            FromServer::ListPackages => {
                self.times_listed += 1;
                self.send(FromAgent::Packages(self.packages.clone().unwrap())).await;
            }
            FromServer::Pace(_) => {}
        }
    }

    /// Starts a job, unless the journal already has it, and reports on it.
    async fn add_job(&mut self, job: JobId, action: Result<Action, String>) {
        if self.position_of(job).is_none() {
            let outcome = action.clone().err().map(Outcome::failed);
            self.journal.push(JournalEntry { job, action, outcome, is_recorded: false });
        }
        self.report_on(self.position_of(job).unwrap()).await;
    }

    fn position_of(&self, job: JobId) -> Option<usize> {
        self.journal.iter().position(|entry| entry.job == job)
    }

    fn report(&self, state: RunState) -> Report {
        Report {
            state,
            started_at: self.clock.now(),
            finished_at: self.clock.now(),
            noop: false,
            environment: None,
            code_version: None,
            message: None,
            resources: None,
            uuid: None,
        }
    }
}
