//! Tests a server that receives more commands than it has room for.

use std::io::Write;
use std::process::{Command, Stdio};

use reqwest::Method;
use serde_json::json;

use crate::harness::compiler::{COMPILER, facts};
use crate::harness::{Process, Site, until};

#[tokio::test]
async fn what_finds_no_room_is_shed_while_pages_queries_and_jobs_go_on() {
    let site = Site::start().await;
    site.task("quick", "");
    let puppet = site.compiler();
    let _agent = site.node("web1").await;
    let stalled: Vec<_> = (0..32).map(|_| stall(&site)).collect();

    let address = [("command", "replace_facts"), ("version", "5"), ("certname", "late")];
    let command = || puppet.request(Method::POST, "/pdb/cmd/v1").query(&address).json(&facts("late", 1, json!({})));
    let shed =
        until("one is shed", async || Some(command().send().await.unwrap()).filter(|it| it.status() != 200)).await;
    // Puppet would wait out a Retry-After, and not try its next server.
    assert_eq!((shed.status().as_u16(), shed.headers().get("retry-after")), (503, None));
    assert!(shed.text().await.unwrap().contains("overloaded"));

    assert!(site.api.page("/nodes").await.contains("web1"));
    assert_eq!(puppet.pql("resources {}").await, json!([]));
    site.api.run("steps: { a: { nodes: role = 'web', do: { task: quick } } }", "succeeded").await;
    drop(stalled);
    puppet.submit(facts("late", 0, json!({}))).await;
}

/// Starts a compiler that sends the start of a command, and no more.
fn stall(site: &Site) -> Process {
    let mut client = Command::new("openssl");
    client.args(["s_client", "-quiet", "-cert", "cert.pem", "-key", "key.pem", "-connect"]);
    client.arg(format!("127.0.0.1:{}", site.ports.1)).current_dir(site.path(COMPILER));
    let mut client = client.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    let start = b"POST /pdb/cmd/v1 HTTP/1.1\r\nhost: localhost\r\ncontent-length: 100\r\n\r\n{";
    client.stdin.as_mut().unwrap().write_all(start).unwrap();
    Process(client)
}
