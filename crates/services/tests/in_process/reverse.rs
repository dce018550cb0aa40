//! An approval guards in reverse what it guarded forwards.

use thenward_model::executions::execution::{ExecutionId, ExecutionState};
use thenward_model::executions::protocol::JobEnding::Succeeded;
use thenward_model::executions::start::Start;

use crate::harness::Site;

on_both_databases!(
    nothing_is_stopped_before_the_approval_and_the_order_around_it_is_kept,
    an_approval_in_a_called_workflow_guards_the_steps_after_the_call,
);

async fn start_in_reverse(site: &mut Site, source: &str) -> ExecutionId {
    site.add_nodes(&["app1", "db1"]).await;
    site.save("w", source).await;
    site.start_saved("w", Start { reverse: true, ..Start::default() }).await
}

async fn nothing_is_stopped_before_the_approval_and_the_order_around_it_is_kept(mut site: Site) {
    let source = "steps:
      db: { nodes: name = 'db1', do: converge, stop: { task: halt } }
      ask: { after: db, approval: Go? }
      app: { after: ask, nodes: name = 'app1', do: converge, stop: { task: halt } }";
    let id = start_in_reverse(&mut site, source).await;
    assert!(site.busy_nodes().is_empty());

    site.answer(id, "ask", true).await.unwrap();
    for node in ["app1", "db1"] {
        assert_eq!(site.busy_nodes(), [node]);
        site.finish(node, Succeeded).await;
    }
    assert_eq!(site.state(id).await, ExecutionState::Succeeded);
}

async fn an_approval_in_a_called_workflow_guards_the_steps_after_the_call(mut site: Site) {
    site.save("gate", "steps: { ask: { approval: Go? } }").await;
    let source = "steps:
      call: { workflow: gate }
      app: { after: call, nodes: name = 'app1', do: converge, stop: { task: halt } }";
    let id = start_in_reverse(&mut site, source).await;
    assert!(site.busy_nodes().is_empty());

    site.answer(id, "call.ask", false).await.unwrap();
    assert_eq!(site.state(id).await, ExecutionState::Failed);
    assert!(site.jobs(id).await.is_empty());
}
