//! Chef's data collector, with messages that were written from Chef's source, and a script that stands in for Chef.

use reqwest::Method;
use serde_json::{Value, json};

use crate::harness::agent::Agent;
use crate::harness::compiler::{facts, report, with};
use crate::harness::{BINARY, Client, Site, column, until};

const NODE: &str = "web-01.example.test";
const START: &str = include_str!("../fixtures/chef/run_start.json");
const SUCCESS: &str = include_str!("../fixtures/chef/run_converge_success.json");
const FAILURE: &str = include_str!("../fixtures/chef/run_converge_failure.json");

on_both_databases!(chef_s_nodes_share_the_inventory_and_the_timeline);

async fn token(site: &Site, node: Option<&str>) -> String {
    site.api.post("chef-tokens", json!({ "node": node })).await.1["token"].as_str().unwrap().to_owned()
}

async fn send(client: &Client, token: &str, message: impl ToString) -> (u16, Value) {
    client
        .send(
            client
                .request(Method::POST, "/data-collector/v0/")
                .header("x-data-collector-token", token)
                .body(message.to_string()),
        )
        .await
}

fn changed(message: &str, fields: Value) -> Value {
    with(serde_json::from_str(message).unwrap(), fields)
}

#[tokio::test]
async fn a_node_with_no_policy_does_not_lag_behind_puppet_s_code() {
    let site = Site::start().await;
    let run = changed(SUCCESS, json!({ "policy_name": null, "policy_group": null }));
    assert_eq!(send(&site.anonymous(), &token(&site, None).await, run).await.0, 200);
    let environment = site.api.ok(&format!("nodes/{NODE}")).await["environment"].as_str().unwrap().to_owned();
    site.compiler()
        .submit(report("db1", 5, json!({ "environment": environment, "configuration_version": "v1" })))
        .await;
    assert_eq!(site.api.ok(&format!("code-versions/{environment}/v1")).await["lagging"]["total"], 0);
}

#[tokio::test]
async fn a_role_does_not_decide_a_chef_node_s_environment() {
    let site = Site::start().await;
    assert_eq!(send(&site.anonymous(), &token(&site, None).await, SUCCESS).await.0, 200);
    assert_eq!(site.define("roles/base", "environment: production").await["moves"]["total"], 0);
    assert_eq!(column(&site.api.ok("nodes?q=environment = 'staging'").await["items"], "name"), [NODE]);
    assert!(site.api.page(&format!("/nodes/{NODE}")).await.contains("as Chef reports"));
    assert!(site.api.page("/nodes").await.contains(">Run Chef<"));
}

async fn chef_s_nodes_share_the_inventory_and_the_timeline(site: Site) {
    let chef = site.anonymous();
    let token = token(&site, None).await;
    let reboot = changed(
        SUCCESS,
        json!({ "status": "failure", "error": { "class": "Chef::Exceptions::Reboot", "message": "Rebooting" } }),
    );
    for message in [START, SUCCESS, &reboot.to_string(), r#"{"type": "inspec_report"}"#] {
        assert_eq!(send(&chef, &token, message).await, (200, json!({})));
    }
    let node = site.api.ok(&format!("nodes/{NODE}")).await;
    assert_eq!(
        ["state", "role", "environment", "tool"].map(|field| &node[field]),
        ["changed", "web", "staging", "chef"]
    );
    assert_eq!(node["facts"]["storefront"], json!({ "port": 80, "workers": 4 }));
    let run = site.api.ok(&format!("nodes/{NODE}/runs/1")).await;
    assert!(run["content"]["events"][0]["diff"].as_str().unwrap().ends_with("\n-listen 8080;\n+listen 80;"));

    let early = changed(
        FAILURE,
        json!({
            "run_id": "3",
            "node": {},
            "resources": null,
            "entity_uuid": null,
            "start_time": "2026-03-02T10:00:00Z",
        }),
    );
    for message in [FAILURE, &early.to_string()] {
        assert_eq!(send(&chef, &token, message).await.0, 200);
    }
    send(&chef, &token, SUCCESS.replace("debian", "repeated")).await;
    let runs = site.api.ok(&format!("nodes/{NODE}/runs")).await;
    assert_eq!(column(&runs["items"], "state"), ["failed", "failed", "changed"]);
    assert_eq!(site.api.ok("nodes?q=facts.platform%3D'debian' and state%3D'failed'").await["total"], 1);
    assert_eq!(column(&site.api.ok("timeline").await["lanes"], "role"), ["web"]);
    assert_eq!(site.compiler().pql("nodes {}").await, json!([]), "Puppet's tools cannot use them");
}

