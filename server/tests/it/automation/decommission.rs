//! Tests decommissioning nodes, and the limits on how many can go at once.

use serde_json::json;

use crate::harness::catalogs::{Compiler, LOAD_BALANCING};
use crate::harness::{Site, column};

on_both_databases!(a_node_is_revoked_withdrawn_and_hidden_until_a_new_machine_takes_its_name);

async fn a_node_is_revoked_withdrawn_and_hidden_until_a_new_machine_takes_its_name(site: Site) {
    let _agent = site.node("web1").await;
    let compiler = Compiler::new(&site, LOAD_BALANCING);
    for node in ["web1", "lb1"] {
        compiler.run(node).await;
    }
    let impact = site.api.ok("nodes/web1/decommission").await;
    let serial = site.api.certificate("web1").await["serial"].take();
    assert_eq!(
        json!([impact["certificates"], impact["exports"], impact["collectors"]["items"]]),
        json!([[serial], 1, ["lb1"]])
    );
    assert!(site.api.page("/nodes/web1/decommission").await.contains("The node's agent is connected"));
    assert_eq!(site.client("viewer").post("nodes/web1/decommission", json!({})).await.0, 403);

    for _ in 0..2 {
        let (status, node) = site.api.post("nodes/web1/decommission", json!({ "reason": "Replaced" })).await;
        assert_eq!((status, &node["tombstone"]["reason"]), (200, &json!("Replaced")), "{node:#}");
    }
    site.until_presence("web1", "offline").await;
    assert_eq!(site.api.event_messages("node.decommissioned").await, ["web1 was decommissioned. Replaced"]);
    assert_eq!(site.api.certificate("web1").await["state"], "revoked");

    // A compiler whose CRL is old still serves the decommissioned node.
    compiler.run("web1").await;
    assert_eq!(column(&site.api.ok("nodes").await["items"], "name"), ["lb1"]);
    assert!(compiler.compile("lb1").await.is_empty());
    assert!(
        site.api.event_messages("node.refused").await.concat().contains("reported a run after it was decommissioned")
    );

    std::fs::remove_dir_all(site.path("web1")).unwrap();
    site.issue("web1");
    compiler.run("web1").await;
    assert_eq!(compiler.compile("lb1").await, ["web1"]);
    assert_eq!(site.api.ok("events?type=node.joined&node=web1").await["items"].as_array().unwrap().len(), 2);
}

#[tokio::test]
async fn the_step_refuses_more_nodes_than_it_was_meant_for_and_any_server() {
    let site = Site::start().await;
    let compiler = Compiler::new(&site, LOAD_BALANCING);
    for node in ["web1", "web2", "puppet.lab.test"] {
        compiler.run(node).await;
    }
    let step = |rest: &str| format!("steps: {{ remove: {{ decommission: {rest} }} }}");
    for (rest, why) in
        [("name ~ '^web', at_most: 1", "The selector matches 2 nodes"), ("name ~ '^puppet'", "is a server")]
    {
        assert!(site.api.run(&step(rest), "failed").await.1.to_string().contains(why));
    }
    assert_eq!(site.client("operator").post("nodes/puppet.lab.test/decommission", json!({})).await.0, 403);
    site.api.save("w", &step("name ~ '^web'")).await;
    site.api.until_state(&site.api.start_saved("w", json!({ "noop": true })).await, "succeeded").await;
    assert_eq!(site.api.ok("nodes").await["total"], 3);
    site.api.until_state(&site.api.start_saved("w", json!({})).await, "succeeded").await;
    assert_eq!(column(&site.api.ok("nodes").await["items"], "name"), ["puppet.lab.test"]);
}

#[tokio::test]
async fn several_nodes_go_only_by_their_count_after_a_look_at_what_they_leave() {
    let site = Site::start().await;
    let compiler = Compiler::new(&site, LOAD_BALANCING);
    for node in ["web1", "web2", "db1", "db2", "lb1"] {
        compiler.run(node).await;
    }
    for role in ["web", "db"] {
        site.api.save(role, &format!("steps: {{ run: {{ nodes: role = '{role}', do: converge }} }}")).await;
    }
    let only = "role = 'web' or name = 'db1'";
    let impact = site.api.post("workflows/decommission/preview", json!({ "only": only })).await.1["impact"].take();
    assert_eq!(
        json!(["nodes", "exports", "emptied_roles", "emptied_workflows"].map(|field| &impact[field])),
        json!([3, 2, ["web"], ["web"]])
    );
    assert_eq!(impact["collectors"]["items"], json!(["lb1"]));

    for (removes, status) in [(None, 400), (Some(2), 409)] {
        let start = json!({ "only": only, "removes": removes });
        assert_eq!(site.api.post("workflows/decommission/executions", start).await.0, status);
    }
    let execution = site.api.start_saved("decommission", json!({ "only": only, "removes": 3 })).await;
    site.api.until_state(&execution, "succeeded").await;
    assert_eq!(site.api.ok(&format!("{execution}/frozen")).await, json!({ "decommission": [["db1", "web1", "web2"]] }));
    assert_eq!(column(&site.api.ok("nodes").await["items"], "name"), ["db2", "lb1"]);
}
