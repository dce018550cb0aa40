//! Hand-off between agents of two servers, and how long work stops when a server does. Run with `make bench`.
#![allow(clippy::unwrap_used, dead_code, unused_imports, unused_macros, reason = "shares the tests' harness")]

#[path = "../tests/it/harness/mod.rs"]
mod harness;

use std::time::Duration;

use harness::cluster::urls;
use harness::{Site, until};
use rustix::process::Signal;

const STEPS: usize = 201;
const TRIALS: usize = 3;
const AGENTS: usize = 1000;

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let gaps = chain("", None).await;
    println!(
        "Across servers: next job after {:.1?} (median), {:.1?} (p99)",
        gaps[gaps.len() / 2],
        gaps[gaps.len() * 99 / 100]
    );
    let quick = "[presence]\nheartbeat = '1s'";
    for (fate, config, signal) in [
        ("killed", "", Signal::KILL),
        ("frozen", "", Signal::STOP),
        ("frozen, with a heartbeat of 1s", quick, Signal::STOP),
    ] {
        let mut longest = Vec::new();
        for _ in 0..TRIALS {
            longest.extend(chain(config, Some(signal)).await.pop());
        }
        longest.sort();
        println!(
            "A server is {fate}: work stops for {:.2?} (median), {:.2?} (the worst of {TRIALS})",
            longest[TRIALS / 2],
            longest[TRIALS - 1]
        );
    }
    println!("The server on duty is killed: a trigger acts after {:.2?}", duty().await);
    fleet().await;
}

async fn start(config: &str) -> Site {
    let mut site = Site::start_on(Some(thenward_store::testing::new_postgres_database().await)).await;
    site.configure(config).await;
    site
}

/// Returns the gaps between jobs, shortest first. The two agents are on two servers, and one server is sent `signal`
/// halfway.
async fn chain(config: &str, signal: Option<Signal>) -> Vec<Duration> {
    let first = start(config).await;
    let mut second = first.another().await;
    second.server.kill();
    first.task("stamp", "exec date +%s%N >>stamps");
    ["n0", "n1"].into_iter().for_each(|name| first.issue(name));
    let _on_first = first.agent_of(&urls([&first, &second]), "n0", &[]);
    first.until_presence("n0", "online").await;
    second.start_again().await;
    let _on_second = first.agent_of(&second.fleet_url(), "n1", &[]);
    first.until_presence("n1", "online").await;
    // The pause makes these like servers that have been up for a while, and are ready to detect each other's failure.
    tokio::time::sleep(Duration::from_secs(4)).await;

    second.api.start(&harness::stamps::chain(STEPS)).await;
    let reach = async |steps| {
        until("the steps run", async || (first.read("stamps").lines().count() >= steps).then_some(())).await
    };
    reach(STEPS / 2).await;
    signal.into_iter().for_each(|signal| first.server.signal(signal));
    reach(STEPS).await;

    first.gaps()
}

async fn duty() -> Duration {
    let mut first = start("").await;
    let second = first.another().await;
    second.api.save("react", "{ steps: { a: { wait: 1ms } }, triggers: { event: view.saved, debounce: 0 } }").await;
    tokio::time::sleep(Duration::from_secs(4)).await;
    first.server.kill();
    let died_at = std::time::Instant::now();
    second.api.put("views/one", "{}").await;
    second.api.until_runs("react", 1).await;
    died_at.elapsed()
}

/// Measures how long a server's agents take to move to another server.
async fn fleet() {
    harness::allow_many_files();
    let mut first = start("").await;
    let mut second = first.another().await;
    second.server.kill();
    let token = first.api.enrolment_token(serde_json::json!({ "uses": AGENTS })).await;
    let mut agents = Vec::new();
    while agents.len() < AGENTS {
        for _ in 0..50 {
            agents.push(first.standalone_agent_of(&urls([&first, &second]), &format!("n{}", agents.len()), &token));
        }
        first.until_sees(&first, "agents", agents.len()).await;
    }
    second.start_again().await;
    tokio::time::sleep(Duration::from_secs(6)).await;

    first.server.kill();
    let died_at = std::time::Instant::now();
    second.until_sees(&second, "agents", AGENTS).await;
    println!("The server of {AGENTS} agents is killed: all are with another after {:.2?}", died_at.elapsed());
}
