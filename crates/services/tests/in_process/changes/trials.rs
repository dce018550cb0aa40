//! A job that runs a node in another environment than the classifier's.

use serde_json::json;
use thenward_model::core::list::Paging;
use thenward_model::executions::execution::ExecutionId;
use thenward_model::executions::protocol::Capabilities;
use thenward_model::executions::protocol::JobEnding;
use thenward_model::executions::start::Start;
use thenward_model::fleet::node::NodeState;

use super::{classified, collect_members, collects, file, resource, send_catalog, send_facts, send_report, set_roles};
use crate::harness::{ADMIN, Site};

on_both_databases!(
    only_the_trial_s_own_run_gets_the_branch_and_a_noop_leaves_no_trace,
    a_trial_must_be_allowed_by_the_role
);

async fn start_trial(site: &mut Site, environment: &str) -> ExecutionId {
    set_roles(site, "base: { environment: production, trial_environments: ['feature_*'] }").await;
    site.add_nodes(&["web1"]).await;
    site.agent("web1").hello.capabilities = Capabilities::current();
    site.connect("web1").await;
    send_catalog(site, ("web1", "production"), "v1", json!([file("/a", "old")])).await;
    send_report(site, ("web1", "production"), json!({})).await;
    let parameters = serde_json::from_value(json!({ "environment": environment })).unwrap();
    site.start_saved("rollout", Start { parameters, noop: true, ..Start::default() }).await
}

async fn only_the_trial_s_own_run_gets_the_branch_and_a_noop_leaves_no_trace(mut site: Site) {
    start_trial(&mut site, "feature_a").await;
    let in_branch = ("web1", "feature_a");
    send_facts(&site, ("web1", "production"), json!({ "scheduled": true })).await;
    assert_eq!(classified(&site, "web1").await, "production");

    send_facts(&site, in_branch, json!({ "agent_specified_environment": "feature_a" })).await;
    assert_eq!(classified(&site, "web1").await, "feature_a");
    collect_members(&site, "web1").await;
    send_catalog(&site, in_branch, "v2", json!([file("/a", "new"), resource("@@Member[web1]", json!({}))])).await;
    send_report(&site, in_branch, json!({ "noop": true, "status": "failed" })).await;
    site.finish("web1", JobEnding::Failed).await;

    assert_eq!(classified(&site, "web1").await, "production");
    let node = site.services.nodes.node(ADMIN, "web1").await.unwrap();
    assert_eq!((node.node.state, node.reported_environment.as_deref()), (NodeState::Unchanged, Some("production")));
    assert_eq!((node.facts.get("scheduled"), collects(&site, "web1").await), (Some(&json!(true)), false));
    assert_eq!(site.services.history.catalogs(ADMIN, "web1", &Paging::default()).await.unwrap().total, 1);
    assert!(site.services.nodes.runs(ADMIN, "web1", &Paging::default()).await.unwrap().total > 1);
}

async fn a_trial_must_be_allowed_by_the_role(mut site: Site) {
    let id = start_trial(&mut site, "other").await;
    send_facts(&site, ("web1", "other"), json!({ "agent_specified_environment": "other" })).await;
    assert_eq!(classified(&site, "web1").await, "production");
    site.finish("web1", JobEnding::Failed).await;
    assert!(site.step_reason(id, 0).await.contains("The node’s role does not allow other"));
}
