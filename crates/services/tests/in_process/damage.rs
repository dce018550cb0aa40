//! One damaged row stops one execution, agent or trigger, and nothing else.
//!
//! An execution whose rows cannot be read is *parked*: it is paused until it is cancelled, or repaired and resumed.

use std::time::Duration;

use thenward_model::core::list::Paging;
use thenward_model::executions::execution::ExecutionState::{Cancelled, Failed, Paused, Running, Succeeded};
use thenward_model::executions::execution::{Control, ExecutionId};
use thenward_model::executions::protocol::JobEnding;
use thenward_services::Error;

use crate::harness::{ADMIN, Site};

const WAIT_WORKFLOW: &str = "steps: { a: { wait: 10s } }";
const CONVERGE_WORKFLOW: &str = "steps: { a: { nodes: name = 'web1', do: converge } }";
const MINUTE: Duration = Duration::from_secs(60);

on_both_databases!(
    a_damaged_execution_is_parked_and_other_timers_go_on,
    a_damaged_execution_can_be_cancelled_before_it_is_parked,
    cancelling_a_parked_execution_stops_its_job_and_frees_its_node,
    a_damaged_queued_turn_does_not_block_the_result_that_frees_its_node,
    a_repaired_execution_resumes_with_the_results_that_came_meanwhile,
    a_parent_hears_that_its_parked_child_was_cancelled,
    a_parked_parent_hears_of_its_child_when_it_resumes,
    one_message_that_cannot_be_stored_hangs_up_on_its_agent_alone,
    a_permanent_store_error_does_not_say_to_try_again,
    an_execution_that_has_lost_a_step_can_still_be_shown,
    a_damaged_trigger_stops_no_other_and_is_repaired_by_saving_its_workflow,
);

/// Makes an execution's copy of its workflow unreadable, in a way that [`repair`] can undo.
pub async fn damage(site: &Site, id: ExecutionId) {
    site.sql(&format!("UPDATE executions SET definition = 'x' || definition WHERE id = {id}")).await;
}

pub async fn repair(site: &Site, id: ExecutionId) {
    site.sql(&format!("UPDATE executions SET definition = substr(definition, 2) WHERE id = {id}")).await;
}

async fn parked_executions(site: &Site) -> Vec<ExecutionId> {
    site.services.executions.parked(ADMIN).await.unwrap()
}

async fn a_damaged_execution_is_parked_and_other_timers_go_on(mut site: Site) {
    // Each case is an UPDATE that lacks only the execution's id, and the column that the reason must name.
    let damages = [
        ("executions SET definition = '{' WHERE id", "“definition”"),
        ("steps SET tally = '[' WHERE execution_id", "“tally”"),
        ("steps SET memory = '7' WHERE execution_id", "“memory”"),
    ];
    for (change, column) in damages {
        let damaged = site.start(WAIT_WORKFLOW).await;
        let undamaged = site.start(WAIT_WORKFLOW).await;
        site.sql(&format!("UPDATE {change} = {damaged}")).await;
        site.advance(MINUTE).await;

        assert_eq!(site.state(undamaged).await, Succeeded);
        assert_eq!(parked_executions(&site).await, [damaged]);
        let shown = site.execution(damaged).await;
        assert_eq!(shown.state, Paused);
        assert!(shown.reason.as_ref().unwrap().contains(column), "{:?}", shown.reason);
        // The list of executions, and the damaged one's workflow, can still be read.
        site.services.executions.executions(ADMIN, None, None, &Paging::first(100)).await.unwrap();
        site.services.executions.execution_workflow(ADMIN, damaged).await.unwrap();

        assert!(matches!(site.control(damaged, Control::Resume).await, Err(Error::Conflict(_))));
        assert_eq!(site.control(damaged, Control::Cancel).await.unwrap().state, Cancelled);
        assert_eq!(parked_executions(&site).await, []);
    }
}

async fn a_damaged_execution_can_be_cancelled_before_it_is_parked(mut site: Site) {
    let id = site.start(WAIT_WORKFLOW).await;
    damage(&site, id).await;
    assert_eq!(site.control(id, Control::Cancel).await.unwrap().state, Cancelled);
}

async fn cancelling_a_parked_execution_stops_its_job_and_frees_its_node(mut site: Site) {
    site.add_nodes(&["web1"]).await;
    let damaged = site.start(CONVERGE_WORKFLOW).await;
    let waiting = site.start(CONVERGE_WORKFLOW).await;
    damage(&site, damaged).await;
    site.control(damaged, Control::Cancel).await.unwrap();

    assert_eq!(site.jobs(damaged).await, ["a web1 cancelled"]);
    assert_eq!(site.execution(damaged).await.steps[0].nodes.cancelled, 1);
    site.finish("web1", JobEnding::Succeeded).await;
    assert_eq!(site.state(waiting).await, Succeeded);
}

async fn a_damaged_queued_turn_does_not_block_the_result_that_frees_its_node(mut site: Site) {
    site.add_nodes(&["web1"]).await;
    let first = site.start(CONVERGE_WORKFLOW).await;
    let damaged = site.start(CONVERGE_WORKFLOW).await;
    let last = site.start(CONVERGE_WORKFLOW).await;
    // A turn is one node's part in a step. A negative attempt makes its row unreadable.
    site.sql(&format!("UPDATE turns SET attempt = -1 WHERE execution_id = {damaged}")).await;
    site.finish("web1", JobEnding::Succeeded).await;

    assert_eq!(site.state(first).await, Succeeded);
    assert_eq!(parked_executions(&site).await, [damaged]);
    assert_eq!(site.jobs(last).await, ["a web1 running"]);
    assert_eq!(site.agent("web1").hang_up_reason, None);
}

