//! Tests of the store. Most run on both databases: on SQLite always, and on PostgreSQL with the `lab` feature.

use std::sync::Arc;

use chrono::{TimeDelta, Utc};
use serde_json::json;
use thenward_engine::{Engine, Planned, Target};
use thenward_model::ca::certificate::{Ca, Certificate, CertificateFilter, CertificateState};
use thenward_model::core::event::{EventKind, NewEvent};
use thenward_model::executions::checker;
use thenward_model::executions::execution::TurnState;
use thenward_model::executions::workflow::Workflow;
use thenward_model::fleet::facts::Facts;

use crate::*;

/// Makes a test for each database out of each function, which is given an empty store.
macro_rules! on_both_databases {
    ($($test:ident),* $(,)?) => {
        mod sqlite {$(
            #[tokio::test]
            async fn $test() {
                let folder = tempfile::tempdir().unwrap();
                super::$test(crate::Store::open(&crate::Location::in_folder(folder.path())).await.unwrap()).await;
            }
        )*}

        #[cfg(feature = "lab")]
        mod postgres {$(
            #[tokio::test]
            async fn $test() {
                let location = crate::Location::from_url(&crate::testing::new_postgres_database().await).unwrap();
                super::$test(crate::Store::open(&location).await.unwrap()).await;
            }
        )*}
    };
}

on_both_databases!(
    event_ids_have_no_gaps,
    names_sort_by_their_bytes,
    odd_text_is_kept_as_text,
    a_certificate_expires_with_no_write,
    an_ended_session_stays_ended,
    facts_are_followed_by_their_change_number,
    the_engine_s_rows_come_back_as_they_went_in,
    a_node_has_one_holder,
    repeated_output_is_stored_once,
    a_long_read_stops_when_it_is_cancelled,
);

/// A workflow with one step that converges nodes.
fn workflow(name: &str) -> Workflow {
    checker::check("steps: { a: { nodes: role = 'a', do: converge } }", Some(name), &Default::default()).workflow
}

/// Starts an execution on `nodes`, with every turn queued.
async fn queue(write: &mut Write, nodes: &[Target]) -> Engine {
    let uuid = uuid::Uuid::new_v4();
    let new = NewExecution { uuid, workflow: Arc::new(workflow("w")), started_by: "ops", ..NewExecution::default() };
    let mut engine = Engine::start(write.execution_create(new).await.unwrap(), write.now());
    let in_first_wave = |node: &Target| Planned { skip: None, node: node.clone(), group: String::new(), wave: 0 };
    engine.handle_nodes(0, Ok(nodes.iter().map(in_first_wave).collect()));
    write.turns_put(&engine.take_changes().turns).await.unwrap();
    engine.handle_wave(write.turns_of_next_wave(engine.execution().id, 0).await.unwrap());
    write.turns_put(&engine.take_changes().turns).await.unwrap();
    write.steps_put(engine.execution(), &[(0, &engine.steps()[0])]).await.unwrap();
    engine
}

/// Lets every queued turn of the first step take its node, and stores the result.
async fn hold_all(write: &mut Write, engine: &mut Engine) -> Result<thenward_engine::Changes> {
    let id = engine.execution().id;
    engine.handle_holds(write.turns_in_state(id, 0, TurnState::Queued).await?, &[]);
    let changes = engine.take_changes();
    write.jobs_put(id, &changes.jobs).await?;
    write.turns_put(&changes.turns).await?;
    Ok(changes)
}

async fn add_node(write: &mut Write, name: &str) -> Target {
    Target { id: write.node_create(name).await.unwrap().node.id, name: name.into() }
}

async fn event_ids_have_no_gaps(store: Store) {
    let mut writers = tokio::task::JoinSet::new();
    for writer in 0..12 {
        let store = store.clone();
        writers.spawn(async move {
            let mut write = store.write().await.unwrap();
            write.events_append(None, vec![NewEvent::new(EventKind::NodeSeen, ""); 5]).await.unwrap();
            // A third of the writers roll back.
            if writer % 3 > 0 {
                write.commit().await.unwrap();
            }
        });
    }
    writers.join_all().await;
    let ids: Vec<_> = store.read().events_after(0, 100).await.unwrap().iter().map(|event| event.id).collect();
    assert_eq!(ids, Vec::from_iter(1..=40));
}

