//! `thenward migrate-store`.

use serde_json::{Value, json};

use crate::harness::compiler::{catalog, changing, export, facts, failing, report};
use crate::harness::{Site, until};

/// The routes whose answers depend on the time, or on which process answers.
const VOLATILE_ROUTES: [&str; 6] = ["/calendar", "/executions/1/evidence", "/servers", "/timeline", "/tokens", "/ca"];

/// Reads every route that takes no name, and the routes of one node, one workflow and one execution.
async fn answers(site: &Site) -> Vec<(String, (u16, Value))> {
    let document = site.api.ok("openapi.json").await;
    let mut answers = Vec::new();
    for (path, _) in document["paths"].as_object().unwrap().iter().filter(|(_, methods)| methods.get("get").is_some()) {
        let name = if path.contains("/workflows/") { "w" } else { "web1" };
        let path = path.replace("{name}", name).replace("{id}", "1").replace("{version}", "1");
        if !path.contains('{') && !VOLATILE_ROUTES.iter().any(|end| path == format!("/api/v1{end}")) {
            answers.push((path.clone(), site.api.get(&path).await));
        }
    }
    for entity in ["nodes", "facts", "resources", "catalogs", "reports", "events"] {
        let order = if entity == "facts" { "certname, name" } else { "certname" };
        answers.push((entity.into(), (200, site.compiler().pql(&format!("{entity} {{ order by {order} }}")).await)));
    }
    answers
}

#[tokio::test]
async fn a_moved_store_gives_the_same_answers_and_goes_on() {
    let mut site = Site::start().await;
    site.task("hello", "echo h\u{e9}llo");
    site.api.put("roles/web", "{ match: name ~ '^web', parameters: { a: 1 } }").await;
    for (node, outcome) in [("web1", changing("/etc/motd")), ("web2", failing("No space left")), ("Web3", json!({}))] {
        let node = &node.to_lowercase();
        for payload in [
            facts(node, 9, json!({ "\u{e9}": "\u{1f980}" })),
            facts(node, 2, json!({ "n": 1.5, "z": null })),
            catalog(node, 2, json!([export(node, "shop")])),
            report(node, 1, outcome),
        ] {
            site.compiler().submit(payload).await;
        }
    }
    let mut agent = site.node("db1").await;
    let browser = site.user("ops", json!({ "access": "viewer" })).await;
    site.api.run("steps: { a: { nodes: name = 'db1', do: { task: hello } } }", "succeeded").await;
    agent.process.kill();
    site.until_presence("db1", "offline").await;
    // The long grace period keeps an absence from being announced between the two readings.
    site.configure("[presence]\ngrace = '1h'").await;
    let before = answers(&site).await;
    let url = thenward_store::testing::new_postgres_database().await;

    assert!(site.command_output(&["migrate-store", "--to", &url]).1.contains("Stop that server first"));
    site.server.kill();
    let (is_moved, said) = site.command_output(&["migrate-store", "--to", &url]);
    assert!(is_moved && said.contains("nodes: 4 rows copied and verified") && said.contains("100%"), "{said}");
    assert!(site.command_output(&["migrate-store", "--to", &url]).1.contains("has already been used"));
    site.database_url = Some(url);
    site.start_again().await;

    let after = answers(&site).await;
    assert!(before.iter().filter(|(_, (status, _))| *status == 200).count() > 50);
    before.iter().zip(&after).for_each(|(before, after)| assert_eq!(before, after));
    assert_eq!(browser.get("me").await.0, 200);
    agent.start_again();
    until("db1 is back", async || (site.api.ok("nodes/db1").await["presence"] == "online").then_some(())).await;
    assert_eq!(
        site.api.run("steps: { a: { nodes: name = 'db1', do: { task: hello } } }", "succeeded").await.0,
        "executions/2"
    );
}
