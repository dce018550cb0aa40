//! Machines are destroyed only if the reason for that still holds.

use std::time::Duration;

use thenward_model::executions::execution::{Control, ExecutionId, ExecutionState};
use thenward_model::executions::protocol::JobEnding::{Failed, Succeeded};
use thenward_model::fleet::node::Disabled;
use thenward_services::Precondition;

use crate::harness::{ADMIN, Site};

on_both_databases!(
    a_machine_that_has_just_recovered_is_not_destroyed,
    a_machine_in_a_blackout_cannot_be_destroyed_by_hand,
    a_group_destroys_nothing_if_it_is_no_longer_too_large,
    a_group_does_not_destroy_a_machine_that_was_disabled_meanwhile,
    an_execution_of_unknown_origin_destroys_nothing,
    after_a_restore_an_overdue_machine_is_kept_until_someone_resumes,
    deleting_a_group_cancels_the_change_that_it_has_under_way,
    a_new_machine_that_fails_ready_is_no_member_and_is_destroyed,
    a_schedule_changes_the_wanted_size_and_not_the_version,
    a_group_that_has_no_text_is_shown_as_yaml_and_can_be_saved,
);

/// Provisions two machines and connects their agents. Gives their names.
async fn provision_two(site: &mut Site) -> Vec<String> {
    let id = site.start("steps: { make: { provision: cloud, role: web, count: 2 } }").await;
    let names = site.provider.names();
    site.add_nodes(&[&names[0], &names[1]]).await;
    assert_eq!(site.state(id).await, ExecutionState::Succeeded);
    names
}

/// Makes the group `web` want this many of its machines. It asks for approval before any change.
async fn put_group(site: &Site, wanted: u32) {
    let source = format!("{{ provider: cloud, role: web, min: 1, max: 2, wanted: {wanted}, approval: true }}");
    site.services.groups.put_group(ADMIN, "web", &source, &Precondition::None).await.unwrap();
}

/// Has a group of two machines ask for approval to lose one. Gives that execution.
async fn begin_to_shrink(site: &mut Site) -> ExecutionId {
    provision_two(site).await;
    put_group(site, 1).await;
    site.run_task("scaling").await.unwrap();
    site.services.groups.group(ADMIN, "web").await.unwrap().last_execution.unwrap()
}

async fn a_machine_that_has_just_recovered_is_not_destroyed(mut site: Site) {
    let names = provision_two(&mut site).await;
    let broken = &names[0];
    let flaky = &names[1];
    site.converge(broken, Failed).await;
    site.converge(flaky, Failed).await;
    let source = "steps:
      retry: { nodes: state = 'failed', tolerate: 1, do: converge }
      remove: { after: [retry], destroy: state = 'failed' }";
    let id = site.start(source).await;
    site.finish(broken, Failed).await;
    site.finish(flaky, Succeeded).await;
    site.advance(Duration::from_secs(5)).await;

    assert_eq!(site.provider.names(), [flaky.as_str()]);
    assert_eq!(site.state(id).await, ExecutionState::Succeeded);
}

async fn a_machine_in_a_blackout_cannot_be_destroyed_by_hand(mut site: Site) {
    let names = provision_two(&mut site).await;
    let frozen = &names[0];
    crate::calendar::freeze(&mut site, frozen).await;
    let refusal = site.services.machines.destroy_machine(ADMIN, frozen).await.unwrap_err().to_string();
    assert!(refusal.starts_with(&format!("{frozen} is in the blackout “sale”")), "{refusal}");
    site.services.machines.destroy_machine(ADMIN, &names[1]).await.unwrap();
    site.advance(Duration::from_secs(5)).await;
    assert_eq!(site.provider.names(), [frozen.as_str()]);
}

async fn a_group_destroys_nothing_if_it_is_no_longer_too_large(mut site: Site) {
    let id = begin_to_shrink(&mut site).await;
    put_group(&site, 2).await;
    site.answer(id, "approve", true).await.unwrap();

    let reason = site.execution(id).await.reason.unwrap();
    assert_eq!(reason, "“destroy” failed. Destroying these machines would now take the group below its wanted size");
    assert_eq!(site.provider.names().len(), 2);
}

