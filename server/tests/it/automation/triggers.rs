//! Tests triggers: debouncing, pauses, selectors and quorums.

use serde_json::{Value, json};

use crate::harness::catalogs::now;
use crate::harness::compiler::{changing, facts, failing, report};
use crate::harness::{Site, until};

on_both_databases!(a_burst_gives_one_run_and_events_during_it_one_more_across_a_crash);

const TRIGGER: &str = "workflow:w:1";

async fn save(site: &Site, triggers: &str) {
    site.api.save("w", &format!("steps: {{ end: {{ wait: 1ms }} }}\ntriggers: {triggers}")).await;
}

async fn join(site: &Site, nodes: &[&str]) {
    let compiler = site.compiler();
    for node in nodes {
        compiler.submit(report(node, 0, json!({}))).await;
    }
}

fn nodes_of(executions: &[Value]) -> Value {
    executions.iter().map(|execution| execution["parameters"]["nodes"].clone()).collect()
}

async fn a_burst_gives_one_run_and_events_during_it_one_more_across_a_crash(mut site: Site) {
    site.gated_task();
    let _agent = site.node("lb1").await;
    let file = concat!(
        "steps: { run: { nodes: name = 'lb1', do: { task: gated } } }\n",
        "triggers: { event: node.joined, nodes: name ~ '^web', debounce: 100ms }",
    );
    site.api.save("w", file).await;
    site.api.post("automation/pause", json!({})).await;
    join(&site, &["web1", "db1", "web2"]).await;
    site.api.until_events_are_gathered(TRIGGER, 2).await;
    assert_eq!(site.api.trigger(TRIGGER).await["reason"], "Automation is paused");
    site.start_again().await;
    site.api.post("automation/resume", json!({})).await;
    site.until_file_has("runs", "lb1").await;

    join(&site, &["web3"]).await;
    site.api.until_held(TRIGGER, "Waits for execution #1 to end").await;
    join(&site, &["web4"]).await;
    site.start_again().await;
    site.api.until_events_are_gathered(TRIGGER, 2).await;
    site.touch("go");
    site.api.until_runs("w", 2).await;
    site.start_again().await;
    site.api.until_settled().await;
    let all = site.api.until_runs("w", 2).await;
    assert_eq!(
        (nodes_of(&all), &all[1]["parameters"]["event"]),
        (json!([["web1", "web2"], ["web3", "web4"]]), &json!("node.joined"))
    );
    assert_eq!(site.read("runs"), "lb1\nlb1\n");
}

#[tokio::test]
async fn a_burst_that_never_ends_is_acted_on_after_the_longest_wait() {
    let site = Site::start().await;
    save(&site, "{ event: node.joined, debounce: 1h, longest_wait: 2h }").await;
    join(&site, &["web1", "web2"]).await;
    site.api.until_held(TRIGGER, "Waits for 1h with no new event").await;
    save(&site, "{ event: node.joined, debounce: 1h, longest_wait: 1s }").await;
    assert_eq!(nodes_of(&site.api.until_runs("w", 1).await), json!([["web1", "web2"]]));
}

#[tokio::test]
async fn what_gathered_in_a_pause_can_be_dropped_and_only_by_an_operator() {
    let site = Site::start().await;
    save(&site, "{ event: node.joined, debounce: 0 }").await;
    assert_eq!(site.client("viewer").post("automation/pause", json!({})).await.0, 403);
    assert_eq!(site.api.post("automation/pause", json!({})).await.1["paused"]["by"], "admin");
    join(&site, &["web1"]).await;
    assert!(site.api.page("/").await.contains("paused"));
    site.api.post("automation/resume", json!({ "discard": true })).await;
    join(&site, &["web2"]).await;
    assert_eq!(nodes_of(&site.api.until_runs("w", 1).await), json!([["web2"]]));
}

#[tokio::test]
async fn an_event_that_a_selector_turned_down_is_not_weighed_again_after_a_restart() {
    let mut site = Site::start().await;
    save(&site, "{ event: node.joined, nodes: name ~ '^web', debounce: 0 }").await;
    join(&site, &["db1"]).await;
    site.api.until_settled().await;
    save(&site, "{ event: node.joined, debounce: 0 }").await;
    site.start_again().await;
    join(&site, &["db2"]).await;
    assert_eq!(nodes_of(&site.api.until_runs("w", 1).await), json!([["db2"]]));
}

#[tokio::test]
async fn a_quorum_waits_for_its_share_or_its_deadline() {
    let site = Site::start().await;
    for node in ["web1", "web2", "web3", "web4"] {
        site.compiler().submit(facts(node, 1, json!({}))).await;
    }
    save(&site, "{ nodes: name ~ '^web', quorum: 75%, deadline: 1h, debounce: 0 }").await;
    join(&site, &["web1", "web2", "db1"]).await;
    site.api.until_held(TRIGGER, "Waits for 3 nodes or its deadline, with 2 so far").await;
    join(&site, &["web3"]).await;
    site.api.until_runs("w", 1).await;
    save(&site, "{ nodes: name ~ '^web', quorum: 75%, deadline: 1s, debounce: 0 }").await;
    join(&site, &["web4"]).await;
    assert_eq!(nodes_of(&site.api.until_runs("w", 2).await), json!([["web1", "web2", "web3"], ["web4"]]));
}

