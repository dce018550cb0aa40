//! PuppetDB's query API on both databases. `make test-full` compares far more with PuppetDB itself.

use reqwest::Method;
use serde_json::json;

use crate::harness::compiler::*;
use crate::harness::{Site, column, until};

on_both_databases!(each_entity_answers, a_compile_s_collections_are_remembered_until_it_stops_asking);

#[tokio::test]
async fn facts_from_memory_are_whole_and_current_and_never_the_agent_s() {
    let site = Site::start().await;
    let puppet = site.compiler();
    let _agent = site.node_with("a", "rack=r1").await;
    let long = "x".repeat(5000);
    puppet.submit(facts("a", 9, json!({ "os": { "motd": long, "disks": ["sda"] }, "nothing": null }))).await;
    puppet.submit(facts("b", 9, json!({ "os": "plain", "trusted": { "domain": "test" } }))).await;
    puppet.submit(facts("c", 9, json!({ "os": { "motd": "short" }, "rack": "r1" }))).await;
    for (query, expected) in [
        ("inventory[facts.os.motd] {}", json!([long, null, "short"])),
        (
            "inventory[facts.os] { facts.os.motd = 'short' or facts.os = 'plain' }",
            json!(["plain", { "motd": "short" }]),
        ),
        ("inventory[certname] { facts.os.disks.0 = 'sda' }", json!(["a"])),
        ("inventory[certname] { facts.rack = 'r1' }", json!(["c"])),
        ("inventory[certname] { facts.nothing is null }", json!(["a"])),
        ("inventory[trusted.domain] {}", json!([null, "test", null])),
        ("facts[name] { name = 'rack' or name = 'nothing' or name = 'rack' }", json!(["nothing", "rack"])),
    ] {
        let rows = puppet.pql(query).await;
        let values = rows.as_array().unwrap().iter().flat_map(|row| row.as_object().unwrap().values().cloned());
        assert_eq!(serde_json::Value::from_iter(values), expected, "{query}");
    }
    puppet.submit(facts("a", 8, json!({ "os": { "motd": "short" } }))).await;
    puppet.submit(facts("c", 8, json!({}))).await;
    assert_eq!(column(&puppet.pql("inventory[certname] { facts.os.motd = 'short' }").await, "certname"), ["a"]);
}

#[tokio::test]
async fn a_query_that_is_too_large_is_told_the_limit() {
    let site = Site::start().await;
    let (status, why) = site.compiler().post("/pdb/query/v4", json!({ "query": " ".repeat(4 << 20) })).await;
    assert!(status == 413 && why.as_str().unwrap().contains("4 MiB"), "{why}");
}

#[tokio::test]
async fn a_large_answer_is_streamed_until_its_client_hangs_up_and_only_an_order_needs_memory() {
    let site = Site::start().await;
    let puppet = site.compiler();
    // Each row of `fact_contents` repeats the long key, so together they are 500 MB.
    puppet.submit(facts("a", 9, json!({ "wide": { "k".repeat(100_000): vec![0; 5000] } }))).await;
    let wait_for_metric = async |line: &str| {
        let has_line = async || site.api.page("/metrics").await.contains(line).then_some(());
        until(line, has_line).await
    };

    let request = puppet.request(Method::GET, "/pdb/query/v4/fact-contents");
    let mut unread = request.send().await.unwrap();
    assert!(unread.chunk().await.unwrap().unwrap().starts_with(b"[{"));
    assert_eq!(puppet.ok("/pdb/query/v4/nodes/a/facts").await[0]["certname"], "a");
    wait_for_metric("pool_started_total{lane=\"compile\"} 1").await;
    wait_for_metric("pool_running{lane=\"query\"} 1").await;
    drop(unread);
    wait_for_metric("pool_running{lane=\"query\"} 0").await;

    let (status, why) = puppet.post("/pdb/query/v4", json!({ "query": "fact_contents[name] { order by path }" })).await;
    assert!(status == 400 && why.as_str().unwrap().contains("memory budget of 192 MiB"), "{why}");
    let page = puppet.pql("fact_contents[name] { name = 'wide' order by path limit 1 }").await;
    assert_eq!(page, json!([{ "name": "wide" }]));
    wait_for_metric("pool_held_bytes 0").await;
}

