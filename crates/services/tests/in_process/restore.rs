//! After a restore, what the lost server made is adopted, and no second machine is made.

use std::time::Duration;

use futures_util::TryStreamExt;
use thenward_model::access::account::ApiTokenRequest;
use thenward_model::core::rights::Access;
use thenward_model::executions::execution::{Control, ExecutionState};
use thenward_model::executions::protocol::JobEnding::Succeeded;
use thenward_services::Precondition;

use crate::harness::{ADMIN, Site};

on_both_databases!(
    a_step_adopts_the_machines_that_it_made_after_the_backup,
    a_group_adopts_and_converges_the_machine_that_it_made_after_the_backup,
    the_link_expires,
    an_expired_token_is_suspended_too_since_it_can_own_things,
);

/// Copies a site's database into a new one, as a backup does. Both sites have the same provider.
async fn backup_of(site: &Site) -> Site {
    let mut snapshot = site.store.snapshot().await.unwrap();
    let mut tables = Vec::new();
    for table in snapshot.tables().await.unwrap() {
        let rows: Vec<_> = snapshot.rows(&table).try_collect().await.unwrap();
        tables.push((table, rows));
    }
    let counters = snapshot.counters().await.unwrap();
    site.beside(async |store| {
        let mut write = store.write().await.unwrap();
        write.load_begin().await.unwrap().unwrap();
        for (table, rows) in tables {
            write.rows_load(&table, rows).await.unwrap();
        }
        write.load_end(&counters).await.unwrap();
    })
    .await
}

async fn restore_and_resume(backup: &mut Site) {
    let made_at = backup.store.clock().now();
    backup.services.backups.hold_after_restore(ADMIN, "backup", made_at).await.unwrap();
    backup.restart().await;
    backup.services.pauses.resume_automation(ADMIN, false, &Precondition::None).await.unwrap();
}

async fn a_step_adopts_the_machines_that_it_made_after_the_backup(mut site: Site) {
    let source = "steps: { ask: { approval: Go? }, make: { after: [ask], provision: cloud, role: web, count: 2 } }";
    let id = site.start(source).await;
    let mut backup = backup_of(&site).await;
    site.answer(id, "ask", true).await.unwrap();
    site.settle().await;
    let made = site.provider.names();

    // Another step with the same role takes none of them.
    restore_and_resume(&mut backup).await;
    backup.start("steps: { make: { provision: cloud, role: web, count: 1 } }").await;
    backup.advance(Duration::from_secs(5)).await;
    assert_eq!((made.len(), backup.provider.names().len()), (2, 3));

    backup.control(id, Control::Resume).await.unwrap();
    backup.answer(id, "ask", true).await.unwrap();
    backup.add_nodes(&[&made[0], &made[1]]).await;
    assert_eq!((backup.state(id).await, backup.provider.names().len()), (ExecutionState::Succeeded, 3));
}

async fn a_group_adopts_and_converges_the_machine_that_it_made_after_the_backup(mut site: Site) {
    let source = "{ provider: cloud, role: web, max: 2, wanted: 1 }";
    site.services.groups.put_group(ADMIN, "web", source, &Precondition::None).await.unwrap();
    let mut backup = backup_of(&site).await;
    site.run_task("scaling").await.unwrap();
    site.settle().await;
    let [made] = site.provider.names().try_into().unwrap();

    restore_and_resume(&mut backup).await;
    backup.run_task("scaling").await.unwrap();
    backup.settle().await;
    backup.add_nodes(&[&made]).await;
    backup.run_task("scaling").await.unwrap();
    backup.settle().await;
    backup.finish(&made, Succeeded).await;
    backup.run_task("scaling").await.unwrap();
    backup.settle().await;

    let states: Vec<_> = backup.executions_of("scale-web").await.iter().map(|execution| execution.state).collect();
    assert_eq!((backup.provider.names(), states), (vec![made], vec![ExecutionState::Succeeded; 2]));
}

async fn the_link_expires(site: Site) {
    let clock = site.store.clock();
    let link = site.services.backups.hold_after_restore(ADMIN, "backup", clock.now()).await.unwrap().link;
    site.services.sessions.check_restore_link(&link.secret).await.unwrap();
    clock.advance(Duration::from_secs(24 * 3600));
    site.services.sessions.check_restore_link(&link.secret).await.unwrap_err();
}

async fn an_expired_token_is_suspended_too_since_it_can_own_things(site: Site) {
    let rights = Access::Operator.into();
    let request = ApiTokenRequest { name: "old".into(), rights, expires_in: Some("1h".into()), owner: None };
    site.services.accounts.create_token(ADMIN, &request).await.unwrap();
    let clock = site.store.clock();
    clock.advance(Duration::from_secs(7200));
    site.services.backups.hold_after_restore(ADMIN, "backup", clock.now()).await.unwrap();

    let [token] = site.services.suspensions.suspended(ADMIN).await.unwrap().try_into().unwrap();
    site.services.suspensions.confirm(ADMIN, &[token.id]).await.unwrap();
    assert_eq!(site.services.suspensions.suspended_count(ADMIN).await.unwrap(), 0);
}
