//! Triggers, groups, health checks and executions do not act once their owner lacks the right for them.
//!
//! Accounts are changed in SQL here, so that each test shows the check that is made at the time of acting.

use std::net::Ipv4Addr;
use std::time::Duration;

use serde_json::{Value, json};
use thenward_executions::acting::{self, Acting};
use thenward_model::access::account::AccountId;
use thenward_model::automation::trigger::{TriggerState, TriggerStatus};
use thenward_model::core::event::EventKind;
use thenward_model::core::list::Paging;
use thenward_model::executions::execution::{Control, ExecutionId, ExecutionState};
use thenward_model::executions::protocol::FromAgent;
use thenward_model::executions::protocol::JobEnding::{Failed, Succeeded};
use thenward_model::executions::start::Start;
use thenward_model::machines::health::Finding;
use thenward_services::{Actor, Precondition, SaveOptions};

use crate::harness::{ADMIN, Site};

const HOURLY: &str = "steps: { run: { nodes: name ~ '1$', do: converge } }\ntriggers: [{ cron: '0 * * * *' }]";
const TWO_ACTIONS: &str = "steps: { run: { nodes: name = 'web1', do: [converge, converge] } }";
const GROUP: &str = "{ provider: cloud, role: web, min: 1, max: 2 }";
const CHECK: &str = "{ nodes: name = 'web1', check: { service: tomcat }, interval: 10s, fails: 1, passes: 1,
  heal: { ladder: [converge] } }";
const HOUR: Duration = Duration::from_secs(3600);

on_both_databases!(
    an_execution_and_its_child_start_no_further_job_until_someone_takes_them_over,
    a_queued_job_is_not_sent_until_its_execution_is_handed_over,
    the_clean_up_of_a_cancelled_execution_does_not_outlive_its_owner,
    whoever_resumes_a_failed_execution_of_someone_who_left_owns_it,
    an_execution_that_is_paused_for_its_owner_frees_its_slot_under_the_cap,
    a_trigger_stops_at_once_and_stays_so_when_the_rights_return,
    a_trigger_keeps_the_limit_that_it_was_saved_under,
    a_group_makes_nothing_until_it_is_saved_again,
    a_check_heals_nothing_until_it_is_resumed,
    a_service_account_keeps_what_an_admin_edits,
);

async fn add_user(site: &Site, name: &str, rights: Value) -> Actor {
    let values = format!("'{name}', '{rights}', 0, 0");
    site.sql(&format!("INSERT INTO users (name, rights, epoch, created_at) VALUES ({values})")).await;
    let users = site.store.read().users().await.unwrap();
    let account = AccountId::User(users.iter().find(|user| user.name == name).unwrap().id);
    let identity = thenward_core::owners::present_identity(&mut site.store.read(), account).await.unwrap().unwrap();
    Actor::Known { account, identity, address: Ipv4Addr::LOCALHOST.into() }
}

async fn add_operator(site: &Site, name: &str) -> Actor {
    add_user(site, name, json!({ "access": "operator" })).await
}

async fn remove(site: &Site, name: &str) {
    site.sql(&format!("DELETE FROM users WHERE name = '{name}'")).await;
}

async fn set_rights(site: &Site, name: &str, rights: Value) {
    site.sql(&format!("UPDATE users SET rights = '{rights}' WHERE name = '{name}'")).await;
}

async fn save(site: &Site, actor: &Actor, source: &str) {
    site.services.workflows.save_workflow(actor, "w", source, &SaveOptions::default()).await.unwrap();
}

async fn start(site: &mut Site, actor: &Actor, source: &str) -> ExecutionId {
    site.save("w", source).await;
    let (execution, _) = site.services.executions.start_execution(actor, "w", Start::default(), None).await.unwrap();
    site.settle().await;
    execution.id
}

async fn control(site: &mut Site, actor: &Actor, id: ExecutionId, control: Control) {
    site.services.executions.control_execution(actor, id, control).await.unwrap();
    site.settle().await;
}

async fn hand_over(site: &Site, id: Acting, to: &Actor) -> thenward_services::Result<()> {
    let mut write = site.store.write().await.unwrap();
    let item = write.actable(&id).await.unwrap().unwrap();
    acting::hand_over(&mut write, &item, to.as_owner().unwrap(), "root").await?;
    Ok(write.commit().await?)
}

async fn trigger(site: &Site) -> TriggerStatus {
    site.services.triggers.triggers(ADMIN).await.unwrap().remove(0)
}

async fn count_events(site: &Site, kind: EventKind) -> usize {
    site.events_after(0).await.iter().filter(|event| event.what.kind == kind).count()
}

