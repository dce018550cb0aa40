//! The pages for triggers, notifications and events, and the API routes behind them.

use reqwest::Method;
use serde_json::{Value, json};

use crate::harness::catalogs::{Compiler, LOAD_BALANCING};
use crate::harness::compiler::{failing, report};
use crate::harness::receiver::Receiver;
use crate::harness::{Site, column, until};

on_both_databases!(the_node_filter_of_events_takes_a_name_or_part_of_one);

async fn submit(site: &Site, action: &str, fields: &[(&str, &str)]) -> u16 {
    site.api.send(site.api.form(action, fields)).await.0
}

async fn version_at(site: &Site, path: &str) -> String {
    site.api.ok(path).await["version"].as_str().unwrap().to_owned()
}

async fn send_if(site: &Site, method: Method, path: &str, header: (&str, &str), body: Value) -> u16 {
    site.api.send(site.api.request(method, path).header(header.0, header.1).json(&body)).await.0
}

/// Saves a workflow whose trigger acts on failed runs, with more `settings`.
async fn save_pager(site: &Site, name: &str, settings: &str) {
    let file = format!("steps: {{ a: {{ wait: 1ms }} }}\ntriggers: {{ event: run.failed, debounce: 0, {settings} }}");
    site.api.save(name, &file).await;
}

#[tokio::test]
async fn a_destination_is_replaced_only_at_the_version_that_was_read() {
    let site = Site::start().await;
    let receiver = Receiver::start(&[]).await;
    let new = [("name", "chat"), ("url", &receiver.url), ("events", "run.failed")];
    assert_eq!(submit(&site, "save-destination", &new).await, 200);
    assert_eq!(submit(&site, "save-destination", &new[..2]).await, 412);
    assert_eq!(site.api.ok("destinations/chat").await["events"], json!(["run.failed"]));

    // A change to a secret alone is another version.
    let first = version_at(&site, "destinations/chat").await;
    let edit = json!({ "authorization": "Bearer other", "events": ["run.failed"] });
    let path = "destinations/chat";
    assert_eq!(send_if(&site, Method::PUT, path, ("if-none-match", "*"), edit.clone()).await, 412);
    assert_eq!(send_if(&site, Method::PUT, path, ("if-match", &first), edit.clone()).await, 200);
    assert_eq!(send_if(&site, Method::PUT, path, ("if-match", &first), edit).await, 412);
    assert_eq!(send_if(&site, Method::DELETE, path, ("if-match", &first), Value::Null).await, 412);
    assert_eq!(submit(&site, "save-destination", &[("name", "chat"), ("_version", &first)]).await, 412);
    assert_eq!(submit(&site, "delete-destination", &[("name", "chat"), ("version", &first)]).await, 412);

    let second = version_at(&site, path).await;
    let response = site.api.request(Method::GET, path).send().await.unwrap();
    assert_eq!(response.headers()["etag"], format!("\"{second}\""));
    assert!(site.api.page("/automation/destinations?edit=chat").await.contains(&second));
    assert_eq!(submit(&site, "delete-destination", &[("name", "chat"), ("version", &second)]).await, 303);
    assert_eq!(site.api.get(path).await.0, 404);
}

#[tokio::test]
async fn resuming_is_refused_once_the_pause_holds_something_that_was_not_shown() {
    let site = Site::start().await;
    save_pager(&site, "web", "nodes: name ~ 'web'").await;
    save_pager(&site, "db", "nodes: name ~ 'db'").await;
    assert_eq!(submit(&site, "pause-automation", &[]).await, 303);
    site.compiler().submit(report("web1", 3, failing("No"))).await;
    site.api.until_events_are_gathered("workflow:web:1", 1).await;
    let shown = version_at(&site, "automation").await;
    assert!(site.api.page("/automation").await.contains(&shown));

    site.compiler().submit(report("web2", 2, failing("No"))).await;
    site.api.until_events_are_gathered("workflow:web:1", 2).await;
    assert_eq!(version_at(&site, "automation").await, shown, "another event is not another thing held");

    site.compiler().submit(report("db1", 1, failing("No"))).await;
    site.api.until_events_are_gathered("workflow:db:1", 1).await;
    assert_eq!(submit(&site, "resume-automation", &[("version", &shown), ("discard", "false")]).await, 412);
    assert_eq!(send_if(&site, Method::POST, "automation/resume", ("if-match", &shown), json!({})).await, 412);
    let current = version_at(&site, "automation").await;
    assert_eq!(submit(&site, "resume-automation", &[("version", &current), ("discard", "false")]).await, 303);
    site.api.until_runs("db", 1).await;
}

