//! What the pause of automation holds back, and what a trigger keeps when its workflow is edited.

use std::time::Duration;

use thenward_model::core::event::EventKind;
use thenward_model::executions::protocol::JobEnding::Failed;
use thenward_services::Precondition;

use crate::harness::{ADMIN, Site};

on_both_databases!(
    forgetting_covers_all_that_the_pause_held_and_names_it,
    a_trigger_keeps_its_events_when_the_one_before_it_is_removed,
);

async fn forgetting_covers_all_that_the_pause_held_and_names_it(mut site: Site) {
    site.add_nodes(&["db1", "db2", "db3"]).await;
    site.save("page", "steps: { a: { wait: 1s } }\ntriggers: { event: run.failed, debounce: 0 }").await;
    site.services.pauses.pause_automation(ADMIN).await.unwrap();
    site.converge("db1", Failed).await;
    site.post_notice("db2", "terminated").await;
    site.post_notice("db3", "terminating").await;
    site.services
        .groups
        .put_group(ADMIN, "web", "{ provider: cloud, role: web, max: 2, wanted: 2 }", &Precondition::None)
        .await
        .unwrap();

    assert_eq!(
        site.services.pauses.automation(ADMIN).await.unwrap().held,
        [
            "The trigger workflow:page:1 will act on 1 event",
            "Each of these nodes will be decommissioned, because its cloud terminated it: db2, db3",
            "The group web will go from 0 machines to 2",
        ]
    );
    site.services.pauses.resume_automation(ADMIN, true, &Precondition::None).await.unwrap();
    site.run_task("scaling").await.unwrap();
    site.disconnect("db3").await;
    site.watch_for(Duration::from_secs(120)).await;

    assert!(site.executions_of("page").await.is_empty());
    assert!(site.nodes_with_event(EventKind::NodeDecommissioned).await.is_empty());
    assert!(site.provider.names().is_empty());
}

async fn a_trigger_keeps_its_events_when_the_one_before_it_is_removed(mut site: Site) {
    let with_triggers = |triggers: &str| format!("steps: {{ a: {{ wait: 1s }} }}\ntriggers: [{triggers}]");
    let on_failure = "{ event: run.failed, debounce: 10m }";
    site.add_nodes(&["db1"]).await;
    site.save("page", &with_triggers(&format!("{{ event: node.offline }}, {on_failure}"))).await;
    site.converge("db1", Failed).await;
    site.save("page", &with_triggers(on_failure)).await;

    let triggers = site.services.triggers.triggers(ADMIN).await.unwrap();
    assert_eq!((triggers.len(), triggers[0].pending), (1, 1));
    site.advance(Duration::from_secs(11 * 60)).await;
    assert_eq!(site.executions_of("page").await.len(), 1);
}
