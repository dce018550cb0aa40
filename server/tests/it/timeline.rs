//! Tests the timeline of runs, code versions and resource changes.

use serde_json::{Value, json};

use crate::harness::compiler::*;
use crate::harness::{Site, column};

on_both_databases!(
    every_zoom_counts_the_same_runs,
    a_code_version_has_its_pace_and_its_laggards,
    a_code_version_counts_its_failures_and_a_rollback_is_an_arrival,
    a_noop_run_counts_what_would_change,
    changes_to_a_resource_are_found
);

fn runs_in(slots: &Value, state: &str) -> u64 {
    slots.as_array().unwrap().iter().filter_map(|slot| slot["runs"][state].as_u64()).sum()
}

async fn every_zoom_counts_the_same_runs(site: Site) {
    let puppet = site.compiler();
    for (node, role) in [("web1", "web"), ("web2", "web"), ("db1", "db")] {
        puppet.submit(facts(node, 30, json!({ "role": role }))).await;
        puppet.submit(report(node, 20, json!({}))).await;
        puppet.submit(report(node, 10, failing("no"))).await;
    }
    for minutes in [25, 200, 1440, 20_160] {
        for (selector, nodes) in [("", 2), ("name~'1'", 1)] {
            let timeline = site.api.ok(&format!("timeline?from={}&q={selector}&open=web", minutes_ago(minutes))).await;
            let web = &timeline["lanes"][1];
            let member = &timeline["lanes"][1]["members"]["items"][0];
            assert_eq!(column(&timeline["lanes"], "role"), ["db", "web"]);
            assert_eq!(
                [runs_in(&web["slots"], "unchanged"), runs_in(&web["slots"], "failed")],
                [nodes; 2],
                "{minutes} {selector}"
            );
            assert_eq!(
                web["slots"].as_array().unwrap().iter().filter_map(|slot| slot["joins"].as_u64()).sum::<u64>(),
                nodes
            );
            assert_eq!(member["runs"].as_array().unwrap().len() as u64 + 2 * runs_in(&member["slots"], "failed"), 2);
            assert_eq!(column(&timeline["versions"], "version"), ["v1"]);
        }
    }
    let csv = site.api.page("/api/v1/timeline.csv?q=role%3D'web'").await;
    assert!(csv.contains(",runs,web,failed,2\n") && csv.contains(",,code_version,production,v1,1\n"), "{csv}");
    assert_eq!(site.api.get(&format!("timeline?from={}&to={}", minutes_ago(1), minutes_ago(2))).await.0, 400);
}

async fn a_code_version_has_its_pace_and_its_laggards(site: Site) {
    let puppet = site.compiler();
    let ran = async |node, age, version: &str, fields| {
        puppet.submit(report(node, age, with(fields, json!({ "configuration_version": version })))).await
    };
    for node in ["a", "b", "stuck", "noop", "skipper"] {
        ran(node, 90, "old", json!({})).await;
    }
    ran("a", 30, "new", json!({})).await;
    ran("a", 60, "new", json!({})).await;
    ran("b", 50, "new", json!({})).await;
    ran("stuck", 40, "new", failing("no")).await;
    ran("noop", 40, "new", json!({ "noop": true })).await;
    ran("skipper", 5, "newest", json!({})).await;
    ran("elsewhere", 5, "1767225600", json!({ "environment": "staging" })).await;

    assert_eq!(column(&site.api.ok("code-versions").await["items"], "version"), ["newest", "new", "old"]);
    let new = site.api.ok("code-versions/production/new").await;
    assert_eq!((&new["reached"], &new["passed"], &new["all_at"]), (&json!(2), &json!(1), &Value::Null));
    assert_eq!(
        [&new["first_seen_at"], &new["half_at"]].map(|at| &at.as_str().unwrap()[..19]),
        [&minutes_ago(61)[..19], &minutes_ago(50)[..19]]
    );
    assert_eq!(column(&new["lagging"]["items"], "name"), ["noop", "stuck"]);
    assert!(site.api.page("/timeline/code?environment=production&version=new").await.contains("2 nodes lagging"));
}