async fn an_execution_and_its_child_start_no_further_job_until_someone_takes_them_over(mut site: Site) {
    site.add_nodes(&["web1"]).await;
    let ann = add_operator(&site, "ann").await;
    let bob = add_operator(&site, "bob").await;
    site.save("inner", TWO_ACTIONS).await;
    let id = start(&mut site, &ann, "steps: { call: { workflow: inner } }").await;
    let child = site.executions_of("inner").await.remove(0);
    assert_eq!(child.owner.as_deref(), Some("ann"));

    remove(&site, "ann").await;
    site.finish("web1", Succeeded).await;
    assert_eq!(site.jobs(child.id).await, ["run web1 succeeded"]);
    let paused = site.execution(id).await;
    assert_eq!(paused.state, ExecutionState::Paused);
    assert!(paused.owner_pause.unwrap().starts_with("Its owner was removed"));
    assert_eq!(site.services.executions.paused_for_owners(ADMIN).await.unwrap().len(), 1);
    assert_eq!(site.services.executions.parked(ADMIN).await.unwrap(), []);

    control(&mut site, &bob, id, Control::Resume).await;
    site.finish("web1", Succeeded).await;
    assert_eq!(site.state(id).await, ExecutionState::Succeeded);
    assert_eq!(site.execution(child.id).await.owner.as_deref(), Some("bob"));
}

async fn a_queued_job_is_not_sent_until_its_execution_is_handed_over(mut site: Site) {
    site.add_nodes(&["web1"]).await;
    site.disconnect("web1").await;
    let ann = add_operator(&site, "ann").await;
    let id = start(&mut site, &ann, TWO_ACTIONS).await;
    let narrowed = json!({ "access": "operator", "nodes": "role = \"db\"" });
    set_rights(&site, "ann", narrowed).await;
    site.connect("web1").await;
    assert!(site.agent("web1").journal.is_empty());
    assert_eq!(site.state(id).await, ExecutionState::Paused);

    assert!(hand_over(&site, Acting::Execution(id), &ann).await.is_err());
    let bob = add_operator(&site, "bob").await;
    hand_over(&site, Acting::Execution(id), &bob).await.unwrap();
    site.settle().await;
    assert_eq!(site.busy_nodes(), ["web1"]);
    assert_eq!(site.execution(id).await.owner_pause, None);
}

async fn the_clean_up_of_a_cancelled_execution_does_not_outlive_its_owner(mut site: Site) {
    site.add_nodes(&["web1"]).await;
    let ann = add_operator(&site, "ann").await;
    let source = "steps:
      linger: { when: always, after: work, wait: 1h }
      work: { wait: 1h }
      tidy: { when: always, after: linger, nodes: name = 'web1', do: converge }";
    let id = start(&mut site, &ann, source).await;
    control(&mut site, &ann, id, Control::Cancel).await;
    remove(&site, "ann").await;
    site.advance(2 * HOUR).await;
    assert_eq!(site.state(id).await, ExecutionState::Paused);

    site.control(id, Control::Cancel).await.unwrap();
    assert_eq!(site.state(id).await, ExecutionState::Cancelled);
    assert!(site.jobs(id).await.is_empty());
}

async fn whoever_resumes_a_failed_execution_of_someone_who_left_owns_it(mut site: Site) {
    site.add_nodes(&["web1"]).await;
    let ann = add_operator(&site, "ann").await;
    let bob = add_operator(&site, "bob").await;
    let id = start(&mut site, &ann, TWO_ACTIONS).await;
    site.finish("web1", Failed).await;
    remove(&site, "ann").await;
    control(&mut site, &bob, id, Control::Resume).await;
    assert_eq!(site.busy_nodes(), ["web1"]);
    assert_eq!(site.execution(id).await.owner.as_deref(), Some("bob"));
}

async fn an_execution_that_is_paused_for_its_owner_frees_its_slot_under_the_cap(mut site: Site) {
    site.cap = Some(1);
    site.restart().await;
    site.add_nodes(&["web1", "web2"]).await;
    let ann = add_operator(&site, "ann").await;
    start(&mut site, &ann, TWO_ACTIONS).await;
    site.start("steps: { run: { nodes: name = 'web2', do: converge } }").await;
    remove(&site, "ann").await;
    assert_eq!(site.busy_nodes(), ["web1"]);
    site.finish("web1", Succeeded).await;
    assert_eq!(site.busy_nodes(), ["web2"]);
}

