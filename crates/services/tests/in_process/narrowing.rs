//! A start that `only` narrows to some nodes, and what a preview can know of a step's nodes.

use std::time::Duration;

use thenward_model::executions::execution::{Control, ExecutionState, StepNodeAction};
use thenward_model::executions::protocol::JobEnding::{Failed, Succeeded};
use thenward_model::executions::start::Start;
use thenward_model::executions::task::Task;

use crate::harness::{ADMIN, Site};

const GUARDED: &str = "steps: { patch: { nodes: name ~ '^web', min_healthy: 2, do: { task: patch } } }";

on_both_databases!(
    min_healthy_counts_the_nodes_that_only_leaves_out,
    a_called_workflow_counts_them_too_when_frozen_and_after_a_resume,
    a_step_names_a_node_that_still_fails_after_another_was_retried,
    a_preview_names_a_missing_task,
);

fn only(selector: &str) -> Start {
    Start { only: Some(selector.into()), ..Start::default() }
}

async fn min_healthy_counts_the_nodes_that_only_leaves_out(mut site: Site) {
    site.add_nodes(&["db1", "web1", "web2", "web3"]).await;
    site.save("w", GUARDED).await;
    let preview = site.services.previews.preview(ADMIN, "w", &only("name = 'web1'")).await.unwrap();
    assert_eq!(preview.steps[0].warning, None);

    site.disconnect("web3").await;
    let id = site.start_saved("w", only("name = 'web1'")).await;
    assert_eq!(site.step_reason(id, 0).await, "Holds back 1 node to keep enough nodes healthy");
    site.connect("web3").await;
    site.advance(Duration::from_secs(2)).await;
    site.finish("web1", Succeeded).await;
    assert_eq!(site.state(id).await, ExecutionState::Succeeded);
    assert_eq!(site.jobs(id).await, ["patch web1 succeeded"]);
}

async fn a_called_workflow_counts_them_too_when_frozen_and_after_a_resume(mut site: Site) {
    site.add_nodes(&["web1", "web2", "web3", "web4"]).await;
    site.save("inner", GUARDED).await;
    site.save("w", "steps: { call: { workflow: inner } }").await;
    let start = only("name in ['web1', 'web2', 'web3']");
    let frozen = site.services.previews.preview(ADMIN, "w", &start).await.unwrap().frozen;
    let id = site.start_saved("w", Start { frozen, ..start }).await;
    assert_eq!(site.busy_nodes(), ["web1", "web2"]);

    site.finish("web1", Failed).await;
    site.finish("web2", Succeeded).await;
    assert_eq!(site.state(id).await, ExecutionState::Failed);
    site.control(id, Control::Resume).await.unwrap();
    assert_eq!(site.busy_nodes(), ["web1", "web3"]);
}

async fn a_step_names_a_node_that_still_fails_after_another_was_retried(mut site: Site) {
    site.add_nodes(&["web1", "web2"]).await;
    let id = site.start("steps: { patch: { nodes: name ~ '^web', tolerate: 2, do: { task: patch } } }").await;
    site.finish("web1", Failed).await;
    site.finish("web2", Failed).await;
    site.services.executions.remedy_node(ADMIN, id, ("patch", "web1"), StepNodeAction::Retry, None).await.unwrap();
    site.settle().await;
    site.finish("web1", Succeeded).await;
    assert_eq!(site.step_reason(id, 0).await, "Tolerated: 1 of 2 nodes failed. web2: As the test said");
}

async fn a_preview_names_a_missing_task(mut site: Site) {
    site.add_nodes(&["web1"]).await;
    site.agent("web1").hello.tasks = vec![Task { name: "drain".into(), ..Task::default() }];
    site.connect("web1").await;
    site.save("w", "steps: { a: { nodes: name = 'web1', do: [{ task: drain }, { task: drian }] } }").await;
    let preview = site.services.previews.preview(ADMIN, "w", &Start::default()).await.unwrap();
    assert_eq!(preview.steps[0].notes, ["The task “drian” is missing on 1 node. Did you mean “drain”?"]);
}
