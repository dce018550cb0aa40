//! Tests of what the migrations do to rows that an earlier schema held.

use thenward_model::core::audit::AuditFilter;

use crate::{Location, Store};

/// Rows of schema 2: Chef's nodes in several spellings, and a code version that one node has reached.
const EARLIER_ROWS: [&str; 5] = [
    "INSERT INTO events (id, at, type, message) VALUES (1, 5000, 'node.added', '')",
    "INSERT INTO chef_tokens (digest, node, created_by, created_at) VALUES ('d', 'DB-01', 'admin', 0)",
    "INSERT INTO code_versions VALUES ('production', 'v1', 1000)",
    "INSERT INTO arrivals VALUES ('production', 'v1', 1, 2000)",
    "INSERT INTO nodes (id, name, presence, presence_since, first_seen_at, changed, record)
     SELECT column1, column2, 'unknown', 0, 0, column1, '{\"tool\":\"chef\",\"deactivated_at\":null}'
     FROM (VALUES (1, 'APP-07'), (2, 'app-07'), (3, 'DB-01')) AS named",
];

async fn chef_s_names_become_lower_case_and_code_versions_become_arrivals(location: Location) {
    let earlier = Store::open_at(&location, 2).await.unwrap();
    for statement in EARLIER_ROWS {
        earlier.execute_for_test(statement).await.unwrap();
    }
    let store = Store::open(&location).await.unwrap();
    let mut db = store.read();

    for (name, expected) in [("APP-07", Some((1, false))), ("app-07", Some((2, true))), ("db-01", Some((3, true)))] {
        let row = db.node_named(name).await.unwrap();
        assert_eq!(row.map(|row| (row.node.id.0, row.record.deactivated_at.is_none())), expected, "{name}");
    }
    assert_eq!(store.execute_for_test("DELETE FROM chef_tokens WHERE node = 'db-01'").await.unwrap(), 1);
    let [arrival] = db.code_arrivals("production", "v1").await.unwrap().try_into().unwrap();
    let [(node, result)] = db.code_results(&arrival).await.unwrap().try_into().unwrap();
    assert_eq!((arrival.arrival, node.0, result.reached_at.unwrap().timestamp_millis()), (1, 1, 2000));
}

/// Rows of schema 3: a group and a check, neither of which has its text.
const ROWS_WITHOUT_SOURCE: [&str; 2] = [
    r#"INSERT INTO machine_groups VALUES ('web', '{"role":"web","provider":"lab","max":2}', '{"wanted":1}')"#,
    r#"INSERT INTO health_checks VALUES ('tomcat', '{"nodes":"role = 1","check":{"service":"tomcat"}}',
       '{"service":{"name":"tomcat"}}', '{"is_stopped":false,"tries":[]}', NULL)"#,
];

async fn groups_and_checks_open_without_their_text(location: Location) {
    let earlier = Store::open_at(&location, 3).await.unwrap();
    for statement in ROWS_WITHOUT_SOURCE {
        earlier.execute_for_test(statement).await.unwrap();
    }
    let store = Store::open(&location).await.unwrap();

    let group = store.read().group("web").await.unwrap().unwrap();
    assert_eq!((group.definition.max, group.scaling.wanted, group.source), (2, 1, None));
    let check = store.read().check("tomcat").await.unwrap().unwrap();
    assert_eq!((check.definition.nodes.as_str(), check.source), ("role = 1", None));
}

#[tokio::test]
async fn schema_3_is_migrated_on_sqlite() {
    let folder = tempfile::tempdir().unwrap();
    groups_and_checks_open_without_their_text(Location::in_folder(folder.path())).await;
}

#[cfg(feature = "lab")]
#[tokio::test]
async fn schema_3_is_migrated_on_postgres() {
    let location = Location::from_url(&crate::testing::new_postgres_database().await).unwrap();
    groups_and_checks_open_without_their_text(location).await;
}

#[tokio::test]
async fn schema_2_is_migrated_on_sqlite() {
    let folder = tempfile::tempdir().unwrap();
    chef_s_names_become_lower_case_and_code_versions_become_arrivals(Location::in_folder(folder.path())).await;
}

#[cfg(feature = "lab")]
#[tokio::test]
async fn schema_2_is_migrated_on_postgres() {
    let location = Location::from_url(&crate::testing::new_postgres_database().await).unwrap();
    chef_s_names_become_lower_case_and_code_versions_become_arrivals(location).await;
}

