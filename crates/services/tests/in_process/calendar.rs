//! Blackouts, starts at a later time, and the evidence that is left afterwards.

use std::time::Duration;

use futures_util::TryStreamExt;
use thenward_model::core::event::EventKind;
use thenward_model::executions::blackout::Blackout;
use thenward_model::executions::evidence::Evidence;
use thenward_model::executions::execution::{Control, ExecutionId, ExecutionState, TurnState};
use thenward_model::executions::protocol::JobEnding::{Failed, Succeeded};
use thenward_model::executions::start::Start;
use thenward_services::Precondition;

use crate::harness::{ADMIN, Site};

const HOUR: Duration = Duration::from_secs(3600);
const CONVERGE_ALL: &str = "steps: { run: { nodes: name ~ '.', do: converge } }";
const APPROVED_FIRST: &str = "overlap: refuse
steps: { go: { approval: Go? }, run: { after: go, nodes: name ~ '.', do: converge, tolerate: 1 } }";

on_both_databases!(
    a_blackout_holds_back_changes_to_its_nodes_until_it_ends,
    a_blackout_holds_back_a_trigger_and_a_node_that_waited_for_a_slot,
    a_retry_does_not_start_a_node_in_a_blackout,
    a_node_does_not_expire_in_a_blackout,
    an_override_frees_one_execution_and_a_deleted_blackout_frees_all,
    a_timed_start_has_its_nodes_and_its_approval_settled_beforehand,
    a_timed_start_waits_for_its_workflow_and_does_not_begin_late,
    kept_evidence_outlives_retention,
    a_patch_with_a_misspelt_parameter_or_task_does_not_start,
);

/// Puts a node into a blackout for the next two hours.
pub async fn freeze(site: &mut Site, node: &str) {
    let now = site.store.clock().now();
    let nodes = Some(format!("name = '{node}'"));
    let blackout = Blackout { from: Some(now), to: Some(now + HOUR * 2), nodes, reason: "Sale".into(), window: None };
    site.services.blackouts.save_blackout(ADMIN, "sale", &blackout, &Precondition::None).await.unwrap();
    site.settle().await;
}

async fn start_in(site: &mut Site, delay: Duration) -> ExecutionId {
    let at = Some(site.store.clock().now() + delay);
    site.start_saved("w", Start { at, ..Start::default() }).await
}

async fn evidence(site: &Site, id: ExecutionId) -> Evidence {
    let chunks = site.services.executions.evidence(ADMIN, id).await.unwrap();
    serde_json::from_slice(&chunks.try_concat().await.unwrap()).unwrap()
}

async fn a_blackout_holds_back_changes_to_its_nodes_until_it_ends(mut site: Site) {
    site.add_nodes(&["db1", "web1"]).await;
    freeze(&mut site, "db1").await;
    site.save("w", CONVERGE_ALL).await;
    let preview = site.services.previews.preview(ADMIN, "w", &Start::default()).await.unwrap();
    let blackout = "the blackout “sale” (Sale), until 2030-01-07 02:00 UTC";
    assert_eq!(preview.warnings, [format!("1 node would wait for {blackout}: db1.")]);
    assert_eq!(site.services.overview.overview(ADMIN).await.unwrap().blackouts[0].name, "sale");

    let removal = site.services.departures.decommission_node(ADMIN, "db1", None, &Precondition::None).await;
    assert!(removal.unwrap_err().to_string().starts_with(&format!("db1 is in {blackout}")));

    let id = site.start_saved("w", Start::default()).await;
    assert_eq!(site.busy_nodes(), ["web1"]);
    site.finish("web1", Succeeded).await;
    assert_eq!(site.step_reason(id, 0).await, format!("Waits on 1 node for {blackout}"));

    site.start_saved("converge", Start { noop: true, only: Some("name = 'db1'".into()), ..Start::default() }).await;
    site.finish("db1", Succeeded).await;

    site.restart().await;
    site.advance(HOUR * 2 - Duration::from_secs(1)).await;
    assert!(site.busy_nodes().is_empty());
    site.advance(Duration::from_secs(1)).await;
    site.finish("db1", Succeeded).await;
    assert_eq!(site.state(id).await, ExecutionState::Succeeded);
    assert_eq!(site.services.overview.overview(ADMIN).await.unwrap().blackouts, []);
}

