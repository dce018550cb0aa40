//! Tests a cloud's notices about its instances, including repeated, reordered and late ones.

use serde_json::json;

use crate::harness::compiler::{facts, minutes_ago};
use crate::harness::{Site, column};

on_both_databases!(repeats_disorder_and_a_warm_pool_do_no_harm);

async fn repeats_disorder_and_a_warm_pool_do_no_harm(site: Site) {
    for (node, instance) in [("web1", "vm-1"), ("twin1", "vm-2"), ("twin2", "vm-2")] {
        site.compiler().submit(facts(node, 0, json!({ "instance_id": instance }))).await;
    }
    let notice = |instance, state, age| json!({ "instance": instance, "state": state, "at": minutes_ago(age) });
    assert_eq!(site.client("viewer").post("notices", notice("vm-1", "terminated", 0)).await.0, 403);
    assert_eq!(site.api.post("notices", json!({ "hello": 1 })).await.0, 400);
    let told = async |instance, state, age| site.api.post("notices", notice(instance, state, age)).await.1;

    assert_eq!(told("vm-2", "terminated", 9).await, json!({ "is_news": true, "node": null }));
    for (state, age, is_news) in
        [("parked", 7, true), ("parked", 7, false), ("launched", 8, false), ("launched", 6, true)]
    {
        assert_eq!(told("vm-1", state, age).await, json!({ "is_news": is_news, "node": "web1" }), "{state} {age}");
    }
    assert_eq!(site.api.ok("nodes").await["total"], 3);

    told("vm-1", "terminated", 5).await;
    assert_eq!(told("vm-1", "launched", 4).await["is_news"], false);
    assert_eq!(
        site.api.until_events("node.decommissioned", 1).await,
        ["web1 was decommissioned. The node's cloud terminated it"]
    );
    assert_eq!(column(&site.api.ok("nodes").await["items"], "name"), ["twin1", "twin2"]);
}

#[tokio::test]
async fn the_end_of_an_earlier_machine_does_not_touch_its_successor() {
    let site = Site::start().await;
    site.issue("web1");
    site.compiler().submit(facts("web1", 0, json!({ "instance_id": "vm-1" }))).await;
    site.api.post("certificates/web1/revoke", json!({})).await;
    std::fs::remove_dir_all(site.path("web1")).unwrap();
    site.issue("web1");
    let told = async |instance, state, age| {
        site.api.post("notices", json!({ "instance": instance, "state": state, "at": minutes_ago(age) })).await.1
    };
    assert_eq!(told("vm-1", "terminated", 9).await["node"], json!(null));
    told("web1", "launched", 5).await;
    assert_eq!(told("web1", "terminated", 8).await["is_news"], false);
}