#[tokio::test]
async fn a_token_reports_only_for_the_nodes_that_it_may() {
    let site = Site::start().await;
    let chef = site.anonymous();
    let shared = token(&site, None).await;
    let own = token(&site, Some("own")).await;
    let certified = site.client_as("certified");
    site.compiler().submit(facts("puppets", 0, json!({}))).await;
    for (client, token, node, status) in [
        (&chef, "", "any", 401),
        (&chef, "wrong", "any", 401),
        (&chef, &own, "own", 200),
        (&chef, &own, "any", 403),
        (&chef, &shared, "any", 200),
        (&chef, &shared, "own", 403),
        (&chef, &shared, "certified", 403),
        (&chef, &shared, "puppets", 403),
        (&certified, "", "certified", 200),
        (&certified, "", "any", 403),
        (&site.client_as("puppets"), "", "puppets", 403),
    ] {
        assert_eq!(send(client, token, changed(SUCCESS, json!({ "node_name": node }))).await.0, status, "{node}");
    }
    assert_eq!(site.api.put("roles/named", "{ match: name ~ '^(own|any)', protected: true }").await.0, 200);
    assert_eq!(column(&site.api.ok("nodes?q=role%3D'named'").await["items"], "name"), ["own"]);
    assert_eq!((site.api.delete("chef-tokens/1").await.0, send(&chef, &shared, START).await.0), (204, 401));
    assert!(!site.api.ok("sources").await.to_string().contains(&own) && !site.read("server.log").contains(&own));
}

#[tokio::test]
async fn a_name_in_capitals_is_the_node_that_the_agent_names_in_lower_case() {
    let site = Site::start().await;
    let _agent = site.node("app-07").await;
    let own = token(&site, Some("APP-07")).await;
    assert_eq!(send(&site.anonymous(), &own, changed(SUCCESS, json!({ "node_name": "APP-07" }))).await.0, 200);
    let nodes = site.api.ok("nodes").await["items"].take();
    assert_eq!(["name", "presence", "tool"].map(|field| column(&nodes, field)), [["app-07"], ["online"], ["chef"]]);
}

#[tokio::test]
async fn a_message_above_the_limit_is_refused_and_the_node_s_page_says_so() {
    let site = Site::start().await;
    let bulky = SUCCESS.replacen("\"hostname\"", &format!("\"bulk\": \"{}\", \"hostname\"", "x".repeat(33 << 20)), 1);
    let (status, why) = send(&site.anonymous(), &token(&site, None).await, bulky).await;
    assert!(status == 413 && why.as_str().unwrap().contains("32 MiB"), "{why}");
    assert!(
        site.api.page(&format!("/nodes/{NODE}")).await.contains("A report was refused. The body is larger than 32 MiB")
    );
}

#[tokio::test]
async fn a_new_machine_id_is_a_rebuild_and_a_shared_one_is_a_clone() {
    let site = Site::start().await;
    let token = token(&site, None).await;
    for (run, node, machine) in [("1", "a", "first"), ("2", "a", "second"), ("3", "b", "image"), ("4", "c", "image")] {
        assert_eq!(
            send(
                &site.anonymous(),
                &token,
                changed(SUCCESS, json!({ "run_id": run, "node_name": node, "entity_uuid": machine }))
            )
            .await
            .0,
            200
        );
    }
    assert_eq!(column(&site.api.ok("nodes").await["items"], "name"), ["a", "b", "c"]);
    let a = site.api.page("/nodes/a").await;
    let b = site.api.page("/nodes/b").await;
    assert!(
        a.contains("Rebuilt: ")
            && !a.contains("probably clones")
            && b.contains("probably clones")
            && !b.contains("Rebuilt: ")
    );
}