async fn a_trigger_stops_at_once_and_stays_so_when_the_rights_return(mut site: Site) {
    site.add_nodes(&["web1"]).await;
    let ann = add_operator(&site, "ann").await;
    let bob = add_operator(&site, "bob").await;
    save(&site, &ann, HOURLY).await;
    set_rights(&site, "ann", json!({ "access": "viewer" })).await;
    let mut write = site.store.write().await.unwrap();
    acting::pause_uncovered(&mut write, None).await.unwrap();
    write.commit().await.unwrap();
    let stopped = trigger(&site).await;
    assert_eq!((stopped.state, stopped.next_at), (TriggerState::Stopped, None));
    assert_eq!(count_events(&site, EventKind::TriggerStopped).await, 1);

    set_rights(&site, "ann", json!({ "access": "operator" })).await;
    site.advance(HOUR).await;
    site.services.triggers.resume_trigger(&bob, &stopped.name, false, &Precondition::None).await.unwrap();
    site.advance(HOUR / 2).await;
    assert_eq!(site.executions_of("w").await, []);
    site.advance(HOUR / 2).await;
    site.advance(Duration::from_secs(60)).await;
    assert_eq!(site.executions_of("w").await[0].owner.as_deref(), Some("bob"));

    site.finish("web1", Succeeded).await;
    remove(&site, "bob").await;
    site.advance(HOUR).await;
    site.advance(Duration::from_secs(60)).await;
    assert_eq!(site.executions_of("w").await.len(), 1);
    assert_eq!(count_events(&site, EventKind::TriggerStopped).await, 2);
}

async fn a_trigger_keeps_the_limit_that_it_was_saved_under(mut site: Site) {
    site.add_nodes(&["web1", "db1"]).await;
    let ann = add_user(&site, "ann", json!({ "access": "operator", "nodes": "name = \"web1\"" })).await;
    save(&site, &ann, HOURLY).await;
    set_rights(&site, "ann", json!({ "access": "operator" })).await;
    site.advance(HOUR).await;
    site.advance(Duration::from_secs(60)).await;
    assert_eq!(site.busy_nodes(), ["web1"]);
}

async fn a_group_makes_nothing_until_it_is_saved_again(mut site: Site) {
    let ann = add_operator(&site, "ann").await;
    let bob = add_operator(&site, "bob").await;
    site.services.groups.put_group(&ann, "web", GROUP, &Precondition::None).await.unwrap();
    remove(&site, "ann").await;
    site.run_task("scaling").await.unwrap();
    site.settle().await;
    assert!(site.provider.names().is_empty());
    assert!(site.services.groups.group(ADMIN, "web").await.unwrap().status.starts_with("Paused"));
    assert_eq!(count_events(&site, EventKind::GroupPaused).await, 1);

    site.services.groups.put_group(&bob, "web", GROUP, &Precondition::None).await.unwrap();
    site.run_task("scaling").await.unwrap();
    site.settle().await;
    assert_eq!(site.provider.names().len(), 1);
    assert_eq!(site.executions_of("scale-web").await[0].owner.as_deref(), Some("bob"));
}

/// Has `web1` report that its check fails, and lets the check act on that.
async fn fail_check(site: &mut Site) {
    site.advance(Duration::from_secs(10)).await;
    site.run_task("health-checks").await.unwrap();
    let reading = Finding::Down("It is stopped".into()).into();
    site.agent("web1").send(FromAgent::Probed { name: "tomcat".into(), reading }).await;
    site.run_task("health-checks").await.unwrap();
    site.settle().await;
}

async fn a_check_heals_nothing_until_it_is_resumed(mut site: Site) {
    site.add_nodes(&["web1"]).await;
    let ann = add_operator(&site, "ann").await;
    let bob = add_operator(&site, "bob").await;
    let checks = site.services.health_checks.clone();
    checks.put_health_check(&ann, "tomcat", CHECK, &Precondition::None).await.unwrap();
    remove(&site, "ann").await;
    fail_check(&mut site).await;
    fail_check(&mut site).await;
    assert_eq!(checks.health(ADMIN, None, None, &Paging::first(9)).await.unwrap().total, 0);
    assert_eq!(site.executions_of("heal-tomcat").await, []);
    assert!(checks.health_check(ADMIN, "tomcat").await.unwrap().owner_pause.is_some());

    checks.resume_healing(&bob, "tomcat").await.unwrap();
    fail_check(&mut site).await;
    fail_check(&mut site).await;
    assert_eq!(site.executions_of("heal-tomcat").await[0].owner.as_deref(), Some("bob"));
}

async fn a_service_account_keeps_what_an_admin_edits(site: Site) {
    let robot = add_operator(&site, "robot").await;
    site.sql("UPDATE users SET is_service = 1").await;
    let root = add_user(&site, "root", json!({ "access": "admin" })).await;
    let bob = add_operator(&site, "bob").await;
    save(&site, &root, HOURLY).await;
    hand_over(&site, Acting::Triggers("w".into()), &robot).await.unwrap();

    let edited = format!("{HOURLY}\ndescription: Edited");
    save(&site, &root, &edited).await;
    assert_eq!(trigger(&site).await.owner.as_deref(), Some("robot"));
    save(&site, &bob, &edited).await;
    assert_eq!(trigger(&site).await.owner.as_deref(), Some("bob"));
}
