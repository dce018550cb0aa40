//! Tests of the basic life of an execution: the order of steps, failures, timeouts, pausing and cancelling.

use std::time::Duration;

use thenward_model::executions::execution::{Control, ExecutionState, JobState, StepState, TurnState, Verdict};
use thenward_model::executions::protocol::JobEnding;
use thenward_model::fleet::node::NodeId;

use super::world::World;
use crate::{JOB_REPORT_GRACE, Refusal};

/// A workflow that converges a database, waits for its port, and then converges an application server.
pub const STACK: &str = r#"steps:
  mysql: { nodes: role = "db", do: converge, ready: { tcp: 3306 } }
  tomcat: { after: mysql, nodes: role = "app", do: converge }
"#;
pub const MINUTE: Duration = Duration::from_secs(60);

/// A workflow with one step, on the nodes of the role `app`, that has these further fields.
pub fn one_step(fields: &str) -> String {
    format!("steps:\n  roll: {{ nodes: role = \"app\", {fields} }}")
}

#[test]
fn a_dependant_starts_only_after_the_readiness_check() {
    let mut world = World::with_roles(&["db", "app"]);
    let id = world.start(STACK);
    assert_eq!(world.open_job_names(), ["db0 converge"]);
    world.finish_oldest(JobEnding::Succeeded);
    assert_eq!(world.open_job_names(), ["db0 ready: tcp 3306"]);
    assert_eq!(world.step(id, 1), (StepState::Waiting, "Waits for “mysql”"));
    world.finish_oldest(JobEnding::Succeeded);
    assert_eq!(world.open_job_names(), ["app1 converge"]);
    world.finish_oldest(JobEnding::Succeeded);
    assert_eq!(world.execution(id).state, ExecutionState::Succeeded);
}

#[test]
fn independent_steps_run_at_once() {
    let mut world = World::with_roles(&["db", "app"]);
    world.start(&STACK.replace("after: mysql, ", ""));
    assert_eq!(world.open_job_names(), ["db0 converge", "app1 converge"]);
}

#[test]
fn a_failure_skips_dependants_and_a_resume_repeats_only_what_failed() {
    let mut world = World::with_roles(&["db", "app"]);
    let id = world.start(STACK);
    world.finish_oldest(JobEnding::Succeeded);
    world.finish_oldest(JobEnding::Failed);
    assert_eq!(world.step(id, 0), (StepState::Failed, "db0: boom"));
    assert_eq!(world.step(id, 1), (StepState::Skipped, "Not started: “mysql” did not succeed"));
    assert_eq!(world.execution(id).reason.as_deref(), Some("“mysql” failed. db0: boom"));

    world.control(id, Control::Resume).unwrap();
    assert_eq!(world.open_job_names(), ["db0 ready: tcp 3306"]);
    world.finish_oldest(JobEnding::Succeeded);
    world.finish_oldest(JobEnding::Succeeded);
    assert_eq!(world.execution(id).state, ExecutionState::Succeeded);
    assert_eq!(world.job_order.len(), 4);
}

#[test]
fn after_a_failed_batch_the_other_nodes_are_not_started() {
    let mut world = World::with_roles(&["app"; 3]);
    let id = world.start(&one_step("do: converge, batch: 1"));
    world.finish_oldest(JobEnding::Failed);
    assert_eq!(world.step(id, 0), (StepState::Failed, "1 of 3 nodes failed. app0: boom"));
    assert_eq!(world.turns_in(id, 0, TurnState::NotStarted).len(), 2);
    assert_eq!(world.job_order.len(), 1);
}

#[test]
fn a_batch_is_a_wave_and_a_percentage_rounds_up() {
    let mut world = World::with_roles(&["app"; 5]);
    let id = world.start(&one_step("do: converge, batch: 25%, tolerate: 1"));
    let mut open_counts = Vec::new();
    for ending in [JobEnding::Failed].into_iter().chain([JobEnding::Succeeded; 4]) {
        open_counts.push(world.open_jobs().len());
        world.finish_oldest(ending);
    }
    assert_eq!(open_counts, [2, 1, 2, 1, 1]);
    assert_eq!(world.step(id, 0), (StepState::Succeeded, "Tolerated: 1 of 5 nodes failed. app0: boom"));
}

