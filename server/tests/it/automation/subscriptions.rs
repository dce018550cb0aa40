//! Tests subscriptions, which converge a collector when the resources that it collects change.

use serde_json::json;

use crate::harness::catalogs::{Compiler, LOAD_BALANCING, Manifest};
use crate::harness::{Site, column, until};

on_both_databases!(
    forty_nodes_give_the_load_balancer_at_most_two_runs,
    a_monitor_and_its_clients_settle_from_nothing_and_stay_quiet,
    two_roles_that_keep_changing_each_other_are_stopped,
);

async fn prepare(site: &mut Site, debounce: &str, roles: &str) {
    site.configure(&format!("[subscriptions]\ndebounce = \"{debounce}\"")).await;
    assert_eq!(site.api.put("roles.yaml", roles).await.0, 200);
}

async fn forty_nodes_give_the_load_balancer_at_most_two_runs(mut site: Site) {
    prepare(&mut site, "3s", "{ lb: { subscriptions: on }, web: {} }").await;
    let _agent = site.node("lb1").await;
    let compiler = Compiler::new(&site, LOAD_BALANCING);
    compiler.run("lb1").await;
    let joining = async {
        compiler.compile("web0").await;
        futures_util::future::join_all((1..40).map(async |number| compiler.run(&format!("web{number}")).await)).await;
        site.api.until_settled().await;
    };
    compiler.serving(joining).await;
    let converges = compiler.converges_of("lb1");
    assert!(converges.len() <= 2 && converges.last().unwrap().len() == 40, "{converges:?}");

    // Unchanged exports cause no further converge.
    compiler.run("web1").await;
    compiler.serving(site.api.until_settled()).await;
    assert_eq!(compiler.converges_of("lb1"), converges);
}

async fn a_monitor_and_its_clients_settle_from_nothing_and_stay_quiet(mut site: Site) {
    prepare(&mut site, "200ms", "{ base: { subscriptions: on }, monitor: {}, client: {} }").await;
    let first_run = concat!(
        "steps: { run: { nodes: 'name in {{ parameters.nodes }}', do: converge } }\n",
        "triggers: { event: node.seen, debounce: 200ms }",
    );
    site.api.save("first-run", first_run).await;
    // A client offers its check only once it knows the monitor's key.
    let manifest = Manifest {
        collects: |role| Some(if role == "monitor" { "checks" } else { "keys" }),
        exports: |node, collected| match node {
            "monitor1" => Some(("keys", "key".into())),
            _ => collected.first().map(|key| ("checks", format!("{node} with {key}"))),
        },
    };
    let compiler = Compiler::new(&site, manifest);
    let settling = async {
        let clients = site.nodes(["client1", "client2", "client3"]).await;
        site.api.until_settled().await;
        let monitor = site.node("monitor1").await;
        site.api.until_settled().await;
        (clients, monitor)
    };
    let _agents = compiler.serving(settling).await;
    let mut checks = compiler.converges_of("monitor1").pop().unwrap();
    checks.sort();
    assert_eq!(checks, ["client1 with key", "client2 with key", "client3 with key"]);
    assert_eq!(compiler.converges_of("client2"), [vec![], vec!["key"]]);

    let settled = site.api.executions_of("subscription").await;
    for node in ["monitor1", "client1"] {
        compiler.run(node).await;
    }
    compiler.serving(site.api.until_settled()).await;
    assert_eq!(site.api.executions_of("subscription").await, settled);

    // The chain of causes can be followed from either end.
    let seen = site.api.ok("events?type=node.seen&node=monitor1").await["items"][0]["id"].take();
    let effects = site.api.ok(&format!("events/{seen}")).await["effects"].take();
    let trigger_of = |link: &serde_json::Value| link["execution"]["trigger"].as_str().unwrap().to_owned();
    let led_to: Vec<_> = effects.as_array().unwrap().iter().map(trigger_of).take(3).collect();
    assert_eq!(led_to, ["workflow:first-run:1", "role:client", "role:monitor"]);
    let last = &settled.last().unwrap()["id"];
    let ended =
        site.api.ok(&format!("events?type=execution.succeeded&execution={last}")).await["items"][0]["id"].take();
    let causes = site.api.ok(&format!("events/{ended}")).await["causes"].take();
    let came_from: Vec<_> = causes.as_array().unwrap().iter().map(trigger_of).collect();
    assert_eq!(came_from, ["role:monitor", "role:client", "workflow:first-run:1"]);
}

