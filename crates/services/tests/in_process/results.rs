//! A result says what happened: which nodes failed, what a noop left out, and which nodes could not be reached.

use futures_util::TryStreamExt;
use thenward_model::core::event::EventKind;
use thenward_model::core::list::Paging;
use thenward_model::executions::execution::{ExecutionId, ExecutionState, StepNodeAction};
use thenward_model::executions::protocol::JobEnding::{Failed, Succeeded};
use thenward_model::executions::protocol::Outcome;
use thenward_model::executions::start::Start;

use crate::harness::{ADMIN, Site};

const TOLERANT: &str = "steps: { patch: { nodes: name ~ '^web', tolerate: 1, do: [{ task: drain }, converge] } }";

on_both_databases!(
    a_tolerated_failure_is_counted_everywhere_and_can_be_retried_after_the_end,
    a_failure_that_a_called_workflow_tolerated_is_counted_by_its_caller,
    a_retry_in_a_called_workflow_reopens_its_caller_and_the_caller_s_clean_up,
    a_noop_says_what_it_did_not_try,
);

/// Lets `web1` drain and converge, and has `web2` fail after it has drained.
async fn fail_web2(site: &mut Site) {
    for (node, ending) in [("web1", Succeeded), ("web2", Succeeded), ("web1", Succeeded), ("web2", Failed)] {
        site.finish(node, ending).await;
    }
}

async fn csv(site: &Site, id: ExecutionId) -> String {
    let chunks = site.services.executions.results_csv(ADMIN, id).await.unwrap();
    String::from_utf8(chunks.try_concat().await.unwrap()).unwrap()
}

async fn success_messages(site: &Site) -> Vec<String> {
    let events = site.events_after(0).await.into_iter().map(|event| event.what);
    events.filter(|event| event.kind == EventKind::ExecutionSucceeded).map(|event| event.message).collect()
}

async fn a_tolerated_failure_is_counted_everywhere_and_can_be_retried_after_the_end(mut site: Site) {
    site.add_nodes(&["web1", "web2"]).await;
    let id = site.start(TOLERANT).await;
    fail_web2(&mut site).await;

    let listed = site.executions_of("w").await.remove(0);
    assert_eq!((listed.state, listed.failed_nodes), (ExecutionState::Succeeded, 1));
    assert_eq!(success_messages(&site).await, ["w succeeded, but 1 node failed"]);
    assert!(csv(&site, id).await.lines().any(|row| row.starts_with("patch,web2,") && row.contains(",failed,")));

    site.services.executions.remedy_node(ADMIN, id, ("patch", "web2"), StepNodeAction::Skip, None).await.unwrap_err();
    site.services.executions.remedy_node(ADMIN, id, ("patch", "web2"), StepNodeAction::Retry, None).await.unwrap();
    site.settle().await;
    assert_eq!(site.state(id).await, ExecutionState::Running);
    while site.busy_nodes() == ["web2"] {
        site.finish("web2", Succeeded).await;
    }
    let retried = site.execution(id).await;
    assert_eq!((retried.state, retried.failed_nodes, retried.reason), (ExecutionState::Succeeded, 0, None));
    assert_eq!(site.agent("web1").journal.len(), 2);
}

async fn a_failure_that_a_called_workflow_tolerated_is_counted_by_its_caller(mut site: Site) {
    site.add_nodes(&["web1", "web2"]).await;
    site.save("inner", TOLERANT).await;
    let id = site.start("steps: { call: { workflow: inner } }").await;
    fail_web2(&mut site).await;

    assert_eq!(site.execution(id).await.failed_nodes, 1);
    assert_eq!(success_messages(&site).await, ["inner succeeded, but 1 node failed", "w succeeded, but 1 node failed"]);
    assert!(csv(&site, id).await.contains("call/patch,web2,"));
}

async fn a_retry_in_a_called_workflow_reopens_its_caller_and_the_caller_s_clean_up(mut site: Site) {
    site.add_nodes(&["lb1", "web1", "web2"]).await;
    site.save("inner", TOLERANT).await;
    let source = "steps:
      call: { workflow: inner }
      between: { after: call, nodes: name = 'web1', do: converge }
      tidy: { after: between, when: always, nodes: name = 'lb1', do: { task: tidy } }";
    let id = site.start(source).await;
    fail_web2(&mut site).await;
    site.finish("web1", Succeeded).await;
    site.finish("lb1", Succeeded).await;
    assert_eq!(site.step_reason(id, 0).await, "Tolerated: 1 node failed in its workflow");

    site.services.executions.remedy_node(ADMIN, id, ("call/patch", "web2"), StepNodeAction::Retry, None).await.unwrap();
    site.settle().await;
    for (node, ending) in [("web2", Succeeded), ("lb1", Failed)] {
        assert_eq!((site.state(id).await, site.busy_nodes()), (ExecutionState::Running, vec![node]));
        site.finish(node, ending).await;
    }
    assert_eq!(site.state(id).await, ExecutionState::Failed);
}

async fn a_noop_says_what_it_did_not_try(mut site: Site) {
    site.add_nodes(&["web1"]).await;
    let source = "steps:
      patch: { nodes: name = 'web1', do: [converge, reboot] }
      tell: { after: patch, http: cmdb }";
    site.save("w", source).await;
    let noop = Start { noop: true, ..Start::default() };
    let preview = site.services.previews.preview(ADMIN, "w", &noop).await.unwrap();
    assert_eq!(preview.steps[0].notes, ["Not tried in a noop: reboot"]);
    assert!(preview.steps[1].work.contains("Not tried in a noop: "), "{}", preview.steps[1].work);

    let id = site.start_saved("w", noop).await;
    site.finish("web1", Succeeded).await;
    let nodes = site.services.executions.step_nodes(ADMIN, id, None, None, &Paging::first(9)).await.unwrap();
    assert_eq!(nodes.items[0].reason.as_deref(), Some("Not tried in a noop: reboot"));
    assert_eq!(site.step_reason(id, 0).await, "Not tried in a noop: reboot");
    assert_eq!(csv(&site, id).await.matches("Not tried in a noop: ").count(), 2);

    let id = site.start_saved("w", Start { noop: true, ..Start::default() }).await;
    let agent = site.agent("web1");
    agent.journal[1].outcome = Some(Outcome::not_tried("a --converge-command does not support noop"));
    agent.report_on(1).await;
    site.settle().await;
    assert_eq!(site.step_reason(id, 0).await, "Not tried in a noop: converge on 1 node, reboot");
}
