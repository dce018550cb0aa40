//! The time from the end of a subscription's debounce to its collector's job. Run with `make bench`.
#![allow(clippy::unwrap_used, dead_code, unused_imports, unused_macros, reason = "shares the tests' harness")]

#[path = "../tests/it/harness/mod.rs"]
mod harness;

use std::time::Duration;

use chrono::{DateTime, Utc};
use harness::Site;
use harness::catalogs::{Compiler, LOAD_BALANCING};

/// The number of nodes that join before the measurement, so that the fleet has some size.
const EARLIER_NODES: usize = 3000;
const JOINS: usize = 100;
const DEBOUNCE: Duration = Duration::from_millis(300);

#[tokio::main(flavor = "current_thread")]
async fn main() {
    measure("SQLite", Site::start().await).await;
    measure("PostgreSQL", Site::start_on(Some(thenward_store::testing::new_postgres_database().await)).await).await;
}

async fn measure(database: &str, mut site: Site) {
    site.configure(&format!("[subscriptions]\ndebounce = \"{}ms\"", DEBOUNCE.as_millis())).await;
    site.api.put("roles/lb", "subscriptions: on").await;
    let _agent = site.node("lb1").await;
    let compiler = Compiler::new(&site, LOAD_BALANCING);
    for number in 0..EARLIER_NODES {
        compiler.compile(&format!("other{number}")).await;
    }
    compiler.run("lb1").await;
    for number in 1..=JOINS {
        compiler.run(&format!("web{number}")).await;
        compiler.serving(site.api.until_runs("subscription", number)).await;
    }

    // The converge reads the clock first, so a delay includes starting its shell.
    let changes = site.api.ok("events?type=exports.changed&limit=1000").await;
    let stamps = site.read("stamps");
    let delay = |(changed_at, stamp): (&str, &str)| {
        let due = changed_at.parse::<DateTime<Utc>>().unwrap() + DEBOUNCE;
        (DateTime::from_timestamp_nanos(stamp.parse().unwrap()) - due).to_std().unwrap()
    };
    let mut delays: Vec<_> =
        harness::column(&changes["items"], "at").into_iter().zip(stamps.lines()).map(delay).collect();
    delays.sort();
    let median = delays[JOINS / 2];
    let most = delays[JOINS - 1];
    println!(
        "{database}: the collector's job starts {median:.1?} (median), \
         {most:.1?} (most) after the debounce, over {JOINS} joins"
    );
}
