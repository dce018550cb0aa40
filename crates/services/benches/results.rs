//! What one job result costs the server, in a step of 100 nodes and in one of 10,000. Run with `make bench`.
#![allow(clippy::unwrap_used, reason = "a benchmark")]

use std::time::{Duration, Instant};

use thenward_model::executions::protocol::{FromAgent, FromServer, Hello, Outcome};
use thenward_pki::{Authority, Issued};
use thenward_services::{Actor, AgentSession, Conductor, Services};
use thenward_store::{Location, Store};

/// These nodes report, one after another. The rest of the step's nodes have jobs and stay silent.
const REPORTING: usize = 99;

#[tokio::main]
async fn main() {
    for nodes in [100, 10_000] {
        let folder = tempfile::tempdir().unwrap();
        let postgres = Location::from_url(&thenward_store::testing::new_postgres_database().await).unwrap();
        for (name, location) in [("SQLite", Location::in_folder(folder.path())), ("PostgreSQL", postgres)] {
            let (start, result) = measure(Store::open(&location).await.unwrap(), nodes).await;
            println!(
                "{name}, a step of {nodes} nodes: one result takes {result:.2?} (median); starting took {start:.0?}"
            );
        }
    }
}

async fn measure(store: Store, nodes: usize) -> (Duration, Duration) {
    let authority = Authority::generate(thenward_store::now()).unwrap();
    let services = Services::open(store.clone(), authority.key().clone(), authority.chain()).await.unwrap();
    services.join(&Default::default()).await.unwrap();
    let (conductor, conducting) = Conductor::start(&services);
    tokio::spawn(conducting);
    let mut write = store.write().await.unwrap();
    for number in REPORTING..nodes {
        write.node_create(&format!("n{number}")).await.unwrap();
    }
    write.commit().await.unwrap();
    let mut sessions = Vec::new();
    for number in 0..REPORTING {
        sessions.push(connect(&services, &conductor, format!("n{number}")).await);
    }
    let file = "steps: { all: { nodes: name ~ '.', start_within: 1h, timeout: 2h, do: { task: nothing } } }";
    services.save_workflow(&Actor::CommandLine, "w", file, None).await.unwrap();
    let started = Instant::now();
    services.start_execution(&Actor::CommandLine, "w", Default::default(), None).await.unwrap();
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
    (start, costs[costs.len() / 2])
}

async fn connect(services: &Services, conductor: &Conductor, name: String) -> AgentSession {
    let issued = services.issue_certificate(&Actor::CommandLine, &name, &[], None).await.unwrap();
    let peer = Some(Issued::read(&issued.certificate).unwrap().peer);
    let mut session = services.admit_agent(conductor, peer, &name).await.unwrap();
    session.hear(FromAgent::Hello(Hello::default())).await.unwrap();
    session.next_prompt().await;
    session
}

async fn next(session: &mut AgentSession) -> FromServer {
    loop {
        let prompt = session.next_prompt().await;
        if let Some(message) = session.answer(prompt).await.unwrap().pop() {
            return message;
        }
    }
}
