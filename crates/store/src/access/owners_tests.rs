//! Tests that the migration which adds owners finds them.

use thenward_model::access::account::AccountId::{Token, User};

use crate::{Location, Store};

/// Rows of schema 4. The first Bob was removed, and another was added at time 50. Ann is also the name of a token.
const EARLIER_ROWS: [&str; 6] = [
    "INSERT INTO events (id, at, type, message) VALUES (1, 60, 'user.created', '')",
    r#"INSERT INTO users (name, rights, epoch, created_at, link_digest, link_expires_at) VALUES
       ('ann', '{"access":"admin"}', 0, 1, NULL, NULL), ('bob', '{"access":"admin"}', 0, 50, 'link', 99),
       ('demoted', '{"access":"operator"}', 0, 1, NULL, NULL)"#,
    r#"INSERT INTO tokens (name, digest, rights, revoked, created_by, created_at, expires_at) VALUES
       ('ann', 'a', '{"access":"admin"}', 0, 'command line', 2, 99),
       ('by-user', 'b', '{"access":"admin"}', 0, 'ann', 3, 99),
       ('by-token', 'c', '{"access":"admin"}', 0, 'ann', 4, 99),
       ('by-first-bob', 'd', '{"access":"admin"}', 0, 'bob', 5, 99),
       ('by-second-bob', 'e', '{"access":"admin"}', 0, 'bob', 55, 99)"#,
    "INSERT INTO chef_tokens (digest, created_by, created_at) VALUES ('g', 'demoted', 6), ('f', 'by-user', 6)",
    r#"INSERT INTO machine_groups VALUES ('web', '{"role":"web","provider":"lab","max":2}', '{"wanted":1}', NULL)"#,
    "INSERT INTO audit (at, actor, actor_kind, action, message, target, was, became) VALUES
       (3, 'ann', 'user', 'token.created', '', 'by-user', 'null', 'null'),
       (4, 'ann', 'token', 'token.created', '', 'by-token', 'null', 'null'),
       (7, 'bob', 'user', 'group.saved', '', 'web', 'null', 'null'),
       (8, 'ann', 'user', 'group.saved', '', 'web', 'null', 'null'),
       (50, 'ann', 'user', 'user.created', '', 'bob', 'null', 'null')",
];

async fn owners_are_found_by_name_kind_and_time(location: Location) {
    let earlier = Store::open_at(&location, 4).await.unwrap();
    for statement in EARLIER_ROWS {
        earlier.execute_for_test(statement).await.unwrap();
    }
    let store = Store::open(&location).await.unwrap();
    let mut db = store.read();

    let former = db.user_named("former-users").await.unwrap().unwrap();
    assert!(former.is_service);
    assert_eq!(db.setting("former_users_account").await.unwrap(), Some(former.id));
    let owners: Vec<_> = db.tokens_unrevoked().await.unwrap().iter().map(|token| token.owner_id).collect();
    assert_eq!(owners, [None, Some(User(1)), Some(Token(1)), Some(User(former.id)), Some(User(2))]);
    let makers: Vec<_> = db.tokens_unrevoked().await.unwrap().iter().map(|token| token.maker).collect();
    assert_eq!(makers, [None, Some(User(1)), None, Some(User(former.id)), Some(User(2))]);
    let chef_owners: Vec<_> = db.chef_tokens().await.unwrap().into_iter().filter_map(|token| token.owner).collect();
    assert_eq!(chef_owners, ["by-user", "former-users"]);
    assert_eq!(db.user_named("bob").await.unwrap().unwrap().link_owner, Some(User(1)));
    assert_eq!(db.actables().await.unwrap()[0].owner, Some(User(1)));
}

#[tokio::test]
async fn owners_are_found_on_sqlite() {
    let folder = tempfile::tempdir().unwrap();
    owners_are_found_by_name_kind_and_time(Location::in_folder(folder.path())).await;
}

#[cfg(feature = "lab")]
#[tokio::test]
async fn owners_are_found_on_postgres() {
    let location = Location::from_url(&crate::testing::new_postgres_database().await).unwrap();
    owners_are_found_by_name_kind_and_time(location).await;
}
