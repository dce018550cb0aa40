//! Tests that the demo runs from one file and leaves nothing behind.

use std::process::Command;

use rustix::process::Signal;
use serde_json::json;

use crate::harness::{BINARY, Client, Process, append_to, free_port, until};

/// Returns the command lines of the processes that name `folder`.
fn processes_in(folder: &str) -> Vec<String> {
    let lines = std::fs::read_dir("/proc")
        .unwrap()
        .flatten()
        .filter_map(|entry| std::fs::read_to_string(entry.path().join("cmdline")).ok());
    lines.filter(|line| line.contains(folder)).collect()
}

#[tokio::test]
async fn the_demo_runs_from_one_file_and_leaves_nothing_behind() {
    let folder = tempfile::tempdir().unwrap();
    let port = free_port();
    let installed = folder.path().join("thenward");
    let scratch = folder.path().join("tmp");
    let stdout = folder.path().join("stdout");
    assert!(Command::new("cp").arg(BINARY).arg(&installed).status().unwrap().success());
    std::fs::create_dir(&scratch).unwrap();
    let mut command = Command::new(&installed);
    command.args(["demo", "--fleet-listen=127.0.0.1:0", &format!("--listen=127.0.0.1:{port}")]);
    let mut demo =
        Process(command.current_dir("/").env("TMPDIR", &scratch).stdout(append_to(&stdout)).spawn().unwrap());

    let link = async || {
        Some(format!("/demo?{}", std::fs::read_to_string(&stdout).ok()?.split_once("/demo?")?.1.split_once('\n')?.0))
    };
    let link = until("the link is printed", link).await;
    let browser = Client::new(port, None);
    assert_eq!((browser.get("/demo?guess").await.0, browser.get(&link).await.0), (404, 303));
    assert!(browser.get("/").await.1.as_str().unwrap().contains("scripts stand in"));
    browser.until_state("executions/1", "succeeded").await;
    // The scaling group has made two machines, on which the health check passes.
    assert_eq!(browser.until_state("executions/3", "succeeded").await["trigger"], "group:web");
    let are_passing = async || (browser.ok("checks/nginx").await["states"] == json!({ "passing": 2 })).then_some(());
    until("the group's machines pass their check", are_passing).await;
    let is_delivered = async || browser.ok("deliveries?state=delivered").await["items"].get(0).cloned();
    assert_eq!(until("a notification is delivered", is_delivered).await["destination"], "stand-in");
    for name in ["db2.demo.test", "app5.demo.test"] {
        browser.approve(name).await;
    }
    until("all are online", async || (browser.get("overview").await.1["online"] == 14).then_some(())).await;
    // The new Tomcat converges by a trigger, and its load balancer follows by a subscription.
    let has_followed = async || {
        let last = browser.executions_of("subscription").await.pop().filter(|it| it["state"] == "succeeded")?;
        browser.output(&format!("executions/{}", last["id"]), 0).await.contains("server app5.demo.test").then_some(())
    };
    until("the load balancer follows", has_followed).await;
    let execution = browser.start_saved("tomcat-after-mysql", json!({})).await;
    assert_eq!(browser.until_state(&execution, "succeeded").await["steps"][2]["nodes"]["succeeded"], 5);
    let patching = browser.start_saved("rolling-patch", json!({})).await;
    assert_eq!(browser.post(&format!("{patching}/steps/go-ahead/approve"), json!({})).await.0, 200);
    browser.until_state(&patching, "succeeded").await;

    assert_eq!(browser.put("groups/web/wanted", r#"{"wanted": 1}"#).await.0, 200);
    let has_shrunk = async || (browser.ok("machines?state=gone").await["total"] == 1).then_some(());
    until("the provider has destroyed a machine", has_shrunk).await;

    browser.start_saved("converge-all", json!({})).await;
    demo.signal(Signal::INT);
    assert!(demo.0.wait().unwrap().success());
    until("no process is left", async || processes_in(scratch.to_str().unwrap()).is_empty().then_some(())).await;
    assert_eq!(std::fs::read_dir(&scratch).unwrap().count(), 0);
}
