//! The time from one job's end to its dependant's start, and an idle agent's memory. Run with `make bench`.
#![allow(clippy::unwrap_used, dead_code, unused_imports, unused_macros, reason = "shares the tests' harness")]

#[path = "../tests/it/harness/mod.rs"]
mod harness;

use std::path::Path;
use std::time::Duration;

use harness::agent::Agent;
use harness::{BINARY, Site};

const STEPS: usize = 201;

#[tokio::main(flavor = "current_thread")]
async fn main() {
    measure("SQLite", Site::start().await).await;
    measure("PostgreSQL", Site::start_on(Some(thenward_store::testing::new_postgres_database().await)).await).await;
}

async fn measure(database: &str, site: Site) {
    // The task's one reading of the clock is both its start and its end, so a gap includes starting a shell.
    site.task("stamp", "exec date +%s%N >>stamps");
    let mut agents = Vec::new();
    for name in ["n0", "n1"] {
        site.issue(name);
        let mut command =
            site.agent_command(Path::new(BINARY).with_file_name("thenward-agent").to_str().unwrap(), name);
        command.arg("--no-puppet");
        agents.push(Agent::start(command));
        site.until_presence(name, "online").await;
    }
    let step = |number: usize| {
        let after = number.checked_sub(1).map(|earlier| format!("s{earlier}")).unwrap_or_default();
        format!("  s{number}: {{ after: [{after}], nodes: name = 'n{}', do: {{ task: stamp }} }}\n", number % 2)
    };
    let execution = site.api.start(&format!("steps:\n{}", (0..STEPS).map(step).collect::<String>())).await;
    harness::until("every step ran", async || (site.read("stamps").lines().count() == STEPS).then_some(())).await;
    site.api.until_state(&execution, "succeeded").await;

    let stamps: Vec<u64> = site.read("stamps").lines().map(|line| line.parse().unwrap()).collect();
    let mut gaps: Vec<_> = stamps.windows(2).map(|pair| Duration::from_nanos(pair[1] - pair[0])).collect();
    gaps.sort();
    let [median, p99] = [50, 99].map(|percent| gaps[gaps.len() * percent / 100]);
    println!("{database}: next job after {median:.1?} (median), {p99:.1?} (p99), over {} hand-offs", gaps.len());

    tokio::time::sleep(Duration::from_secs(2)).await;
    let status = std::fs::read_to_string(format!("/proc/{}/status", agents[0].process.0.id())).unwrap();
    let resident = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).unwrap().trim();
    println!("{database}: an idle agent, after {} jobs, has {resident} resident", STEPS.div_ceil(2));
}
