//! Tests nodes that go offline: the grace period, network partitions and expiry.

use serde_json::json;

use crate::harness::compiler::facts;
use crate::harness::{Site, until};

on_both_databases!(cutting_off_most_agents_gives_one_notice_and_decommissions_nothing);

const TIDY: &str = concat!(
    "steps: { remove: { decommission: 'name in {{ parameters.nodes }}' } }\n",
    "triggers: { event: node.offline, debounce: 0 }",
);

async fn cutting_off_most_agents_gives_one_notice_and_decommissions_nothing(mut site: Site) {
    site.configure("[presence]\ngrace = \"2s\"").await;
    let names = ["web1", "web2", "web3", "web4", "web5", "web6"];
    let mut agents = site.nodes(names).await;
    site.api.save("tidy", TIDY).await;
    site.api.put("roles/web", "expire_after: 3s").await;
    agents[1..].iter_mut().for_each(|agent| agent.process.kill());
    assert!(site.api.until_events("partition.suspected", 1).await[0].contains("5 agents vanished"));
    assert!(site.api.page("/").await.contains("partition is suspected"));

    // A cloud's termination notice for a missing node is held back too.
    site.api.post("notices", json!({ "instance": "web6", "state": "terminated" })).await;
    site.api.save("later", "steps: { outlive-their-time: { wait: 4s } }").await;
    site.api.until_state(&site.api.start_saved("later", json!({})).await, "succeeded").await;
    site.api.until_settled().await;
    assert_eq!(site.api.event_messages("partition").await.len(), 1);
    assert_eq!(
        [
            site.api.event_messages("node.offline").await.len(),
            site.api.event_messages("node.decommissioned").await.len()
        ],
        [0, 0]
    );

    // Once most nodes are back, the ones still missing are really gone.
    agents[1..4].iter_mut().for_each(|agent| agent.start_again());
    site.api.until_events("partition.ended", 1).await;
    let mut gone = site.api.until_events("node.decommissioned", 2).await;
    gone.sort();
    assert!(
        gone[0].starts_with("web5") && gone[1] == "web6 was decommissioned. The node's cloud terminated it",
        "{gone:?}"
    );
    assert_eq!(site.api.ok("nodes").await["total"], 4);
}

#[tokio::test]
async fn an_agent_that_is_back_within_the_grace_period_was_never_offline() {
    let mut site = Site::start().await;
    let mut agent = site.node("web1").await;
    agent.process.kill();
    site.until_presence("web1", "offline").await;
    agent.start_again();
    site.until_presence("web1", "online").await;
    assert_eq!(
        [site.api.event_messages("node.online").await.len(), site.api.event_messages("node.offline").await.len()],
        [1, 0]
    );

    site.configure("[presence]\ngrace = \"1s\"").await;
    site.api.save("tidy", TIDY).await;
    agent.process.kill();
    assert!(site.api.until_events("node.decommissioned", 1).await[0].starts_with("web1 was decommissioned. By tidy #"));
}

#[tokio::test]
async fn our_own_absence_is_a_partition_until_a_person_says_otherwise() {
    let mut site = Site::start().await;
    site.configure("[presence]\ngrace = \"1s\"").await;
    let mut agents = site.nodes(["web1", "web2", "web3"]).await;
    site.server.kill();
    agents.iter_mut().for_each(|agent| agent.process.kill());
    tokio::time::sleep(std::time::Duration::from_millis(2100)).await;
    site.start_again().await;
    assert!(site.api.until_events("partition.suspected", 1).await.concat().contains("Thenward was down for"));
    assert_eq!(site.api.post("partition/end", json!({})).await.0, 204);
    site.api.until_events("node.offline", 3).await;
    assert_eq!(site.api.post("partition/end", json!({})).await.0, 409);
}

#[tokio::test]
async fn a_node_expires_only_where_its_role_says_so() {
    let site = Site::start().await;
    site.api.put("roles.yaml", "{ spot: { expire_after: 1s }, db: {} }").await;
    for (node, role) in [("db1", "db"), ("spot1", "spot")] {
        site.compiler().submit(facts(node, 0, json!({ "role": role }))).await;
    }
    until("one is left", async || (site.api.ok("nodes").await["total"] == 1).then_some(())).await;
    assert_eq!(site.api.event_messages("node.decommissioned").await, ["spot1 was decommissioned. The node expired"]);
    assert_eq!(site.api.put("roles/spot", "expire_after: soon").await.0, 400);
}
