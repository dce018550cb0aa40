//! Previews, caps, health and remedies, against the real store.

use serde_json::json;

use crate::harness::{Site, column, until};

on_both_databases!(
    a_frozen_preview_runs_on_exactly_the_nodes_that_it_showed,
    the_cap_on_runs_holds_across_executions,
    a_node_left_down_by_another_execution_counts_against_the_minimum,
    a_node_is_retried_or_skipped_with_a_note,
    stragglers_are_shown_as_late,
    overlaps_are_queued_or_refused,
);

async fn until_reason(site: &Site, execution: &str, reason: &str) {
    until(reason, async || (site.api.get(execution).await.1["steps"][0]["reason"] == reason).then_some(())).await;
}

async fn a_frozen_preview_runs_on_exactly_the_nodes_that_it_showed(site: Site) {
    site.script("converge", "echo $NODE >>log");
    let _agents = [
        site.node_with("app1", "rack=a").await,
        site.node_with("app2", "rack=a").await,
        site.node_with("app3", "rack=b").await,
    ];
    let file = "steps: { a: { nodes: role = 'app', batch: 1, per: facts.rack, order: name desc, do: converge } }";
    site.api.save("w", file).await;
    let preview = site.api.post("workflows/w/preview", json!({})).await.1;
    assert_eq!(
        (&preview["frozen"], &preview["steps"][0]["waves"][1][0]["presence"]),
        (&json!({ "a": [["app3", "app2"], ["app1"]] }), &json!("online"))
    );

    let _late = site.node("app4").await;
    let start = json!({ "frozen": preview["frozen"], "digest": preview["digest"] });
    site.api.until_state(&site.api.start_saved("w", start.clone()).await, "succeeded").await;
    assert!(site.read("log").lines().count() == 3 && site.read("log").ends_with("app1\n"));
    site.api.save("w", &file.replace("converge", "reboot")).await;
    assert_eq!(site.api.post("workflows/w/executions", start).await.0, 409);
    assert_eq!(site.api.post("workflows/w/executions", json!({ "frozen": { "a": [["nobody"]] } })).await.0, 400);
}

async fn the_cap_on_runs_holds_across_executions(mut site: Site) {
    site.options.push("--max-runs=1");
    site.start_again().await;
    site.script(
        "converge",
        "mkdir only-one || exit 1; until [ -e go ] || [ ! -d \"$SITE\" ]; do sleep 0.05; done; rmdir only-one",
    );
    let _agents = site.nodes(["app1", "app2", "db1"]).await;
    let first = site.api.start("steps: { a: { nodes: role = 'app', do: converge } }").await;
    let second = site.api.start("steps: { a: { nodes: role = 'db', do: converge } }").await;
    until_reason(&site, &second, "Waits for a slot under the cap on Puppet runs, on 1 node").await;
    site.touch("go");
    site.api.until_state(&first, "succeeded").await;
    site.api.until_state(&second, "succeeded").await;
}

async fn a_node_left_down_by_another_execution_counts_against_the_minimum(site: Site) {
    site.task("work", "echo $NODE >>log; test -e mended");
    let _agents = site.nodes(["app1", "app2", "app3"]).await;
    let (broken, _) = site.api.run("steps: { a: { nodes: name = 'app3', do: { task: work } } }", "failed").await;
    let rolling =
        site.api.start("steps: { a: { nodes: role = 'app', batch: 1, min_healthy: 2, do: { task: work } } }").await;
    until_reason(&site, &rolling, "Holds back 1 node to keep enough healthy").await;
    assert_eq!(site.read("log"), "app3\n");
    site.touch("mended");
    site.api.post(&format!("{broken}/resume"), json!({})).await;
    site.api.until_state(&rolling, "succeeded").await;
}

