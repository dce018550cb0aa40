//! What reports cost to keep, and how they are found.

use std::time::Duration;

use chrono::TimeDelta;
use serde_json::json;
use thenward_model::fleet::run::RunState;
use thenward_model::fleet::timeline::Window;
use thenward_store::{NodeSet, Slots};
use thenward_wire::command::Command;
use thenward_wire::{Content, ReportedRun};

use crate::harness::{ADMIN, Site};

on_both_databases!(
    repeated_events_are_stored_once_and_last_as_long_as_their_last_run,
    reports_are_found_by_their_header_without_their_details,
    events_are_found_by_resource_and_a_search_stops_at_its_limit,
    single_runs_are_counted_under_the_role_that_their_node_had,
    details_that_take_several_reads_are_all_found,
);

/// Submits a report, a minute after the last, with one event of this status for each of `events` files.
async fn report(site: &Site, node: &str, version: &str, status: &str, events: usize) -> ReportedRun {
    site.store.clock().advance(Duration::from_secs(60));
    let now = site.store.clock().now();
    let at = |number: usize| now + TimeDelta::milliseconds((number * number % 977) as i64);
    let resource = |number: usize| {
        let event = json!({ "status": status, "timestamp": at(number), "message": format!("sum {}", number * 7919) });
        json!({ "resource_type": "File", "resource_title": format!("/{number}"), "timestamp": now, "events": [event] })
    };
    let line = |number: usize| match number % 100 {
        0 => json!({ "source": "Puppet", "message": format!("It is {now}"), "time": at(number) }),
        _ => json!({ "source": format!("/File[/{number}]"), "message": "differs", "time": at(number) }),
    };
    let body = json!({
        "certname": node, "producer_timestamp": now, "start_time": now, "end_time": now, "report_format": 12,
        "configuration_version": version, "status": if status == "failure" { "failed" } else { "unchanged" },
        "resources": Vec::from_iter((0..events).map(resource)), "logs": Vec::from_iter((0..events).map(line)),
    });
    let submission = Command::StoreReport.read(body.to_string().as_bytes()).unwrap();
    let Content::Run(run) = &submission.content else { panic!("a report is a run") };
    let run = ReportedRun::clone(run);
    site.services.ingest.submit(ADMIN, submission).await.unwrap();
    run
}

async fn count(site: &Site, table: &str, column: &str, condition: &str) -> u64 {
    site.store.execute_for_test(&format!("UPDATE {table} SET {column} = {column} WHERE {condition}")).await.unwrap()
}

/// Makes the details of some runs unreadable, so that a query fails if it unpacks them.
async fn damage_details(site: &Site, condition: &str) {
    let sql = format!("UPDATE run_details SET body = substr(body, 1, 9) WHERE {condition}");
    assert!(site.store.execute_for_test(&sql).await.unwrap() > 0);
}

async fn forget(site: &Site, runs: &[i64]) {
    let mut write = site.store.write().await.unwrap();
    write.runs_forget(runs).await.unwrap();
    write.commit().await.unwrap();
}

async fn repeated_events_are_stored_once_and_last_as_long_as_their_last_run(site: Site) {
    let shared_rows = async || {
        let resources = count(&site, "resource_events", "at", "1 = 1").await;
        let lists = count(&site, "resource_lists", "digest", "1 = 1").await;
        (resources, lists, count(&site, "shared_details", "body", "1 = 1").await)
    };
    report(&site, "web1", "a", "noop", 300).await;
    let second = report(&site, "web1", "b", "noop", 300).await;
    report(&site, "web1", "b", "noop", 0).await;
    assert_eq!(shared_rows().await, (300, 1, 1));
    assert_eq!(count(&site, "run_details", "body", "length(body) > 3000").await, 0);

    forget(&site, &[1]).await;
    let stored = site.services.nodes.run(ADMIN, "web1", 2).await.unwrap();
    assert_eq!(stored.content.as_ref(), Some(&second.content));
    let lists = site.query("reports[logs, resource_events] { configuration_version = 'b' limit 1 }").await;
    assert_eq!(lists[0]["logs"]["data"], json!(second.content.logs));
    assert_eq!(lists[0]["resource_events"]["data"][299]["resource_title"], "/299");

    forget(&site, &[2]).await;
    assert_eq!(shared_rows().await, (0, 0, 0));
}

