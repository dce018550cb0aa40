//! Tests users and tokens that are limited to some nodes or workflows.

use serde_json::{Value, json};

use crate::harness::agent::Agent;
use crate::harness::compiler::{catalog, changing, export, facts, failing, report, with};
use crate::harness::{Client, Site, column, until};

const EVERYWHERE: &str = "steps: { all: { nodes: name ~ '.', do: { task: mark } } }\n";

fn web_team() -> Value {
    json!({ "access": "operator", "nodes": "role = 'web'" })
}

/// Starts two nodes. Everything that belongs to the node outside the limit has "vault" in it.
async fn fleet(site: &Site) -> Vec<Agent> {
    site.task("mark", "echo $NODE >>marked; echo $NODE");
    site.nodes(["web1", "vault1"]).await
}

fn marked(site: &Site) -> Vec<String> {
    let mut names: Vec<_> = site.read("marked").lines().map(str::to_owned).collect();
    site.write("marked", "");
    names.sort();
    names
}

async fn run(client: &Client, name: &str, start: Value) -> String {
    let execution = client.start_saved(name, start).await;
    client.until_state(&execution, "succeeded").await;
    execution
}

on_both_databases!(
    a_node_that_has_left_the_limit_is_not_resumed_on,
    clean_up_is_not_run_again_on_a_node_that_has_left_the_limit,
    nothing_of_another_node_can_be_read,
    only_named_workflows_can_be_seen_and_run
);

