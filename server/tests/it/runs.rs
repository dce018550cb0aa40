//! Tests how reports are interpreted, that a run is recorded only once, and how long runs are kept.

use reqwest::Method;
use serde_json::json;

use crate::harness::compiler::*;
use crate::harness::{Site, column, until};

on_both_databases!(
    one_run_by_several_routes_is_one_run,
    retention_keeps_the_last_run_and_the_last_good_one,
    retention_takes_events_and_executions_but_none_that_is_awaited
);

#[tokio::test]
async fn states_are_honest_whatever_the_status_says() {
    let site = Site::start().await;
    let puppet = site.compiler();
    let unchanged = json!({ "status": "unchanged" });
    let cached = |why: &str| {
        with(
            with(failing("Could not retrieve catalog from remote server: Syntax error"), unchanged.clone()),
            json!({ "cached_catalog_status": why }),
        )
    };
    for (state, age, fields) in [
        ("failed", 0, with(failing("Failed to apply catalog: Found 1 dependency cycle"), unchanged.clone())),
        ("stale_catalog", 0, cached("on_failure")),
        ("unchanged", 0, json!({ "cached_catalog_status": "explicitly_requested" })),
        ("unchanged", 1, json!({ "noop": true })),
        ("pending", 0, json!({ "noop": true, "noop_pending": true })),
        ("silent", 3 * 24 * 60, json!({ "noop": true })),
        ("corrected", 0, with(changing("/a"), json!({ "corrective_change": true }))),
    ] {
        let name = format!("{state}{age}");
        puppet.submit(report(&name, age, fields)).await;
        assert_eq!(site.api.ok(&format!("nodes/{name}")).await["state"], state);
    }
    assert!(site.api.page("/").await.contains("Found 1 dependency cycle"));
}

#[tokio::test]
async fn failures_are_grouped_by_cause_with_when_and_at_which_version_each_began() {
    let site = Site::start().await;
    let puppet = site.compiler();
    for (node, age, version) in [("web1.test", 50, "bad"), ("web1.test", 20, "later"), ("web2.test", 15, "later")] {
        let fields = failing(&format!("Syntax error after {age}s on node {node}"));
        puppet.submit(report(node, age, with(fields, json!({ "configuration_version": version })))).await;
    }
    puppet.submit(report("db1.test", 9, failing("Disk full"))).await;
    let causes = site.api.ok("overview").await["causes"].take();
    let first = &causes["items"][0];
    assert_eq!(
        (&causes["total"], &first["nodes"]["items"], &first["code_version"]),
        (&json!(2), &json!(["web1.test", "web2.test"]), &json!("bad"))
    );
    assert_eq!(first["first_seen_at"].as_str().unwrap()[..19], minutes_ago(51)[..19]);
    assert_eq!(site.api.ok(&format!("nodes?q=cause%3D'{}'", first["id"].as_str().unwrap())).await["total"], 2);

    puppet.submit(report("db1.test", 1, json!({}))).await;
    assert_eq!(site.api.ok("overview").await["causes"]["total"], 1);
    assert!(column(&site.api.ok("events").await["items"], "type").contains(&"run.recovered"));
}

async fn one_run_by_several_routes_is_one_run(site: Site) {
    let puppet = site.compiler();
    let upload = async |node: &str| {
        let yaml = format!(
            "--- !ruby/object:Puppet::Transaction::Report\nhost: {node}\ntime: '{0}'\n\
             transaction_uuid: {node}-5\nstatus: changed\nenvironment: production\n\
             resource_statuses:\n  File[/a]:\n    title: /a\n    resource_type: File\n    time: '{0}'\
             \n    events: [{{ status: success, time: '{0}' }}]\n",
            minutes_ago(6)
        );
        assert_eq!(puppet.send(puppet.request(Method::POST, "/reports/upload").body(yaml)).await, (200, json!("")));
    };
    upload("first").await;
    for node in ["first", "second"] {
        puppet.submit(report(node, 5, changing("/a"))).await;
    }
    upload("second").await;
    for node in ["first", "second"] {
        let runs = site.api.ok(&format!("nodes/{node}/runs")).await;
        let run = site.api.ok(&format!("nodes/{node}/runs/{}", runs["items"][0]["id"])).await;
        assert_eq!((&runs["total"], &run["compiler"]), (&json!(1), &json!(COMPILER)));
    }
    assert_eq!(site.api.ok("resource-changes?resource=File[/a]").await["items"][1]["times"], 1);
    assert_eq!(site.api.ok("timeline").await["lanes"][0]["slots"][0]["runs"], json!({ "changed": 2 }));

    // When a command wraps Puppet, the agent knows only when it ran, and its exit code.
    site.script("converge", "touch started; until [ -e go ]; do sleep 0.05; done; exit 4");
    let _agent = site.node("web1").await;
    let execution = site.api.start("steps: { a: { nodes: name = 'web1', do: converge } }").await;
    until("it runs", async || site.path("started").exists().then_some(())).await;
    let now = chrono::Utc::now();
    puppet.submit(report("web1", 0, json!({ "start_time": now, "end_time": now, "producer_timestamp": now }))).await;
    site.touch("go");
    site.api.until_state(&execution, "failed").await;
    let runs = site.api.ok("nodes/web1/runs").await;
    assert_eq!(
        (&runs["total"], &runs["items"][0]["execution"], &runs["items"][0]["state"]),
        (&json!(1), &json!(1), &json!("failed"))
    );
    assert_eq!(site.api.ok("nodes/web1").await["state"], "failed");
}

