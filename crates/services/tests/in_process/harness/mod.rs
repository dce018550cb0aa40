//! One server, and the fleet around it.

mod agent;
mod compiler;
mod provider;
mod queries;

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use chrono::{DateTime, Utc};
use futures_util::FutureExt;
use thenward_model::core::event::{Event, EventKind};
use thenward_model::core::list::{MAX_LIMIT, Paging};
use thenward_model::executions::execution::{Control, Execution, ExecutionId, ExecutionState};
use thenward_model::executions::protocol::JobEnding;
use thenward_model::executions::start::Start;
use thenward_pki::{Authority, Issued};
use thenward_services::tasks::Task;
use thenward_services::{Actor, Application, ProviderSettings, Result, SaveOptions, Services, Settings};
use thenward_store::{Clock, Location, Store};

pub use self::agent::FakeAgent;
pub use self::compiler::FakeCompiler;
pub use self::provider::FakeProvider;

pub const ADMIN: &Actor = &Actor::CommandLine;
/// The name of the fake provider in the settings.
const PROVIDER: &str = "cloud";
/// The tasks that `settle` runs, in the order in which work passes between them.
const SETTLING_TASKS: [&str; 6] = ["agent-messages", "owners", "timers", "step-targets", "triggers", "provider:cloud"];
/// A provider's answer takes one round to arrive and one more to be stored, and neither need be an event.
const QUIET_ROUNDS_WITH_MACHINES: u32 = 3;

/// Every test starts at this moment, so that none depends on the date.
static START: LazyLock<DateTime<Utc>> = LazyLock::new(|| "2030-01-07T00:00:00Z".parse().unwrap());
static AUTHORITY: LazyLock<Authority> = LazyLock::new(|| Authority::generate(*START).unwrap());

/// Declares a test on SQLite for each `async fn(Site)`, and with the `lab` feature one on PostgreSQL too.
macro_rules! on_both_databases {
    ($($test:ident),* $(,)?) => {
        mod sqlite {
            $(#[test]
            fn $test() {
                crate::harness::run(async { super::$test(crate::harness::Site::on_sqlite().await).await });
            })*
        }

        #[cfg(feature = "lab")]
        mod postgres {
            $(#[test]
            fn $test() {
                crate::harness::run(async { super::$test(crate::harness::Site::on_postgres().await).await });
            })*
        }
    };
}

/// Runs a test as a Tokio task, because the store checks the transaction rule only for tasks.
pub fn run<T: 'static>(test: impl Future<Output = T> + 'static) -> T {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let local = tokio::task::LocalSet::new();
    let task = local.spawn_local(test);
    local.block_on(&runtime, task).unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
}

pub struct Site {
    pub services: Services,
    pub store: Store,
    pub agents: BTreeMap<String, FakeAgent>,
    pub provider: Arc<FakeProvider>,
    pub compiler: Arc<FakeCompiler>,
    /// The cap on Puppet runs that the next restart takes up.
    pub cap: Option<u32>,
    tasks: BTreeMap<String, Box<dyn Task>>,
    _folder: Option<tempfile::TempDir>,
}