async fn nothing_of_another_node_can_be_read(site: Site) {
    let _agents = fleet(&site).await;
    let compiler = site.compiler();
    let team = site.user("team", web_team()).await;
    let mut stream = team.stream().await;
    for (node, role) in [("vault1", "vault"), ("web1", "web")] {
        let values = json!({ "role": role, "site": role, format!("{role}_only"): 1 });
        let packages = json!({ "package_inventory": [[format!("lib{role}"), "1", "gem"]] });
        compiler.submit(with(facts(node, 9, values), packages)).await;
        compiler.collect(node, "Member", "shop").await;
        compiler.submit(catalog(node, 9, json!([export(node, "shop")]))).await;
        for age in [8, 6, 4] {
            compiler.submit(report(node, age, changing(&format!("/etc/{role}")))).await;
        }
        compiler.submit(report(node, 2, failing(&format!("{role} is broken")))).await;
    }
    site.api.put("views/v", r#"{ "q": "name = 'vault1'" }"#).await;
    site.api.put("roles/vault", "parameters: { key: vault }").await;
    site.define("traits/vaulted", "match: name = 'vault1'").await;
    site.define("queries/q", r#"{ "query": "nodes { certname = 'vault1' }" }"#).await;
    site.api.save("w", EVERYWHERE).await;
    let theirs = run(&site.api, "w", json!({})).await;
    let ours = run(&team, "w", json!({})).await;

    let lists = [
        "overview",
        "nodes?columns=site",
        "nodes.csv",
        "facts",
        "facts/site",
        "completions?q=role = ",
        "completions?q=facts.",
        "roles",
        "views",
        "traits",
        "queries",
        "packages",
        "completions?q=packages.",
        "completions?q=trait = ",
        "search?q=lib",
        "query.csv?query=facts {}",
        "query.csv?query=resources {}",
        "query.csv?query=events {}",
        "query.csv?query=packages {}",
        "query.csv?query=fact_paths {}",
        "/query",
        "/packages",
        "/traits",
        "timeline",
        "events?limit=1000",
        "resource-changes?resource=File[/etc/*]",
        "prometheus-targets",
        "executions",
        "nodes/web1/exports",
        "certificates?name=vault1",
        "/",
        "/nodes",
        "/nodes/web1",
        "/facts",
        "/roles",
        "/timeline",
        "/events",
        "/workflows/w",
        "/workflows/w/run",
        "/executions",
    ];
    for path in lists
        .map(str::to_owned)
        .into_iter()
        .chain(["", "/jobs", "/nodes", "/results.csv"].map(|part| format!("{ours}{part}")))
    {
        assert!(!team.ok(&path).await.to_string().contains("vault"), "{path}: {}", team.ok(&path).await);
    }
    let runs = |timeline: &Value| {
        timeline["lanes"][0]["slots"]
            .as_array()
            .unwrap()
            .iter()
            .flat_map(|slot| slot["runs"].as_object().unwrap().values())
            .filter_map(Value::as_u64)
            .sum::<u64>()
    };
    let overview = team.ok("overview").await;
    let whole = site.api.ok("overview").await;
    assert_eq!((&overview["nodes"], runs(&overview["runs"]), runs(&whole["runs"])), (&json!(1), 4, 8));
    assert_eq!(
        (&team.ok("tasks").await["items"][0]["nodes"], &team.ok("executions").await["total"]),
        (&json!(1), &json!(1))
    );
    assert_eq!(team.ok("code-versions/production/v1").await["reached"], 1);

    let event = site.api.ok("events?node=vault1").await["items"][0]["id"].take();
    let job = site.api.job(&theirs, 0).await;
    let parts = ["", "/runs", "/resources", "/exports", "/classification", "/fact-changes", "/decommission"];
    let parts = parts.into_iter().chain(["/packages", "/package-changes", "/comparison/web1"]);
    for path in parts.map(|part| format!("nodes/vault1{part}")).chain([
        "nodes/web1/comparison/vault1".into(),
        "traits/vaulted".into(),
        format!("events/{event}"),
        format!("{job}/output"),
        format!("{theirs}/jobs"),
        theirs.clone(),
        "roles/vault".into(),
    ]) {
        assert_eq!((site.api.get(&path).await.0, team.get(&path).await.0), (200, 404), "{path}");
    }
    for path in ["nodes/vault1/decommission".into(), format!("{theirs}/cancel")] {
        assert_eq!(team.post(&path, json!({})).await.0, 404, "{path}");
    }
    let mut heard = String::new();
    while !heard.contains("execution.succeeded") {
        heard += str::from_utf8(&stream.chunk().await.unwrap().unwrap()).unwrap();
    }
    assert!(heard.contains("run.failed") && !heard.contains("vault") && !heard.contains("\"execution\":1,"), "{heard}");
}

async fn a_node_that_has_left_the_limit_is_not_resumed_on(site: Site) {
    let _agent = site.node("web1").await;
    let (team, _) = site.token("team", web_team()).await;
    site.task("mark", "exit 1");
    team.save("inner", EVERYWHERE).await;
    let (execution, _) = team.run("steps: { call: { workflow: inner } }", "failed").await;
    assert_eq!(team.post(&format!("{execution}/resume"), json!({})).await.0, 200);
    team.until_state(&execution, "failed").await;
    site.api.put("nodes/web1/pin", r#"{ "role": "vault" }"#).await;
    assert_eq!(team.post(&format!("{execution}/resume"), json!({})).await.0, 403);
}

async fn clean_up_is_not_run_again_on_a_node_that_has_left_the_limit(site: Site) {
    let _agents = site.nodes(["web1", "web2"]).await;
    let (team, _) = site.token("team", web_team()).await;
    site.task("mark", "echo $NODE >>marked");
    site.task("fail", "exit 1");
    let source = "steps:
      work: { nodes: name = 'web1', do: { task: fail } }
      tidy: { after: work, when: always, nodes: name = 'web2', do: { task: mark } }";
    let (execution, _) = team.run(source, "failed").await;
    assert_eq!(marked(&site), ["web2"]);
    site.api.put("nodes/web2/pin", r#"{ "role": "vault" }"#).await;
    for route in ["resume", "steps/work/nodes/web1/retry"] {
        assert_eq!(team.post(&format!("{execution}/{route}"), json!({})).await.0, 403, "{route}");
    }
}

async fn only_named_workflows_can_be_seen_and_run(site: Site) {
    let _agents = fleet(&site).await;
    site.api.save("inner", "# Private\nsteps: { a: { nodes: role = 'web', do: { task: mark } } }").await;
    site.api.save("deploy", "steps: { call: { workflow: inner } }").await;
    site.api.save("w", EVERYWHERE).await;
    let (ci, _) = site.token("ci", json!({ "access": "operator", "workflows": ["deploy"] })).await;
    run(&site.api, "w", json!({})).await;
    marked(&site);

    run(&ci, "deploy", json!({})).await;
    assert_eq!(
        (marked(&site), column(&ci.ok("executions").await["items"], "workflow")),
        (vec!["web1".into()], vec!["inner", "deploy"])
    );
    assert_eq!(column(&ci.ok("workflows").await["items"], "name"), ["deploy"]);
    for name in ["w", "inner", "converge"] {
        assert_eq!(
            (
                ci.get(&format!("workflows/{name}")).await.0,
                ci.post(&format!("workflows/{name}/executions"), json!({})).await.0
            ),
            (404, 404)
        );
    }
    assert_eq!(ci.put("workflows/deploy", EVERYWHERE).await.0, 403);
    assert_eq!(ci.post("workflows/deploy/executions", json!({ "frozen": { "call/a": [["vault1"]] } })).await.0, 409);
}

#[tokio::test]
async fn what_a_limited_operator_runs_or_writes_touches_only_their_nodes() {
    let site = Site::start().await;
    let _agents = fleet(&site).await;
    let (team, _) = site.token("team", web_team()).await;
    site.api.save("w", EVERYWHERE).await;
    run(&team, "w", json!({ "only": "name = 'vault1' or name = 'web1'" })).await;
    assert_eq!(marked(&site), ["web1"]);
    assert_eq!(team.post("workflows/w/executions", json!({ "frozen": { "all": [["vault1"]] } })).await.0, 400);
    for name in ["w", "converge"] {
        assert_eq!(team.put(&format!("workflows/{name}"), "steps: { a: { wait: 1s } }").await.0, 403);
    }
    assert_eq!(team.delete("workflows/w").await.0, 403);

    assert_eq!(team.put("workflows/out", "steps: { a: { http: balancer, path: /drain } }").await.0, 403);

    // The limit also holds when an admin runs, calls or extends the limited operator's workflow.
    team.save("theirs", EVERYWHERE).await;
    site.api.save("derived", "extends: theirs").await;
    site.api
        .save("caller", "steps: { call: { workflow: theirs }, own: { nodes: role = 'vault', do: { task: mark } } }")
        .await;
    for (name, touched) in [("theirs", &["web1"][..]), ("derived", &["web1"]), ("caller", &["vault1", "web1"])] {
        run(&site.api, name, json!({})).await;
        assert_eq!(marked(&site), touched, "{name}");
    }
}

#[tokio::test]
async fn a_trigger_has_no_more_right_than_whoever_saved_it() {
    let site = Site::start().await;
    let _agents = fleet(&site).await;
    let team = site.user("team", web_team()).await;
    let file = format!("{EVERYWHERE}triggers: [{{ event: node.pinned }}]\n");
    team.save("w", &file).await;
    let pin = async |node: &str| site.api.put(&format!("nodes/{node}/pin"), r#"{ "environment": "test" }"#).await;
    let ended = async |id: u32| {
        until("it starts", async || (site.api.get(&format!("executions/{id}")).await.0 == 200).then_some(())).await;
        site.api.until_state(&format!("executions/{id}"), "succeeded").await
    };
    pin("vault1").await;
    pin("web1").await;
    assert_eq!((ended(1).await["parameters"]["nodes"].take(), marked(&site)), (json!(["web1"]), vec!["web1".into()]));
    assert_eq!(team.ok("executions").await["total"], 1);

    site.api.put("users/team", r#"{ "access": "operator", "nodes": "role = 'other'" }"#).await;
    pin("web1").await;
    let stopped = until("it stops", async || site.api.event_messages("trigger.stopped").await.pop()).await;
    assert!(stopped.ends_with("Its owner, team, no longer has the rights that it needs"), "{stopped}");
    site.api.delete("users/team").await;
    site.api.save("w", &file).await;
    ended(2).await;
    assert_eq!(marked(&site), ["vault1", "web1"]);
}