async fn a_blackout_holds_back_a_trigger_and_a_node_that_waited_for_a_slot(mut site: Site) {
    site.cap = Some(1);
    site.restart().await;
    site.add_nodes(&["app1", "db1"]).await;
    site.save("mend", &format!("{CONVERGE_ALL}\ntriggers: {{ event: run.failed, debounce: 0 }}")).await;
    site.start(CONVERGE_ALL).await;
    assert_eq!(site.busy_nodes(), ["app1"]);
    freeze(&mut site, "db1").await;
    site.finish("app1", Failed).await;
    site.finish("app1", Succeeded).await;
    assert!(site.busy_nodes().is_empty() && site.agent("db1").journal.is_empty());
    assert_eq!(site.executions_of("mend").await[0].steps[0].nodes.blocked, 1);
}

async fn a_retry_does_not_start_a_node_in_a_blackout(mut site: Site) {
    site.add_nodes(&["db1"]).await;
    let id = site.start("steps: { run: { nodes: name ~ '.', do: converge, retries: 1, backoff: 1m } }").await;
    site.finish("db1", Failed).await;
    freeze(&mut site, "db1").await;
    site.advance(Duration::from_secs(61)).await;
    assert!(site.busy_nodes().is_empty());
    assert!(site.step_reason(id, 0).await.contains("because the node is in the blackout “sale”"));
}

async fn a_node_does_not_expire_in_a_blackout(mut site: Site) {
    crate::changes::set_roles(&site, "base: { expire_after: 5m }").await;
    site.add_nodes(&["db1"]).await;
    freeze(&mut site, "db1").await;
    site.disconnect("db1").await;
    site.watch_for(HOUR / 6).await;
    assert_eq!(site.nodes_with_event(EventKind::NodeExpired).await, [""; 0]);
    site.services.blackouts.delete_blackout(ADMIN, "sale", &Precondition::None).await.unwrap();
    site.watch_for(HOUR / 60).await;
    assert_eq!(site.nodes_with_event(EventKind::NodeExpired).await, ["db1"]);
}

async fn an_override_frees_one_execution_and_a_deleted_blackout_frees_all(mut site: Site) {
    site.add_nodes(&["db1"]).await;
    freeze(&mut site, "db1").await;
    let waiting = site.start(CONVERGE_ALL).await;
    site.save("outer", "steps: { call: { workflow: w } }").await;
    let urgent = site.start_saved("outer", Start::default()).await;
    let executions = site.services.executions.clone();
    executions.override_blackouts(ADMIN, urgent, " ").await.unwrap_err();
    executions.override_blackouts(ADMIN, urgent, "An outage").await.unwrap();
    site.settle().await;
    site.finish("db1", Succeeded).await;
    assert_eq!(site.state(urgent).await, ExecutionState::Succeeded);
    assert_eq!(evidence(&site, urgent).await.execution.blackout_override.unwrap().reason, "An outage");
    assert!(site.busy_nodes().is_empty());

    site.services.blackouts.delete_blackout(ADMIN, "sale", &Precondition::None).await.unwrap();
    site.settle().await;
    site.finish("db1", Succeeded).await;
    assert_eq!(site.state(waiting).await, ExecutionState::Succeeded);
    let history = evidence(&site, waiting).await.history;
    assert!(history.iter().any(|event| event.what.message == "The blackout “sale” was deleted"));
}

