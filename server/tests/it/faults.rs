//! Servers, agents and supervisors that die in the middle of a job.

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use crate::harness::{Site, until};

const CHAIN: &str = "steps:
  first: { nodes: role = 'db', do: { task: gated } }
  second: { after: first, nodes: role = 'app', do: { task: gated } }
";

on_both_databases!(
    a_job_that_ends_while_the_server_is_dead_ran_once,
    a_job_that_spans_a_restart_of_the_server_ran_once
);

async fn assert_each_job_ran_once(site: &Site, execution: &str) {
    site.api.until_state(execution, "succeeded").await;
    assert_eq!(site.read("runs"), "db1\napp1\n");
    assert_eq!(site.api.jobs(execution).await, ["first db1 succeeded", "second app1 succeeded"]);
    assert_eq!(site.api.output(execution, 0).await, "before\nafter\n");
}

async fn start_chain(site: &Site) -> String {
    site.gated_task();
    let execution = site.api.start(CHAIN).await;
    until("output streams", async || (site.api.output(&execution, 0).await == "before\n").then_some(())).await;
    execution
}

async fn a_job_that_ends_while_the_server_is_dead_ran_once(mut site: Site) {
    let _agents = site.nodes(["db1", "app1"]).await;
    let execution = start_chain(&site).await;
    let job = site.api.job(&execution, 0).await;
    site.server.kill();
    site.touch("go");
    site.until_file_has(&format!("db1/jobs/{}/result.json", job.rsplit('/').next().unwrap()), "succeeded").await;
    site.start_again().await;
    assert_each_job_ran_once(&site, &execution).await;
}

async fn a_job_that_spans_a_restart_of_the_server_ran_once(mut site: Site) {
    let _agents = site.nodes(["db1", "app1"]).await;
    let execution = start_chain(&site).await;
    site.start_again().await;
    site.until_presence("db1", "online").await;
    site.touch("go");
    assert_each_job_ran_once(&site, &execution).await;
}

#[tokio::test]
async fn a_job_outlives_its_agent() {
    let site = Site::start().await;
    let mut agents = site.nodes(["db1", "app1"]).await;
    let execution = start_chain(&site).await;
    agents[0].start_again();
    site.touch("go");
    assert_each_job_ran_once(&site, &execution).await;
}

#[tokio::test]
async fn a_job_that_loses_its_supervisor_is_unknown_until_a_person_settles_it() {
    let site = Site::start().await;
    site.task(
        "orphan",
        "echo $PPID >supervisor; echo $NODE >>runs; while [ -d /proc/$PPID ] && [ -d \"$SITE\" ]; do sleep 0.05; done",
    );
    let _agent = site.node("db1").await;
    let execution = site.api.start("steps: { a: { nodes: role = 'db', do: { task: orphan } } }").await;
    site.until_file_has("runs", "db1").await;
    kill_process(Pid::from_raw(site.read("supervisor").trim().parse().unwrap()).unwrap(), Signal::KILL).unwrap();

    site.api.until_state(&execution, "paused").await;
    assert_eq!(site.api.jobs(&execution).await, ["a db1 unknown"]);
    assert_eq!(site.api.post(&format!("{execution}/resume"), json!({})).await.0, 409);
    let settled = site
        .api
        .post(&format!("{}/settle", site.api.job(&execution, 0).await), json!({ "verdict": "succeeded" }))
        .await;
    assert_eq!((&settled.1["state"], site.read("runs").as_str()), (&json!("succeeded"), "db1\n"));
}

#[tokio::test]
async fn an_offline_node_has_until_the_start_by_time_and_never_starts_later() {
    let site = Site::start().await;
    site.task("note", "echo $PT_word >>runs");
    let mut agent = site.node("db1").await;
    agent.process.kill();
    site.until_presence("db1", "offline").await;
    let step = |word, within| {
        format!(
            "steps: {{ a: {{ nodes: role = 'db', start_within: {within}, \
             do: {{ task: note, with: {{ word: {word} }} }} }} }}"
        )
    };
    let (_, ended) = site.api.run(&step("late", "1s"), "failed").await;
    assert_eq!(ended["steps"][0]["reason"], "db1: The node was offline for 1s, so the job never started");

    let patient = site.api.start(&step("patient", "5m")).await;
    agent.start_again();
    site.api.until_state(&patient, "succeeded").await;
    assert_eq!(site.read("runs"), "patient\n");
}