async fn a_group_does_not_destroy_a_machine_that_was_disabled_meanwhile(mut site: Site) {
    let id = begin_to_shrink(&mut site).await;
    for name in site.provider.names() {
        site.agent(&name).hello.disabled = Some(Disabled { reason: "Debugging".into(), owner: None, until: None });
        site.connect(&name).await;
    }
    site.answer(id, "approve", true).await.unwrap();

    assert!(site.execution(id).await.reason.unwrap().contains("has been disabled meanwhile"));
    assert_eq!(site.provider.names().len(), 2);
}

async fn an_execution_of_unknown_origin_destroys_nothing(mut site: Site) {
    let id = begin_to_shrink(&mut site).await;
    site.sql(&format!("UPDATE executions SET trigger_name = 'pool:web' WHERE id = {id}")).await;
    site.answer(id, "approve", true).await.unwrap_err();

    assert_eq!(site.services.executions.parked(ADMIN).await.unwrap(), [id]);
    assert_eq!(site.provider.names().len(), 2);
}

async fn deleting_a_group_cancels_the_change_that_it_has_under_way(mut site: Site) {
    let id = begin_to_shrink(&mut site).await;
    site.services.groups.delete_group(ADMIN, "web", &Precondition::None).await.unwrap();
    site.settle().await;

    assert_eq!(site.state(id).await, ExecutionState::Cancelled);
    assert_eq!(site.provider.names().len(), 2);
}

async fn a_new_machine_that_fails_ready_is_no_member_and_is_destroyed(mut site: Site) {
    let source = "{ provider: cloud, role: web, max: 2, wanted: 2, ready: { service: tomcat } }";
    site.services.groups.put_group(ADMIN, "web", source, &Precondition::None).await.unwrap();
    site.run_task("scaling").await.unwrap();
    site.settle().await;
    let [good, bad] = site.provider.names().try_into().unwrap();
    site.add_nodes(&[&good, &bad]).await;
    for (node, ending) in [(&good, Succeeded), (&bad, Succeeded), (&good, Succeeded), (&bad, Failed)] {
        site.finish(node, ending).await;
    }
    assert_eq!(site.services.groups.group(ADMIN, "web").await.unwrap().size, 1);

    site.run_task("scaling").await.unwrap();
    site.advance(Duration::from_secs(5)).await;
    assert_eq!(site.provider.names(), [good]);
}

async fn a_schedule_changes_the_wanted_size_and_not_the_version(mut site: Site) {
    let source = "{ provider: cloud, role: web, max: 2, approval: true, schedule: [{ cron: '* * * * *', wanted: 2 }] }";
    let saved = site.services.groups.put_group(ADMIN, "web", source, &Precondition::Absent).await.unwrap();
    site.advance(Duration::from_secs(61)).await;
    site.run_task("scaling").await.unwrap();

    let group = site.services.groups.group(ADMIN, "web").await.unwrap();
    assert_eq!((saved.definition.wanted, group.definition.wanted), (Some(0), Some(2)));
    assert_eq!(group.version, saved.version);
}

async fn a_group_that_has_no_text_is_shown_as_yaml_and_can_be_saved(site: Site) {
    put_group(&site, 2).await;
    site.sql("UPDATE machine_groups SET source = NULL").await;
    let group = site.services.groups.group(ADMIN, "web").await.unwrap();
    assert_eq!(group.source, "role: web\nprovider: cloud\nmin: 1\nmax: 2\napproval: true\n");

    let expected = Precondition::Version(group.version);
    let saved = site.services.groups.put_group(ADMIN, "web", &group.source, &expected).await.unwrap();
    assert_eq!(saved.definition, group.definition);
}

async fn after_a_restore_an_overdue_machine_is_kept_until_someone_resumes(mut site: Site) {
    let id =
        site.start("steps: { make: { provision: cloud, role: web, count: 1, within: 10m, overdue: destroy } }").await;
    site.control(id, Control::Pause).await.unwrap();
    site.services.pauses.pause_automation(ADMIN).await.unwrap();
    let as_restored = r#"'{"by":"(restore)","at":"2030-01-07T00:00:00Z"}'"#;
    site.sql(&format!("UPDATE settings SET value = {as_restored} WHERE name = 'automation_paused'")).await;
    site.advance(Duration::from_secs(3600)).await;
    assert_eq!(site.provider.names().len(), 1);

    site.services.pauses.resume_automation(ADMIN, false, &Default::default()).await.unwrap();
    site.advance(Duration::from_secs(5)).await;
    assert!(site.provider.names().is_empty());
}
