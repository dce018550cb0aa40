//! The options of the built-in workflows, and the event before a disabled Puppet is enabled again.

use std::time::Duration;

use serde_json::{Value, json};
use thenward_model::core::event::EventKind;
use thenward_model::executions::protocol::Capabilities;
use thenward_model::executions::protocol::JobEnding::Succeeded;
use thenward_model::executions::start::Start;
use thenward_model::executions::workflow::{Action, Converge};
use thenward_model::fleet::node::Disabled;

use crate::harness::{ADMIN, Site};

const MINUTE: Duration = Duration::from_secs(60);

on_both_databases!(
    a_converge_runs_everything_everywhere_at_once_unless_told_otherwise,
    a_disable_lasts_four_hours_unless_told_otherwise,
    an_option_that_cannot_be_used_is_refused,
    a_lock_has_one_event_before_it_expires,
);

fn with(parameters: Value) -> Start {
    serde_json::from_value(json!({ "parameters": parameters })).unwrap()
}

fn last_action(site: &mut Site, node: &str) -> Action {
    site.agent(node).journal.last().unwrap().action.clone().unwrap()
}

async fn a_converge_runs_everything_everywhere_at_once_unless_told_otherwise(mut site: Site) {
    site.add_nodes(&["web1", "web2"]).await;
    site.agent("web1").hello.capabilities = Capabilities::current();
    site.connect("web1").await;
    site.start_saved("converge", Start::default()).await;
    assert_eq!(last_action(&mut site, "web1"), Action::Converge(Converge::default()));
    site.finish("web2", Succeeded).await;
    site.finish("web1", Succeeded).await;

    let start = with(json!({ "batch": 1, "tags": "ssh, profile::base", "environment": "staging" }));
    site.start_saved("converge", Start { noop: true, ..start }).await;
    assert_eq!(site.busy_nodes(), ["web1"]);
    let tags = vec!["ssh".into(), "profile::base".into()];
    let expected = Converge { noop: true, tags, environment: Some("staging".into()) };
    assert_eq!(last_action(&mut site, "web1"), Action::Converge(expected));
}

async fn a_disable_lasts_four_hours_unless_told_otherwise(mut site: Site) {
    site.add_nodes(&["web1"]).await;
    for (duration, minutes) in [(Value::Null, 240), (json!("90m"), 90)] {
        site.start_saved("disable", with(json!({ "reason": "Dump", "owner": "java", "duration": duration }))).await;
        let lasting = Some(MINUTE * minutes);
        let expected = Action::Disable { reason: "Dump".into(), owner: Some("java".into()), lasting };
        assert_eq!(last_action(&mut site, "web1"), expected);
        site.finish("web1", Succeeded).await;
    }
}

async fn an_option_that_cannot_be_used_is_refused(site: Site) {
    let cases = [
        ("converge", "batch", "0"),
        ("converge", "batch", ""),
        ("converge", "batch", "101%"),
        ("converge", "tags", "--debug"),
        ("converge", "environment", "{{ node.name }}"),
        ("disable", "duration", "8d"),
        ("disable", "duration", "4"),
    ];
    for (workflow, name, value) in cases {
        let start = with(json!({ name: value }));
        let refusal = site.services.executions.start_execution(ADMIN, workflow, start, None).await.unwrap_err();
        assert!(refusal.to_string().starts_with(&format!("“{name}” takes ")), "{refusal}");
    }
}

async fn a_lock_has_one_event_before_it_expires(mut site: Site) {
    site.add_nodes(&["web1", "web2"]).await;
    let now = site.store.clock().now();
    for (node, until) in [("web1", Some(now + MINUTE * 60)), ("web2", None)] {
        site.agent(node).hello.disabled = Some(Disabled { reason: "Dump".into(), owner: None, until });
        site.connect(node).await;
    }
    let mut counts = Vec::new();
    for minutes in [44, 2, 5, 20] {
        site.advance(MINUTE * minutes).await;
        site.restart().await;
        site.run_task("disable-expiry").await.unwrap();
        counts.push(site.nodes_with_event(EventKind::NodeDisableExpiring).await.len());
    }
    assert_eq!(counts, [0, 1, 1, 1]);
    let events = site.events_after(0).await;
    let event = events.iter().find(|event| event.what.kind == EventKind::NodeDisableExpiring).unwrap();
    assert_eq!(event.what.message, "web1 will have Puppet enabled again in 14m. It is disabled: Dump");
}