#[tokio::test]
async fn a_schedule_comes_round_and_keeps_to_its_rate() {
    let site = Site::start().await;
    save(&site, "{ cron: '* * * * * *', zone: Asia/Tokyo, rate: 2/h }").await;
    assert!(
        site.api.until_held(TRIGGER, "The trigger has reached its rate limit of 2 in 1h").await["next_at"].is_string()
    );
    assert_eq!(site.api.until_runs("w", 2).await[0]["parameters"]["event"], "trigger.due");
}

#[tokio::test]
async fn facts_resources_failures_and_recoveries_start_what_watches_them() {
    let site = Site::start().await;
    let node = "web1";
    let watches = "[{ event: fact.changed, where: { fact: os.release }, debounce: 0 }, \
        { event: resource.changed, where: { resource: 'file[/etc/nginx/*]' }, debounce: 0 }, \
        { event: run.failed, debounce: 0 }, { event: run.recovered, debounce: 0 }]";
    save(&site, watches).await;
    let os = |release: u8, uptime: u8| now(facts(node, 0, json!({ "os": { "release": release }, "uptime": uptime })));
    let steps = [
        (os(12, 1), 0),
        (os(12, 2), 0),
        (os(13, 3), 1),
        (report(node, 9, changing("/etc/motd")), 1),
        (report(node, 7, changing("/etc/nginx/nginx.conf")), 2),
        (report(node, 5, failing("No space left")), 3),
        (report(node, 3, json!({})), 4),
    ];
    for (command, runs) in steps {
        site.compiler().submit(command).await;
        site.api.until_settled().await;
        site.api.until_runs("w", runs).await;
    }
    let events: Value = site.api.executions_of("w").await.iter().map(|it| it["parameters"]["event"].clone()).collect();
    assert_eq!(events, json!(["fact.changed", "resource.changed", "run.failed", "run.recovered"]));
    let details = site.api.ok("events?type=fact.*").await["items"][0]["details"].take();
    assert_eq!(json!([details["fact"], details["from"], details["to"]]), json!(["os.release", "12", "13"]));
}

#[tokio::test]
async fn a_disabled_node_is_skipped_and_reported() {
    let site = Site::start().await;
    site.script("converge", "echo $NODE >>log");
    let _agents = site.nodes(["web1", "web2"]).await;
    site.api.run("steps: { hold: { nodes: name = 'web2', do: { disable: Migrating } } }", "succeeded").await;
    until("it is disabled", async || site.api.ok("nodes/web2").await["disabled"].is_object().then_some(())).await;
    let file = concat!(
        "steps: { run: { nodes: role = 'web', do: converge } }\n",
        "triggers: { event: node.joined, nodes: name = 'db1', debounce: 0 }",
    );
    site.api.save("clients", file).await;
    join(&site, &["db1"]).await;
    site.api.until_runs("clients", 1).await;
    assert_eq!(site.read("log"), "web1\n");
    assert!(site.api.event_messages("node.skipped").await.concat().contains("The node is disabled: Migrating"));
}

#[tokio::test]
async fn a_workflow_that_starts_itself_is_stopped() {
    let site = Site::start().await;
    save(&site, "{ event: execution.succeeded, where: { workflow: w }, debounce: 0 }").await;
    site.api.start_saved("w", json!({})).await;
    assert_eq!(site.api.until_held(TRIGGER, "The trigger is in a loop").await["state"], "stopped");
    site.api.until_runs("w", 11).await;
}

#[tokio::test]
async fn a_trial_tells_what_would_have_started_and_starts_nothing() {
    let site = Site::start().await;
    join(&site, &["web1", "db1", "web2"]).await;
    let file = concat!(
        "steps: { end: { wait: 1ms } }\n",
        "triggers: [{ event: node.joined, nodes: name ~ '^web', debounce: 1h }, { cron: 0 3 * * * }]",
    );
    let request =
        site.api.request(reqwest::Method::POST, "workflows/w/trial").header("content-type", "application/yaml");
    let trials = site.api.send(request.body(file)).await.1["items"].take();
    assert_eq!(trials[0]["starts"]["items"][0]["nodes"]["items"], json!(["web1", "web2"]), "{trials:#}");
    assert_eq!([&trials[0]["starts"]["total"], &trials[1]["starts"]["total"]], [1, 7]);
    assert_eq!(
        [site.api.ok("executions").await["total"].take(), site.api.ok("triggers").await["total"].take()],
        [0, 0]
    );
}
