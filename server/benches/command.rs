//! `thenward command uptime` on 1,000 and on 200 real agents, until it has printed the groups. Run with `make bench`.
#![allow(clippy::unwrap_used, dead_code, unused_imports, unused_macros, reason = "shares the tests' harness")]

#[path = "../tests/it/harness/mod.rs"]
mod harness;

use std::time::{Duration, Instant};

use harness::agent::Agent;
use harness::{BINARY, Site, until};
use serde_json::json;

const AGENTS: usize = 1000;
const STARTED_AT_ONCE: usize = 50;
const ROUNDS: usize = 5;

#[tokio::main]
async fn main() {
    harness::allow_many_files();
    let site = Site::start().await;
    let token = site.api.enrolment_token(json!({ "uses": AGENTS })).await;
    let program = std::path::Path::new(BINARY).with_file_name("thenward-agent");
    let mut agents = Vec::new();
    while agents.len() < AGENTS {
        for _ in 0..STARTED_AT_ONCE {
            let mut command = site.agent_command(program.to_str().unwrap(), &format!("n{:03}", agents.len()));
            command.args(["--no-puppet", "--allow-commands", "--token", &token]);
            agents.push(Agent::start(command));
        }
        let are_online = async || (site.api.ok("overview").await["online"] == agents.len()).then_some(());
        until("the agents are online", are_online).await;
    }
    // The agents send their packages after they connect.
    tokio::time::sleep(Duration::from_secs(20)).await;

    for (nodes, selector) in [(AGENTS, "name ~ '^n'"), (200, "name ~ '^n[01]'")] {
        let mut seconds = Vec::new();
        let mut server_cpu_seconds = Vec::new();
        for _ in 0..ROUNDS {
            let cpu_before = site.server.cpu_time();
            let started_at = Instant::now();
            let (code, said) = site.ask(&site.api, &["command", "uptime", "--nodes", selector]);
            seconds.push(started_at.elapsed().as_secs_f64());
            server_cpu_seconds.push((site.server.cpu_time() - cpu_before).as_secs_f64());
            assert!(code == 0 && said.contains("load average"), "{said}");
            tokio::time::sleep(Duration::from_secs(2)).await;
        }
        println!("{}", json!({ "nodes": nodes, "command_s": seconds, "server_cpu_s": server_cpu_seconds }));
    }
}