async fn two_roles_that_keep_changing_each_other_are_stopped(mut site: Site) {
    prepare(&mut site, "50ms", "{ ping: { subscriptions: on }, pong: { subscriptions: on } }").await;
    let manifest = Manifest {
        collects: |role| Some(if role == "ping" { "pongs" } else { "pings" }),
        exports: |node, collected| Some((if node == "ping1" { "pings" } else { "pongs" }, collected.concat() + "!")),
    };
    let _agents = site.nodes(["ping1", "pong1"]).await;
    let compiler = Compiler::new(&site, manifest);
    compiler.run("ping1").await;
    compiler.run("pong1").await;
    compiler.serving(site.api.until_settled()).await;
    assert_eq!(site.api.executions_of("subscription").await.len(), 10);
    assert_eq!(site.api.ok("automation").await["stopped"], json!(["role:ping"]));
    let why = "role:ping → role:pong → role:ping";
    assert!(site.api.event_messages("trigger.stopped").await[0].ends_with(why));
    assert!(site.api.page("/automation").await.contains(why) && site.api.page("/").await.contains("role:ping"));

    assert_eq!(site.api.post("triggers/role:ping/resume", json!({})).await.0, 204);
    compiler.serving(site.api.until_settled()).await;
    assert_eq!(site.api.executions_of("subscription").await.len(), 20);
}

#[tokio::test]
async fn a_role_is_only_advised_until_it_is_switched_on() {
    let mut site = Site::start().await;
    prepare(&mut site, "50ms", "{ lb: {}, web: {} }").await;
    let _agents = site.nodes(["lb1", "lb2", "web1"]).await;
    let compiler = Compiler::new(&site, LOAD_BALANCING);
    for node in ["lb1", "lb2", "web1"] {
        compiler.run(node).await;
    }
    site.api.until_settled().await;
    let map = site.api.ok("subscriptions").await;
    assert_eq!(map["flows"], json!([{ "from": "web", "to": "lb", "type": "Member", "exporters": 1 }]));
    assert_eq!(map["subscribers"][0]["behind"]["items"], json!(["lb1", "lb2"]));
    assert!(site.api.executions_of("subscription").await.is_empty());

    site.api.save("drawn", &site.api.page("subscriptions/workflow.yaml").await).await;
    site.api.save("on-exports", &site.api.page("subscriptions/workflow.yaml?type=Member&role=lb").await).await;
    assert_eq!(site.api.delete("workflows/on-exports").await.0, 204);

    // A disabled collector is left out, and caught up when it is enabled.
    site.api.run("steps: { hold: { nodes: name = 'lb2', do: { disable: Migrating } } }", "succeeded").await;
    until("it is disabled", async || site.api.ok("nodes/lb2").await["disabled"].is_object().then_some(())).await;
    site.api.put("roles/lb", "subscriptions: on").await;
    compiler.serving(site.api.until_settled()).await;
    assert_eq!([compiler.converges_of("lb1").len(), compiler.converges_of("lb2").len()], [1, 0]);
    assert!(site.api.event_messages("trigger.skipped").await[0].contains("lb2, which is disabled: Migrating"));
    let enabling = async {
        site.api.run("steps: { free: { nodes: name = 'lb2', do: { enable: admin } } }", "succeeded").await;
        site.api.until_runs("subscription", 2).await;
    };
    compiler.serving(enabling).await;
    assert_eq!([compiler.converges_of("lb1"), compiler.converges_of("lb2")], [[["web1"]], [["web1"]]]);

    let drawn = site.api.start_saved("drawn", json!({})).await;
    compiler.serving(site.api.until_state(&drawn, "succeeded")).await;
    assert_eq!(column(&site.api.ok(&format!("{drawn}/jobs")).await["items"], "node"), ["web1", "lb1", "lb2"]);
}

#[tokio::test]
async fn a_collector_that_was_away_for_a_moment_is_caught_up() {
    let mut site = Site::start().await;
    prepare(&mut site, "50ms", "lb: { subscriptions: on }").await;
    let mut agent = site.node("lb1").await;
    let compiler = Compiler::new(&site, LOAD_BALANCING);
    compiler.run("lb1").await;
    agent.process.kill();
    site.until_presence("lb1", "offline").await;
    compiler.run("web1").await;
    assert!(site.api.until_events("trigger.skipped", 1).await[0].contains("lb1, which has no agent connected"));
    agent.start_again();
    compiler.serving(site.api.until_runs("subscription", 1)).await;
    assert_eq!(compiler.converges_of("lb1"), [["web1"]]);
}

#[tokio::test]
async fn an_export_waits_for_the_end_of_its_run_but_not_for_ever() {
    let mut site = Site::start().await;
    prepare(&mut site, "50ms", "lb: { subscriptions: on }").await;
    let _agent = site.node("lb1").await;
    let compiler = Compiler::new(&site, LOAD_BALANCING);
    compiler.run("lb1").await;
    compiler.compile("web1").await;
    site.api.until_held("role:lb", "Waits for an exporter to finish its run").await;
    compiler.finish("web1").await;
    compiler.serving(site.api.until_runs("subscription", 1)).await;
    compiler.compile("web2").await;
    site.api.until_held("role:lb", "Waits for an exporter to finish its run").await;

    site.configure("[subscriptions]\ndebounce = \"50ms\"\nlongest_wait = \"1s\"").await;
    let compiler = Compiler::new(&site, LOAD_BALANCING);
    compiler.serving(site.api.until_runs("subscription", 2)).await;
    assert_eq!(compiler.converges_of("lb1"), [["web1", "web2"]]);
}
