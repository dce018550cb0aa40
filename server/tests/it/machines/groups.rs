//! Tests groups of machines, which scale by metrics and by schedules.

use serde_json::json;

use crate::harness::catalogs::{Compiler, LOAD_BALANCING};
use crate::harness::{Site, column, until};

on_both_databases!(a_posted_metric_scales_it_out_and_in_and_silence_does_not);

/// Posts the `queue` metric repeatedly until `work` is done.
async fn posting<T>(site: &Site, queue: f64, work: impl Future<Output = T>) -> T {
    let post = async || (site.api.post("groups/web/metrics", json!({ "queue": queue })).await.0 != 204).then_some(());
    tokio::select! {
        done = work => done,
        () = until("the group has acted", post) => panic!("a metric was refused"),
    }
}

async fn a_posted_metric_scales_it_out_and_in_and_silence_does_not(mut site: Site) {
    site.with_cloud("").await;
    site.task("drain", "echo $NODE drain >>log");
    let _lb = site.node("lb1").await;
    let group = concat!(
        "role: web\n",
        "provider: lab\n",
        "min: 1\n",
        "max: 2\n",
        "drain: { task: drain }\n",
        "dependants: role = 'lb'\n",
        "rules: [{ metric: queue, above: 10, below: 2, window: 2s, cooldown: 1s }]",
    );
    site.define("groups/web", group).await;
    site.api.until_runs("scale-web", 1).await;
    posting(&site, 50.0, site.until_status("web", "the group is at its maximum size")).await;
    let [first, second] = site.until_machines("web", 2).await.try_into().unwrap();

    site.api.post("groups/web/metrics", json!({ "queue": 0 })).await;
    site.until_status("web", "queue is missing or stale, so the group will not shrink").await;
    site.start_again().await;
    for node in ["lb1", &first, &second] {
        site.until_presence(node, "online").await;
    }
    posting(&site, 1.0, site.api.until_runs("scale-web", 3)).await;
    let expected = format!(
        "{first} converge\nlb1 converge\n{second} converge\nlb1 converge\n{second} drain\ndestroy\nlb1 converge\n"
    );
    assert_eq!(site.read("log"), expected);
    let reasons = site.api.event_messages("group.resized").await;
    assert_eq!(
        reasons[0],
        "The group web has a wanted size of 2 in place of 1: queue is 50, and has been above 10 for 2s"
    );
    assert!(site.api.page("/groups/web").await.contains(&reasons[1]));
    let history = site.api.ok("groups/web/history?minutes=1").await["items"].take();
    assert!(
        history.as_array().unwrap().iter().any(|it| it["size"] == 2 && it["metrics"]["queue"] == 50.0),
        "{history}"
    );
}

#[tokio::test]
async fn a_change_can_be_previewed_approved_and_paused_and_collectors_follow_it() {
    let mut site = Site::start().await;
    site.with_cloud("").await;
    let group = json!({ "role": "web", "provider": "lab", "min": 0, "max": 3, "wanted": 1, "approval": true });
    assert_eq!(
        column(&site.api.post("groups/web/preview", group.clone()).await.1["items"], "name"),
        ["approve", "provision", "converge"]
    );
    site.api.post("automation/pause", json!({})).await;
    site.define("groups/web", &group.to_string()).await;
    site.until_status("web", "Automation is paused").await;
    site.api.post("automation/resume", json!({})).await;
    site.until_status("web", "Waits for execution #1").await;
    site.api.post("executions/1/steps/approve/refuse", json!({})).await;
    site.until_status("web", "Execution #1 failed: “approve” failed").await;
    assert_eq!(site.instances(), 0);
    site.define("groups/web", &group.to_string()).await;
    site.until_status("web", "Waits for execution #2").await;
    site.api.post("executions/2/steps/approve/approve", json!({})).await;
    assert_eq!(site.api.until_state("executions/2", "succeeded").await["trigger"], "group:web");

    let _lb = site.node("lb1").await;
    let web = site.until_machines("web", 1).await.remove(0);
    let compiler = Compiler::new(&site, LOAD_BALANCING);
    for node in [&web, "lb1"] {
        compiler.run(node).await;
    }
    site.define("groups/web", "{ role: web, provider: lab, max: 3, wanted: 0 }").await;
    site.until_machines("web", 0).await;
    compiler.serving(site.api.until_state("executions/3", "succeeded")).await;
    assert_eq!(compiler.converges_of("lb1"), [Vec::<String>::new()]);
}