async fn reports_are_found_by_their_header_without_their_details(site: Site) {
    let long_version = "v".repeat(300);
    for version in ["a", "b", "a"] {
        report(&site, "web1", version, "noop", 1).await;
    }
    let counted = "reports[count()] { configuration_version = 'a' and report_format > 11 and producer is null }";
    assert_eq!(site.query(counted).await, [json!({ "count": 2 })]);

    // The header of the next run is too long for its row, and the one after is as an earlier release stored it.
    report(&site, "web1", &long_version, "noop", 1).await;
    report(&site, "web1", "a", "noop", 1).await;
    let sql = "UPDATE runs SET has_header = 0, configuration_version = NULL, report_format = NULL WHERE id = 5";
    site.store.execute_for_test(sql).await.unwrap();
    damage_details(&site, "run_id <= 3").await;
    assert_eq!(site.query(counted).await, [json!({ "count": 3 })]);
    let by_pattern = site.query("reports[configuration_version] { configuration_version ~ '^[bv]' }").await;
    assert_eq!(by_pattern, ["b", &long_version].map(|version| json!({ "configuration_version": version })));
}

async fn events_are_found_by_resource_and_a_search_stops_at_its_limit(site: Site) {
    for (node, status, events) in
        [("web1", "success", 2), ("web2", "success", 2), ("web1", "success", 12), ("web2", "failure", 12)]
    {
        report(&site, node, "a", status, events).await;
    }
    let timeline = &site.services.timeline;
    let history = timeline.resource_history(ADMIN, "file[/1]", &Window::default(), &Default::default()).await.unwrap();
    let history = Vec::from_iter(history.items.iter().map(|item| (item.node.as_str(), item.times, item.last_run)));
    assert_eq!(history, [("web1", 2, 3), ("web2", 1, 2)]);
    let failures = timeline.resource_failures(ADMIN, "File[/1*]", None, &Default::default()).await.unwrap();
    assert_eq!((failures.total, failures.items[0].run), (3, 4));
    for (condition, expected) in [
        ("resource_title = '/11'", 2),
        ("resource_type = 'File' and status = 'success'", 16),
        ("latest_report? = true and status = 'failure'", 12),
        ("latest_report? = true and resource_title = '/1'", 2),
        ("latest_report? = false", 4),
        ("message = 'sum 0' and certname = 'web2'", 2),
    ] {
        assert_eq!(site.query(&format!("events {{ {condition} }}")).await.len(), expected, "{condition}");
    }

    damage_details(&site, "run_id > 1").await;
    assert_eq!(site.query("events { limit 2 }").await.len(), 2);
    assert_eq!(site.query("reports { limit 1 }").await.len(), 1);
    assert_eq!(site.query("events { resource_type = 'User' }").await.len(), 0);
}

async fn single_runs_are_counted_under_the_role_that_their_node_had(site: Site) {
    let from = site.store.clock().now();
    for (node, status) in [("web1", "noop"), ("web1", "failure"), ("web2", "noop"), ("web2", "noop"), ("db", "noop")] {
        report(&site, node, "a", status, 0).await;
    }
    site.store.execute_for_test("UPDATE runs SET role = CASE id WHEN 3 THEN 'old' ELSE 'web' END").await.unwrap();
    let mut db = site.store.read();
    let left_out = db.node_named("db").await.unwrap().unwrap().node.id;
    let slots = Slots { from, to: from + TimeDelta::hours(4), length: TimeDelta::minutes(2) };
    let mut counted = db.runs_by_role(slots, &NodeSet::Except(vec![left_out])).await.unwrap();
    counted.sort();
    let expected = [
        ("old", 1, RunState::Unchanged),
        ("web", 0, RunState::Unchanged),
        ("web", 1, RunState::Failed),
        ("web", 2, RunState::Unchanged),
    ];
    assert_eq!(counted, expected.map(|(role, slot, state)| (role.to_owned(), slot, state, 1)));
}

async fn details_that_take_several_reads_are_all_found(site: Site) {
    for _ in 0..23 {
        report(&site, "web1", "a", "noop", 1).await;
    }
    assert_eq!(site.query("events {}").await.len(), 23);
    assert_eq!(site.query("reports[logs] { limit 21 }").await.len(), 21);
}