#[tokio::test]
async fn a_trigger_that_is_held_by_its_rate_says_when_it_is_due() {
    let site = Site::start().await;
    save_pager(&site, "page", "rate: 1/h").await;
    site.compiler().submit(report("web1", 2, failing("No"))).await;
    let first = site.api.until_runs("page", 1).await.remove(0);
    site.compiler().submit(report("web2", 1, failing("No"))).await;
    let held = site.api.until_held("workflow:page:1", "its rate").await;

    let time = |value: &Value| value.as_str().unwrap().parse::<chrono::DateTime<chrono::Utc>>().unwrap();
    let due = time(&held["waits_until"]);
    assert_eq!(((due - time(&first["started_at"])).as_seconds_f64() / 60.0).round(), 60.0);
    assert!(site.api.page("/automation").await.contains(&format!("1 event gathered. Due at {}", due.format("%F %T"))));

    let resume = [("name", "workflow:page:1"), ("version", held["version"].as_str().unwrap()), ("discard", "true")];
    save_pager(&site, "page", "rate: 1/2h").await;
    assert_eq!(submit(&site, "resume-trigger", &resume).await, 412);
    assert_eq!(site.api.trigger("workflow:page:1").await["pending"], 1);
}

#[tokio::test]
async fn only_the_partition_that_was_shown_is_ended() {
    let mut site = Site::start().await;
    site.configure("[presence]\ngrace = \"3s\"").await;
    let mut agents = site.nodes(["web1", "web2", "web3"]).await;
    agents.iter_mut().for_each(|agent| agent.process.kill());
    site.api.until_events("partition.suspected", 1).await;
    assert_eq!(submit(&site, "end-partition", &[("version", "of-an-earlier-one")]).await, 412);

    let page = site.api.page("/automation").await;
    let shown = page.split("name=\"version\" value=\"").nth(1).unwrap().split('"').next().unwrap();
    assert_eq!(submit(&site, "end-partition", &[("version", shown)]).await, 303);
    assert_eq!(site.api.ok("automation").await["partition"], Value::Null);
}

#[tokio::test]
async fn a_collector_that_its_subscription_has_left_behind_is_on_the_overview() {
    let mut site = Site::start().await;
    site.configure("[subscriptions]\ndebounce = \"50ms\"").await;
    site.api.put("roles.yaml", "lb: { subscriptions: on }").await;
    let _agent = site.node("lb1").await;
    let compiler = Compiler::new(&site, LOAD_BALANCING);
    site.script("converge", "until [ -e go ]; do sleep 0.02; done; exit 1");
    compiler.run("lb1").await;
    compiler.run("web1").await;
    let converge = until("it starts", async || site.api.executions_of("subscription").await.pop()).await;
    assert_eq!(site.api.ok("overview").await["suggestions"], json!([]));

    site.touch("go");
    site.api.until_held("role:lb", "The subscription has left 1 node with out-of-date exports").await;
    assert_eq!(site.api.ok("overview").await["suggestions"][0]["behind"]["items"], json!(["lb1"]));
    assert!(site.api.page("/").await.contains("Behind on exports"));

    // The new node's joining leads to the converge that its exports started.
    let joined = site.api.ok("events?type=node.joined&node=web1").await["items"][0]["id"].take();
    assert_eq!(site.api.ok(&format!("events/{joined}")).await["effects"][0]["execution"]["id"], converge["id"]);
}

async fn the_node_filter_of_events_takes_a_name_or_part_of_one(site: Site) {
    for node in ["web1", "web10", "db1"] {
        site.compiler().submit(report(node, 1, failing("No"))).await;
    }
    let shown = async |query: &str| {
        let page = site.api.page(&format!("/events?type=run.failed&{query}")).await;
        ["web1", "web10", "db1"].map(|node| page.contains(&format!("A run on {node} failed")))
    };
    assert_eq!(shown("node=web").await, [true, true, false]);
    assert_eq!(shown("node=WEB1").await, [true, false, false]);
    assert_eq!(shown("node=web1+").await, [true, false, false]);
    assert_eq!(column(&site.api.ok("events?type=run.failed&node_search=B10").await["items"], "node"), ["web10"]);

    let page = site.api.page("/events?type=group.*&detail=group%3Dweb").await;
    assert!(page.contains("With <code>group=web</code>"), "{page}");
    assert!(page.contains("href=\"/events?type=certificate.*%2Cca.*\""), "a tab keeps the detail: {page}");
}