async fn retention_keeps_the_last_run_and_the_last_good_one(mut site: Site) {
    let puppet = site.compiler();
    let day = 24 * 60;
    for (age, fields) in [(9, changing("/old")), (8, changing("/good")), (7, failing("no")), (6, failing("no"))] {
        puppet
            .submit(report("stuck", age * day, with(fields, json!({ "configuration_version": format!("v{age}") }))))
            .await;
    }
    for age in (1..=210).map(|minutes| 3 * day + minutes).chain([60]) {
        puppet.submit(report("busy", age, json!({}))).await;
    }
    for (age, title) in [(9, "replaced"), (8, "current")] {
        puppet.submit(catalog("stuck", age * day, json!([export(title, "web")]))).await;
    }
    site.configure("[retention]\nruns = \"2d\"\n").await;
    let kept = async |node| site.api.ok(&format!("nodes/{node}/runs")).await;
    until("the old runs go", async || {
        (kept("busy").await["total"] == 1 && site.api.ok("code-versions").await["total"] == 1).then_some(())
    })
    .await;
    assert_eq!(column(&kept("stuck").await["items"], "state"), ["failed", "changed"]);
    assert_eq!(column(&site.api.ok("resource-changes?resource=file[/*]").await["items"], "resource"), ["File[/good]"]);
    assert_eq!(puppet.collect("lb", "Member", "web").await, ["current"]);
}

async fn retention_takes_events_and_executions_but_none_that_is_awaited(mut site: Site) {
    site.task("speak", "echo hello");
    let _agent = site.node("web1").await;
    site.api.save("inner", "steps: { a: { nodes: role = 'web', do: { task: speak } } }").await;
    site.api.save("react", "{ steps: { a: { wait: 1ms } }, triggers: { event: view.saved, debounce: 0 } }").await;
    for _ in 0..2 {
        site.api.run("steps: { a: { workflow: inner } }", "succeeded").await;
    }
    site.api.save("open", "steps: { a: { wait: 1h } }").await;
    site.api.start_saved("open", json!({})).await;
    site.api.post("automation/pause", json!({})).await;
    site.api.put("views/awaited", "{}").await;
    site.configure("[retention]\nevents = '3s'").await;
    site.until_presence("web1", "online").await;

    // The events in an execution's evidence stay as long as the execution does.
    let have_gone = async || {
        let events = site.api.ok("events").await;
        let mut others = column(&events["items"], "type");
        others.retain(|kind| !kind.starts_with("execution.") && !kind.starts_with("step."));
        let executions = site.api.ok("executions").await;
        (others == ["view.saved"] && column(&executions["items"], "workflow") == ["open", "inner", "w"]).then_some(())
    };
    until("the old ones go", have_gone).await;
    let events = site.api.ok("events").await;
    assert!(events["items"].as_array().unwrap().iter().all(|event| event["execution"] != 2), "{events}");
    assert_eq!(site.api.get("executions/2/jobs").await.0, 404);
    assert_eq!(site.api.output("executions/4", 0).await, "hello\n");
    site.api.post("automation/resume", json!({})).await;
    site.api.until_runs("react", 1).await;
}

#[tokio::test]
async fn a_viewer_sees_no_parameter_value_or_diff() {
    let site = Site::start().await;
    let puppet = site.compiler();
    let viewer = site.client("viewer");
    puppet.submit(catalog("web1", 0, json!([export("web1", "web")]))).await;
    puppet.submit(report("web1", 0, changing("/etc/secret"))).await;
    for path in [
        "nodes/web1/runs/1",
        "nodes/web1/resources",
        "nodes/web1/exports",
        "/nodes/web1/runs/1",
        "/nodes/web1?tab=resources",
        "/nodes/web1?tab=exports",
    ] {
        assert!(site.api.ok(path).await.to_string().contains("hunter2"), "{path}");
        assert!(!viewer.ok(path).await.to_string().contains("hunter2"), "{path}");
    }
}
