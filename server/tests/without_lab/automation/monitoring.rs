//! `thenward events`, `thenward check`, and Prometheus's service discovery.

use std::process::Command;

use serde_json::{Value, json};

use crate::harness::compiler::{facts, failing, report};
use crate::harness::{BINARY, Process, Site, append_to};

fn thenward(site: &Site, arguments: &[&str]) -> Command {
    let mut command = Command::new(BINARY);
    command.args(arguments).current_dir(site.path(""));
    command.env("THENWARD_SERVER", &site.api.url).env("THENWARD_TOKEN", site.api.token.as_ref().unwrap());
    command
}

#[tokio::test]
async fn a_follower_misses_and_repeats_nothing_when_it_or_the_server_restarts() {
    let mut site = Site::start().await;
    let join = async |site: &Site, node| site.compiler().submit(report(node, 0, json!({}))).await;
    let follow = |site: &Site| {
        let mut command = thenward(site, &["events", "--follow", "--type=node.joined", "--cursor-file=cursor"]);
        Process(
            command
                .stdout(append_to(&site.path("lines")))
                .stderr(append_to(&site.path("follower.log")))
                .spawn()
                .unwrap(),
        )
    };
    join(&site, "web0").await;
    let follower = follow(&site);
    site.until_file_has("cursor", "\n").await;
    site.start_again().await;
    join(&site, "web1").await;
    let id = site.api.ok("events?type=node.joined&node=web1").await["items"][0]["id"].to_string();
    site.until_file_has("cursor", &id).await;
    drop(follower);
    join(&site, "web2").await;
    let _follower = follow(&site);
    site.until_file_has("lines", "web2").await;
    let nodes = |lines: &str| {
        lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()["node"].take()).collect::<Value>()
    };
    assert_eq!(nodes(&site.read("lines")), json!(["web1", "web2"]));
    let once = thenward(&site, &["events", "--type=node.joined"]).output().unwrap();
    assert_eq!(nodes(&String::from_utf8(once.stdout).unwrap()), json!(["web0", "web1", "web2"]));
}

#[tokio::test]
async fn the_check_speaks_as_a_nagios_plugin() {
    let mut site = Site::start().await;
    for (node, fields) in [("web1", json!({})), ("web2", json!({})), ("db1", failing("No space left"))] {
        site.compiler().submit(report(node, 0, fields)).await;
    }
    let check = |site: &Site, arguments: &[&str]| {
        let output = thenward(site, &[&["check"], arguments].concat()).output().unwrap();
        (output.status.code().unwrap(), String::from_utf8(output.stdout).unwrap())
    };
    assert_eq!(
        check(&site, &["--nodes", "name ~ '^web'"]),
        (0, "THENWARD OK - 0 of 2 nodes unwell | unwell=0;0;0;0;2\n".into())
    );
    assert_eq!(
        check(&site, &["-c", "50%"]),
        (1, "THENWARD WARNING - 1 of 3 nodes unwell. db1 is failed | unwell=1;0;1;0;3\n".into())
    );
    assert_eq!(
        [&[][..], &["-w", "many"], &["--nodes", "name = 'none'"]].map(|arguments| check(&site, arguments).0),
        [2, 3, 3]
    );
    site.server.kill();
    assert!(matches!(check(&site, &[]), (3, said) if said.starts_with("THENWARD UNKNOWN - ")));
}

#[tokio::test]
async fn prometheus_is_given_the_nodes_that_match() {
    let site = Site::start().await;
    for (node, values) in [
        ("web1", json!({ "role": "web", "ip": "2001:db8::1" })),
        ("web2", json!({ "role": "web" })),
        ("db1", json!({})),
    ] {
        site.compiler().submit(facts(node, 0, values)).await;
    }
    let groups = site.api.ok("prometheus-targets?q=role='web'").await;
    assert_eq!(
        json!([groups[1]["targets"], groups[1]["labels"]["__meta_thenward_role"], groups[2]]),
        json!([["web2:9100"], "web", null])
    );
    let groups = site.api.ok("prometheus-targets?address=facts.ip&port=8080").await;
    assert_eq!(json!([groups[0]["targets"], groups[1]]), json!([["[2001:db8::1]:8080"], null]));
}
