//! Which nodes get a secret, and what is said of a selector that rests on what nodes claim.

use serde_json::json;
use thenward_model::core::rights::{Access, Rights};
use thenward_model::executions::start::Start;

use crate::harness::{ADMIN, Site};

on_both_databases!(
    a_secret_goes_to_no_node_that_only_its_own_claim_selects,
    a_frozen_node_gains_nothing_by_dropping_its_claim,
    the_check_the_preview_and_a_limit_offer_the_trusted_form,
);

/// Adds `db1` and `web1`, which both say that they are in the zone `a`.
async fn add_claimants(site: &mut Site) {
    site.add_nodes(&["db1", "web1"]).await;
    for name in ["db1", "web1"] {
        set_zone(site, name, "a").await;
    }
}

async fn set_zone(site: &mut Site, name: &str, zone: &str) {
    site.agent(name).hello.facts.insert("zone".into(), zone.into());
    site.connect(name).await;
}

fn sending_to(nodes: &str, trust_claims: bool) -> String {
    let action = json!({ "task": "login", "with": { "pin": "{{ parameters.pin }}" } });
    let step = json!({ "nodes": nodes, "trust_claims": trust_claims, "tolerate": 2, "do": action });
    json!({ "parameters": { "pin": { "type": "secret" } }, "steps": { "send": step } }).to_string()
}

fn with_pin() -> Start {
    Start { parameters: [("pin".to_owned(), json!("hunter2"))].into_iter().collect(), ..Start::default() }
}

/// Names the nodes that were sent the secret, and ends their jobs.
async fn recipients(site: &mut Site) -> Vec<String> {
    let names: Vec<_> = site.busy_nodes().into_iter().map(str::to_owned).collect();
    for name in &names {
        assert!(format!("{:?}", site.agent(name).journal.last().unwrap().action).contains("hunter2"));
        site.finish(name, thenward_model::executions::protocol::JobEnding::Succeeded).await;
    }
    names
}

async fn a_secret_goes_to_no_node_that_only_its_own_claim_selects(mut site: Site) {
    add_claimants(&mut site).await;
    for (selector, trust_claims, expected) in [
        ("facts.zone = 'a'", false, &[][..]),
        ("facts.zone = 'a'", true, &["db1", "web1"]),
        ("name ~ '^db' and facts.zone = 'a'", false, &["db1"]),
        ("name ~ '^db' or facts.zone = 'a'", false, &["db1"]),
        ("name != 'web1'", false, &["db1"]),
        ("name != 'web1' and facts.zone = 'a'", false, &[]),
        ("not (name != 'db1' or facts.zone = 'b')", false, &["db1"]),
    ] {
        site.save("w", &sending_to(selector, trust_claims)).await;
        let id = site.start_saved("w", with_pin()).await;
        assert!(!site.jobs(id).await.is_empty(), "{selector}");
        assert_eq!(recipients(&mut site).await, expected, "{selector}");
    }
}

async fn a_frozen_node_gains_nothing_by_dropping_its_claim(mut site: Site) {
    add_claimants(&mut site).await;
    site.save("w", &sending_to("name = 'db1' or facts.zone = 'a'", false)).await;
    let frozen = site.services.previews.preview(ADMIN, "w", &Start::default()).await.unwrap().frozen;
    set_zone(&mut site, "web1", "b").await;
    let id = site.start_saved("w", Start { frozen, ..with_pin() }).await;
    assert_eq!(recipients(&mut site).await, ["db1"]);
    let refused = site.services.executions.step_node(ADMIN, id, "send", "web1").await.unwrap();
    assert!(refused.reason.unwrap().contains("trust_claims: true"));
}

async fn the_check_the_preview_and_a_limit_offer_the_trusted_form(mut site: Site) {
    const TRUSTED: &str = r#"facts.trusted.extensions.pp_zone = "a""#;
    add_claimants(&mut site).await;
    let source = sending_to("name = 'db1' or facts.zone = 'a'", false);
    let checked = site.services.workflows.check_workflow(ADMIN, Some("w"), &source).await.unwrap();
    assert!(checked.problems.is_empty() && checked.warnings[0].message.contains(TRUSTED), "{checked:?}");

    site.save("w", &source).await;
    let notes = site.services.previews.preview(ADMIN, "w", &Start::default()).await.unwrap().steps[0].notes.join("\n");
    assert!(
        notes.contains("it would fail on 1 node selected only by the node's own claim: web1.")
            && notes.contains(TRUSTED)
    );

    let limited_to = |nodes: &str| Rights { nodes: Some(nodes.into()), ..Access::Operator.into() };
    let warnings = site.services.rights_warnings(ADMIN, &limited_to("facts.zone = 'a'")).await.unwrap();
    assert!(warnings.len() == 1 && warnings[0].contains(TRUSTED), "{warnings:?}");
    let narrowed = limited_to("name ~ '^db' and facts.zone = 'a'");
    assert_eq!(site.services.rights_warnings(ADMIN, &narrowed).await.unwrap(), [""; 0]);
}
