//! Tests executions: dependencies between steps, failure and resuming, cancelling, and readiness checks.

use reqwest::Method;
use serde_json::json;

use crate::harness::{Site, column, free_port};

const STACK: &str = "steps:
  mysql: { nodes: role = 'db', do: converge, ready: { task: answers } }
  tomcat: { after: mysql, nodes: role = 'app', do: converge }
";

on_both_databases!(
    a_step_starts_only_once_its_dependency_is_ready,
    a_failure_stops_dependants_until_it_is_mended_and_resumed,
    a_repeated_start_runs_once,
    a_cancel_stops_the_job_and_frees_the_node,
);

async fn a_step_starts_only_once_its_dependency_is_ready(site: Site) {
    site.script("converge", "echo $NODE >>runs; exit 2");
    site.task("answers", "echo asked >>asked; test -e up");
    let _agents = site.nodes(["db1", "app1"]).await;
    let execution = site.api.start(STACK).await;
    site.until_file_has("asked", "asked\nasked").await;
    assert_eq!(
        (site.read("runs").as_str(), &site.api.get(&execution).await.1["steps"][1]["reason"]),
        ("db1\n", &json!("Waits for “mysql”"))
    );

    site.touch("up");
    site.api.until_state(&execution, "succeeded").await;
    assert_eq!(site.read("runs"), "db1\napp1\n");
    assert_eq!(column(&site.api.get("nodes/app1/runs").await.1["items"], "state"), ["changed"]);
    assert_eq!(column(&site.api.get("timeline").await.1["lanes"], "role"), ["app", "db"]);
    assert_eq!(
        column(&site.api.get("events").await.1["items"], "type").iter().filter(|kind| **kind == "node.joined").count(),
        2
    );
}

async fn a_failure_stops_dependants_until_it_is_mended_and_resumed(site: Site) {
    site.script("converge", "test -e mended || exit 6");
    site.task("answers", "true");
    let _agents = site.nodes(["db1", "app1"]).await;
    let (execution, ended) = site.api.run(STACK, "failed").await;
    assert_eq!(
        column(&ended["steps"], "reason"),
        ["db1: The converge command exited with 6", "Not started: “mysql” did not succeed"]
    );
    assert_eq!(site.api.jobs(&execution).await, ["mysql db1 failed"]);
    assert_eq!(site.api.ok("overview").await["causes"]["items"][0]["nodes"]["items"], json!(["db1"]));

    site.touch("mended");
    site.api.post(&format!("{execution}/resume"), json!({})).await;
    site.api.until_state(&execution, "succeeded").await;
    assert_eq!(site.api.post(&format!("{execution}/pause"), json!({})).await.0, 409);
}

async fn a_repeated_start_runs_once(site: Site) {
    site.task("append", "echo line >>$NODE.lines");
    let _agents = site.nodes(["app1", "app2"]).await;
    site.api.save("w", "steps: { a: { nodes: role = 'app', do: { task: append } } }").await;
    let start =
        || site.api.send(site.api.request(Method::POST, "workflows/w/executions").header("idempotency-key", "k"));
    let answers = futures_util::future::join_all([(); 6].map(|()| start())).await;
    assert!(answers.iter().all(|(_, execution)| execution["id"] == 1));
    futures_util::future::join_all([(); 3].map(|()| site.api.get("/executions/1"))).await;
    site.api.until_state("executions/1", "succeeded").await;
    assert_eq!([site.read("app1.lines"), site.read("app2.lines")], ["line\n"; 2]);
}

async fn a_cancel_stops_the_job_and_frees_the_node(site: Site) {
    site.gated_task();
    site.task("quick", "true");
    let _agent = site.node("app1").await;
    let execution =
        site.api.start("steps: { a: { nodes: role = 'app', do: [{ task: gated }, { task: quick }] } }").await;
    site.until_file_has("runs", "app1").await;
    site.api.post(&format!("{execution}/cancel"), json!({})).await;
    site.api.until_state(&execution, "cancelled").await;
    assert_eq!(site.api.jobs(&execution).await, ["a app1 cancelled"]);
    site.api.run("steps: { a: { nodes: role = 'app', do: { task: quick } } }", "succeeded").await;
}

#[tokio::test]
async fn tcp_and_http_checks_pass_only_for_a_service_that_answers() {
    let site = Site::start().await;
    let _agent = site.node("app1").await;
    let step = |check: String, timeout| {
        format!("steps: {{ a: {{ nodes: role = 'app', timeout: {timeout}, ready: {{ {check} }} }} }}")
    };
    for check in [format!("tcp: {}", site.ports.0), format!("http: '{}/healthz'", site.api.url)] {
        site.api.run(&step(check, "1m"), "succeeded").await;
    }
    for (check, cause) in
        [(format!("tcp: '127.0.0.1:{}'", free_port()), "refused"), (format!("http: '{}/api/x'", site.api.url), "404")]
    {
        let reason = site.api.run(&step(check, "3s"), "failed").await.1["steps"][0]["reason"].to_string();
        assert!(reason.contains("was not ready in time") && reason.contains(cause), "{reason}");
    }
}