async fn a_repaired_execution_resumes_with_the_results_that_came_meanwhile(mut site: Site) {
    site.add_nodes(&["web1"]).await;
    let id = site.start("steps: { a: { nodes: name = 'web1', do: [converge, reboot] } }").await;
    damage(&site, id).await;
    site.finish("web1", JobEnding::Succeeded).await;
    assert_eq!(site.jobs(id).await, ["a web1 succeeded"]);
    assert!(site.agent("web1").journal[0].is_recorded);

    repair(&site, id).await;
    assert_eq!(site.control(id, Control::Resume).await.unwrap().state, Running);
    site.finish("web1", JobEnding::Succeeded).await;
    assert_eq!(site.state(id).await, Succeeded);
    assert_eq!(site.agent("web1").journal.len(), 2);
}

async fn a_parent_hears_that_its_parked_child_was_cancelled(mut site: Site) {
    site.save("inner", WAIT_WORKFLOW).await;
    let parent = site.start("steps: { call: { workflow: inner } }").await;
    let child = site.execution(parent).await.steps[0].child.unwrap();
    damage(&site, child).await;
    site.advance(MINUTE).await;
    assert_eq!(site.state(parent).await, Running);

    site.control(child, Control::Cancel).await.unwrap();
    assert_eq!(site.state(parent).await, Failed);
}

async fn a_parked_parent_hears_of_its_child_when_it_resumes(mut site: Site) {
    site.save("inner", WAIT_WORKFLOW).await;
    let parent = site.start("steps: { call: { workflow: inner } }").await;
    let child = site.execution(parent).await.steps[0].child.unwrap();
    damage(&site, parent).await;
    site.advance(MINUTE).await;
    assert_eq!(site.state(child).await, Succeeded);
    assert_eq!(parked_executions(&site).await, [parent]);

    repair(&site, parent).await;
    assert_eq!(site.control(parent, Control::Resume).await.unwrap().state, Succeeded);
}

async fn one_message_that_cannot_be_stored_hangs_up_on_its_agent_alone(mut site: Site) {
    site.add_nodes(&["web1", "web2", "web3"]).await;
    let id = site.start("steps: { a: { nodes: name ~ '^web', do: converge } }").await;
    site.sql("UPDATE nodes SET record = '{' WHERE name = 'web2'").await;
    for name in ["web1", "web2", "web3"] {
        site.agent(name).finish(JobEnding::Succeeded).await;
    }
    site.settle().await;

    assert_eq!(site.jobs(id).await, ["a web1 succeeded", "a web2 running", "a web3 succeeded"]);
    let hung_up = site.agents.iter().filter(|(_, agent)| agent.hang_up_reason.is_some());
    assert_eq!(hung_up.map(|(name, _)| name).collect::<Vec<_>>(), ["web2"]);
}

async fn a_permanent_store_error_does_not_say_to_try_again(mut site: Site) {
    site.add_nodes(&["web1"]).await;
    site.sql("UPDATE nodes SET record = '{'").await;
    let error = site.services.nodes.node(ADMIN, "web1").await.unwrap_err();
    assert!(!error.is_transient());
    assert!(error.to_string().contains("trying again will not help"), "{error}");

    site.store.disconnect_database();
    // Only PostgreSQL, which servers can share, has a connection to lose.
    if site.store.can_be_shared() {
        let outage = site.services.nodes.node(ADMIN, "web1").await.unwrap_err();
        assert_eq!(outage.to_string(), "The database is not available. Try again shortly");
    }
}

async fn a_damaged_trigger_stops_no_other_and_is_repaired_by_saving_its_workflow(mut site: Site) {
    let hourly = "steps: { a: { wait: 1s } }\ntriggers: [{ cron: '0 * * * *' }]";
    let count_executions = async |site: &Site| {
        site.services.executions.executions(ADMIN, None, None, &Paging::first(100)).await.unwrap().items.len()
    };
    site.save("damaged", hourly).await;
    site.save("undamaged", hourly).await;
    site.sql("UPDATE triggers SET reaction = '{' WHERE workflow = 'damaged'").await;
    site.restart().await;
    site.add_nodes(&["web1"]).await;
    // Storing a run reads the triggers, to learn which events they want.
    site.converge("web1", JobEnding::Failed).await;

    site.advance(60 * MINUTE).await;
    // One execution is the converge, and the other is the undamaged trigger's.
    assert_eq!(count_executions(&site).await, 2);
    assert_eq!(site.services.triggers.automation(ADMIN).await.unwrap().stopped, ["workflow:damaged:1"]);
    let triggers = site.services.triggers.triggers(ADMIN).await.unwrap();
    assert!(triggers[0].reason.as_ref().unwrap().contains("damaged"), "{triggers:?}");

    site.save("damaged", hourly).await;
    site.advance(MINUTE).await;
    site.advance(60 * MINUTE).await;
    // The undamaged trigger has fired twice, and the repaired one once.
    assert_eq!(count_executions(&site).await, 4);
}

async fn an_execution_that_has_lost_a_step_can_still_be_shown(mut site: Site) {
    let id = site.start("steps: { a: { wait: 10s }, b: { after: [a], wait: 10s } }").await;
    site.sql("DELETE FROM steps WHERE step = 1").await;
    site.advance(MINUTE).await;

    assert_eq!(parked_executions(&site).await, [id]);
    let workflow = site.services.executions.execution_workflow(ADMIN, id).await.unwrap();
    assert_eq!(workflow.steps.len(), site.execution(id).await.steps.len());
}
