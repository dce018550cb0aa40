//! A step chooses its nodes from the state that includes everything before it.

use std::time::Duration;

use thenward_model::core::event::EventKind;
use thenward_model::executions::execution::{Control, ExecutionState};
use thenward_model::executions::protocol::JobEnding::{Failed, Succeeded};
use thenward_model::executions::start::Start;

use crate::harness::{ADMIN, Site};

const RETRY_THEN_REMOVE: &str = "steps:
  retry: { nodes: state = 'failed', tolerate: 1, do: converge }
  remove: { after: [retry], decommission: state = 'failed' }
";
const TWO_IN_A_ROW: &str = "steps:
  first: { nodes: name = 'db1', do: converge }
  second: { after: first, nodes: name ~ '^web', do: converge }
";

on_both_databases!(
    a_node_that_has_just_recovered_is_not_decommissioned,
    a_frozen_removal_keeps_a_node_that_has_recovered_since_the_preview,
    a_step_after_a_decommission_gives_the_removed_node_no_job,
    a_step_beside_a_decommission_does_not_see_the_removed_node,
    a_step_that_had_asked_for_its_nodes_starts_after_a_crash,
    a_pause_between_the_request_and_the_answer_starts_nothing,
    a_step_groups_and_orders_its_nodes_by_their_facts,
);

/// Makes two nodes whose last runs have failed.
async fn add_failed_nodes(site: &mut Site) {
    site.add_nodes(&["broken", "flaky"]).await;
    site.converge("broken", Failed).await;
    site.converge("flaky", Failed).await;
}

async fn a_node_that_has_just_recovered_is_not_decommissioned(mut site: Site) {
    add_failed_nodes(&mut site).await;
    let id = site.start(RETRY_THEN_REMOVE).await;
    site.finish("broken", Failed).await;
    // This result ends `retry`, so it is stored by the transaction in which `remove` starts.
    site.finish("flaky", Succeeded).await;

    assert_eq!(site.state(id).await, ExecutionState::Succeeded);
    assert_eq!(site.nodes_with_event(EventKind::NodeDecommissioned).await, ["broken"]);
    assert_eq!(site.nodes_with_event(EventKind::CertificateRevoked).await, ["broken"]);
    assert!(site.agent("flaky").is_connected());
    assert!(!site.agent("broken").is_connected());
}

async fn a_frozen_removal_keeps_a_node_that_has_recovered_since_the_preview(mut site: Site) {
    add_failed_nodes(&mut site).await;
    site.save("w", RETRY_THEN_REMOVE).await;
    site.start_saved("w", Start { removes: Some(2), ..Start::default() }).await;
    site.finish("broken", Failed).await;
    site.finish("flaky", Succeeded).await;

    assert_eq!(site.nodes_with_event(EventKind::NodeDecommissioned).await, ["broken"]);
}

async fn a_step_after_a_decommission_gives_the_removed_node_no_job(mut site: Site) {
    site.add_nodes(&["web1", "web2"]).await;
    let source = "steps:
      remove: { decommission: name = 'web1' }
      run: { after: remove, nodes: name ~ '^web', do: converge }";
    let id = site.start(source).await;
    site.finish("web2", Succeeded).await;

    assert_eq!(site.jobs(id).await, ["run web2 succeeded"]);
    assert_eq!(site.state(id).await, ExecutionState::Succeeded);
}

/// Both steps are answered from one snapshot, and the first changes what the second must see.
async fn a_step_beside_a_decommission_does_not_see_the_removed_node(mut site: Site) {
    site.add_nodes(&["web1", "web2"]).await;
    let source = "steps:
      remove: { decommission: name = 'web1' }
      run: { nodes: name ~ '^web', do: converge }";
    let id = site.start(source).await;

    assert_eq!(site.jobs(id).await, ["run web2 running"]);
}

async fn a_step_that_had_asked_for_its_nodes_starts_after_a_crash(mut site: Site) {
    site.add_nodes(&["db1", "web1"]).await;
    site.start(TWO_IN_A_ROW).await;
    site.agent("db1").finish(Succeeded).await;
    site.run_task("agent-messages").await.unwrap();

    site.restart().await;
    site.advance(Duration::from_secs(2)).await;
    assert_eq!(site.busy_nodes(), ["web1"]);
}

async fn a_pause_between_the_request_and_the_answer_starts_nothing(mut site: Site) {
    site.add_nodes(&["db1", "web1"]).await;
    let id = site.start(TWO_IN_A_ROW).await;
    site.agent("db1").finish(Succeeded).await;
    site.run_task("agent-messages").await.unwrap();
    site.services.executions.control_execution(ADMIN, id, Control::Pause).await.unwrap();

    site.advance(Duration::from_secs(60)).await;
    assert!(site.busy_nodes().is_empty());
    assert!(site.store.read().executions_due(site.store.clock().now()).await.unwrap().is_empty());

    site.add_nodes(&["web2"]).await;
    site.control(id, Control::Resume).await.unwrap();
    assert_eq!(site.busy_nodes(), ["web1", "web2"]);
}

async fn a_step_groups_and_orders_its_nodes_by_their_facts(mut site: Site) {
    for (name, rack, weight) in [("n1", "a", 9), ("n2", "a", 1), ("n3", "b", 5)] {
        let mut agent = site.enrol(name).await;
        agent.hello.facts.insert("rack".into(), rack.into());
        agent.hello.facts.insert("weight".into(), weight.into());
        site.agents.insert(name.into(), agent);
        site.connect(name).await;
    }
    site.start("steps: { a: { nodes: name ~ '.', batch: 1, per: facts.rack, order: facts.weight, do: converge } }")
        .await;
    assert_eq!(site.busy_nodes(), ["n2", "n3"]);
}
