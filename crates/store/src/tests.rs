//! One suite, run on both databases.

use std::sync::Arc;

use chrono::{TimeDelta, Utc};
use serde_json::json;
use thenward_engine::{Machine, Planned, Target};
use thenward_model::ca::certificate::{Ca, Certificate, CertificateFilter, CertificateState};
use thenward_model::core::event::{EventKind, NewEvent};
use thenward_model::executions::checker;
use thenward_model::executions::execution::TurnState;
use thenward_model::executions::workflow::Workflow;
use thenward_model::fleet::facts::Facts;

use crate::*;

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
);

fn workflow(name: &str) -> Workflow {
    checker::check("steps: { a: { nodes: role = 'a', do: converge } }", Some(name), &Default::default()).workflow
}

/// Starts an execution on `nodes`, with every turn queued.
async fn queue(write: &mut Write, nodes: &[Target]) -> Machine {
    let uuid = uuid::Uuid::new_v4();
    let new = NewExecution { uuid, workflow: Arc::new(workflow("w")), started_by: "ops", ..NewExecution::default() };
    let mut machine = Machine::start(write.execution_create(new).await.unwrap(), write.now());
    machine.handle_nodes(
        0,
        Ok(nodes
            .iter()
            .map(|node| Planned { skip: None, node: node.clone(), group: String::new(), wave: 0 })
            .collect()),
    );
    write.turns_put(&machine.take_changes().turns).await.unwrap();
    machine.handle_wave(write.turns_of_next_wave(machine.execution().id, 0).await.unwrap());
    write.turns_put(&machine.take_changes().turns).await.unwrap();
    write.steps_put(machine.execution(), &[(0, &machine.steps()[0])]).await.unwrap();
    machine
}

async fn hold_all(write: &mut Write, machine: &mut Machine) -> Result<thenward_engine::Changes> {
    let id = machine.execution().id;
    machine.handle_holds(write.turns_in_state(id, 0, TurnState::Queued).await?, &[]);
    let changes = machine.take_changes();
    write.jobs_put(id, &changes.jobs).await?;
    write.turns_put(&changes.turns).await.map(|()| changes)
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
            if writer % 3 > 0 {
                write.commit().await.unwrap();
            }
        });
    }
    writers.join_all().await;
    let ids: Vec<_> = store.read().events_after(0, 100).await.unwrap().iter().map(|event| event.id).collect();
    assert_eq!(ids, Vec::from_iter(1..=40));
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
    assert_eq!(
        (found, first.total, rest.next),
        (["B v1", "a-2 v1", "a1 v1", "b v2"].map(String::from).into(), 4, None)
    );
}

async fn odd_text_is_kept_as_text(store: Store) {
    let mut write = store.write().await.unwrap();
    write
        .events_append(None, [NewEvent::new(EventKind::NodeSeen, "'; DROP TABLE events; -- $1 ? \0 é")])
        .await
        .unwrap();
    assert_eq!(write.events_recent(None, 1).await.unwrap()[0].what.message, "'; DROP TABLE events; -- $1 ? \u{fffd} é");
}

async fn a_certificate_expires_with_no_write(store: Store) {
    let mut write = store.write().await.unwrap();
    for (serial, days) in [("05", -1), ("09", 1)] {
        let mut certificate = Certificate::request(Ca::Own, "db", write.now());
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
    assert_eq!((expired.total, expired.items[0].state), (1, CertificateState::Expired));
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
        let new = |json: &str| NewFacts::new(json, &Facts::skim(json).unwrap());
        write.facts_put_reported(node.unwrap(), &new(&reported)).await.unwrap();
        write.facts_put_agent(node.unwrap(), &new(agent), &[]).await.unwrap();
        write.commit().await.unwrap();
        let changes = store.read().facts_after(cursor).await.unwrap();
        let merged = changes[0].2.read(|facts| json!(facts.to_object())).unwrap();
        assert_eq!((changes.len(), merged), (1, json!({ "a": value, "b": 1 })));
        cursor = changes[0].0;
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
    let mut machine = queue(&mut write, &nodes).await;
    let id = machine.execution().id;
    assert_eq!(write.step_rows(id).await.unwrap(), machine.steps());
    assert_eq!(write.execution_row(id).await.unwrap().as_ref(), Some(machine.execution()));

    let mut expected = hold_all(&mut write, &mut machine).await.unwrap().turns;
    let mut stored = write.turns_in_state(id, 0, TurnState::Running).await.unwrap();
    [&mut expected, &mut stored].into_iter().for_each(|turns| turns.sort_by_key(|turn| turn.node.id));
    expected[0].job.as_mut().unwrap().offered = true;
    assert_eq!(stored, expected);

    let page = write.step_nodes(id, StepNodeFilter::default(), (Some((0, 34)), 1)).await.unwrap();
    assert_eq!((page.total, page.items[0].jobs.len(), page.next.as_deref()), (37, 1, Some("0/35")));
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
    let mut machine = queue(&mut write, std::slice::from_ref(&node)).await;
    let job = hold_all(&mut write, &mut machine).await.unwrap().jobs[0].2.id;
    for (from, bytes, text) in [("db", (0, 2), "ab"), ("db", (0, 2), "ab"), ("other", (2, 3), "x"), ("db", (2, 3), "c")]
    {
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
    let sql = "INSERT INTO _sqlx_migrations (version, description, success, checksum, execution_time) VALUES ($1, '', 1, x'00', 0)";
    write.execute(sql, params![Store::schema() + 1]).await.unwrap();
    write.commit().await.unwrap();
    // Also for a backup, which migrates nothing.
    for schema in [0, Store::schema()] {
        assert!(matches!(Store::open_at(&location, schema).await, Err(crate::Error::Newer)));
    }
}
