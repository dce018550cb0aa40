//! Nodes that go away, over spans of time that a test of the real binary could not wait for.

use std::time::Duration;

use thenward_model::core::event::EventKind;
use thenward_model::executions::protocol::JobEnding;

use crate::harness::Site;

on_both_databases!(a_node_that_returns_within_the_grace_is_never_called_offline);

/// Looks for absences after each of many small steps of the clock, so that the server never seems to have been down.
async fn watch_for(site: &mut Site, length: Duration) {
    let step = Duration::from_secs(10);
    for _ in 0..length.as_secs() / step.as_secs() {
        site.advance(step).await;
        site.run_task("absences").await.unwrap();
    }
}

async fn a_node_that_returns_within_the_grace_is_never_called_offline(mut site: Site) {
    site.add_nodes(&["gone", "returns", "stays1", "stays2", "stays3"]).await;
    site.converge("gone", JobEnding::Succeeded).await;
    watch_for(&mut site, Duration::from_secs(10)).await;
    site.disconnect("gone").await;
    site.disconnect("returns").await;
    watch_for(&mut site, Duration::from_secs(20)).await;
    assert!(site.nodes_with_event(EventKind::NodeOffline).await.is_empty());

    site.connect("returns").await;
    watch_for(&mut site, Duration::from_secs(300)).await;
    assert_eq!(site.nodes_with_event(EventKind::NodeOffline).await, ["gone"]);
}
