//! The built-in workflow `rollout`, with its pins, soaks and merge.

use std::time::Duration;

use serde_json::{Value, json};
use thenward_model::core::event::EventKind;
use thenward_model::executions::execution::{Control, ExecutionId, ExecutionState, StepState};
use thenward_model::executions::protocol::JobEnding::{Failed, Succeeded};
use thenward_model::executions::start::Start;

use super::{classified, file, send_facts, send_report, set_roles};
use crate::damage::{damage, repair};
use crate::harness::{ADMIN, Site};

on_both_databases!(
    waves_soak_and_the_merge_unpins_all,
    a_failure_in_the_soak_rolls_back_and_a_resume_pins_again,
    a_node_with_no_agent_takes_part_by_its_own_run,
    pins_that_outlive_their_execution_are_announced,
    a_restore_cancels_a_rollout_and_removes_its_pins,
    a_deleted_branch_ends_the_wait,
    a_parked_rollout_does_not_take_a_deleted_branch_for_a_merge,
    equal_catalogs_are_no_proof_of_a_merge,
    a_later_step_takes_the_nodes_that_failed,
);

const MINUTE: Duration = Duration::from_secs(60);
const NODES: [&str; 3] = ["a", "b", "c"];

async fn prepare(site: &mut Site) {
    set_roles(site, "base: { environment: production }").await;
    site.add_nodes(&NODES).await;
    for node in NODES {
        send_facts(site, (node, "production"), json!({})).await;
    }
    site.compiler.deploy("production", |_| json!([file("/a", "old"), file("/b", "old")]));
    site.compiler.deploy("branch", |_| json!([file("/a", "new"), file("/b", "old")]));
}

async fn roll_out(site: &mut Site, mut parameters: Value) -> ExecutionId {
    parameters["environment"] = "branch".into();
    // A pin changes what this selector matches, which must not keep the node from being unpinned.
    let only = Some("environment = 'production'".into());
    let parameters = serde_json::from_value(parameters).unwrap();
    site.start_saved("rollout", Start { parameters, only, ..Start::default() }).await
}

async fn environments(site: &Site) -> String {
    [classified(site, "a").await, classified(site, "b").await, classified(site, "c").await].join(" ")
}

async fn finish_all(site: &mut Site) {
    for node in Vec::from_iter(site.busy_nodes().into_iter().map(str::to_owned)) {
        site.finish(&node, Succeeded).await;
    }
}

async fn check_for_merge(site: &mut Site) {
    site.advance(MINUTE).await;
    site.run_task("compiles").await.unwrap();
    site.settle().await;
}

async fn waves_soak_and_the_merge_unpins_all(mut site: Site) {
    prepare(&mut site).await;
    let id = roll_out(&mut site, json!({ "batch": "1, 2" })).await;
    assert_eq!((environments(&site).await, site.busy_nodes()), ("branch production production".into(), vec!["a"]));
    finish_all(&mut site).await;
    site.advance(9 * MINUTE).await;
    site.restart().await;
    assert_eq!(site.step_reason(id, 0).await, "Soaks for another 1m, and watches 1 node");
    site.advance(MINUTE).await;
    assert_eq!((environments(&site).await, site.busy_nodes()), ("branch branch branch".into(), vec!["b", "c"]));
    finish_all(&mut site).await;
    assert_eq!(site.execution(id).await.steps[0].state, StepState::Running);
    site.advance(10 * MINUTE).await;

    check_for_merge(&mut site).await;
    site.compiler.deploy("production", |_| json!([file("/a", "another merge"), file("/b", "another merge")]));
    check_for_merge(&mut site).await;
    assert_eq!(site.step_reason(id, 1).await, "Waits for the merge, or for approval");
    site.compiler.deploy("production", |_| json!([file("/a", "new"), file("/b", "another merge")]));
    check_for_merge(&mut site).await;
    assert_eq!(site.state(id).await, ExecutionState::Succeeded);
    assert_eq!(environments(&site).await, "production production production");
    assert!(site.agents.values().all(|agent| agent.journal.len() == 1));
}

async fn a_failure_in_the_soak_rolls_back_and_a_resume_pins_again(mut site: Site) {
    prepare(&mut site).await;
    let id = roll_out(&mut site, json!({ "batch": "1" })).await;
    finish_all(&mut site).await;
    send_report(&site, ("a", "branch"), json!({ "status": "failed", "noop": true })).await;
    site.advance(MINUTE).await;
    assert_eq!(environments(&site).await, "branch production production");
    send_report(&site, ("a", "branch"), json!({ "status": "failed" })).await;
    send_report(&site, ("a", "branch"), json!({})).await;
    site.advance(MINUTE).await;
    assert_eq!((environments(&site).await, site.busy_nodes()), ("production production production".into(), vec!["a"]));
    finish_all(&mut site).await;
    assert!(site.execution(id).await.reason.unwrap().contains("a: The node did not stay healthy during the soak"));

    site.control(id, Control::Resume).await.unwrap();
    assert_eq!(environments(&site).await, "branch production production");
    finish_all(&mut site).await;
    site.advance(10 * MINUTE).await;
    site.finish("b", Failed).await;
    assert_eq!(
        (environments(&site).await, site.busy_nodes()),
        ("production production production".into(), vec!["a", "b"])
    );
    finish_all(&mut site).await;

    site.control(id, Control::Resume).await.unwrap();
    assert_eq!((environments(&site).await, site.busy_nodes()), ("branch production production".into(), vec!["a"]));
    site.control(id, Control::Cancel).await.unwrap();
    assert_eq!(environments(&site).await, "production production production");
}

