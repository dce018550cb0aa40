//! A node's page, its pin and its runs.

use reqwest::Method;
use serde_json::json;

use super::{etag_of, status_if, submit};
use crate::harness::Site;
use crate::harness::compiler::{facts, failing, report};

on_both_databases!(a_run_is_compared_with_the_last_good_one_before_it_or_with_any_other);

#[tokio::test]
async fn a_node_s_page_opens_with_a_summary() {
    let site = Site::start().await;
    site.define("roles/web", "classes: { nginx: { workers: 4 } }").await;
    let os = json!({ "name": "Debian", "release": { "full": "12.10" } });
    let values = json!({ "role": "web", "os": os, "networking": { "ip": "192.0.2.7" } });
    site.compiler().submit(facts("web1", 0, values)).await;
    site.compiler().submit(report("web1", 0, json!({}))).await;
    site.issue("web1");

    let page = site.api.page("/nodes/web1").await;
    for text in ["Debian 12.10", "192.0.2.7", ">nginx<", "nginx::workers", "/certificates?name=web1"] {
        assert!(page.contains(text), "{text}: {page}");
    }
    assert!(page.contains(r#"<dt>Last good run</dt><dd><a href="/nodes/web1/runs/1">"#), "{page}");
    assert_eq!(site.api.ok("nodes/web1").await["operating_system"], "Debian 12.10");

    let (limited, _) = site.token("limited", json!({ "access": "operator", "nodes": "role = 'web'" })).await;
    let page = limited.page("/nodes/web1").await;
    assert!(page.contains(">signed<") && !page.contains("/certificates?name="), "{page}");
}

#[tokio::test]
async fn a_pin_to_an_undefined_role_asks_first_and_replaces_only_what_was_seen() {
    let site = Site::start().await;
    site.define("roles/front", "classes: [nginx]").await;
    site.compiler().submit(facts("a", 0, json!({}))).await;

    let misspelt = submit(&site.api, "pin-node", &[("name", "a"), ("role", "frnot")]).await;
    assert!(!misspelt.is_done && misspelt.html.contains("Did you mean “front”?"), "{}", misspelt.html);
    assert_eq!(site.api.get("nodes/a/pin").await.0, 404);
    assert!(submit(&site.api, "pin-node", &[("name", "a"), ("role", "frnot"), ("confirmed", "frnot")]).await.is_done);
    assert!(site.api.page("/nodes/a").await.contains("not defined"));

    assert_eq!(submit(&site.api, "pin-node", &[("name", "a"), ("role", "front")]).await.status, 412);
    let tag = etag_of(&site.api, "nodes/a/pin").await;
    let pin = json!({ "role": "front" });
    assert_eq!(status_if(&site.api, Method::PUT, "nodes/a/pin", ("if-match", &tag), &pin).await, 200);
    assert_eq!(status_if(&site.api, Method::DELETE, "nodes/a/pin", ("if-match", &tag), &pin).await, 412);
    assert_eq!(site.api.ok("nodes/a/pin").await, pin);

    let (code, said) = site.ask(&site.api, &["role", "pin", "a", "frnot"]);
    assert!(code == 0 && said.contains("The role frnot is not defined"), "{said}");
}

async fn a_run_is_compared_with_the_last_good_one_before_it_or_with_any_other(site: Site) {
    let runs = [
        failing("The first failure"),
        json!({ "configuration_version": "enforced" }),
        json!({ "noop": true, "configuration_version": "rehearsed" }),
        failing("The second failure"),
    ];
    for (age, fields) in [40, 30, 20, 10].into_iter().zip(runs) {
        site.compiler().submit(report("a", age, fields)).await;
    }
    assert_eq!(site.api.ok("nodes/a").await["last_good_run"], 2);

    let page = site.api.page("/nodes/a/runs/4?beside=good").await;
    assert!(page.contains("enforced") && !page.contains("rehearsed"), "{page}");
    assert!(site.api.page("/nodes/a/runs/1?beside=good").await.contains("No good run before this one"));

    let chosen = submit(&site.api, "compare-runs", &[("name", "a"), ("ticked", "4"), ("ticked", "1")]).await;
    let page = site.api.page(&chosen.location).await;
    assert!(page.find("The first failure").unwrap() < page.find("The second failure").unwrap());
    assert_eq!(submit(&site.api, "compare-runs", &[("name", "a"), ("ticked", "4")]).await.status, 400);
}

#[tokio::test]
async fn a_long_log_keeps_its_errors() {
    let site = Site::start().await;
    let mut logs = vec![json!({ "level": "notice", "source": "Puppet", "message": "Applied" }); 1200];
    for message in ["The first error", "The last error"] {
        logs.push(json!({ "level": "err", "source": "Puppet", "message": message }));
    }
    site.compiler().submit(report("a", 0, json!({ "status": "failed", "logs": logs }))).await;
    let page = site.api.page("/nodes/a/runs/1").await;
    assert!(page.contains("The last error</td>"));
    assert!(page.contains("The 1000 most serious of 1202 log lines"));
}