/// Rows of schema 4. Ann made `ci`, which made `nested` and was then revoked. Bob made another `ci`, and was removed.
const ROWS_WITHOUT_PEOPLE: [&str; 2] = [
    r#"INSERT INTO tokens (id, name, digest, rights, revoked, created_by, created_at, expires_at) VALUES
       (1, 'ci', 'a', '{"access":"admin"}', 1, 'ann', 1, 99), (2, 'nested', 'b', '{"access":"admin"}', 0, 'ci', 2, 99),
       (3, 'ci', 'c', '{"access":"admin"}', 0, 'bob', 5, 99)"#,
    r#"INSERT INTO audit (id, at, actor, actor_kind, action, target, message, was, became)
       SELECT column1, column1, column2, column3, column4, column5, '', 'null', column6 FROM (VALUES
       (1, 'ann', 'user', 'token.created', 'ci', 'null'), (2, 'ci', 'token', 'token.created', 'nested', 'null'),
       (3, 'nested', 'token', 'role.saved', 'web', 'null'), (4, 'ann', 'user', 'token.revoked', 'ci', '{"id":1,"a":1}'),
       (5, 'bob', 'user', 'token.created', 'ci', 'null'), (6, 'ci', 'token', 'role.saved', 'db', 'null'),
       (7, '(stranger)', 'stranger', 'session.refused', 'bob', 'null'),
       (8, 'ann', 'user', 'user.removed', 'bob', 'null')) AS entries"#,
];

async fn earlier_audit_entries_are_filed_under_people(location: Location) {
    let earlier = Store::open_at(&location, 4).await.unwrap();
    for statement in ROWS_WITHOUT_PEOPLE {
        earlier.execute_for_test(statement).await.unwrap();
    }
    let store = Store::open(&location).await.unwrap();

    for (person, expected) in [("ann", vec![8, 4, 3, 2, 1]), ("bob", vec![7, 6, 5])] {
        let filter = AuditFilter { actor: Some(person.into()), ..AuditFilter::default() };
        let found = store.read().audit(&filter, (None, 10)).await.unwrap();
        assert_eq!(found.items.iter().map(|entry| entry.id).collect::<Vec<_>>(), expected);
    }
    assert!(store.read().user_ever_named("bob").await.unwrap());
}

#[tokio::test]
async fn the_audit_log_is_migrated_on_sqlite() {
    let folder = tempfile::tempdir().unwrap();
    earlier_audit_entries_are_filed_under_people(Location::in_folder(folder.path())).await;
}

#[cfg(feature = "lab")]
#[tokio::test]
async fn the_audit_log_is_migrated_on_postgres() {
    let location = Location::from_url(&crate::testing::new_postgres_database().await).unwrap();
    earlier_audit_entries_are_filed_under_people(location).await;
}

/// Rows of schema 8: a run that changed one file.
const ROWS_OF_A_RUN: [&str; 3] = [
    "INSERT INTO nodes (id, name, presence, presence_since, first_seen_at, changed, record)
     VALUES (1, 'web1', 'unknown', 0, 0, 1, '{}')",
    "INSERT INTO runs (id, node_id, role, state, at, started_at, finished_at, produced_at, received_at, noop, detail,
                       has_events, has_failures) VALUES (7, 1, '', 'changed', 5, 5, 5, 5, 5, 0, 'command', 1, 0)",
    "INSERT INTO resource_events VALUES (7, 1, 5, 1, 'File', '/etc/motd')",
];

async fn an_earlier_run_is_found_by_its_resources_until_it_is_deleted(location: Location) {
    let earlier = Store::open_at(&location, 8).await.unwrap();
    for statement in ROWS_OF_A_RUN {
        earlier.execute_for_test(statement).await.unwrap();
    }
    let store = Store::open(&location).await.unwrap();

    let motd = ("File", "/etc/motd", false);
    let history = store.read().resource_history(motd, (None, None), &crate::NodeSet::ALL, (0, 10)).await.unwrap();
    assert_eq!(Vec::from_iter(history.items.iter().map(|item| (item.times, item.last_run))), [(1, 7)]);
    let mut write = store.write().await.unwrap();
    write.run_details_forget(&[7]).await.unwrap();
    write.commit().await.unwrap();
    assert_eq!(store.execute_for_test("DELETE FROM resource_events").await.unwrap(), 0);
}

#[tokio::test]
async fn runs_are_migrated_on_sqlite() {
    let folder = tempfile::tempdir().unwrap();
    an_earlier_run_is_found_by_its_resources_until_it_is_deleted(Location::in_folder(folder.path())).await;
}

#[cfg(feature = "lab")]
#[tokio::test]
async fn runs_are_migrated_on_postgres() {
    let location = Location::from_url(&crate::testing::new_postgres_database().await).unwrap();
    an_earlier_run_is_found_by_its_resources_until_it_is_deleted(location).await;
}
