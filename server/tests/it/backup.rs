//! `thenward backup` and `restore`.

use std::fs;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::SeqCst};

use serde_json::json;

use crate::harness::compiler::{catalog, export, facts, report};
use crate::harness::receiver::Receiver;
use crate::harness::{Site, column, until};

const STEPS: &str = concat!(
    "steps:\n",
    "  first: { nodes: name = 'db1', do: { task: gated } }\n",
    "  second: { after: [first], nodes: name = 'db1', do: { task: gated } }\n",
    "  third: { after: [second], workflow: inner }\n",
);

/// Kills the server and deletes its data. `database_url` is the database to restore into.
pub fn lose_data(site: &mut Site, database_url: Option<String>) {
    site.server.kill();
    fs::remove_dir_all(site.path("data")).unwrap();
    site.database_url = database_url;
}

/// Confirms every user and token, and starts the server on the restored data.
async fn confirm_and_start(site: &mut Site) {
    let (is_confirmed, said) = site.command_output(&["suspended", "confirm", "--all"]);
    assert!(is_confirmed, "{said}");
    site.start_again().await;
}

async fn comes_back_from_a_backup_under_load(mut site: Site, new_database: Option<String>) {
    site.gated_task();
    let _agent = site.node("db1").await;
    let compiler = site.compiler();
    let browser = site.user("ops", json!({ "access": "viewer" })).await;
    site.api.save("inner", "steps: { a: { nodes: name = 'db1', do: { task: gated } } }").await;
    let gone = site.user("gone", json!({ "access": "operator", "nodes": "role = 'none'" })).await;
    gone.save("theirs", "steps: { a: { nodes: name = 'db1', do: { task: gated } } }").await;
    site.api.delete("users/gone").await;
    let execution = site.api.start(STEPS).await;
    site.until_file_has("runs", "db1").await;

    let sent = AtomicI64::new(0);
    let is_done = AtomicBool::new(false);
    let load = async {
        while !is_done.load(SeqCst) {
            let node = format!("web{}", sent.load(SeqCst));
            for payload in [
                facts(&node, 1, json!({ "a": 1 })),
                catalog(&node, 1, json!([export(&node, "shop")])),
                report(&node, 1, json!({})),
            ] {
                compiler.submit(payload).await;
            }
            sent.fetch_add(1, SeqCst);
        }
    };
    let backing_up = async {
        until("there is load", async || (sent.load(SeqCst) >= 5).then_some(())).await;
        let before = sent.load(SeqCst);
        let mut command = site.on_data(&["backup", "backup"]);
        assert!(tokio::task::spawn_blocking(move || command.output().unwrap()).await.unwrap().status.success());
        is_done.store(true, SeqCst);
        before
    };
    let ((), acknowledged) = tokio::join!(load, backing_up);

    // After the backup, the execution ends, a node joins, and a node is revoked.
    site.touch("go");
    site.api.until_state(&execution, "succeeded").await;
    let _late_agent = site.node("late1").await;
    let late_serial = site.api.certificate("late1").await["serial"].take();
    lose_data(&mut site, new_database);
    let (is_restored, said) = site.command_output(&["restore", "backup"]);
    assert!(
        is_restored
            && said.contains("1 execution under way: paused")
            && said.contains("revoked since the backup are valid again"),
        "{said}"
    );
    confirm_and_start(&mut site).await;

    for node in ["db1", "late1"] {
        site.until_presence(node, "online").await;
    }
    assert_eq!(
        (
            site.api.event_messages("certificate.requested").await.len(),
            site.api.certificate("late1").await["serial"].take()
        ),
        (0, late_serial)
    );
    assert!(compiler.collect("lb1", "Member", "shop").await.len() as i64 >= acknowledged);
    assert_eq!(
        (site.api.ok("automation").await["paused"]["by"].take(), browser.get("me").await.0),
        (json!("(restore)"), 401)
    );
    site.api.until_state(&execution, "paused").await;
    site.api.post(&format!("{execution}/resume"), json!({})).await;
    site.api.until_state(&execution, "succeeded").await;
    assert_eq!(site.read("runs"), "db1\ndb1\ndb1\n");

    // A new user does not get the id of one who was removed, and with it their workflows.
    site.user("new", json!({ "access": "admin" })).await;
    assert_eq!(site.api.post("workflows/theirs/preview", json!({})).await.1["steps"][0]["waves"], json!([]));

    site.issue("later1");
    compiler.submit(report("later1", 1, json!({}))).await;
    let certificates = site.api.ok("certificates").await;
    assert_eq!(std::collections::BTreeSet::from_iter(column(&certificates["items"], "serial")).len(), 4);
}

#[tokio::test]
async fn a_request_that_was_being_retried_waits_for_a_resume_and_keeps_its_id() {
    let mut site = Site::start().await;
    let receiver = Receiver::start(&[503; 20]).await;
    site.api.put("destinations/cmdb", json!({ "url": receiver.url }).to_string()).await;
    let execution = site.api.start("steps: { tell: { http: cmdb, retries: 10 } }").await;
    receiver.until_it_has(1).await;
    site.server.kill();
    assert!(site.command(&["backup", "backup"]).status.success());
    let sent = receiver.all().len();
    lose_data(&mut site, None);
    assert!(site.command(&["restore", "backup"]).status.success());
    confirm_and_start(&mut site).await;

    // The request is due again before this longer wait ends.
    let due_at = site.api.ok("deliveries").await["items"][0]["next_at"].take();
    let due_at: chrono::DateTime<chrono::Utc> = serde_json::from_value(due_at).unwrap();
    let seconds = (due_at - chrono::Utc::now()).num_seconds().max(0) + 2;
    site.api.run(&format!("steps: {{ a: {{ wait: {seconds}s }} }}"), "succeeded").await;
    assert_eq!((receiver.all().len(), site.api.ok(&execution).await["state"].take()), (sent, json!("paused")));

    site.api.post(&format!("{execution}/resume"), json!({})).await;
    let all = receiver.until_it_has(sent + 1).await;
    assert_eq!(all[sent].headers["webhook-id"], all[0].headers["webhook-id"]);
}

