//! Tests of approvals, waits and child workflows, and of queued, reversed and noop executions.

use thenward_model::executions::execution::{Control, ExecutionId, ExecutionState, StepState};
use thenward_model::executions::protocol::JobEnding;

use super::scenarios::{MINUTE, STACK, one_step};
use super::world::World;
use crate::Refusal;

#[test]
fn an_approval_can_need_a_second_person_and_can_expire() {
    let mut world = World::default();
    let source = "steps: { ask: { approval: Go?, second_person: true, timeout: 1m }, rest: { after: ask, wait: 2m } }";
    let answered = world.start(source);
    let ignored = world.start(source);
    assert_eq!(world.execution(answered).reason.as_deref(), Some("“ask” waits for approval"));
    assert_eq!(
        world.input(answered, |engine| engine.handle_approval(0, true, "starter", None)),
        Err(Refusal::SamePerson)
    );
    world.input(answered, |engine| engine.handle_approval(0, true, "other", Some("fine"))).unwrap();
    world.advance_time(MINUTE);
    assert_eq!(world.step(answered, 0).1, "Approved by other: fine");
    assert_eq!(world.step(answered, 1), (StepState::Running, "Waits 2m"));
    assert_eq!(world.step(ignored, 0), (StepState::Failed, "Nobody approved this step in time"));
    world.advance_time(MINUTE);
    assert_eq!(world.execution(answered).state, ExecutionState::Succeeded);
}

#[test]
fn a_scheduled_execution_begins_although_its_approval_made_a_step_needless() {
    let mut world = World::default();
    let source = "
        steps:
          ask: { approval: Go? }
          refused: { after: ask, when: failure, wait: 1m }
          rest: { after: ask, wait: 2m }";
    let id = world.start_at(source, world.now + MINUTE);
    world.input(id, |engine| engine.handle_approval(0, true, "other", None)).unwrap();
    assert_eq!(world.step(id, 1).0, StepState::Skipped);
    world.advance_time(MINUTE);
    assert_eq!(world.step(id, 2), (StepState::Running, "Waits 2m"));
}

#[test]
fn a_child_follows_its_parent_through_failure_resume_pause_and_cancel() {
    let mut world = World::with_roles(&["db", "app"]);
    world.library.0.insert("stack".into(), (1, STACK.into()));
    let parent = world.start("steps: { all: { workflow: stack } }");
    let child = ExecutionId(2);
    world.finish_oldest(JobEnding::Failed);
    assert_eq!(world.step(parent, 0), (StepState::Failed, "Execution #2 failed. “mysql” failed. db0: boom"));
    world.control(parent, Control::Resume).unwrap();
    assert_eq!(world.open_job_names(), ["db0 converge"]);
    assert_eq!(world.executions.len(), 2);
    world.control(parent, Control::Pause).unwrap();
    assert_eq!(world.execution(child).state, ExecutionState::Paused);
    world.control(parent, Control::Cancel).unwrap();
    world.finish_oldest(JobEnding::Cancelled);
    assert_eq!([parent, child].map(|id| world.execution(id).state), [ExecutionState::Cancelled; 2]);
}

#[test]
fn queued_executions_go_one_after_another() {
    let mut world = World::with_roles(&["app"; 2]);
    let source = format!("overlap: queue\n{}", one_step("do: converge, batch: 1"));
    world.start(&source);
    let second = world.start(&source);
    let third = world.start(&source);
    world.control(second, Control::Cancel).unwrap();
    world.finish_oldest(JobEnding::Succeeded);
    assert_eq!(world.open_jobs().len(), 1);
    assert_eq!(world.step(third, 0).1, "Waits for execution #1 to end");
    world.finish_oldest(JobEnding::Succeeded);
    assert_eq!(world.step(third, 0).0, StepState::Running);
}

#[test]
fn in_reverse_dependants_stop_first_and_are_seen_to_be_gone() {
    let mut world = World::with_roles(&["db", "app"]);
    let source = r#"steps:
      db: { nodes: role = "db", do: converge, ready: { tcp: 1 }, stop: { service: db, action: stop } }
      between: { after: db, nodes: role = "db", do: converge }
      app: { after: between, nodes: role = "app", do: converge, stop: { task: halt } }"#;
    world.start_checked(world.check(source).reversed());
    for expected in ["app1 task halt", "db0 stop db", "db0 gone: tcp 1"] {
        assert_eq!(world.open_job_names(), [expected]);
        world.finish_oldest(JobEnding::Succeeded);
    }
}

#[test]
fn a_noop_makes_no_job_that_could_change_anything() {
    let mut world = World::with_roles(&["app"]);
    world.library.0.insert("inner".into(), (1, one_step("do: [reboot, converge]")));
    let source = r#"steps:
      ask: { approval: Go? }
      own:
        after: ask
        nodes: role = "app"
        do: [{ disable: why }, { task: t }, { service: s, action: stop }]
        ready: { tcp: 1 }
      other: { after: own, workflow: inner }"#;
    let id = world.start_checked(world.check(source).noop());
    for expected in ["app0 task t (noop)", "app0 converge (noop)"] {
        assert_eq!(world.open_job_names(), [expected]);
        world.finish_oldest(JobEnding::Succeeded);
    }
    assert_eq!(world.execution(id).state, ExecutionState::Succeeded);
}

#[test]
fn a_resume_reaches_a_child_that_has_an_unknown_job() {
    let mut world = World::with_roles(&["db", "app"]);
    world.library.0.insert("stack".into(), (1, STACK.into()));
    let parent = world.start("steps: { all: { workflow: stack } }");
    world.finish_oldest(JobEnding::Unknown);
    world.control(parent, Control::Pause).unwrap();
    world.control(parent, Control::Resume).unwrap();
    world.finished(world.open_jobs()[0], JobEnding::Succeeded);
    assert_eq!(world.execution(ExecutionId(2)).state, ExecutionState::Running);
}
