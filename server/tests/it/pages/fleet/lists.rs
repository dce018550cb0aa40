//! The list of nodes, with its columns and saved views, and the Facts page.

use reqwest::Method;
use serde_json::json;

use super::{etag_of, parameter, status_if, submit, value_of};
use crate::harness::compiler::facts;
use crate::harness::{Site, column};

async fn site_with_nodes() -> Site {
    let site = Site::start().await;
    let users: Vec<_> = (0..100).map(|number| format!("user{number}")).collect();
    for (node, cpus) in [("web1", json!(1)), ("web2", json!("1")), ("db1", json!(8))] {
        let mounts = json!({ "/var": { "size_bytes": 4096, "options": "x".repeat(300), "type": "ext4" } });
        let values = json!({ "cpus": cpus, "offset": -0.5, "sum": "-1+2", "users": users, "mountpoints": mounts });
        site.compiler().submit(facts(node, 0, values)).await;
    }
    site
}

#[tokio::test]
async fn a_bare_word_searches_names_in_lists_and_nowhere_else() {
    let site = site_with_nodes().await;
    assert_eq!(column(&site.api.ok("nodes?q=WEB").await["items"], "name"), ["web1", "web2"]);
    assert_eq!(site.api.page("nodes.csv?q=db").await.lines().count(), 2);
    assert_eq!(site.api.put("roles/web", "match: web").await.0, 400);
    let (_, refusal) = site.api.get("nodes?q=web1+db1").await;
    assert!(refusal["detail"].as_str().unwrap().contains(r#"write name ~ "(?i)web1|db1""#), "{refusal}");

    let counted = site.api.ok("facts/cpus?q=web").await;
    assert_eq!(counted["distinct"], 1);
    assert_eq!(counted["values"][0]["nodes"], 2);
    let page = site.api.page("/facts?path=cpus&q=web").await;
    let link = page.split_once("class=\"number\" href=\"/").unwrap().1.split('"').next().unwrap();
    assert_eq!(site.api.ok(&link.replace("&amp;", "&")).await["total"], 2);

    let all = submit(&site.api, "act-on-nodes", &[("workflow", "converge"), ("q", "web"), ("on", "all")]).await;
    assert_eq!(parameter(&all.location, "only"), r#"name ~ "(?i)web""#);
}

#[tokio::test]
async fn an_empty_selection_never_means_every_node() {
    let site = site_with_nodes().await;
    let page = site.api.page("/nodes").await;
    assert!(page.contains("Preview on all 3") && page.contains(">Run Puppet<"), "{page}");
    let none = submit(&site.api, "act-on-nodes", &[("workflow", "converge"), ("on", "ticked")]).await;
    assert_eq!(none.status, 400);
    let fields = [("workflow", "converge"), ("on", "ticked"), ("ticked", "web2"), ("ticked", "db1")];
    let two = submit(&site.api, "act-on-nodes", &fields).await;
    assert_eq!(parameter(&two.location, "only"), r#"name in ["db1", "web2"]"#);
}

#[tokio::test]
async fn a_column_is_added_once_and_shows_what_the_csv_holds() {
    let site = site_with_nodes().await;
    let added = submit(&site.api, "add-column", &[("add", "mountpoints./var.size_bytes")]).await;
    assert_eq!(parameter(&added.location, "columns"), r#"mountpoints."/var".size_bytes"#);
    let again = submit(&site.api, "add-column", &[("columns", "cpus"), ("add", "facts.cpus")]).await;
    assert_eq!(again.location, "/nodes?columns=cpus");
    assert_eq!(submit(&site.api, "add-column", &[("add", "a..b")]).await.status, 400);
    assert_eq!(site.api.get("/nodes?add=cpus").await.0, 303);

    let page = site.api.page("/nodes?columns=mountpoints.'/var'.size_bytes,users").await;
    assert!(page.contains(">4096<") && page.contains(">user0, user1, "), "{page}");
    let sorted = site.api.page("/nodes?columns=cpus&sort=-facts.cpus").await;
    assert!(sorted.contains(r#"class="remove" href="/nodes" "#), "{sorted}");

    let csv = site.api.page("nodes.csv?q=db1&columns=offset,sum,users,mountpoints").await;
    assert!(csv.contains(",-0.5,'-1+2,"), "{csv}");
    assert!(csv.contains("user99") && csv.contains("ext4") && !csv.contains('…'), "{csv}");
}

#[tokio::test]
async fn a_saved_view_is_replaced_or_deleted_only_as_it_was_seen() {
    let site = site_with_nodes().await;
    assert!(submit(&site.api, "save-view", &[("name", "Mine"), ("q", "web")]).await.is_done);
    let first = etag_of(&site.api, "views/Mine").await;

    let asked = submit(&site.api, "save-view", &[("name", "Mine"), ("q", "db")]).await;
    assert!(!asked.is_done && asked.html.contains("There is already a view"), "{}", asked.html);
    assert_eq!(site.api.ok("views/Mine").await["q"], "web");
    let version = value_of(&asked.html, "replaces");
    assert!(submit(&site.api, "save-view", &[("name", "Mine"), ("q", "db"), ("replaces", &version)]).await.is_done);
    assert!(!submit(&site.api, "save-view", &[("name", "Mine"), ("q", "x"), ("replaces", &version)]).await.is_done);

    assert_eq!(submit(&site.api, "delete-view", &[("name", "Mine"), ("version", &version)]).await.status, 412);
    for condition in [("if-match", first.as_str()), ("if-none-match", "*")] {
        assert_eq!(status_if(&site.api, Method::PUT, "views/Mine", condition, &json!({})).await, 412);
    }
    assert_eq!(site.api.ok("views/Mine").await["q"], "db");
    let current = etag_of(&site.api, "views/Mine").await;
    assert_eq!(status_if(&site.api, Method::DELETE, "views/Mine", ("if-match", &current), &json!({})).await, 204);
}
