//! The overview, the timeline and the resources page.

use serde_json::{Value, json};

use crate::harness::compiler::*;
use crate::harness::{Client, Site, column};

on_both_databases!(
    a_failing_resource_lists_the_nodes_on_which_it_fails_now,
    a_limited_user_is_given_no_link_to_another_s_execution,
);

/// Gives the address of the first link on a page whose text starts with `text`.
fn link_of(page: &str, text: &str) -> String {
    let (before, _) = page.split_once(&format!(">{text}")).unwrap_or_else(|| panic!("no “{text}” in {page}"));
    let (_, address) = before.rsplit_once("href=\"").unwrap();
    address.split('"').next().unwrap().replace("&amp;", "&")
}

/// Gives the names of the nodes that a link to the Nodes page lists.
async fn nodes_behind(api: &Client, link: &str) -> Vec<String> {
    let nodes = api.ok(link.trim_start_matches('/')).await;
    column(&nodes["items"], "name").into_iter().map(str::to_owned).collect()
}

/// Builds the fields of a failed run in which each file has an event with the status that is given for it.
fn failing_at(files: &[(&str, &str)]) -> Value {
    let resource = |(title, status): &(&str, &str)| {
        let mut resource = changing(title)["resources"][0].take();
        resource["events"][0]["status"] = json!(status);
        resource
    };
    with(failing("No"), json!({ "resources": Vec::from_iter(files.iter().map(resource)) }))
}

#[tokio::test]
async fn a_cause_links_to_the_nodes_that_it_counts_and_not_to_one_that_went_silent() {
    let site = Site::start().await;
    for (node, age) in [("web1", 5), ("web2", 5), ("gone", 30 * 60)] {
        site.compiler().submit(report(node, age, failing("Disk full"))).await;
    }
    assert_eq!(site.api.ok("nodes/gone").await["state"], "silent");
    let link = link_of(&site.api.page("/").await, "2 nodes failing");
    assert_eq!(nodes_behind(&site.api, &link).await, ["web1", "web2"]);
}

#[tokio::test]
async fn the_overview_says_what_it_leaves_out_and_leads_to_it() {
    let site = Site::start().await;
    let puppet = site.compiler();
    for number in 0..32 {
        puppet.submit(facts(&format!("node{number}"), 9, json!({ "role": format!("app{number:02}") }))).await;
    }
    for node in ["web1", "web2"] {
        puppet.submit(facts(node, 9, json!({ "role": "web" }))).await;
    }
    for (number, letter) in ('g'..='t').enumerate() {
        puppet.submit(report(&format!("node{number}"), 5, failing(&format!("Class {letter} is missing")))).await;
    }
    let page = site.api.page("/").await;
    assert!(page.contains("12 of 14 are shown") && page.contains("30 of 33 are shown"), "{page}");
    assert_eq!(nodes_behind(&site.api, &link_of(&page, "web<")).await, ["web1", "web2"]);
    assert_eq!(site.api.page(&link_of(&page, "Show all")).await.matches("1 node failing").count(), 14);

    let last = site.api.ok("failure-causes?limit=10&cursor=10").await;
    assert_eq!(last["total"], 14);
    assert_eq!(last["items"].as_array().unwrap().len(), 4);
}

#[tokio::test]
async fn the_rest_of_the_nodes_in_conflict_are_a_link() {
    let site = Site::start().await;
    site.api.put("roles.yaml", "{ a: { match: \"name ~ 'web'\" }, b: { match: \"name ~ '^w'\" } }").await;
    for node in (0..8).map(|number| format!("web{number}")).chain(["db1".to_owned()]) {
        site.compiler().submit(facts(&node, 1, json!({}))).await;
    }
    let link = link_of(&site.api.page("/").await, "and 2 more");
    assert_eq!(nodes_behind(&site.api, &link).await.len(), 8);
}