async fn each_entity_answers(site: Site) {
    let puppet = site.compiler();
    for (node, cores) in [("a", 2), ("b", 8), ("gone", 4)] {
        puppet.submit(facts(node, 40, json!({ "cores": cores, "os": { "family": "Debian" } }))).await;
        puppet
            .submit(catalog(node, 40, json!([{ "type": "Class", "title": node.to_uppercase() }, export(node, "web")])))
            .await;
        puppet.submit(report(node, 30 + cores, changing("/a"))).await;
        puppet.submit(report(node, 10 + cores, if node == "b" { failing("no") } else { json!({}) })).await;
    }
    let mut broken = changing("/b");
    broken["resources"][0]["events"][0]["status"] = "failure".into();
    puppet.submit(report("gone", 5, broken)).await;
    puppet.submit(deactivation("gone", 1)).await;
    for (query, expected) in [
        ("events[certname] { status = 'failure' and node_state = 'inactive' }", "gone"),
        ("nodes[certname] {}", "a b"),
        ("nodes[certname] { node_state = 'inactive' }", "gone"),
        ("nodes[certname] { latest_report_status = 'failed' }", "b"),
        ("nodes[certname] { resources { type = 'Class' and title = 'A' } }", "a"),
        ("inventory[certname] { facts.cores > 2 and facts.os.family = 'Debian' }", "b"),
        ("facts[certname] { name = 'cores' order by value desc }", "b a"),
        ("fact_contents[certname] { path ~> ['os', 'fam.*'] limit 1 offset 1 }", "b"),
        ("factsets[certname] { environment = 'production' }", "a b"),
        ("catalogs[certname] { certname in facts[certname] { value = 2 } }", "a"),
        ("resources[certname] { parameters.pool = 'web' }", "a b"),
        ("reports[certname] { order by end_time desc limit 3 }", "a b a"),
        ("reports[certname] { latest_report? = true and !(status in ['failed']) }", "a"),
        (
            "reports[certname] { puppet_version ~ '^8' and (status = 'changed' or noop = true) order by \
             certname desc }",
            "b a",
        ),
        (&format!("reports[certname] {{ end_time < '{}' and code_id is null }}", minutes_ago(35)), "b"),
        ("events[certname] { resource_title = '/a' and latest_report? = false }", "a b"),
    ] {
        assert_eq!(column(&puppet.pql(query).await, "certname").join(" "), expected, "{query}");
    }
    assert_eq!(puppet.pql("reports[count()] { status = 'changed' }").await, json!([{ "count": 2 }]));
    assert_eq!(puppet.ok("/pdb/query/v4/fact-names").await, json!(["cores", "os"]));
    assert_eq!(puppet.ok("/pdb/query/v4/environments").await, json!([{ "name": "production" }]));
    assert_eq!(puppet.ok("/pdb/query/v4/event-counts?summarize_by=resource").await[0]["successes"], 3);
    let page = puppet.request(Method::GET, "/pdb/query/v4/reports?limit=2&include_total=true").send().await.unwrap();
    assert_eq!(page.headers()["x-records"], "7");
    let (status, body) = puppet.get("/pdb/query/v4/nodes/unknown/facts").await;
    assert!(status == 404 && body["error"].is_string(), "{body}");
}

async fn a_compile_s_collections_are_remembered_until_it_stops_asking(site: Site) {
    let puppet = site.compiler();
    for (node, pool) in [("web1", "web"), ("web2", "web"), ("api1", "api"), ("lb", "web")] {
        puppet.submit(catalog(node, 30, json!([export(node, pool)]))).await;
    }
    for (age, pools) in [(20, &["web", "api", "web"][..]), (10, &["web"])] {
        for pool in pools {
            puppet.collect("lb", "Member", pool).await;
        }
        for _ in 0..2 {
            puppet.submit(catalog("lb", age, json!([export("lb", "web")]))).await;
        }
    }
    site.client_as("bolt").collect("lb", "Member", "api").await;
    let collections = site.api.ok("nodes/lb/exports").await["collections"].take();
    assert_eq!(
        (column(&collections, "condition"), &collections[0]["exporters"]["items"]),
        (vec!["pool == \"web\""], &json!(["web1", "web2"]))
    );
    for (node, collectors) in [("web1", json!(["lb"])), ("api1", json!([])), ("lb", json!([]))] {
        assert_eq!(
            site.api.ok(&format!("nodes/{node}/exports")).await["exports"][0]["collectors"]["items"],
            collectors
        );
    }
}

#[tokio::test]
async fn what_is_not_supported_is_a_400_that_names_it() {
    let puppet = Site::start().await;
    for (path, named) in [
        ("/pdb/query/v4/hosts", "hosts"),
        ("/pdb/query/v4/events?distinct_resources=true", "distinct_resources"),
        ("/pdb/query/v4/nodes?explain=analyze", "explain"),
        ("/pdb/query/v4/nodes?limit=-1", "limit"),
        ("/pdb/query/v4/nodes?query=[1", "query"),
        ("/pdb/query/v4/nodes/a/b", "nodes/a/b"),
        ("/pdb/query/v4?query=hosts{}", "hosts"),
        ("/pdb/admin/v1/summary-stats", "admin"),
    ] {
        let (status, why) = puppet.compiler().get(path).await;
        assert!(status == 400 && why.as_str().unwrap().contains(named), "{path}: {status} {why}");
    }
}