#[tokio::test]
async fn sqlite_comes_back_from_a_backup_under_load() {
    comes_back_from_a_backup_under_load(Site::start().await, None).await;
}

#[cfg(feature = "lab")]
#[tokio::test]
async fn postgres_comes_back_from_a_backup_under_load() {
    use thenward_store::testing::new_postgres_database as new;
    comes_back_from_a_backup_under_load(Site::start_on(Some(new().await)).await, Some(new().await)).await;
}

#[cfg(feature = "lab")]
#[tokio::test]
async fn a_backup_moves_to_postgres_but_not_over_a_used_database() {
    let mut site = Site::start().await;
    site.compiler().submit(facts("web1", 1, json!({ "é": "\u{1f980}" }))).await;
    site.command(&["backup", "backup"]);
    let url = thenward_store::testing::new_postgres_database().await;
    lose_data(&mut site, Some(url.clone()));
    assert!(site.command_output(&["restore", "backup"]).0);
    confirm_and_start(&mut site).await;
    assert_eq!(site.api.ok("nodes/web1").await["facts"]["é"], "\u{1f980}");
    lose_data(&mut site, Some(url));
    assert!(site.command_output(&["restore", "backup"]).1.contains("the database has already been used"));
}

#[tokio::test]
async fn a_bad_backup_or_a_full_folder_is_refused_and_nothing_is_left() {
    let mut site = Site::start().await;
    site.command(&["backup", "backup"]);
    assert_eq!(std::os::unix::fs::MetadataExt::mode(&site.path("backup").metadata().unwrap()) & 0o077, 0);
    site.server.kill();
    assert!(site.command_output(&["restore", "backup"]).1.contains("is not empty"));

    lose_data(&mut site, None);
    assert!(site.command_output(&["backup", "backup"]).1.contains("is not a Thenward data folder"));
    let good = fs::read(site.path("backup")).unwrap();
    let text = String::from_utf8(zstd::decode_all(&good[..]).unwrap()).unwrap();
    let packed = |text: &str| zstd::encode_all(text.as_bytes(), 1).unwrap();
    for (bytes, cause) in [
        (good[..good.len() - 2].to_vec(), "damaged"),
        (packed(&text[..text.rfind("{\"end\"").unwrap()]), "damaged or cut short"),
        (packed(&text.replacen("\"schema\":", "\"schema\":99", 1)), "from a newer release"),
        (packed(&text.replacen("\"name\":\"audit\"", "\"name\":\"audit; --\"", 1)), "is not one of Thenward's"),
        (b"\xef\xbb\xbfhello".to_vec(), "not a file that `thenward backup` wrote"),
    ] {
        fs::write(site.path("bad"), bytes).unwrap();
        let (is_restored, said) = site.command_output(&["restore", "bad"]);
        assert!(!is_restored && said.contains(cause), "{said}");
    }
    assert!(site.command_output(&["restore", "backup"]).0);
}

#[cfg(feature = "lab")]
#[tokio::test]
async fn a_forgotten_database_url_makes_no_empty_backup() {
    let mut site = Site::start_on(Some(thenward_store::testing::new_postgres_database().await)).await;
    site.database_url = None;
    for command in [&["backup", "backup"][..], &["token", "list"]] {
        assert!(site.command_output(command).1.contains("add --database-url"));
    }
    assert!(!site.path("backup").exists() && !site.path("data/thenward.db").exists());
}

#[cfg(feature = "lab")]
#[tokio::test]
async fn what_root_restores_belongs_to_the_folder_s_owner() {
    let mut site = Site::start().await;
    site.command(&["backup", "backup"]);
    lose_data(&mut site, None);
    fs::create_dir(site.path("data")).unwrap();
    std::os::unix::fs::chown(site.path("data"), Some(4711), None).unwrap();
    assert!(site.command_output(&["restore", "backup"]).0);
    let owner = |file: fs::DirEntry| std::os::unix::fs::MetadataExt::uid(&file.metadata().unwrap());
    assert!(fs::read_dir(site.path("data")).unwrap().flatten().map(owner).all(|owner| owner == 4711));
}

#[tokio::test]
async fn an_old_backup_s_executions_cannot_be_resumed() {
    let mut site = Site::start().await;
    let execution = site.api.start("steps: { a: { wait: 1h } }").await;
    site.command(&["backup", "backup"]);
    let text = String::from_utf8(zstd::decode_all(fs::File::open(site.path("backup")).unwrap()).unwrap()).unwrap();
    fs::write(
        site.path("backup"),
        zstd::encode_all(text.replacen("\"made_at\":\"2", "\"made_at\":\"1", 1).as_bytes(), 1).unwrap(),
    )
    .unwrap();
    lose_data(&mut site, None);
    assert!(site.command_output(&["restore", "backup"]).1.contains("under way: cancelled"));
    confirm_and_start(&mut site).await;
    site.api.until_state(&execution, "cancelled").await;
}