async fn a_failing_resource_lists_the_nodes_on_which_it_fails_now(site: Site) {
    let puppet = site.compiler();
    for (node, age, fields) in [
        ("broken", 5, failing_at(&[("/etc/app", "failure")])),
        ("blocked", 5, failing_at(&[("/etc/app", "skipped"), ("/srv", "failure")])),
        ("mended", 9, failing_at(&[("/etc/app", "failure")])),
        ("mended", 5, changing("/etc/app")),
        ("unrelated", 5, failing_at(&[("/srv", "failure")])),
    ] {
        puppet.submit(report(node, age, fields)).await;
    }
    let found = site.api.ok("resource-failures?resource=File[/etc/app]").await;
    assert_eq!(column(&found["items"], "node"), ["blocked", "broken"]);
    assert_eq!(column(&found["items"], "status"), ["skipped", "failure"]);
    let second = site.api.ok("resource-failures?resource=File[/*]&q=name~'^b'&limit=1&cursor=1").await;
    assert_eq!(second["total"], 3);
    assert_eq!(column(&second["items"], "resource"), ["File[/srv]"]);

    let page = site.api.page("/timeline/resources?search=File[/etc/app]").await;
    assert!(page.contains("Where it fails or is skipped (2)") && page.contains("Where it changed (1)"), "{page}");
    assert_eq!(nodes_behind(&site.api, &link_of(&page, "List these nodes")).await, ["blocked", "broken"]);
    let (limited, _) = site.token("team", json!({ "access": "viewer", "nodes": "name = 'broken'" })).await;
    assert_eq!(limited.ok("resource-failures?resource=File[/etc/app]").await["total"], 1);
}

async fn a_limited_user_is_given_no_link_to_another_s_execution(site: Site) {
    site.script("converge", "exit 2");
    let _agent = site.node("web1").await;
    site.api.run("steps: { it: { nodes: name = 'web1', do: converge } }", "succeeded").await;
    let (limited, _) = site.token("team", json!({ "access": "operator", "nodes": "name = 'web1'" })).await;
    let own = limited.start_saved("w", json!({})).await;
    limited.until_state(&own, "succeeded").await;

    let changes = limited.ok("events?type=run.changed").await;
    assert_eq!([0, 1].map(|position| changes["items"][position]["execution"].as_i64()), [None, Some(2)]);
    for path in ["/", "/events", "/timeline?minutes=5&open=web"] {
        let page = limited.page(path).await;
        assert!(page.contains("/executions/2\"") && !page.contains("/executions/1\""), "{path}: {page}");
    }
}

#[tokio::test]
async fn the_timeline_takes_part_of_a_name_and_gives_each_environment_a_row() {
    let site = Site::start().await;
    for (node, environment) in [("web1", "production"), ("db1", "staging")] {
        let fields = json!({ "environment": environment, "configuration_version": "merge" });
        site.compiler().submit(report(node, 5, fields)).await;
    }
    let page = site.api.page("/timeline?q=web&open=-").await;
    assert!(page.contains("/nodes/web1\"") && !page.contains("/nodes/db1\""), "{page}");
    assert!(page.contains("Code in production") && page.contains("Code in staging"));
    let export = site.api.page(&link_of(&page, "CSV")).await;
    assert_eq!(export.matches(",runs,").count(), 1, "{export}");
}

#[tokio::test]
async fn a_selector_of_one_role_keeps_the_runs_that_its_nodes_had_in_another() {
    let site = Site::start().await;
    let puppet = site.compiler();
    for node in ["web1", "web2"] {
        puppet.submit(facts(node, 30, json!({ "role": "web" }))).await;
        puppet.submit(report(node, 20, failing("No"))).await;
        puppet.submit(facts(node, 10, json!({ "role": "front" }))).await;
    }
    let page = site.api.page("/timeline?q=role%3D'front'").await;
    assert!(page.contains("2 runs, of which 2 failed"), "{page}");
}
