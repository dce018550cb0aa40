//! Agents that come and go, and agents that cannot do what a job asks.

use std::time::Duration;

use thenward_model::executions::execution::ExecutionState;
use thenward_model::executions::protocol::{Capabilities, JobEnding};

use crate::harness::Site;

const CONVERGE: &str = "steps: { a: { nodes: name = 'web1', timeout: 10m, do: converge } }";

on_both_databases!(
    a_job_that_the_agent_cannot_do_fails_at_once,
    a_result_from_while_the_agent_was_away_is_stored_when_it_returns,
    a_job_whose_agent_never_answers_is_unknown_and_keeps_its_node,
);

async fn a_job_that_the_agent_cannot_do_fails_at_once(mut site: Site) {
    site.add_nodes(&["web1"]).await;
    site.agent("web1").hello.capabilities = Capabilities::from_names(["converge"]);
    site.connect("web1").await;
    let id = site.start("steps: { a: { nodes: name = 'web1', do: reboot } }").await;

    assert_eq!(site.state(id).await, ExecutionState::Failed);
    assert_eq!(site.step_reason(id, 0).await, "web1: This node's agent cannot do “reboot”. Upgrade the agent");
}

async fn a_result_from_while_the_agent_was_away_is_stored_when_it_returns(mut site: Site) {
    site.add_nodes(&["web1"]).await;
    let id = site.start(CONVERGE).await;
    site.disconnect("web1").await;
    site.finish("web1", JobEnding::Succeeded).await;
    site.restart().await;
    assert_eq!(site.state(id).await, ExecutionState::Running);

    site.connect("web1").await;
    assert_eq!(site.state(id).await, ExecutionState::Succeeded);
    assert_eq!(site.agent("web1").journal.len(), 1);
}

async fn a_job_whose_agent_never_answers_is_unknown_and_keeps_its_node(mut site: Site) {
    site.add_nodes(&["web1"]).await;
    let id = site.start(CONVERGE).await;
    let next = site.start(CONVERGE).await;
    site.advance(Duration::from_secs(11 * 60)).await;

    assert_eq!(site.jobs(id).await, ["a web1 unknown"]);
    assert_eq!(site.state(id).await, ExecutionState::Paused);
    assert!(site.jobs(next).await.is_empty());
}
