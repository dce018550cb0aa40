//! Previews, caps, health and remedies, against the real store.

use serde_json::json;

use crate::harness::{Site, column, until};

on_both_databases!(
    a_frozen_preview_runs_on_exactly_the_nodes_that_it_showed,
    the_cap_on_runs_holds_across_executions,
    a_node_is_retried_or_skipped_with_a_note,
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
    until_reason(&site, &second, "Waits for a slot under the limit on concurrent Puppet runs, on 1 node").await;
    site.touch("go");
    site.api.until_state(&first, "succeeded").await;
    site.api.until_state(&second, "succeeded").await;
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
            && rows[2].ends_with(",The job's output says why,Skipped by admin: RMA"),
        "{rows:?}"
    );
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