impl Site {
    pub async fn on_sqlite() -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self::open(&Location::in_folder(folder.path()), Some(folder)).await
    }

    #[cfg(feature = "lab")]
    pub async fn on_postgres() -> Self {
        let url = thenward_store::testing::new_postgres_database().await;
        Self::open(&Location::from_url(&url).unwrap(), None).await
    }

    async fn open(location: &Location, folder: Option<tempfile::TempDir>) -> Self {
        let store = Store::open(location).await.unwrap().with_clock(Clock::manual(*START));
        let provider = Arc::new(FakeProvider::default());
        let compiler = Arc::new(FakeCompiler::default());
        let (services, tasks) = start_server(&store, None, &provider, &compiler).await;
        Self { services, store, agents: BTreeMap::new(), provider, compiler, cap: None, tasks, _folder: folder }
    }

    /// Starts another site with this one's provider and time, on a new SQLite database that `fill` has loaded.
    pub async fn beside(&self, fill: impl AsyncFnOnce(&Store)) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::open(&Location::in_folder(folder.path())).await.unwrap();
        let store = store.with_clock(Clock::manual(self.store.clock().now()));
        fill(&store).await;
        let provider = self.provider.clone();
        let compiler = Arc::new(FakeCompiler::default());
        let (services, tasks) = start_server(&store, None, &provider, &compiler).await;
        Self { services, store, agents: BTreeMap::new(), provider, compiler, cap: None, tasks, _folder: Some(folder) }
    }

    /// Forgets all that the server had in memory, as a crash would. The agents that were online connect again.
    pub async fn restart(&mut self) {
        (self.services, self.tasks) = start_server(&self.store, self.cap, &self.provider, &self.compiler).await;
        for agent in self.agents.values_mut().filter(|agent| agent.is_connected()) {
            agent.connect(&self.services).await;
        }
        self.settle().await;
    }

    /// Opens the services a second time on the same database, with settings of the test's own.
    pub async fn open_application(&self, settings: Settings) -> Application {
        Application::open(self.store.clone(), AUTHORITY.key().clone(), AUTHORITY.chain(), settings).await.unwrap()
    }

    /// Gives each name a certificate and a connected agent.
    pub async fn add_nodes(&mut self, names: &[&str]) {
        for name in names {
            let agent = self.enrol(name).await;
            self.agents.insert((*name).to_owned(), agent);
            self.connect(name).await;
        }
    }

    /// Gives a name a certificate, and an agent that has not yet connected.
    pub async fn enrol(&self, name: &str) -> FakeAgent {
        let issued = self.services.certificates.issue_certificate(ADMIN, name, &[], None).await.unwrap();
        FakeAgent::new(Issued::read(&issued.certificate).unwrap().peer, self.store.clock().clone())
    }

    pub fn agent(&mut self, name: &str) -> &mut FakeAgent {
        self.agents.get_mut(name).unwrap()
    }

    pub async fn connect(&mut self, name: &str) {
        self.agents.get_mut(name).unwrap().connect(&self.services).await;
        self.settle().await;
    }

    pub async fn disconnect(&mut self, name: &str) {
        self.agent(name).disconnect().await;
        self.settle().await;
    }

    /// Ends the job that a node is running, and lets everything that follows happen.
    pub async fn finish(&mut self, name: &str, ending: JobEnding) {
        self.agent(name).finish(ending).await;
        self.settle().await;
    }

    /// Gives a node a run that ends as `ending` says, in an execution of its own.
    pub async fn converge(&mut self, name: &str, ending: JobEnding) {
        self.start(&format!("steps: {{ run: {{ nodes: name = '{name}', do: converge }} }}")).await;
        self.finish(name, ending).await;
    }

    /// The names of the nodes that are running a job.
    pub fn busy_nodes(&self) -> Vec<&str> {
        self.agents.iter().filter(|(_, agent)| agent.is_busy()).map(|(name, _)| name.as_str()).collect()
    }

    /// Runs one round of one task.
    pub async fn run_task(&mut self, name: &str) -> Result<Duration> {
        self.tasks.get_mut(name).unwrap_or_else(|| panic!("there is no task {name}")).run().await
    }

    /// Passes messages and runs tasks, without moving the clock, until nothing more happens.
    pub async fn settle(&mut self) {
        let has_machines = !self.store.read().machines_of_provider(PROVIDER, true).await.unwrap().is_empty();
        let quiet_rounds_needed = if has_machines { QUIET_ROUNDS_WITH_MACHINES } else { 1 };
        let mut quiet_rounds = 0;
        for _ in 0..1000 {
            quiet_rounds = if self.run_round().await { 0 } else { quiet_rounds + 1 };
            if quiet_rounds == quiet_rounds_needed {
                return;
            }
        }
        panic!("the site never comes to rest");
    }

    /// Moves the clock forward, and lets everything that is then due happen.
    pub async fn advance(&mut self, length: Duration) {
        self.store.clock().advance(length);
        self.settle().await;
    }

    /// Looks for absences after each small step of the clock, so that the server never seems to have been down.
    pub async fn watch_for(&mut self, length: Duration) {
        let step = Duration::from_secs(10);
        for _ in 0..length.as_secs() / step.as_secs() {
            self.advance(step).await;
            self.run_task("absences").await.unwrap();
        }
    }

    /// Posts a cloud's notice about the machine that has a node's name.
    pub async fn post_notice(&mut self, name: &str, state: &str) {
        let notice = serde_json::json!({ "instance": name, "state": state }).to_string();
        self.services.ingest.submit_notice(ADMIN, notice.as_bytes()).await.unwrap();
        self.settle().await;
    }

    pub async fn save(&self, name: &str, source: &str) {
        self.services.workflows.save_workflow(ADMIN, name, source, &SaveOptions::default()).await.unwrap();
    }

    /// Saves a workflow as `w`, and starts it.
    pub async fn start(&mut self, source: &str) -> ExecutionId {
        self.save("w", source).await;
        self.start_saved("w", Start::default()).await
    }

    pub async fn start_saved(&mut self, name: &str, start: Start) -> ExecutionId {
        let (execution, _) = self.services.executions.start_execution(ADMIN, name, start, None).await.unwrap();
        self.settle().await;
        execution.id
    }

    pub async fn control(&mut self, id: ExecutionId, control: Control) -> Result<Execution> {
        let answer = self.services.executions.control_execution(ADMIN, id, control).await;
        self.settle().await;
        answer
    }

    pub async fn answer(&mut self, id: ExecutionId, step: &str, approved: bool) -> Result<Execution> {
        let answer = self.services.executions.answer_step(ADMIN, id, step, approved, None).await;
        self.settle().await;
        answer
    }

    pub async fn execution(&self, id: ExecutionId) -> Execution {
        self.services.executions.execution(ADMIN, id).await.unwrap()
    }

    /// A workflow's executions, newest first.
    pub async fn executions_of(&self, workflow: &str) -> Vec<Execution> {
        let paging = Paging::first(MAX_LIMIT);
        let all = self.services.executions.executions(ADMIN, None, None, &paging).await.unwrap().items;
        all.into_iter().filter(|execution| execution.workflow == workflow).collect()
    }

    pub async fn state(&self, id: ExecutionId) -> ExecutionState {
        self.execution(id).await.state
    }

    /// What the step at `position` says of itself.
    pub async fn step_reason(&self, id: ExecutionId, position: usize) -> String {
        self.execution(id).await.steps[position].reason.clone().unwrap_or_default()
    }

    /// An execution's jobs, oldest first, each as `STEP NODE STATE`.
    pub async fn jobs(&self, id: ExecutionId) -> Vec<String> {
        let jobs = self.services.executions.jobs(ADMIN, id, &Paging::first(MAX_LIMIT)).await.unwrap();
        jobs.items.iter().map(|job| format!("{} {} {}", job.step, job.node, job.state)).collect()
    }

    pub async fn events_after(&self, after: i64) -> Vec<Event> {
        self.store.read().events_after(after, u32::MAX).await.unwrap()
    }

    /// The nodes of the events of one kind, oldest first.
    pub async fn nodes_with_event(&self, kind: EventKind) -> Vec<String> {
        let events = self.events_after(0).await.into_iter().filter(|event| event.what.kind == kind);
        events.filter_map(|event| event.what.node).collect()
    }

    /// Runs a statement that must change some row, to damage or repair the database.
    pub async fn sql(&self, statement: &str) {
        assert!(self.store.execute_for_test(statement).await.unwrap() > 0, "no row matches: {statement}");
    }

    /// Runs each task once and lets each agent answer. The result is whether anything happened.
    async fn run_round(&mut self) -> bool {
        let last_event = self.store.read().event_last_id().await.unwrap();
        let mut is_active = false;
        for name in SETTLING_TASKS {
            // This lets the calls that a task has spawned finish, and lets the task collect their results.
            tokio::task::yield_now().await;
            self.tasks.get_mut(name).unwrap().wake_up().now_or_never();
            is_active |= self.run_task(name).await.unwrap().is_zero();
        }
        for agent in self.agents.values_mut() {
            is_active |= agent.answer_server().await;
        }
        is_active || self.store.read().event_last_id().await.unwrap() != last_event
    }
}

/// Opens the services and joins, as a server does at its start. Gives the tasks by name, without running any.
async fn start_server(
    store: &Store,
    cap: Option<u32>,
    provider: &Arc<FakeProvider>,
    compiler: &Arc<FakeCompiler>,
) -> (Services, BTreeMap<String, Box<dyn Task>>) {
    let mut settings = Settings::default();
    settings.executions.cap = cap;
    settings.changes.compiler = Some(compiler.clone());
    let provider_settings = ProviderSettings { kind: "program", domain: None, settles_in: Duration::from_secs(60) };
    settings.providers.insert(PROVIDER.into(), provider_settings);
    let application = Application::open(store.clone(), AUTHORITY.key().clone(), AUTHORITY.chain(), settings);
    let application = application.await.unwrap();
    application.membership(Default::default()).join().await.unwrap();

    let mut tasks = application.tasks();
    tasks.extend(application.duty_tasks());
    tasks.push(application.provider_task(PROVIDER, provider.clone()));
    (application.services, tasks.into_iter().map(|task| (task.name(), task)).collect())
}