async fn a_node_is_retried_or_skipped_with_a_note(site: Site) {
    site.task("work", r#"test -e $NODE.mended || echo '{"_error": {"msg": "=1+1, \"bad\""}}'"#);
    let _agents = site.nodes(["app1", "app2"]).await;
    let (execution, _) = site
        .api
        .run("steps: { a: { nodes: role = 'app', batch: 1, retries: 1, backoff: 10ms, do: { task: work } } }", "failed")
        .await;
    site.touch("app1.mended");
    assert_eq!(site.api.post(&format!("{execution}/steps/a/nodes/app1/retry"), json!({})).await.1["state"], "paused");
    site.api.post(&format!("{execution}/resume"), json!({})).await;
    site.api.until_state(&execution, "failed").await;
    assert_eq!(
        site.api.post(&format!("{execution}/steps/a/nodes/app2/skip"), json!({ "note": "RMA" })).await.1["state"],
        "succeeded"
    );

    let csv = site.api.get(&format!("{execution}/results.csv")).await.1;
    let rows: Vec<_> = csv.as_str().unwrap().lines().collect();
    assert!(
        rows[1].starts_with("a,app1,1,succeeded,false,3,")
            && rows[2].ends_with(r#","'=1+1, ""bad""",Skipped by admin: RMA"#),
        "{rows:?}"
    );
}

async fn stragglers_are_shown_as_late(site: Site) {
    site.task(
        "work",
        "echo $NODE >>log; [ $NODE != app2 ] || until [ -e go ] || [ ! -d \"$SITE\" ]; do sleep 0.05; done",
    );
    let _agents = site.nodes(["app1", "app2", "lb1"]).await;
    let file = "steps: { a: { nodes: role = 'app', quorum: 50%, do: { task: work } }, b: { after: a, nodes: role = 'lb', do: { task: work } } }";
    let execution = site.api.start(file).await;
    site.until_file_has("log", "lb1").await;
    site.touch("go");
    site.api.until_state(&execution, "succeeded").await;
    let nodes = site.api.get(&format!("{execution}/nodes?step=a")).await.1;
    assert_eq!((&nodes["items"][0]["late"], &nodes["items"][1]["late"]), (&json!(false), &json!(true)));
}

async fn overlaps_are_queued_or_refused(site: Site) {
    let file =
        "overlap: queue\nsteps: { ask: { approval: Go?, second_person: true }, rest: { after: ask, wait: 10ms } }";
    let first = site.api.start(file).await;
    let second = site.api.start(file).await;
    let other = site.client("operator");
    assert_eq!(
        column(&site.api.get("executions").await.1["items"], "reason"),
        ["Queued behind execution #1", "“ask” waits for approval"]
    );
    site.api.save("w", &file.replace("queue", "refuse")).await;
    assert_eq!(site.api.post("workflows/w/executions", json!({})).await.0, 409);

    assert_eq!(site.api.post(&format!("{first}/steps/ask/approve"), json!({})).await.0, 409);
    assert_eq!(site.client("viewer").post(&format!("{first}/steps/ask/approve"), json!({})).await.0, 403);
    other.post(&format!("{first}/steps/ask/approve"), json!({})).await;
    until_reason(&site, &second, "Waits for approval by someone other than admin").await;
    let refused = other.post(&format!("{second}/steps/ask/refuse"), json!({ "note": "Not today" })).await.1;
    assert_eq!(refused["reason"], "“ask” failed. Refused by operator: Not today");
}

#[tokio::test]
async fn a_resume_does_not_slip_a_child_past_its_rule_on_overlaps() {
    let site = Site::start().await;
    site.api.save("inner", "overlap: refuse\nsteps: { ask: { approval: Go? } }").await;
    let parent = site.api.start("steps: { a: { workflow: inner } }").await;
    site.api.post("executions/2/steps/ask/refuse", json!({})).await;
    site.api.start_saved("inner", json!({})).await;
    assert_eq!(site.api.post("executions/2/resume", json!({})).await.0, 409);
    let resumed = site.api.post(&format!("{parent}/resume"), json!({})).await.1;
    assert_eq!(
        resumed["steps"][0]["reason"],
        "inner is already under way, as execution #3, and does not allow overlaps"
    );
}