async fn a_code_version_counts_its_failures_and_a_rollback_is_an_arrival(site: Site) {
    let puppet = site.compiler();
    for (node, age, version, fields) in [
        ("a", 90, "good", json!({})),
        ("b", 90, "good", json!({})),
        ("c", 90, "good", json!({})),
        ("a", 60, "bad", json!({})),
        ("b", 58, "bad", failing("no")),
        ("c", 56, "bad", failing("no")),
        ("a", 30, "good", json!({})),
        ("b", 28, "good", json!({})),
    ] {
        puppet.submit(report(node, age, with(fields, json!({ "configuration_version": version })))).await;
    }
    let arrivals = site.api.ok("code-versions").await;
    assert_eq!(column(&arrivals["items"], "version"), ["good", "bad", "good"]);

    let bad = site.api.ok("code-versions/production/bad?list=failed").await;
    assert_eq!(["ran", "reached", "failed", "current"].map(|count| &bad[count]), [3, 1, 2, 1]);
    assert_eq!(column(&bad["listed"]["items"], "name"), ["b", "c"]);
    let rollback = site.api.ok("code-versions/production/good").await;
    assert_eq!(["arrival", "reached", "expected"].map(|count| &rollback[count]), [2, 2, 3]);
    assert_eq!(column(&rollback["lagging"]["items"], "name"), ["c"]);
    let first = site.api.ok("code-versions/production/good?arrival=1").await;
    assert_eq!(["reached", "current"].map(|count| &first[count]), [3, 0]);
    let page = site.api.page("/timeline/code?environment=production&version=bad&list=current").await;
    assert!(page.contains("failed on 2 of the 3 nodes that ran it") && page.contains("1 node still on this version"));
}

async fn a_noop_run_counts_what_would_change(site: Site) {
    let mut noop = with(changing("/etc/motd"), json!({ "status": "unchanged", "noop": true, "noop_pending": true }));
    noop["resources"][0]["events"][0]["status"] = "noop".into();
    noop["metrics"] = [("total", 9), ("out_of_sync", 1)]
        .map(|(name, value)| json!({ "category": "resources", "name": name, "value": value }))
        .into();
    site.compiler().submit(report("a", 1, noop)).await;
    assert_eq!(site.api.ok("nodes/a/runs").await["items"][0]["resources"]["pending"], 1);
    assert!(site.api.page("/nodes/a").await.contains("1 of 9 resources would change"));
}

async fn changes_to_a_resource_are_found(site: Site) {
    let puppet = site.compiler();
    for age in [90, 60, 30] {
        puppet.submit(report("always", age, changing("/etc/flaps"))).await;
        puppet.submit(report("twice", age, if age == 60 { json!({}) } else { changing("/etc/flaps") })).await;
        puppet.submit(report("never", age, changing(&format!("/etc/{age}")))).await;
    }
    let found = site.api.ok("resource-changes?resource=File['/etc/flaps']").await;
    assert_eq!((column(&found["items"], "node"), &found["items"][1]["times"]), (vec!["always", "twice"], &json!(2)));
    assert_eq!(
        site.api
            .ok(&format!("resource-changes?resource=File[/etc/*]&q=name%3D'never'&from={}&limit=1", minutes_ago(70)))
            .await["total"],
        2
    );
    assert_eq!(
        site.api.ok("restless-resources").await["items"],
        json!([{ "resource": "File[/etc/flaps]", "nodes": 1, "runs": 3 }])
    );
    let latest = site.api.ok("resource-changes?resource=File[/etc/30]").await;
    let runs = site.api.ok("nodes/never/runs").await;
    assert_eq!(
        [&latest["items"][0]["run_before"], &found["items"][0]["run_before"]],
        [&runs["items"][1]["id"], &Value::Null]
    );
    assert_eq!(site.api.get("resource-changes?resource=flaps").await.0, 400);
}

#[tokio::test]
async fn a_selector_of_whole_roles_has_no_limit_and_one_that_splits_a_role_has() {
    let site = Site::start().await;
    for number in 0..20 {
        site.compiler()
            .submit(facts(&format!("n{number}"), 0, json!({ "role": if number < 18 { "web" } else { "db" } })))
            .await;
        site.compiler().submit(report(&format!("n{number}"), 0, json!({}))).await;
    }
    let long_ago = minutes_ago(790 * 24 * 60);
    let lanes = site.api.ok(&format!("timeline?from={long_ago}&q=role%3D'web'")).await["lanes"].take();
    assert_eq!((column(&lanes, "role"), runs_in(&lanes[0]["slots"], "unchanged")), (vec!["web"], 18));
    assert_eq!(site.api.get(&format!("timeline?from={long_ago}&q=name!%3D'n0'")).await.0, 400);
}