async fn a_timed_start_has_its_nodes_and_its_approval_settled_beforehand(mut site: Site) {
    site.add_nodes(&["web1"]).await;
    site.save("w", APPROVED_FIRST).await;
    let approved = start_in(&mut site, HOUR).await;
    let refused = start_in(&mut site, HOUR).await;
    site.answer(approved, "go", true).await.unwrap();
    site.answer(refused, "go", false).await.unwrap();
    assert_eq!(site.state(refused).await, ExecutionState::Failed);
    assert_eq!(site.execution(approved).await.reason.unwrap(), "Begins at 2030-01-07 01:00 UTC");

    site.add_nodes(&["web2"]).await;
    site.save("w", "steps: { other: { nodes: name ~ '.', do: reboot } }").await;
    site.restart().await;
    site.advance(HOUR - Duration::from_secs(1)).await;
    assert!(site.busy_nodes().is_empty());
    site.advance(Duration::from_secs(1)).await;
    assert_eq!(site.jobs(approved).await, ["run web1 running"]);
}

async fn a_timed_start_waits_for_its_workflow_and_does_not_begin_late(mut site: Site) {
    site.add_nodes(&["web1"]).await;
    site.save("w", APPROVED_FIRST).await;
    let timed = start_in(&mut site, HOUR).await;
    site.answer(timed, "go", true).await.unwrap();
    let other = site.start_saved("w", Start::default()).await;
    site.advance(HOUR).await;
    assert_eq!(site.execution(timed).await.reason.unwrap(), format!("Waits for execution #{other} to end"));

    site.advance(HOUR * 2).await;
    site.control(other, Control::Cancel).await.unwrap();
    site.advance(HOUR).await;
    assert_eq!((site.state(timed).await, site.busy_nodes().len()), (ExecutionState::Paused, 0));
    site.control(timed, Control::Resume).await.unwrap();
    assert_eq!(site.busy_nodes(), ["web1"]);
}

async fn kept_evidence_outlives_retention(mut site: Site) {
    site.add_nodes(&["web1", "web2"]).await;
    site.run_task("retention").await.unwrap();
    let kept = site.start(APPROVED_FIRST).await;
    site.answer(kept, "go", true).await.unwrap();
    site.finish("web1", Succeeded).await;
    site.finish("web2", Failed).await;
    site.services.executions.keep_execution(ADMIN, kept).await.unwrap();
    site.converge("web1", Succeeded).await;
    let before = evidence(&site, kept).await;
    assert_eq!(Vec::from_iter(before.approvals.iter().map(|event| event.what.kind)), [EventKind::ApprovalGiven]);
    let outcomes: Vec<_> = before.nodes.iter().map(|node| (node.state, node.reason.as_deref())).collect();
    assert_eq!(outcomes, [(TurnState::Succeeded, None), (TurnState::Failed, Some("As the test said"))]);

    site.advance(HOUR * 24 * 400).await;
    site.run_task("retention").await.unwrap();
    assert_eq!(Evidence { exported_at: before.exported_at, ..evidence(&site, kept).await }, before);

    site.services.executions.release_execution(ADMIN, kept).await.unwrap();
    site.advance(HOUR * 24).await;
    site.run_task("retention").await.unwrap();
    site.services.executions.execution(ADMIN, kept).await.unwrap_err();
    assert!(site.events_after(0).await.iter().all(|event| event.what.execution != Some(kept)));
}

async fn a_patch_with_a_misspelt_parameter_or_task_does_not_start(mut site: Site) {
    site.add_nodes(&["web1"]).await;
    let with = |name: &str| Start { parameters: [(name.into(), "x".into())].into_iter().collect(), ..Start::default() };
    let preview = site.services.previews.preview(ADMIN, "patch", &with("securty")).await;
    assert_eq!(preview.unwrap_err().to_string(), "patch has no parameter “securty”");
    let start = site.services.executions.start_execution(ADMIN, "patch", with("check"), None).await;
    assert!(start.unwrap_err().to_string().contains("The task “x” is missing on 1 node"));
}
