//! What one job result costs the server, in a step of 100 nodes and in one of 10,000. Run with `make bench`.
#![allow(clippy::unwrap_used, reason = "a benchmark")]

use std::time::{Duration, Instant};

use thenward_model::executions::protocol::{FromAgent, FromServer, Hello, Outcome};
use thenward_pki::{Authority, Issued};
use thenward_services::tasks::Runner;
use thenward_services::{Actor, AgentSession, Application, Services, Settings};
use thenward_store::{Location, Store};

/// These nodes report, one after another. The rest of the step's nodes have jobs and stay silent.
const REPORTING: usize = 99;
/// The tasks that drive executions. The others are not run, so that their work does not count towards a result.
const DRIVING_TASKS: [&str; 4] = ["agent-messages", "timers", "step-targets", "agent-connections"];

struct Timings {
    /// The time to start the execution.
    start: Duration,
    /// The median time from an agent's sending a result until it hears that the result is stored.
    result: Duration,
}

#[tokio::main]
async fn main() {
    for nodes in [100, 10_000] {
        let folder = tempfile::tempdir().unwrap();
        let postgres = Location::from_url(&thenward_store::testing::new_postgres_database().await).unwrap();
        for (name, location) in [("SQLite", Location::in_folder(folder.path())), ("PostgreSQL", postgres)] {
            let Timings { start, result } = measure(Store::open(&location).await.unwrap(), nodes).await;
            println!(
                "{name}, a step of {nodes} nodes: one result takes {result:.2?} (median); starting took {start:.0?}"
            );
        }
    }
}

async fn measure(store: Store, nodes: usize) -> Timings {
    let authority = Authority::generate(store.clock().now()).unwrap();
    let key = authority.key().clone();
    let application = Application::open(store.clone(), key, authority.chain(), Settings::default()).await.unwrap();
    application.membership(Default::default()).join().await.unwrap();
    let runner = Runner::new(application.core.clone(), Default::default(), Default::default());
    for task in application.tasks().into_iter().filter(|task| DRIVING_TASKS.contains(&task.name().as_str())) {
        runner.spawn(task);
    }
    let services = &application.services;

    let mut write = store.write().await.unwrap();
    for number in REPORTING..nodes {
        write.node_create(&format!("n{number}")).await.unwrap();
    }
    write.commit().await.unwrap();
    let mut sessions = Vec::new();
    for number in 0..REPORTING {
        sessions.push(connect(services, format!("n{number}")).await);
    }
    let file = "steps: { all: { nodes: name ~ '.', start_within: 1h, timeout: 2h, do: { task: nothing } } }";
    services.workflows.save_workflow(&Actor::CommandLine, "w", file, &Default::default()).await.unwrap();
    let started = Instant::now();
    services.executions.start_execution(&Actor::CommandLine, "w", Default::default(), None).await.unwrap();
    let start = started.elapsed();

    let mut costs = Vec::new();
    for session in &mut sessions {
        let FromServer::Run(order) = next(session).await else { panic!("expected a job") };
        let sent = Instant::now();
        session.hear(FromAgent::Finished { job: order.job, outcome: Outcome::succeeded() }).await.unwrap();
        assert!(matches!(next(session).await, FromServer::Recorded { .. }));
        costs.push(sent.elapsed());
    }
    costs.sort();
    runner.stop_token().cancel();
    Timings { start, result: costs[costs.len() / 2] }
}

async fn connect(services: &Services, name: String) -> AgentSession {
    let issued = services.certificates.issue_certificate(&Actor::CommandLine, &name, &[], None).await.unwrap();
    let peer = Some(Issued::read(&issued.certificate).unwrap().peer);
    let mut session = services.agents.admit_agent(peer, &name).await.unwrap();
    session.hear(FromAgent::Hello(Hello::default())).await.unwrap();
    session.next_prompt().await;
    session
}

/// Waits for the next message from the server to the agent.
async fn next(session: &mut AgentSession) -> FromServer {
    loop {
        let prompt = session.next_prompt().await;
        if let Some(message) = session.answer(prompt).await.unwrap().pop() {
            return message;
        }
    }
}