async fn a_node_with_no_agent_takes_part_by_its_own_run(mut site: Site) {
    for node in ["a", "b", "c"] {
        send_report(&site, (node, "production"), json!({})).await;
    }
    let id = roll_out(&mut site, json!({ "batch": "3", "soak": "0", "tolerate": "2" })).await;
    let began_before = site.store.clock().now() - MINUTE;
    send_report(&site, ("a", "production"), json!({ "start_time": began_before })).await;
    send_report(&site, ("a", "branch"), json!({})).await;
    send_report(&site, ("b", "production"), json!({})).await;
    site.run_task("own-runs").await.unwrap();
    site.advance(121 * MINUTE).await;
    let jobs = site.jobs(id).await;
    assert_eq!(jobs[3..], ["waves a succeeded", "waves b failed", "waves c failed"]);
    let reason = site.step_reason(id, 0).await;
    assert!(reason.contains("b: Puppet ran in production, and not in branch"), "{reason}");

    // With no environment from the classifier, Puppet would stay in the last one.
    site.answer(id, "merge", true).await.unwrap();
    assert_eq!(classified(&site, "a").await, "production");
    send_report(&site, ("a", "production"), json!({})).await;
    assert_eq!(classified(&site, "a").await, "-");
}

async fn pins_that_outlive_their_execution_are_announced(mut site: Site) {
    prepare(&mut site).await;
    let first = roll_out(&mut site, json!({ "roll_back": false })).await;
    finish_all(&mut site).await;
    let rival = site.start("steps: { s: { nodes: name = 'a', do: { pin: { environment: other } } } }").await;
    assert!(site.step_reason(rival, 0).await.contains("Execution #1 has pinned the node"));
    let parameters = serde_json::from_value(json!({ "environment": "other" })).unwrap();
    let refused = site.start_saved("rollout", Start { parameters, ..Start::default() }).await;
    assert_eq!(site.jobs(refused).await, ["waves a failed"]);
    site.start_saved("unpin", Start::default()).await;
    assert_eq!(environments(&site).await, "branch production production");

    site.control(first, Control::Cancel).await.unwrap();
    let events = site.events_after(0).await;
    assert_eq!(events.iter().filter(|event| event.what.kind == EventKind::ExecutionLeftPins).count(), 1);
    assert_eq!(site.services.overview.overview(ADMIN).await.unwrap().left_pins[0].nodes, ["a"]);
    site.start_saved("unpin", Start::default()).await;
    assert_eq!(environments(&site).await, "production production production");
    assert_eq!(site.services.overview.overview(ADMIN).await.unwrap().left_pins, []);
}

async fn a_restore_cancels_a_rollout_and_removes_its_pins(mut site: Site) {
    prepare(&mut site).await;
    let id = roll_out(&mut site, json!({})).await;
    finish_all(&mut site).await;
    let restored = site.services.backups.hold_after_restore(ADMIN, "backup", site.store.clock().now()).await.unwrap();
    site.restart().await;
    assert_eq!((restored.rollouts, site.state(id).await), (1, ExecutionState::Cancelled));
    assert_eq!(environments(&site).await, "production production production");
}

async fn a_deleted_branch_ends_the_wait(mut site: Site) {
    for (content, expected) in [("old", ExecutionState::Failed), ("new", ExecutionState::Succeeded)] {
        if site.agents.is_empty() {
            prepare(&mut site).await;
        }
        site.compiler.deploy("branch", |_| json!([file("/a", "new"), file("/b", "old")]));
        let id = roll_out(&mut site, json!({ "batch": "3", "soak": "0" })).await;
        finish_all(&mut site).await;
        check_for_merge(&mut site).await;
        site.compiler.deploy("production", move |_| json!([file("/a", content), file("/b", "old")]));
        site.compiler.remove("branch");
        check_for_merge(&mut site).await;
        finish_all(&mut site).await;
        assert_eq!((site.state(id).await, environments(&site).await), (expected, ["production"; 3].join(" ")));
    }
}

async fn a_parked_rollout_does_not_take_a_deleted_branch_for_a_merge(mut site: Site) {
    prepare(&mut site).await;
    let id = roll_out(&mut site, json!({ "batch": "3", "soak": "0" })).await;
    finish_all(&mut site).await;
    check_for_merge(&mut site).await;
    damage(&site, id).await;
    site.compiler.remove("branch");
    // The check that finds the damage is undone, and the next one parks the execution.
    site.advance(MINUTE).await;
    site.run_task("compiles").await.unwrap_err();
    check_for_merge(&mut site).await;
    assert_eq!(site.services.executions.parked(ADMIN).await.unwrap(), [id]);

    repair(&site, id).await;
    site.control(id, Control::Resume).await.unwrap();
    check_for_merge(&mut site).await;
    assert_eq!(site.execution(id).await.steps[1].state, StepState::Failed);
}

async fn equal_catalogs_are_no_proof_of_a_merge(mut site: Site) {
    prepare(&mut site).await;
    site.compiler.deploy("branch", |_| json!([file("/a", "old"), file("/b", "old")]));
    let id = roll_out(&mut site, json!({ "batch": "3", "soak": "0" })).await;
    finish_all(&mut site).await;
    check_for_merge(&mut site).await;
    assert!(site.step_reason(id, 1).await.ends_with("Approve this step once the branch is merged"));
    site.compiler.remove("branch");
    check_for_merge(&mut site).await;
    assert_eq!(environments(&site).await, "production production production");
}

async fn a_later_step_takes_the_nodes_that_failed(mut site: Site) {
    site.add_nodes(&NODES).await;
    site.start(
        "steps: { first: { nodes: name ~ '.', batch: 2, do: converge },
                  mend: { after: [first], when: failure, failed_in: first, do: reboot } }",
    )
    .await;
    site.finish("a", Succeeded).await;
    site.finish("b", Failed).await;
    assert_eq!(site.busy_nodes(), ["b"]);
}
