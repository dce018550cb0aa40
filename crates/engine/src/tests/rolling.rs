//! Tests of steps on many nodes: waves, `min_healthy`, windows, quorums and the cap on Puppet runs.

use std::time::Duration;

use thenward_model::executions::execution::{Control, ExecutionState, StepState};
use thenward_model::executions::protocol::JobEnding;
use thenward_model::fleet::node::NodeId;

use super::scenarios::{MINUTE, one_step};
use super::world::World;

/// Runs a step on which every node succeeds. Returns the numbers of the nodes in each wave, such as "1 2".
fn waves(nodes: usize, fields: &str) -> Vec<String> {
    let mut world = World::with_roles(&vec!["app"; nodes]);
    world.start(&one_step(&format!("do: converge, {fields}")));
    let mut waves = Vec::new();
    while !world.open_jobs().is_empty() {
        waves.push(world.open_job_names().join(" ").replace(" converge", "").replace("app", ""));
        world.succeed_open_jobs();
    }
    waves
}

#[test]
fn waves_grow_split_by_a_fact_and_follow_an_order() {
    assert_eq!(waves(8, "batch: [1, 25%, 50%]"), ["0", "1 2", "3 4 5 6", "7"]);
    assert_eq!(waves(5, "batch: 1, per: facts.rack"), ["0 1", "2 3", "4"]);
    assert_eq!(waves(11, "batch: [1, 100%], order: facts.number desc")[0], "10");
}

#[test]
fn a_healthy_minimum_counts_what_other_executions_have_taken_down() {
    let mut world = World::with_roles(&["app"; 3]);
    world.start(&one_step("do: { task: other }, batch: 1"));
    let id = world.start(&one_step("do: converge, min_healthy: 2"));
    world.advance_time(MINUTE / 2);
    assert_eq!(world.open_job_names(), ["app0 task other"]);
    assert_eq!(world.executions[&id].1[0].tally.deferred, 2);
}

#[test]
fn no_second_member_of_a_degraded_cluster_is_taken_down() {
    let mut world = World::with_roles(&["app"; 3]);
    let id = world.start(&one_step("do: converge, min_healthy: 2, tolerate: 1"));
    world.finish_oldest(JobEnding::Failed);
    world.advance_time(MINUTE);
    assert_eq!(world.step(id, 0), (StepState::Running, "Holds back 2 nodes to keep enough nodes healthy"));
    assert_eq!(world.job_order.len(), 1);
    let infeasible = world.start(&one_step("do: converge, min_healthy: 3"));
    assert_eq!(
        world.step(infeasible, 0),
        (StepState::Failed, "With min_healthy at 3, none of the 3 nodes may be taken down")
    );
}

#[test]
fn nodes_start_only_inside_the_window() {
    let mut world = World::with_roles(&["app"; 2]);
    let id = world.start(&one_step("do: converge, batch: 1, timeout: 2h, window: '01:00-02:00'"));
    world.advance_time(MINUTE * 59);
    assert_eq!(world.step(id, 0), (StepState::Running, "Waits for its window, 01:00-02:00 UTC"));
    world.advance_time(MINUTE);
    world.started(world.open_jobs()[0]);
    world.advance_time(MINUTE * 61);
    world.finish_oldest(JobEnding::Succeeded);
    assert!(world.open_job_names().is_empty());
    world.advance_time(MINUTE * (23 * 60 - 1));
    assert_eq!(world.open_job_names(), ["app1 converge"]);
}

const WITH_QUORUM: &str = r#"steps:
  app: { nodes: role = "app", do: converge, quorum: 2, deadline: 10s }
  lb: { after: app, nodes: role = "lb", do: converge }
"#;

#[test]
fn a_quorum_lets_dependants_start_while_the_other_nodes_finish() {
    let mut world = World::with_roles(&["app", "app", "app", "lb"]);
    let id = world.start(WITH_QUORUM);
    world.finish_oldest(JobEnding::Succeeded);
    world.finish_oldest(JobEnding::Succeeded);
    assert_eq!(world.open_job_names(), ["app2 converge", "lb3 converge"]);
    assert_eq!(world.step(id, 0), (StepState::Running, "Dependants did not wait for 1 node"));
    world.finish_oldest(JobEnding::Failed);
    world.finish_oldest(JobEnding::Succeeded);
    assert_eq!(world.execution(id).state, ExecutionState::Succeeded);
}

#[test]
fn at_its_deadline_a_quorum_fails_or_continues_as_configured() {
    let missed = "By the deadline 1 of 3 nodes succeeded, but the quorum is 2";
    let cases = [
        (WITH_QUORUM.to_owned(), 2, (StepState::Failed, missed)),
        (WITH_QUORUM.replace("10s", "10s, at_deadline: continue"), 3, (StepState::Succeeded, "")),
    ];
    for (source, open_at_deadline, outcome) in cases {
        let mut world = World::with_roles(&["app", "app", "app", "lb"]);
        let id = world.start(&source);
        world.finish_oldest(JobEnding::Succeeded);
        world.advance_time(Duration::from_secs(10));
        assert_eq!(world.open_jobs().len(), open_at_deadline);
        world.succeed_open_jobs();
        assert_eq!(world.step(id, 0), outcome);
    }
}

#[test]
fn the_cap_holds_across_executions_and_costs_no_timeout() {
    let mut world = World::with_roles(&["app", "app", "db"]);
    world.cap = Some(1);
    world.start(&one_step("do: converge"));
    let id = world.start(&one_step("do: [{ task: t }, converge], timeout: 1m").replace("app", "db"));
    assert_eq!(world.open_job_names(), ["app0 converge", "db2 task t"]);
    world.started(world.open_jobs()[0]);
    world.finished(world.open_jobs()[1], JobEnding::Succeeded);
    world.advance_time(MINUTE * 5);
    assert_eq!(world.step(id, 0).1, "Waits for a slot under the limit on concurrent Puppet runs, on 1 node");
    world.finish_oldest(JobEnding::Succeeded);
    world.finish_oldest(JobEnding::Succeeded);
    assert_eq!(world.job(world.open_jobs()[0]).finish_by, world.now + MINUTE);
    assert_eq!(world.turn((id, 0, NodeId(2))).action, 1);
}

#[test]
fn a_node_that_waits_for_a_slot_does_not_start_after_a_pause_or_a_failure() {
    let mut world = World::with_roles(&["app"; 3]);
    world.cap = Some(1);
    let id = world.start(&one_step("do: converge"));
    world.control(id, Control::Pause).unwrap();
    world.finish_oldest(JobEnding::Succeeded);
    assert!(world.open_job_names().is_empty());
    world.control(id, Control::Resume).unwrap();
    world.finish_oldest(JobEnding::Failed);
    assert_eq!(world.execution(id).state, ExecutionState::Failed);
    assert_eq!(world.job_order.len(), 2);
}
