//! 10,000 agents on one server: its memory, their return after a restart, and a task on all. Run with `make bench`.
#![allow(clippy::unwrap_used, dead_code, unused_imports, unused_macros, reason = "shares the tests' harness")]

#[path = "../tests/it/harness/mod.rs"]
mod harness;

use std::time::{Duration, Instant};

use futures_util::{StreamExt, stream};
use harness::ca::{request_for, with_token};
use harness::{Site, until};
use serde_json::json;
use thenward_agent::{Agent, Backoff, Directory, Identity, Lead, Outbox, Worker};
use thenward_model::executions::execution::JobId;
use thenward_model::executions::protocol::{FromAgent, Hello, Order, Outcome};
use thenward_model::executions::workflow::Check;
use thenward_model::machines::health::Reading;

const AGENTS: usize = 10_000;
const PROCESSES: usize = 200;
/// The number of facts per node. At about 60 bytes each, they make as much as Facter finds on a small machine.
const FACTS: usize = 200;

/// A job runner that ends each job at once, and keeps no journal.
#[derive(Clone)]
struct NoopRunner;

#[tokio::main]
async fn main() {
    harness::allow_many_files();
    let mut site = Site::start().await;
    site.task("empty", "");
    let token = site.api.enrolment_token(json!({ "uses": AGENTS })).await;
    let _processes: Vec<_> =
        (0..PROCESSES).map(|number| site.standalone_agent(&format!("p{number}"), &token)).collect();
    let stranger = site.anonymous();
    stream::iter(PROCESSES..AGENTS)
        .for_each_concurrent(16, |number| join(&site, &stranger, format!("n{number}"), &token))
        .await;
    until_all_are_online(&site).await;
    let connected = site.server.resident_kib();

    let idle_from = site.server.cpu_time();
    let idle_for = Duration::from_secs(15);
    tokio::time::sleep(idle_for).await;
    let idle_cores = (site.server.cpu_time() - idle_from).div_duration_f64(idle_for);

    let mut tasks = Vec::new();
    for _ in 0..3 {
        tasks.push(run_on_all(&site).await.as_secs_f64());
    }
    let after_tasks = site.server.resident_kib();

    let restarted_at = Instant::now();
    site.start_again().await;
    until_all_are_online(&site).await;
    let back = restarted_at.elapsed().as_secs_f64();
    let resident_mb = [connected, after_tasks, site.server.resident_kib()].map(|kib| kib * 1024 / 1_000_000);
    println!("{}", json!({ "resident_mb": resident_mb, "idle_cores": idle_cores, "task_s": tasks, "back_s": back }));
}

/// Enrols a node with a P-256 key, and keeps it connected with the agent's own code.
async fn join(site: &Site, stranger: &harness::Client, name: String, token: &str) {
    let key = rcgen::KeyPair::generate().unwrap();
    stranger.ask(&name, &request_for(&key, &name, with_token(token))).await;
    let certificate = stranger.page(&format!("/puppet-ca/v1/certificate/{name}")).await;
    site.write(&format!("crowd/{name}"), &(certificate + &key.serialize_pem()));

    let file = site.path(&format!("crowd/{name}"));
    let identity =
        Identity { ca_file: site.path("data/ca.pem"), certificate: file.clone(), key: file, is_shared: false };
    let fact = |number| (format!("fact_{number}"), json!(format!("{:032x} of {name}", fastrand::u128(..))));
    let (hello_sender, hello) =
        tokio::sync::watch::channel(Hello { facts: (0..FACTS).map(fact).collect(), ..Hello::default() });
    let directory = Directory::new(vec![Lead::Origin("127.0.0.1".into(), site.ports.1)], None);
    tokio::spawn(async move {
        Agent { directory, name, identity, hello, worker: NoopRunner }.stay_connected(&mut Backoff::default()).await;
        drop(hello_sender);
    });
}

async fn until_all_are_online(site: &Site) {
    until("all are online", async || {
        tokio::time::sleep(Duration::from_millis(200)).await;
        (site.api.get("servers").await.1["items"][0]["agents"] == AGENTS).then_some(())
    })
    .await;
}

async fn run_on_all(site: &Site) -> Duration {
    site.api.save("all", "steps: { all: { nodes: name ~ '.', do: { task: empty } } }").await;
    let started_at = Instant::now();
    let execution = site.api.start_saved("all", json!({})).await;
    site.api.until_state(&execution, "succeeded").await;
    let taken = started_at.elapsed();
    assert_eq!(site.api.ok(&format!("{execution}/jobs?limit=1")).await["total"], AGENTS);
    taken
}

impl Worker for NoopRunner {
    async fn run(self, Order { job, .. }: Order, outbox: Outbox) -> anyhow::Result<()> {
        outbox.send(FromAgent::Started { job }).await?;
        self.follow(job, 0, outbox).await
    }

    async fn follow(self, job: JobId, _: u64, outbox: Outbox) -> anyhow::Result<()> {
        Ok(outbox.send(FromAgent::Finished { job, outcome: Outcome::succeeded() }).await?)
    }

    async fn probe(self, _: Option<Check>) -> Reading {
        std::future::pending().await
    }

    fn cancel(&self, _: JobId) -> anyhow::Result<()> {
        Ok(())
    }

    fn recorded(&self, _: JobId) {}

    fn tidy(&self) {}
}
