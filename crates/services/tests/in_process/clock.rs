//! The clock steps 30 days ahead, and then back.

use std::time::Duration;

use chrono::TimeDelta;
use thenward_model::executions::execution::ExecutionState;
use thenward_model::executions::protocol::JobEnding::Succeeded;

use crate::harness::{ADMIN, Site};

const LEAP: TimeDelta = TimeDelta::days(30);
const HOUR: Duration = Duration::from_secs(3600);

on_both_databases!(
    a_schedule_and_a_wait_go_on_once_the_clock_is_right,
    a_start_with_the_clock_ahead_deletes_no_history,
);

async fn set_error(site: &mut Site, error: TimeDelta) {
    site.store.clock().set_error(error);
    site.settle().await;
}

async fn a_schedule_and_a_wait_go_on_once_the_clock_is_right(mut site: Site) {
    site.save("hourly", "steps: { a: { wait: 1s } }\ntriggers: [{ cron: '0 * * * *' }]").await;
    set_error(&mut site, LEAP).await;
    let waiting = site.start("steps: { a: { wait: 10m } }").await;
    set_error(&mut site, TimeDelta::zero()).await;
    site.advance(Duration::from_secs(60)).await;
    let started_so_far = site.executions_of("hourly").await.len();

    for hours in 1..=2 {
        site.advance(HOUR).await;
        site.advance(Duration::from_secs(10)).await;
        assert_eq!(site.executions_of("hourly").await.len(), started_so_far + hours);
    }
    assert_eq!(site.state(waiting).await, ExecutionState::Succeeded);
}

async fn a_start_with_the_clock_ahead_deletes_no_history(mut site: Site) {
    site.add_nodes(&["web1"]).await;
    for _ in 0..3 {
        site.converge("web1", Succeeded).await;
        site.advance(HOUR).await;
    }
    site.run_task("retention").await.unwrap();
    let history = async |site: &Site| {
        let runs = site.services.nodes.runs(ADMIN, "web1", &Default::default()).await.unwrap().total;
        (runs, site.executions_of("w").await.len(), site.events_after(0).await.first().map(|event| event.id))
    };
    assert_eq!(history(&site).await, (3, 3, Some(1)));

    site.store.clock().set_error(LEAP * 13);
    site.restart().await;
    site.run_task("retention").await.unwrap();
    assert_eq!(history(&site).await, (3, 3, Some(1)));

    // Time that really passes is believed.
    set_error(&mut site, TimeDelta::zero()).await;
    site.advance(HOUR * 24 * 400).await;
    site.run_task("retention").await.unwrap();
    let (runs, executions, first_event) = history(&site).await;
    assert_eq!((runs, executions), (1, 1));
    assert_ne!(first_event, Some(1));
}