#[tokio::test]
async fn the_agent_converges_with_chef_and_its_run_is_the_one_that_chef_reports() {
    let site = Site::start().await;
    let chef = site.script(
        "chef-client",
        concat!(
            r#"echo "$@" >arguments; until [ -e go ]; do sleep 0.05; done; "#,
            r#"echo "Infra Phase complete, 2/5 resources updated in 03 seconds"; exit $(cat code)"#,
        ),
    );
    std::fs::write(site.path("code"), "0").unwrap();
    let holder = site.client_as(NODE);
    let mut command = site.agent_command(BINARY, NODE);
    command.arg("--no-puppet").arg("--chef").arg(chef);
    let _agent = Agent::start(command);
    site.until_presence(NODE, "online").await;

    let execution = site.api.start_saved("converge", json!({})).await;
    until("Chef runs", async || site.read("arguments").starts_with("--once --no-fork").then_some(())).await;
    let now = chrono::Utc::now().to_rfc3339_opts(chrono::SecondsFormat::Secs, true);
    assert_eq!(send(&holder, "", changed(SUCCESS, json!({ "start_time": now, "end_time": now }))).await.0, 200);
    site.touch("go");
    site.api.until_state(&execution, "succeeded").await;
    let runs = site.api.ok(&format!("nodes/{NODE}/runs")).await;
    assert_eq!((&runs["total"], &runs["items"][0]["execution"]), (&json!(1), &json!(1)));

    std::fs::write(site.path("code"), "2").unwrap();
    let failed = site.api.until_state(&site.api.start_saved("converge", json!({})).await, "failed").await;
    assert!(failed["steps"][0]["reason"].as_str().unwrap().contains("interrupted"), "{failed:#}");

    site.write("arguments", "");
    let in_canary = "steps: { a: { nodes: name ~ '.', do: { converge: { environment: canary } } } }";
    let (_, refused) = site.api.run(in_canary, "failed").await;
    assert!(refused["steps"][0]["reason"].as_str().unwrap().contains("cannot be set for one Chef run"), "{refused:#}");
    assert_eq!(site.read("arguments"), "");
}

#[tokio::test]
async fn one_selector_finds_puppet_s_and_chef_s_debian_nodes() {
    let site = Site::start().await;
    let _agent = site.node("with-agent").await;
    for node in ["with-agent", "without-agent"] {
        let own = token(&site, Some(node)).await;
        assert_eq!(send(&site.anonymous(), &own, changed(SUCCESS, json!({ "node_name": node }))).await.0, 200);
    }
    let os = json!({ "family": "Debian", "release": { "major": "12" } });
    site.compiler().submit(facts("puppets", 0, json!({ "os": os }))).await;

    let debian = site.api.ok("nodes?q=facts.os.family = 'Debian' and facts.os.release.major = '12'").await;
    assert_eq!(column(&debian["items"], "name"), ["puppets", "with-agent", "without-agent"]);
    let by_ohai = site.api.ok("nodes?q=facts.platform_family = 'debian' and facts.os.type = 'linux'").await;
    assert_eq!(column(&by_ohai["items"], "name"), ["with-agent", "without-agent"]);
}

#[tokio::test]
async fn a_ping_from_the_liveness_agent_is_accepted() {
    let site = Site::start().await;
    let token = token(&site, None).await;
    assert_eq!(send(&site.anonymous(), &token, SUCCESS).await.0, 200);
    let ping = json!({ "source": "liveness_agent", "event_type": "node_ping", "node_name": NODE });
    assert_eq!(send(&site.anonymous(), &token, ping).await, (200, json!({})));
    assert!(!site.api.page(&format!("/nodes/{NODE}")).await.contains("A report was refused"));
}

#[tokio::test]
async fn a_cancel_interrupts_chef() {
    let site = Site::start().await;
    let chef = site.script(
        "chef-client",
        "trap '' TERM; trap 'echo interrupted >>log; exit 2' INT; echo up >>log; while :; do sleep 0.05; done",
    );
    site.issue(NODE);
    let mut command = site.agent_command(BINARY, NODE);
    command.arg("--no-puppet").arg("--chef").arg(chef);
    let _agent = Agent::start(command);
    site.until_presence(NODE, "online").await;

    let execution = site.api.start_saved("converge", json!({})).await;
    site.until_file_has("log", "up").await;
    site.api.post(&format!("{execution}/cancel"), json!({})).await;
    site.api.until_state(&execution, "cancelled").await;
    assert_eq!(site.read("log"), "up\ninterrupted\n");
}
