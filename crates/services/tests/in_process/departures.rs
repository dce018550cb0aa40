//! Nodes that go away, over spans of time that a test of the real binary could not wait for.

use std::time::Duration;

use thenward_model::core::event::EventKind;
use thenward_model::executions::protocol::JobEnding;
use thenward_model::fleet::node::NodeState;

use crate::harness::{ADMIN, Site};

on_both_databases!(
    a_node_that_returns_within_the_grace_is_never_called_offline,
    a_terminating_machine_can_be_drained_and_is_decommissioned_once_it_is_gone,
    an_hourly_node_is_silent_after_four_hours,
);

async fn a_node_that_returns_within_the_grace_is_never_called_offline(mut site: Site) {
    site.add_nodes(&["gone", "returns", "stays1", "stays2", "stays3"]).await;
    site.converge("gone", JobEnding::Succeeded).await;
    site.watch_for(Duration::from_secs(10)).await;
    site.disconnect("gone").await;
    site.disconnect("returns").await;
    site.watch_for(Duration::from_secs(20)).await;
    assert!(site.nodes_with_event(EventKind::NodeOffline).await.is_empty());

    site.connect("returns").await;
    site.watch_for(Duration::from_secs(300)).await;
    assert_eq!(site.nodes_with_event(EventKind::NodeOffline).await, ["gone"]);
}

async fn a_terminating_machine_can_be_drained_and_is_decommissioned_once_it_is_gone(mut site: Site) {
    site.add_nodes(&["web1", "web2", "web3"]).await;
    let drain = "steps: { drain: { nodes: name = 'web1', do: { task: drain } } }
triggers: { event: machine.terminating, debounce: 0 }";
    site.save("drain", drain).await;
    site.post_notice("web1", "terminating").await;
    site.watch_for(Duration::from_secs(20)).await;
    assert_eq!(site.busy_nodes(), ["web1"]);
    site.finish("web1", JobEnding::Succeeded).await;
    site.watch_for(Duration::from_secs(120)).await;
    assert!(site.nodes_with_event(EventKind::NodeDecommissioned).await.is_empty());

    site.disconnect("web1").await;
    site.watch_for(Duration::from_secs(300)).await;
    assert_eq!(site.nodes_with_event(EventKind::NodeDecommissioned).await, ["web1"]);
}

async fn an_hourly_node_is_silent_after_four_hours(mut site: Site) {
    let hour = Duration::from_secs(3600);
    site.add_nodes(&["web1"]).await;
    for _ in 0..3 {
        site.converge("web1", JobEnding::Succeeded).await;
        site.advance(hour).await;
    }
    site.advance(hour * 5 / 2).await;
    assert_eq!(site.services.nodes.node(ADMIN, "web1").await.unwrap().node.state, NodeState::Unchanged);
    site.advance(hour).await;
    assert_eq!(site.services.nodes.node(ADMIN, "web1").await.unwrap().node.state, NodeState::Silent);
}
