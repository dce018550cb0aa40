//! Following a PuppetDB, for which a second Thenward stands in. `make test-full` follows a real one.

use serde_json::{Value, json};

use crate::harness::compiler::*;
use crate::harness::{Site, column, until};

on_both_databases!(an_import_keeps_up_is_checked_and_blames_no_node_when_puppetdb_is_down);

async fn until_status(site: &Site, what: &str, holds: impl Fn(&Value) -> bool) {
    until(what, async || holds(&site.api.ok("sources").await["following"]).then_some(())).await;
}

async fn an_import_keeps_up_is_checked_and_blames_no_node_when_puppetdb_is_down(mut site: Site) {
    let mut theirs = Site::start().await;
    let puppet = theirs.compiler();
    for node in ["web1", "web2", "gone"] {
        let packages = json!({ "package_inventory": [["openssl", format!("3.0-{node}"), "apt"]] });
        puppet.submit(with(facts(node, 40, json!({ "role": "web" })), packages)).await;
        puppet.submit(catalog(node, 40, json!([export(node, "web")]))).await;
        for age in [90, 60, 30] {
            puppet.submit(report(node, age, changing("/a"))).await;
        }
    }
    theirs.client_as("bolt");
    let files = ["ca", "cert", "key"]
        .map(|file| format!("{file}_file = {:?}\n", theirs.path(&format!("bolt/{file}.pem"))))
        .concat();
    let following = format!("[puppetdb]\nurl = \"{}\"\ninterval = \"1s\"\n{files}", theirs.fleet_url());
    site.configure(&following).await;
    until_status(&site, "all is imported", |status| status["with_history"] == 3 && status["synced_at"].is_string())
        .await;
    let ours = site.client_as("bolt");
    for everything in ["reports { order by hash }", "package_inventory { order by certname }"] {
        assert_eq!(ours.pql(everything).await, puppet.pql(everything).await);
    }
    assert_eq!(ours.collect("lb", "Member", "web").await, ["gone", "web1", "web2"]);
    assert!(!column(&site.api.ok("events").await["items"], "type").contains(&"node.joined"), "an import is not news");

    puppet.submit(deactivation("gone", 10)).await;
    puppet.submit(catalog("web2", 10, json!([export("web2", "api")]))).await;
    for age in [20, 10] {
        puppet.submit(report("web2", age, failing("no"))).await;
    }
    let has_all = async || {
        site.api.ok("nodes/web2/runs").await["total"] == 5 && ours.collect("lb", "Member", "web").await == ["web1"]
    };
    until("it has caught up", async || has_all().await.then_some(())).await;
    let check = site.api.post("sources/cut-over-check", json!({})).await.1;
    assert_eq!((&check["is_safe"], &check["theirs"]), (&json!(true), &json!(2)));
    site.compiler().submit(catalog("web1", 1, json!([export("other", "web")]))).await;
    let answer = site.api.form("check-cut-over", &[]).send().await.unwrap().text().await.unwrap();
    assert!(answer.contains("The exports have 2 differences."), "{answer}");
    let check = site.api.post("sources/cut-over-check", json!({})).await.1;
    assert_eq!(
        (&check["is_safe"], column(&check["differences"]["items"], "difference")),
        (&json!(false), vec!["extra", "missing"])
    );

    // A run that ends now would be silent after two seconds, were PuppetDB still answering.
    let now = chrono::Utc::now();
    puppet.submit(report("web1", 0, json!({ "producer_timestamp": now + chrono::TimeDelta::seconds(1) }))).await;
    until("the run is here", async || (site.api.ok("nodes/web1/runs").await["total"] == 4).then_some(())).await;
    theirs.server.kill();
    until_status(&site, "PuppetDB is missed", |status| status["error"].is_string()).await;
    let synced_at: chrono::DateTime<chrono::Utc> =
        site.api.ok("sources").await["following"]["synced_at"].as_str().unwrap().parse().unwrap();
    let allowed = (synced_at - now).num_seconds().max(0) + 2;
    site.configure(&format!("{following}[nodes]\nsilent_after = \"{allowed}s\"\n")).await;
    until("that time has passed", async || ((chrono::Utc::now() - now).num_seconds() > allowed + 1).then_some(()))
        .await;
    assert_eq!(column(&site.api.ok("nodes").await["items"], "state")[0], "unchanged");
    assert!(site.api.page("/").await.contains("PuppetDB is not answering"));
    assert_eq!(site.api.post("sources/cut-over-check", json!({})).await.0, 502);

    theirs.start_again().await;
    until("it is silent after all", async || (site.api.ok("nodes/web1").await["state"] == "silent").then_some(()))
        .await;
}

/// Thenward never expires or purges a node, so a list of nodes stands in for a PuppetDB that does.
#[tokio::test]
async fn only_a_node_that_never_reported_here_goes_when_puppetdb_expires_or_drops_it() {
    let mut site = Site::start().await;
    let nodes = std::sync::Arc::new(std::sync::Mutex::new(Vec::new()));
    let listed = nodes.clone();
    let answer = move |axum::Json(body): axum::Json<Value>| {
        let factset = |node: &Value| {
            with(facts(node["certname"].as_str().unwrap(), 60, json!({})), json!({ "timestamp": minutes_ago(60) }))
        };
        let nodes: Vec<Value> = listed.lock().unwrap().clone();
        std::future::ready(axum::Json(match body["query"][1].as_str() {
            Some("nodes") => nodes,
            Some("factsets") => nodes.iter().map(factset).collect(),
            _ => Vec::new(),
        }))
    };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let config = format!("[puppetdb]\nurl = 'http://{}'\ninterval = '1s'", listener.local_addr().unwrap());
    tokio::spawn(
        axum::serve(listener, axum::Router::new().route("/pdb/query/v4", axum::routing::post(answer))).into_future(),
    );

    let node = |name, expired: bool| {
        json!({
            "certname": name,
            "facts_timestamp": minutes_ago(60),
            "expired": expired.then(|| minutes_ago(1)),
        })
    };
    *nodes.lock().unwrap() = ["expired", "moved", "purged", "staying"].map(|name| node(name, false)).into();
    site.configure(&config).await;
    until_status(&site, "all is imported", |status| status["synced_at"].is_string()).await;
    site.compiler().submit(facts("moved", 20, json!({}))).await;
    *nodes.lock().unwrap() = vec![node("expired", true), node("moved", true), node("staying", false)];
    until("two go", async || (site.api.ok("nodes").await["total"].as_u64() <= Some(2)).then_some(())).await;
    assert_eq!(column(&site.api.ok("nodes").await["items"], "name"), ["moved", "staying"]);
}
