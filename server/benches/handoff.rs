//! The time from one job's end to its dependant's start, and an idle agent's memory. Run with `make bench`.
#![allow(clippy::unwrap_used, dead_code, unused_imports, unused_macros, reason = "shares the tests' harness")]

#[path = "../tests/it/harness/mod.rs"]
mod harness;

use std::time::{Duration, Instant};

use harness::{Site, until};
use serde_json::json;

const HAND_OFFS: usize = 400;
/// The step counts of a large workflow, and of one ten times its size.
const STEPS: [usize; 2] = [21, 201];

#[tokio::main(flavor = "current_thread")]
async fn main() {
    measure("SQLite", Site::start().await).await;
    measure("PostgreSQL", Site::start_on(Some(thenward_store::testing::new_postgres_database().await)).await).await;
}

async fn measure(database: &str, site: Site) {
    // The task's one reading of the clock is both its start and its end, so a gap includes starting a shell.
    site.task("stamp", "exec date +%s%N >>stamps");
    let token = site.api.enrolment_token(json!({ "uses": 2 })).await;
    let agents = ["n0", "n1"].map(|name| site.standalone_agent(name, &token));
    site.until_presence("n0", "online").await;
    site.until_presence("n1", "online").await;
    for steps in STEPS {
        let saving_from = Instant::now();
        site.api.save("chain", &harness::stamps::chain(steps)).await;
        let save = saving_from.elapsed();
        let mut gaps = Vec::new();
        while gaps.len() < HAND_OFFS {
            site.write("stamps", "");
            let execution = site.api.start_saved("chain", json!({})).await;
            until("every step ran", async || (site.read("stamps").lines().count() == steps).then_some(())).await;
            site.api.until_state(&execution, "succeeded").await;
            gaps.extend(site.gaps());
        }
        gaps.sort();
        tokio::time::sleep(Duration::from_secs(2)).await;
        let [median, p99, save] =
            [gaps[gaps.len() / 2], gaps[gaps.len() * 99 / 100], save].map(|it| it.as_secs_f64() * 1e3);
        let figures = json!({
            "database": database, "steps": steps, "median_ms": median, "p99_ms": p99, "save_ms": save,
            "server_kib": site.server.resident_kib(), "agent_kib": agents[0].process.resident_kib(),
        });
        println!("{figures}");
    }
}
