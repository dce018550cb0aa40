//! Tests of retries, clean-up steps, and retrying or skipping single nodes.

use std::time::Duration;

use thenward_model::executions::execution::{Control, ExecutionState, StepNodeAction, StepState, TurnState};
use thenward_model::executions::protocol::JobEnding;
use thenward_model::fleet::node::NodeId;

use super::scenarios::one_step;
use super::world::World;
use crate::Refusal;

const WITH_CLEAN_UP: &str = r#"steps:
  patch: { nodes: role = "app", do: { task: patch } }
  check: { after: patch, nodes: role = "app", do: { task: check } }
  alert: { after: check, when: failure, nodes: role = "ops", do: { task: alert } }
  tidy: { after: check, when: always, nodes: role = "app", do: enable }
"#;

#[test]
fn a_failed_action_is_tried_again_after_growing_pauses() {
    let mut world = World::with_roles(&["app"]);
    let id = world.start(&one_step("do: [{ task: drain }, converge], retries: 2, backoff: 10s"));
    world.finish_oldest(JobEnding::Succeeded);
    for pause in [10, 20] {
        world.finish_oldest(JobEnding::Failed);
        world.advance_time(Duration::from_secs(pause - 1));
        assert!(world.open_job_names().is_empty() && world.turn((id, 0, NodeId(0))).state.holds_node());
        world.advance_time(Duration::from_secs(1));
        assert_eq!(world.open_job_names(), ["app0 converge"]);
    }
    world.finish_oldest(JobEnding::Failed);
    assert_eq!(world.execution(id).state, ExecutionState::Failed);
}

#[test]
fn clean_up_does_not_hide_a_failure_and_runs_again_after_a_resume() {
    let mut world = World::with_roles(&["app", "ops"]);
    let id = world.start(WITH_CLEAN_UP);
    world.finish_oldest(JobEnding::Failed);
    assert_eq!(world.open_job_names(), ["ops1 task alert", "app0 enable"]);
    assert_eq!(world.remedy((id, 0, NodeId(0)), StepNodeAction::Retry), Err(Refusal::Busy("alert".into())));
    world.finish_oldest(JobEnding::Succeeded);
    world.finish_oldest(JobEnding::Succeeded);
    assert_eq!(world.execution(id).state, ExecutionState::Failed);

    world.control(id, Control::Resume).unwrap();
    world.finish_oldest(JobEnding::Succeeded);
    world.finish_oldest(JobEnding::Succeeded);
    assert_eq!(world.open_job_names(), ["app0 enable"]);
    assert_eq!(world.step(id, 2).0, StepState::Skipped);
    world.finish_oldest(JobEnding::Succeeded);
    assert_eq!(world.execution(id).state, ExecutionState::Succeeded);
}

#[test]
fn a_cancel_still_cleans_up_unless_it_is_abandoned() {
    let mut world = World::with_roles(&["app", "ops"]);
    let id = world.start(WITH_CLEAN_UP);
    world.control(id, Control::Cancel).unwrap();
    world.finish_oldest(JobEnding::Cancelled);
    world.control(id, Control::Cancel).unwrap();
    assert_eq!(world.open_job_names(), ["app0 enable"]);
    assert!(!world.job(world.open_jobs()[0]).recalled);
    world.control(id, Control::Abandon).unwrap();
    world.finish_oldest(JobEnding::Cancelled);
    assert_eq!(world.execution(id).state, ExecutionState::Cancelled);
}

#[test]
fn one_node_is_retried_alone_and_the_rest_wait_for_a_resume() {
    let mut world = World::with_roles(&["app"; 3]);
    let id = world.start(&one_step("do: converge, batch: 1"));
    world.finish_oldest(JobEnding::Failed);
    assert_eq!(
        world.remedy((id, 0, NodeId(1)), StepNodeAction::Retry),
        Err(Refusal::RemedyNotAllowed(StepNodeAction::Retry, TurnState::NotStarted))
    );
    world.remedy((id, 0, NodeId(0)), StepNodeAction::Retry).unwrap();
    assert_eq!(world.open_job_names(), ["app0 converge"]);
    world.finish_oldest(JobEnding::Succeeded);
    assert_eq!(world.execution(id).state, ExecutionState::Paused);
    assert!(world.open_jobs().is_empty());
    world.control(id, Control::Resume).unwrap();
    assert_eq!(world.open_job_names(), ["app1 converge"]);
}

#[test]
fn a_skipped_node_keeps_its_note_and_fails_nothing() {
    let mut world = World::with_roles(&["app"; 2]);
    let id = world.start(&one_step("do: converge, batch: 1"));
    world.finish_oldest(JobEnding::Failed);
    world.remedy((id, 0, NodeId(0)), StepNodeAction::Skip).unwrap();
    world.control(id, Control::Resume).unwrap();
    world.finish_oldest(JobEnding::Succeeded);
    assert_eq!(world.execution(id).state, ExecutionState::Succeeded);
    assert_eq!(world.job_order.len(), 2);
    assert_eq!(world.turn((id, 0, NodeId(0))).note.as_deref(), Some("Skipped by ops: a note"));
}

#[test]
fn a_remedy_in_one_step_does_not_run_another_that_failed() {
    let mut world = World::with_roles(&["app", "db"]);
    let steps =
        r#"a: { nodes: role = "app", do: converge, tolerate: 1 }, b: { after: a, nodes: role = "db", do: converge }"#;
    let id = world.start(&format!("steps: {{ {steps}, other: {{ wait: 1h }} }}"));
    world.finish_oldest(JobEnding::Failed);
    world.finish_oldest(JobEnding::Failed);
    world.remedy((id, 0, NodeId(0)), StepNodeAction::Skip).unwrap();
    assert_eq!(world.step(id, 1).0, StepState::Failed);
    assert_eq!(world.job_order.len(), 2);
}
