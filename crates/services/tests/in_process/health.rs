//! A node is shown as passing only while its check can be run.

use std::time::Duration;

use thenward_model::core::list::Paging;
use thenward_model::executions::execution::ExecutionState;
use thenward_model::executions::protocol::FromAgent;
use thenward_model::machines::health::{Finding, Health};
use thenward_services::Precondition;

use crate::harness::{ADMIN, Site};

const CHECK: &str = "{ nodes: name = 'web1', check: { service: tomcat }, interval: 10s, fails: 1, passes: 1,
  heal: { ladder: [converge], approval: true } }";

on_both_databases!(
    a_check_that_cannot_be_run_and_a_node_that_cannot_be_asked_are_not_passing,
    deleting_a_check_cancels_its_healing,
    healing_waits_for_a_blackout,
);

async fn add_checked_node(site: &mut Site) {
    site.add_nodes(&["web1"]).await;
    site.services.health_checks.put_health_check(ADMIN, "tomcat", CHECK, &Precondition::None).await.unwrap();
}

/// Has `web1` asked, lets it answer with `finding` if there is one, and gives its health after that.
async fn health_after(site: &mut Site, finding: Option<Finding>) -> Health {
    site.advance(Duration::from_secs(10)).await;
    site.run_task("health-checks").await.unwrap();
    if let Some(finding) = finding {
        site.agent("web1").send(FromAgent::Probed { name: "tomcat".into(), reading: finding.into() }).await;
    }
    site.advance(Duration::from_secs(1)).await;
    site.run_task("health-checks").await.unwrap();
    let health = site.services.health_checks.health(ADMIN, Some("tomcat"), None, &Paging::first(9)).await.unwrap();
    health.items[0].state
}

async fn a_check_that_cannot_be_run_and_a_node_that_cannot_be_asked_are_not_passing(mut site: Site) {
    add_checked_node(&mut site).await;
    assert_eq!(health_after(&mut site, Some(Finding::Up)).await, Health::Passing);
    assert_eq!(health_after(&mut site, Some(Finding::Unclear("No such plugin".into()))).await, Health::Unknown);
    assert_eq!(health_after(&mut site, Some(Finding::Up)).await, Health::Passing);
    site.disconnect("web1").await;
    assert_eq!(health_after(&mut site, None).await, Health::Unknown);
}

async fn deleting_a_check_cancels_its_healing(mut site: Site) {
    add_checked_node(&mut site).await;
    assert_eq!(health_after(&mut site, Some(Finding::Down("It is stopped".into()))).await, Health::Failing);
    health_after(&mut site, None).await;
    let healing = site.executions_of("heal-tomcat").await.remove(0);
    assert_eq!(healing.state, ExecutionState::Running);

    site.services.health_checks.delete_health_check(ADMIN, "tomcat", &Precondition::None).await.unwrap();
    site.settle().await;
    assert_eq!(site.state(healing.id).await, ExecutionState::Cancelled);
}

async fn healing_waits_for_a_blackout(mut site: Site) {
    add_checked_node(&mut site).await;
    crate::calendar::freeze(&mut site, "web1").await;
    let down = || Some(Finding::Down("It is stopped".into()));
    for _ in 0..3 {
        health_after(&mut site, down()).await;
    }
    assert!(site.executions_of("heal-tomcat").await.is_empty());

    site.advance(Duration::from_secs(7200)).await;
    for _ in 0..3 {
        health_after(&mut site, down()).await;
    }
    assert_eq!(site.executions_of("heal-tomcat").await.len(), 1);
}
