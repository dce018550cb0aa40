//! What an operator sees when a stored row is damaged. The in-process tests cover what parking does.

use reqwest::Method;
use serde_json::json;
use thenward_store::{Location, Store};

use crate::harness::{Site, until};
use crate::operations::diagnosis;

on_both_databases!(a_damaged_execution_is_shown_and_can_be_cancelled);

/// Changes the database behind the server's back.
async fn damage(site: &Site, statement: &str) {
    let location = match &site.database_url {
        Some(url) => Location::from_url(url).unwrap(),
        None => Location::in_folder(&site.path("data")),
    };
    let store = Store::open(&location).await.unwrap();
    store.execute_for_test(statement).await.unwrap();
}

fn doctor_says(site: &Site, words: &str) -> bool {
    let (_, complaints) = diagnosis(site, "no-puppet");
    complaints.iter().any(|complaint| complaint.contains(words))
}

async fn a_damaged_execution_is_shown_and_can_be_cancelled(site: Site) {
    let damaged = site.api.start("steps: { a: { wait: 1h } }").await;
    damage(&site, "UPDATE executions SET definition = '{'").await;
    damage(&site, "UPDATE steps SET wake_at = 0").await;
    site.api.run("steps: { a: { wait: 100ms } }", "succeeded").await;

    let reason = site.api.until_state(&damaged, "paused").await["reason"].to_string();
    assert!(reason.contains("Parked") && reason.contains("definition"), "{reason}");
    assert!(site.api.page("/executions/1").await.contains("Parked"));
    assert!(site.api.page("/metrics").await.contains("\nthenward_executions_parked 1\n"));
    assert!(doctor_says(&site, "#1"));
    assert_eq!(site.api.get("/healthz").await.0, 200);

    let (status, cancelled) = site.api.post(&format!("{damaged}/cancel"), json!({})).await;
    assert_eq!(status, 200);
    assert_eq!(cancelled["state"], "cancelled");
}

#[tokio::test]
async fn a_damaged_trigger_or_destination_is_named_and_can_be_replaced() {
    let site = Site::start().await;
    let workflow = "steps: { a: { wait: 1s } }\ntriggers: [{ event: ca.extended }]";
    let destination = r#"{ "url": "https://chat.invalid/hook" }"#;
    site.api.save("w", workflow).await;
    for name in ["chat", "pager"] {
        assert!(site.api.put(&format!("destinations/{name}"), destination).await.0 < 300);
    }
    damage(&site, "UPDATE triggers SET pace = '{', is_pending = 1").await;
    damage(&site, "UPDATE destinations SET definition = '{'").await;

    assert!(doctor_says(&site, "workflow:w:1") && doctor_says(&site, "destination chat"));
    assert_eq!(site.api.ok("triggers").await["items"][0]["state"], "stopped");
    assert_eq!(site.api.post("triggers/workflow:w:1/resume", json!({})).await.0, 409);

    site.api.save("w", workflow).await;
    assert!(site.api.put("destinations/chat", destination).await.0 < 300);
    site.api.send(site.api.request(Method::DELETE, "destinations/pager")).await;
    assert_eq!(site.api.ok("triggers").await["items"][0]["state"], "idle");
    assert!(!doctor_says(&site, "cannot be read"));
}

#[tokio::test]
async fn a_task_that_keeps_failing_shows_in_healthz_metrics_and_the_doctor() {
    let site = Site::start().await;
    damage(&site, "ALTER TABLE deliveries RENAME TO lost_deliveries").await;
    let (status, problem) = site.api.get("deliveries").await;
    assert_eq!(status, 500);
    assert!(problem["detail"].as_str().unwrap().contains("trying again will not help"), "{problem}");

    let (_, text) =
        until("/healthz fails", async || Some(site.api.get("/healthz").await).filter(|it| it.0 == 503)).await;
    assert!(text.to_string().contains("deliveries"), "{text}");
    assert!(doctor_says(&site, "deliveries"));
    let metrics = site.api.page("/metrics").await;
    assert!(metrics.contains("\nthenward_task_failing{task=\"deliveries\"} 1\n"), "{metrics}");
    assert!(metrics.contains("\nthenward_metrics_unreadable{group=\"automation\"} 1\n"), "{metrics}");

    damage(&site, "ALTER TABLE lost_deliveries RENAME TO deliveries").await;
    until("/healthz recovers", async || (site.api.get("/healthz").await.0 == 200).then_some(())).await;
}
