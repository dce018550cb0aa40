//! Tests the server's start-up errors, its files on disk, and its graceful stop.

use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Output};

use rustix::process::Signal;

use crate::harness::{BINARY, Site, free_port};

fn serve(arguments: &[&str]) -> Output {
    let defaults = ["--listen", "--fleet-listen"].into_iter().filter(|flag| !arguments.contains(flag));
    Command::new(BINARY)
        .arg("serve")
        .args(arguments)
        .args(defaults.map(|flag| format!("{flag}=127.0.0.1:0")))
        .output()
        .unwrap()
}

#[track_caller]
fn assert_one_line(output: &Output, cause: &str) {
    let complaint = String::from_utf8_lossy(&output.stderr);
    assert!(!output.status.success() && complaint.lines().count() == 1 && complaint.contains(cause), "{output:?}");
}

#[tokio::test]
async fn what_stops_a_start_is_said_in_one_line() {
    let site = Site::start().await;
    let path = |name: &str| site.path(name).to_str().unwrap().to_owned();
    let taken = format!("127.0.0.1:{}", site.ports.0);
    assert_one_line(&serve(&["--data", &path("other"), "--listen", &taken]), &format!("Cannot listen on {taken}"));
    assert_one_line(&serve(&["--data", &path("data")]), "Another server is using");
    assert_one_line(&serve(&["--data", &path("data/ca.pem/below")]), "Cannot write to");
    assert_one_line(&serve(&["--data", &path("other"), "--database-url", "mysql://x"]), "must start with postgres://");

    let unreachable = serve(&[
        "--data",
        &path("other"),
        "--database-url",
        &format!("postgres://me:hunter2@127.0.0.1:{}/db", free_port()),
    ]);
    assert_one_line(&unreachable, "Cannot open the database at postgres://127.0.0.1");
    assert!(!String::from_utf8_lossy(&unreachable.stderr).contains("hunter2"));
}

#[tokio::test]
async fn a_lost_ca_is_never_replaced_silently() {
    let mut site = Site::start().await;
    site.server.kill();
    for file in ["data/ca.pem", "data/ca.key"] {
        std::fs::remove_file(site.path(file)).unwrap();
    }
    assert_one_line(&serve(&["--data", site.path("data").to_str().unwrap()]), "that this database belongs with");
}

#[tokio::test]
async fn secrets_on_disk_are_their_owner_s_alone() {
    let site = Site::start().await;
    site.issue("db1");
    for file in ["data/ca.key", "data/thenward.db", "data/thenward.db-wal", "db1/key.pem"] {
        assert_eq!(site.path(file).metadata().unwrap().permissions().mode() & 0o077, 0, "{file}");
    }
}

#[tokio::test]
async fn a_stop_is_graceful_with_agents_and_streams_open() {
    let mut site = Site::start().await;
    let _agent = site.node("db1").await;
    let stream =
        site.api.request(reqwest::Method::GET, "events").header("accept", "text/event-stream").send().await.unwrap();
    site.server.signal(Signal::TERM);
    assert!(stream.text().await.is_ok());
    assert!(site.server.0.wait().unwrap().success());
    assert!(!site.read("server.log").contains("did not finish"));
}
