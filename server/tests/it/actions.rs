//! The actions and checks beyond converging and tasks. Scripts stand in for the service manager and for a reboot.

use serde_json::{Value, json};

use crate::harness::{Site, until};

fn on_app(actions: &str) -> String {
    format!("steps:\n  a:\n    nodes: role = 'app'\n    do: {actions}\n")
}

async fn reason(site: &Site, actions: &str, wanted: &str) -> String {
    site.api.run(&on_app(actions), wanted).await.1["steps"][0]["reason"].as_str().unwrap_or_default().to_owned()
}

async fn until_disabled(site: &Site, wanted: Value) {
    until("the node says so", async || {
        (site.api.get("nodes/app1").await.1["disabled"]["owner"] == wanted).then_some(())
    })
    .await;
}

#[tokio::test]
async fn a_service_is_stopped_and_seen_to_be_gone() {
    let site = Site::start().await;
    site.system();
    let _agent = site.node("app1").await;
    assert!(
        reason(&site, "{ gone: { service: db, within: 2s } }", "failed").await.contains("The check still succeeds")
    );
    reason(
        &site,
        "[{ service: db, action: stop }, { gone: { service: db } }, { service: db, action: start }, \
         { ready: { service: db } }]",
        "succeeded",
    )
    .await;
    assert_eq!(site.read("log"), "app1 stop db\napp1 start db\n");
}

#[tokio::test]
async fn a_reboot_is_done_only_when_a_new_boot_id_reconnects() {
    let site = Site::start().await;
    site.script("reboot", "echo $NODE >>log; kill -9 $PPID");
    let mut agent = site.node("app1").await;
    let execution = site.api.start(&on_app("reboot")).await;
    site.until_file_has("log", "app1").await;
    for boot_id in ["first", "second"] {
        agent.process.kill();
        site.until_presence("app1", "offline").await;
        assert_eq!(site.api.get(&execution).await.1["state"], "running");
        std::fs::write(site.path("app1.boot"), boot_id).unwrap();
        agent.start_again();
        site.until_presence("app1", "online").await;
    }
    site.api.until_state(&execution, "succeeded").await;
    assert_eq!(site.read("log"), "app1\n");
}

#[tokio::test]
async fn a_disabled_node_is_never_forced_and_only_its_owner_or_its_expiry_enables_it() {
    let site = Site::start().await;
    site.script("converge", "echo ran >>log");
    let _agent = site.node("app1").await;
    reason(&site, "{ disable: Migrating, owner: dba }", "succeeded").await;
    until_disabled(&site, json!("dba")).await;
    assert_eq!(
        reason(&site, "[enable, converge]", "failed").await,
        "app1: Puppet is disabled on this node: Migrating (by dba)"
    );
    assert!(reason(&site, "{ disable: Mine now }", "failed").await.contains("already disabled"));
    assert_eq!(site.read("log"), "");

    reason(
        &site,
        "[{ enable: dba }, { disable: Briefly }, enable, converge, { disable: A moment, for: 3s }]",
        "succeeded",
    )
    .await;
    until("it expires", async || (!site.path("app1/disabled.lock").exists()).then_some(())).await;
    until_disabled(&site, Value::Null).await;
}

#[tokio::test]
async fn a_check_needs_its_passes_in_a_row() {
    let site = Site::start().await;
    site.task("check_flap", "echo \"$1\" >>tries; echo 'FLAP | n=1'; [ $(wc -l <tries) != 2 ] || exit 2");
    let _agent = site.node("app1").await;
    reason(&site, "{ ready: { nagios: check_flap, args: ['a; b'], passes: 3, interval: 10ms } }", "succeeded").await;
    assert_eq!(site.read("tries"), "a; b\n".repeat(5));
}

#[tokio::test]
async fn a_broken_check_proves_nothing_gone() {
    let site = Site::start().await;
    site.task("check_confused", "echo 'UNKNOWN: bad arguments | x=1'; exit 3");
    let _agent = site.node("app1").await;
    let untrusted = format!("http: '{}/'", site.fleet_url());
    for (check, cause) in [
        (untrusted.as_str(), "certificate"),
        ("nagios: check_confused", "UNKNOWN: bad arguments"),
        ("task: absent", "There is no task"),
        ("service: db", "Cannot run"),
    ] {
        let found = reason(&site, &format!("{{ gone: {{ {check}, within: 2s }} }}"), "failed").await;
        assert!(found.contains(cause), "{found}");
    }
}

#[tokio::test]
async fn an_http_check_heeds_status_and_body() {
    let site = Site::start().await;
    let _agent = site.node("app1").await;
    let check = |path: &str, more: &str| format!("{{ ready: {{ http: '{}/{path}', {more} }} }}", site.api.url);
    reason(&site, &check("api/x", "status: 404, body: no such route"), "succeeded").await;
    assert!(
        reason(&site, &check("healthz", "body: splendid, within: 2s"), "failed")
            .await
            .contains("not contain “splendid”")
    );
}

#[tokio::test]
async fn a_noop_runs_only_the_tasks_that_support_it() {
    let site = Site::start().await;
    site.system();
    site.script("converge", "echo converge >>log");
    site.task("blunt", "echo blunt >>log");
    site.task("gentle", "echo gentle $PT__noop $PT_size >>log");
    std::fs::write(
        site.path("tasks/gentle.json"),
        "\u{feff}{ \"supports_noop\": true, \"parameters\": { \"size\": { \"default\": 3 } } }",
    )
    .unwrap();
    let _agent = site.node("app1").await;
    assert_eq!(site.api.get("tasks").await.1["items"][1]["parameters"]["size"]["default"], 3);
    site.api
        .save("w", &on_app("[{ task: blunt }, reboot, { service: db, action: stop }, converge, { task: gentle }]"))
        .await;
    site.api.until_state(&site.api.start_saved("w", json!({ "noop": true })).await, "succeeded").await;
    assert_eq!(site.read("log"), "gentle true 3\n");
}

#[tokio::test]
async fn the_built_in_renew_changes_only_the_certificate() {
    let site = Site::start().await;
    site.script("converge", "echo converge >>log");
    let _agent = site.node("app1").await;
    let before = site.read("app1/cert.pem");
    site.api.until_state(&site.api.start_saved("renew", json!({})).await, "succeeded").await;
    assert_ne!(site.read("app1/cert.pem"), before);
    assert_eq!(site.read("log"), "");
}
