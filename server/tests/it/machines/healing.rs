//! Tests healing: the ladder of remedies, its budget, and when healing holds off.

use serde_json::json;

use crate::harness::{Site, column, until};

on_both_databases!(it_climbs_the_ladder_within_its_budget_and_then_tells_a_person);

const CHECK: &str = "nodes: role = 'web'\ncheck: { service: tomcat }\ninterval: 1s\nfails: 2\npasses: 1\n";

async fn until_health(site: &Site, node: &str, state: &str) {
    let has_it = async || {
        (column(&site.api.ok(&format!("health?node={node}")).await["items"], "state") == [state]).then_some(())
    };
    until(&format!("{node} is {state}"), has_it).await;
}

async fn it_climbs_the_ladder_within_its_budget_and_then_tells_a_person(site: Site) {
    site.script("service", "[ $2 = status ] && exec test ! -e down; echo $2 >>log");
    site.script("converge", "echo converge >>log; [ ! -e mendable ] || rm down");
    site.script("reboot", "echo reboot >>log; echo $$ >$NODE.boot");
    let _agent = site.node("web1").await;
    let heal = |budget| {
        format!(
            "{CHECK}heal: {{ ladder: [{{ restart: tomcat }}, converge, reboot, replace], budget: {budget}, \
             within: 1s }}"
        )
    };
    site.define("checks/tomcat", &heal(4)).await;
    until_health(&site, "web1", "passing").await;
    site.touch("down");
    assert_eq!(
        site.api.until_events("healing.abandoned", 1).await,
        ["tomcat is failing on web1, and healing has nothing left to try"]
    );
    assert_eq!(site.read("log"), "restart\nconverge\nreboot\n");

    site.define("checks/tomcat", &heal(4)).await;
    assert!(site.api.until_events("healing.stopped", 1).await[0].ends_with("after 4 attempts in 1h"));
    assert!(site.api.page("/").await.contains("Healing has reached its repair limit for tomcat"));
    site.touch("mendable");
    assert_eq!(site.api.post("checks/tomcat/resume", json!({})).await.1["is_stopped"], false);
    until_health(&site, "web1", "passing").await;
    assert_eq!(site.read("log"), "restart\nconverge\nreboot\nrestart\nrestart\nconverge\n");
    assert!(site.api.page("/nodes/web1?tab=health").await.contains("tomcat is passing on web1"));
    assert_eq!(column(&site.api.ok("timeline").await["health"], "type"), ["check.passing", "check.failing"]);
}

#[tokio::test]
async fn it_holds_off_a_disabled_node_a_held_one_and_a_partition() {
    let mut site = Site::start().await;
    site.with_cloud("[presence]\ngrace = \"3s\"").await;
    site.gated_task();
    let mut crowd = site.nodes(["db1", "db2", "db3"]).await;
    let _web = site.nodes(["web1", "web2", "web3"]).await;
    site.api.run("steps: { it: { nodes: name = 'web1', do: { disable: Mine } } }", "succeeded").await;
    until("it is disabled", async || site.api.ok("nodes/web1").await["disabled"].is_object().then_some(())).await;
    site.api.start("steps: { it: { nodes: name = 'web2', do: { task: gated } } }").await;
    site.until_file_has("runs", "web2").await;
    crowd.iter_mut().for_each(|agent| agent.process.kill());
    site.api.until_events("partition.suspected", 1).await;
    ["web1", "web2", "web3"].into_iter().for_each(|node| site.touch(&format!("{node}.tomcat.stopped")));
    site.define("checks/tomcat", &format!("{CHECK}heal: {{ ladder: [{{ restart: tomcat }}] }}")).await;
    for node in ["web1", "web3"] {
        until_health(&site, node, "failing").await;
    }
    site.api.until_events_are_read().await;
    assert_eq!(site.read("log"), "");

    site.api.post("partition/end", json!({})).await;
    until_health(&site, "web3", "passing").await;
    assert_eq!(site.read("log"), "web3 restart tomcat\n");
    site.touch("go");
    until_health(&site, "web2", "passing").await;
    assert_eq!(site.read("log"), "web3 restart tomcat\nweb2 restart tomcat\n");
}

#[tokio::test]
async fn a_check_that_cannot_tell_heals_nothing_and_one_that_could_not_work_is_refused() {
    let site = Site::start().await;
    let _agent = site.node("web1").await;
    site.define(
        "checks/disk",
        "{ nodes: role = 'web', check: { nagios: absent }, interval: 1s, fails: 1, heal: { ladder: [reboot] } }",
    )
    .await;
    until_health(&site, "web1", "unknown").await;
    assert!(
        site.api.ok("health").await["items"][0]["message"]
            .as_str()
            .unwrap()
            .starts_with("The check's result is unknown. There is no task")
    );
    assert_eq!(site.api.ok("executions").await["total"], 0);
    for (fields, fault) in [
        ("check: { tcp: 80 }", "needs “nodes”"),
        ("nodes: role = 'a', check: { tpc: 80 }", "tpc"),
        ("nodes: role = 'a', check: { tcp: 80 }, fails: 0", "from 1 to 100"),
        ("nodes: role = 'a', check: { tcp: '{{ node.name }}:80' }", "not contain a template"),
        ("nodes: role = 'a', check: { tcp: 80 }, heal: { ladder: [{ restart: '-rf' }] }", "service"),
    ] {
        let (status, body) = site.api.put("checks/bad", format!("{{ {fields} }}")).await;
        assert!(status == 400 && body["detail"].as_str().unwrap().contains(fault), "{fields}: {body}");
    }
    assert_eq!([site.api.delete("checks/disk").await.0, site.api.delete("checks/disk").await.0], [204, 404]);
}
