//! What an operator sees when a stored row is damaged. The in-process tests cover what parking does.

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
    assert_eq!(store.execute_for_test(statement).await.unwrap(), 1);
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
async fn a_task_that_keeps_failing_shows_in_healthz_metrics_and_the_doctor() {
    let site = Site::start().await;
    site.api.save("w", "steps: { a: { wait: 1s } }\ntriggers: [{ event: ca.extended }]").await;
    damage(&site, "UPDATE triggers SET pace = '{', is_pending = 1").await;
    let (status, problem) = site.api.get("triggers").await;
    assert_eq!(status, 500);
    assert!(problem["detail"].as_str().unwrap().contains("trying again will not help"), "{problem}");

    let (_, text) =
        until("/healthz fails", async || Some(site.api.get("/healthz").await).filter(|it| it.0 == 503)).await;
    assert!(text.to_string().contains("triggers"), "{text}");
    assert!(doctor_says(&site, "triggers"));
    let metrics = site.api.page("/metrics").await;
    assert!(metrics.contains("\nthenward_task_failing{task=\"triggers\"} 1\n"), "{metrics}");
    assert!(metrics.contains("\nthenward_metrics_unreadable{group=\"automation\"} 1\n"), "{metrics}");

    damage(&site, "UPDATE triggers SET pace = '{}', is_pending = 0").await;
    until("/healthz recovers", async || (site.api.get("/healthz").await.0 == 200).then_some(())).await;
}
