//! The page that decommissions a node.

use reqwest::Method;
use serde_json::json;

use super::{etag_of, status_if, submit, value_of};
use crate::harness::compiler::{catalog, export, facts};
use crate::harness::{Site, column};

#[tokio::test]
async fn a_decommissioning_whose_impact_has_changed_is_refused_and_shown_again() {
    let site = Site::start().await;
    site.compiler().submit(facts("web1", 1, json!({}))).await;
    site.issue("web1");
    let shown = value_of(&site.api.page("/nodes/web1/decommission").await, "impact");
    let tag = etag_of(&site.api, "nodes/web1/decommission").await;
    site.compiler().submit(catalog("web1", 0, json!([export("web1", "shop")]))).await;

    let path = "nodes/web1/decommission";
    assert_eq!(status_if(&site.api, Method::POST, path, ("if-match", &tag), &json!({})).await, 412);
    let refused = submit(&site.api, "decommission-node", &[("name", "web1"), ("impact", &shown)]).await;
    assert!(!refused.is_done && refused.html.contains("Withdraws 1 export"), "{}", refused.html);
    assert_eq!(site.api.ok("nodes/web1").await["tombstone"], json!(null));

    let now = value_of(&refused.html, "confirmed");
    let fields = [("name", "web1"), ("impact", &shown), ("confirmed", &now), ("reason", "Sold")];
    assert!(submit(&site.api, "decommission-node", &fields).await.is_done);
    assert_eq!(site.api.ok("nodes/web1").await["tombstone"]["reason"], "Sold");

    let page = site.api.page("/nodes/web1/decommission").await;
    assert!(page.contains("is already decommissioned"), "{page}");
    assert!(!page.contains("/actions/decommission-node") && !page.contains("comes back"), "{page}");
}

#[tokio::test]
async fn the_impact_names_a_group_s_replacement_and_an_ssh_host_s_entry() {
    let mut site = Site::start().await;
    let agent_socket = site.path("no-ssh-agent");
    site.with_cloud(&format!("[ssh.default]\nagent_socket = {agent_socket:?}\n")).await;
    site.define("groups/pool", "{ role: web, provider: lab, min: 1, max: 1 }").await;
    let machine = site.until_machines("web", 1).await.remove(0);
    let page = site.api.page(&format!("/nodes/{machine}/decommission")).await;
    assert!(page.contains("The scaling group pool will create a replacement"), "{page}");

    let silent_host = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let host = json!({ "address": silent_host.local_addr().unwrap().to_string(), "login": "default" });
    site.define("hosts/far1", &host.to_string()).await;
    site.compiler().submit(facts("far1", 0, json!({}))).await;
    let impact = site.api.ok("nodes/far1/decommission").await;
    let warnings = column(&impact["warnings"], "message");
    assert!(warnings.contains(&"The node is an SSH host, and will be deleted from the list of hosts"), "{warnings:?}");
}