#[tokio::test]
async fn a_schedule_sets_the_size_a_lost_machine_is_made_again_and_nodes_give_their_load() {
    let mut site = Site::start().await;
    site.with_cloud("[presence]\ngrace = '1s'").await;
    let rules = "[{ metric: memory, above: 101, window: 1s }, { metric: load, above: 9999 }]";
    site.define(
        "groups/web",
        &format!(
            "{{ role: web, provider: lab, max: 3, schedule: [{{ cron: '0 0 29 2 *', wanted: 2 }}, \
             {{ cron: '* * * * * *', wanted: 1 }}], rules: {rules} }}"
        ),
    )
    .await;
    let first = site.until_machines("web", 1).await;
    let metrics = until("it has its load", async || {
        Some(site.api.ok("groups/web").await["metrics"].take()).filter(|it| it["load"].is_number())
    })
    .await;
    assert!((0.1..100.0).contains(&metrics["memory"].as_f64().unwrap()), "{metrics}");
    site.api.until_runs("scale-web", 1).await;

    std::fs::rename(site.path("cloud"), site.path("elsewhere")).unwrap();
    site.api.until_runs("scale-web", 2).await;
    assert_ne!(site.until_machines("web", 1).await, first);
    assert!(site.api.event_messages("machine.failed").await[0].ends_with("The provider no longer lists the machine"));

    // In case the provider's list was wrong, a machine that reappears is left for an operator.
    let listed = std::fs::read_dir(site.path("elsewhere")).unwrap().next().unwrap().unwrap();
    std::fs::rename(listed.path(), site.path("cloud").join(listed.file_name())).unwrap();
    site.api.until_events("machine.failed", 2).await;
    assert_eq!(
        (site.api.ok(&format!("machines/{}", first[0])).await["state"].take(), site.instances()),
        (json!("stranded"), 2)
    );
}

#[tokio::test]
async fn a_failed_change_is_finished_later_and_a_node_that_is_disabled_meanwhile_stays() {
    let mut site = Site::start().await;
    site.with_cloud("").await;
    site.script("converge", "test -e mended");
    site.define("groups/web", "{ role: web, provider: lab, environment: staging, max: 1, wanted: 1 }").await;
    site.until_status("web", "Execution #1 failed").await;
    site.touch("mended");
    site.define("groups/web", "{ role: web, provider: lab, max: 1 }").await;
    site.until_status("web", "The group is at its wanted size").await;
    let node = site.api.ok("nodes").await["items"][0].take();
    assert_eq!(json!([node["state"], node["environment"], site.instances()]), json!(["unchanged", "staging", 1]));

    site.define("groups/web", "{ role: web, provider: lab, max: 1, wanted: 0, approval: true }").await;
    site.until_status("web", "Waits for execution #3").await;
    site.api.run("steps: { it: { nodes: role = 'web', do: { disable: Mine } } }", "succeeded").await;
    until("it is disabled", async || site.api.ok("nodes").await["items"][0]["disabled"].is_object().then_some(()))
        .await;
    site.api.post("executions/3/steps/approve/approve", json!({})).await;
    assert!(
        site.api.until_state("executions/3", "failed").await["reason"]
            .to_string()
            .contains("has been disabled meanwhile")
    );
}

#[tokio::test]
async fn a_group_that_could_not_work_is_refused() {
    let mut site = Site::start().await;
    site.with_cloud("").await;
    site.define("groups/first", "\u{feff}role: web\r\nprovider: lab\r\n\r\nmax: 1\r\n").await;
    assert_eq!(site.client("viewer").put("groups/db", "{ role: db, provider: lab, max: 1 }").await.0, 403);
    assert_eq!(site.api.post("groups/first/metrics", json!({ "load": 1 })).await.0, 400);
    for (fields, fault) in [
        ("role: web, max: 1", "already has that role"),
        ("role: db, min: 2, max: 1", "“min” must be no more"),
        ("role: db, max: 1, wanted: 2", "“wanted” must be from 0 to 1"),
        ("role: db, max: 1, rules: [{ metric: load, above: 1, below: 2 }]", "“below” must be less"),
        ("role: db, max: 1, rules: [{ metric: load, above: 1, window: soon }]", "a length of time"),
        ("role: db, max: 1, schedule: [{ cron: daily, wanted: 1 }]", "not a valid schedule"),
        ("role: db, max: 1, drain: convrge", "Did you mean “converge”?"),
        ("role: db, max: 1, dependants: rol = 1", "Did you mean “role”?"),
    ] {
        let (status, body) = site.api.put("groups/db", format!("{{ provider: lab, {fields} }}")).await;
        assert!(status >= 400 && body["detail"].as_str().unwrap().contains(fault), "{fields}: {body}");
    }
    assert_eq!([site.api.delete("groups/first").await.0, site.api.delete("groups/first").await.0], [204, 404]);
}