async fn a_long_read_stops_when_it_is_cancelled(store: Store) {
    const ENDLESS: &str = "WITH RECURSIVE up (n) AS (SELECT 1 UNION ALL SELECT n FROM up) SELECT max(n) FROM up";
    let pause = || tokio::time::sleep(std::time::Duration::from_millis(20));
    let wait_until_running = async |expected: i64| {
        let sql = "SELECT count(*) AS value FROM pg_stat_activity WHERE state = 'active' AND query = $1";
        for _ in 0..500 {
            pause().await;
            if !store.can_be_shared() || store.read().value::<i64>(sql, params![ENDLESS]).await.unwrap() == expected {
                return;
            }
        }
        panic!("PostgreSQL is not running {expected} endless statements");
    };
    let cancelled = tokio_util::sync::CancellationToken::new();
    let deadline = std::time::Instant::now() + std::time::Duration::from_secs(3600);
    let start_reading = |_| {
        let interrupt = Interrupt { cancelled: cancelled.clone(), deadline, readers: Readers::Slow };
        let store = store.clone();
        let read = async move { store.read().value::<i64>(ENDLESS, params![]).await };
        tokio::task::spawn_blocking(|| interrupt.scope(|| tokio::runtime::Handle::current().block_on(read)))
    };
    let reads: Vec<_> = (0..4).map(start_reading).collect();
    wait_until_running(4).await;
    assert!(store.read().node_named("a").await.unwrap().is_none(), "other reads still have a connection");

    cancelled.cancel();
    for read in reads {
        assert!(read.await.unwrap().unwrap_err().is_transient());
    }
    wait_until_running(0).await;
}

async fn names_sort_by_their_bytes(store: Store) {
    let mut write = store.write().await.unwrap();
    for name in ["b", "a-2", "B", "a1", "b"] {
        write.workflow_save(&workflow(name), "", "ops", None).await.unwrap();
    }
    let first = write.workflows(None, None, 3).await.unwrap();
    let rest = write.workflows(None, first.next.as_deref(), 3).await.unwrap();
    let found: Vec<_> =
        first.items.iter().chain(&rest.items).map(|item| format!("{} v{}", item.name, item.version)).collect();
    assert_eq!(found, ["B v1", "a-2 v1", "a1 v1", "b v2"]);
    assert_eq!(first.total, 4);
    assert_eq!(rest.next, None);
}

async fn odd_text_is_kept_as_text(store: Store) {
    let mut write = store.write().await.unwrap();
    let event = NewEvent::new(EventKind::NodeSeen, "'; DROP TABLE events; -- $1 ? \0 é");
    write.events_append(None, [event]).await.unwrap();
    let stored = write.events_recent(None, 1).await.unwrap();
    assert_eq!(stored[0].what.message, "'; DROP TABLE events; -- $1 ? \u{fffd} é");
}

async fn a_certificate_expires_with_no_write(store: Store) {
    let mut write = store.write().await.unwrap();
    for (serial, days) in [("05", -1), ("09", 1)] {
        let mut certificate = Certificate::new_request(Ca::Own, "db", write.now());
        let content = CertificateContent { bytes: serial.into(), digests: Some([serial; 3].map(String::from)) };
        write.certificate_save(&mut certificate, Some(content)).await.unwrap();
        certificate.decide(CertificateState::Signed, "ops", write.now());
        certificate.serial = Some(serial.into());
        certificate.expires_at = Some(Utc::now() + TimeDelta::days(days));
        write.certificate_save(&mut certificate, None).await.unwrap();
    }
    let live = write.certificate_named("db", CertificateState::Signed).await.unwrap().unwrap();
    assert_eq!(write.certificate_content(live.id).await.unwrap(), b"09");
    assert_eq!(write.certificates_current(Ca::Own, None).await.unwrap()[1].1.as_ref().unwrap(), &["09"; 3]);
    let expired =
        write.certificates(&CertificateFilter::in_state(CertificateState::Expired), (None, 10)).await.unwrap();
    assert_eq!(expired.total, 1);
    assert_eq!(expired.items[0].state, CertificateState::Expired);
}

async fn an_ended_session_stays_ended(store: Store) {
    let mut write = store.write().await.unwrap();
    let later = Utc::now() + TimeDelta::hours(1);
    write.session_create("s", "{}", later).await.unwrap();
    assert!(write.session("s", Utc::now()).await.unwrap().is_some());
    assert!(write.session("s", later).await.unwrap().is_none());
    write.session_delete("s").await.unwrap();
    write.session_update("s", "{}").await.unwrap();
    assert!(write.session("s", Utc::now()).await.unwrap().is_none());
}

