//! Each file of `examples/`, as it is but for its ports and its waits, on real agents with stand-in scripts.

use std::net::TcpListener;

use serde_json::json;

use crate::harness::{Site, free_port, until};

async fn prepare(site: &Site, name: &str, mysql_port: u16, tomcat_port: u16) {
    site.system();
    site.script("converge", "echo $NODE converge >>log");
    for task in ["drain", "undrain", "datasource"] {
        site.task(
            task,
            &format!("echo $NODE {task} ${{PT_host:+host}} $PT_password >>log; test ! -e $NODE.{task}.broken"),
        );
    }
    let file = std::fs::read_to_string(format!("{}/../examples/{name}.yaml", env!("CARGO_MANIFEST_DIR"))).unwrap();
    let ports =
        file.replace("3306", &mysql_port.to_string()).replace("localhost:8080", &format!("127.0.0.1:{tomcat_port}"));
    site.api.save(name, &ports.replace("wait: 30s", "wait: 10ms").replace("debounce: 10s", "debounce: 100ms")).await;
}

fn log(site: &Site) -> String {
    site.read("log").trim().replace('\n', ", ")
}

#[tokio::test]
async fn the_web_stack_comes_up_in_order_and_goes_down_in_reverse() {
    let site = Site::start().await;
    let mysql = TcpListener::bind(("127.0.0.1", free_port())).unwrap();
    // Another server's health route stands in for Tomcat's.
    let mut tomcat = Site::start().await;
    prepare(&site, "web-stack", mysql.local_addr().unwrap().port(), tomcat.ports.0).await;
    let _agents = site.nodes(["mysql1", "tomcat1", "tomcat2", "haproxy1"]).await;
    site.api.put("roles/tomcat", "match: name ~ '^tomcat'").await;
    let up = site.api.start_saved("web-stack", json!({ "parameters": { "db_password": "s3cret" } })).await;
    site.api.until_state(&up, "succeeded").await;
    let expected = "mysql1 converge, tomcat1 datasource host s3cret, tomcat1 converge, \
        tomcat2 datasource host s3cret, tomcat2 converge, haproxy1 converge";
    assert_eq!(log(&site), expected);

    let down =
        site.api.start_saved("web-stack", json!({ "reverse": true, "parameters": { "db_password": "s3cret" } })).await;
    site.until_file_has("log", "tomcat1 stop").await;
    assert!(!log(&site).contains("stop mariadb"));
    tomcat.server.kill();
    site.until_file_has("log", "stop mariadb").await;
    drop(mysql);
    site.api.until_state(&down, "succeeded").await;
    assert!(
        log(&site)
            .ends_with("haproxy1 stop haproxy, tomcat1 stop tomcat10, tomcat2 stop tomcat10, mysql1 stop mariadb")
    );
}

#[tokio::test]
async fn a_rolling_patch_takes_one_node_at_a_time_and_cleans_up_after_a_cancel() {
    let site = Site::start().await;
    prepare(&site, "rolling-patch", 0, 0).await;
    let overrides = concat!("--patching-overrides=", env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/patching.sh");
    let mut agents = Vec::new();
    for name in ["tomcat1", "tomcat2"] {
        site.issue(name);
        site.write(&format!("{name}.boot"), "first");
        agents.push(site.agent(name, &["--fact=role=tomcat", "--fact=rack=a", overrides]));
        site.until_presence(name, "online").await;
    }
    let start = async || {
        let execution = site.api.start_saved("rolling-patch", json!({ "parameters": { "packages": "openssl" } })).await;
        site.api.post(&format!("{execution}/steps/go-ahead/approve"), json!({})).await;
        execution
    };
    site.api.until_state(&start().await, "succeeded").await;
    let sequence = |node| {
        ["drain", "patch openssl", "reboot", "converge", "undrain"].map(|action| format!("{node} {action}")).join(", ")
    };
    assert_eq!(log(&site), format!("{}, {}", sequence("tomcat1"), sequence("tomcat2")));

    site.touch("tomcat1.patch.broken");
    let execution = start().await;
    until("the second is spared", async || {
        (site.api.get(&execution).await.1["steps"][1]["nodes"]["deferred"] == 1).then_some(())
    })
    .await;
    assert!(site.path("tomcat1/disabled.lock").exists());
    site.api.post(&format!("{execution}/cancel"), json!({})).await;
    site.api.until_state(&execution, "cancelled").await;
    assert!(!site.path("tomcat1/disabled.lock").exists() && log(&site).ends_with("tomcat1 patch openssl"));
}

#[tokio::test]
async fn an_orderly_shutdown_stops_the_primary_last() {
    let site = Site::start().await;
    prepare(&site, "orderly-shutdown", free_port(), free_port()).await;
    let _agents = (
        site.nodes(["tomcat1", "haproxy1"]).await,
        site.node_with("mysql1", "is_primary=true").await,
        site.node_with("mysql2", "is_primary=false").await,
    );
    site.api.until_state(&site.api.start_saved("orderly-shutdown", json!({})).await, "succeeded").await;
    assert_eq!(log(&site), "haproxy1 stop haproxy, tomcat1 stop tomcat10, mysql2 stop mariadb, mysql1 stop mariadb");
    assert!(site.read("mysql1/disabled.lock").contains("Planned shutdown"));
}

#[tokio::test]
async fn a_monitor_and_its_clients_follow_each_other_until_neither_changes() {
    let site = Site::start().await;
    for name in ["monitor-follows-clients", "clients-follow-monitor"] {
        prepare(&site, name, 0, 0).await;
    }
    // As with Chef's search, each node publishes what it has found of the others. A client publishes nothing without
    // the key.
    let search =
        "case $NODE in monitor*) touch key; found=$(cat client*.found);; *) found=$(test -e key && echo $NODE);; esac";
    site.script(
        "converge",
        &format!("{search}\ntest \"$found\" = \"$(cat $NODE.found)\" && exit; echo \"$found\" >$NODE.found; exit 2"),
    );
    let _agents = site.nodes(["monitor1", "client1", "client2"]).await;
    site.api.start_saved("converge", json!({ "only": "role = 'client'" })).await;
    site.until_file_has("monitor1.found", "client1\nclient2").await;
    site.api.until_settled().await;
    assert_eq!(site.api.ok("automation").await["stopped"], json!([]));
}