#[test]
fn a_step_with_no_nodes_fails_unless_it_allows_that() {
    let mut world = World::default();
    let strict = world.start(&one_step("do: converge"));
    let lax = world.start(&one_step("do: converge, allow_empty: true"));
    assert_eq!(world.step(strict, 0), (StepState::Failed, "No node matches role = \"app\""));
    assert_eq!(world.step(lax, 0).0, StepState::Succeeded);
}

#[test]
fn offline_nodes_fail_at_the_start_by_time() {
    let mut world = World::with_roles(&["app"; 2]);
    world.offline = [NodeId(0), NodeId(1)].into();
    let id = world.start(&one_step("do: converge"));
    world.advance_time(MINUTE - Duration::from_secs(1));
    assert_eq!(world.step(id, 0).0, StepState::Running);
    world.advance_time(Duration::from_secs(1));
    let reason = "2 of 2 nodes failed. app0: The node was offline for 1m, so the job never started";
    assert_eq!(world.step(id, 0), (StepState::Failed, reason));
}

#[test]
fn an_unknown_outcome_pauses_and_keeps_its_hold_until_the_node_reports() {
    let mut world = World::with_roles(&["app"]);
    let first = world.start(&one_step("do: converge, timeout: 1m"));
    let second = world.start(&one_step("do: converge"));
    let job = world.open_jobs()[0];
    world.started(job);
    world.advance_time(MINUTE + JOB_REPORT_GRACE);
    assert_eq!(world.execution(first).state, ExecutionState::Paused);
    assert_eq!(world.job(job).state, JobState::Unknown);
    assert_eq!(world.step(second, 0), (StepState::Running, "Waits for 1 node held by another step"));
    assert_eq!(world.control(first, Control::Resume), Err(Refusal::OutcomeUnknown));

    world.finished(job, JobEnding::Succeeded);
    assert_eq!(world.execution(first).state, ExecutionState::Succeeded);
    assert_eq!(world.turns_in(second, 0, TurnState::Running).len(), 1);
}

#[test]
fn a_person_settles_an_unknown_job() {
    let mut world = World::with_roles(&["app"]);
    let id = world.start(&one_step("do: converge"));
    world.finish_oldest(JobEnding::Unknown);
    let turn = world.turns_in(id, 0, TurnState::Unknown).remove(0);
    world.input(id, |engine| engine.handle_verdict(turn, Verdict::Failed, "ops")).unwrap();
    assert_eq!(world.step(id, 0), (StepState::Failed, "app0: Settled as failed by ops"));
}

#[test]
fn a_pause_lets_a_node_finish_its_sequence_and_starts_no_other() {
    let mut world = World::with_roles(&["app"; 2]);
    let id = world.start(&one_step("do: [{ task: drain }, { task: undrain }], batch: 1"));
    world.control(id, Control::Pause).unwrap();
    world.finish_oldest(JobEnding::Succeeded);
    assert_eq!(world.open_job_names(), ["app0 task undrain"]);
    world.finish_oldest(JobEnding::Succeeded);
    assert!(world.open_job_names().is_empty());
    world.control(id, Control::Resume).unwrap();
    assert_eq!(world.open_job_names(), ["app1 task drain"]);
}

#[test]
fn a_cancel_waits_for_running_jobs_to_stop() {
    let mut world = World::with_roles(&["db", "app"]);
    let id = world.start(STACK);
    let job = world.open_jobs()[0];
    world.started(job);
    world.control(id, Control::Cancel).unwrap();
    assert!(world.job(job).recalled);
    assert_eq!(world.execution(id).state, ExecutionState::Running);
    world.finished(job, JobEnding::Cancelled);
    assert_eq!(world.execution(id).state, ExecutionState::Cancelled);
    assert_eq!(world.job_order.len(), 1);
    assert_eq!(world.control(id, Control::Resume), Err(Refusal::Ended(ExecutionState::Cancelled)));
}

#[test]
fn the_timeout_covers_a_whole_sequence() {
    let mut world = World::with_roles(&["app"]);
    let id = world.start(&one_step("do: [{ task: slow }, converge], timeout: 1m"));
    world.started(world.open_jobs()[0]);
    world.advance_time(MINUTE);
    world.finish_oldest(JobEnding::Succeeded);
    assert_eq!(world.step(id, 0), (StepState::Failed, "app0: The timeout of 1m ran out before converge"));
}
