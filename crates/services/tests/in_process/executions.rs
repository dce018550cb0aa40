//! Holds, batches, quorums and calls, through the real driver and store.

use std::time::Duration;

use thenward_model::core::list::Paging;
use thenward_model::executions::execution::{
    Control, ExecutionId, ExecutionState, StepNode, StepNodeAction, TurnState,
};
use thenward_model::executions::protocol::JobEnding::{Failed, Succeeded};
use thenward_model::executions::start::Start;
use thenward_services::Error;

use crate::harness::{ADMIN, Site};

on_both_databases!(
    a_node_does_one_step_at_a_time,
    after_a_failed_batch_the_other_nodes_get_no_job,
    a_node_left_down_by_another_execution_counts_against_the_minimum,
    stragglers_are_shown_as_late,
    a_node_that_a_person_retries_is_not_late,
    only_a_workflow_that_events_start_asks_for_an_event,
    a_resume_does_not_slip_a_child_past_its_rule_on_overlaps,
    a_schedule_starts_its_workflow_once_however_many_times_were_missed,
);

async fn nodes_of_step(site: &Site, id: ExecutionId, step: &str) -> Vec<StepNode> {
    site.services.executions.step_nodes(ADMIN, id, Some(step), None, &Paging::first(100)).await.unwrap().items
}

async fn a_node_does_one_step_at_a_time(mut site: Site) {
    site.add_nodes(&["app1", "db1"]).await;
    let source = "steps:
      a: { nodes: name = 'app1', do: converge }
      b: { nodes: name = 'db1', do: converge }";
    let first = site.start(source).await;
    assert_eq!(site.busy_nodes(), ["app1", "db1"]);

    let second = site.start("steps: { c: { nodes: name = 'app1', do: converge } }").await;
    assert_eq!(nodes_of_step(&site, second, "c").await[0].held_by, Some(first));
    assert!(site.jobs(second).await.is_empty());

    site.finish("app1", Succeeded).await;
    assert_eq!(site.jobs(second).await, ["c app1 running"]);
}

async fn after_a_failed_batch_the_other_nodes_get_no_job(mut site: Site) {
    site.add_nodes(&["app1", "app2", "app3"]).await;
    let id = site.start("steps: { a: { nodes: name ~ '^app', batch: 1, do: converge } }").await;
    site.finish("app1", Failed).await;

    assert_eq!(site.state(id).await, ExecutionState::Failed);
    assert_eq!(site.jobs(id).await, ["a app1 failed"]);
    let states: Vec<_> = nodes_of_step(&site, id, "a").await.iter().map(|node| node.state).collect();
    assert_eq!(states, [TurnState::Failed, TurnState::NotStarted, TurnState::NotStarted]);
}

async fn a_node_left_down_by_another_execution_counts_against_the_minimum(mut site: Site) {
    site.add_nodes(&["app1", "app2", "app3"]).await;
    let broken = site.start("steps: { a: { nodes: name = 'app3', do: { task: work } } }").await;
    site.finish("app3", Failed).await;
    let rolling = site.start("steps: { a: { nodes: name ~ '^app', batch: 1, min_healthy: 2, do: reboot } }").await;
    assert_eq!(site.step_reason(rolling, 0).await, "Holds back 1 node to keep enough nodes healthy");
    assert!(site.busy_nodes().is_empty());

    site.control(broken, Control::Resume).await.unwrap();
    site.finish("app3", Succeeded).await;
    site.advance(Duration::from_secs(1)).await;
    for name in ["app1", "app2", "app3"] {
        site.finish(name, Succeeded).await;
    }
    assert_eq!(site.state(rolling).await, ExecutionState::Succeeded);
}

async fn stragglers_are_shown_as_late(mut site: Site) {
    site.add_nodes(&["app1", "app2", "lb1"]).await;
    let source = "steps:
      a: { nodes: name ~ '^app', quorum: 50%, do: converge }
      b: { after: a, nodes: name = 'lb1', do: converge }";
    let id = site.start(source).await;
    site.finish("app1", Succeeded).await;
    assert_eq!(site.busy_nodes(), ["app2", "lb1"]);

    site.advance(Duration::from_secs(1)).await;
    site.finish("app2", Succeeded).await;
    let are_late: Vec<_> = nodes_of_step(&site, id, "a").await.iter().map(|node| node.late).collect();
    assert_eq!(are_late, [false, true]);
}

async fn a_node_that_a_person_retries_is_not_late(mut site: Site) {
    site.add_nodes(&["app1", "app2"]).await;
    let id = site.start("steps: { a: { nodes: name ~ '^app', tolerate: 1, do: converge } }").await;
    site.finish("app1", Failed).await;
    site.finish("app2", Succeeded).await;
    assert_eq!(site.state(id).await, ExecutionState::Succeeded);

    site.advance(Duration::from_secs(60)).await;
    site.services.executions.remedy_node(ADMIN, id, ("a", "app1"), StepNodeAction::Retry, None).await.unwrap();
    site.settle().await;
    assert!(!nodes_of_step(&site, id, "a").await[0].late);
    site.finish("app1", Succeeded).await;
    let retried = nodes_of_step(&site, id, "a").await.remove(0);
    assert_eq!((retried.state, retried.late), (TurnState::Succeeded, false));
}

async fn only_a_workflow_that_events_start_asks_for_an_event(site: Site) {
    let asked = async |rest: &str| {
        site.save("w", &format!("steps: {{ a: {{ wait: 1s }} }}\n{rest}")).await;
        let (_, parameters) = site.services.previews.parameters(ADMIN, "w", &Default::default()).await.unwrap();
        parameters.into_iter().map(|parameter| parameter.name).collect::<Vec<_>>()
    };
    let hourly = "triggers: [{ cron: '0 * * * *' }]";
    assert_eq!(asked(hourly).await, [""; 0]);
    assert_eq!(asked(&format!("{hourly}\nparameters: {{ event: {{ default: launch }} }}")).await, ["event"]);
    assert_eq!(asked("triggers: [{ cron: '0 * * * *' }, { event: run.failed }]").await, ["event", "event_id", "nodes"]);
}

async fn a_resume_does_not_slip_a_child_past_its_rule_on_overlaps(mut site: Site) {
    site.save("inner", "overlap: refuse\nsteps: { ask: { approval: Go? } }").await;
    let parent = site.start("steps: { a: { workflow: inner } }").await;
    let child = site.execution(parent).await.steps[0].child.unwrap();
    site.answer(child, "ask", false).await.unwrap();
    let other = site.start_saved("inner", Start::default()).await;

    assert!(matches!(site.control(child, Control::Resume).await, Err(Error::Conflict(_))));
    site.control(parent, Control::Resume).await.unwrap();
    let refusal = format!("inner is already under way, as execution #{other}, and does not allow overlaps");
    assert_eq!(site.step_reason(parent, 0).await, refusal);
}

async fn a_schedule_starts_its_workflow_once_however_many_times_were_missed(mut site: Site) {
    site.save("hourly", "steps: { a: { wait: 1s } }\ntriggers: [{ cron: '0 * * * *' }]").await;
    site.advance(Duration::from_secs(5 * 3600)).await;
    site.advance(Duration::from_secs(60)).await;

    let started = site.services.executions.executions(ADMIN, None, None, &Paging::first(100)).await.unwrap().items;
    let triggers: Vec<_> = started.iter().map(|execution| execution.trigger.as_deref()).collect();
    assert_eq!(triggers, [Some("workflow:hourly:1")]);
}