async fn facts_are_followed_by_their_change_number(store: Store) {
    let mut cursor = Cursor::default();
    let mut node = None;
    for value in ["old", "nul\0"] {
        let mut write = store.write().await.unwrap();
        if node.is_none() {
            node = Some(add_node(&mut write, "db").await.id);
        }
        let reported = json!({ "a": value }).to_string();
        let agent = r#"{"a": "overruled", "b": 1}"#;
        let new = |json: &str| NewFacts::new(json, &Facts::parse_top_level(json).unwrap());
        write.facts_put_reported(node.unwrap(), &new(&reported)).await.unwrap();
        write.facts_put_agent(node.unwrap(), &new(agent), &[]).await.unwrap();
        write.commit().await.unwrap();
        let changes = store.read().facts_after(cursor).await.unwrap();
        assert_eq!(changes.len(), 1);
        let (next_cursor, _, documents) = &changes[0];
        let merged = documents.read(|facts| json!(facts.to_object())).unwrap();
        assert_eq!(merged, json!({ "a": value, "b": 1 }));
        cursor = *next_cursor;
    }
    assert!(store.read().facts_after(cursor).await.unwrap().is_empty());
}

async fn the_engine_s_rows_come_back_as_they_went_in(store: Store) {
    let mut write = store.write().await.unwrap();
    let mut nodes = Vec::new();
    for number in 10..47 {
        nodes.push(add_node(&mut write, &format!("n{number}")).await);
    }
    write.node_connect(nodes[0].id, thenward_model::core::server::ServerId(1)).await.unwrap();
    let mut engine = queue(&mut write, &nodes).await;
    let id = engine.execution().id;
    assert_eq!(write.step_rows(id).await.unwrap(), engine.steps());
    assert_eq!(write.execution_row(id).await.unwrap().as_ref(), Some(engine.execution()));

    let mut expected = hold_all(&mut write, &mut engine).await.unwrap().turns;
    let mut stored = write.turns_in_state(id, 0, TurnState::Running).await.unwrap();
    expected.sort_by_key(|turn| turn.node.id);
    stored.sort_by_key(|turn| turn.node.id);
    // The first node is online, so the store has offered its job.
    expected[0].job.as_mut().unwrap().offered = true;
    assert_eq!(stored, expected);

    let page = write.step_nodes(id, StepNodeFilter::default(), (Some((0, 34)), 1)).await.unwrap();
    assert_eq!(page.total, 37);
    assert_eq!(page.items[0].jobs.len(), 1);
    assert_eq!(page.next.as_deref(), Some("0/35"));
}

async fn a_node_has_one_holder(store: Store) {
    let mut write = store.write().await.unwrap();
    let node = [add_node(&mut write, "db").await];
    let mut first = queue(&mut write, &node).await;
    let mut second = queue(&mut write, &node).await;
    assert_eq!(write.turns_on_free_nodes(&[node[0].id]).await.unwrap().len(), 2);
    hold_all(&mut write, &mut first).await.unwrap();
    assert_eq!(write.turns_on_free_nodes(&[node[0].id]).await.unwrap(), []);
    let waiting = write.step_nodes(second.execution().id, StepNodeFilter::default(), (None, 9)).await.unwrap();
    assert_eq!(waiting.items[0].held_by, Some(first.execution().id));
    assert!(hold_all(&mut write, &mut second).await.is_err());
}

async fn repeated_output_is_stored_once(store: Store) {
    let mut write = store.write().await.unwrap();
    let node = add_node(&mut write, "db").await;
    add_node(&mut write, "other").await;
    let mut engine = queue(&mut write, std::slice::from_ref(&node)).await;
    let job = hold_all(&mut write, &mut engine).await.unwrap().jobs[0].2.id;
    // The second piece is a repeat, and the third comes from a node that the job does not belong to.
    let pieces = [("db", (0, 2), "ab"), ("db", (0, 2), "ab"), ("other", (2, 3), "x"), ("db", (2, 3), "c")];
    for (from, bytes, text) in pieces {
        write.job_append_output(job, from, bytes, &Packed::new(&text.to_owned())).await.unwrap();
    }
    assert_eq!(write.job_output(job, 0, false).await.unwrap().text, "abc");
    assert_eq!(write.job_output(job, 2, false).await.unwrap().text, "c");
}

#[tokio::test]
async fn a_database_from_a_newer_release_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let location = crate::Location::in_folder(folder.path());
    let mut write = Store::open(&location).await.unwrap().write().await.unwrap();
    let sql = "INSERT INTO _sqlx_migrations (version, description, success, checksum, execution_time)
               VALUES ($1, '', 1, x'00', 0)";
    write.execute(sql, params![Store::schema() + 1]).await.unwrap();
    write.commit().await.unwrap();
    // Schema 0 is what a backup opens with, since it migrates nothing. That must be refused too.
    for schema in [0, Store::schema()] {
        assert!(matches!(Store::open_at(&location, schema).await, Err(crate::Error::Newer)));
    }
}
